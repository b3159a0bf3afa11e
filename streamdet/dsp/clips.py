"""Short clips of a stream's recent past, and the spectrum of the noise in them."""

import math
from typing import NamedTuple

import numpy as np

from streamdet.compiled.jit import step
from streamdet.compiled.vector import (
    LANES,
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
from streamdet.dsp import fft
from streamdet.dsp.planes import moments
from streamdet.stream import Array

BINS = 256
CLIP, CLIPS = 512, 16
TRAINING = CLIP * CLIPS
SETTLING = 64  # samples at the start of a clip that a filter needs to forget the clip before
BURST = 3.0  # a clip this many doublings above the quiet ones holds a signal
_CELL = 64  # a level that lasts this long is no impulse


class Clips(NamedTuple):
    """The clips, and the room to measure them."""

    clips: Array  # end to end, each of unit power
    levels: Array  # log2 of the typical power in each clip's loudest cell
    window: Array
    spectrum: Array  # the latest that was measured, in the FFT's order
    peaks: Array
    bins: Array  # two sets of planes


def make_clips() -> Clips:
    """Room for all the clips."""
    window = np.hanning(BINS + 2)[1:-1].astype(np.float32)
    spectra = zeros(BINS), zeros(BINS), zeros(2, 2, BINS)
    return Clips(zeros(2, TRAINING), np.zeros(CLIPS), window, *spectra)


@step
def keep_clip(x: Array, part: int, slot: int, kept: Clips) -> None:
    """Store one clip of a block at unit power, so that one with a large impulse is not all."""
    begin, clips, level = part * CLIP, kept.clips, -math.inf
    mean = max(moments(x, begin, begin + CLIP)[0] / CLIP, 1e-33)
    gain = 1 / math.sqrt(mean)
    for cell in range(0, CLIP, _CELL):
        logs = splat(0.0)
        for k in range(cell, cell + _CELL, LANES):
            value = load(x, begin + k) * gain
            store(clips, slot * CLIP + k, value)
            logs += rough_log2(power(value) + 1e-4)
        level = max(level, total(logs) / _CELL)
    kept.levels[slot] = level + math.log2(mean)


@step
def choose_clips(kept: Clips, headroom: float, chosen: Array) -> tuple[int, bool]:
    """Fill ``chosen``, over and over, with the clips at most ``headroom`` above the quiet ones.

    Returns how many of them differ, and whether any clip holds a burst.
    """
    quiet = -math.inf
    for level in kept.levels:
        below = 0
        for other in kept.levels:
            below += other < level
        quiet = max(quiet, level) if below < CLIPS // 4 else quiet
    count, clips, bursts = 0, kept.clips, False
    for slot in range(CLIPS):
        wanted = kept.levels[slot] <= quiet + headroom
        bursts |= kept.levels[slot] > quiet + BURST
        for earlier in range(slot):
            wanted &= kept.levels[earlier] != kept.levels[slot]
        for k in range(0, CLIP * wanted, LANES):
            store(chosen, count * CLIP + k, load(clips, slot * CLIP + k))
        count += wanted
    for k in range(count * CLIP, TRAINING, LANES):
        store(chosen, k, load(chosen, k - count * CLIP))
    return count, bursts


@step
def measure_spectrum(x: Array, which: range, table: Array, kept: Clips) -> None:
    """Sum the periodograms of some clips. Each bin drops its largest: one weak burst is no colour.

    A clip gives two, past the ``SETTLING`` samples in which a filter settles.
    """
    summed, peaks, early, late = kept.spectrum, kept.peaks, kept.bins[0], kept.bins[1]
    for k in range(0, BINS, LANES):
        store(summed, k, 0.0)
        store(peaks, k, 0.0)
    for number in which:
        clip = number * CLIP
        for k in range(0, BINS, LANES):
            store(early, k, load(x, clip + SETTLING + k) * load(kept.window, k))
            store(late, k, load(x, clip + CLIP - BINS + k) * load(kept.window, k))
        fft.forward(early, len(kept.window), table)
        fft.forward(late, len(kept.window), table)
        for k in range(0, BINS, LANES):
            value, peak = power(load(early, k)) + power(load(late, k)), load(peaks, k)
            store(summed, k, load(summed, k) + minimum(value, peak))
            store(peaks, k, maximum(value, peak))
