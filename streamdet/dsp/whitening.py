"""A whitening filter fitted to clips of a stream, and the test of whether it is worth using.

The filter is the prediction-error filter of the noise's spectrum, floored near the lowest level
that the template meets. So it cuts what stands above the floor, and never boosts a band that the
receiver has emptied of signal and noise alike. A spectrum shaped like the template's own is left
alone: it is most likely the wanted signal's payload.
"""

import math
from typing import NamedTuple

import numpy as np

from streamdet.dsp import fft
from streamdet.dsp.jit import step
from streamdet.dsp.level import SCRATCH, noise_power
from streamdet.dsp.planes import clear, moments, rescale
from streamdet.dsp.shaping import shape
from streamdet.dsp.vector import (
    LANES,
    if_less,
    largest,
    load,
    maximum,
    minimum,
    power,
    rough_log2,
    splat,
    store,
    total,
    zeros,
)
from streamdet.stream import Array

TAPS = 64
BINS = 256
CLIP, CLIPS = 512, 16
TRAINING = CLIP * CLIPS
_CELL = 64  # a level that lasts this long is no impulse
_BURST = 3.0  # a clip this many doublings above the quiet ones holds a signal
_INTERFERER = 100.0  # a peak this far over the floor is no burst of the wanted signal
_OVERWHELMING = 1000.0  # and one this far needs no trial
_FLOOR_SHARE = 0.15  # of the template's energy lies where the noise is below the floor
_RIPPLE = 8.0  # white noise peaks under 1 + this / √clips times its floor
_WORTHWHILE = 10 ** (1 / 10)


class Whitener(NamedTuple):
    """The filter, and the room to fit it."""

    taps: Array  # complex128
    band: Array  # the templates' power spectrum, in the FFT's order
    everywhere: Array  # a flat one
    window: Array
    spectrum: Array
    peaks: Array
    bins: Array  # two sets of planes of BINS points
    clips: Array  # end to end, each of unit power
    levels: Array  # log2 of the typical power in each clip's loudest cell
    trial: Array  # two sets of planes
    counts: Array
    scratch: Array


