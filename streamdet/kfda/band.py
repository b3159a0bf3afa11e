"""The band that a template occupies."""

import numpy as np

from streamdet.stream import Array

_LONGEST_PIECE = 1 << 17


def power_spectrum(template: Array) -> Array:
    """From −0.5 cycles per sample up, in any unit. A long template is taken in pieces."""
    piece, peak = min(len(template), _LONGEST_PIECE), abs(template).max()
    starts = np.linspace(0, len(template) - piece, -(-len(template) // piece)).astype(int)
    size = 4 * piece if len(starts) == 1 else 2 * piece
    return np.fft.fftshift(
        sum(abs(np.fft.fft(template[at : at + piece] / peak, size)) ** 2 for at in starts)
    )


def band_of(powers: Array, share: float) -> tuple[float, float]:
    """The frequencies between which a ``power_spectrum`` has this share of its sum."""
    below = np.cumsum(powers) / powers.sum()
    low, high = np.searchsorted(below, [(1 - share) / 2, (1 + share) / 2])
    return float(low - 0.5) / len(powers) - 0.5, float(high + 0.5) / len(powers) - 0.5


def occupied_band(
    template: Array, share: float = 0.99, *, one_sided: bool = False
) -> tuple[float, float]:
    """The frequencies, in cycles per sample, that hold this share of a template's power.

    With `one_sided`, only those from 0 up count, as for a real template in a real stream.
    """
    powers = power_spectrum(template)
    powers[: len(powers) // 2 * one_sided] = 0
    return band_of(powers, share)
