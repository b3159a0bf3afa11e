"""The nonlinearity for a signal of unknown phase or sign: g(r) = (r/|r|) · curve(|r|)."""

from dataclasses import dataclass

import numpy as np

from streamdet.stream import Array


def basis(radii: Array, centres: Array, kernel_variance: float, is_complex: bool) -> Array:
    """The Gaussian kernel averaged over its centre's phase, one centre per entry of a last axis.

    This is exp(−(ρ² + c²)/2σ²) · I₁(ρc/σ²) in the plane, with sinh for I₁ on the line.
    """
    from scipy.special import i1e  # slow to import, and many commands need no curve

    radii = radii[..., None]
    argument = radii * centres / kernel_variance
    phase_mean = i1e(argument) if is_complex else -np.expm1(-2 * argument) / 2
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

    @property
    def mean_slope(self) -> float:
        """The share of a weak signal that g passes in Gaussian noise, if its own slope is 1."""
        radii = np.arange(0.05, 8, 0.1)
        density = radii * np.exp(-(radii**2)) if self.is_complex else np.exp(-(radii**2) / 2)
        ratios = self(radii) / radii
        return float(np.average(ratios, weights=density * radii**2) / ratios.max())
