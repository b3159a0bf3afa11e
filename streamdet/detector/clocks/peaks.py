"""Places the peaks of the weighted sums in time, in frequency and among the clock rates."""

from typing import Any

from streamdet.compiled.jit import inline, step
from streamdet.compiled.vector import LANES, less_bits, load, lowest_bit
from streamdet.detector import tuning
from streamdet.detector.clocks.room import Room
from streamdet.detector.clocks.sums import add_up
from streamdet.detector.clocks.tables import Tables
from streamdet.detector.stages.candidates import highest, summit


@inline
def moved(t: Tables, g: Any, place: float, clock: int, other: int) -> float:
    """Where a peak at one clock rate lies at another, since the templates' middles line up."""
    return place + t.middles[g.first + clock * g.stride] - t.middles[g.first + other * g.stride]


@step
def _at_rate(t: Tables, g: Any, coarse: int, n: int, other: int, weight: float, r: Room) -> float:
    """The height that the peak at an output has at another clock rate, or 0 if there is none."""
    if not 0 <= other < g.clocks:
        return 0.0
    place = moved(t, g, r.peaks[n].at, r.peaks[n].clock, other)
    k = max(int(place * g.points / len(r.places)), 0)
    top = max(add_up(t, g, coarse, other, k, r), add_up(t, g, coarse, other, k + 1, r))
    r.by_rate[n, other] = top * weight
    return top * weight


@step
def _choose_rates(t: Tables, g: Any, coarse: int, n: int, weight: float, r: Room) -> None:
    """Take the better neighbour, for the fit, if it passes; and all that are in doubt."""
    peak, floor = r.peaks[n], max(r.floors[n // LANES], 1.0)
    doubt, r.by_rate[n, peak.clock] = max(r.heights[n] - tuning.IN_DOUBT, floor), r.heights[n]
    slower = _at_rate(t, g, coarse, n, peak.clock - 1, weight, r)
    faster = _at_rate(t, g, coarse, n, peak.clock + 1, weight, r)
    peak.slowest = peak.clock - (slower > max(floor, min(faster, doubt)))
    peak.fastest = peak.clock + (faster >= max(floor, min(slower, doubt)))
    while slower > doubt and _at_rate(t, g, coarse, n, peak.slowest - 1, weight, r) > doubt:
        peak.slowest -= 1
    while faster > doubt and _at_rate(t, g, coarse, n, peak.fastest + 1, weight, r) > doubt:
        peak.fastest += 1


@step
def _keep_peak(t: Tables, g: Any, coarse: int, n: int, rival: float, r: Room) -> None:
    """Add a peak of ``r.sums`` to the group's. One that may top its rival gets its true height.

    Else a 0101 preamble's sidelobe would outrank a top that lies between two outputs.
    """
    clock, fine, height = r.picks[n], r.tunings[n], float(r.sums[n])
    own, share, tuned = add_up(t, g, coarse, clock, n, r), 0.0, 0.0
    if height > g.midway * g.kept * rival:
        if 0 < fine < g.fine - 1:
            tuned, gain = summit(r.fine[fine - 1] / own, 1.0, r.fine[fine + 1] / own)
            height *= gain
        before = add_up(t, g, coarse, clock, max(n - 1, 0), r)
        share, gain = summit(before / own, 1.0, add_up(t, g, coarse, clock, n + 1, r) / own)
        height *= gain
    if height > r.heights[n]:
        r.heights[n], r.shifts[n] = height, g.lowest + (coarse * g.fine + fine + tuned) * g.step
        r.peaks[n].at, r.peaks[n].clock = (n + share) * (len(r.places) // g.points), clock
        _choose_rates(t, g, coarse, n, height / own, r)


@step
def keep_peaks(t: Tables, g: Any, coarse: int, outputs: range, r: Room) -> None:
    """Those that pass, unless they are too low to be judged beside the highest near them."""
    sums, radius = r.sums, max(g.cell * g.points // len(r.places), 1)
    for begin in range(outputs.start & -LANES, outputs.stop, LANES):
        bits = less_bits(1.0, load(sums, begin))
        while bits:
            n, bits = begin + lowest_bit(bits), bits & (bits - 1)
            if highest(sums, n, max(n - 1, outputs.start), min(n + 2, outputs.stop)) == n:
                near = max(n - radius, outputs.start), min(n + radius + 1, outputs.stop)
                top = highest(sums, n, near[0], near[1])
                is_apart = abs(r.tunings[n] - r.tunings[top]) * g.step > g.apart
                least = sums[top] * (tuning.RUNNER_UP if is_apart else g.midway * g.kept)
                if sums[n] > min(least, sums[top] - tuning.IN_DOUBT):
                    _keep_peak(t, g, coarse, n, sums[top], r)
