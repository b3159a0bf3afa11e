"""The screen by pieces, in place of stage 4. ``tables.py`` explains it."""

import math
from typing import Any

from streamdet.compiled.address import Record, refer
from streamdet.compiled.jit import lean_kernel, specialise, step
from streamdet.compiled.late import LateKernel, call_late
from streamdet.detector import tuning
from streamdet.detector.clocks.peaks import keep_peaks, moved
from streamdet.detector.clocks.room import Room, make_room
from streamdet.detector.clocks.sums import background, bound, correlate_kinds, refine, take_band
from streamdet.detector.clocks.tables import Tables
from streamdet.detector.rule import screen_bar
from streamdet.detector.stages.candidates import next_candidate, runner_up
from streamdet.detector.stages.correlate import Correlated, find_quiet, own_colour
from streamdet.detector.stages.settings import Settings
from streamdet.detector.stages.shape import Shaped
from streamdet.dsp.level import usual
from streamdet.stream import Array


class Clocks(Record):
    """The screen is compiled only for a search that uses it."""

    entry: Array
    room: Room


def make_clocks(s: Settings, shaped: Shaped, correlated: Correlated) -> tuple[Clocks, LateKernel]:
    """Room for one thread."""
    t, room = s.clocks, make_room(s, shaped, correlated)
    example = t, room, 0, 0, 0, 0
    if len(t.groups):  # now, and not in the middle of a live stream
        specialise(_screen, example)
    late = LateKernel(_screen, lambda: example)
    return Clocks(late.entry, room), late


@step
def _screen_group(t: Tables, g: Any, slot: int, outputs: range, r: Room) -> bool:
    """Fill the peaks at these outputs, and the history. Returns whether any passes."""
    channel, history = r.channels[0], r.history[g.first]
    history[slot] = math.inf
    colour, top = usual(history, g.ripple), 0.0
    r.boost = find_quiet(r, len(r.places), g.shortest, r.boosts)  # type: ignore[arg-type]
    if not r.boost > 1:
        r.boosts[:] = r.boost = 1.0
    mean = take_band(t, g, r)
    own, whole, steady = own_colour(mean, channel), 1e-30, 1e-30
    # A colour above 1 may be that of other bursts. Each window's own clutter raises its bar.
    noise, bar = min(colour, own) * channel.power, g.level * min(colour, own, 1.0) * channel.power
    r.heights[:] = 0.0
    for coarse in range(g.coarse):
        correlate_kinds(t, g, coarse, r)
        bound(g, outputs, r)
        summed, left = background(outputs, r)
        whole, steady = whole + summed, steady + left
        height = refine(t, g, coarse, outputs, noise, bar, r)
        if height > 1:
            keep_peaks(t, g, coarse, outputs, r)
        top = max(top, height)
    r.near_miss[0] = max(
        r.near_miss[0], min(top, 1.0) * screen_bar(g.level, colour, g.sure) / colour
    )
    own = own_colour(mean * steady / whole, channel)
    for clock in range(g.clocks):
        r.history[g.first + clock * g.stride, slot] = own
    return top > 1


@step
def _offer(t: Tables, g: Any, k: int, top: int, r: Room) -> None:
    """Offer the peak at an output to each of its clock rates, which take one for each top."""
    peak = r.peaks[k]
    for clock in range(peak.slowest, peak.fastest + 1):
        index = g.first + clock * g.stride
        candidates, count = r.candidates[index], r.counts[index]
        if not count or candidates[count - 1].top != top:
            count = r.counts[index] = min(count + 1, len(candidates))
            candidates[count - 1].top, candidates[count - 1].height = top, 0.0
        candidate = candidates[count - 1]
        if r.by_rate[k, clock] > candidate.height:
            candidate.at = math.floor(moved(t, g, peak.at, peak.clock, clock) + 0.5)
            candidate.shift, candidate.height = r.shifts[k], r.by_rate[k, clock]


@step
def _screen_groups(t: Tables, slot: int, owned: range, end: int, r: Room) -> None:
    r.counts[:], r.near_miss[0] = 0, 0.0
    r.owned[0], r.owned[1] = owned.start, owned.stop - 1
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
        k = next_candidate(r.heights, outputs.start, outputs, radius)
        while k < outputs.stop:
            _offer(t, g, k, k, r)
            # A peak in doubt may be the best at another clock rate.
            doubt = max(r.heights[k] - tuning.IN_DOUBT, 1.0)
            near = range(max(k - radius, outputs.start), min(k + radius + 1, outputs.stop))
            for n in near if g.clocks > 1 else range(0):
                if r.heights[n] > doubt:
                    _offer(t, g, n, k, r)
            other = runner_up(r.heights, r.shifts, g, k, outputs, radius, spacing)
            if other >= 0:
                _offer(t, g, other, other, r)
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
        for candidate in r.candidates[index, : r.counts[index]]:
            # A peak at the edge may have moved to an output that the block does not own.
            k = min(
                (max(candidate.at, r.owned[0]) + spacing // 2) // spacing, r.owned[1] // spacing
            )
            if candidate.height > out.heights[k]:
                out.heights[k], out.shifts[k] = candidate.height, candidate.shift
    return bool(r.counts[index])
