"""Projection pursuit: the non-Gaussian directions of centred, white vectors.

Directions come back as orthonormal columns B, in the whitened coordinates. With x = Σ^½y, the
directions along which x is non-Gaussian span Σ^-½B (the index space), but the signal lies in Σ^½B.
"""

from typing import Literal, TypeAlias

import numpy as np

from streamdet.stream import Array
from streamdet.subspace.algebra import adjoint
from streamdet.subspace.indices import COSINE, CUBE, SINE, TANH, Indices, Sample
from streamdet.subspace.refine import refined

Pursuit: TypeAlias = Literal["mipp", "kurtosis", "logcosh"]

ITERATIONS = 10
WEAKEST = 1.5  # in standard errors; shorter vectors are mostly noise
STARTS = 10  # of single-index pursuit


def pursue(white: Array, rank: int, method: Pursuit = "mipp") -> Array:
    """``rank`` orthonormal directions that span the least Gaussian subspace."""
    if method != "mipp":
        return single_index(white, rank, method)
    # Short samples are cheap and their fits are noisy, so they get more functions.
    found = mipp(white, rank, per_family=int(np.clip(2**15 // len(white), 8, 25)) + rank // 2)
    # With more vectors than this, MIPP's error is already too small to be worth the time.
    return refined(white, found) if len(white) <= 2**15 and rank < white.shape[1] else found


def mipp(white: Array, rank: int, per_family: int = 250) -> Array:
    """Multi-index projection pursuit (Blanchard and others, 2006; Sugiyama and others, 2006).

    Each index function climbs from a random start to a vector β. Divided by its standard error, a
    good β is long and a bad one short, so the principal components of them all span the subspace.
    """
    sample = Sample(white)
    indices = _index_families(per_family, sample.is_complex)
    directions = _random_directions(len(indices.families), sample)
    beta, variance = np.zeros_like(directions), np.ones(len(directions))
    moving = np.arange(len(directions))
    for _ in range(ITERATIONS):
        beta[moving], variance[moving] = sample.step(directions[moving], indices[moving])
        before, directions = directions, _unit(beta)
        # A step far shorter than the estimate's own error is not worth another.
        moving = np.flatnonzero(_alignment(before, directions) < 1 - 1 / sample.count)
        if not len(moving):
            break
    vectors = beta / np.sqrt(np.maximum(variance, 1e-30))[:, None]
    strong = vectors[np.linalg.norm(vectors, axis=1) >= WEAKEST]
    vectors = strong if len(strong) >= rank else vectors
    return np.linalg.eigh(vectors.T @ vectors.conj())[1][:, ::-1][:, :rank]


def single_index(white: Array, rank: int, index: Pursuit) -> Array:
    """Deflationary FastICA by kurtosis or log cosh: for each direction, the best of ten starts."""
    sample = Sample(white)
    indices = Indices.of(
        {CUBE: np.zeros(STARTS)} if index == "kurtosis" else {TANH: np.ones(STARTS)}
    )
    starts = _random_directions(STARTS * rank, sample).reshape(rank, STARTS, -1)
    found = np.zeros((sample.dimension, 0), starts.dtype)
    for directions in starts:
        rest = np.eye(sample.dimension) - found @ adjoint(found)
        directions = _unit(directions @ rest.T)
        for _ in range(100):
            before, directions = directions, _unit(sample.step(directions, indices)[0] @ rest.T)
            if _alignment(before, directions).min() > 1 - 1e-6:
                break
        best = np.argmax(_contrast(np.abs(white @ adjoint(directions)), index, sample.is_complex))
        found = np.column_stack([found, directions[best]])
    return found


def gaussian_radii(is_complex: bool) -> tuple[Array, Array]:
    """Nodes and weights that average a function of |z| over a Gaussian z of unit variance."""
    radii = np.arange(0.005, 9, 0.01)
    density = radii * np.exp(-(radii**2)) if is_complex else np.exp(-(radii**2) / 2)
    return radii, density / density.sum()


def _contrast(radii: Array, index: Pursuit, is_complex: bool) -> Array:
    """|E G(z) − E G(ν)| for each column, with ν Gaussian."""

    def primitive(r: Array) -> Array:
        return (r * r) ** 2 if index == "kurtosis" else np.logaddexp(r, -r)

    nodes, weights = gaussian_radii(is_complex)
    return np.abs(primitive(radii).mean(axis=0) - weights @ primitive(nodes))


def _index_families(count: int, is_complex: bool) -> Indices:
    if is_complex:
        steepness = np.linspace(0.5, 4, count)
        return Indices.of(
            {CUBE: 1 / np.geomspace(0.5, 25, count), TANH: steepness, SINE: steepness}
        )
    ramp = np.arange(1, count + 1) / count
    widths = np.linspace(0.5, 5, count)
    return Indices.of({CUBE: 1 / widths, TANH: 5 * ramp, SINE: 4 * ramp, COSINE: 4 * ramp})


def _random_directions(count: int, sample: Sample) -> Array:
    """Always the same ones: a fit depends on its vectors alone."""
    parts = np.random.default_rng(0).standard_normal((count, sample.dimension, 2))
    return _unit(parts @ [1, 1j] if sample.is_complex else parts[..., 0])


def _alignment(rows: Array, others: Array) -> Array:
    return np.abs(np.sum(rows.conj() * others, axis=1))


def _unit(rows: Array) -> Array:
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-300)
