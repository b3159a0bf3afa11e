"""Noise as a mixture of zero-mean Gaussians, the one form that design and simulation share."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from streamdet.stream import Array, InputError

SCALE_QUANTILE = 1 - 0.5**0.25


def dimensions(is_complex: bool) -> int:
    """Real numbers per sample."""
    return 2 if is_complex else 1


def gaussian_radius(is_complex: bool) -> float:
    """The ``SCALE_QUANTILE`` of |r| in Gaussian noise of unit power."""
    # The real figure solves erf(x/√2) = SCALE_QUANTILE.
    return math.sqrt(-math.log(1 - SCALE_QUANTILE)) if is_complex else 0.200747


def noise_scale(samples: Array) -> float:
    """The rms of the Gaussian noise whose ``SCALE_QUANTILE`` of |r| equals the samples'."""
    radius = np.quantile(np.abs(samples), SCALE_QUANTILE)
    return float(radius) / gaussian_radius(np.iscomplexobj(samples))


@dataclass(frozen=True, eq=False)
class Noise:
    """Independent samples, each Gaussian of power ``variances[m]`` with chance ``weights[m]``."""

    weights: Array
    variances: Array

    @property
    def power(self) -> float:
        """The mean of |r|², impulses included."""
        return float(self.weights @ self.variances)

    def scaled(self, gain: float) -> "Noise":
        """The same noise with every sample multiplied by ``gain``."""
        return Noise(self.weights, self.variances * gain**2)

    def scale(self, is_complex: bool) -> float:
        """What ``noise_scale`` tends to on many samples."""
        radii = np.sqrt(self.variances.min()) * np.geomspace(0.1, 1e3, 128)
        ratios = radii[:, None] ** 2 / self.variances
        below = -np.expm1(-ratios) if is_complex else np.vectorize(math.erf)(np.sqrt(ratios / 2))
        radius = np.interp(SCALE_QUANTILE, below @ self.weights, radii)
        return float(radius) / gaussian_radius(is_complex)

    def draw_variances(self, rng: np.random.Generator, shape: int | tuple[int, ...]) -> Array:
        """The power of each of so many samples."""
        return rng.choice(self.variances, size=shape, p=self.weights)

    def sample(
        self, rng: np.random.Generator, shape: int | tuple[int, ...], is_complex: bool = True
    ) -> Array:
        """Draw complex64 or float32 samples."""
        rms = np.sqrt(self.draw_variances(rng, shape)).astype(np.float32)
        return rms * gaussian(rng, rms.shape, is_complex)

    def components(self, radii: Array, is_complex: bool) -> Array:
        """Each component's share of the density at these |r|, along a new last axis."""
        half = dimensions(is_complex) / 2
        heights = self.weights * (half / (np.pi * self.variances)) ** half
        return heights * np.exp(-half * np.asarray(radii)[..., None] ** 2 / self.variances)

    def density(self, radii: Array, is_complex: bool) -> Array:
        """The density, on the line or in the plane, at a point this far from zero."""
        return self.components(radii, is_complex).sum(axis=-1)

    def score(self, radii: Array, is_complex: bool) -> Array:
        """|g| of the oracle: −d log(density)/d|r|, scaled to be |r| in unit Gaussian noise."""
        shares = self.components(radii, is_complex)
        # Where every share underflows, the widest component is the one that remains.
        shares[..., self.variances.argmax()] += 1e-300
        return radii * (shares @ (1 / self.variances)) / shares.sum(axis=-1)


def gaussian(rng: np.random.Generator, shape: tuple[int, ...], is_complex: bool) -> Array:
    """White Gaussian noise of unit power, as complex64 or float32."""
    if not is_complex:
        return rng.standard_normal(shape, np.float32)
    pairs = rng.standard_normal((*shape, 2), np.float32) * np.float32(0.5**0.5)
    return pairs.view(np.complex64)[..., 0]


def mixture(weights: Sequence[float] | Array, variances: Sequence[float] | Array) -> Noise:
    """A mixture whose weights need not sum to one."""
    shares, powers = np.asarray(weights, float), np.asarray(variances, float)
    if shares.shape != powers.shape or not (shares.min() >= 0 < shares.sum() and powers.min() > 0):
        raise InputError("a noise mixture needs one weight (≥ 0) for each variance (> 0)")
    return Noise(shares / shares.sum(), powers)


def pool(parts: Sequence[tuple[float, Noise]]) -> Noise:
    """The noise that draws each sample from one of several, with the given weights."""
    return mixture(
        np.concatenate([weight * noise.weights for weight, noise in parts]),
        np.concatenate([noise.variances for _, noise in parts]),
    )


def class_a(overlap: float, impulse_variance: float) -> Noise:
    """Middleton's class A: power 1 + ``impulse_variance`` · Poisson(``overlap``)."""
    counts = np.arange(12)
    return mixture([overlap**n / math.factorial(n) for n in counts], 1 + impulse_variance * counts)


def alpha_stable(alpha: float) -> Noise:
    """Isotropic α-stable noise: its power is positive (α/2)-stable, here in steps of 1.2 dB."""
    index = alpha / 2
    edges = np.geomspace(0.03, 1e12, 113)
    # Zolotarev's integral for the law's tail, on angles that crowd towards π, where it arises.
    gaps = np.pi * np.linspace(0, 1, 257) ** 6
    middles = (gaps[1:] + gaps[:-1]) / 2
    angles = np.pi - middles
    shape = (np.sin(index * angles) ** index / np.sin(middles)) ** (1 / (1 - index))
    shape *= np.sin((1 - index) * angles)
    above = -np.expm1(-np.outer(edges ** (-index / (1 - index)), shape)) @ np.diff(gaps)
    return mixture(np.abs(np.diff(above)), np.sqrt(edges[1:] * edges[:-1]))


NOISES: dict[str, Callable[[], Noise]] = {
    "gaussian": lambda: mixture([1], [1]),
    "mixture": lambda: mixture([0.85, 0.15], [1, 50]),
    "class-a": lambda: class_a(0.1, 1000),
    "dense-class-a": lambda: class_a(0.5, 200),
    "alpha-stable": lambda: alpha_stable(1.5),
}


def named_noise(name: str) -> Noise:
    """One of ``NOISES``. The background between impulses has unit power."""
    if name not in NOISES:
        raise InputError(f"unknown noise {name!r}: choose one of {', '.join(NOISES)}")
    return NOISES[name]()
