"""From a block of samples to the shaped block that is correlated."""

from collections import deque
from functools import cache
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg import solve_toeplitz
from scipy.ndimage import label

from streamdet.compiled.vector import to_planes
from streamdet.detector import tuning
from streamdet.detector.plan.plan import COARSE_BANDS, FINE_BANDS, WHITENER_TAPS, Plan
from streamdet.detector.rule import strong_share
from streamdet.dsp.level import COMPLEX_QUANTILE, REAL_QUANTILE
from streamdet.dsp.whitening import DEEPEST_CUT
from streamdet.kfda.curve import Curve
from streamdet.repair.planes import repair_planes
from streamdet.repair.workspace import workspace
from streamdet.stream import Array


def noise_power(x: Array) -> float:
    """The variance of Gaussian noise with the same 16% quantile of power, zeros left out."""
    powers = np.abs(x[x != 0]) ** 2
    unit = COMPLEX_QUANTILE if x.imag.any() else REAL_QUANTILE
    return float(np.quantile(powers, 1 - 0.5**0.25)) / unit if len(powers) else 0.0


def quantile(values: Any, share: float) -> float:
    """The value with this share of the others below it."""
    return float(np.quantile(values, share, method="lower"))


def usual(powers: deque[float], ripple: float) -> float:
    """The mean of the latest blocks' powers, without those that signals have raised."""
    return float(np.mean([p for p in powers if p < quantile(powers, 0.25) * ripple] or 1.0))


def steady_noise(x: Array, history: deque[float], is_complex: bool) -> float:
    """The long-run noise power, unless a block's own differs from it by more than chance."""
    noise = noise_power(x)
    history.extend([noise] if noise else [])
    steady, ratio = usual(history, tuning.LEVEL_RIPPLE), tuning.STEADY_LEVEL[is_complex]
    return steady if steady / ratio < noise < steady * ratio else noise


def remove_dc(x: Array, medians: deque[complex]) -> tuple[Array, bool]:
    """Subtract the long-run median if it is clear of zero, or the block's own if DC has moved.

    ``medians`` holds those of the latest blocks. Also returns whether any was subtracted.
    """
    own = np.median(x.real) + 1j * np.median(x.imag)

    def is_better_than(other: complex) -> bool:
        is_nearer = np.abs(x - own).mean() < tuning.BETTER_DC[0] * np.abs(x - other).mean()
        return is_nearer and noise_power(x - own) <= tuning.BETTER_DC[1] * noise_power(x - other)

    # A keyed payload pulls the median to one of its levels, which tells nothing of DC.
    medians.append(own if 2 * abs(own) <= np.abs(x).mean() or is_better_than(0) else np.nan)
    known = [median for median in medians if not np.isnan(median)] or [0]
    long_run = complex(quantile(np.real(known), 0.5), quantile(np.imag(known), 0.5))
    centre = own if is_better_than(long_run) else long_run
    is_clear = abs(centre) ** 2 > tuning.CLEAR_DC * noise_power(x - centre)
    return x - centre * is_clear, bool(is_clear)


def rotate(block: Array) -> tuple[Array, Array]:
    """An array's channels on the eigenvectors of their covariance; and those, as columns."""
    powers = (np.abs(block) ** 2).sum(axis=0) + 1e-300
    weights = 1 / np.maximum(powers, np.minimum(powers, 1e4 * np.median(powers)).mean())
    centred = block - (block @ weights / weights.sum())[:, None]
    values, vectors = np.linalg.eigh((centred * weights) @ centred.conj().T)
    return (vectors.conj().T @ block) * (values > 1e-10 * values[-1])[:, None], vectors


@cache
def _tabulated(curve: Curve) -> tuple[Array, Array]:
    radii = np.geomspace(0.02, 1e4, 1000)
    return radii, curve(radii) / np.max(curve(radii) / radii)


