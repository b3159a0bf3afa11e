"""The detectors that are compared, each as a test statistic that is told the noise level."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streamdet.kfda.noise import Noise
from streamdet.kfda.radial import gain_db
from streamdet.stream import Array

Radial = Callable[[Array], Array]

QMI_MAX_LENGTH = 256
_QMI_NULL_PAIRS = 6e8
_QMI_NULL_TRIALS = 100_000
_TABLE_SIZE = 8192


class Statistic(Protocol):
    """Larger values speak for the signal."""

    def windows(self, windows: Array) -> Array:
        """One value for each row of samples."""

    def sliding(self, stream: Array) -> Array:
        """Values at all window positions in a stream, or at as many as can be afforded."""


@dataclass(frozen=True, eq=False)
class Correlator:
    """Σ α_k* g(r_k), or its magnitude when the signal's phase or sign is unknown."""

    alpha: Array
    g: Callable[[Array], Array] = np.asarray
    known_phase: bool = False

    def windows(self, windows: Array) -> Array:
        return self._decide(self.g(windows) @ self.alpha.conj())

    def sliding(self, stream: Array) -> Array:
        from scipy.signal import oaconvolve

        return self._decide(oaconvolve(self.g(stream), self.alpha[::-1].conj(), "valid"))

    def _decide(self, sums: Array) -> Array:
        return sums if self.known_phase else np.abs(sums)


@dataclass(frozen=True, eq=False)
class Qmi:
    """Cauchy–Schwarz quadratic mutual information between the template and the samples."""

    template: Array
    parzen_variance: float

    def windows(self, windows: Array) -> Array:
        gram = self._gram(self.template[None])[0]
        batches = np.array_split(windows, -(-len(windows) * gram.size // 200_000))
        return np.concatenate([self._information(gram, self._gram(batch)) for batch in batches])

    def sliding(self, stream: Array) -> Array:
        windows = sliding_window_view(stream, len(self.template))
        count = min(_QMI_NULL_TRIALS, int(_QMI_NULL_PAIRS / len(self.template) ** 2))
        return self.windows(windows[:: max(len(windows) // count, 1)])

    def _gram(self, rows: Array) -> Array:
        # Two Parzen windows convolve to a Gaussian of twice their variance.
        rows = rows / np.sqrt(4 * self.parzen_variance)
        parts = (rows.real, rows.imag) if np.iscomplexobj(rows) else (rows,)
        exponent = np.zeros((*rows.shape, rows.shape[1]), np.float32)
        for part in (part.astype(np.float32) for part in parts):
            exponent -= np.square(part[:, :, None] - part[:, None, :])
        # The floor keeps the exponential off the slow path of subnormal numbers.
        return np.exp(np.maximum(exponent, -40, out=exponent), out=exponent)

    @staticmethod
    def _information(gram: Array, grams: Array) -> Array:
        rows = grams @ np.ones(len(gram), np.float32)
        joint = grams.reshape(len(grams), -1) @ gram.ravel()
        return 0.5 * np.log(joint * gram.sum() * rows.sum(axis=1) / (rows @ gram.sum(axis=1)) ** 2)


@dataclass(frozen=True, eq=False)
class LikelihoodRatio:
    """The best test of all, for a real signal whose amplitude and sign are known."""

    signal: Array
    noise: Noise

    def windows(self, windows: Array) -> Array:
        return (self._log_density(windows - self.signal) - self._log_density(windows)).sum(axis=1)

    def sliding(self, stream: Array) -> Array:
        length = len(self.signal)
        return self.windows(stream[: len(stream) // length * length].reshape(-1, length))

    def _log_density(self, samples: Array) -> Array:
        return np.log(self.noise.density(samples, is_complex=False) + 1e-300)


def along_phase(radial: Radial, scale: float = 1.0) -> Callable[[Array], Array]:
    """g(r) = (r/|r|) · radial(|r|/scale), from a table over t = |r|/(|r| + 4·scale)."""
    places = (np.arange(_TABLE_SIZE + 1) + 0.5) / (_TABLE_SIZE + 1)
    table = (radial(4 * places / (1 - places)) / places).astype(np.float32)

    def g(samples: Array) -> Array:
        radii = np.abs(samples)
        inverse = 1 / (radii + 4 * scale)
        return samples * (inverse * table[(radii * inverse * _TABLE_SIZE).astype(np.intp)])

    return g


def clipper(level: float) -> Radial:
    """Limit |r| to this level."""
    return lambda radii: np.minimum(radii, level)


def blanker(level: float) -> Radial:
    """Zero the samples over this level."""
    return lambda radii: np.where(radii <= level, radii, 0.0)


def tuned(
    family: Callable[[float], Radial], template: Array, noise: Noise, is_complex: bool
) -> Radial:
    """The clipper or blanker whose level, in noise scales, is best for this very noise."""
    candidates = [family(level) for level in np.geomspace(0.3, 12, 40)]
    return max(candidates, key=lambda radial: gain_db(radial, template, noise, is_complex))
