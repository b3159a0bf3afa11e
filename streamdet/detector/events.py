"""Turns the kernel's hits into detections, in the source's indices and the user's units."""

import cmath
import math
from collections.abc import Sequence

from streamdet.detector.peaks import Hit
from streamdet.detector.state import GAINS
from streamdet.detector.waveforms import Waveform
from streamdet.dsp.channel import Channel
from streamdet.stream import Detection


def describe(
    hit: Hit,
    waveforms: Sequence[Waveform],
    rate_hz: float | None,
    channel: Channel | None,
    envelope: bool,
    first_sample: int,
) -> Detection:
    """The detection for one hit. Its sample is never before ``first_sample``."""
    position, template, score, match, snr, omega, fraction, *parts = hit
    waveform = waveforms[int(template)]
    decimation = channel.decimation if channel else 1
    shift = round(fraction * decimation)
    sample = max(int(position) * decimation + shift, first_sample)
    fraction = fraction * decimation - shift
    omega /= decimation
    gain = complex(parts[0], parts[1]) / waveform.scale
    gains = None
    rotation = 1.0 + 0j
    if channel and not envelope:
        rotation = cmath.exp(1j * (omega * shift + channel.phase_at(sample)))
        omega += channel.phase_at(1)
    if len(hit) > GAINS + 2:
        pairs = zip(parts[::2], parts[1::2], strict=True)
        each = [complex(*pair) * rotation / waveform.scale for pair in pairs]
        gains = tuple((value.real, value.imag) for value in each)
    return Detection(
        sample=sample,
        template=waveform.name,
        score=score,
        match=match,
        snr_db=10 * math.log10(snr + 1e-10),
        phase_rad=cmath.phase(gain * rotation),
        offset_hz=math.remainder(omega, math.tau) / math.tau * rate_hz if rate_hz else None,
        fraction=fraction,
        amplitude=math.hypot(*parts) / (waveform.scale * math.sqrt(len(parts) / 2)),
        length=waveform.source_length,
        time_s=(sample + fraction) / rate_hz if rate_hz else None,
        gains=gains,
    )
