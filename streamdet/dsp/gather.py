"""From the interleaved numbers of a stream to planes."""

import math
from typing import Any

from numpy import float32, float64, int32, uint16, uint64

from streamdet.compiled.jit import inline, step
from streamdet.compiled.vector import (
    LANES,
    join,
    load,
    power,
    splat,
    split,
    store,
    total,
)
from streamdet.dsp.fft import swap_lanes, swap_quarters
from streamdet.dsp.framing import Span
from streamdet.dsp.integers import as_float
from streamdet.dsp.planes import energy_of
from streamdet.stream import Array

LARGEST = 1e15  # squares of anything larger overflow float32 when they are summed


@step
def gather(
    samples: Array, at: int, stride: int, is_complex: bool, x: Array, begin: int, end: int
) -> float:
    """Fill ``x[begin:end]`` from interleaved floats, one sample every ``stride`` from ``at``.

    Returns the energy, which is not finite if any sample is not.
    """
    energy = splat(0.0)
    vectors_end = end - (end - begin) % LANES
    if is_complex and stride == 2:
        for n in range(begin, vectors_end, LANES):
            value = split(load(samples, at), load(samples, at + LANES))
            store(x, n, value)
            energy += power(value)
            at += 2 * LANES
        begin = vectors_end
    elif stride == 1:
        for n in range(begin, vectors_end, LANES):
            value = join(load(samples, at), 0.0)
            store(x, n, value)
            energy += power(value)
            at += LANES
        begin = vectors_end
    source, re, im = samples[at:], x[0, begin:end], x[1, begin:end]
    for n in range(end - begin):
        re[n] = source[uint64(n * stride)]
        im[n] = source[uint64(n * stride + 1)] if is_complex else 0.0
    return total(energy) + energy_of(x, begin, end)


@inline
def _fill(values: Array, half: int, signed: bool, is_complex: bool, re: Array, im: Array) -> None:
    # Flipping its sign bit makes a signed integer an unsigned one, so one loop serves both.
    size, sign, zero, scale = len(re), half * signed, float32(half), float32(1 / half)
    if is_complex:
        for n in range(size):
            re[n] = as_float(int32(values[2 * n] ^ sign), zero, scale)
            im[n] = as_float(int32(values[2 * n + 1] ^ sign), zero, scale)
    else:
        for n in range(size):
            re[n], im[n] = as_float(int32(values[n] ^ sign), zero, scale), 0.0


@step
def gather_integers(span: Span, at: int, is_complex: bool, x: Array, begin: int, end: int) -> None:
    """Fill ``x[begin:end]`` from a span's integers, from number ``at`` on."""
    re, im = x[0, begin:end], x[1, begin:end]
    if span.bits == 8:
        _fill(span.integers[at:], 1 << 7, span.signed, is_complex, re, im)
    else:
        _fill(span.integers[2 * at :].view(uint16), 1 << 15, span.signed, is_complex, re, im)


@step
def scrub(x: Array, size: int, energy: float, begin: int, end: int) -> int:
    """Zero the samples too large to compute with. Count the non-finite ones in a range."""
    count = 0
    if not energy < LARGEST**2:
        for n in range(size):
            magnitude = abs(float64(x[0, n])) + abs(float64(x[1, n]))
            if not magnitude < LARGEST:
                x[0, n] = x[1, n] = 0.0
                count += begin <= n < end and not math.isfinite(magnitude)
    return count


@step
def deinterleave(floats: Array, at: int, x: Array, size: int) -> float:
    """Fill the planes ``x[c]`` from complex snapshots, by transposing 16 at a time.

    Returns the energy. Loads reach up to one vector beyond the last snapshot.
    """
    stride, energy = 2 * len(x), splat(0.0)
    for n in range(0, size, LANES):
        for column in range(0, stride, LANES):
            first = at + n * stride + column
            a, b = _quarters(floats, first, stride), _quarters(floats, first + stride, stride)
            c = _quarters(floats, first + 2 * stride, stride)
            d = _quarters(floats, first + 3 * stride, stride)
            channel = column // 2
            energy += _store_pair(x, channel, n, a[0], b[0], c[0], d[0])
            energy += _store_pair(x, channel + 2, n, a[1], b[1], c[1], d[1])
            energy += _store_pair(x, channel + 4, n, a[2], b[2], c[2], d[2])
            energy += _store_pair(x, channel + 6, n, a[3], b[3], c[3], d[3])
    return total(energy)


@inline
def _quarters(floats: Array, at: int, stride: int) -> Any:
    """Every fourth snapshot of 16: one vector for each pair of channels."""
    a, b = load(floats, at), load(floats, at + 4 * stride)
    return swap_quarters(a, b, load(floats, at + 8 * stride), load(floats, at + 12 * stride))


@inline
def _store_pair(x: Array, channel: int, n: int, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Finish the transpose for two channels, as far as they exist. Returns their power."""
    energy = splat(0.0)
    if channel < len(x):
        a, b, c, d = swap_lanes(a, b, c, d)
        store(x[channel], n, join(a, b))
        energy = power(join(a, b))
        if channel + 1 < len(x):
            store(x[channel + 1], n, join(c, d))
            energy += power(join(c, d))
    return energy
