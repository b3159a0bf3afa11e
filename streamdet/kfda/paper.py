"""Real-valued K-FDA as Santamaría, Erdogmus, Agrawal and Principe give it, with the errata fixed.

H0: r = n. H1: r = s + n. The statistic is T = β'Kα = Σ_k α_k g(r_k), g(x) = Σ_j β_j κ(c_j − x).
"""

from dataclasses import dataclass

import numpy as np

from streamdet.kfda.noise import Noise
from streamdet.stream import Array

# A longer template is rounded to this many levels, which bounds the solve's time and memory.
MAX_CENTRES = 128
REGULARISATION = 1e-5
_MAX_ROUNDS = 50


def gaussian_kernel(x: Array, variance: float) -> Array:
    """κ(x) = exp(−x²/2σ²)."""
    return np.exp(-(x**2) / (2 * variance))


@dataclass(frozen=True, eq=False)
class PaperKernel:
    """The paper's nonlinearity, on absolute sample values."""

    centres: Array
    kernel_variance: float
    beta: Array
    null_mean: float  # E g(n) in the noise of the design

    def g(self, x: Array) -> Array:
        """Σ_j β_j κ(c_j − x), in memory proportional to x."""
        x = np.asarray(x, float)
        total = np.zeros_like(x)
        for centre, weight in zip(self.centres, self.beta, strict=True):
            total += weight * gaussian_kernel(centre - x, self.kernel_variance)
        return total


@dataclass(frozen=True, eq=False)
class Solution:
    """Both projections, and the value of Fisher's criterion J that they reach."""

    kernel: PaperKernel
    alpha: Array
    fisher: float


def kernel_moments(
    centres: Array, kernel_variance: float, noise: Noise, signal: float
) -> tuple[Array, Array]:
    """The mean and covariance of the vector κ(c − r) for r = signal + noise, in closed form."""
    midpoints = np.add.outer(centres, centres) / 2
    mean, product = np.zeros_like(centres), np.zeros_like(midpoints)
    for weight, variance in zip(noise.weights, noise.variances, strict=True):
        once, twice = kernel_variance + variance, kernel_variance + 2 * variance
        mean += weight * np.sqrt(kernel_variance / once) * gaussian_kernel(centres - signal, once)
        height = weight * np.sqrt(kernel_variance / twice)
        product += height * gaussian_kernel(midpoints - signal, twice / 2)
    product *= gaussian_kernel(np.subtract.outer(centres, centres), 2 * kernel_variance)
    return mean, product - np.outer(mean, mean)


def solve(
    template: Array,
    noise: Noise,
    kernel_variance: float,
    *,
    alternate: bool = False,
    alpha: Array | None = None,
) -> Solution:
    """Find β for ``alpha`` (by default the template), then if asked α and β in turn."""
    centres, level = _levels(template)
    null_mean, null_covariance = kernel_moments(centres, kernel_variance, noise, 0.0)
    moments = [kernel_moments(centres, kernel_variance, noise, value) for value in centres]
    shifts = np.array([mean - null_mean for mean, _ in moments])
    scatters = np.array([covariance + null_covariance for _, covariance in moments])

    def best_beta(alpha: Array) -> tuple[Array, float]:
        shift = np.bincount(level, alpha) @ shifts
        scatter = np.tensordot(np.bincount(level, alpha**2), scatters, 1)
        beta = np.linalg.solve(scatter + REGULARISATION * np.eye(len(centres)), shift)
        return beta, float((beta @ shift) ** 2 / (beta @ scatter @ beta))

    alpha = template if alpha is None else alpha
    beta, fisher = best_beta(alpha)
    for _ in range(_MAX_ROUNDS if alternate else 0):
        beta = beta / np.linalg.norm(beta)
        # Samples are independent, so the matrix of the α step is diagonal.
        alpha = (shifts @ beta / (scatters @ beta @ beta + REGULARISATION))[level]
        alpha *= np.linalg.norm(template) / np.linalg.norm(alpha)
        previous = fisher
        beta, fisher = best_beta(alpha)
        if abs(fisher - previous) < 1e-6 * fisher:
            break
    kernel = PaperKernel(centres, kernel_variance, beta, float(beta @ null_mean))
    return Solution(kernel, alpha, fisher)


def _levels(template: Array) -> tuple[Array, Array]:
    """The kernel centres, and for each template sample the index of its centre."""
    if len(template) <= MAX_CENTRES:
        return template, np.arange(len(template))
    steps = np.rint((template - template.min()) / (np.ptp(template) or 1) * (MAX_CENTRES - 1))
    level = np.unique(steps, return_inverse=True)[1]
    return np.bincount(level, template) / np.bincount(level), level
