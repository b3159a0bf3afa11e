"""Channel selection: shift a narrow band to baseband, filter it and decimate."""

from collections.abc import Iterable

import numpy as np

from streamdet.dsp.fir import Fir
from streamdet.dsp.framing import Span
from streamdet.dsp.resample import low_pass
from streamdet.stream import Array, InputError

NARROWEST = 1 / 20_000  # of the sample rate
_OVERSAMPLING = 3  # output samples per hertz of bandwidth: a peak between samples loses little
_STOP = 0.7  # bandwidths from the centre


class Channel(Fir):
    """A block that returns the selected band. Output m is at source index m · ``decimation``."""

    def __init__(self, rate_hz: float, offset_hz: float, bandwidth_hz: float) -> None:
        check_bandwidth(bandwidth_hz, rate_hz)
        check_offset(offset_hz, rate_hz)
        width = bandwidth_hz / rate_hz
        decimation = max(1, int(1 / (_OVERSAMPLING * width)))
        self._cycles = offset_hz / rate_hz
        taps = low_pass(width / 2, _STOP * width) if _STOP * width < 0.5 else np.ones(1)
        lead = len(taps) // 2
        shifted = taps * np.exp(2j * np.pi * self._cycles * np.arange(-lead, lead + 1))
        super().__init__(shifted, lead, decimation)

    def _run(self, spans: Iterable[Span]) -> Array:
        first = self._next
        out = super()._run(spans)
        if self._cycles and len(out):
            cycles = self._cycles * ((first + np.arange(len(out))) * self.decimation) % 1
            phase = (2 * np.pi * cycles).astype(np.float32)
            np.multiply(out.T, np.cos(phase) - 1j * np.sin(phase), out=out.T)
        return out


def check_bandwidth(bandwidth_hz: float, rate_hz: float) -> None:
    """Refuse a band that is wider than the stream, or too narrow to filter."""
    if not NARROWEST * rate_hz <= bandwidth_hz <= rate_hz:
        raise InputError(
            f"a bandwidth of {bandwidth_hz:g} Hz does not suit {rate_hz:g} samples a second: "
            f"give {NARROWEST * rate_hz:g} to {rate_hz:g} Hz"
        )


def check_offset(offset_hz: float, rate_hz: float) -> None:
    """Refuse a frequency that the stream cannot hold."""
    if not abs(offset_hz) <= rate_hz / 2:
        raise InputError(
            f"an offset of {offset_hz:g} Hz lies outside the stream, which spans ±{rate_hz / 2:g} "
            "Hz: give it relative to the centre frequency"
        )
