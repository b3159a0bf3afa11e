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
_BURST = 3.0  # a clip this many doublings above the quiet ones holds a signal
_FLOOR_SHARE = 0.15  # of the template's energy lies where the noise is below the floor
_FLAT = 3.0  # the spectrum of white noise, estimated from the clips, peaks below this many floors
_WORTHWHILE = 10 ** (1 / 10)


class Whitener(NamedTuple):
    """The filter, and the room to fit it."""

    taps: Array  # complex128
    band: Array  # the templates' power spectrum, in the FFT's order
    everywhere: Array  # a flat one
    window: Array
    spectrum: Array
    bins: Array  # planes of BINS points
    clips: Array  # end to end, each of unit power
    levels: Array  # log2 of each clip's typical power
    trial: Array  # three sets of planes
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
        zeros(2, BINS),
        zeros(2, TRAINING),
        np.zeros(CLIPS),
        zeros(3, 2, TRAINING),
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
    fft.forward(out, out, size, table)


@step
def convolve(x: Array, response: Array, out: Array, size: int, table: Array) -> None:
    """Filter circularly: the first ``TAPS`` outputs also see the end of ``x``."""
    fft.forward(x, out, size, table)
    fft.correlate(out, response, out, size, table)


@step
def keep_clip(x: Array, part: int, slot: int, w: Whitener) -> None:
    """Store one clip of a block at unit power, so that one with a large impulse is not all."""
    begin, clips, logs = part * CLIP, w.clips, splat(0.0)
    mean = max(moments(x, begin, begin + CLIP)[0] / CLIP, 1e-33)
    for k in range(0, CLIP, LANES):
        value = load(x, begin + k) * mean**-0.5
        store(clips, slot * CLIP + k, value)
        logs += rough_log2(power(value) + 1e-4)
    w.levels[slot] = total(logs) / CLIP + math.log2(mean)


@step
def _replace_bursts(w: Whitener, chosen: Array) -> bool:
    """If any clip holds a burst, fill ``chosen`` with the others in turn and say so."""
    quiet = loudest = -math.inf
    for level in w.levels:
        below = 0
        for other in w.levels:
            below += other < level
        quiet, loudest = max(quiet, level) if below < CLIPS // 4 else quiet, max(loudest, level)
    if loudest <= quiet + _BURST:
        return False
    source, clips = 0, w.clips
    for slot in range(CLIPS):
        while w.levels[source] > quiet + _BURST:
            source = (source + 1) % CLIPS
        for k in range(0, CLIP, LANES):
            store(chosen, slot * CLIP + k, load(clips, source * CLIP + k))
        source = (source + 1) % CLIPS
    return True


@step
def _measure_spectrum(x: Array, table: Array, w: Whitener) -> None:
    """Sum two periodograms of each clip, past the ``TAPS`` in which a filter settles."""
    for k in range(0, BINS, LANES):
        store(w.spectrum, k, 0.0)
    for clip in range(0, TRAINING, CLIP):
        for begin in (clip + TAPS, clip + CLIP - BINS):
            for k in range(0, BINS, LANES):
                store(w.bins, k, load(x, begin + k) * load(w.window, k))
            fft.forward(w.bins, w.bins, len(w.window), table)
            for k in range(0, BINS, LANES):
                store(w.spectrum, k, load(w.spectrum, k) + power(load(w.bins, k)))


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
def _find_excess(spectrum: Array, band: Array, excess: Array) -> None:
    """The spectrum over what white noise, or signals shaped like the template, would explain."""
    faint = 1e-3 * _largest(band)
    for k in range(0, BINS, LANES):
        store(excess, k, load(spectrum, k) / (load(band, k) + faint))
    floor, signal = _low_level(spectrum, band), _low_level(excess, band)
    for k in range(0, BINS, LANES):
        store(excess, k, maximum(load(spectrum, k) / maximum(load(band, k) * signal, floor), 0.5))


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
def _efficacy(
    x: Array, size: int, is_complex: bool, curve: Array, table: Array, w: Whitener
) -> float:
    """Pass clips through g. Returns g's squared slope, and leaves its output's spectrum."""
    out, noise = w.trial[1], noise_power(x, size, 0j, is_complex, w.scratch)
    nudge = 0.1 * math.sqrt(noise)
    rescale(x, out, size, 1.0, nudge + 0j)
    moved = shape(out, size, noise, curve, 1.0, out, w.counts)
    slope = (moved - shape(x, size, noise, curve, 1.0, out, w.counts)).real / nudge
    _measure_spectrum(out, table, w)
    return slope * slope


@step
def fit(is_complex: bool, curve: Array, table: Array, w: Whitener) -> bool:
    """Fit ``w.taps`` to the clips. Returns whether they make a weak template stand out more.

    That is measured after the nonlinearity: whitening can uncover impulses, or smear them.
    """
    bins, size = len(w.window), (len(w.counts) - 1) * LANES
    clips = w.trial[2] if _replace_bursts(w, w.trial[2]) else w.clips
    _measure_spectrum(clips, table, w)
    if not _largest(w.spectrum) > _FLAT * _low_level(w.spectrum, w.everywhere):
        return False
    _find_excess(w.spectrum, w.band, w.bins[0])
    if not _largest(w.bins[0]) > _FLAT:
        return False
    for k in range(0, BINS, LANES):
        store(w.bins[1], k, 0.0)
        store(w.trial[0], k, 1 + 0j)
    fft.correlate(w.bins, w.trial[0], w.bins, bins, table)
    if not is_complex:
        for k in range(TAPS):
            w.bins[1, k] = 0.0
    _levinson(w.bins, w.taps)

    plain = _efficacy(clips, size, is_complex, curve, table, w)
    spread = splat(0.0)
    for k in range(0, BINS, LANES):
        spread += load(w.band, k) * load(w.spectrum, k)
    plain /= total(spread)

    respond(w.taps, size, table, w.trial[1])
    convolve(clips, w.trial[1], w.trial[0], size, table)
    whitened = _efficacy(w.trial[0], size, is_complex, curve, table, w)
    respond(w.taps, bins, table, w.bins)
    passed = spread = splat(0.0)
    for k in range(0, BINS, LANES):
        band = load(w.band, k) * power(load(w.bins, k)) * BINS**2
        passed += band
        spread += band * load(w.spectrum, k)
    return whitened * total(passed) ** 2 / total(spread) > _WORTHWHILE * plain
