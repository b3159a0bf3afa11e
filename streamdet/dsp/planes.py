"""Small whole-array operations on planes, for kernels."""

from typing import Any

from streamdet.compiled.jit import inline, step
from streamdet.compiled.vector import (
    LANES,
    if_less,
    lane_numbers,
    load,
    power,
    real,
    splat,
    store,
    total,
)
from streamdet.stream import Array


@inline
def first(count: int, values: Any) -> Any:
    """The first ``count`` lanes of a complex vector, with zeros in the others."""
    return if_less(lane_numbers(), count, values, 0j)


@inline
def squared(value: complex) -> float:
    """|value|², without the square root that ``abs`` takes."""
    return value.real**2 + value.imag**2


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
def sum_of(x: Array, size: int) -> complex:
    """The sum of the first ``size`` values, and of any more that share a vector with them."""
    summed = splat(0j)
    for n in range(0, size, LANES):
        summed += load(x, n)
    return total(summed)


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
