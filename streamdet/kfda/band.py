"""The band that a template occupies."""

import numpy as np

from streamdet.stream import Array

_POWER_OUTSIDE = 0.005  # beyond each edge


def occupied_band(template: Array, *, one_sided: bool = False) -> tuple[float, float]:
    """The frequencies, in cycles per sample, that hold 99% of a template's power.

    With `one_sided`, only those from 0 up count, as for a real template in a real stream.
    """
    size = 4 * len(template)
    power = np.fft.fftshift(abs(np.fft.fft(template / abs(template).max(), size)) ** 2)
    if one_sided:
        power[: size // 2] = 0
    below = np.cumsum(power) / power.sum()
    low, high = np.searchsorted(below, [_POWER_OUTSIDE, 1 - _POWER_OUTSIDE])
    return float(low - 0.5) / size - 0.5, float(high + 0.5) / size - 0.5
