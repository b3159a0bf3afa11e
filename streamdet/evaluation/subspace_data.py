"""The data sets of the subspace experiment: two non-Gaussian coordinates among ten.

The slides name no distributions. These are a super-Gaussian, a sub-Gaussian and a mixed pair, each
with zero mean and unit variances.
"""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from streamdet.stream import Array

DIMENSION = 10
RANK = 2


def _around_circle(radii: Array, rng: Generator) -> Array:
    angles = rng.uniform(0, 2 * np.pi, len(radii))
    return radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])


def _super_gaussian(count: int, rng: Generator) -> Array:
    """Density ∝ exp(−‖x‖)."""
    return _around_circle(rng.gamma(2, size=count) / np.sqrt(3), rng)


def _sub_gaussian(count: int, rng: Generator) -> Array:
    """Uniform on a disc."""
    return _around_circle(2 * np.sqrt(rng.random(count)), rng)


def _mixed(count: int, rng: Generator) -> Array:
    """A Laplace coordinate, and a uniform one whose sign tells whether the first is small."""
    first = rng.laplace(size=count)
    second = rng.random(count) - (np.abs(first) > np.log(2))
    return np.column_stack([first / np.sqrt(2), second * np.sqrt(3)])


SIGNALS: dict[str, Callable[[int, Generator], Array]] = {
    "super-Gaussian": _super_gaussian,
    "sub-Gaussian": _sub_gaussian,
    "mixed": _mixed,
}


def beside_noise(kind: str, count: int, rng: Generator) -> Array:
    """The signal in the first two coordinates, and unit Gaussian noise in the others."""
    noise = rng.standard_normal((count, DIMENSION - RANK))
    return np.hstack([SIGNALS[kind](count, rng), noise])


def in_coloured_noise(kind: str, count: int, rng: Generator) -> tuple[Array, Array, Array, Array]:
    """The signal in a random plane, under noise whose variances run from 0.01 to 10.

    Returns the noisy vectors, the clean ones, the plane's basis and the noise covariance.
    """
    basis = np.linalg.qr(rng.standard_normal((DIMENSION, RANK)))[0]
    axes = np.linalg.qr(rng.standard_normal((DIMENSION, DIMENSION)))[0]
    colouring = axes * np.sqrt(np.geomspace(0.01, 10, DIMENSION))
    clean = SIGNALS[kind](count, rng) @ basis.T
    noise = rng.standard_normal((count, DIMENSION)) @ colouring.T
    return clean + noise, clean, basis, colouring @ colouring.T
