"""Turns the kernel's hits into detections, in the source's indices and the user's units."""

import math
from collections.abc import Sequence
from itertools import repeat
from typing import Any

import numpy as np

from streamdet.detector.options import Options
from streamdet.detector.state import FRACTION, GAINS, MATCH, NUMBER, OMEGA, SAMPLE, SCORE, SNR
from streamdet.detector.waveforms import Waveform
from streamdet.dsp.channel import Channel
from streamdet.stream import Array, Detection


def describe(
    hits: Array,
    waveforms: Sequence[Waveform],
    options: Options,
    channel: Channel | None,
    first_sample: int,
) -> list[Detection]:
    """A detection for each row of hits. None is placed before ``first_sample``."""
    numbers, decimation = hits[:, NUMBER].astype(int), channel.decimation if channel else 1
    shift = np.rint(hits[:, FRACTION] * decimation)
    sample = np.maximum(hits[:, SAMPLE] * decimation + shift, first_sample)
    fraction, omega = hits[:, FRACTION] * decimation - shift, hits[:, OMEGA] / decimation
    scales = np.array([waveform.scale for waveform in waveforms])
    gains = hits[:, GAINS:].view(complex) / scales[numbers, None]
    if channel and not options.envelope:
        gains *= np.exp(1j * (omega * shift + channel.phase_at(sample)))[:, None]
        omega += channel.phase_at(1)
    rate_hz, unknown = options.rate_hz, repeat(None)
    columns: list[Any] = [
        sample.astype(int).tolist(),
        [waveforms[number] for number in numbers.tolist()],
        hits[:, SCORE].tolist(),
        hits[:, MATCH].tolist(),
        (10 * np.log10(hits[:, SNR] + 1e-10)).tolist(),
        np.angle(gains[:, 0]).tolist(),
        ((omega / math.tau - np.rint(omega / math.tau)) * rate_hz).tolist() if rate_hz else unknown,
        fraction.tolist(),
        (np.hypot.reduce(np.abs(gains), axis=1) / math.sqrt(gains.shape[1])).tolist(),
        ((sample + fraction) / rate_hz).tolist() if rate_hz else unknown,
        map(_pairs, gains.tolist()) if gains.shape[1] > 1 else unknown,
    ]
    return [
        Detection(
            sample=index,
            template=waveform.name,
            score=score,
            match=match,
            snr_db=snr_db,
            phase_rad=phase,
            offset_hz=offset,
            fraction=part,
            amplitude=size,
            length=waveform.source_length,
            time_s=time_s,
            gains=each,
        )
        for index, waveform, score, match, snr_db, phase, offset, part, size, time_s, each in zip(
            *columns, strict=False
        )
    ]


def _pairs(gains: list[complex]) -> tuple[tuple[float, float], ...]:
    return tuple((gain.real, gain.imag) for gain in gains)
