"""Stage 5, third part: measures a fitted window and its two sides, for the decision rule."""

import math
from typing import Any, NamedTuple

import numpy as np

from streamdet.compiled.jit import inline, step
from streamdet.compiled.vector import (
    LANES,
    conj,
    if_less,
    imag,
    join,
    lane_numbers,
    last_lane,
    load,
    maximum,
    minimum,
    power,
    real,
    rough_log2,
    running_sum,
    splat,
    store,
    total,
    zeros,
)
from streamdet.detector import tuning
from streamdet.detector.rule import SIDE_BIAS
from streamdet.detector.stages.settings import DISTINCT, PHASES, TEMPLATE, Settings
from streamdet.dsp.planes import energy_of, first, squared
from streamdet.stream import Array


class Beam(NamedTuple):
    """Room to combine the channels, without their impulses, and to sum the result in pieces."""

    steering: Array  # [channel]
    ceilings: Array  # [channel]: the power above which a sample is an impulse
    samples: Array  # planes
    sums: Array  # planes: cumulative, after one piece of zeros
    filtered: Array  # [channel] planes: a window through the channel filter


def make_beam(s: Settings, live: int) -> Beam:
    """Room for one thread."""
    longest, piece = int(s.waveforms["length"].max()), int(s.waveforms["piece"].max())
    planes = zeros(2, longest), zeros(2, longest + 2 * piece + LANES)
    filtered = zeros(live, 2, s.window_size * (s.margin > 0 and not s.envelope))
    return Beam(np.zeros(live, complex), np.zeros(live), *planes, filtered)


@inline
def blanked(x: Array, n: int, share: Any, ceiling: float) -> Any:
    """A vector in units of the noise, less the fitted mean, with zeros for its impulses."""
    value = load(x, n) * share.unit - share.mean
    return if_less(power(value), ceiling, value, 0j)


@step
def steer(shares: Array, beam: Beam) -> None:
    """Weigh the channels as the fitted burst and noise suggest, with a norm of 1."""
    norm = 0.0
    for c in range(len(shares)):
        share = shares[c]
        beam.steering[c] = share.gain * (1 / max(share.variance, 1.0)) + 1e-30 if share.unit else 0j
        norm += squared(beam.steering[c])
    for c in range(len(shares)):
        beam.steering[c] *= 1 / math.sqrt(norm)


@step
def form_beam(x: Array, n: int, count: int, shares: Array, with_mean: bool, beam: Beam) -> None:
    """Fill ``beam.samples`` with so many from n on, and zeros to the end of the vector."""
    samples, earlier = beam.samples, False
    for c in range(len(shares)):
        share, source, ceiling = shares[c], x[c], beam.ceilings[c]
        if share.unit:
            factor, mean = beam.steering[c].conjugate(), share.mean * with_mean
            for k in range(0, count, LANES):
                value = first(count - k, (blanked(source, n + k, share, ceiling) + mean) * factor)
                store(samples, k, value + load(samples, k) if earlier else value)
            earlier = True


@step
def form_shaped_beam(y: Array, n: int, count: int, shares: Array, beam: Beam) -> None:
    """The same from samples that have been through g."""
    for k in range(0, count, LANES):
        value = splat(0j)
        for c in range(len(shares)):
            if shares[c].unit:
                value += load(y[c], n + k) * beam.steering[c].conjugate()
        store(beam.samples, k, first(count - k, value))


@inline
def _surprise(q: Any, knee: float) -> Any:
    """−ln of the density of noise with impulses: Gaussian up to a knee, then a power law."""
    over = rough_log2(maximum(q * (1 / knee), 1.0))
    return minimum(q, knee) + over * math.log(2)


@step
def explained_surprise(
    x: Array, n: int, length: int, share: Any, model: Array, colour: float, knee: float
) -> float:
    """By how much less surprising a window is once the fitted burst is taken from it."""
    summed, scale = splat(0.0), tuning.STRONG_DISCOUNT / max(colour, 1.0)
    for k in range(0, length, LANES):
        value = first(length - k, load(x, n + k) * share.unit - share.mean)
        summed += _surprise(power(value) * scale, knee) - _surprise(
            power(value - load(model, k) * share.gain) * scale, knee
        )
    return total(summed)


