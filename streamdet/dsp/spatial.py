"""Rotate an array's channels onto the eigenvectors of their covariance.

A jammer then lies in one channel and the rest are free of it. Each channel gets its own robust
noise level afterwards, which completes the whitening without letting impulses bias it.
"""

import math
from typing import NamedTuple

import numpy as np

from streamdet.compiled.address import pin
from streamdet.compiled.jit import inline, lean_kernel, step
from streamdet.compiled.late import LateKernel, call_late
from streamdet.compiled.vector import (
    LANES,
    conj,
    load,
    minimum,
    power,
    root,
    rough_log2,
    splat,
    store,
    total,
    zeros,
)
from streamdet.dsp.planes import squared
from streamdet.stream import Array

_RANK_CUT = 1e-10  # eigenvalues below this share of the largest are the samples' rounding
_RESOLVED = 1e-6  # and below this one, float32 sums of unrotated samples cannot tell them
_STEP = 2 * LANES  # the covariance reads every other vector of a block
_SWEEPS = 12


class Rotation(NamedTuple):
    """The latest block's eigenvectors, and the room to find them."""

    vectors: Array  # one eigenvector in each column
    covariance: Array  # diagonal once the eigenvectors are found
    factors: Array  # their adjoint in single precision
    means: Array
    weights: Array
    entry: Array  # of the kernel, which only a job with an array compiles


def make_rotation(channels: int, size: int) -> Rotation:
    """Room for blocks of this size. It starts as the identity."""
    vectors = np.eye(channels, dtype=np.complex128)
    factors, means = vectors.astype(np.complex64), np.zeros(channels, np.complex128)
    late = LateKernel(_decorrelate, lambda: (zeros(1, 2, 0), size, rotation, zeros(1, 2, 0)))
    rotation = pin(Rotation(vectors, vectors.copy(), factors, means, zeros(size), late.entry))
    if channels > 1:
        late.load()
    return rotation


@step
def _weigh(x: Array, size: int, weights: Array) -> float:
    """Weights that keep any one snapshot from counting for more than an average one.

    They also bring the snapshots to unit power. Returns their sum.
    """
    logs, count = splat(0.0), size * LANES // _STEP
    for n in range(0, size, _STEP):
        q = splat(1e-37)
        for c in range(len(x)):
            q += power(load(x[c], n))
        store(weights, n, q)
        logs += rough_log2(q)
    # A pulsed jammer belongs in the average, but a lone huge spike does not.
    ceiling = 1e4 * 2 ** (total(logs) / count)
    summed = splat(0.0)
    for n in range(0, size, _STEP):
        summed += minimum(load(weights, n), ceiling)
    average = max(total(summed) / count, 1e-30)
    summed = splat(0.0)
    for n in range(0, size, _STEP):
        q = load(weights, n)
        # An impulse stands out from its neighbours, which a jammer's pulse does not.
        nearby = 4 * (total(root(root(q))) / LANES) ** 4
        weight = minimum(min(nearby / average, 1.0) / q, 1 / average)
        store(weights, n, weight)
        summed += weight
    return total(summed)


@step
def _measure_covariance(x: Array, size: int, r: Rotation) -> None:
    weight = _weigh(x, size, r.weights)
    for i in range(len(x)):
        a = x[i]
        summed = splat(0j)
        for n in range(0, size, _STEP):
            summed += load(a, n) * load(r.weights, n)
        r.means[i] = total(summed) * (1 / weight)
        for j in range(i + 1):
            b = x[j]
            summed = splat(0j)
            for n in range(0, size, _STEP):
                summed += (load(a, n) * load(r.weights, n)) * conj(load(b, n))
            value = total(summed) - weight * r.means[i] * r.means[j].conjugate()
            r.covariance[i, j] = value
            r.covariance[j, i] = value.conjugate()


@step
def _diagonalise(a: Array, vectors: Array) -> None:
    """Jacobi's method for a Hermitian matrix. ``vectors`` is turned along with it."""
    count = len(a)
    # A squared correlation this small is sampling noise, and does not move the false-alarm rate.
    negligible = 6e-3 / count
    for _ in range(_SWEEPS):
        settled = True
        for p in range(count):
            for q in range(p):
                off = squared(a[p, q])
                if off <= negligible * abs(a[p, p].real * a[q, q].real):
                    continue
                settled = False
                half = (a[q, q].real - a[p, p].real) / 2
                scale = 1 / (half + math.copysign(math.sqrt(half * half + off), half))
                cos = 1 / math.sqrt(1 + off * scale * scale)
                sin = a[p, q] * (scale * cos)
                for m in (a, vectors):
                    for k in range(count):
                        left, right = m[k, p], m[k, q]
                        m[k, p] = cos * left - sin.conjugate() * right
                        m[k, q] = sin * left + cos * right
                for k in range(count):
                    upper, lower = a[p, k], a[q, k]
                    a[p, k] = cos * upper - sin * lower
                    a[q, k] = sin.conjugate() * upper + cos * lower
        if settled:
            break


@step
def _rotate(x: Array, size: int, r: Rotation, floor: float, out: Array) -> None:
    """Channels whose eigenvalue is at or under the floor become zero."""
    for first in range(0, size, 4 * LANES):
        for c in range(len(x)):
            a = b = d = e = splat(0j)
            for i in range(len(x) if r.covariance[c, c].real > floor else 0):
                source, factor = x[i], r.factors[c, i]
                a += load(source, first) * factor
                b += load(source, first + LANES) * factor
                d += load(source, first + 2 * LANES) * factor
                e += load(source, first + 3 * LANES) * factor
            for k, value in enumerate((a, b, d, e)):
                store(out[c], first + k * LANES, value)


@inline
def decorrelate(x: Array, size: int, r: Rotation, out: Array) -> None:
    """Rotate the planes ``x[c]`` into ``out[c]``. Channels beyond the numerical rank are zero."""
    call_late(r.entry, (x, size, r, out))


@lean_kernel
def _decorrelate(x: Array, size: int, r: Rotation, out: Array) -> bool:
    """Beside a very strong jammer the noise is lost in the covariance's rounding.

    A second covariance, of the channels as first rotated, recovers it.
    """
    channels = range(len(x))
    for i in channels:
        for j in channels:
            r.vectors[i, j] = i == j
    for again in (False, True):
        _measure_covariance(out if again else x, size, r)
        _diagonalise(r.covariance, r.vectors)
        weakest, strongest = math.inf, 0.0
        for c in channels:
            value = r.covariance[c, c].real
            weakest, strongest = min(weakest, value or math.inf), max(strongest, value)
            for i in channels:
                r.factors[c, i] = r.vectors[i, c].conjugate()
        done = again or weakest > _RESOLVED * strongest
        _rotate(x, size, r, _RANK_CUT * strongest if done else -math.inf, out)
        if done:
            break
    return True
