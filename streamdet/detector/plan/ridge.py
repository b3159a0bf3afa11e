"""Places a chirp's hypotheses by what it can tell apart.

A chirp that is off in frequency matches nearly as well at another delay, along a *ridge*. So a few
hypotheses screen a wide span, and the whole template is then tried along each peak's ridge. Where
chirps of both directions undo the ridge, as in LoRa, the repeated ones alone are the *probe* that
screens. Only one *piece* of them is correlated: to the others a carrier is just a step in phase.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamdet.detector import tuning
from streamdet.detector.plan.waveform import autocorrelation
from streamdet.dsp.fft import fft_size
from streamdet.stream import Array

FOLLOWING = 8  # hypotheses that cost as much as following a block's peaks
_MOST_EVEN = 8
_REPEATS = 0.75  # the match a period apart: a few repeats of another chirp then add nothing


class Ridge(NamedTuple):
    """The kernel's shortcut through one search. The reference tries every frequency."""

    piece: Array  # the weights up to its end, with zeros before its start
    repeats: int  # of it in the probe
    period: float  # samples from each to the next
    step: float  # and the cycles by which the next is ahead
    share: float  # of the weights' energy that the probe accounts for
    is_whole: bool  # whether the template has nothing else
    slope: float  # samples of delay that undo a shift of one bin
    bank: list[int]  # the piece's shifts
    most: int  # the largest shift in the span
    band: range  # the template's bins

    def points(self, fewest: int) -> int:
        """Of a transform that holds the band at every shift."""
        return max(fft_size(len(self.band) + 2 * self.most), fewest)


def find_ridge(alpha: Array, size: int, shifts: range, width: int) -> Ridge | None:
    """The shortcut for a grid of shifts in blocks of this size, or None if it saves little."""
    if len(shifts) < 2 * FOLLOWING or not np.iscomplexobj(alpha):
        return None
    most = shifts[-1] + shifts.step // 2
    for stretch, repeats, period, step in _probes(alpha, width):
        piece = np.r_[np.zeros(stretch.start), alpha[stretch]]
        if not (rate := _chirp_rate(alpha[stretch])):
            continue
        share = _share(alpha, piece, repeats, period, step)
        if share < tuning.PROBE_SHARE:
            continue
        is_whole = len(alpha) - repeats * period < period / 2
        probe = piece, repeats, period, step, share, is_whole
        ridge = Ridge(*probe, math.tau / (size * rate), [], most, _band(alpha, size))
        # Between two steps in phase the repeats lose this much already.
        kept = np.sinc(0.5 / tuning.REPEAT_STEPS) ** 2 if repeats > 1 else 1.0
        if bank := _cover(kept * _matches(ridge, size), most, (len(shifts) - FOLLOWING) // 2):
            return ridge._replace(bank=bank)
    return None


def sweep(ridge: Ridge, size: int, bins: Array) -> Array:
    """The factor for these bins that turns the sum along a ridge into one correlation.

    At shift q the delay is slope · q, so bin k has the phase 2π · slope · kq / size. As in
    Bluestein's transform, 2kq = (k + q)² − k² − q² splits that between the two spectra.
    """
    return np.exp(1j * np.pi * ridge.slope / size * bins**2.0)


def _probes(alpha: Array, width: int) -> Iterator[tuple[slice, int, float, float]]:
    """What may screen, cheapest first: a piece, and its repeats, period and step in phase."""
    stretch, period = _repeated_stretch(alpha, width)
    if (repeats := round((stretch.stop - stretch.start) / period - 0.4)) > 1:
        exact, step = _exact_period(alpha[stretch], period)
        yield slice(stretch.start, stretch.start + period), repeats, exact, step
    yield slice(0, len(alpha)), 1, len(alpha), 0.0
    yield stretch, 1, stretch.stop - stretch.start, 0.0


def _exact_period(values: Array, near: int) -> tuple[float, float]:
    """The lag near this one at which a waveform best matches itself, and the phase there."""
    powers = np.abs(np.fft.fft(values, fft_size(len(values) + 2 * near))) ** 2
    omegas, period = math.tau * np.fft.fftfreq(len(powers)), float(near)

    def match(lag: float) -> complex:
        return complex(powers @ np.exp(1j * lag * omegas))

    for reach in (0.5, 0.1):
        before, at, after = (abs(match(period + side * reach)) for side in (-1, 0, 1))
        bend = max(2 * at - before - after, abs(after - before) / 2, 1e-30)
        period += reach * (after - before) / (2 * bend)
    return period, float(np.angle(match(period))) / math.tau


def _share(alpha: Array, piece: Array, repeats: int, period: float, step: float) -> float:
    """The squared match of the weights with the repeats of a piece."""
    size = fft_size(len(alpha) + period)
    cycles = (step - period * np.fft.fftfreq(size) + 0.5) % 1 - 0.5
    comb = np.exp(1j * np.pi * (repeats - 1) * cycles) * np.sinc(repeats * cycles) / np.sinc(cycles)
    probe = np.fft.ifft(np.fft.fft(piece, size) * comb)
    return float(abs(np.vdot(probe[: len(alpha)], alpha) / np.linalg.norm(probe)) ** 2 / len(alpha))


def _band(alpha: Array, size: int) -> range:
    below = np.cumsum(np.fft.fftshift(np.abs(np.fft.fft(alpha, size)) ** 2))
    edges = np.array([1 - tuning.WHOLE_BAND, 1 + tuning.WHOLE_BAND]) / 2
    low, high = np.searchsorted(below, edges * below[-1]) - size // 2
    return range(low, high + 1)


def _repeated_stretch(alpha: Array, width: int) -> tuple[slice, int]:
    """The longest that repeats at the lag where the template best matches itself, and that lag."""
    lags = autocorrelation(alpha, len(alpha))
    period = int(np.argmax(np.abs(lags[4 * width : len(alpha) + 4 * width]))) + 4 * width
    products = alpha[period:] * alpha[:-period].conj() * np.exp(-1j * np.angle(lags[period]))
    sums = np.r_[0, np.cumsum(products.real - _REPEATS)]
    end = int(np.argmax(sums - np.minimum.accumulate(sums)))
    return slice(int(np.argmin(sums[: end + 1])), end + period), period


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
    """The piece's squared match with itself along the ridge, at shifts within ± twice ``most``."""
    bins = np.arange(ridge.band.start, ridge.band.stop)
    swept = np.fft.fft(ridge.piece, size)[bins] * sweep(ridge, size, bins)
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
    # Where the match falls steadily, fewer may do if they are evenly spaced.
    for fewer in range(1, min(len(bank), _MOST_EVEN)):
        places = [count * (2 * k + 1) // (2 * fewer) for k in range(fewer)]
        if np.max([matches[count - 1 - at :][:count] for at in places], axis=0).min() >= least:
            return [at - most for at in places]
    return sorted(bank) if best.min() >= least else []
