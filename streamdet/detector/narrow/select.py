"""The kernel that shapes a block at the stream's rate, and takes each channel from its spectrum."""

import math
from typing import Any, NamedTuple

import numpy as np

from streamdet.compiled.address import refer
from streamdet.compiled.jit import inline, lean_kernel, step
from streamdet.compiled.vector import (
    LANES,
    if_less,
    imag,
    join,
    load,
    power,
    real,
    rough_log2,
    splat,
    store,
    total,
)
from streamdet.detector import tuning
from streamdet.detector.plan.plan import HISTORY
from streamdet.detector.rule import strong_share
from streamdet.detector.stages.condition import Conditioned, condition
from streamdet.detector.stages.settings import Settings
from streamdet.dsp import fft
from streamdet.dsp.framing import Span
from streamdet.dsp.level import noise_power, quantile
from streamdet.dsp.planes import rescale
from streamdet.dsp.shaping import STRETCH, scaled, shape, through_g
from streamdet.stream import Array


class Selection(NamedTuple):
    """The channels, and room to work. A channel's transform has ``points`` bins."""

    decimation: int
    points: int
    slope: float  # g's mean slope in Gaussian noise
    places: Array  # [channel]: where its bins lie in a block's spectrum
    response: Array  # planes: the filter, on those bins
    turns: Array  # [channel] planes: they take off the offset that whole bins leave
    frequencies: Array  # [channel]: in 2⁻⁶⁴ cycles per sample, so that a phase is exact
    ones: Array  # planes: the response that leaves a block's spectrum as it is
    spectrum: Array
    strong: Array
    rest: Array
    bins: Array
    counts: Array  # cumulative outliers, by vector
    levels: Array  # [stretch]
    shares: Array  # of outliers, in each sixteenth of the block
    noise: Array  # one power: the latest block's


@step
def _through_g(s: Settings, x: Array, noise: float, upcoming: Array, c: Selection) -> float:
    """Shape into ``c.spectrum``. Returns the gain that gives a weak signal its amplitude back."""
    curve, counts, vectors = s.curves[int(s.complex_input)], c.counts, s.size // LANES // 16
    shape(x, s.size, noise, curve, tuning.OUTLIER, c.spectrum, counts, c.levels, upcoming)
    for k in range(16):
        c.shares[k] = (counts[(k + 1) * vectors] - counts[k * vectors]) / (vectors * LANES)
    return math.sqrt(noise) / (c.slope * (1 - min(quantile(c.shares, 0.25), 0.5)))


@step
def _widen_g(s: Settings, x: Array, noise: float, gain: float, c: Selection) -> float:
    """Shape anew in and beside stretches that outliers crowd, at their own level: the highest."""
    count, counts, levels, vectors = s.size // STRETCH, c.counts, c.levels, STRETCH // LANES
    crowd, highest = strong_share(quantile(c.shares, 0.0)) * STRETCH, noise
    for k in range(count):
        outliers, logs = counts[(k + 1) * vectors] - counts[k * vectors], splat(0.0)
        levels[k] = 0.0
        if outliers > crowd:
            for n in range(k * STRETCH, (k + 1) * STRETCH, LANES):
                q = power(load(x, n)) * (1 / noise)
                logs += if_less(tuning.OUTLIER, q, rough_log2(q), 0.0)
            levels[k] = 2 ** (total(logs) / outliers)
            highest = max(highest, levels[k] * noise)
    curve = scaled(s.curves[int(s.complex_input)], 1 / gain)
    for k in range(count if highest > noise else 0):
        level = max(levels[max(k - 1, 0)], levels[k], levels[min(k + 1, count - 1)]) * noise
        for n in range(k * STRETCH, (k + 1) * STRETCH if level else 0, LANES):
            store(c.spectrum, n, through_g(load(x, n), level, curve))
    return highest


@step
def _are_faint(spectrum: Array, size: int, bar: float) -> bool:
    """Whether the bins over the bar hold little power beside the others."""
    strong = whole = splat(0.0)
    for k in range(0, size, LANES):
        q = power(load(spectrum, k))
        strong, whole = strong + if_less(bar, q, q, 0.0), whole + q
    return total(strong) < tuning.WORTH_SPARING * (total(whole) - total(strong))


