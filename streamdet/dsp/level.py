"""Robust estimates of a block's DC and noise level.

Both are medians of medians of three, taken lane by lane over vectors spread across the block.
That sorts only 16 values, and ignores impulses and bursts as a true median does.
"""

import math
from typing import Any

import numpy as np

from streamdet.compiled.jit import inline, step
from streamdet.compiled.vector import (
    LANES,
    count_less,
    guess_inverse_root,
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
from streamdet.stream import Array

_VECTORS = 27
SCRATCH = _VECTORS * LANES
_SCATTER = np.arange(_VECTORS, dtype=np.uint64) ** 2 * 13 % 29

# The median of the smallest of four powers is their 16% quantile. For unit Gaussian noise it is:
COMPLEX_QUANTILE = math.log(2) / 4
REAL_QUANTILE = 0.04030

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
    return quantile / (COMPLEX_QUANTILE if is_complex else REAL_QUANTILE)


@step
def median(x: Array, size: int) -> complex:
    """Of the real parts and of the imaginary ones."""
    spacing = size // SCRATCH * LANES
    return complex(_remedian(x[0], spacing), _remedian(x[1], spacing))


@step
def mean_distance(x: Array, size: int, centre: complex) -> float:
    """The mean of |x − centre|, over vectors spread across the block."""
    summed, spacing = splat(0.0), size // SCRATCH * LANES
    slack = np.uint64(spacing - LANES)
    for i in range(_VECTORS):
        # Even steps would meet some tones at one phase only, and take them for DC.
        q = power(load(x, i * spacing + np.int64(_SCATTER[i] * slack // np.uint64(29))) - centre)
        summed += q * guess_inverse_root(q)
    return total(summed) / SCRATCH


@inline
def quantile(values: Array, share: float) -> float:
    """Of the finite ones among 16 values, the one with this share of the others below it."""
    vector = load(values, 0)
    rank = int(share * (count_less(vector, math.inf) - 1))
    early = late = splat(0.0)  # two sums, which do not wait for each other
    for lane in range(LANES // 2):
        early += if_less(splat(values[lane]), vector, splat(1.0), 0.0)
        late += if_less(splat(values[lane + LANES // 2]), vector, splat(1.0), 0.0)
    return largest(if_less(early + late, rank + 0.5, vector, -math.inf))


@step
def usual(values: Array, ripple: float) -> float:
    """The mean of 16 powers, without those over their lower quartile by more than a ratio.

    It is 1 if none is finite.
    """
    vector = load(values, 0)
    count = count_less(vector, math.inf)
    mean, half = total(if_less(vector, math.inf, vector, 0.0)) / count, math.sqrt(ripple)
    # In steady noise all lie so close together that the slow quartile could leave none out.
    if count and count_less(vector, mean * half) == count and not count_less(vector * half, mean):
        return mean
    ceiling = quantile(values, 0.25) * ripple
    count = count_less(vector, ceiling)
    return total(if_less(vector, ceiling, vector, 0.0)) / count if count else 1.0
