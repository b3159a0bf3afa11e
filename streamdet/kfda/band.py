"""The band that a template occupies."""

import numpy as np

from streamdet.stream import Array


def occupied_band(
    template: Array, share: float = 0.99, *, one_sided: bool = False
) -> tuple[float, float]:
    """The frequencies, in cycles per sample, that hold this share of a template's power.

    With `one_sided`, only those from 0 up count, as for a real template in a real stream.
    """
    size = 4 * len(template)
    power = np.fft.fftshift(abs(np.fft.fft(template / abs(template).max(), size)) ** 2)
    if one_sided:
        power[: size // 2] = 0
    below = np.cumsum(power) / power.sum()
    low, high = np.searchsorted(below, [(1 - share) / 2, (1 + share) / 2])
    return float(low - 0.5) / size - 0.5, float(high + 0.5) / size - 0.5
