"""Memoryless nonlinearities, applied to a block in units of its noise level."""

import math
from collections.abc import Callable

import numpy as np
from numpy import uint64

from streamdet.dsp.jit import step
from streamdet.dsp.vector import (
    LANES,
    add_power,
    count_less,
    guess_inverse_root,
    last_lane,
    load,
    minimum,
    power,
    prefetch,
    running_sum,
    splat,
    store,
    total,
)
from streamdet.stream import Array

_DEGREE = 6
_STRETCH = 128
_KNEE = 12.0  # the power, over the noise's, near which g falls
_FAR = 1e4


def fit_curve(radial: Callable[[Array], Array]) -> Array:
    """Coefficients for ``shape``, from |g| as a function of radius, scaled to a slope of 1.

    With q = r²/12 and t = 1/(1 + q²), the fit is g(r) = r · (c₀t⁶ + … + c₅t + c₆/√(1 + q)). Every
    radius maps into (0, 1], so a polynomial covers the whole axis; the last term is g's flat tail.
    """
    radius = np.concatenate([np.arange(0.05, 8, 0.05), np.geomspace(8, 100, 40)])
    q, tail = radius**2 / _KNEE, radial(np.array([_FAR]))[0] / math.sqrt(_KNEE)
    basis = np.vander(1 / (1 + q**2), _DEGREE + 1)[:, :-1] * radius[:, None]
    wanted = radial(radius) - tail * radius / np.sqrt(1 + q)
    curve = np.append(np.linalg.lstsq(basis, wanted, rcond=None)[0], tail)
    curve = (curve / np.max(radial(radius) / radius)).astype(np.float32)
    curve.flags.writeable = False
    return curve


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
    gain, to_knee, limit = 1 / math.sqrt(noise), 1 / (noise * _KNEE), outlier / _KNEE
    c0, c1, c2, c3 = curve[0] * gain, curve[1] * gain, curve[2] * gain, curve[3] * gain
    c4, c5, c6 = curve[4] * gain, curve[5] * gain, curve[6] * gain
    summed, count, energy, least, most = splat(0j), 0, 0.0, math.inf, 0.0
    for begin in range(0, size, _STRETCH):
        powers = splat(0.0)
        for n in range(begin, begin + _STRETCH, LANES):
            prefetch(upcoming, 2 * n)
            prefetch(upcoming, 2 * n + LANES)
            value = load(x, n)
            q = power(value) * to_knee
            count += count_less(limit, q)
            counts[uint64((n >> 4) + 1)] = count
            t = 1.0 / (q * q + 1.0)
            # Three short chains run side by side, where Horner's rule is one long one.
            t2, rest = t * t, guess_inverse_root(q + 1.0) * c6 + t * c5
            high = (t * c0 + c1) * t2 + (t * c2 + c3)
            value = value * ((high * t + c4) * t2 + rest)
            store(out, n, value)
            summed += value
            powers = add_power(value, powers)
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
    """Apply a gain, and fold each magnitude r above its vector's ceiling c back to c²/r."""
    for n in range(0, size, LANES):
        value = load(x, n)
        factor = minimum(ceilings[n >> 4] ** 2 / power(value), 1.0)
        store(out, n, value * (factor * gain))


@step
def cumulative_energy(x: Array, size: int, energy: Array) -> None:
    """``energy[n]`` gets the sum of |x|² before sample n, for n up to ``size``."""
    before = splat(0.0)
    for n in range(0, size, LANES):
        q = power(load(x, n))
        sums = running_sum(q)
        store(energy, n, before + (sums - q))
        before += last_lane(sums)
    store(energy, size, before)
