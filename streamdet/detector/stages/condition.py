"""Stage 1: turns a block of the stream into uncorrelated channels of zero mean and known noise."""

import math

import numpy as np

from streamdet.compiled.address import Record
from streamdet.compiled.jit import inline, step
from streamdet.compiled.vector import LANES, count_less, if_less, load, power, root, store, zeros
from streamdet.detector import tuning
from streamdet.detector.plan.plan import HISTORY
from streamdet.detector.stages.settings import Settings
from streamdet.dsp.framing import Span
from streamdet.dsp.gather import LARGEST, deinterleave, gather, gather_integers, scrub
from streamdet.dsp.level import SCRATCH, mean_distance, median, noise_power, quantile, usual
from streamdet.dsp.planes import energy_of, rescale, squared
from streamdet.dsp.spatial import Rotation, decorrelate
from streamdet.stream import Array

_RANGE = 1e16  # of powers over the noise's that float32 can square and sum
_TINY = 1e-12  # a block with less energy is scaled up, or its squares would underflow
_FULL_SCALE = 2.0  # the power of the largest complex integer sample


class Conditioned(Record):
    """The first axis of each array is the channel."""

    raw: Array
    x: Array
    noise: Array  # power; 0 for a dead channel
    unit: float  # what 1 in ``x`` is in the stream
    lost_dc: bool  # whether any was subtracted
    medians: Array  # planes: those of the latest blocks, infinite where there is none yet
    levels: Array  # and their noise's root-mean-square
    nonfinite: Array  # one count
    scratch: Array


def make_conditioned(s: Settings) -> Conditioned:
    """Room for one thread."""
    raw = zeros(s.channels, 2, s.size)
    x = raw if s.channels == 1 or s.envelope else zeros(s.channels, 2, s.size)
    history, count = zeros(s.channels, 2, HISTORY), np.zeros(1, np.int64)
    return Conditioned(
        raw,
        x,
        np.zeros(s.channels),
        1.0,
        False,
        history,
        zeros(s.channels, HISTORY),
        count,
        zeros(SCRATCH),
    )


@inline
def _read(s: Settings, span: Span, origin: int, counted: range, out: Conditioned) -> float:
    """Fill ``out.raw`` from ``origin`` on. Returns a power that no sample exceeds.

    A stream shorter than a block is repeated, which keeps its statistics.
    """
    width, available = 1 + s.complex_input, span.end - origin
    if span.bits:  # only whole blocks come as integers
        gather_integers(span, (origin - span.start) * width, s.complex_input, out.raw[0], 0, s.size)
        return _FULL_SCALE
    if s.channels > 1 and s.complex_input and available >= s.size + LANES:
        summed = deinterleave(span.floats, (origin - span.start) * s.channels * 2, out.raw, s.size)
        if summed < LARGEST**2:
            return summed
    summed = 0.0
    for c in range(s.channels):
        x, at = out.raw[c], ((origin - span.start) * s.channels + c) * width
        energy = 0.0
        for n in range(0, s.size, available):
            stop = min(n + available, s.size)
            energy += gather(span.floats, at, s.channels * width, s.complex_input, x, n, stop)
        out.nonfinite[0] += scrub(x, s.size, energy, counted.start, counted.stop)
        summed += energy if energy < LARGEST**2 else energy_of(x, 0, s.size)
    return summed


@step
def _scale_up(raw: Array, size: int) -> float:
    """Multiply by a power of two until the block has some energy. Returns what undoes that."""
    unit = 1.0
    for _ in range(3):
        energy, unit = 0.0, unit * 2.0**-32
        for c in range(len(raw)):
            rescale(raw[c], raw[c], size, 2.0**32, 0j)
            energy += energy_of(raw[c], 0, size)
        if energy > _TINY:
            break
    return unit


@step
def _is_better(
    x: Array, size: int, own: complex, other: complex, is_complex: bool, scratch: Array
) -> bool:
    """Whether the samples rest at their ``own`` median rather than at another centre."""
    if mean_distance(x, size, own) >= tuning.BETTER_DC[0] * mean_distance(x, size, other):
        return False
    there = noise_power(x, size, other, is_complex, scratch)
    return noise_power(x, size, own, is_complex, scratch) <= tuning.BETTER_DC[1] * there


