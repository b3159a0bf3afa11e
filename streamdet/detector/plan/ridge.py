"""Places a chirp's hypotheses by what it can tell apart.

A chirp that is off in frequency matches nearly as well at another delay, along a *ridge*. So a few
hypotheses screen a wide span, and the whole template is then tried along each peak's ridge. Where
chirps of both directions undo the ridge, as in LoRa, the screen uses the repeated ones alone.
"""

import math
from typing import NamedTuple

import numpy as np

from streamdet.detector import tuning
from streamdet.dsp.fft import fft_size
from streamdet.stream import Array

_FOLLOWING = 8  # hypotheses that cost as much as following a block's peaks


class Ridge(NamedTuple):
    """The kernel's shortcut through one search. The reference tries every frequency."""

    probe: Array  # the weights, with zeros outside the piece that screens
    share: float  # of their energy that it has
    slope: float  # samples of delay that undo a shift of one bin
    bank: list[int]  # the probe's shifts
    most: int  # the largest shift in the span
    band: range  # the template's bins


def find_ridge(alpha: Array, size: int, shifts: range, width: int) -> Ridge | None:
    """The shortcut for a grid of shifts in blocks of this size, or None if it saves little."""
    if len(shifts) < 2 * _FOLLOWING or not np.iscomplexobj(alpha):
        return None
    most = shifts[-1] + shifts.step // 2
    for piece in (slice(None), _repeated_piece(alpha, width)):
        probe = np.zeros_like(alpha)
        probe[piece] = alpha[piece]
        share = float(np.vdot(probe, probe).real) / len(alpha)
        if share < tuning.PROBE_SHARE or not (rate := _chirp_rate(alpha[piece])):
            continue
        ridge = Ridge(probe, share, math.tau / (size * rate), [], most, _band(alpha, size))
        if bank := _cover(_matches(ridge, size), most, (len(shifts) - _FOLLOWING) // 2):
            return ridge._replace(bank=bank)
    return None


def sweep(ridge: Ridge, size: int, bins: range) -> Array:
    """The factor for these bins that turns the sum along a ridge into one correlation.

    At shift q the delay is slope · q, so bin k has the phase 2π · slope · kq / size. As in
    Bluestein's transform, 2kq = (k + q)² − k² − q² splits that between the two spectra.
    """
    return np.exp(1j * np.pi * ridge.slope / size * np.arange(bins.start, bins.stop) ** 2.0)


def swept_spectrum(ridge: Ridge, taps: Array, size: int, bins: range) -> Array:
    """These bins of some taps' spectrum, times ``sweep``."""
    spectrum = np.fft.fft(taps, size).take(np.arange(bins.start, bins.stop), mode="wrap")
    return spectrum * sweep(ridge, size, bins)


def _band(alpha: Array, size: int) -> range:
    below = np.cumsum(np.fft.fftshift(np.abs(np.fft.fft(alpha, size)) ** 2))
    edges = np.array([1 - tuning.WHOLE_BAND, 1 + tuning.WHOLE_BAND]) / 2
    low, high = np.searchsorted(below, edges * below[-1]) - size // 2
    return range(low, high + 1)


def _repeated_piece(alpha: Array, width: int) -> slice:
    """The longest stretch that repeats, at the delay where the template best matches itself."""
    lags = np.fft.ifft(np.abs(np.fft.fft(alpha, fft_size(2 * len(alpha)))) ** 2)
    period = int(np.argmax(np.abs(lags[4 * width : len(alpha) + 4 * width]))) + 4 * width
    products = alpha[period:] * alpha[:-period].conj() * np.exp(-1j * np.angle(lags[period]))
    sums = np.r_[0, np.cumsum(products.real - 0.5)]
    end = int(np.argmax(sums - np.minimum.accumulate(sums)))
    return slice(int(np.argmin(sums[: end + 1])), end + period)


def _chirp_rate(values: Array) -> float:
    """Radians per sample² by which most of a waveform's frequency climbs; 0 if it does not."""
    rate, found, lag = 0.0, 0.0, 1
    # The phase's second difference is rate · lag², and each lag unwraps the next.
    while 4 * lag < len(values):
        bends = values[2 * lag :] * values[lag:-lag].conj() ** 2 * values[: -2 * lag]
        errors = np.angle(bends * np.exp(-1j * rate * lag**2))
        error = float(np.median(errors))
        if np.mean(np.abs(errors - error) < 0.3) < 0.7:
            break
        rate += error / lag**2
        found, lag = rate * (abs(rate) * lag**2 > 1), 2 * lag
    return found


def _matches(ridge: Ridge, size: int) -> Array:
    """The probe's squared match with itself along the ridge, at shifts within ± twice ``most``."""
    swept = swept_spectrum(ridge, ridge.probe, size, ridge.band)
    spectrum = np.abs(np.fft.fft(swept, fft_size(len(swept) + 2 * ridge.most + 1))) ** 2
    lags = np.abs(np.fft.ifft(spectrum)[: 2 * ridge.most + 1]) ** 2
    return np.r_[lags[:0:-1], lags] / lags[0]


def _cover(matches: Array, most: int, affordable: int) -> list[int]:
    """Shifts that match every other in the span, each chosen to cover the most that are left."""
    count, least = 2 * most + 1, 10 ** (-tuning.RIDGE_LOSS_DB / 10)
    if np.sum(matches >= least) * affordable < count:
        return []
    size, best = fft_size(2 * count), np.zeros(count)
    # A good match counts for more, so that what is left over lies together.
    worth = np.fft.rfft(np.where(matches >= least, matches, 0), size)
    bank: list[int] = []
    while best.min() < least and len(bank) < affordable:
        gains = np.fft.irfft(np.fft.rfft(best < least, size) * worth)[count - 1 :][:count]
        at = int(np.argmax(gains))
        best = np.maximum(best, matches[count - 1 - at :][:count])
        bank.append(at - most)
    return sorted(bank) if best.min() >= least else []
