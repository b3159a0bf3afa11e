"""g for a band that several signals share."""

import numpy as np
from scipy.ndimage import maximum_filter1d

from streamdet.detector import tuning
from streamdet.detector.plan.plan import Plan
from streamdet.detector.reference import front
from streamdet.detector.rule import strong_share
from streamdet.dsp.shaping import STRETCH
from streamdet.stream import Array


def spare(plan: Plan, x: Array, noise: float, is_iq: bool) -> Array:
    """A block through g, with its strong narrowband signals subtracted first and added back."""
    levels = _local_levels(x, noise)
    y = _through_g(plan, x, noise, levels, is_iq)
    for _ in range(0 if are_faint(y) else tuning.SPARING_ROUNDS):
        strong, floor = _strong_part(y), _floor(np.fft.fft(y)) / len(y)
        strong.imag *= is_iq
        before, noise = levels.max(), front.noise_power(x - strong) or noise
        levels = _local_levels(x - strong, noise)
        y = strong + _through_g(plan, x - strong, noise, levels, is_iq)
        has_impulses = (
            np.mean(np.abs(x - strong) ** 2 > tuning.OUTLIER * noise) * tuning.IMPULSE > 1
        )
        is_done = levels.max() * tuning.SPARING_PROGRESS < floor and not has_impulses
        if is_done or levels.max() > tuning.SPARING_PROGRESS * before:
            break
    return y


def are_faint(y: Array) -> bool:
    """Whether a block's strong bins hold little power beside the others."""
    strong = _strong_part(y)
    return bool(
        np.linalg.norm(strong) ** 2 < tuning.WORTH_SPARING * np.linalg.norm(y - strong) ** 2
    )


def kept_share(plan: Plan, x: Array, noise: float, is_iq: bool) -> float:
    """Of a weak signal's amplitude, after g has removed the samples that impulses hit."""
    outliers = front.outlier_shares(x / noise**0.5)
    return plan.model.radial(is_iq).mean_slope * (1 - min(front.quantile(outliers, 0.25), 0.5))


def _floor(spectrum: Array) -> float:
    """The power of a bin of noise: the median over bands."""
    return float(np.median([front.noise_power(band) for band in spectrum.reshape(16, -1)]))


def _strong_part(y: Array) -> Array:
    spectrum = np.fft.fft(y)
    powers, bar = np.abs(spectrum) ** 2, tuning.STRONG_BIN * _floor(spectrum)
    share, least = tuning.MOST_STRONG
    while np.mean(powers > bar) > share and 0 < bar < least * powers.mean():
        bar *= 4
    return np.fft.ifft(spectrum * (powers > bar))


def _local_levels(x: Array, noise: float) -> Array:
    """The noise power; or in and beside a stretch that outliers crowd, their geometric mean."""
    powers = (np.abs(x) ** 2).reshape(-1, STRETCH)
    is_outlier = powers > tuning.OUTLIER * noise
    typical = np.exp(np.average(np.log(powers + 1e-300), axis=1, weights=is_outlier + 1e-30))
    is_crowded = is_outlier.mean(axis=1) > strong_share(front.fewest_outliers(x / noise**0.5))
    return np.repeat(maximum_filter1d(np.where(is_crowded, typical, noise), 3), STRETCH)


def _through_g(plan: Plan, x: Array, noise: float, levels: Array, is_iq: bool) -> Array:
    kept = np.where(levels > noise, 1, kept_share(plan, x, noise, is_iq))
    return levels**0.5 * front.g(plan, x, levels, is_iq) / kept