def make_whitener(band: Array) -> Whitener:
    """A whitener for templates with this power spectrum of ``BINS`` points."""
    window = np.hanning(BINS + 2)[1:-1].astype(np.float32)
    return Whitener(
        np.zeros(TAPS, np.complex128),
        (band / band.sum()).astype(np.float32),
        np.full(BINS, 1 / BINS, np.float32),
        window / np.linalg.norm(window),
        zeros(BINS),
        zeros(BINS),
        zeros(2, 2, BINS),
        zeros(2, TRAINING),
        np.zeros(CLIPS),
        zeros(2, 2, TRAINING),
        np.zeros(TRAINING // LANES + 1, np.int64),
        zeros(SCRATCH),
    )


@step
def respond(taps: Array, size: int, table: Array, out: Array) -> None:
    """Put in ``out`` the response with which ``fft.correlate`` convolves by these taps."""
    clear(out, 0 * size, size)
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
def keep_clip(x: Array, part: int, slot: int, w: Whitener) -> None:
    """Store one clip of a block at unit power, so that one with a large impulse is not all."""
    begin, clips, level = part * CLIP, w.clips, -math.inf
    mean = max(moments(x, begin, begin + CLIP)[0] / CLIP, 1e-33)
    gain = 1 / math.sqrt(mean)
    for cell in range(0, CLIP, _CELL):
        logs = splat(0.0)
        for k in range(cell, cell + _CELL, LANES):
            value = load(x, begin + k) * gain
            store(clips, slot * CLIP + k, value)
            logs += rough_log2(power(value) + 1e-4)
        level = max(level, total(logs) / _CELL)
    w.levels[slot] = level + math.log2(mean)


@step
def _choose(w: Whitener, headroom: float, chosen: Array) -> tuple[int, bool]:
    """Fill ``chosen``, over and over, with the clips at most ``headroom`` above the quiet ones.

    Returns how many of them differ, and whether any clip holds a burst.
    """
    quiet = -math.inf
    for level in w.levels:
        below = 0
        for other in w.levels:
            below += other < level
        quiet = max(quiet, level) if below < CLIPS // 4 else quiet
    count, clips, bursts = 0, w.clips, False
    for slot in range(CLIPS):
        wanted = w.levels[slot] <= quiet + headroom
        bursts |= w.levels[slot] > quiet + _BURST
        for earlier in range(slot):
            wanted &= w.levels[earlier] != w.levels[slot]
        for k in range(0, CLIP * wanted, LANES):
            store(chosen, count * CLIP + k, load(clips, slot * CLIP + k))
        count += wanted
    for k in range(count * CLIP, TRAINING, LANES):
        store(chosen, k, load(chosen, k - count * CLIP))
    return count, bursts


@step
def _measure_spectrum(x: Array, count: int, table: Array, w: Whitener) -> None:
    """Sum the periodograms of some clips. Each bin drops its largest: one weak burst is no colour.

    A clip gives two, past the ``TAPS`` samples in which a filter settles.
    """
    summed, peaks, early, late = w.spectrum, w.peaks, w.bins[0], w.bins[1]
    for k in range(0, BINS, LANES):
        store(summed, k, 0.0)
        store(peaks, k, 0.0)
    for clip in range(0, count * CLIP, CLIP):
        for k in range(0, BINS, LANES):
            store(early, k, load(x, clip + TAPS + k) * load(w.window, k))
            store(late, k, load(x, clip + CLIP - BINS + k) * load(w.window, k))
        fft.forward(early, len(w.window), table)
        fft.forward(late, len(w.window), table)
        for k in range(0, BINS, LANES):
            value, peak = power(load(early, k)) + power(load(late, k)), load(peaks, k)
            store(summed, k, load(summed, k) + minimum(value, peak))
            store(peaks, k, maximum(value, peak))


@step
def _largest(spectrum: Array) -> float:
    peaks = splat(0.0)
    for k in range(0, BINS, LANES):
        peaks = maximum(peaks, load(spectrum, k))
    return largest(peaks)


@step
def _low_level(spectrum: Array, band: Array) -> float:
    """The level under which a spectrum lies for ``_FLOOR_SHARE`` of the template's energy."""
    high = _largest(spectrum)
    low = high * 1e-7
    for _ in range(8):
        middle = math.sqrt(low * high)
        share = splat(0.0)
        for k in range(0, BINS, LANES):
            share += if_less(load(spectrum, k), middle, load(band, k), 0.0)
        low, high = (middle, high) if total(share) < _FLOOR_SHARE else (low, middle)
    return low


@step
def _find_excess(spectrum: Array, band: Array, excess: Array) -> float:
    """The spectrum over what white noise, or signals shaped like the template, would explain.

    Returns its height.
    """
    faint = 1e-3 * _largest(band)
    for k in range(0, BINS, LANES):
        store(excess, k, load(spectrum, k) / (load(band, k) + faint))
    floor, signal = _low_level(spectrum, band), _low_level(excess, band)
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
    out, noise = w.trial[1], noise_power(x, size, 0j, is_complex, w.scratch)
    nudge = 0.1 * math.sqrt(noise)
    rescale(x, out, size, 1.0, nudge + 0j)
    moved = shape(out, size, noise, curve, 1.0, out, w.counts, curve)[0]
    return ((moved - shape(x, size, noise, curve, 1.0, out, w.counts, curve)[0]).real / nudge) ** 2


@step
def _deflection(gains: Array, w: Whitener) -> float:
    """The SNR in noise of ``w.spectrum`` of the template, shaped by a filter's response."""
    passed = spread = splat(0.0)
    for k in range(0, BINS, LANES):
        band = load(w.band, k) * power(load(gains, k))
        passed += band
        spread += band * load(w.spectrum, k)
    return total(passed) ** 2 / total(spread)


@step
def fit(is_complex: bool, curve: Array, table: Array, w: Whitener) -> bool:
    """Fit ``w.taps`` to the clips. Returns whether they make a weak template stand out more.

    That is measured after the nonlinearity: whitening can uncover impulses, or smear them.
    """
    bins, size = len(w.window), (len(w.counts) - 1) * LANES
    clips, shaped, first, second = w.trial[0], w.trial[1], w.bins[0], w.bins[1]
    # Loud clips count only if they hold a strong interferer, nothing like the template.
    for headroom in (math.inf, _BURST):
        count, bursts = _choose(w, headroom, clips)
        _measure_spectrum(clips, count, table, w)
        flat = 1 + _RIPPLE / math.sqrt(count)
        coloured = _largest(w.spectrum) > flat * _low_level(w.spectrum, w.everywhere)
        height = _find_excess(w.spectrum, w.band, first[0]) if coloured else 1.0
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
    _measure_spectrum(shaped, count, table, w)
    rescale(first, first, bins, 0.0, 1 + 0j)
    plain *= _deflection(first, w)

    respond(w.taps, size, table, shaped)
    convolve(clips, shaped, size, table)
    whitened = _squared_slope(clips, size, is_complex, curve, w)
    _measure_spectrum(shaped, count, table, w)
    respond(w.taps, bins, table, first)
    return whitened * _deflection(first, w) * BINS**2 > _WORTHWHILE * plain
