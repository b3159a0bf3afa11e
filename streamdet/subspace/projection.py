"""A fitted BLUE, and the .npz file that holds it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from streamdet.kfda.archive import read_archive
from streamdet.output import atomic_write
from streamdet.stream import Array, InputError
from streamdet.subspace.algebra import adjoint, blue_weights, spectrum

VERSION = 1
MAX_DIMENSION = 256


@dataclass(frozen=True, eq=False)
class Projection:
    """The estimate of a vector x's signal is ``basis @ weights @ x``."""

    basis: Array  # (d, m): spans the signal subspace
    weights: Array  # (m, d): gives the signal's coordinates in that basis

    @property
    def matrix(self) -> Array:
        """H, which leaves the signal subspace as it is."""
        return self.basis @ self.weights

    @staticmethod
    def from_covariance(basis: Any, covariance: Any) -> "Projection":
        """BLUE onto this basis. The covariance is the noise's, or that of signal plus noise."""
        basis, covariance = checked_basis(basis), _checked_covariance(covariance)
        if len(covariance) != len(basis):
            raise InputError(
                f"the covariance is for {len(covariance)} channels and the basis for "
                f"{len(basis)}: give both for the same stream"
            )
        # Adding signal leaves H as it is, and lets it use directions that are free of noise.
        span, values = np.linalg.qr(basis)[0], spectrum(covariance)[0]
        signal = values[values > 0].min() * span @ adjoint(span)
        return Projection(basis, blue_weights(basis, covariance + signal))

    def save(self, path: str | Path, *, overwrite: bool = True) -> None:
        """Write the projection. The file appears whole or not at all."""
        with atomic_write(path, overwrite=overwrite) as file:
            np.savez(file, streamdet_projection=VERSION, basis=self.basis, weights=self.weights)

    @staticmethod
    def load(path: str | Path) -> "Projection":
        """Read a projection written by this or any earlier release."""
        remedy = "make it again with `streamdet blue --save-projection`"
        return read_archive(path, "projection", VERSION, remedy, _from_fields)


def checked_basis(basis: Any) -> Array:
    """A (d, m) matrix of independent columns. Its longer side is taken to be the channels."""
    basis = _checked_matrix(basis, "basis")
    basis = basis.T if basis.shape[1] > basis.shape[0] else basis
    if np.linalg.matrix_rank(basis, 1e-6 * np.abs(basis).max()) < basis.shape[1]:
        raise InputError("the basis vectors are zero or depend on each other: drop the spare ones")
    return basis


def _checked_covariance(covariance: Any) -> Array:
    matrix = _checked_matrix(covariance, "covariance")
    tolerance = 1e-5 * np.abs(matrix).max()
    hermitian = len(matrix) == len(matrix.T) and np.abs(matrix - adjoint(matrix)).max() < tolerance
    if not hermitian or np.linalg.eigvalsh(matrix)[0] < -tolerance:
        raise InputError(
            "the covariance must be square, Hermitian, positive semi-definite and not zero: "
            "give E[x xᴴ]"
        )
    return matrix


def _checked_matrix(values: Any, name: str) -> Array:
    """A double-precision copy; real if no entry has an imaginary part."""
    matrix = np.atleast_2d(values)
    shaped = matrix.ndim == 2 and matrix.size and max(matrix.shape) <= MAX_DIMENSION
    if matrix.dtype.kind not in "biufc" or not shaped:
        raise InputError(
            f"the {name} must be a matrix of numbers with 1 to {MAX_DIMENSION} rows and columns, "
            f"not {matrix.dtype} with shape {matrix.shape}"
        )
    if not np.isfinite(matrix).all():
        raise InputError(f"the {name} holds NaN or infinity: remove them")
    return matrix.astype(complex) if matrix.imag.any() else matrix.real.astype(float)


def _from_fields(fields: Mapping[str, Array]) -> Projection:
    basis, weights = (_checked_matrix(fields[name], name) for name in ("basis", "weights"))
    if weights.shape != basis.T.shape or basis.shape[1] > basis.shape[0]:
        raise InputError("its weights do not fit its basis")
    return Projection(basis, weights)
