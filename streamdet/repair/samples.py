"""Single samples of the block, and the powers that they are judged against."""

import math
from typing import Any

import numpy as np

from streamdet.compiled.jit import inline, step
from streamdet.compiled.vector import (
    LANES,
    count_less,
    if_less,
    imag,
    largest,
    load,
    maximum,
    minimum,
    power,
    real,
    splat,
    total,
)
from streamdet.repair.tuning import AT_RAIL, CLIPPED, NEAR_RAIL, ON_A_LINE, PILED, SPAN, TRIM
from streamdet.repair.workspace import END, START
from streamdet.stream import Array

_HUGE = 1e30


@inline
def sample_at(planes: Array, n: int) -> complex:
    """One sample, in double precision."""
    return complex(np.float64(planes[0, n]), np.float64(planes[1, n]))


@inline
def set_sample(planes: Array, n: int, value: complex) -> None:
    """Overwrite one sample."""
    planes[0, n], planes[1, n] = value.real, value.imag


@step
def sustained_level(powers: Array, start: int, is_complex: bool) -> float:
    """The mean of a span's powers without those over TRIM times it, approached from above."""
    summed = highest = splat(0.0)
    for n in range(start, start + SPAN, LANES):
        summed, highest = summed + load(powers, n), maximum(highest, load(powers, n))
    trim, level, kept = TRIM[int(is_complex)], total(summed) / SPAN, float(SPAN)
    # The largest of so many Gaussian samples is well over TRIM, but barely moves their mean.
    if largest(highest) <= 2 * trim * level:
        return level
    while True:
        summed = counted = splat(0.0)
        for n in range(start, start + SPAN, LANES):
            summed += if_less(trim * level, load(powers, n), 0.0, load(powers, n))
            counted += if_less(trim * level, load(powers, n), 0.0, 1.0)
        before, kept = level, total(counted)
        level = total(summed) / kept
        if not level < 0.7 * before:
            return level


@inline
def level_near(levels: Array, n: int) -> float:
    """The highest level in this sample's span and the two beside it, where a burst may begin."""
    span = n // SPAN
    return max(levels[span - 1], levels[span], levels[span + 1])


@inline
def loud_power(w: Any, n: int) -> float:
    """The power that no steady signal near this sample would reach."""
    level = max(level_near(w.levels, n), w.least_level)
    return min(w.sure * level, max(w.rail, CLIPPED[int(w.is_complex)] * level))


@inline
def is_loud(w: Any, n: int) -> bool:
    """Whether a sample is over that power."""
    return w.powers[n] > loud_power(w, n)


@inline
def _larger_square(x: Any) -> Any:
    return maximum(real(x) * real(x), imag(x) * imag(x))


@step
def rail_power(planes: Array, end: int) -> float:
    """The power at which a converter has cut impulses off, or infinity if it has not."""
    highest = splat(0.0)
    for n in range(START, end, LANES):
        highest = maximum(highest, _larger_square(load(planes, n)))
    rail, at, near = largest(highest), 0, 0
    if count_less(AT_RAIL**2 * rail, highest) < PILED[1]:  # as in nearly every block
        return math.inf
    for n in range(START, end, LANES):
        squares = _larger_square(load(planes, n))
        at += count_less(AT_RAIL**2 * rail, squares)
        near += count_less(NEAR_RAIL**2 * rail, squares)
    return AT_RAIL**2 * rail if at > PILED[0] * (near - at) + PILED[1] else math.inf


@step
def lies_on_a_line(planes: Array) -> bool:
    """Whether complex samples are nearly real ones, turned. Such noise has the higher peaks."""
    squares, powers = splat(0j), splat(0.0)
    for n in range(START, END, SPAN):  # a quarter of the samples is enough
        x = load(planes, n)
        squares, powers = squares + x * x, powers + power(x)
    return abs(total(squares)) > ON_A_LINE * total(powers)


@step
def quantiser_step(planes: Array) -> float:
    """The smallest change from one sample to the next, squared; huge if there is none.

    Noise that is weaker than a converter's step comes out as rare steps, which are no impulses.
    """
    least = splat(_HUGE)
    for n in range(START, END - LANES, LANES):
        change = load(planes, n + 1) - load(planes, n)
        least = minimum(
            least, minimum(_nonzero_square(real(change)), _nonzero_square(imag(change)))
        )
    return -largest(0.0 - least)


@inline
def _nonzero_square(x: Any) -> Any:
    return if_less(0.0, x * x, x * x, _HUGE)
