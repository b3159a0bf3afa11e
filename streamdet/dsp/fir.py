"""A streaming FIR filter by overlap-save, which can decimate."""

import math
from collections.abc import Iterable

import numpy as np

from streamdet.compiled.jit import kernel
from streamdet.compiled.vector import zeros
from streamdet.dsp import fft
from streamdet.dsp.framing import Framer, Span, layout_of
from streamdet.dsp.gather import gather, scrub
from streamdet.dsp.planes import clear
from streamdet.stream import Array


@kernel
def _filter(
    span: Span,
    grid: tuple[int, int, int, int],
    is_complex: bool,
    response: Array,
    table: Array,
    x: Array,
    first: int,
    out: Array,
) -> int:
    """Fill ``out`` with the outputs from number ``first`` on. Returns the non-finite inputs."""
    size, hop, lead, decimation = grid
    channels, width = out.shape[1], 1 + is_complex
    nonfinite = 0
    for block in range(span.first_block, span.end_block):
        origin = block * hop - lead
        begin, end = max(span.start - origin, 0), min(span.end - origin, size)
        for c in range(channels):
            at = ((origin + begin - span.start) * channels + c) * width
            clear(x, 0, begin)
            energy = gather(span.floats, at, channels * width, is_complex, x, begin, end)
            clear(x, end, size)
            nonfinite += scrub(x, size, energy, lead, lead + hop)
            fft.forward(x, size, table)
            fft.correlate(x, response, x, size, table)
            last = min(-(-(block + 1) * hop // decimation), first + len(out))
            for m in range(max(-(-block * hop // decimation), first), last):
                n = m * decimation - block * hop
                out[m - first, c] = complex(x[0, n], x[1, n])
    return nonfinite


class Fir:
    """Output m is ``Σ conj(taps[k]) · x[m · decimation − lead + k]``, as complex64.

    Samples beyond the stream's ends count as zero, and so do non-finite ones.
    """

    def __init__(self, taps: Array, lead: int = 0, decimation: int = 1) -> None:
        self.decimation = decimation
        self.nonfinite = 0
        self._size = fft.fft_size(max(2048, 4 * len(taps)))
        self._grid = (self._size, self._size - len(taps) + 1, lead, decimation)
        self._response = fft.response(taps, self._size)
        self._room = zeros(2, self._size)
        self._framer: Framer | None = None
        self._layout = (True, 1)
        self.reset()

    @property
    def settled(self) -> int:
        """The input index before which every output is out."""
        return self._next * self.decimation

    @property
    def end(self) -> int:
        """The index after the last input."""
        return self._framer.end if self._framer else self._start

    @property
    def memory(self) -> int:
        """How far back an output can depend on the input; also the most it trails the input."""
        return self._size

    def prepare(self, is_complex: bool, channels: int) -> Framer:
        """Fix the kind of samples and compile. The first samples do this otherwise."""
        self._layout = (is_complex, channels)
        self._framer = Framer(*self._grid[:3], self._grid[1], is_complex, channels)
        self._framer.reset(self._start)
        self._run([self._framer.idle()])
        return self._framer

    def process(self, samples: Array) -> Array:
        """Take the next samples and return the outputs that they complete."""
        samples = np.asarray(samples)
        return self._run((self._framer or self.prepare(*layout_of(samples))).feed(samples))

    def drain(self) -> Array:
        """Return the outputs that are complete."""
        return self._run(self._framer.drain() if self._framer else ())

    def flush(self) -> Array:
        """End the stream and return the remaining outputs."""
        return self._run(self._framer.flush() if self._framer else ())

    def reset(self, start: int = 0) -> None:
        """Forget the past; the next sample has index ``start``."""
        self._start, self._next = start, -(-start // self.decimation)
        if self._framer:
            self._framer.reset(start)

    def _run(self, spans: Iterable[Span]) -> Array:
        is_complex, channels = self._layout
        pieces = [np.empty((0, channels), np.complex64)]
        for span in spans:
            end = math.ceil(min(span.end_block * self._grid[1], span.end) / self.decimation)
            pieces.append(np.empty((max(end - self._next, 0), channels), np.complex64))
            filters = (self._response, fft.twiddles(self._size))
            self.nonfinite += _filter(
                span, self._grid, is_complex, *filters, self._room, self._next, pieces[-1]
            )
            self._next += len(pieces[-1])
        out = pieces[-1] if len(pieces) <= 2 else np.concatenate(pieces)
        return out if channels > 1 else out[:, 0]
