"""Memoryless nonlinearities, applied to a block in units of its noise level."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import uint64

from streamdet.dsp.jit import inline, step
from streamdet.dsp.vector import (
    LANES,
    count_less,
    last_lane,
    load,
    minimum,
    power,
    prefetch,
    rough_inverse_root,
    running_sum,
    splat,
    store,
    total,
)
from streamdet.stream import Array

DEGREE = 10
_STRETCH = 128
_KNEE = 8.0


def fit_curve(radial: Callable[[Array], Array]) -> Array:
    """Coefficients for ``shape``, highest first, from |g| as a function of radius.

    With t = (1 + r²/8)^−½ the fit is g(r) = r · t · p(t − ½). Every radius maps into (0, 1] and
    r · t levels off, so a polynomial covers the whole axis and g's tail is flat.
    """
    t = (1 - np.cos(np.linspace(0.02, np.pi - 0.02, 200))) / 2
    radius = np.sqrt(_KNEE * (t**-2 - 1))
    basis = np.vander(t - 0.5, DEGREE + 1) * (radius * t)[:, None]
    wanted = radial(radius)
    slope = np.max(wanted / radius)
    curve = np.linalg.lstsq(basis, wanted / slope, rcond=None)[0].astype(np.float32)
    curve.flags.writeable = False
    return curve


@inline
def _accumulate(energy: Array, n: int, value: Any, before: Any) -> Any:
    """Record the energy before each sample of this vector, and return the energy after it."""
    q = power(value)
    sums = running_sum(q)
    store(energy, n, before + (sums - q))
    return before + last_lane(sums)


@step
def shape(
    x: Array,
    size: int,
    noise: float,
    curve: Array,
    outlier: float,
    out: Array,
    counts: Array,
    upcoming: Array,
) -> tuple[complex, float, float, float]:
    """Apply g. Returns the output's mean, and its power: on average, at least and at most.

    ``counts[i]`` gets the outliers before vector i. This loop leaves the memory bus idle, so it
    also fetches ``upcoming``, the floats that will be read next.
    """
    gain, knee, limit = 1 / math.sqrt(noise), 1 / (noise * _KNEE), noise * outlier
    c0, c1, c2, c3, c4, c5 = curve[0], curve[1], curve[2], curve[3], curve[4], curve[5]
    c6, c7, c8, c9, c10 = curve[6], curve[7], curve[8], curve[9], curve[10]
    summed, count, energy, least, most = splat(0j), 0, 0.0, math.inf, 0.0
    for begin in range(0, size, _STRETCH):
        powers = splat(0.0)
        for n in range(begin, begin + _STRETCH, LANES):
            prefetch(upcoming, 2 * n)
            prefetch(upcoming, 2 * n + LANES)
            value = load(x, n)
            q = power(value)
            count += count_less(limit, q)
            counts[uint64((n >> 4) + 1)] = count
            t = rough_inverse_root(q * knee + 1.0)
            u = t - 0.5
            # Two chains in u² are half as long as one in u.
            v = u * u
            even = ((((v * c0 + c2) * v + c4) * v + c6) * v + c8) * v + c10
            odd = (((v * c1 + c3) * v + c5) * v + c7) * v + c9
            value = value * ((odd * u + even) * (t * gain))
            store(out, n, value)
            summed += value
            powers += power(value)
        stretch = total(powers)
        energy, least, most = energy + stretch, min(least, stretch), max(most, stretch)
    return total(summed) / size, energy / size, least / _STRETCH, most / _STRETCH


@step
def look_up(x: Array, size: int, table: Array, low: float, spacing: float, out: Array) -> None:
    """Apply a real function, tabulated from ``low`` on, to the real parts."""
    for n in range(size):
        place = min(max((x[0, n] - low) / spacing, 0.0), len(table) - 2.0)
        index = int(place)
        out[0, n] = table[index] + (place - index) * (table[index + 1] - table[index])
        out[1, n] = 0.0


@step
def limit(x: Array, size: int, gain: float, ceilings: Array, out: Array) -> None:
    """Cut magnitudes to a ceiling for each vector, keeping their phase, and apply a gain."""
    for n in range(0, size, LANES):
        value = load(x, n)
        factor = minimum(rough_inverse_root(power(value)) * ceilings[n >> 4], 1.0)
        store(out, n, value * (factor * gain))


@step
def cumulative_energy(x: Array, size: int, energy: Array) -> None:
    """``energy[n]`` gets the sum of |x|² before sample n, for n up to ``size``."""
    before = splat(0.0)
    for n in range(0, size, LANES):
        before = _accumulate(energy, n, load(x, n), before)
    store(energy, size, before)
