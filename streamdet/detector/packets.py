"""Spares most blocks of a busy channel their second view.

A packet far over the noise is a solid run of outliers with sharp ends. g keeps only its phase, at
the height of g's tail. Scaled linearly to that same height, it disturbs its neighbours no more, and
it is as good as the limiter's view for any template whose windows it holds whole.
"""

import math

from numpy import uint64

from streamdet.dsp.jit import inline, step
from streamdet.dsp.vector import (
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
from streamdet.stream import Array

_SOLID, _QUIET = 12, 4  # outliers in a vector within a packet, and in one beside it
_MARGIN = 2  # samples at each end that may belong to the packet without being outliers
_CEILING = 12.0  # over the packet's geometric mean power


@inline
def _outliers(counts: Array, v: int) -> int:
    """How many vector v has. There are none beyond the block."""
    return counts[uint64(v + 1)] - counts[uint64(v)] if 0 <= v < len(counts) - 1 else 0


@step
def _edge(x: Array, n: int, direction: int, level: float) -> int:
    """The first sample from n on, in a direction, whose power is over a level."""
    for _ in range(2 * LANES - 1):
        if x[0, n] ** 2 + x[1, n] ** 2 > level:
            break
        n += direction
    return n


@step
def _scale(x: Array, solid: range, packet: range, height: float, out: Array) -> int:
    """Bring a packet to a height, folding back what stands far out of it. Returns how much does."""
    logs = splat(0.0)
    for n in range(solid.start, solid.stop, LANES):
        logs += rough_log2(power(load(x, n)) + 1e-37)
    level = 2 ** (total(logs) / len(solid))
    gain, ceiling, count = height / math.sqrt(level), _CEILING * level, 0
    for n in range(packet.start // LANES * LANES, packet.stop, LANES):
        value = load(x, n)
        count += count_less(ceiling, power(value))
        value = value * (minimum(ceiling / power(value), 1.0) * gain)
        if n < packet.start or n + LANES > packet.stop:
            value = if_less(lane_numbers(), packet.start - n, load(out, n), value)
            value = if_less(lane_numbers(), packet.stop - n, value, load(out, n))
        store(out, n, value)
    return count


@step
def scale_packets(
    x: Array, counts: Array, outlier: float, height: float, out: Array, left: Array
) -> bool:
    """Put each packet of ``x`` in ``out`` at a height. Returns whether there is any.

    ``counts`` are the cumulative outliers, by vector; ``left`` gets those that are still outliers.
    """
    vectors, v, found = len(counts) - 1, 0, False
    while v < vectors:
        stop = v
        while _outliers(counts, stop) >= _SOLID:
            stop += 1
        is_packet = (
            stop > v and max(_outliers(counts, v - 2), _outliers(counts, stop + 1)) <= _QUIET
        )
        begin, end = max(v - 1, 0), min(stop + 1, vectors)
        if is_packet:
            first = max(_edge(x, begin * LANES, 1 + 0 * v, outlier) - _MARGIN, 0)
            last = _edge(x, end * LANES - 1, 0 * v - 1, outlier)
            packet = range(first, min(last + 1 + _MARGIN, vectors * LANES))
            # Where its own outliers lie is not worth knowing: if there are many, all is done twice.
            kept = left[begin] + _scale(x, range(v * LANES, stop * LANES), packet, height, out)
            left[begin + 1 : end + 1] = kept
        else:
            for u in range(v, end):
                left[uint64(u + 1)] = left[uint64(u)] + _outliers(counts, u)
        v, found = end, found or is_packet
    return found
