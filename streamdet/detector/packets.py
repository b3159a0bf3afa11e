"""Spares most blocks of a busy channel their second view.

A packet far over the noise is a solid run of outliers of one level, with sharp ends. g keeps only
its phase, at the height of g's tail. Scaled linearly to that same height, it disturbs its
neighbours no more, and is as good as the limiter's view for the windows that lie within it.
"""

import math

from numpy import uint64

from streamdet.compiled.jit import inline, step
from streamdet.compiled.vector import (
    LANES,
    count_less,
    if_less,
    lane_numbers,
    load,
    minimum,
    power,
    rough_log2,
    splat,
    store,
    total,
)
from streamdet.dsp.planes import squared
from streamdet.dsp.shaping import folded
from streamdet.stream import Array

_SOLID, _QUIET = 12, 4  # outliers in a vector within a packet, and in one beside it
_LEVEL = 1.3  # doublings of power by which the ends of a packet may differ from the whole
_CLEAR = 8.0  # times the power of an outlier: in a weaker packet, many samples are none
_CEILING = 7.0  # times the packet's mean power


@inline
def _outliers(counts: Array, v: int) -> int:
    """How many vector v has. There are none beyond the block."""
    return counts[uint64(v + 1)] - counts[uint64(v)] if 0 <= v < len(counts) - 1 else 0


@inline
def _run_end(counts: Array, v: int, solid: bool) -> int:
    """The end of a run from v on, of vectors that are solid or of ones that are not."""
    while v < len(counts) - 1 and (counts[uint64(v + 1)] - counts[uint64(v)] >= _SOLID) == solid:
        v += 1
    return v


@step
def _edge(x: Array, n: int, direction: int, level: float) -> int:
    """The first sample from n on, in a direction, whose power is over a level."""
    for _ in range(2 * LANES - 1):
        if squared(complex(x[0, n], x[1, n])) > level:
            break
        n += direction
    return n


@step
def _log_level(x: Array, begin: int, end: int) -> float:
    """The mean log₂ of the power in some vectors."""
    logs = splat(0.0)
    for v in range(begin, end):
        logs += rough_log2(power(load(x, v * LANES)) + 1e-37)
    return total(logs) / ((end - begin) * LANES)


@inline
def _packet_level(x: Array, counts: Array, begin: int, end: int, shortest: int) -> float:
    """The geometric mean power of a run of solid vectors if they are one packet, or else 0."""
    is_cut = begin == 0 or end == len(counts) - 1
    if (end - begin + 2) * LANES < shortest and not is_cut:
        return 0.0
    if max(_outliers(counts, begin - 2), _outliers(counts, end + 1)) > _QUIET:
        return 0.0
    # The outermost vectors may hold some noise.
    inner = int(end - begin > 2)
    begin, end = begin + inner, end - inner
    level = _log_level(x, begin, end)
    first, last = _log_level(x, begin, begin + 1), _log_level(x, end - 1, end)
    return 2**level if max(abs(first - level), abs(last - level)) < _LEVEL else 0.0


@step
def _scale(x: Array, packet: range, level: float, height: float, out: Array) -> int:
    """Bring a packet to a height, folding back what stands far out of it. Returns how much does."""
    vectors, summed = range(packet.start // LANES * LANES, packet.stop, LANES), splat(0.0)
    for n in vectors:
        # From its geometric mean to its mean, which impulses must not raise.
        summed += minimum(power(load(x, n)), _CEILING * level)
    ceiling = _CEILING * total(summed) / len(packet)
    gain, count = height / math.sqrt(level), 0
    for n in vectors:
        value = load(x, n)
        count += count_less(ceiling, power(value))
        value = folded(value, ceiling, gain)
        if n < packet.start or n + LANES > packet.stop:
            value = if_less(lane_numbers(), packet.start - n, load(out, n), value)
            value = if_less(lane_numbers(), packet.stop - n, value, load(out, n))
        store(out, n, value)
    return count


@inline
def _add(counts: Array, change: int, out: Array) -> None:
    for v in range(len(out)):
        out[v] = counts[v] + change


@step
def scale_packets(
    x: Array, counts: Array, outlier: float, shortest: int, height: float, out: Array, left: Array
) -> bool:
    """Put each packet of ``x`` in ``out`` at a height. Returns whether there is any.

    A run of under ``shortest`` samples may be one chip of a burst, and is left alone.
    ``counts`` are the cumulative outliers, by vector; ``left`` gets those that are still outliers.
    """
    vectors, found = len(counts) - 1, False
    done = change = 0  # ``left`` is filled up to vector ``done``, and is ``counts + change`` there
    v = _run_end(counts, 0, False)
    while v < vectors:
        stop = _run_end(counts, v, True)
        level = _packet_level(x, counts, v, stop, shortest)
        if level > _CLEAR * outlier:
            begin, end, found = max(v - 1, 0), min(stop + 1, vectors), True
            first = _edge(x, begin * LANES, 1, outlier)
            last = _edge(x, end * LANES - 1, -1, outlier)
            # Its own outliers all count at its start. If they are many, the limiter has to look.
            still = counts[begin] + change + _scale(x, range(first, last + 1), level, height, out)
            _add(counts[done:], change, left[done : begin + 1])
            left[begin + 1 : end + 1] = still
            done, change = end, still - counts[end]
        v = _run_end(counts, stop, False)
    _add(counts[done:], change, left[done:])
    return found
