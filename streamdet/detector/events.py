"""Turns the scan's hits into detections, in the source's indices and the user's units."""

import math
from collections.abc import Sequence

import numpy as np

from streamdet.compiled.jit import kernel
from streamdet.detector.state import FRACTION, GAINS, NUMBER, OMEGA, SAMPLE, SNR
from streamdet.detector.waveforms import Waveform
from streamdet.stream import Array, Detection


@kernel
def _convert(hits: Array, scales: Array, decimation: int, shifted: float, first: int) -> Array:
    """Rewrite hits in the source's terms, and return them with phase and amplitude appended.

    The channel filter has taken ``shifted`` cycles per sample off the frequency.
    """
    out = np.empty((len(hits), GAINS + 2))
    for i in range(len(hits)):
        hit, row = hits[i], out[i]
        for column in range(GAINS):
            row[column] = hit[column]
        whole = math.floor(hit[FRACTION] * decimation + 0.5)
        row[SAMPLE] = max(hit[SAMPLE] * decimation + whole, first)
        row[FRACTION] = hit[FRACTION] * decimation - whole
        row[SNR] = 10 * math.log10(hit[SNR] + 1e-10)
        cycles = hit[OMEGA] / (math.tau * decimation)
        row[OMEGA] = (cycles + shifted + 0.5) % 1 - 0.5
        angle = math.tau * (cycles * whole + shifted * row[SAMPLE] % 1)
        factor = complex(math.cos(angle), math.sin(angle)) * (1 / scales[int(hit[NUMBER])])
        size = 0.0
        for column in range(GAINS, len(hit), 2):
            gain = complex(hit[column], hit[column + 1]) * factor
            hit[column], hit[column + 1], size = gain.real, gain.imag, math.hypot(size, abs(gain))
        row[GAINS] = math.atan2(hit[GAINS + 1], hit[GAINS])
        row[GAINS + 1] = size / math.sqrt((len(hit) - GAINS) / 2)
    return out


class Describer:
    """Knows what was done to the stream and the templates, and undoes it."""

    def __init__(
        self, waveforms: Sequence[Waveform], rate_hz: float | None, decimation: int, shifted: float
    ) -> None:
        self._waveforms, self._rate_hz = waveforms, rate_hz
        self._changes = (np.array([waveform.scale for waveform in waveforms]), decimation, shifted)

    def describe(self, hits: Array, first_sample: int) -> list[Detection]:
        """A detection for each row of hits. None is placed before ``first_sample``."""
        rows = _convert(hits, *self._changes, first_sample).tolist()
        rate_hz, is_array = self._rate_hz, hits.shape[1] > GAINS + 2
        found = []
        for i, row in enumerate(rows):
            sample, number, score, match, snr_db, cycles, fraction, phase, size = row
            waveform = self._waveforms[int(number)]
            gains = hits[i, GAINS:].reshape(-1, 2).tolist() if is_array else None
            found.append(
                Detection(
                    sample=int(sample),
                    template=waveform.name,
                    score=score,
                    match=match,
                    snr_db=snr_db,
                    phase_rad=phase,
                    offset_hz=cycles * rate_hz if rate_hz else None,
                    fraction=fraction,
                    amplitude=size,
                    length=waveform.source_length,
                    time_s=(sample + fraction) / rate_hz if rate_hz else None,
                    gains=tuple(map(tuple, gains)) if gains else None,
                )
            )
        return found
