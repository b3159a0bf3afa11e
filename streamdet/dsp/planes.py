"""Small whole-array operations on planes, for kernels."""

import math

from streamdet.compiled.jit import inline, step
from streamdet.compiled.vector import (
    LANES,
    first_lanes,
    load,
    power,
    splat,
    store,
    total,
)
from streamdet.stream import Array


@inline
def squared(value: complex) -> float:
    """|value|², without the square root that ``abs`` takes."""
    return value.real**2 + value.imag**2


@step
def energy_of(x: Array, begin: int, end: int) -> float:
    """The sum of |x|² over a range, which may be empty."""
    summed = splat(0.0)
    for n in range(begin, end, LANES):
        summed += power(first_lanes(end - n, load(x, n)))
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


@step
def turn(x: Array, out: Array, size: int, omega: float) -> None:
    """``out[n] = x[n] · exp(j · omega · n)``, in whole vectors."""
    head, each, stride = load(x, 0), complex(math.cos(omega), math.sin(omega)), 1 + 0j
    for n in range(LANES):
        out[0, n], out[1, n] = stride.real, stride.imag
        stride *= each
    within, start = load(out, 0), stride
    store(out, 0, head * within)
    for n in range(LANES, size, LANES):
        store(out, n, load(x, n) * (within * start))
        start *= stride