@step
def _long_run(
    x: Array, size: int, own: complex, medians: Array, slot: int, out: Conditioned
) -> complex:
    """Remember a block's median, and return the median of the latest ones."""
    medians[0, slot], medians[1, slot] = own.real * out.unit, own.imag * out.unit
    # A keyed payload pulls the median to one of its levels, which tells nothing of DC. And a tone
    # has so few samples near its centre that a median of some of them may lie anywhere.
    distance = mean_distance(x, size, 0j)
    is_keyed = 4 * squared(own) > distance**2 and not _is_better(
        x, size, own, 0j, True, out.scratch
    )
    if is_keyed or (64 * squared(own) > distance**2 and mean_distance(x, size, own) > distance):
        medians[0, slot] = medians[1, slot] = math.inf
    usual_median = complex(quantile(medians[0], 0.5), quantile(medians[1], 0.5))
    return usual_median * (1 / out.unit) if usual_median.real < math.inf else 0j


@step
def remove_dc(
    x: Array, size: int, own: complex, long_run: complex, is_complex: bool, scratch: Array
) -> tuple[float, bool]:
    """Subtract the long-run median, or the block's own if DC has moved, unless it is near 0.

    Returns the noise power, and whether anything was subtracted.
    """
    if is_complex and own.imag == 0:
        # Real samples often travel in a complex stream, and keep their own quantile.
        is_complex = False
        for n in range(0, size, LANES):
            is_complex |= count_less(0.0, load(x[1], n) * load(x[1], n)) > 0
    centre, noise = long_run, noise_power(x, size, long_run, is_complex, scratch)
    differs = squared(own - long_run) > tuning.CLEAR_DC / 2 * noise
    if differs and _is_better(x, size, own, long_run, is_complex, scratch):
        centre, noise = own, noise_power(x, size, own, is_complex, scratch)
    is_clear = squared(centre) > tuning.CLEAR_DC * noise
    if is_clear:
        rescale(x, x, size, 1.0, -centre)
    # A few samples in a block of silence are all there is to measure.
    noise = noise or energy_of(x, 0, size) / size
    return (noise if noise > 1e-34 else 0.0), is_clear


@step
def _steady(noise: float, unit: float, levels: Array, slot: int, is_complex: bool) -> float:
    """The long-run noise power, unless a block's own differs from it by more than chance."""
    levels[slot] = math.sqrt(noise) * unit if noise else math.inf
    steady = (usual(levels, tuning.LEVEL_RIPPLE**0.5) / unit) ** 2
    ratio = tuning.STEADY_LEVEL[int(is_complex)]
    return steady if steady / ratio < noise < steady * ratio else noise


@step
def _cut(x: Array, size: int, ceiling: float) -> None:
    for n in range(0, size, LANES):
        value = load(x, n)
        cut = value * (math.sqrt(ceiling) / root(power(value)))
        store(x, n, if_less(ceiling, power(value), cut, value))


@inline
def condition(
    s: Settings, span: Span, origin: int, counted: range, slot: int, r: Rotation, out: Conditioned
) -> None:
    """Read the block at ``origin``, counting the non-finite samples in a range of it."""
    most = _read(s, span, origin, counted, out)
    out.unit, out.lost_dc = 1.0, False
    if len(s.table):  # the paper's g takes samples as they are
        noise = max(noise_power(out.x[0], s.size, 0j, False, out.scratch), 1e-30)
        out.noise[0] = _steady(noise, 1.0, out.levels[0], slot, False)
        return
    if most < _TINY:
        out.unit, most = _scale_up(out.raw, s.size), math.inf
    rotates = s.channels > 1 and not s.envelope
    if rotates:
        decorrelate(out.raw, s.size, r, out.x)
    for c in range(s.channels):
        x, medians = out.x[c], out.medians[c]
        if rotates:  # eigenvectors change from block to block, and have no history
            medians[:] = math.inf
        own = median(x, s.size)
        long_run = _long_run(x, s.size, own, medians, slot, out)
        out.noise[c], lost_dc = remove_dc(x, s.size, own, long_run, s.complex_input, out.scratch)
        out.lost_dc |= lost_dc
        if not rotates:
            out.noise[c] = _steady(out.noise[c], out.unit, out.levels[c], slot, s.complex_input)
        if most > _RANGE * out.noise[c] > 0:
            _cut(x, s.size, _RANGE * out.noise[c])
