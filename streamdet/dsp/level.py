"""Robust estimates of a block's DC and noise level.

Both are medians of medians of three, taken lane by lane over vectors spread across the block.
That sorts only 16 values, and ignores impulses and bursts as a true median does.
"""

import math
from typing import Any

from streamdet.compiled.jit import inline, step
from streamdet.compiled.vector import (
    LANES,
    count_less,
    if_less,
    largest,
    load,
    lower_median,
    maximum,
    minimum,
    power,
    splat,
    store,
    total,
)
from streamdet.dsp.planes import rescale, squared
from streamdet.stream import Array

_VECTORS = 27
SCRATCH = _VECTORS * LANES
SHORTEST_BLOCK = 2048

# The median of the smallest of four powers is their 16% quantile. For unit Gaussian noise it is:
_COMPLEX_QUANTILE = math.log(2) / 4
_REAL_QUANTILE = 0.04030

_CLEAR_DC = 0.12  # of the noise power: several times the variance of the median
_SUSPECT_DC = 0.03
_STRETCH = 128
_NONE = 1e38


@inline
def _middle(a: Any, b: Any, c: Any) -> Any:
    return maximum(minimum(a, b), minimum(maximum(a, b), c))


@inline
def _middle_of_nine(values: Array, at: int, spacing: int) -> Any:
    a = _middle(load(values, at), load(values, at + spacing), load(values, at + 2 * spacing))
    at += 3 * spacing
    b = _middle(load(values, at), load(values, at + spacing), load(values, at + 2 * spacing))
    at += 3 * spacing
    c = _middle(load(values, at), load(values, at + spacing), load(values, at + 2 * spacing))
    return _middle(a, b, c)


@inline
def _remedian(values: Array, spacing: int) -> float:
    """A value near the median of ``_VECTORS`` vectors, this far apart."""
    early = _middle_of_nine(values, 0, spacing)
    middle = _middle_of_nine(values, 9 * spacing, spacing)
    return lower_median(_middle(early, middle, _middle_of_nine(values, 18 * spacing, spacing)))


@step
def noise_power(x: Array, size: int, centre: complex, is_complex: bool, scratch: Array) -> float:
    """The variance of the Gaussian noise whose 16% quantile of power is that of ``x − centre``.

    Exact zeros are left out, so coarsely quantised noise counts as at least one step.
    The result is 0 if the samples looked at are all zero.
    """
    quarter = size >> 2
    spacing = quarter // SCRATCH * LANES
    least = splat(_NONE)
    for i in range(_VECTORS):
        smallest = splat(_NONE)
        for part in range(4):
            q = power(load(x, i * spacing + part * quarter) - centre)
            smallest = if_less(0.0, q, minimum(smallest, q), smallest)
        store(scratch, i * LANES, smallest)
        least = minimum(least, smallest)
    quantile = _remedian(scratch, LANES)
    if quantile > _NONE / 2:
        quantile = -largest(0.0 - least)
    if quantile > _NONE / 2:
        return 0.0
    return quantile / (_COMPLEX_QUANTILE if is_complex else _REAL_QUANTILE)


@step
def _quietest_stretch(x: Array, size: int) -> tuple[complex, float]:
    """The mean and variance of the stretch that varies least."""
    best_mean, best_variance = 0j, math.inf
    for begin in range(0, size, _STRETCH):
        # Measured from one of its own samples, the variance does not drown in a large mean.
        anchor, summed, powers = complex(x[0, begin], x[1, begin]), splat(0j), splat(0.0)
        for n in range(begin, begin + _STRETCH, LANES):
            value = load(x, n) - anchor
            summed, powers = summed + value, powers + power(value)
        mean = total(summed) * (1 / _STRETCH)
        variance = total(powers) / _STRETCH - squared(mean)
        if variance < best_variance:
            best_mean, best_variance = anchor + mean, variance
    return best_mean, best_variance


@step
def remove_dc(x: Array, size: int, is_complex: bool, scratch: Array) -> float:
    """Subtract the block's median if it stands out of the noise. Returns the noise power."""
    spacing = size // SCRATCH * LANES
    re, im = _remedian(x[0], spacing), _remedian(x[1], spacing)
    if is_complex and im == 0:
        # Real samples often travel in a complex stream, and keep their own quantile.
        is_complex = False
        for n in range(0, size, LANES):
            value = load(x[1], n)
            is_complex |= count_less(0.0, value * value) > 0
    centre = complex(re, im)
    noise = noise_power(x, size, centre, is_complex, scratch)
    if squared(centre) > _SUSPECT_DC * noise:
        # A strong burst that fills most of a block pulls the median away from the quiet part.
        mean, variance = _quietest_stretch(x, size)
        if 4 * variance < noise or squared(mean - centre) > 4 * max(variance, noise):
            rival = 0j if squared(mean) < _CLEAR_DC * variance else mean
            other = noise_power(x, size, rival, is_complex, scratch)
            # One level of a keyed signal is as quiet as the true DC, but further from zero.
            if 0 < other < noise * (3.0 if 4 * squared(rival) < squared(centre) else 0.5):
                centre, noise = rival, other
    if squared(centre) > _CLEAR_DC * noise:
        rescale(x, x, size, 1.0, -centre)
    return noise
