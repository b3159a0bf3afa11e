"""Stage 5, third part: measures a fitted window and its two sides, for the decision rule."""

import math
from typing import Any, NamedTuple

import numpy as np

from streamdet.compiled.jit import inline, step
from streamdet.compiled.vector import (
    LANES,
    conj,
    first_lanes,
    if_less,
    imag,
    join,
    load,
    maximum,
    minimum,
    power,
    real,
    rough_log2,
    splat,
    split,
    store,
    total,
    zeros,
)
from streamdet.detector import tuning
from streamdet.detector.rule import SIDE_BIAS
from streamdet.detector.stages.locate import Located, on_carrier
from streamdet.detector.stages.settings import DISTINCT, PHASES, TEMPLATE, Settings
from streamdet.dsp.planes import squared
from streamdet.stream import Array


class Beam(NamedTuple):
    """Room to combine the channels, without their impulses, and to sum the result in pieces."""

    steering: Array  # [channel]
    ceilings: Array  # [channel]: the power above which a sample is an impulse
    samples: Array  # planes
    cells: Array  # planes: products or their sums by cell, after one vector of zeros
    filtered: Array  # [channel] planes: a window through the channel filter


def make_beam(s: Settings, live: int) -> Beam:
    """Room for one thread."""
    longest = int(s.waveforms["length"].max())
    planes = zeros(2, longest), zeros(2, longest + 3 * LANES)
    filtered = zeros(live, 2, s.window_size * (s.margin > 0 and not s.envelope))
    return Beam(np.zeros(live, complex), np.zeros(live), *planes, filtered)


@inline
def blanked(x: Array, n: int, unit: float, mean: complex, ceiling: float) -> Any:
    """A vector in units of the noise, less the fitted mean, with zeros for its impulses."""
    value = load(x, n) * unit - mean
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
            factor, unit, mean = beam.steering[c].conjugate(), share.unit, share.mean
            kept = mean * factor * with_mean
            for k in range(0, count, LANES):
                value = blanked(source, n + k, unit, mean, ceiling) * factor + kept
                value = first_lanes(count - k, value)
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
        store(beam.samples, k, first_lanes(count - k, value))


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
        value = first_lanes(length - k, load(x, n + k) * share.unit - share.mean)
        summed += _surprise(power(value) * scale, knee) - _surprise(
            power(value - load(model, k) * share.gain) * scale, knee
        )
    return total(summed)


@inline
def _pair_sums(a: Any, b: Any) -> Any:
    pairs = split(a, b)
    return real(pairs) + imag(pairs)


@step
def _into_cells(count: int, cell: int, cells: Array) -> None:
    """Replace so many products by their sums over cells, and follow those by zeros."""
    while True:
        store(cells, LANES + (count + LANES - 1 & -LANES), 0j)
        if cell == 1:
            return
        for k in range(0, count, 2 * LANES):
            a, b = load(cells, LANES + k), load(cells, 2 * LANES + k)
            sums = join(_pair_sums(real(a), real(b)), _pair_sums(imag(a), imag(b)))
            store(cells, LANES + (k >> 1), sums)
        count, cell = count + 1 >> 1, cell >> 1


@inline
def _pieces(cells: Array, k: int, count: int) -> Any:
    """The sums that begin at each cell from k on, over so many cells."""
    sums = load(cells, LANES + k)
    for later in range(1, count):
        sums += load(cells, LANES + k + later)
    return sums


class Window(NamedTuple):
    """Sums over the window in the beam. x is its samples, m the model and q the distinct taps."""

    xx: float
    mm: float
    qq: float
    mx: complex
    qx: complex
    qm: complex


@step
def sum_window(w: Any, taps: Array, carrier: Array, model: Array, beam: Beam) -> Window:
    """The first pass over the window in the beam."""
    samples, distinct = beam.samples, taps[DISTINCT]
    xx = mm = qq = splat(0.0)
    mx = qx = qm = splat(0j)
    for k in range(0, w.length, LANES):
        x, m, q = load(samples, k), load(model, k), on_carrier(load(distinct, k), carrier, k)
        xx, mm, qq = xx + power(x), mm + power(m), qq + power(q)
        mx, qx, qm = mx + conj(m) * x, qx + conj(q) * x, qm + conj(q) * m
    return Window(total(xx), total(mm) + 1e-30, total(qq) + 1e-30, total(mx), total(qx), total(qm))


