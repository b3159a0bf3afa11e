"""The best linear unbiased estimator, and the linear algebra around it.

Matrices may be stacked along leading axes.
"""

import numpy as np

from streamdet.stream import Array

# Directions this far under the strongest hold only rounding: a dead or a duplicated channel.
RANK_TOLERANCE = 1e-11


def adjoint(matrix: Array) -> Array:
    """The conjugate transpose."""
    return matrix.conj().swapaxes(-1, -2)


def spectrum(covariance: Array) -> tuple[Array, Array]:
    """Rising eigenvalues, exactly zero beyond the numerical rank, and their eigenvectors."""
    values, vectors = np.linalg.eigh(covariance)
    return np.where(values > RANK_TOLERANCE * values[..., -1:], values, 0), vectors


def live_spectrum(covariance: Array) -> tuple[Array, Array]:
    """The non-zero eigenvalues of one covariance, and their eigenvectors."""
    values, vectors = spectrum(covariance)
    return values[values > 0], vectors[:, values > 0]


def whitener(covariance: Array) -> Array:
    """The (rank, d) matrix that makes vectors of this covariance white."""
    values, vectors = live_spectrum(covariance)
    return adjoint(vectors / np.sqrt(values))


def inverse_power(values: Array, vectors: Array, exponent: float = 1) -> Array:
    """The matrix with this spectrum raised to −exponent; zero eigenvalues stay zero."""
    scales = np.where(values > 0, values, np.inf) ** -exponent
    return (vectors * scales[..., None, :]) @ adjoint(vectors)


def unbiased_weights(basis: Array, precision: Array) -> Array:
    """(AᴴPA)⁻¹AᴴP: the (m, d) matrix that estimates a vector's coordinates in the basis A."""
    matched = adjoint(basis) @ precision
    gram = matched @ basis
    # The ridge leaves a coordinate at zero when it lies wholly in dead channels.
    ridge = 1e-15 * np.abs(gram).max(axis=(-1, -2), keepdims=True) + 1e-300
    return np.linalg.solve(gram + ridge * np.eye(basis.shape[-1]), matched)


def blue_weights(basis: Array, covariance: Array) -> Array:
    """BLUE's weights W, from the covariance of the noise or of the data. H is ``basis @ W``."""
    return unbiased_weights(basis, inverse_power(*spectrum(covariance)))


def anchored(basis: Array) -> Array:
    """The one orthonormal basis of this span whose k-th column is real and positive in its channel.

    Each column takes the first channel that the rest of the span reaches well. A basis fixed by the
    span alone gives coordinates the same phase after every refit, with no memory of earlier fits.
    """
    rest = np.linalg.qr(basis)[0]
    columns = []
    for _ in range(basis.shape[1]):
        reach = np.linalg.norm(rest, axis=1)
        channel = np.argmax(reach > 0.3 * reach.max())
        turn = rest[channel].conj() / reach[channel]
        columns.append(rest @ turn)
        rest = rest - np.outer(columns[-1], turn.conj())
    return np.stack(columns, axis=1)


def unwhitened(directions: Array, values: Array, vectors: Array, variance: float) -> Array:
    """The signal subspace Σ^½B, from orthonormal directions B in the whitened eigenbasis of Σ.

    Each entry of B has an error of this variance, which Σ^½ magnifies along a jammer until it can
    exceed the signal. Each row is therefore shrunk to its posterior mean, under a prior that
    spreads the significant part of the signal evenly over all directions.
    """
    energies = values * np.mean(np.abs(directions) ** 2, axis=1)
    errors = values * variance
    prior = max(np.maximum(energies - 9 * errors, 0).mean(), values[0] / len(values))
    return (vectors * np.sqrt(values) * prior / (prior + errors)) @ directions
