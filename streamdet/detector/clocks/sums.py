"""The pieces' outputs, and their sums without phase and with it.

The pieces' powers add up to a *bound* on the template's at any fine frequency. The weighted sums
are worked out only where that leaves room for a candidate.
"""

import math
from typing import Any

from numpy import uint64

from streamdet.compiled.jit import inline, step
from streamdet.compiled.vector import (
    LANES,
    first_lanes,
    if_less,
    lane_numbers,
    largest,
    less_bits,
    load,
    lowest_bit,
    maximum,
    power,
    splat,
    store,
    total,
)
from streamdet.detector import tuning
from streamdet.detector.clocks.room import RUN, Room
from streamdet.detector.clocks.tables import Tables
from streamdet.detector.stages.candidates import highest
from streamdet.detector.stages.correlate import boost_at
from streamdet.dsp import fft
from streamdet.stream import Array


@step
def take_band(t: Tables, g: Any, r: Room) -> float:
    """Fill ``r.bins`` and ``r.offsets``. Returns the mean power of the template's outputs."""
    fft.take_band(r.spectrum[0], g.band, t.orders[g.points : 2 * g.points], r.places, r.bins)
    summed, spectrum = splat(0.0), t.spectra[g.template]
    for k in range(0, g.points, LANES):
        summed += power(load(r.bins, k)) * load(spectrum, k)
    for clock in range(g.clocks):
        terms = t.terms[g.first + clock * g.stride]
        for piece in range(g.pieces):
            r.offsets[clock, piece] = terms[piece, 0] * 3 * r.outputs.shape[2] + terms[piece, 1]
    return total(summed)


@step
def correlate_kinds(t: Tables, g: Any, coarse: int, r: Room) -> None:
    """Fill the outputs and powers of each kind of piece."""
    for kind in range(g.kinds):
        output, response = r.outputs[kind], t.responses[g.response + coarse * g.kinds + kind]
        fft.correlate(r.bins, response, output, g.points, r.twiddles)
        for n in range(0, g.points, LANES):
            store(output[2], n, power(load(output, n)))


