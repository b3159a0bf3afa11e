"""The streaming repair: the same stream, sample for sample, without its impulses."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from streamdet.compiled.address import refer
from streamdet.compiled.jit import inline, lean_kernel, specialise
from streamdet.compiled.vector import (
    LANES,
    join,
    less_bits,
    load,
    lowest_bit,
    prefetch,
    splat,
    split,
    store,
)
from streamdet.dsp.framing import Framer, Span, layout_of
from streamdet.repair.block import repair_block
from streamdet.repair.tuning import BLOCK, MARGIN
from streamdet.repair.workspace import END, START, Workspace, workspace
from streamdet.stream import Array

HOP = BLOCK - 2 * MARGIN
# Small chunks are collected up to this, since a call to the kernel costs as much as a quiet block.
_BATCH = 3 * HOP


class Cleaner:
    """Repairs the impulses in a real or IQ stream, of shape ``(n,)`` or ``(n, channels)``.

    It has no settings. Each call returns the samples that are ready, as float32 or complex64, and
    ``flush`` returns the rest. A sample without an impulse comes out exactly as it went in.

    ``repaired`` counts the samples that were changed, in all channels. ``nonfinite`` counts those
    among them that were NaN or infinite. ``start`` is the index of the first sample.
    """

    memory = BLOCK
    delay = BLOCK + _BATCH  # the most samples that are held back

    def __init__(self, *, start: int = 0) -> None:
        self.repaired = self.nonfinite = 0
        self._framer: Framer | None = None
        self._empty: Array = np.zeros(0, np.complex64)
        self.reset(start)

    def prepare(self, is_complex: bool, channels: int) -> None:
        """Fix the stream's layout and load the kernel now, not when the first samples come."""
        self._framer = Framer(BLOCK, HOP, MARGIN, _BATCH, is_complex, channels)
        self._framer.reset(self.settled)
        shape = (0, channels) if channels > 1 else (0,)
        self._empty = np.zeros(shape, np.complex64 if is_complex else np.float32)
        self._channels, self._work = channels, workspace(is_complex)
        self._repair = specialise(_repair_span, self._arguments(self._framer.idle(), self._empty))

    def reset(self, start: int = 0) -> None:
        """Forget the past; the next sample has index ``start``. The counts go on."""
        self.settled = start
        if self._framer:
            self._framer.reset(start)

    def process(self, samples: ArrayLike) -> Array:
        """Take the next samples, and return those that are ready: all but at most ``delay``."""
        samples = np.asarray(samples)
        if self._framer is None:
            layout = layout_of(samples)
            if not len(samples):
                return self._empty
            self.prepare(*layout)
        assert self._framer
        if samples.ndim == 2 and samples.shape[1] == self._channels:
            self._empty = self._empty.reshape(0, self._channels)  # a single column stays a column
        most = self._framer.end + len(samples) - self.settled
        return self._run(self._framer.feed(samples), most)

    def drain(self) -> Array:
        """Return what is ready, without ending the stream."""
        return self._run(self._framer.drain()) if self._framer else self._empty

    def flush(self) -> Array:
        """End the stream and return the remaining samples."""
        if not self._framer:
            return self._empty
        rest = self._run(self._framer.flush())
        self.reset(self.settled)
        return rest

    def _run(self, spans: Iterable[Span], most: int = 0) -> Array:
        assert self._framer
        most = most or self._framer.end - self.settled
        out, done = np.empty((most, *self._empty.shape[1:]), self._empty.dtype), 0
        for span in spans:
            repaired, nonfinite = self._repair(*self._arguments(span, out[done:]))
            self.repaired += repaired
            self.nonfinite += nonfinite
            end = min(span.end_block * HOP, span.end)
            done, self.settled = done + end - self.settled, end
        return out[:done]

    def _arguments(self, span: Span, out: Array) -> tuple[Any, ...]:
        floats = out.reshape(-1).view(np.float32)
        place = span.start, span.end, span.first_block, span.end_block
        return self._work, span.floats, *place, self._channels, self.settled, floats


@lean_kernel
def _repair_span(
    work: Workspace,
    floats: Array,
    start: int,
    end: int,
    first_block: int,
    end_block: int,
    channels: int,
    out_start: int,
    out: Array,
) -> tuple[int, int]:
    """Copy the blocks' own samples to ``out`` and repair them there. Returns the two counts."""
    w = refer(work)
    parts = 2 if w.is_complex else 1
    stride, repaired, nonfinite = channels * parts, 0, 0
    for block in range(first_block, end_block):
        origin = block * HOP - MARGIN - START  # the stream's index of the workspace's index 0
        first, last = max(start - origin, START), min(end - origin, END)
        own, own_end = max(first, START + MARGIN), min(last, END - MARGIN)
        source, target = (origin - start) * stride, (origin - out_start) * stride
        _copy(
            floats[source + own * stride :], out[target + own * stride :], (own_end - own) * stride
        )
        for channel in range(0, stride, parts):
            _read(w, floats, source + channel, stride, first, last)
            if not repair_block(w, first, last):
                continue
            for base in range(START + MARGIN, END - MARGIN, 4 * LANES):
                bits = 0
                for offset in range(0, 4 * LANES, LANES):
                    bits |= less_bits(0.0, load(w.variances, base + offset)) << offset
                while bits:
                    n = base + lowest_bit(bits)
                    bits &= bits - 1
                    if own <= n < own_end:
                        at, changed, finite = target + n * stride + channel, False, True
                        for part in range(parts):
                            changed |= out[at + part] != w.samples[part, n]
                            finite &= math.isfinite(out[at + part])
                            out[at + part] = w.samples[part, n]
                        repaired += changed
                        nonfinite += not finite
    return repaired, nonfinite


@inline
def _copy(source: Array, target: Array, count: int) -> None:
    whole = count - count % LANES
    for n in range(0, whole, LANES):
        prefetch(source, n + 32 * LANES)
        store(target, n, load(source, n))
    for n in range(whole, count):
        target[n] = source[n]


@inline
def _read(w: Any, floats: Array, at: int, stride: int, first: int, end: int) -> None:
    """Fill the workspace with one channel, whose index n is at ``at + n · stride``."""
    x = w.samples
    if end - first == BLOCK and stride == 2 and w.is_complex:
        for n in range(START, END, LANES):
            store(x, n, split(load(floats, at + 2 * n), load(floats, at + 2 * n + LANES)))
    elif end - first == BLOCK and stride == 1:
        for n in range(START, END, LANES):
            store(x, n, join(load(floats, at + n), 0.0))
    else:
        for n in range(START, END, LANES):
            store(x, n, splat(0j))
        for part in range(2 if w.is_complex else 1):
            for n in range(first, end):
                x[part, n] = floats[at + n * stride + part]