@step
def measure_residual(
    w: Any, taps: Array, carrier: Array, model: Array, window: Window, beam: Beam
) -> tuple[float, float]:
    """The second pass. Returns ``residual`` and ``flatness`` of ``Measurements``."""
    samples, cells, distinct, errors = beam.samples, beam.cells, taps[DISTINCT], splat(0.0)
    gain = window.qx * window.qm.conjugate() * (1 / (squared(window.qm) + 1e-30))
    for k in range(0, w.length, LANES):
        error = load(samples, k) - load(model, k) * gain
        errors += power(error)
        store(cells, LANES + k, error * conj(on_carrier(load(distinct, k), carrier, k)))
    _into_cells(w.length, w.cell, cells)
    powers, squares, count = splat(0.0), splat(0j), -(-w.length // w.cell)
    for k in range(1 - w.cells, count, LANES):
        pieces = first_lanes(count - k, _pieces(cells, k, w.cells))
        powers, squares = powers + power(pieces), squares + pieces * pieces
    variance = total(powers) + 1e-30
    along = (total(squares) * (gain * gain).conjugate()).real
    weighted, even = variance / (w.cells * window.qq), total(errors) / w.length
    return (
        (weighted * (1 - w.evenness) + even * w.evenness) * w.piece_gain,
        along / (variance * squared(gain) + 1e-30) * w.is_keyed,
    )


@step
def measure_parts(w: Any, window: Window, beam: Beam) -> float:
    """After ``measure_residual``, its variance as the sums over long parts show it."""
    powers, count = 0.0, -(-w.length // w.cell)
    for begin in range(0, count, w.long_part):
        summed, end = splat(0j), min(begin + w.long_part, count)
        for k in range(begin, end, LANES):
            summed += first_lanes(end - k, load(beam.cells, LANES + k))
        powers += squared(total(summed))
    return powers / window.qq


@step
def _measure_side(
    s: Settings, number: int, carrier: Array, count: int, at: int, floor: float, beam: Beam
) -> float:
    """A correlation's variance in so many of the beam's samples, laid on the template at ``at``.

    It is a geometric mean over pieces, which impulses hardly move, or more if the lines are there.
    """
    w, taps, samples, cells = s.waveforms[number], s.taps[number], beam.samples, beam.cells
    template, distinct, phases, has_lines = (
        taps[TEMPLATE],
        taps[DISTINCT],
        taps[PHASES],
        w.has_lines,
    )
    energy, product, logs = splat(1e-30), splat(0j), splat(0.0)
    for k in range(0, count, LANES):
        value = on_carrier(conj(load(samples, k)), carrier, at + k)
        if has_lines:
            lines = first_lanes(count - k, load(template, at + k) - load(distinct, at + k))
            energy, product = energy + power(lines), product + value * lines
        store(cells, LANES + k, value * load(phases, at + k))
    _into_cells(count, w.cell, cells)
    pieces, floor = count // w.cell - w.cells + 1, tuning.SIDE_FLOOR * floor
    for k in range(0, pieces, LANES):
        log = rough_log2(power(_pieces(cells, k, w.cells)) * (1 / w.piece) + floor)
        logs += first_lanes(pieces - k, log)
    typical = 2 ** (total(logs) / pieces) * SIDE_BIAS[int(s.is_complex)]
    if not has_lines:
        return typical
    steady = squared(total(product)) / (total(energy) * tuning.STEADY_LINES[int(s.is_complex)])
    return max(typical, steady)


@step
def measure_sides(
    s: Settings,
    number: int,
    x: Array,
    end: int,
    floor: float,
    found: Located,
    shares: Array,
    beam: Beam,
) -> tuple[float, float, float, float]:
    """The variance before the window and its degrees of freedom, and then the same after it.

    Each is the geometric mean over that side's template lengths.
    """
    w, n = s.waveforms[number], found.n
    reach, measured = max(w.length, tuning.SHORTEST_SIDE), (0.0, 0.0, 0.0, 0.0)
    for is_before in (True, False):
        available = min(reach, n if is_before else end - n - w.length)
        count, logs = min(available, w.length), 0.0
        parts = available // count if count >= w.piece else 0
        for part in range(parts):
            at = n - (part + 1) * count if is_before else n + w.length + part * count
            form_beam(x, at, count, shares, True, beam)
            laid = (w.length - count) * is_before
            logs += math.log(_measure_side(s, number, found.carrier, count, laid, floor, beam))
        variance = math.exp(logs / parts) if parts else 0.0
        measured = measured[2], measured[3], variance, available / w.piece
    return measured
