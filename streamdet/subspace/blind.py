"""The signal subspace of a stretch of vectors, from nothing but its being non-Gaussian."""

from typing import Literal

import numpy as np

from streamdet.stream import Array
from streamdet.subspace.algebra import (
    adjoint,
    inverse_power,
    live_spectrum,
    spectrum,
    unwhitened,
)
from streamdet.subspace.moments import finite, robust_covariance, robust_covariances
from streamdet.subspace.multiply import Multiplier
from streamdet.subspace.pursuit import Pursuit, pursue
from streamdet.subspace.rank import choose_rank


def blind_basis(
    vectors: Array, rank: int | Literal["auto"], hop: int, method: Pursuit = "mipp"
) -> Array:
    """A basis of the non-Gaussian subspace. It has no columns if "auto" finds nothing.

    Each ``hop`` vectors are whitened by their own covariance. Under one covariance for them all, a
    Gaussian jammer that moves or fades is a mixture, and pursuit would take it for the signal.
    """
    hop = -(-len(vectors) // max(1, len(vectors) // hop))
    vectors = _centred(vectors, robust_covariance(vectors)[1])
    covariances, kept = robust_covariances(vectors, hop)
    local = inverse_power(*spectrum(covariances), 0.5)
    usable = kept[:, :hop].ravel()[: len(vectors)]
    if not usable.any():
        return np.zeros((vectors.shape[1], 0))
    nearly_white = Multiplier(local, np.iscomplexobj(vectors), hop)(vectors)
    white, again = _whitened(nearly_white.compress(usable, axis=0))
    if rank == "auto":
        rank = choose_rank(white, method) if white.size else 0
    rank = min(rank, white.shape[1])
    if not rank:
        return np.zeros((vectors.shape[1], 0))
    directions = pursue(white, rank, method)
    # On average the vectors were whitened by `overall`, so they were coloured by its inverse.
    overall = again @ local.mean(axis=0)
    colouring = np.linalg.pinv(overall)
    values, axes = live_spectrum(colouring @ adjoint(colouring))
    directions = adjoint(axes / np.sqrt(values)) @ colouring @ directions
    return unwhitened(directions, values, axes, 3 / len(white))


def _centred(vectors: Array, kept: Array) -> Array:
    """Less the mean of those kept. Dropouts and NaN become zero, which every estimate ignores."""
    vectors = finite(vectors)
    centred = vectors - (kept / np.float32(max(kept.sum(), 1))) @ vectors
    dropped = np.flatnonzero(~kept)
    centred[dropped[~vectors[dropped].any(axis=1)]] = 0
    return centred


def _whitened(vectors: Array) -> tuple[Array, Array]:
    """Nearly white vectors made exactly so, at their numerical rank, and the matrix that did it."""
    vectors -= np.full(len(vectors), 1 / len(vectors), np.float32) @ vectors
    values, axes = np.linalg.eigh(
        (vectors.T @ vectors.conj()).astype(np.result_type(vectors, float))
    )
    live = values > 1e-3 * values[-1]
    matrix = adjoint(axes[:, live] / np.sqrt(values[live] / len(vectors)))
    if not live.any():
        return vectors[:, :0], matrix
    return Multiplier(matrix, np.iscomplexobj(vectors))(vectors), matrix