@step
def _accumulate(count: int, piece: int, beam: Beam) -> None:
    """Then ``sums[k + piece] − sums[k]`` is the sum of the piece that ends at sample k."""
    before, sums = splat(0j), beam.sums
    for k in range(0, piece, LANES):
        store(sums, k, 0j)
    for k in range(0, count + piece, LANES):
        value = load(beam.samples, k) if k < count else splat(0j)
        before += join(running_sum(real(value)), running_sum(imag(value)))
        store(sums, piece + k, before)
        before = join(last_lane(real(before)), last_lane(imag(before)))


@step
def measure_window(
    w: Any, taps: Array, carrier: Array, model: Array, beam: Beam
) -> tuple[float, ...]:
    """Of the window in the beam: its power, and ``whole`` to ``flatness`` of ``Measurements``."""
    samples, distinct = beam.samples, taps[DISTINCT]
    xx = mm = qq = errors = splat(0.0)
    mx = qx = qm = splat(0j)
    for k in range(0, w.length, LANES):
        x, m, q = load(samples, k), load(model, k), load(distinct, k) * load(carrier, k)
        xx, mm, qq = xx + power(x), mm + power(m), qq + power(q)
        mx, qx, qm = mx + conj(m) * x, qx + conj(q) * x, qm + conj(q) * m
    gain = total(qx) * total(qm).conjugate() * (1 / (squared(total(qm)) + 1e-30))
    for k in range(0, w.length, LANES):
        q = load(distinct, k) * load(carrier, k)
        error = load(samples, k) - load(model, k) * gain
        errors += power(error)
        store(samples, k, error * conj(q))
    if w.piece > 1:
        _accumulate(w.length, w.piece, beam)
    powers, squares, sums = splat(0.0), splat(0j), beam.sums
    for k in range(0, w.length + w.piece - 1, LANES):
        piece = load(sums, k + w.piece) - load(sums, k) if w.piece > 1 else load(samples, k)
        piece = first(w.length + w.piece - 1 - k, piece)
        powers, squares = powers + power(piece), squares + piece * piece
    variance, energy = total(powers) + 1e-30, total(qq) + 1e-30
    flatness = (total(squares) * (gain * gain).conjugate()).real / (
        variance * squared(gain) + 1e-30
    )
    weighted, even = variance / (w.piece * energy), total(errors) / w.length
    return (
        total(xx) / w.length,
        squared(total(mx)) / (total(mm) + 1e-30),
        squared(total(qx)) / energy,
        (weighted * (1 - w.evenness) + even * w.evenness) * w.piece_gain,
        flatness * w.is_keyed,
    )


@step
def measure_parts(w: Any, taps: Array, beam: Beam) -> float:
    """After ``measure_window``, the residual's variance as its sums over long parts show it."""
    powers, part = 0.0, -(-w.length // (tuning.PARTS * LANES)) * LANES
    for begin in range(0, w.length, part):
        summed = splat(0j)
        for k in range(begin, min(begin + part, w.length), LANES):
            summed += load(beam.samples, k)
        powers += squared(total(summed))
    return powers / (energy_of(taps[DISTINCT], 0, w.length) + 1e-30)


@step
def measure_side(
    s: Settings, number: int, carrier: Array, count: int, at: int, floor: float, beam: Beam
) -> float:
    """A correlation's variance in so many of the beam's samples, laid on the template at ``at``.

    It is a geometric mean over pieces, which impulses hardly move, or more if the lines are there.
    """
    w, taps, samples, sums = s.waveforms[number], s.taps[number], beam.samples, beam.sums
    pieces, energy, product, logs = count - w.piece + 1, splat(1e-30), splat(0j), splat(0.0)
    for k in range(0, count, LANES):
        value = load(samples, k) * conj(load(carrier, at + k))
        lines = first(count - k, load(taps[TEMPLATE], at + k) - load(taps[DISTINCT], at + k))
        energy, product = energy + power(lines), product + value * conj(lines)
        store(samples, k, value * conj(load(taps[PHASES], at + k)))
    if w.piece > 1:
        _accumulate(count, w.piece, beam)
    for k in range(0, pieces, LANES):
        end = k + w.piece - 1
        piece = load(sums, end + w.piece) - load(sums, end) if w.piece > 1 else load(samples, k)
        log = rough_log2(power(piece) * (1 / w.piece) + tuning.SIDE_FLOOR * floor)
        logs += if_less(lane_numbers(), pieces - k, log, 0.0)
    typical = 2 ** (total(logs) / pieces) * SIDE_BIAS[int(s.is_complex)]
    steady = squared(total(product)) / total(energy) / tuning.STEADY_LINES[int(s.is_complex)]
    return max(typical, steady)
