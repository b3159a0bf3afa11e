"""Stage 4, second part: picks the candidates out of a screen's heights."""

import math
from typing import Any

from numpy import uint64

from streamdet.compiled.jit import inline, step
from streamdet.compiled.vector import (
    LANES,
    count_less,
    first_lanes,
    largest,
    less_bits,
    load,
    lowest_bit,
    maximum,
    splat,
)
from streamdet.detector import tuning
from streamdet.stream import Array


@inline
def summit(before: float, top: float, after: float) -> tuple[float, float]:
    """The top of a parabola through three heights: how far from the middle one, and how high."""
    bend = 2 * top - before - after
    share = min(max((after - before) / (2 * bend), -0.5), 0.5) if bend > 0 else 0.0
    return share, top + share * (after - before) / 4


@step
def highest(values: Array, n: int, begin: int, end: int) -> int:
    """Whichever is highest: n, or an index in a range."""
    peaks = splat(0.0)
    for at in range(begin, end, LANES):
        peaks = maximum(peaks, first_lanes(end - at, load(values, at)))
    top = largest(peaks)
    if top > values[n]:
        n = begin
        while count_less(load(values, n), top) == LANES:
            n += LANES
        while values[uint64(n)] < top:
            n += 1
    return n


@step
def next_candidate(heights: Array, n: int, owned: range, radius: int) -> int:
    """The next output from n that passes the screen and tops all within a radius, or the end."""
    while n < owned.stop:
        if not count_less(1.0, load(heights, n)):
            n += LANES
        elif not heights[n] > 1:
            n += 1
        else:
            seen = n + 1
            while seen < min(n + radius + 1, owned.stop):
                stop = min(n + radius + 1, owned.stop)
                n, seen = highest(heights, n, seen, stop), stop
            if highest(heights, n, max(n - radius, owned.start), n) == n:
                return n
            n = seen
    return owned.stop


@inline
def _top(heights: Array, k: int, kept: float) -> float:
    """A peak's height between the outputs, as a bell curve, or 0 on a slope.

    The nearest output sees at least the share ``kept`` of it.
    """
    before, after = heights[abs(k - 1)] / heights[k], heights[k + 1] / heights[k]
    if max(before, after) > 1:
        return 0.0
    rise = summit(math.log(before + 1e-9), 0.0, math.log(after + 1e-9))[1]
    return float(heights[k] * min(math.exp(rise), 1 / kept))


@step
def hidden_peak(
    heights: Array, n: int, owned: range, radius: int, kept: float, has_passed: bool
) -> int:
    """A peak around n that may be the higher, but has fallen between two outputs; or −1.

    If n ``has_passed``, it may be an echo of any peak that comes near it in height. Otherwise it is
    most likely payload, and only a peak whose top seems higher is worth the time.
    """
    best, height, level, end = -1, 0.0, kept * heights[n], min(n + radius + 1, owned.stop)
    for at in range(max(n - radius, owned.start), end, LANES):
        bits = less_bits(level, first_lanes(end - at, load(heights, at)))
        while bits:
            k, bits = at + lowest_bit(bits), bits & (bits - 1)
            top = _top(heights, k, kept) if k != n else 0.0
            if top > height:
                best, height = k, top
    is_worth_it = best < 0 or has_passed or height > max(_top(heights, n, kept), heights[n])
    return best if is_worth_it else -1


@step
def runner_up(
    heights: Array, shifts: Array, search: Any, n: int, owned: range, radius: int, spacing: int
) -> int:
    """The highest output around n that is on another frequency and worth judging, or −1.

    It may be a second burst, or the true peak, which the screen's grid has made look lower.
    """
    best, height, level = -1, max(tuning.RUNNER_UP * heights[n], 1.0), search.kept * heights[n]
    for k in range(max(n - radius, owned.start), min(n + radius + 1, owned.stop)):
        if heights[k] > height:
            shift = abs(shifts[k] - shifts[n])
            is_as_high = shift and abs(k - n) * spacing > 2 * search.slack and heights[k] > level
            if shift > search.apart or is_as_high:
                best, height = k, heights[k]
    return best
