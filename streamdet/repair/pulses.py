"""Tells pulses that are signal from impulses, by their width, their spacing or their carrier."""

import math
from typing import Any

from streamdet.compiled.jit import inline, step
from streamdet.compiled.vector import LANES, count_less, load
from streamdet.dsp.planes import squared
from streamdet.repair.samples import is_loud, level_near, sample_at
from streamdet.repair.tuning import (
    BLOCK,
    COHERENT,
    FLAT,
    FLAT_SAMPLES,
    NEARBY,
    OVER_PULSE,
    SIDELOBE,
    SLOPE,
    SLOPE_SAMPLES,
    TRAIN_CHANCE,
    TRAIN_SPACING,
    TRAIN_SPREAD,
)
from streamdet.repair.workspace import END, START
from streamdet.stream import Array

_WIDEST = 32  # samples followed on each side of a peak; a longer pulse raises the level itself
_SHORTEST_TRAIN = 4


@step
def spare_pulses(w: Any, count: int) -> int:
    """Fill in ``spared`` around those of the first ``count`` in ``found`` that are signal.

    Returns the number of narrow ``peaks``, which it lists whether they are spared or not.
    """
    powers, peaks = w.powers, 0
    for index in range(count):
        n = w.found[index]
        if powers[n - 1] < powers[n] >= powers[n + 1] and is_loud(w, n) and not _spare_wide(w, n):
            w.peaks[peaks] = n
            peaks += 1
    for distance in range(len(w.pairs)):
        w.pairs[distance, 0] = w.pairs[distance, 1] = 0
    _visit_pairs(w, peaks, False)
    if w.is_complex and _share_a_carrier(w.pairs):
        _visit_pairs(w, peaks, True)
    return peaks


@step
def _visit_pairs(w: Any, peaks: int, spare_all: bool) -> None:
    """Look at each two nearby peaks of like height: for a train, and for the turn between them."""
    for first in range(peaks):
        n = w.peaks[first]
        height = w.powers[n]
        for second in range(first + 1, peaks):
            m = w.peaks[second]
            # The sidelobes on either side of a stronger impulse are no pair.
            if m - n > TRAIN_SPACING or SIDELOBE * w.powers[m] > height:
                break
            if not _alike(height, w.powers[m]):
                continue
            if spare_all:
                _spare(w, 2 * n - m, 2 * m - n, height)
                continue
            turn = sample_at(w.samples, m) * sample_at(w.samples, n).conjugate()
            w.pairs[m - n, 0] += turn * (1 / math.sqrt(squared(turn)))
            w.pairs[m - n, 1] += 1
            if height > min(w.spared[n // LANES], w.spared[m // LANES]):
                _spare_train(w, n, m)


@inline
def _share_a_carrier(pairs: Array) -> bool:
    """Pulses of one carrier turn by the same angle over the same distance. Impulses do not."""
    excess, variance = 0.0, 1.0
    for distance in range(len(pairs)):
        count = pairs[distance, 1].real
        excess += squared(pairs[distance, 0]) - count
        variance += count * (count - 1)
    return excess > COHERENT * math.sqrt(variance)


@inline
def _spare_wide(w: Any, n: int) -> bool:
    level = max(level_near(w.levels, n), w.least_level)
    peak, gaps = w.powers[n], 0 if w.is_complex else 1
    # Signal under an impulse must not pass for its slopes.
    low = max(SLOPE * peak, w.sure / 4 * level)
    before, after = _extent(w.powers, n, -1, low, gaps), _extent(w.powers, n, 1, low, gaps)
    if before + after + 1 < FLAT_SAMPLES:
        return False
    flat = 1 + _extent(w.powers, n, -1, FLAT * peak, 0) + _extent(w.powers, n, 1, FLAT * peak, 0)
    if flat < FLAT_SAMPLES and min(before, after) < SLOPE_SAMPLES:
        return False
    _spare(w, n - 2 * before - 2, n + 2 * after + 2, peak)
    return True


@step
def _extent(powers: Array, n: int, direction: int, low: float, gaps: int) -> int:
    """For how many samples beside n the power stays over ``low``, but for gaps this long."""
    extent = 0
    for distance in range(1, _WIDEST):
        if low < powers[n + direction * distance] <= OVER_PULSE * powers[n]:
            extent = distance
        elif distance > extent + gaps:
            break
    return extent


@inline
def _alike(a: float, b: float) -> bool:
    return a < TRAIN_SPREAD * b and b < TRAIN_SPREAD * a


@step
def _follow(powers: Array, origin: int, last: int, pulses: int, height: float) -> tuple[int, int]:
    """Extend a train of this many pulses beyond ``last``. Returns its new end and count."""
    while True:
        spacing = round((last - origin) / (pulses - 1))
        n = last + spacing
        if abs(spacing) < 2 or not START <= n < END:
            return last, pulses
        highest = n - 1 if powers[n - 1] > powers[n] else n
        highest = n + 1 if powers[n + 1] > powers[highest] else highest
        if not _alike(powers[highest], height):
            return last, pulses
        last, pulses = highest, pulses + 1


@step
def _spare_train(w: Any, first: int, last: int) -> None:
    """Follow the train that these two pulses belong to, and spare it if it is long enough."""
    powers = w.powers
    height = (powers[first] + powers[last]) / 2
    last, pulses = _follow(powers, first, last, 2, height)
    first, pulses = _follow(powers, last, first, pulses, height)
    if pulses < _SHORTEST_TRAIN:
        return
    alike, start, end = 0, max(first - NEARBY, w.first), min(last + NEARBY, w.end)
    for n in range(start, end, LANES):
        alike += count_less(load(powers, n), TRAIN_SPREAD * height)
        alike -= count_less(TRAIN_SPREAD * load(powers, n), height)
    # By chance, the second pulse may fall anywhere, and each later one on any of three samples.
    density = max(alike - pulses, 1) / (end - start)
    if BLOCK * TRAIN_SPACING * density**2 * math.pow(3 * density, pulses - 2) < TRAIN_CHANCE:
        # A group may end with a pulse after a double space, as Loran's does.
        around = 2 * (last - first) // (pulses - 1) + 4
        _spare(w, first - around, last + around, height)


@step
def _spare(w: Any, first: int, last: int, peak: float) -> None:
    for vector in range(max(first, START) // LANES, min(last, END) // LANES + 1):
        w.spared[vector] = max(w.spared[vector], OVER_PULSE * peak)
