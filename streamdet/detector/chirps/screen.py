"""The screen for a chirp's search, in place of stage 4. It is compiled only when one is planned.

One piece is correlated at a few frequencies, and its repeats are added up with each step in phase
between them. The whole template is then tried along the ridge of each peak. The heights that result
are as if every frequency had been tried at every position, but only the peaks are filled in.
"""

import math
from typing import Any

import numpy as np

from streamdet.compiled.address import Record, refer
from streamdet.compiled.jit import inline, lean_kernel, specialise, step
from streamdet.compiled.late import LateKernel, call_late
from streamdet.compiled.vector import (
    LANES,
    conj,
    count_less,
    if_less,
    largest,
    load,
    maximum,
    power,
    splat,
    store,
    zeros,
)
from streamdet.detector import tuning
from streamdet.detector.chirps.tables import Tables
from streamdet.detector.rule import screen_bar
from streamdet.detector.stages.candidates import highest, next_candidate
from streamdet.detector.stages.correlate import (
    Correlated,
    boost_at,
    find_quiet,
    long_run_colour,
    make_runs,
    note_whitener,
    own_colour,
    peak_and_mean,
)
from streamdet.detector.stages.settings import Settings
from streamdet.detector.stages.shape import Shaped
from streamdet.detector.stages.whiten import Whitened
from streamdet.dsp import fft
from streamdet.dsp.level import usual
from streamdet.dsp.planes import clear
from streamdet.stream import Array

_STEPS = tuning.REPEAT_STEPS


class Room(Record):
    """What one thread's screen reads and changes. Its first arrays are those of other stages.

    It has their names for them, and so stands in for their records where it calls their steps.
    """

    spectrum: Array
    channels: Array
    stretches: Array
    history: Array
    energies: Array
    boosts: Array
    heights: Array
    shifts: Array
    twiddles: Array
    bins: Array
    runs: Array
    output: Array  # planes: a block's, and then its start again
    sums: Array  # planes: a vector for each step in phase, of the latest repeats
    peaks: Array  # the probe's heights, where they may be over 1
    steps: Array  # and their steps in phase, in cycles
    folded: Array  # [side] planes: a window times the template, with its rows added up
    begins: Array  # [row]: where each lies in the output
    phases: Array  # [row, side]: and its factors
    near_miss: Array  # one number


class Chirps(Record):
    """How the main kernel reaches this one."""

    entry: Array
    room: Room


def make_chirps(s: Settings, shaped: Shaped, c: Correlated) -> tuple[Chirps, LateKernel]:
    """Room for one thread."""
    t = s.chirps
    points, bins, rows = (int(t.searches[name].max()) for name in ("points", "bins", "rows"))
    room = Room(
        *(shaped.spectrum, shaped.channels, shaped.stretches),
        *(c.history, c.energies, c.boosts, c.heights, c.shifts),
        twiddles=fft.twiddles(max(points, s.size)) if points else s.twiddles,
        bins=zeros(2, points),
        runs=make_runs(points),
        output=zeros(2, 3 * points + 2 * LANES),
        sums=zeros(2, t.turns.shape[1] * LANES),
        peaks=zeros(points + LANES),
        steps=zeros(points + LANES),
        folded=zeros(3, 2, bins),
        begins=np.zeros(rows, np.int64),
        phases=np.zeros((rows, 3), np.complex64),
        near_miss=np.zeros(1),
    )
    example = t, room, 0, 0, 0, 0, 0, 0, 0.0, 0.0
    if points:  # now, and not in the middle of a live stream
        specialise(_screen, example)
    late = LateKernel(_screen, lambda: example)
    return Chirps(late.entry, room), late


@inline
def _row(c: Any, number: int) -> int:
    """Where a period begins."""
    return int(number * c.period + 0.5)


@step
def _correlate(t: Tables, c: Any, bins: Array, response: int, reach: int, r: Room) -> None:
    """Fill ``r.output`` as far as this, which may be beyond the block's end."""
    fft.correlate(bins, t.responses[c.response + response], r.output, c.points, r.twiddles)
    for n in range(c.points, reach, LANES):
        store(r.output, n, load(r.output, n - c.points))


@step
def _keep_best(c: Any, at: int, weight: float, r: Room) -> None:
    """Enter the best of ``r.sums`` in the peaks, from this output on."""
    count, best, steps = _STEPS * c.repeats, load(r.peaks, at), load(r.steps, at)
    for k in range(count):
        height = power(load(r.sums, k * LANES)) * weight
        best, steps = maximum(best, height), if_less(best, height, splat(k / count), steps)
    store(r.peaks, at, best)
    store(r.steps, at, steps)


