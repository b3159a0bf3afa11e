"""Small whole-array operations on planes, for kernels."""

import math
from typing import Any

from numpy import float64, uint64

from streamdet.dsp.jit import inline, step
from streamdet.dsp.vector import (
    LANES,
    if_less,
    join,
    lane_numbers,
    load,
    power,
    real,
    splat,
    split,
    store,
    total,
)
from streamdet.stream import Array

_LARGEST = 1e15  # squares of anything larger overflow float32 when they are summed


@inline
def first(count: int, values: Any) -> Any:
    """The first ``count`` lanes of a complex vector, with zeros in the others."""
    return if_less(lane_numbers(), count, values, 0j)


@inline
def squared(value: complex) -> float:
    """|value|², without the square root that ``abs`` takes."""
    return value.real**2 + value.imag**2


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
    return total(energy) + moments(x, begin, end)[0]


@step
def scrub(x: Array, size: int, energy: float, begin: int, end: int) -> int:
    """Zero the samples too large to compute with. Count the non-finite ones in a range."""
    count = 0
    if not energy < _LARGEST**2:
        for n in range(size):
            magnitude = abs(float64(x[0, n])) + abs(float64(x[1, n]))
            if not magnitude < _LARGEST:
                x[0, n] = x[1, n] = 0.0
                count += begin <= n < end and not math.isfinite(magnitude)
    return count


@step
def moments(x: Array, begin: int, end: int) -> tuple[float, float, float]:
    """The sums of |x|², (Re x)³ and |x|⁴ over a range, which may be empty."""
    second = third = fourth = splat(0.0)
    for n in range(begin, end, LANES):
        value = load(x, n)
        q = if_less(lane_numbers(), end - n, power(value), 0.0)
        second += q
        third += q * real(value)
        fourth += q * q
    return total(second), total(third), total(fourth)


@step
def rescale(x: Array, out: Array, size: int, gain: float, offset: complex) -> None:
    """``out = gain · x + offset``."""
    for n in range(0, size, LANES):
        store(out, n, load(x, n) * gain + offset)


@step
def clear(x: Array, begin: int, end: int) -> None:
    """Zero a range, and up to one vector beyond it."""
    for n in range(begin, end, LANES):
        store(x, n, 0j)
