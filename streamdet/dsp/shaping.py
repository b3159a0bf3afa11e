"""Memoryless nonlinearities, applied to a block in units of its noise level."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import uint64

from streamdet.compiled.jit import inline, step
from streamdet.compiled.vector import (
    LANES,
    count_less,
    guess_inverse_root,
    imag,
    join,
    last_lane,
    load,
    minimum,
    power,
    prefetch,
    real,
    running_sum,
    splat,
    store,
    total,
)
from streamdet.stream import Array

_DEGREE = 6
STRETCH = 128
_PIECE = 256  # samples that go through the first loop of ``shape`` before the second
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


@inline
def tail_height(curve: Array) -> float:
    """The magnitude that ``shape`` gives a sample far over the noise."""
    return curve[_DEGREE] * math.sqrt(_KNEE)


@step
def shape(
    x: Array,
    part: range,
    noise: float,
    curve: Array,
    outlier: float,
    out: Array,
    counts: Array,
    upcoming: Array,
) -> tuple[float, float, float]:
    """Apply g to whole stretches. Returns the output's power: on average, at least and at most.

    ``counts[i]`` gets the outliers before vector i. This step leaves the memory bus idle, so for
    each sample it also fetches one of ``upcoming``, the floats that will be read next.
    """
    gain, to_knee, limit = 1 / math.sqrt(noise), 1 / (noise * _KNEE), outlier / _KNEE
    c0, c1, c2, c3 = curve[0] * gain, curve[1] * gain, curve[2] * gain, curve[3] * gain
    c4, c5, c6 = curve[4] * gain, curve[5] * gain, curve[6] * gain
    count, energy, least, most = counts[part.start >> 4], 0.0, math.inf, 0.0
    for piece in range(part.start, part.stop, _PIECE):
        end = min(piece + _PIECE, part.stop)
        # A processor overlaps the turns of two short loops better than those of one long one.
        for n in range(piece, end, LANES):
            q = power(load(x, n)) * to_knee
            count += count_less(limit, q)
            counts[uint64((n >> 4) + 1)] = count
            store(out, n, join(1.0 / (q * q + 1.0), guess_inverse_root(q + 1.0) * c6))
        for begin in range(piece, end, STRETCH):
            powers = splat(0.0)
            for k in range(0, STRETCH, LANES):
                n = begin + k
                prefetch(upcoming, n)
                t, tail = real(load(out, n)), imag(load(out, n))
                t2 = t * t
                high = (t * c0 + c1) * t2 + (t * c2 + c3)
                value = load(x, n) * ((high * t + c4) * t2 + (t * c5 + tail))
                store(out, n, value)
                powers += power(value)
            stretch = total(powers)
            energy, least, most = energy + stretch, min(least, stretch), max(most, stretch)
    return energy / len(part), least / STRETCH, most / STRETCH


@step
def look_up(x: Array, size: int, table: Array, low: float, spacing: float, out: Array) -> None:
    """Apply a real function, tabulated from ``low`` on, to the real parts."""
    for n in range(size):
        place = min(max((x[0, n] - low) / spacing, 0.0), len(table) - 2.0)
        index = int(place)
        out[0, n] = table[index] + (place - index) * (table[index + 1] - table[index])
        out[1, n] = 0.0


@step
def count_outliers(x: Array, size: int, level: float, counts: Array) -> None:
    """``counts[i]`` gets how many powers before vector i are above a level."""
    count = 0
    for v in range(size // LANES):
        count += count_less(level, power(load(x, v * LANES)))
        counts[v + 1] = count


@inline
def folded(value: Any, ceiling: float, gain: float) -> Any:
    """A vector times a gain, with each power q above a ceiling c first folded back to c²/q."""
    return value * (minimum(ceiling / power(value), 1.0) * gain)


@step
def limit(x: Array, size: int, gain: float, ceilings: Array, out: Array) -> float:
    """Put each vector in ``out``, ``folded`` at its own ceiling. Returns the mean power there."""
    energy = splat(0.0)
    for v in range(size // LANES):
        value = folded(load(x, v * LANES), ceilings[v], gain)
        store(out, v * LANES, value)
        energy += power(value)
    return total(energy) / size


@step
def cumulative_energy(x: Array, part: range, energy: Array) -> None:
    """``energy[n]`` gets the sum of |x|² in a range before sample n, for n up to its stop."""
    before, ahead = splat(0.0), running_sum(power(load(x, part.start)))
    energy[part.start] = 0.0
    for n in range(part.start, part.stop, LANES):
        sums, ahead = ahead, running_sum(power(load(x, n + LANES)))
        store(energy, n + 1, before + sums)
        before += last_lane(sums)
