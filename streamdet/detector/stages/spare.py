"""Stage 3 for a band that several signals share: g, which spares the strong narrowband ones.

g would distort those, spread them over the other channels, and mute whatever lies beside them. So
they are estimated from the spectrum, subtracted before g, and added back after it.
"""

import math

import numpy as np

from streamdet.compiled.address import Record
from streamdet.compiled.jit import inline, step
from streamdet.compiled.vector import (
    LANES,
    count_less,
    if_less,
    imag,
    join,
    load,
    power,
    real,
    rough_log2,
    splat,
    store,
    to_planes,
    total,
    zeros,
)
from streamdet.detector import tuning
from streamdet.detector.rule import strong_share
from streamdet.detector.stages.settings import Settings
from streamdet.dsp import fft
from streamdet.dsp.level import SCRATCH, noise_power, quantile
from streamdet.dsp.shaping import STRETCH, scaled, shape, through_g
from streamdet.stream import Array


class Spared(Record):
    """The result, and room to work."""

    spectrum: Array
    unit: float  # what 1 in it is in the block
    plain_unit: float  # and what it would be had nothing been spared
    noise: float  # the power of what is left without the strong signals
    slope: float  # g's mean slope in Gaussian noise
    ones: Array  # planes: the response that leaves a spectrum as it is
    strong: Array
    rest: Array
    counts: Array  # cumulative outliers, by vector
    levels: Array  # [stretch]
    shares: Array  # of outliers, in each sixteenth of the block
    scratch: Array


def make_spared(size: int, slope: float) -> Spared:
    """Room for one thread."""
    planes = to_planes(np.ones(size)), zeros(2, size), zeros(2, size)
    room = np.zeros(size // LANES + 1, np.int32), zeros(size // STRETCH), zeros(16), zeros(SCRATCH)
    return Spared(zeros(2, size), 0.0, 0.0, 0.0, slope, *planes, *room)


@step
def _through_g(s: Settings, x: Array, noise: float, upcoming: Array, c: Spared) -> float:
    """Shape into ``c.spectrum``. Returns the gain that gives a weak signal its amplitude back."""
    curve, counts, vectors = s.curves[int(s.complex_input)], c.counts, s.size // LANES // 16
    shape(x, s.size, noise, curve, tuning.OUTLIER, c.spectrum, counts, c.levels, upcoming)
    for k in range(16):
        c.shares[k] = (counts[(k + 1) * vectors] - counts[k * vectors]) / (vectors * LANES)
    return math.sqrt(noise) / (c.slope * (1 - min(quantile(c.shares, 0.25), 0.5)))


@step
def _widen_g(s: Settings, x: Array, noise: float, gain: float, c: Spared) -> float:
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
def _over(spectrum: Array, size: int, bar: float) -> tuple[int, float, float]:
    """How many bins are over a bar, their power, and that of all."""
    count, strong, whole = 0, splat(0.0), splat(0.0)
    for k in range(0, size, LANES):
        q = power(load(spectrum, k))
        count += count_less(bar, q)
        strong, whole = strong + if_less(bar, q, q, 0.0), whole + q
    return count, total(strong), total(whole)


@step
def _strong_bins(spectrum: Array, size: int, scratch: Array) -> tuple[float, bool]:
    """The power over which a bin is strong, and whether all such hold little beside the others."""
    bar = tuning.STRONG_BIN * noise_power(spectrum, size, 0j, True, scratch)
    count, strong, whole = _over(spectrum, size, bar)
    while count > tuning.MOST_STRONG[0] * size and 0 < bar < tuning.MOST_STRONG[1] * whole / size:
        bar *= 4
        count, strong, whole = _over(spectrum, size, bar)
    return bar, strong < tuning.WORTH_SPARING * (whole - strong)


@inline
def are_faint(spectrum: Array, size: int, scratch: Array) -> bool:
    """Whether the strong bins hold little power beside the others."""
    return _strong_bins(spectrum, size, scratch)[1]


@step
def _subtract_strong(s: Settings, x: Array, gain: float, c: Spared) -> None:
    """Split a block into ``c.strong``, from the strong bins, and ``c.rest``."""
    spectrum, strong, bar = c.spectrum, c.strong, _strong_bins(c.spectrum, s.size, c.scratch)[0]
    for k in range(0, s.size, LANES):
        value = load(spectrum, k)
        store(spectrum, k, if_less(bar, power(value), value * (gain / s.size), 0j))
    fft.correlate(spectrum, c.ones, strong, s.size, s.twiddles)
    for n in range(0, s.size, LANES):
        value = load(strong, n)
        store(c.rest, n, load(x, n) - join(real(value), imag(value) * (1.0 * s.complex_input)))


@step
def spare(s: Settings, x: Array, noise: float, upcoming: Array, c: Spared) -> None:
    """Shape a block and transform it."""
    spectrum = c.spectrum
    gain = c.plain_unit = _through_g(s, x, noise, upcoming, c)
    level = _widen_g(s, x, noise, gain, c)
    fft.forward_fetching(spectrum, s.size, s.twiddles, upcoming[s.size :])
    for _ in range(0 if are_faint(spectrum, s.size, c.scratch) else tuning.SPARING_ROUNDS):
        floor = noise_power(spectrum, s.size, 0j, True, c.scratch) * gain**2 / s.size
        _subtract_strong(s, x, gain, c)
        noise = noise_power(c.rest, s.size, 0j, s.complex_input, c.scratch) or noise
        gain = _through_g(s, c.rest, noise, upcoming, c)
        before, level = level, _widen_g(s, c.rest, noise, gain, c)
        for n in range(0, s.size, LANES):
            store(spectrum, n, load(spectrum, n) + load(c.strong, n) * (1 / gain))
        fft.forward_fetching(spectrum, s.size, s.twiddles, upcoming[s.size :])
        has_impulses = c.counts[s.size // LANES] * tuning.IMPULSE > s.size
        is_done = level * tuning.SPARING_PROGRESS < floor and not has_impulses
        if is_done or level > tuning.SPARING_PROGRESS * before:
            break
    c.unit, c.noise = gain, noise
