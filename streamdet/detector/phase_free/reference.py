"""The front in float64 NumPy: its specification, and what a template is put through."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streamdet.detector import tuning
from streamdet.detector.phase_free.keying import Front
from streamdet.stream import Array

PRODUCT, TURN, POWER = range(3)  # the front's outputs: lag as in ``Front``, lag 1 and lag 0


def without_impulses(front: Front, x: Array) -> Array:
    """Zero each sample that too few of its neighbours come near in power."""
    powers = np.abs(x) ** 2
    around = sliding_window_view(np.pad(powers, front.neighbours), 2 * front.neighbours + 1)
    peers = (around * tuning.PEER >= powers[:, None]).sum(axis=1) - 1
    return x * (peers >= tuning.PEERS * front.neighbours)


def products(front: Front, x: Array, centre: float = 0.0) -> Array:
    """The three averaged products, as rows, for each whole step of the samples."""
    from scipy.signal import fftconvolve  # slow to import, and most runs do not need it

    count, taps = len(x) // front.step * front.averaged, front.taps(centre)
    x = np.pad(x, (0, (front.lag + 1) * front.decimation))
    z = fftconvolve(x, taps[::-1])[len(taps) // 2 :: front.decimation]
    each = np.array([z[lag : lag + count] * z[:count].conj() for lag in (front.lag, 1, 0)])
    return each.reshape(3, -1, front.averaged).mean(axis=2)


def as_amplitude(product: Array) -> Array:
    """With the root of its magnitude, which brings it back to the stream's units."""
    return product / np.sqrt(np.abs(product) + 1e-36)
