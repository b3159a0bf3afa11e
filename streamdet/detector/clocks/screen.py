"""The screen that a template's clock rates share, in place of stage 4. ``tables.py`` explains it.

The weighted sums are worked out only where the pieces' powers, added without phase, leave room for
a candidate. Of the rates that pass at one place, the best and its better neighbour are judged.
"""

import math
from typing import Any

import numpy as np
from numpy import uint64

from streamdet.compiled.address import Record, refer
from streamdet.compiled.jit import inline, lean_kernel, specialise, step
from streamdet.compiled.late import LateKernel, call_late
from streamdet.compiled.vector import (
    LANES,
    count_less,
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
from streamdet.detector import tuning
from streamdet.detector.clocks.tables import MOST_PIECES, Tables
from streamdet.detector.rule import screen_bar
from streamdet.detector.stages.correlate import (
    Correlated,
    find_quiet,
    highest,
    next_candidate,
    runner_up,
)
from streamdet.detector.stages.settings import Settings
from streamdet.detector.stages.shape import Shaped
from streamdet.dsp import fft
from streamdet.dsp.level import usual
from streamdet.dsp.shaping import STRETCH
from streamdet.stream import Array

_TILE = 2 * LANES  # outputs that share a bound
SEED = np.dtype([("at", np.int64), ("shift", np.float32), ("height", np.float32)], align=True)


class Room(Record):
    """What one thread's screen reads and changes. Its first arrays are those of other stages.

    It has their names for them, and so stands in for their records where it calls their steps.
    """

    spectrum: Array
    channels: Array
    stretches: Array
    history: Array
    boosts: Array
    places: Array
    twiddles: Array
    bins: Array
    outputs: Array  # [kind] planes
    powers: Array  # [kind]
    offsets: Array  # [clock, piece]: where its powers begin
    bounds: Array  # [tile, clock]
    each: Array  # [clock]: the best height at each output, and its shift
    heights: Array  # the best of any clock rate
    shifts: Array
    seeds: Array  # [search] of SEED: its candidates
    counts: Array  # [search]: how many
    near_miss: Array  # one number


class Clocks(Record):
    """The screen is compiled only for a search that uses it."""

    entry: Array
    room: Room


def make_clocks(s: Settings, shaped: Shaped, correlated: Correlated) -> tuple[Clocks, LateKernel]:
    """Room for one thread."""
    t = s.clocks
    most = {name: int(t.groups[name].max(initial=0)) for name in ("points", "kinds", "clocks")}
    points, size = most["points"], s.size * bool(len(t.groups))
    room = Room(
        *(shaped.spectrum, shaped.channels, shaped.stretches, correlated.history),
        boosts=correlated.boosts,
        places=np.argsort(fft.bin_numbers(size) if size else []).astype(np.int32),
        twiddles=s.twiddles,
        bins=zeros(2, points),
        # A fast clock's last positions reach beyond a slow one's last piece.
        outputs=zeros(most["kinds"], 2, points + points // 2),
        powers=zeros(most["kinds"], points + points // 2),
        offsets=np.zeros((most["clocks"], MOST_PIECES), np.int64),
        bounds=np.zeros((points // _TILE + 1, most["clocks"])),
        each=zeros(most["clocks"], 2, points),
        heights=zeros(points),
        shifts=zeros(points),
        seeds=np.zeros(
            (len(t.terms), 2 * size // int(t.groups["cell"].min(initial=s.size)) + 4), SEED
        ),
        counts=np.zeros(len(t.terms), np.int64),
        near_miss=np.zeros(1),
    )
    example = t, room, 0, 0, 0, 0
    if len(t.groups):  # now, and not in the middle of a live stream
        specialise(_screen, example)
    late = LateKernel(_screen, lambda: example)
    return Clocks(late.entry, room), late


@step
def _correlate(t: Tables, g: Any, shift: int, r: Room) -> float:
    """Fill the outputs and powers of each kind of piece. Returns the mean power of a piece's."""
    order = t.orders[g.points : 2 * g.points]
    fft.take_band(r.spectrum[0], g.band + shift, order, r.places, r.bins)
    mean = 0.0
    for kind in range(g.kinds):
        output, powers, summed = r.outputs[kind], r.powers[kind], splat(0.0)
        fft.correlate(r.bins, t.responses[g.response + kind], output, g.points, r.twiddles)
        for n in range(0, g.points, LANES):
            value = power(load(output, n))
            store(powers, n, value)
            summed += value
        for piece in range(g.pieces):
            mean += total(summed) * (t.terms[g.first, piece, 0] == kind)
    return mean / (g.points * g.pieces)


@step
def _add_up(
    t: Tables, terms: Array, fine: range, n: int, weight: float, r: Room, out: Array
) -> float:
    """Keep the best of these frequencies at the outputs from n on. Returns the highest."""
    best, shifts, outputs, weights = load(out[0], n), load(out[1], n), r.outputs, t.weights
    for first in range(fine.start, fine.stop, 4):
        a = b = c = d = splat(0j)
        for piece in range(len(terms)):
            value, w = (
                load(outputs[uint64(terms[piece, 0])], n + terms[piece, 1]),
                weights[first:, piece],
            )
            a, b, c, d = a + value * w[0], b + value * w[1], c + value * w[2], d + value * w[3]
        for k, summed in enumerate((a, b, c, d)):
            if first + k < fine.stop:
                value, shift = power(summed) * weight, splat(1.0 * t.fine[first + k])
                best, shifts = maximum(best, value), if_less(best, value, shift, shifts)
    store(out[0], n, best)
    store(out[1], n, shifts)
    return largest(best)


@step
def _add_tile(
    t: Tables, g: Any, clock: int, k: int, outputs: range, weight: float, r: Room
) -> float:
    """The same for one clock rate, at all the frequencies that coarse one k serves."""
    index, top = g.first + clock * g.stride, 0.0
    terms, fine = t.terms[index, : g.pieces], range(t.served[index, k], t.served[index, k + 1])
    for n in range(outputs.start, outputs.stop, LANES):
        top = max(top, _add_up(t, terms, fine, n, weight, r, r.each[clock]))
    return top


@step
def _bound(t: Tables, g: Any, outputs: range, least: float, r: Room) -> None:
    """Fill ``r.bounds`` with the highest sum of the pieces' powers, or 0 if that is too low."""
    powers, places, bounds, row = r.powers[0], r.offsets, r.bounds, r.powers.shape[1]
    for clock in range(g.clocks):
        terms = t.terms[g.first + clock * g.stride]
        for piece in range(g.pieces):
            places[clock, piece] = terms[piece, 0] * row + terms[piece, 1]
    for tile, n in enumerate(range(outputs.start, outputs.stop, _TILE)):
        for clock in range(g.clocks):
            a = b = splat(0.0)
            for place in places[clock, : g.pieces]:
                a, b = a + load(powers, n + place), b + load(powers, n + place + LANES)
            bounds[uint64(tile), clock] = 0.0
            if count_less(least, maximum(a, b)):
                bounds[uint64(tile), clock] = largest(maximum(a, b))


@inline
def _highest_bound(bounds: Array, clocks: int, tiles: range) -> float:
    top = 0.0
    for tile in tiles:
        for clock in range(clocks):
            top = max(top, bounds[tile, clock])
    return top


@step
def _refine(
    t: Tables, g: Any, k: int, outputs: range, gate: float, weight: float, r: Room
) -> float:
    """Work out one coarse frequency's heights where their bounds allow. Returns the highest."""
    size, top, tiles = len(r.places), 0.0, -(-len(outputs) // _TILE)
    around = g.cell * g.points // size // _TILE - 1
    for tile in range(tiles):
        n = outputs.start + tile * _TILE
        if not _highest_bound(r.bounds, g.clocks, range(tile, tile + 1)):
            continue
        boost = _boost(r, size, g.shortest, n * size // g.points)
        near = range(max(tile - around, 0), min(tile + around + 1, tiles))
        least = max(gate / boost, tuning.CONTENDER * _highest_bound(r.bounds, g.clocks, near))
        own = range(n, min(n + _TILE, outputs.stop))
        for best in range(g.clocks):
            if r.bounds[tile, best] > least:
                height = _add_tile(t, g, best, k, own, weight * boost, r)
                top = max(top, height)
                # A candidate's neighbouring rates are needed too, for the fit.
                for clock in (best - 1, best + 1):
                    if height > 1 and 0 <= clock < g.clocks and r.bounds[tile, clock] <= least:
                        top = max(top, _add_tile(t, g, clock, k, own, weight * boost, r))
    return top


@inline
def _boost(r: Room, size: int, length: int, at: int) -> float:
    """Of the window that starts at this sample."""
    width = max(length // STRETCH, 1)
    stretch = (at + (length - width * STRETCH + STRETCH) // 2) // STRETCH
    return float(r.boosts[min(stretch, size // STRETCH - width)])


@step
def _screen_group(t: Tables, g: Any, slot: int, outputs: range, r: Room) -> bool:
    """Fill ``r.each`` at these outputs, and the history. Returns whether any passes."""
    size, channel, history = len(r.places), r.channels[0], r.history[g.first]
    history[slot] = math.inf
    colour, colours, top = usual(history, g.ripple), 0.0, 0.0
    boost = find_quiet(r, size, g.shortest, r.boosts)  # type: ignore[arg-type]
    if not boost > 1:
        r.boosts[:] = 1.0
    for clock in range(g.clocks):
        r.each[clock, 0, :] = 0.0
    for k in range(g.coarse_count):
        own = _correlate(t, g, t.coarse[g.coarse + k], r) / channel.level + 1e-9
        # Raised impulses may lie outside the template's band, and feign a low colour.
        own = max(own, min(own / channel.calm, 1.0))
        bar, colours = screen_bar(g.level, min(colour, own), g.sure), colours + own
        # A candidate's pieces have its power, and that of the noise in the other directions.
        gate = (tuning.GATE * bar + (g.pieces - 1) * min(colour, own)) * channel.power
        _bound(t, g, outputs, gate / boost, r)
        top = max(top, _refine(t, g, k, outputs, gate, 1 / (bar * channel.power), r))
    r.near_miss[0] = max(
        r.near_miss[0], min(top, 1.0) * screen_bar(g.level, colour, g.sure) / colour
    )
    for clock in range(g.clocks):
        r.history[g.first + clock * g.stride, slot] = colours / g.coarse_count
    return top > 1


@step
def _sow(g: Any, clock: int, k: int, r: Room) -> None:
    index = g.first + clock * g.stride
    if r.counts[index] < r.seeds.shape[1]:
        seed, r.counts[index] = r.seeds[index, r.counts[index]], r.counts[index] + 1
        seed.at, seed.shift = k * (len(r.places) // g.points), r.each[clock, 1, k]
        seed.height = r.each[clock, 0, k]


@step
def _sow_best(g: Any, k: int, outputs: range, r: Room) -> None:
    """Make candidates of the best rate at an output, and of its better neighbour near there."""
    best, reach = 0, g.reach * g.points // len(r.places) + 1
    while r.each[best, 0, k] < r.heights[k]:
        best += 1
    _sow(g, best, k, r)
    neighbour, place, height = -1, 0, 1.0
    for clock in (best - 1, best + 1):
        if 0 <= clock < g.clocks:
            near = max(k - reach, outputs.start), min(k + reach + 1, outputs.stop)
            at = highest(r.each[clock, 0], k, near[0], near[1])
            if r.each[clock, 0, at] > height:
                neighbour, place, height = clock, at, r.each[clock, 0, at]
    if neighbour >= 0:
        _sow(g, neighbour, place, r)


@step
def _screen_groups(t: Tables, slot: int, owned: range, end: int, r: Room) -> None:
    r.counts[:], r.near_miss[0] = 0, 0.0
    for g in t.groups:
        spacing = len(r.places) // g.points
        # A position belongs to the nearest output.
        stop = (min(owned.stop, end - g.shortest + 1) + spacing - 1) // spacing
        outputs, radius = (
            range((owned.start + spacing // 2) // spacing, stop),
            max(g.cell // spacing, 1),
        )
        if not _screen_group(t, g, slot, outputs, r):
            continue
        for n in range(0, g.points, LANES):
            best = shifts = splat(0.0)
            for clock in range(g.clocks):
                own = load(r.each[clock, 0], n)
                best, shifts = (
                    maximum(best, own),
                    if_less(best, own, load(r.each[clock, 1], n), shifts),
                )
            store(r.heights, n, best)
            store(r.shifts, n, shifts)
        k = next_candidate(r.heights, outputs.start, outputs, radius)
        while k < outputs.stop:
            _sow_best(g, k, outputs, r)
            other = runner_up(r, g, k, outputs, radius, spacing)  # type: ignore[arg-type]
            if other >= 0:
                _sow_best(g, other, outputs, r)
            k = next_candidate(r.heights, k + radius + 1, outputs, radius)


@lean_kernel
def _screen(t: Tables, r: Room, slot: int, start: int, stop: int, end: int) -> bool:
    _screen_groups(refer(t), slot, range(start, stop), end, refer(r))
    return True


@step
def screen_clocks(s: Settings, clocks: Clocks, slot: int, owned: range, end: int) -> bool:
    """Find every search's candidates in a shaped block. Returns whether that could be done."""
    return call_late(clocks.entry, (s.clocks, clocks.room, slot, owned.start, owned.stop, end))


@step
def take_candidates(s: Settings, clocks: Clocks, index: int, out: Correlated) -> bool:
    """Leave one search's in ``out``, as ``correlate`` would. Returns whether it has any."""
    r, search = clocks.room, s.searches[index]
    spacing, out.near_miss = s.size // (search.points or s.size), r.near_miss[0]
    if r.counts[index]:
        out.heights[:], out.colours[0] = 0.0, usual(out.history[index], search.ripple)
        for seed in r.seeds[index, : r.counts[index]]:
            k = (seed.at + spacing // 2) // spacing
            out.heights[k], out.shifts[k] = seed.height, seed.shift
    return bool(r.counts[index])
