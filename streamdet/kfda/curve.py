"""The nonlinearity for a signal of unknown phase or sign: g(r) = (r/|r|) · curve(|r|)."""

from dataclasses import dataclass

import numpy as np

from streamdet.stream import Array


def _scaled_bessel(x: Array) -> Array:
    """exp(−x) · I₁(x) to six digits, without the cost of importing scipy."""
    near, far = np.minimum(x, 25), 1 / (8 * np.maximum(x, 25))
    series = np.ones_like(near)
    for k in range(36, 0, -1):
        series = 1 + series * near**2 / (4 * k * (k + 1))
    asymptote = np.sqrt(4 * far / np.pi) * (1 - 3 * far - 7.5 * far**2 - 52.5 * far**3)
    return np.where(x < 25, np.exp(-near) * near / 2 * series, asymptote)


def basis(radii: Array, centres: Array, kernel_variance: float, is_complex: bool) -> Array:
    """The Gaussian kernel averaged over its centre's phase, one centre per entry of a last axis.

    This is exp(−(ρ² + c²)/2σ²) · I₁(ρc/σ²) in the plane, with sinh for I₁ on the line.
    """
    radii = radii[..., None]
    argument = radii * centres / kernel_variance
    phase_mean = _scaled_bessel(argument) if is_complex else -np.expm1(-2 * argument) / 2
    return np.exp(-((radii - centres) ** 2) / (2 * kernel_variance)) * phase_mean


def tail_shape(radii: Array) -> Array:
    """A soft limiter that rises from 0 to 1."""
    return np.sin(np.arctan(radii / np.sqrt(8)))


@dataclass(frozen=True, eq=False)
class Curve:
    """|g| = Σ β_j basis_j + tail · tail_shape, at radii in units of the noise scale."""

    is_complex: bool
    centres: Array
    kernel_variance: float
    beta: Array
    tail: float

    def __call__(self, radii: Array) -> Array:
        radii = np.asarray(radii, float)
        kernels = basis(np.minimum(radii, 1e6), self.centres, self.kernel_variance, self.is_complex)
        return kernels @ self.beta + self.tail * tail_shape(radii)