def g(plan: Plan, x: Array, noise: float | Array, is_complex: bool) -> Array:
    """K-FDA's nonlinearity, in units of the noise, with a slope of 1."""
    radii, heights = _tabulated(plan.model.radial(is_complex))
    wanted = np.abs(x) / noise**0.5
    return x * np.interp(wanted, np.r_[0, radii], np.r_[0, heights]) / (np.abs(x) + 1e-300)


def outlier_shares(x: Array) -> Array:
    """In each sixteenth of a block. The noise has unit power."""
    return (np.abs(x) ** 2 > tuning.OUTLIER).reshape(16, -1).mean(axis=1)


def fewest_outliers(x: Array) -> float:
    """Their share in the sixteenth of a block that has least. The noise has unit power."""
    return float(outlier_shares(x).min())


def strong_parts(plan: Plan, x: Array, noise: float) -> Array:
    """How far over g's mean power each vector of 16 samples has its outliers raised, or 0."""
    counts = np.r_[0, np.cumsum((np.abs(x) ** 2 > tuning.OUTLIER * noise).reshape(-1, 16).sum(1))]
    lifts = np.zeros(len(counts) - 1)
    for waveform in plan.waveforms:
        reach = (len(waveform.template) + 30) // 16
        for v in np.flatnonzero(
            counts[reach:] - counts[:-reach]
            >= strong_share(fewest_outliers(x / noise**0.5)) * waveform.large
        ):
            lifts[v : v + reach] = np.maximum(lifts[v : v + reach], plan.lift(waveform))
    return np.repeat(lifts, 16)


def shape(plan: Plan, x: Array, noise: float, is_complex: bool) -> tuple[Array, float, complex]:
    """The block through g, with possible strong bursts raised; and g's power and mean elsewhere."""
    y, lifts = g(plan, x, noise, is_complex), strong_parts(plan, x, noise)
    has_room = np.mean(lifts == 0) >= 1 / 8
    outside = y[lifts == 0] if has_room else y.copy()
    usual_power = max(np.mean(np.abs(outside) ** 2), tuning.LEAST_POWER)
    lifts = lifts * usual_power
    powers, (runs, count) = np.abs(x) ** 2, label(lifts)
    for run in range(1, count + 1):
        raised = (runs == run) & (powers > tuning.OUTLIER * noise)
        # Impulses hardly move the geometric mean, but a clean pulse's tails pull it far down.
        least = tuning.CONTRAST[0] * np.abs(x[raised]).mean() ** 2
        shares = powers[raised] / max(np.exp(np.log(powers[raised]).mean()), least)
        heights = np.sqrt(lifts[raised] * np.clip(shares, tuning.CONTRAST[is_complex], 2))
        y[raised] = x[raised] / np.abs(x[raised]) * np.maximum(heights, np.abs(y[raised]))
    return y, usual_power, outside.mean() * has_room


def excess(payloads: Array, spectrum: Array) -> Array:
    """A power spectrum over what white noise, or a payload like a template, would explain."""
    ceiling, order = 1e-8 * spectrum.max() + 1e-300, np.argsort(spectrum)
    for weights, outline in payloads:
        median = spectrum[order[np.searchsorted(np.cumsum(weights[order]), 0.5)]]
        ceiling = np.maximum(ceiling, median * outline)
    return np.maximum(spectrum / ceiling, 1)


def has_interference(plan: Plan, block: Array) -> bool:
    """Whether interference holds a good share of the power, overall or in a template's band."""
    payloads = plan.payload_spectra[COARSE_BANDS]
    spectrum = (np.abs(np.fft.fft(block)) ** 2).reshape(COARSE_BANDS, -1).sum(axis=1)
    cut = 1 - np.minimum(tuning.INTERFERENCE / excess(payloads, spectrum), 1)
    weights = np.array([np.ones(COARSE_BANDS), payloads[:, 0].sum(axis=0)]) * spectrum
    is_flat = spectrum.max() <= tuning.FLAT * spectrum.mean()
    return not is_flat and (weights @ cut > tuning.WORTH_WHITENING * weights.sum(axis=1)).any()


