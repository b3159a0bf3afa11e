"""The nonlinearity g, applied to a block in units of its noise level."""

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
    load,
    power,
    prefetch,
    real,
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
def _terms(q: Any, curve: Any) -> Any:
    """The polynomial's variable and the tail, for a power q over the knee's."""
    return join(1.0 / (q * q + 1.0), guess_inverse_root(q + 1.0) * curve[6])


@inline
def _ratio(terms: Any, curve: Any) -> Any:
    """g(r)/r."""
    t, t2 = real(terms), real(terms) * real(terms)
    high = (t * curve[0] + curve[1]) * t2 + (t * curve[2] + curve[3])
    return (high * t + curve[4]) * t2 + (t * curve[5] + imag(terms))


@inline
def scaled(curve: Array, gain: float) -> tuple[float, ...]:
    """A curve's coefficients times a gain, where the compiler can keep them in registers."""
    c0, c1, c2, c3 = curve[0] * gain, curve[1] * gain, curve[2] * gain, curve[3] * gain
    return c0, c1, c2, c3, curve[4] * gain, curve[5] * gain, curve[6] * gain


@inline
def through_g(value: Any, noise: float, coefficients: Any) -> Any:
    """One vector through g, as it acts on noise of this power."""
    return value * _ratio(_terms(power(value) * (1 / (noise * _KNEE)), coefficients), coefficients)


@step
def shape(
    x: Array,
    size: int,
    noise: float,
    curve: Array,
    outlier: float,
    out: Array,
    counts: Array,
    stretches: Array,
    upcoming: Array,
) -> None:
    """Apply g to a block. ``stretches`` gets the output's energy in each ``STRETCH`` samples.

    ``counts[i]`` gets the outliers before vector i. This step leaves the memory bus idle, so for
    each sample it also fetches one of ``upcoming``, the floats that will be read next.
    """
    to_knee, limit, count = 1 / (noise * _KNEE), outlier / _KNEE, 0
    coefficients = scaled(curve, 1 / math.sqrt(noise))
    for piece in range(0, size, _PIECE):
        # A processor overlaps the turns of two short loops better than those of one long one.
        for n in range(piece, piece + _PIECE, LANES):
            q = power(load(x, n)) * to_knee
            count += count_less(limit, q)
            counts[uint64((n >> 4) + 1)] = count
            store(out, n, _terms(q, coefficients))
        for begin in range(piece, piece + _PIECE, STRETCH):
            powers = splat(0.0)
            for k in range(0, STRETCH, LANES):
                prefetch(upcoming, begin + k)
                value = load(x, begin + k) * _ratio(load(out, begin + k), coefficients)
                store(out, begin + k, value)
                powers += power(value)
            stretches[uint64(begin // STRETCH)] = total(powers)


@step
def look_up(x: Array, size: int, table: Array, low: float, spacing: float, out: Array) -> None:
    """Apply a real function, tabulated from ``low`` on, to the real parts."""
    for n in range(size):
        place = min(max((x[0, n] - low) / spacing, 0.0), len(table) - 2.0)
        index = int(place)
        out[0, n] = table[index] + (place - index) * (table[index + 1] - table[index])
        out[1, n] = 0.0
