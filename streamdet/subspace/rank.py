"""How many directions are non-Gaussian, at a stated chance of seeing one in Gaussian noise.

Pursuit always finds something in the vectors that it was fitted to. The directions are therefore
fitted on one half and tested on the other, where under the null each test statistic is a plain mean
with a known distribution.
"""

from statistics import NormalDist

import numpy as np

from streamdet.stream import Array
from streamdet.subspace.pursuit import Pursuit, gaussian_radii, pursue

FALSE_RANK = 0.01  # the chance of a rank above zero in Gaussian noise, at most
_BATCHES = 32
_FITTED_LIMIT = 10  # standard errors
_FREQUENCIES = np.array([0.5, 1.0, 1.75, 2.75], np.float32)


def choose_rank(white: Array, method: Pursuit = "mipp") -> int:
    """The number of directions of centred, white vectors that are significantly non-Gaussian."""
    dimension = white.shape[1]
    # Alternating batches give both halves a share of a signal that comes and goes.
    batch = max(1, len(white) // (2 * _BATCHES))
    is_test = np.arange(len(white)) // batch % 2 == 1
    directions = pursue(white[~is_test], dimension, method)
    tested = white[is_test]
    scores = np.array([_scores(tested @ w.conj().astype(white.dtype)) for w in directions.T])
    # The leading directions get most of the allowance. Half is held back for the tails of
    # short samples, which are heavier than the normal distribution's.
    shares = [FALSE_RANK / 2 / (k * (k + 1)) for k in range(1, dimension + 1)]
    limits = [-NormalDist().inv_cdf(share / 2 / len(_FREQUENCIES)) for share in shares]
    return int(np.sum(scores.max(axis=1) > limits))


def stands_out(coordinates: Array) -> bool:
    """Whether any of these fitted coordinates is less Gaussian than pursuit can make noise look."""
    if not coordinates.any():
        return False
    centred = coordinates - coordinates.mean(axis=0)
    single = centred.astype(np.complex64 if np.iscomplexobj(centred) else np.float32)
    return any(_scores(z).max() > _FITTED_LIMIT for z in single.T)


def _scores(z: Array) -> Array:
    """By how many standard errors the mean of cos(a|z|) misses its Gaussian value, for each a."""
    power = np.abs(z) ** 2
    power /= max(power.mean(), 1e-30)
    radii, weights = gaussian_radii(np.iscomplexobj(z))
    null, excess = np.cos(np.outer(_FREQUENCIES, radii)), radii**2 - 1
    # The scale was estimated, which removes the part of each feature that follows |z|².
    mean, slope = null @ weights, null @ (weights * excess) / (weights @ excess**2)
    variance = (null - mean[:, None] - np.outer(slope, excess)) ** 2 @ weights
    terms = np.cos(np.outer(_FREQUENCIES, np.sqrt(power))) - mean[:, None]
    terms -= np.outer(slope, power - 1)
    error = np.maximum(np.sqrt(variance / len(z)), _batch_error(terms))
    return np.abs(terms.mean(axis=1)) / error


def _batch_error(terms: Array) -> Array:
    """The standard error of each row's mean from its batches, which holds for oversampled noise.

    A median keeps the few batches that hold a burst from passing for spread.
    """
    count = min(_BATCHES, terms.shape[1])
    means = terms[:, : terms.shape[1] // count * count].reshape(len(terms), count, -1).mean(axis=2)
    deviations = np.abs(means - np.median(means, axis=1, keepdims=True))
    return 1.4826 * np.median(deviations, axis=1) / np.sqrt(count)
