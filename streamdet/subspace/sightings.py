"""The signal subspace from bursts of a known waveform, which a tone or a jammer cannot capture.

Least squares on a burst gives its gain at every antenna, and what the template leaves unexplained
gives the covariance of the noise, with no signal in it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamdet.stream import Array
from streamdet.subspace.algebra import (
    RANK_TOLERANCE,
    adjoint,
    inverse_power,
    live_spectrum,
    spectrum,
    unbiased_weights,
    unwhitened,
)
from streamdet.subspace.moments import finite, robust_covariances

_ROUNDING = 10 * RANK_TOLERANCE  # the least variance of a gain, over the power of the samples
_LOADING = 1e-3  # of the bursts' power, which puts float32's rounding under RANK_TOLERANCE


class Sighting(NamedTuple):
    """One burst, measured with a template of unit energy."""

    sample: int
    gains: Array  # per antenna
    noise: Array  # covariance of the samples around the template
    error: Array  # covariance of the gains
    precision: Array  # its inverse


def measure(windows: Array, waveforms: Array) -> tuple[Array, ...]:
    """A Sighting's arrays for a stack of (n, d) windows, each with its (n,) waveform."""
    count, length, dimension = windows.shape
    windows, waveforms = finite(windows), waveforms[..., None]
    kept = np.ones((count, length, 1), bool)
    for _ in range(2):
        used = waveforms * kept
        energy = np.maximum(np.sum(np.abs(used) ** 2, axis=1, keepdims=True), 1e-12)
        gains = adjoint(used) @ windows / energy
        residuals = windows - waveforms * gains
        # Rounding is no noise, and a vector that fits exactly is no dropout.
        exact = _norms(residuals) < _ROUNDING * _norms(windows)
        residuals[exact] = 0
        noise, mask = robust_covariances(residuals.reshape(-1, dimension), length)
        kept = (mask[:, :length] | exact)[..., None]
    # A tone inside a narrow template's band disturbs the gains by more than its power suggests.
    spectra = np.fft.fft(residuals * kept, axis=1) * np.abs(np.fft.fft(waveforms, axis=1))
    coloured = spectra.swapaxes(1, 2) @ spectra.conj() / length**2
    coloured = coloured if np.iscomplexobj(windows) else coloured.real
    error = (coloured + noise) / (2 * energy)
    # Where there is no noise, the gains are as good as float32, and neither perfect nor unknown.
    power = np.trace(error, axis1=1, axis2=2).real + np.sum(np.abs(gains) ** 2, (1, 2)) / length
    error = error + _ROUNDING * power[:, None, None] * np.eye(dimension)
    return gains[:, 0], noise, error, inverse_power(*spectrum(error))


def _norms(vectors: Array) -> Array:
    return np.square(np.abs(vectors), dtype=float).sum(axis=-1)


def steered_basis(
    sightings: Sequence[Sighting], older: Sequence[Sighting], rank: int | None
) -> Array:
    """The principal directions of the whitened gains: ``rank`` of them, or all that stand out.

    Older bursts choose no direction, but sharpen those that they agree with.
    """
    values, axes = live_spectrum(np.mean([seen.error for seen in sightings], axis=0))
    if not len(values):
        return axes
    white = adjoint(axes / np.sqrt(values)) @ np.transpose([seen.gains for seen in sightings])
    directions, sizes, _ = np.linalg.svd(white, full_matrices=False)
    noise_edge = (np.sqrt(len(sightings)) + np.sqrt(len(values))) ** 2
    found = min(max(1, np.sum(sizes**2 > 2 * noise_edge + 20)), rank or len(values))
    basis = unwhitened(directions[:, :found], values, axes, 1 / sizes[found - 1] ** 2)
    return _reweighed(np.linalg.qr(basis)[0], [*older, *sightings], len(older))


def covariance_around(sightings: Sequence[Sighting], basis: Array, length: int) -> Array:
    """The noise's covariance, with a little signal along this orthonormal basis.

    That leaves BLUE as it is. Without it, a signal free of noise would seem to be in dead channels.
    """
    power = np.mean([np.vdot(seen.gains, seen.gains).real for seen in sightings]) / length
    noise = np.mean([seen.noise for seen in sightings], axis=0)
    return noise + _LOADING * power * basis @ adjoint(basis)


def _reweighed(basis: Array, sightings: Sequence[Sighting], older: int) -> Array:
    """Refit an orthonormal basis, trusting each burst in the directions that were quiet for it.

    A burst between a jammer's pulses, or after it has moved, shows what the jammer hid before.
    """
    gains = np.array([seen.gains for seen in sightings])
    precisions = np.array([seen.precision for seen in sightings])
    amplitudes = np.einsum("nmd,nd->nm", unbiased_weights(basis, precisions), gains)
    misses = gains - amplitudes @ basis.T
    misfit = np.einsum("ni,nij,nj->n", misses.conj(), precisions, misses).real
    # An older burst that misses by more than noise explains came from somewhere else.
    amplitudes[:older][misfit[:older] > 3 * len(basis) + 10] = 0
    pairs = amplitudes.conj()[:, :, None] * amplitudes[:, None]
    normal = np.tensordot(precisions, pairs, (0, 0)).transpose(0, 2, 1, 3)
    target = np.einsum("na,nij,nj->ia", amplitudes.conj(), precisions, gains)
    # Before any evidence, each entry of a unit column has a variance of 1/d.
    normal = normal.reshape(basis.size, -1) + len(basis) * np.eye(basis.size)
    return np.linalg.solve(normal, target.ravel()).reshape(basis.shape)
