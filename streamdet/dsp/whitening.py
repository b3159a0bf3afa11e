"""A whitening filter fitted to clips of a stream, and the test of whether it is worth using.

The filter is the prediction-error filter of the noise's spectrum, floored near the lowest level
that the template meets. So it cuts what stands above the floor, and never boosts a band that the
receiver has emptied of signal and noise alike. A spectrum shaped like the template's own is left
alone: it is most likely the wanted signal's payload.
"""

import math
from typing import NamedTuple

import numpy as np

from streamdet.compiled.jit import step
from streamdet.compiled.vector import (
    LANES,
    if_less,
    largest,
    load,
    maximum,
    power,
    splat,
    store,
    total,
    zeros,
)
from streamdet.dsp import fft
from streamdet.dsp.clips import (
    BINS,
    BURST,
    CLIPS,
    SETTLING,
    TRAINING,
    Clips,
    choose_clips,
    make_clips,
    measure_spectrum,
)
from streamdet.dsp.level import SCRATCH, noise_power
from streamdet.dsp.planes import clear, rescale, sum_of
from streamdet.dsp.shaping import shape
from streamdet.stream import Array

TAPS = SETTLING
_INTERFERER = 40.0  # a peak this far over the floor is no burst of the wanted signal
_OVERWHELMING = 1000.0  # and one this far needs no trial
_FLOOR_SHARE = 0.15  # of the template's energy lies where the noise is below the floor
_RIPPLE = 8.0  # white noise peaks under 1 + this / √clips times its floor
_WHITE = 3.3
_WORTHWHILE = 10 ** (1 / 10)


class Whitener(NamedTuple):
    """The filter, and the room to fit it."""

    taps: Array  # complex128
    band: Array  # the templates' power spectrum, in the FFT's order
    everywhere: Array  # a flat one
    kept: Clips
    trial: Array  # three sets of planes
    counts: Array
    scratch: Array