def fit_whitener(plan: Plan, x: Array) -> Array:
    """The prediction-error filter of a block's excess spectrum, measured between its impulses."""
    segments = sliding_window_view(x, FINE_BANDS)[:: max(FINE_BANDS // 2, len(x) // 32)]
    powers = np.abs(segments) ** 2 + 1e-300
    typical = np.exp(np.log(powers).mean(axis=1, keepdims=True))
    segments = segments * (powers < 4 * tuning.OUTLIER * typical) * np.hanning(FINE_BANDS + 2)[1:-1]
    spectrum = (np.abs(np.fft.fft(segments)) ** 2).sum(axis=0)
    cuts = excess(plan.payload_spectra[FINE_BANDS], spectrum)
    # A tone that is only cut to the floor still adds to the tail of the correlation.
    lags = np.fft.ifft(np.minimum(cuts**1.25, np.maximum(cuts, DEEPEST_CUT)))[:WHITENER_TAPS]
    lags.imag *= plan.complex_input
    return np.r_[1, -solve_toeplitz(lags[:-1], lags[1:])]


def repair(plan: Plan, x: Array, taps: Array) -> None:
    """Repair a channel in place, as ``clean`` would, if it shows an impulse through the filter."""
    if len(taps) > 1 and plan.repairs:
        whitened, planes = convolve(x, taps), to_planes(x)
        worth = tuning.WORTH_REPAIR[plan.complex_input] * noise_power(whitened)
        has_impulse = np.abs(whitened[len(taps) :]).max() ** 2 > worth
        if has_impulse and repair_planes(
            workspace(plan.complex_input, tuning.REPAIR_ROUNDS), planes, len(x)
        ):
            x[:] = planes[0, : len(x)] + 1j * planes[1, : len(x)]


def choose_whitener(plan: Plan, block: Array, quietest: int, noise: float, taps: Array) -> Array:
    """Keep the last block's filter while this one needs it, and fit anew if interference shows.

    An array's quietest channel decides for all. The block is repaired in place for each filter.
    """
    x = block[quietest]
    taps = taps if len(taps) > 1 and has_interference(plan, x) else np.ones(1)
    for channel in block:
        repair(plan, channel, taps)
    whitened = convolve(x, taps)
    noise = noise_power(whitened) if len(taps) > 1 else noise
    if has_interference(plan, shape(plan, whitened, noise, plan.complex_input)[0]):
        repair(plan, x, fit_whitener(plan, x))
        taps = fit_whitener(plan, x)
        for channel in np.delete(np.arange(len(block)), quietest):
            repair(plan, block[channel], taps)
    return taps


def convolve(x: Array, taps: Array, centre: int = 0) -> Array:
    """Filter circularly, by taps whose lag 0 is at this index."""
    if len(taps) == 1:
        return x
    response = np.fft.fft(np.roll(np.pad(taps, (0, x.shape[-1] - len(taps))), -centre))
    out = np.fft.ifft(np.fft.fft(x) * response)
    return out if x.imag.any() or np.imag(taps).any() else out.real + 0j


def envelope(plan: Plan, block: Array) -> Array:
    """The magnitude over all channels, in the selected band, less its median."""
    if len(plan.channel) > 1:
        for x in block:
            noise = noise_power(x) or 1.0
            weak = noise**0.5 * g(plan, x, noise, plan.complex_input)
            x[:] = np.where(strong_parts(plan, x, noise) > 0, x, weak)
        block = convolve(block, plan.channel_on(plan.offsets[0]), len(plan.channel) // 2)
    magnitudes = np.sqrt((np.abs(block) ** 2).sum(axis=0))
    return magnitudes - np.median(magnitudes) + 0j
