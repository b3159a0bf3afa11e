"""Moves one channel of a stream to 0 Hz, filters it and lowers its rate."""

import math
from collections.abc import Iterable

import numpy as np
import scipy.fft

from streamdet.dsp.framing import Framer, Span
from streamdet.dsp.resample import low_pass
from streamdet.stream import Array, InputError

# The filter stops everything beyond this many times the bandwidth, and the output rate holds that.
GUARD = 1.25
MOST_DECIMATION = 20_000
_SMALLEST_BLOCK = 4096


class Tuner:
    """Output m is input m · ``decimation``, without delay. It is IQ, even from a real stream.

    Without ``bandwidth_hz`` the stream is only shifted. NaN and infinity count as zero.
    """

    def __init__(
        self,
        rate_hz: float,
        offset_hz: float,
        bandwidth_hz: float | None,
        is_complex: bool = True,
        channels: int = 1,
    ) -> None:
        self._offset_hz, self._bandwidth_hz = offset_hz, bandwidth_hz
        self._is_complex, self._channels = is_complex, channels
        self.decimation = max(int(rate_hz / (GUARD * bandwidth_hz)), 1) if bandwidth_hz else 1
        if self.decimation > MOST_DECIMATION:
            raise InputError(
                f"--bandwidth is too narrow for this rate: give at least "
                f"{rate_hz / GUARD / MOST_DECIMATION:g}, or extract the channel in two steps"
            )
        self.change_rate(rate_hz)

    def change_rate(self, rate_hz: float) -> None:
        """Later samples have this rate. The decimation stays. Call ``reset`` before them."""
        step, width = self.decimation, (self._bandwidth_hz or 0) / rate_hz
        self._cycles = self._offset_hz / rate_hz
        if abs(self._cycles) + width / 2 > 0.5 or width * step > 1:
            raise InputError(
                f"the channel does not fit in {rate_hz:g} samples a second: check --offset, which "
                "counts from the centre, and --bandwidth"
            )
        if width and width * step < 1 / (4 * GUARD):
            raise InputError(f"the rate has risen to {rate_hz:g}: restart to extract the channel")
        taps = low_pass(width / 2, GUARD * width / 2) if 0 < GUARD * width < 1 else np.ones(1)
        times = np.arange(len(taps)) - len(taps) // 2
        self._lead = step * math.ceil(times[-1] / step)
        self._size = step * scipy.fft.next_fast_len(
            max(8 * self._lead, _SMALLEST_BLOCK) // step + 2
        )
        self._hop = self._size - 2 * self._lead
        # Filtering around the carrier and shifting afterwards needs a phasor only for each output.
        kernel = np.zeros(self._size, complex)
        kernel[times] = taps * np.exp(2j * np.pi * self._cycles * times) / step
        self._response = scipy.fft.fft(kernel).astype(np.complex64)
        turns = self._cycles * np.arange(0, self._hop, step)
        self._phasors = np.exp(-2j * np.pi * turns).astype(np.complex64)
        layout = self._is_complex, self._channels
        self._framer = Framer(self._size, self._hop, self._lead, self._hop, *layout)
        self.settled = 0

    @property
    def memory(self) -> int:
        """A tuner started this many samples before an index gives the same output from there."""
        return self._size

    def reset(self, start: int = 0) -> None:
        """Forget the past; the next sample has index ``start``."""
        self._framer.reset(start)
        self.settled = start

    def process(self, samples: Array) -> Array:
        """Take the next samples, and return the output that they complete."""
        return self._run(self._framer.feed(samples))

    def drain(self) -> Array:
        """Return what is complete, without ending the stream."""
        return self._run(self._framer.drain())

    def flush(self) -> Array:
        """End the stream and return the rest."""
        rest = self._run(self._framer.flush())
        self.reset(self.settled)
        return rest

    def _run(self, spans: Iterable[Span]) -> Array:
        pieces = [np.zeros((self._channels, 0), np.complex64)]
        for span in spans:
            pieces += (self._block(span, b) for b in range(span.first_block, span.end_block))
        out = np.concatenate(pieces, axis=1)
        return out[0] if self._channels == 1 else np.ascontiguousarray(out.T)

    def _block(self, span: Span, block: int) -> Array:
        step, own = self.decimation, block * self._hop
        held = span.floats.view(np.complex64) if self._is_complex else span.floats
        origin = own - self._lead
        first, end = max(origin, span.start), min(origin + self._size, span.end)
        samples = np.zeros((self._channels, self._size), np.complex64)
        rows = held.reshape(-1, self._channels)[first - span.start : end - span.start]
        samples[:, first - origin : end - origin] = rows.T
        if not np.isfinite(samples.view(np.float32)).all():
            samples[~np.isfinite(samples)] = 0
        spectrum = scipy.fft.fft(samples, overwrite_x=True) * self._response
        # Folding the spectrum is what keeping every ``step``-th sample does to it.
        narrow = scipy.fft.ifft(spectrum.reshape(self._channels, step, -1).sum(axis=1))
        phase = np.complex64(np.exp(-2j * np.pi * (self._cycles * own % 1)))
        out = narrow[:, self._lead // step :][:, : len(self._phasors)] * (self._phasors * phase)
        begin, self.settled = self.settled, min(own + self._hop, span.end)
        return out[:, -((own - begin) // step) : -((own - self.settled) // step)]