@step
def _subtract_strong(s: Settings, x: Array, bar: float, gain: float, c: Selection) -> None:
    """Split a block into ``c.strong``, from the bins over the bar, and ``c.rest``."""
    spectrum, strong = c.spectrum, c.strong
    for k in range(0, s.size, LANES):
        value = load(spectrum, k)
        store(spectrum, k, if_less(bar, power(value), value * (gain / s.size), 0j))
    fft.correlate(spectrum, c.ones, strong, s.size, s.twiddles)
    for n in range(0, s.size, LANES):
        value = load(strong, n)
        store(c.rest, n, load(x, n) - join(real(value), imag(value) * (1.0 * s.complex_input)))


@step
def _shape(s: Settings, block: Conditioned, upcoming: Array, c: Selection) -> float:
    """Fill ``c.spectrum`` as the reference's ``without_impulses`` does. Returns its unit."""
    x, noise, spectrum = block.x[0], block.noise[0], c.spectrum
    gain = _through_g(s, x, noise, upcoming, c)
    level = _widen_g(s, x, noise, gain, c)
    fft.forward(spectrum, s.size, s.twiddles, upcoming[s.size :])
    for _ in range(tuning.SPARING_ROUNDS):
        bar = tuning.STRONG_BIN * noise_power(spectrum, s.size, 0j, True, block.scratch)
        if level == noise and _are_faint(spectrum, s.size, bar):
            break
        _subtract_strong(s, x, bar, gain, c)
        noise = noise_power(c.rest, s.size, 0j, s.complex_input, block.scratch) or noise
        gain = _through_g(s, c.rest, noise, upcoming, c)
        for n in range(0, s.size, LANES):
            store(spectrum, n, load(spectrum, n) + load(c.strong, n) * (1 / gain))
        fft.forward(spectrum, s.size, s.twiddles, upcoming[s.size :])
        has_impulses = c.counts[s.size // LANES] * tuning.IMPULSE > s.size
        if noise > tuning.SPARING_PROGRESS * level or not has_impulses:
            break
        level = noise
    c.noise[0] = noise * block.unit**2
    return gain * block.unit


@inline
def _take(
    s: Settings, c: Selection, k: int, origin: int, unit: float, first: int, out: Array
) -> None:
    """Fill ``out`` with channel k of the block at ``origin``, from its ``first`` output on."""
    bins, places, turns, re, im = c.bins, c.places[k], c.turns[k], c.spectrum[0], c.spectrum[1]
    for b in range(c.points):
        bins[0, b], bins[1, b] = re[places[b]], im[places[b]]
    fft.correlate(bins, c.response, bins, c.points, s.twiddles)
    angle = -math.tau * 2.0**-64 * (c.frequencies[k] * np.uint64(origin))
    phase = complex(math.cos(angle) * unit, math.sin(angle) * unit)
    for m in range(0, c.points, LANES):
        store(bins, m, load(bins, m) * load(turns, m) * phase)
    re, im = bins[0, first:], bins[1, first:]
    for m in range(len(out) // 2):
        out[2 * m], out[2 * m + 1] = re[m], im[m]


@lean_kernel
def select(span: Span, settings: Settings, stages: Any, out: Array) -> None:
    """Fill a row of ``out`` for each channel with the span's working samples, interleaved."""
    s, block, rotation, c = refer(settings), refer(stages[0]), refer(stages[1]), refer(stages[2])
    every, at = c.decimation, 0
    earliest, latest = -(-span.start // every) * every, span.end // every * every
    stride_bits = (1 + s.complex_input) * (span.bits or 32)
    for number in range(span.first_block, span.end_block):
        # At the stream's ends a block moves inwards, to be full of real samples.
        origin = max(min(number * s.hop - s.lead, latest - s.size), earliest)
        begin, end = max(number * s.hop, earliest), min((number + 1) * s.hop, latest)
        if begin >= end:
            continue
        owned = range(begin - origin, end - origin)
        condition(s, span, origin, owned, number % HISTORY, rotation, block)
        upcoming = span.floats[(origin + s.size - span.start) * stride_bits >> 5 :]
        unit = c.noise[0] = 0.0
        if block.noise[0] > 0:
            unit = _shape(s, block, upcoming, c)
        else:
            rescale(c.ones, c.spectrum, s.size, 0.0, 0j)
        floats = 2 * (end - begin) // every
        for k in range(len(out)):
            _take(s, c, k, origin, unit, owned.start // every, out[k, at : at + floats])
        at += floats
