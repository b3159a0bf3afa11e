"""The carrier and the levels of each phase-free hit: ``reference.estimates``, compiled."""

import cmath
import math
from typing import Any, NamedTuple

import numpy as np

from streamdet.compiled.jit import lean_kernel, step
from streamdet.compiled.vector import LANES, conj, first_lanes, load, splat, total, zeros
from streamdet.detector import hits
from streamdet.detector.phase_free.front import as_amplitude, sum_products
from streamdet.detector.phase_free.keying import Front
from streamdet.detector.phase_free.reference import PATTERN, QUIET_PARTS, nearest, noise_left
from streamdet.dsp.planes import energy_of
from streamdet.stream import Array


class Sought(NamedTuple):
    """What the estimates know of each search."""

    front: Front
    centre: float  # of the front's band, in radians per sample
    looked_back: int  # outputs before a window in which the noise is sought
    patterns: Array  # of PATTERN
    weights: Array  # planes: the template, after the front and at this search's clock rate
    room: Array


def make_sought(front: Front, centre: float, back: int, patterns: Array, weights: Any) -> Sought:
    """Lay the searches' weights out for the kernel."""
    planes = zeros(len(weights), 2, max(map(len, weights)))
    for plane, values in zip(planes, weights, strict=True):
        plane[:, : len(values)] = values.real, values.imag
    return Sought(front, centre, back, patterns.astype(PATTERN), planes, np.copy(planes[0]))


@step
def _sums(s: Sought, z: Array, at: int, lag: int, count: int, weights: Array) -> Any:
    """Over a window's products: the plain sum, the weighted one, and that of their amplitudes."""
    sum_products(s.front, z, at, lag, count, s.room)
    plain = weighted = amplitudes = splat(0j)
    for k in range(0, count, LANES):
        value = first_lanes(count - k, load(s.room, k)) * (1 / (s.front.averaged * count))
        plain, weighted = plain + value, weighted + value * conj(load(weights, k))
        amplitudes += as_amplitude(value)
    return total(plain), total(weighted), total(amplitudes)


@lean_kernel
def estimate(table: Array, s: Sought, z: Array, origin: int, earliest: int, out: Array) -> int:
    """Copy the hits that stand to ``out``, each with its estimates. Returns how many.

    ``origin`` is the front's, and ``earliest`` its first output.
    """
    front, count = s.front, 0
    for hit in table:
        pattern, weights = s.patterns[int(hit[hits.SEARCH])], s.weights[int(hit[hits.SEARCH])]
        if hit[hits.MATCH] <= pattern.least_match:
            continue
        n = max(int(hit[hits.SAMPLE]), earliest)
        at, length = origin + n * front.averaged, pattern.outputs
        _, product, mean = _sums(s, z, at, front.lag, length, weights)
        if front.lag and (mean * (product * pattern.mean).conjugate()).real < 0:
            continue
        turn = _sums(s, z, at, 1, length, weights)[0 if front.lag else 1]
        omega = nearest(cmath.phase(turn * pattern.turn.conjugate()), front.decimation, s.centre)
        if front.lag:
            omega = nearest(cmath.phase(product), front.lag * front.decimation, omega)
        signal, samples = abs(product) * pattern.gain, length * front.averaged
        part, quietest = min(n - earliest, s.looked_back) // QUIET_PARTS * front.averaged, math.inf
        for k in range(QUIET_PARTS * (part > 0)):
            quietest = min(quietest, energy_of(z, at - (k + 1) * part, at - k * part) / part)
        noise = noise_left(energy_of(z, at, at + samples) / samples, signal, quietest)
        for column in range(len(hit)):
            out[count, column] = hit[column]
        out[count, -3], out[count, -2], out[count, -1] = omega, signal, noise
        count += 1
    return count
