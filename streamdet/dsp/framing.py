"""Cuts a stream into overlapping blocks on a grid of absolute indices.

Block b owns the indices from ``b · hop`` up to the next block's, and reads ``size`` samples from
``lead`` before its first. Because the grid ignores how samples arrive, so do all results.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from streamdet.dsp.integers import Integers
from streamdet.stream import Array, InputError

MOST_CHANNELS = 64
IN_PLACE = 16384  # a longer chunk is not worth copying


def _read_only(values: Array, dtype: Any) -> Array:
    # One array type serves memory maps and buffers alike, so kernels compile once.
    flat = values.reshape(-1).view(dtype)
    flat.flags.writeable = False
    return flat


class Span(NamedTuple):
    """A run of blocks, and samples that hold all that the stream has of them."""

    floats: Array  # interleaved float32, read-only
    start: int  # index of the first sample in ``floats``
    end: int
    first_block: int
    end_block: int
    # Where the samples are ``Integers``: their bytes and their type.
    # ``floats`` is then the same memory, of use only for prefetching.
    integers: Array = _read_only(np.zeros(0), np.uint8)
    bits: int = 0
    signed: bool = False


def span_over(samples: Array) -> Span:
    """A span of no blocks yet, on samples of 32-bit floats or ``Integers``."""
    place = 0, len(samples), 0, 0
    if not isinstance(samples, Integers):
        return Span(_read_only(np.ascontiguousarray(samples), np.float32), *place)
    data, kind = _read_only(samples.values, np.uint8), samples.values.dtype
    floats = _read_only(data[: len(data) & ~3], np.float32)
    return Span(floats, *place, data, 8 * kind.itemsize, kind.kind == "i")


def layout_of(samples: Array) -> tuple[bool, int]:
    """Whether an array of samples is complex, and how many channels it has."""
    channels = samples.shape[1] if len(samples.shape) == 2 else 1
    if len(samples.shape) not in (1, 2) or not 1 <= channels <= MOST_CHANNELS:
        raise InputError(
            f"samples have shape {samples.shape}: give (n,), or (n, channels) with 1 to "
            f"{MOST_CHANNELS} channels"
        )
    if samples.dtype.kind not in "iufc":
        raise InputError(f"samples have type {samples.dtype}: give real or complex numbers")
    return samples.dtype.kind == "c", channels


class Framer:
    """Holds what the next block needs. Large chunks are used in place, without a copy."""

    def __init__(
        self,
        size: int,
        hop: int,
        lead: int,
        batch: int,
        is_complex: bool,
        channels: int,
        in_rows: bool = False,
    ) -> None:
        """Small chunks are collected until they amount to ``batch`` samples.

        With ``in_rows`` a span's floats are not interleaved: each channel has an equal share.
        """
        self._in_rows = in_rows
        self._size, self._hop, self._lead, self._batch = size, hop, lead, batch
        self._layout = (is_complex, channels)
        self._dtype = np.dtype(np.complex64 if is_complex else np.float32)
        self._shape = (channels,) if channels > 1 else ()
        self._in_place = max(size, min(batch, IN_PLACE))
        shape = (2 * size + batch + self._in_place, *self._shape)
        self._held = np.zeros(shape, self._dtype, "F" if in_rows else "C")
        self._floats = self._flat(self._held)
        self._stride = channels * (1 + is_complex)
        self.reset(0)

    def reset(self, start: int) -> None:
        """Begin a stream at this index."""
        self.start = self.end = self._held_start = start
        self.next_block = start // self._hop
        self._due = start + self._batch

    def feed(self, samples: Array) -> Iterator[Span] | tuple[()]:
        """Take samples. Each span that results is valid until the next is asked for."""
        samples = self.convert(samples)
        if len(samples) > self._in_place:
            return self._feed_in_place(samples)
        self._hold(samples)
        return self.drain() if self.end >= self._due else ()

    def drain(self) -> Iterator[Span]:
        """The blocks that are complete."""
        yield from self._spans(self._held_floats(), self._held_start, self._complete())
        self._due = self.end + self._batch
        if self.end - self._held_start > 2 * self._size:
            self._keep_tail(self._held[: self.end - self._held_start])

    def flush(self) -> Iterator[Span]:
        """All blocks that own a sample. The last ones are short of samples."""
        if self.end > self.start:
            return self._spans(self._held_floats(), self._held_start, -(-self.end // self._hop))
        return iter(())

    def idle(self) -> Span:
        """A span of no blocks: running it only compiles."""
        return Span(self._floats[:0], self.start, self.start, self.next_block, self.next_block)

    def _feed_in_place(self, samples: Array) -> Iterator[Span]:
        start = self.end
        self._hold(samples[: self._size])
        yield from self._spans(self._held_floats(), self._held_start, self._complete())
        self.end = start + len(samples)
        span = span_over(samples.T if self._in_rows and self._shape else samples)
        integers = span.integers, span.bits, span.signed
        yield from self._spans(span.floats, start, self._complete(), *integers)
        self._keep_tail(samples)

    def convert(self, samples: Array) -> Array:
        """The samples in the stream's type. Raises InputError if they have another layout."""
        if samples.dtype is self._dtype and samples.shape[1:] == self._shape:
            return samples
        is_complex, channels = layout_of(samples)
        if len(samples) and (is_complex > self._layout[0] or channels != self._layout[1]):
            kind = "complex" if self._layout[0] else "real"
            raise InputError(
                f"the stream is {kind} with {self._layout[1]} channel(s), but these samples are "
                f"{samples.dtype} with shape {samples.shape}: keep one layout throughout"
            )
        if not len(samples):
            return self._held[:0]
        with np.errstate(over="ignore"):
            return np.asarray(samples).astype(self._dtype, copy=False).reshape(-1, *self._shape)

    def _hold(self, samples: Array) -> None:
        at = self.end - self._held_start
        self.end += len(samples)
        self._held[at : self.end - self._held_start] = samples

    def _flat(self, samples: Array) -> Array:
        return _read_only(np.ascontiguousarray(samples.T if self._in_rows else samples), np.float32)

    def _held_floats(self) -> Array:
        if self._in_rows:
            return self._floats
        return self._floats[: (self.end - self._held_start) * self._stride]

    def _keep_tail(self, samples: Array) -> None:
        tail = samples[-self._size :]
        self._held[: len(tail)] = tail
        self._held_start = self.end - len(tail)
        self._due = self.end + self._batch

    def _complete(self) -> int:
        """The first block that still lacks samples."""
        if self.end - self.start < self._size:
            return self.next_block
        return (self.end - self._size + self._lead) // self._hop + 1

    def _spans(self, floats: Array, start: int, end_block: int, *rest: Any) -> Iterator[Span]:
        if end_block > self.next_block:
            first_block, self.next_block = self.next_block, end_block
            yield Span(floats, start, self.end, first_block, end_block, *rest)