@step
def bound(g: Any, outputs: range, r: Room) -> None:
    """Fill ``r.bounds``, ``r.tops`` and ``r.means`` at these outputs."""
    powers, tops, means = r.flat[2 * r.outputs.shape[2] :], r.tops, r.means
    for n in range(outputs.start & -RUN, outputs.stop, RUN):
        for clock in range(g.clocks):
            a = b = c = d = splat(0.0)
            for offset in r.offsets[clock, : g.pieces]:
                at = n + offset
                a, b = a + load(powers, at), b + load(powers, at + LANES)
                c, d = c + load(powers, at + 2 * LANES), d + load(powers, at + 3 * LANES)
            for k, summed in enumerate((a, b, c, d)):
                store(r.bounds[clock], n + k * LANES, summed)
    for n in range(outputs.start & -LANES, outputs.stop, LANES):
        top, v = splat(0.0), uint64(n // LANES)
        for clock in range(g.clocks):
            top = maximum(top, load(r.bounds[clock], n))
        top = if_less(lane_numbers(), outputs.stop - n, top, 0.0)
        tops[v] = largest(if_less(lane_numbers(), outputs.start - n, splat(0.0), top))
        means[v] = total(load(r.bounds[g.clocks // 2], n))


@step
def add_up(t: Tables, g: Any, coarse: int, clock: int, n: int, r: Room) -> float:
    """Fill ``r.fine`` with one output's |T|² at each frequency. Returns the highest."""
    at = g.weight + (coarse * g.clocks + clock) * g.pieces * g.fine
    re, im, weights, tops = r.flat, r.flat[r.outputs.shape[2] :], t.weights, splat(0.0)
    for fine in range(0, g.fine, LANES):
        summed = splat(0j)
        for offset in r.offsets[clock, : g.pieces]:
            summed += load(weights, at) * complex(re[uint64(n + offset)], im[uint64(n + offset)])
            at += LANES
        store(r.fine, fine, power(summed))
        tops = maximum(tops, power(summed))
    return largest(tops)


@inline
def _vectors(outputs: range) -> range:
    return range(outputs.start // LANES, -(-outputs.stop // LANES))


@inline
def _around(values: Array, v: int, radius: int, vectors: range) -> tuple[float, float]:
    """The sum of the values within a radius of a vector's, and the highest."""
    summed, top, end = splat(0.0), splat(0.0), min(v + radius + 1, vectors.stop)
    for at in range(max(v - radius, vectors.start), end, LANES):
        near = first_lanes(end - at, load(values, at))
        summed, top = summed + near, maximum(top, near)
    return total(summed), largest(top)


@step
def background(outputs: range, r: Room) -> tuple[float, float]:
    """The sum of the bounds, and the part of it that bursts do not give.

    Over the frequencies that share a bound, |T|² has an exponential distribution. As in
    ``correlate``, the tail that lies far over the block's mean is left out.
    """
    vectors = _vectors(outputs)
    summed, top = _around(r.means, vectors.start, len(vectors), vectors)
    left, ceiling = summed, tuning.BURST_POWER * summed / max(len(vectors), 1)
    least = ceiling / 6  # under this, the tail holds less than 2%
    for v in vectors if top > least else range(0):
        mean = r.means[uint64(v)]
        if mean > least:
            left -= (mean + ceiling) * math.exp(-ceiling / mean)
    return summed, left


@step
def refine(
    t: Tables, g: Any, coarse: int, outputs: range, noise: float, bar: float, r: Room
) -> float:
    """Fill ``r.sums`` with the heights, where their bounds allow. Returns the highest.

    ``noise`` is the block's power in each piece. The ``bar`` is that of its quietest window.
    """
    size, top, sums = len(r.places), 0.0, r.sums
    gate, weight = (g.gate + g.others / g.level) * bar, 1 / bar
    vectors = _vectors(outputs)
    radius, spacing = max(g.cell * g.points // size // LANES - 1, 0), size // g.points
    # Over less than a template's length, the mean would be that of a burst's own peak.
    reach, sums[:] = (g.shortest // spacing + LANES) // (2 * LANES), 0.0
    for v in vectors:
        if r.tops[uint64(v)] * r.boost <= gate:
            continue
        begin = v * LANES
        boost = boost_at(r.boosts, size, g.shortest, begin * spacing)
        mean = _around(r.means, v, reach, vectors)[0] / ((2 * reach + 1) * LANES)
        clutter = g.clutter * mean
        least = max(gate / boost, (g.gate * g.level + g.others) * clutter)
        if r.tops[uint64(v)] <= least:
            continue
        peak = _around(r.tops, v, radius, vectors)[1]
        lead = (1 - tuning.CONTENDER * g.midway) * (peak - mean)
        least = max(least, peak - max(lead, tuning.GATE * math.sqrt(2 * peak * noise)))
        # The bar allows for tests that the screen does not make, but against noise only.
        floor = g.level * clutter + (g.gate - 1) * g.level * max(clutter - noise, 0.0)
        floor = r.floors[uint64(v)] = floor * weight * boost
        owned = (1 << min(outputs.stop - begin, LANES)) - (1 << max(outputs.start - begin, 0))
        for clock in range(g.clocks):
            bits = less_bits(least, load(r.bounds[clock], begin)) & owned
            while bits:
                n, bits = begin + lowest_bit(bits), bits & (bits - 1)
                height = add_up(t, g, coarse, clock, n, r) * weight * boost
                if height > max(sums[uint64(n)], floor):
                    sums[uint64(n)], r.picks[uint64(n)] = height, clock
                    r.tunings[uint64(n)] = highest(r.fine, 0, 0, g.fine)
                    top = max(top, height)
    return top
