"""A stretch of samples, filtered, that can be read at any time between its samples."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import scipy.fft
from scipy.ndimage import map_coordinates

from streamdet.stream import Array

# A filter's gain at each frequency, in cycles per sample.
Response: TypeAlias = Callable[[Array], Array]

_OVERSAMPLING = 3  # of the band. A cubic spline's error is then under −50 dB


class Filtered:
    """``response`` is zero beyond ±``edge``, and its impulse response dies out within ``reach``."""

    def __init__(self, samples: Array, response: Response, edge: float, reach: int) -> None:
        size = scipy.fft.next_fast_len(len(samples) + 2 * reach)
        half = min(int(edge * size) + 1, size // 2)
        bins = np.arange(-half, min(half + 1, size - half))
        fine = np.zeros(scipy.fft.next_fast_len(_OVERSAMPLING * len(bins)), np.complex64)
        # Dividing by the spline's own response makes it pass through the samples.
        spline = (2 + np.cos(2 * np.pi * bins / len(fine))) / 3
        self._scale = len(fine) / size
        gains = response(bins / size) * self._scale / spline
        fine[bins] = scipy.fft.fft(samples, size)[bins] * gains
        self._knots = scipy.fft.ifft(fine, overwrite_x=True)
        self._limits = -reach, len(samples) + reach

    def __call__(self, times: Array) -> Array:
        """The values at these times, in samples. Far outside the stretch they are zero."""
        places = times.reshape(1, -1) * self._scale
        values = map_coordinates(self._knots, places, prefilter=False, mode="grid-wrap")
        return values.reshape(times.shape) * ((self._limits[0] < times) & (times < self._limits[1]))


def taper(frequencies: Array, passes: float, stops: float) -> Array:
    """1 up to ±``passes``, and a quarter of a cosine from there to 0 at ±``stops``."""
    return np.cos(np.pi / 2 * np.clip((np.abs(frequencies) - passes) / (stops - passes), 0, 1))