def make_whitener(band: Array) -> Whitener:
    """A whitener for templates with this power spectrum of ``BINS`` points."""
    return Whitener(
        np.zeros(TAPS, np.complex128),
        (band / band.sum()).astype(np.float32),
        np.full(BINS, 1 / BINS, np.float32),
        make_clips(),
        zeros(3, 2, TRAINING),
        np.zeros(TRAINING // LANES + 1, np.int32),
        zeros(SCRATCH),
    )


@step
def respond(taps: Array, size: int, table: Array, out: Array) -> None:
    """Put in ``out`` the response with which ``fft.correlate`` convolves by these taps."""
    clear(out, 0, size)
    for k in range(TAPS):
        out[0, -k & (size - 1)] = taps[k].real / size
        out[1, -k & (size - 1)] = -taps[k].imag / size
    fft.forward(out, size, table)


@step
def convolve(x: Array, response: Array, size: int, table: Array) -> None:
    """Filter in place, circularly: the first ``TAPS`` outputs also see the end of ``x``."""
    fft.forward(x, size, table)
    fft.correlate(x, response, x, size, table)


@step
def _largest(spectrum: Array) -> float:
    peaks = splat(0.0)
    for k in range(0, BINS, LANES):
        peaks = maximum(peaks, load(spectrum, k))
    return largest(peaks)


@step
def _low_level(spectrum: Array, band: Array, portion: float) -> float:
    """The level under which a spectrum lies for this portion of the template's energy."""
    high = _largest(spectrum)
    low = high * 1e-7
    for _ in range(8):
        middle = math.sqrt(low * high)
        share = splat(0.0)
        for k in range(0, BINS, LANES):
            share += if_less(load(spectrum, k), middle, load(band, k), 0.0)
        low, high = (middle, high) if total(share) < portion else (low, middle)
    return low


@step
def _ripple(w: Whitener) -> float:
    """The latest spectrum's peak over its floor."""
    return _largest(w.kept.spectrum) / _low_level(w.kept.spectrum, w.everywhere, _FLOOR_SHARE)


@step
def _find_excess(spectrum: Array, band: Array, portion: float, excess: Array) -> float:
    """The spectrum over what white noise, or signals shaped like the template, would explain.

    Returns its height.
    """
    faint = 1e-3 * _largest(band)
    for k in range(0, BINS, LANES):
        store(excess, k, load(spectrum, k) / (load(band, k) + faint))
    floor, signal = _low_level(spectrum, band, portion), _low_level(excess, band, portion)
    for k in range(0, BINS, LANES):
        store(excess, k, maximum(load(spectrum, k) / maximum(load(band, k) * signal, floor), 0.5))
    return _largest(excess)


@step
def _levinson(lags: Array, taps: Array) -> None:
    """The prediction-error filter of the autocorrelation in these planes."""
    taps[0] = 1.0
    error = 1.0 * lags[0, 0]
    for order in range(1, TAPS):
        mismatch = 0j
        for k in range(order):
            mismatch += taps[k] * complex(lags[0, order - k], lags[1, order - k])
        reflection = -mismatch * (1 / error)
        shrink = 1 - reflection.real**2 - reflection.imag**2
        if not shrink > 0:  # rounding has used up the spectrum's range
            reflection, shrink = 0j, 1.0
        error *= shrink
        taps[order] = 0.0
        for k in range(order // 2 + 1):
            a, b = taps[k], taps[order - k]
            taps[k] = a + reflection * b.conjugate()
            taps[order - k] = b + reflection * a.conjugate()


@step
def _squared_slope(x: Array, size: int, is_complex: bool, curve: Array, w: Whitener) -> float:
    """Pass clips through g into ``w.trial[1]``. Returns the gain in power for a weak signal."""
    out, nudged, noise = w.trial[1], w.trial[2], noise_power(x, size, 0j, is_complex, w.scratch)
    nudge = 0.1 * math.sqrt(noise)
    rescale(x, nudged, size, 1.0, nudge + 0j)
    shape(nudged, range(size), noise, curve, 1.0, out, w.counts, curve)
    moved = sum_of(out, size)
    shape(x, range(size), noise, curve, 1.0, out, w.counts, curve)
    return ((moved - sum_of(out, size)).real / (size * nudge)) ** 2


@step
def _deflection(gains: Array, w: Whitener) -> float:
    """The SNR in noise of ``w.kept.spectrum`` of the template, shaped by a filter's response."""
    passed = spread = splat(0.0)
    for k in range(0, BINS, LANES):
        band = load(w.band, k) * power(load(gains, k))
        passed += band
        spread += band * load(w.kept.spectrum, k)
    return total(passed) ** 2 / total(spread)


@step
def fit(is_complex: bool, curve: Array, table: Array, w: Whitener) -> bool:
    """Fit ``w.taps`` to the clips. Returns whether they make a weak template stand out more.

    That is measured after the nonlinearity: whitening can uncover impulses, or smear them.
    """
    bins, size = len(w.kept.window), (len(w.counts) - 1) * LANES
    clips, shaped, first, second = w.trial[0], w.trial[1], w.kept.bins[0], w.kept.bins[1]
    # Most streams are white, and half the clips are enough to see that.
    measure_spectrum(w.kept.clips, range(1, CLIPS, 2), table, w.kept)
    if _ripple(w) < _WHITE:
        return False
    # Loud clips count only if they hold a strong interferer, nothing like the template.
    for headroom in (math.inf, BURST):
        count, bursts = choose_clips(w.kept, headroom, clips)
        measure_spectrum(clips, range(count), table, w.kept)
        flat = 1 + _RIPPLE / math.sqrt(count)
        # Under a frequency search the wanted signal fills only part of the templates' band.
        portion = 0.6 if bursts and headroom > BURST else _FLOOR_SHARE
        height = (
            _find_excess(w.kept.spectrum, w.band, portion, first[0]) if _ripple(w) > flat else 1.0
        )
        if not bursts or height > _INTERFERER:
            break
    if not height > flat:
        return False
    for k in range(0, BINS, LANES):
        store(first[1], k, 0.0)
        store(second, k, 1 + 0j)
    fft.correlate(first, second, first, bins, table)
    if not is_complex:
        for k in range(TAPS):
            first[1, k] = 0.0
    _levinson(first, w.taps)
    if height > _OVERWHELMING:
        return True

    plain = _squared_slope(clips, size, is_complex, curve, w)
    measure_spectrum(shaped, range(count), table, w.kept)
    rescale(first, first, bins, 0.0, 1 + 0j)
    plain *= _deflection(first, w)

    respond(w.taps, size, table, shaped)
    convolve(clips, shaped, size, table)
    whitened = _squared_slope(clips, size, is_complex, curve, w)
    measure_spectrum(shaped, range(count), table, w.kept)
    respond(w.taps, bins, table, first)
    return whitened * _deflection(first, w) * BINS**2 > _WORTHWHILE * plain
