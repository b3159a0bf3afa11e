"""Filters a stretch of samples, so that the result can be read at any time between its samples."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import scipy.fft

from streamdet.compiled.jit import inline, kernel
from streamdet.stream import Array

_OVERSAMPLING = 3  # of the band. A cubic spline's error is then under −50 dB
_SIZES_KEPT = 8  # a filter remembers its gains for this many sizes of transform


class Filtered(NamedTuple):
    """A filter's output, as a periodic cubic spline. It is zero outside (``first``, ``end``)."""

    knots: Array
    scale: float  # knots per sample
    first: int
    end: int

    def at(self, times: Array) -> Array:
        """The values at these times, in samples."""
        return _values_at(self, times.ravel()).reshape(times.shape)


class Filter:
    """``response`` is the gain by frequency, in cycles per sample. It is zero beyond ±``edge``.

    Its impulse response dies out within ``reach`` samples.
    """

    def __init__(self, response: Callable[[Array], Array], edge: float, reach: int) -> None:
        @lru_cache(_SIZES_KEPT)
        def design(size: int) -> tuple[Array, int]:
            """The gains of the bins in the band, from the lowest up, and the number of knots."""
            half = min(int(edge * size) + 1, size // 2)
            bins = np.arange(-half, min(half + 1, size - half))
            knots = scipy.fft.next_fast_len(_OVERSAMPLING * len(bins))
            # Dividing by the spline's own response makes it pass through the samples.
            spline = (2 + np.cos(2 * np.pi * bins / knots)) / 3
            return (response(bins / size) * (knots / size) / spline).astype(np.float32), knots

        self._design, self._reach = design, reach

    def __call__(self, samples: Array) -> Filtered:
        size = scipy.fft.next_fast_len(len(samples) + 2 * self._reach)
        gains, knots = self._design(size)
        spectrum, fine = scipy.fft.fft(samples, size), np.zeros(knots, np.complex64)
        negative = len(gains) // 2
        fine[-negative:] = spectrum[-negative:] * gains[:negative]
        fine[: len(gains) - negative] = spectrum[: len(gains) - negative] * gains[negative:]
        limits = -self._reach, len(samples) + self._reach
        return Filtered(scipy.fft.ifft(fine, overwrite_x=True), knots / size, *limits)


@inline
def value_at(filtered: Filtered, time: float) -> complex:
    """One value of ``Filtered.at``, for kernels."""
    if not filtered.first < time < filtered.end:
        return 0j
    knots, place = filtered.knots, time * filtered.scale
    whole = math.floor(place)
    t, u = place - whole, 1 - (place - whole)
    weights = u**3, 4 - 3 * t * t * (1 + u), 4 - 3 * u * u * (1 + t), t**3
    real = imag = 0.0
    for tap, weight in enumerate(weights):
        index = whole + tap - 1
        knot = knots[index if 0 <= index < len(knots) else index % len(knots)]
        real, imag = real + weight * knot.real, imag + weight * knot.imag
    return complex(real / 6, imag / 6)


@kernel
def _values_at(filtered: Filtered, times: Array) -> Array:
    values = np.empty(len(times), np.complex64)
    for n, time in enumerate(times):
        values[n] = value_at(filtered, time)
    return values


def taper(frequencies: Array, passes: float, stops: float) -> Array:
    """1 up to ±``passes``, and a quarter of a cosine from there to 0 at ±``stops``."""
    return np.cos(np.pi / 2 * np.clip((np.abs(frequencies) - passes) / (stops - passes), 0, 1))