@step
def _add_repeats(c: Any, turns: Array, count: int, weight: float, r: Room) -> float:
    """Find the probe's heights at so many outputs, from one piece's. Returns the highest.

    Each sum is the one a period before, turned by its step, with a repeat gained and one lost.
    """
    output, sums, repeats, top = r.output, r.sums, c.repeats, splat(0.0)
    for column in range(0, min(math.ceil(c.period), count), LANES):
        clear(sums, 0, _STEPS * repeats * LANES)
        for row in range(int((count - column) / c.period) + repeats):
            gained, best = load(output, _row(c, row) + column), splat(0.0)
            lost = load(output, _row(c, row - repeats) + column) if row >= repeats else splat(0j)
            for first in range(_STEPS):
                # Over all the repeats, these steps come to the same phase.
                change, own = gained - lost * turns[np.uint64(first * repeats)], splat(0.0)
                for k in range(first, _STEPS * repeats, _STEPS):
                    value = load(sums, k * LANES) * turns[np.uint64(k)] + change
                    store(sums, k * LANES, value)
                    own = maximum(own, power(value))
                best = maximum(best, own)
            at = _row(c, row + 1 - repeats) + column
            if row + 1 >= repeats and at < count:
                top = maximum(top, best)
                if count_less(1.0, best * weight):
                    _keep_best(c, at, weight, r)
    return largest(top) * weight


