"""Robust estimates of a block's DC and noise level.

Both are medians of medians of three, taken lane by lane over vectors spread across the block.
That needs no sorting and no branches, and ignores impulses and bursts as a true median does.
"""

import math
from typing import Any

from streamdet.dsp.jit import inline, step
from streamdet.dsp.planes import rescale
from streamdet.dsp.vector import (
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
    store,
)
from streamdet.stream import Array

_VECTORS = 27
SCRATCH = _VECTORS * LANES
SHORTEST_BLOCK = 2048

# The median of the smallest of four powers is their 16% quantile. For unit Gaussian noise it is:
_COMPLEX_QUANTILE = math.log(2) / 4
_REAL_QUANTILE = 0.04030

_CLEAR_DC = 0.12  # of the noise power: several times the variance of the median
_NONE = 1e38


@inline
def _middle(a: Any, b: Any, c: Any) -> Any:
    return maximum(minimum(a, b), minimum(maximum(a, b), c))


@step
def _remedian(values: Array) -> float:
    """A value near the median of the first ``SCRATCH``, which are overwritten."""
    count = SCRATCH
    while count > LANES:
        count //= 3
        for n in range(0, count, LANES):
            third = load(values, n + 2 * count)
            store(values, n, _middle(load(values, n), load(values, n + count), third))
    lanes, below = load(values, 0), splat(0.0)
    for lane in range(LANES):
        below += if_less(values[lane], lanes, 1.0, 0.0)
    return largest(if_less(below, LANES // 2, lanes, -_NONE))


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
    quantile = _remedian(scratch)
    if quantile > _NONE / 2:
        quantile = -largest(0.0 - least)
    if quantile > _NONE / 2:
        return 0.0
    return quantile / (_COMPLEX_QUANTILE if is_complex else _REAL_QUANTILE)


@step
def remove_dc(x: Array, size: int, is_complex: bool, scratch: Array) -> float:
    """Subtract the block's median if it stands out of the noise. Returns the noise power."""
    spacing = size // SCRATCH * LANES
    for i in range(_VECTORS):
        store(scratch, i * LANES, real(load(x, i * spacing)))
    re = _remedian(scratch)
    quadrature = splat(0.0)
    for i in range(_VECTORS):
        value = imag(load(x, i * spacing))
        store(scratch, i * LANES, value)
        quadrature += value * value
    # Real samples often travel in a complex stream, and keep their own quantile.
    is_complex &= count_less(0.0, quadrature) > 0
    im = _remedian(scratch)
    noise = noise_power(x, size, complex(re, im), is_complex, scratch)
    if re * re + im * im > _CLEAR_DC * noise:
        rescale(x, x, size, 1.0, -complex(re, im))
    return noise