@step
def _fold(c: Any, templates: Array, place: int, cycles: float, r: Room) -> None:
    """Multiply a window of the swept block by the template, and add up its periods.

    The place counts half outputs. Each of the three sums undoes its own step in phase from one
    period to the next: these ``cycles``, and a ``side_step`` less and more.
    """
    template, z, folded, begins, phases = (
        templates[place & 1],
        r.output,
        r.folded,
        r.begins,
        r.phases,
    )
    for side in range(3):
        angle, phase = math.tau * (cycles + (side - 1) * c.side_step), 1 + 0j
        turn = complex(math.cos(angle), -math.sin(angle))
        for row in range(c.rows):
            phases[row, side], phase = phase, phase * turn
    for row in range(c.rows):
        begins[row] = (place // 2 + _row(c, row)) & (c.points - 1)
    for n in range(0, c.width, LANES):
        less = same = more = splat(0j)
        for row in range(c.rows):
            product = load(z, begins[row] + n) * conj(load(template, n * c.rows + row * LANES))
            less += product * phases[row, 0]
            same += product * phases[row, 1]
            more += product * phases[row, 2]
        store(folded[0], n, less)
        store(folded[1], n, same)
        store(folded[2], n, more)


@step
def _along_ridge(t: Tables, index: int, side: int, cycles: float, r: Room) -> tuple[float, float]:
    """The highest |T|² of any shift that has one sum's step in phase, and that shift."""
    c, folded, in_span = t.searches[index], r.folded[side], t.in_span[index]
    clear(folded, c.width, c.bins)
    fft.forward(folded, c.bins, r.twiddles)
    powers, cycles = folded[0], cycles + (side - 1) * c.side_step
    for k in range(0, c.bins, LANES):
        store(powers, k, power(load(folded, k)) * load(in_span, k))
    best = highest(powers, 0, 0, c.bins)
    shift, comb = t.orders[c.bins + best] * c.points / c.bins, c.points / c.period
    if c.repeats > 1:
        shift = (math.floor(shift / comb - cycles + 0.5) + cycles) * comb
    return powers[best] * (c.repeats == 1 or abs(shift) <= c.most), shift


@step
def _follow(t: Tables, index: int, k: int, weight: float, r: Room) -> tuple[float, float, int]:
    """The whole template's greatest height on or beside a peak's ridge, its shift and its place."""
    c, best, shift, chosen = t.searches[index], -1.0, 0.0, 1
    # The peak was entered where its first repeat begins, which was rounded to a whole output.
    row, cycles = int((k + 0.5) / c.period), r.steps[k] - c.step
    middle = place = max(int(2 * (k + row * c.period - _row(c, row)) + 0.5), 1)
    _fold(c, t.templates[index], middle, cycles, r)
    for side in range(3) if c.repeats > 1 else range(1, 2):
        height, there = _along_ridge(t, index, side, cycles, r)
        if height > best:
            best, shift, chosen = height, there, side
    # Beside the ridge, the chirps of the other direction would tell a wrong place on it.
    for other in range(middle - 1, middle + 2 if best * weight > 1 else 0, 2):
        _fold(c, t.templates[index], other, cycles, r)
        height, there = _along_ridge(t, index, chosen, cycles, r)
        if height > best:
            best, shift, place = height, there, other
    return best * weight, shift, place


@step
def _screen_search(
    t: Tables,
    index: int,
    slot: int,
    owned: range,
    size: int,
    spacing: int,
    level: float,
    sure: float,
    r: Room,
) -> bool:
    c, channel, history = t.searches[index], r.channels[0], r.history[index]
    bins, scale = r.spectrum[0], c.points / size
    if c.points != size or c.centre:
        bins = r.bins
        fft.take_band(r.spectrum[0], c.centre, t.orders[c.points : 2 * c.points], t.places, bins)
    # Output k has the ridge on which a burst without a shift would begin at k − drift.
    count = min(int(min(owned.stop, size - c.length + 1) * scale) + 2 * c.drift, c.points)
    reach = count + _row(c, c.repeats - 1) + 2 * LANES
    history[slot], r.peaks[:] = math.inf, 0.0
    colour, colours, top, weight = usual(history, c.ripple), 0.0, 0.0, 0.0
    boost = find_quiet(r, size, c.length, r.boosts)  # type: ignore[arg-type]
    for h in range(c.hypotheses):
        _correlate(t, c, bins, 1 + h, reach, r)
        energy = r.energies[index, h]
        own = own_colour(peak_and_mean(r.output, c.points, r.runs)[1] / energy, channel)
        colours += own / c.hypotheses
        weight = 1 / (screen_bar(level, min(colour, own), sure) * channel.power * energy)
        top = max(top, _add_repeats(c, t.turns[index], count, weight * boost / c.repeats, r))
    history[slot] = colours
    r.near_miss[0] = min(top / boost, 1.0) * screen_bar(level, colour, sure) / colour
    found, outputs = False, range(count)
    k = next_candidate(r.peaks, 0, outputs, c.radius) if top > 1 else count
    if k < count:
        _correlate(t, c, bins, 0, c.points + c.width, r)
        r.heights[: size // spacing] = 0.0
    while k < count:
        position = (k - c.drift) / scale
        own = boost_at(r.boosts, size, c.length, max(int(position), 0)) if boost > 1 else 1.0
        # A peak a period from the burst's own may be as high by chance, but not twice as high.
        near = highest(r.peaks, k, max(k - c.cell, 0), min(k + c.cell + 1, count))
        if r.peaks[k] * own > boost and r.peaks[k] > tuning.PROBE_SHARE * r.peaks[near]:
            height, shift, place = _follow(t, index, k, weight * c.share * boost, r)
            position += (place / 2 - k) / scale + c.slope * shift
            at = math.floor(position / spacing + 0.5) % (size // spacing)
            # As in ``correlate``, a quiet window passes without outranking a louder one.
            height = height / boost + (boost > 1 and height > 1)
            if height > max(r.heights[at], 1.0):
                r.heights[at], r.shifts[at], found = height, shift, True
        k = next_candidate(r.peaks, k + c.radius + 1, outputs, c.radius)
    return found


@lean_kernel
def _screen(
    t: Tables,
    r: Room,
    index: int,
    slot: int,
    start: int,
    stop: int,
    size: int,
    spacing: int,
    level: float,
    sure: float,
) -> bool:
    owned = range(start, stop)
    return _screen_search(refer(t), index, slot, owned, size, spacing, level, sure, refer(r))


@inline
def screen_chirp(
    s: Settings,
    chirps: Chirps,
    index: int,
    slot: int,
    owned: range,
    white: Whitened,
    out: Correlated,
) -> bool:
    """Leave the candidates in ``out``, as ``correlate`` would. Returns whether it has one."""
    search, r = s.searches[index], chirps.room
    note_whitener(s, index, white, out)
    level = s.screens[1] * search.kept
    sure = tuning.SURE_MATCH * s.waveforms[search.waveform].length * search.kept
    place = index, slot, owned.start, owned.stop, s.size, s.size // search.points
    found = call_late(chirps.entry, (s.chirps, r, *place, level, sure))
    out.near_miss = r.near_miss[0]
    out.colours[0] = long_run_colour(s, index, out.history[index, slot], white, out)
    return found
