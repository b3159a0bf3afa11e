"""Stage 3: K-FDA's g, the one defence against impulses, and the shaped block's spectrum.

To g a strong burst is a run of impulses, which it would all but erase. So where a window holds
about as many outliers as the template has large samples, they are raised enough for such a burst
to pass the screen. The decision then looks at the samples themselves.
"""

import math
from typing import Any

import numpy as np
from numpy import uint64

from streamdet.compiled.address import Record
from streamdet.compiled.jit import inline, step
from streamdet.compiled.vector import (
    LANES,
    count_less,
    guess_inverse_root,
    if_less,
    join,
    less_bits,
    load,
    maximum,
    minimum,
    power,
    root,
    rough_log2,
    splat,
    store,
    total,
    zeros,
)
from streamdet.detector import tuning
from streamdet.detector.plan.plan import HISTORY
from streamdet.detector.rule import strong_share
from streamdet.detector.stages.condition import Conditioned, remove_dc
from streamdet.detector.stages.settings import Settings
from streamdet.dsp import fft
from streamdet.dsp.level import median, quantile, usual
from streamdet.dsp.planes import energy_of, rescale, squared
from streamdet.dsp.shaping import STRETCH, look_up, shape
from streamdet.dsp.whitening import convolve
from streamdet.stream import Array

CHANNEL = np.dtype(
    [
        ("noise", np.float64),  # the power of the samples' noise; 0 for a dead channel
        ("power", np.float64),  # of g's output, where nothing is raised
        ("mean", np.complex128),  # and its mean there
        ("offset", np.complex128),  # the part of that which is DC, and is taken off
        ("outliers", np.float64),  # their share of the samples, where there are fewest
        ("calm", np.float64),  # the share of the shaped block's energy where nothing is raised
        ("level", np.float64),  # the power of the whole shaped block
    ],
    align=True,
)


class Shaped(Record):
    """The first axis of most arrays is the channel."""

    x: Array  # the samples that were shaped
    spectrum: Array
    channels: Array  # of CHANNEL
    stretches: Array  # the energy in each STRETCH samples
    quiet: float  # the long-run noise power over this block's
    means: Array  # planes: those of the latest blocks, infinite where there is none yet
    levels: Array  # and their noise's root-mean-square
    counts: Array  # cumulative outliers, by vector
    lifts: Array  # by vector: how far its outliers are raised, or 0
    magnitudes: Array  # room for an envelope


def make_shaped(s: Settings) -> Shaped:
    """Room for one thread."""
    live, vectors = 1 if s.envelope else s.channels, s.size // LANES
    spectrum, magnitudes = zeros(live, 2, s.size), zeros(1, 2, s.size * s.envelope)
    blocks = spectrum, np.zeros(live, CHANNEL), zeros(live, s.size // STRETCH), 1.0
    room = np.zeros(vectors + 1, np.int32), zeros(vectors), magnitudes
    return Shaped(magnitudes, *blocks, zeros(2, HISTORY), zeros(HISTORY), *room)


@inline
def is_raised(channel: Any) -> bool:
    """Whether any of a shaped channel's outliers were raised, as those of a strong burst."""
    return bool(channel.calm < 1 - 1e-6)


@inline
def _fewest_outliers(counts: Array) -> float:
    """Their share in the sixteenth of the block that has least."""
    vectors, fewest = (len(counts) - 1) // 16, counts[-1]
    for v in range(0, 16 * vectors, vectors):
        fewest = min(fewest, counts[uint64(v + vectors)] - counts[uint64(v)])
    return fewest / (vectors * LANES)


@step
def _mark_strong(waveforms: Array, counts: Array, lifts: Array) -> bool:
    """Give a lift to every window that has enough outliers. Returns whether any has."""
    vectors, found = len(counts) - 1, False
    for w in waveforms:
        if counts[vectors] < tuning.STRONG_SHARE * w.large:
            continue
        reach = (w.length + 30) // LANES
        strong = math.ceil(strong_share(_fewest_outliers(counts)) * w.large)
        ends, first, last = counts[reach:], vectors, -1
        for v in range(len(ends)):
            enough = ends[v] - counts[v] >= strong
            first, last = min(first, v if enough else vectors), max(last, v if enough else -1)
        if first <= last and not found:
            lifts[:], found = 0.0, True
        until = 0
        for v in range(first, last + reach):
            if v <= last and ends[uint64(v)] - counts[uint64(v)] >= strong:
                until = v + reach
            if v < until:
                lifts[uint64(v)] = max(lifts[uint64(v)], w.lift)
    return found


@step
def _marked(y: Array, lifts: Array, vectors: int) -> tuple[int, float]:
    """How many samples the marked vectors have, and their energy."""
    count, energy = 0, splat(0.0)
    for v in range(vectors):
        if lifts[uint64(v)] > 0:
            count, energy = count + LANES, energy + power(load(y, v * LANES))
    return count, total(energy)


@step
def _raise(
    x: Array, outlier: float, usual: float, contrast: float, y: Array, out: Shaped
) -> complex:
    """Raise the outliers in each run of marked vectors, from g's usual power. Returns their sum."""
    lifts, vectors, summed, begin = out.lifts, len(out.counts) - 1, splat(0j), 0
    while begin < vectors:
        end, logs, magnitudes = begin, splat(0.0), splat(0.0)
        while end < vectors and lifts[uint64(end)] > 0:
            q = power(load(x, end * LANES))
            logs += if_less(outlier, q, rough_log2(q), 0.0)
            magnitudes += if_less(outlier, q, q * guess_inverse_root(q), 0.0)
            end += 1
        if end > begin:
            # Impulses hardly move the geometric mean, but a clean pulse's tails pull it far down.
            count = out.counts[end] - out.counts[begin]
            least = tuning.CONTRAST[0] * (total(magnitudes) / count) ** 2
            typical = max(2 ** (total(logs) / count), least)
            lift = height = 0.0
            for v in range(begin, end):
                if lifts[uint64(v)] != lift:
                    lift = lifts[uint64(v)]
                    height = math.sqrt(lift * usual)
                value = load(x, v * LANES)
                q = power(value)
                gain = (
                    guess_inverse_root(minimum(maximum(q * 0.5, typical), q * (1 / contrast)))
                    * height
                )
                shaped, value = load(y, v * LANES), value * if_less(outlier, q, gain, 0.0)
                value = if_less(power(shaped), power(value), value, shaped)
                store(y, v * LANES, value)
                summed += value
        begin = end + 1
    return total(summed)


@inline
def _any_marked(lifts: Array, stretch: int) -> bool:
    vectors = STRETCH // LANES
    return less_bits(0.0, load(lifts, stretch * vectors)) & ((1 << vectors) - 1) != 0


@inline
def _sum(values: Array, count: int) -> float:
    summed = splat(0.0)
    for k in range(0, count, LANES):
        summed += load(values, k)
    return total(summed)


@step
def shape_channel(
    s: Settings, x: Array, noise: float, is_iq: bool, c: int, upcoming: Array, out: Shaped
) -> None:
    """Fill in one channel's spectrum, stretches and record, all but its offset."""
    size, y, stretches, channel = s.size, out.spectrum[c], out.stretches[c], out.channels[c]
    curve = s.curves[int(is_iq)]
    shape(x, size, noise, curve, tuning.OUTLIER, y, out.counts, stretches, upcoming)
    channel.outliers = _fewest_outliers(out.counts)
    energy, raised, hidden, summed = _sum(stretches, size // STRETCH), 0, 0.0, 0j
    if len(s.table):
        look_up(x, size, s.table, s.table_low, s.table_spacing, y)
        rescale(y, y, size, math.sqrt(energy / (energy_of(y, 0, size) + 1e-30)), 0j)
    elif _mark_strong(s.waveforms, out.counts, out.lifts):
        raised, hidden = _marked(y, out.lifts, size // LANES)
    has_room = 8 * raised <= 7 * size
    outside = (energy - hidden) / (size - raised) if has_room else energy / size
    channel.power = max(outside, tuning.LEAST_POWER)
    if raised:
        contrast = tuning.CONTRAST[int(is_iq)]
        summed = _raise(x, tuning.OUTLIER * noise, channel.power, contrast, y, out)
    for k in range(size // STRETCH if raised or len(s.table) else 0):
        if len(s.table) or _any_marked(out.lifts, k):
            powers = splat(0.0)
            for n in range(k * STRETCH, (k + 1) * STRETCH, LANES):
                powers += power(load(y, n))
            stretches[k] = total(powers)
    channel.level = _sum(stretches, size // STRETCH) / size + 1e-9
    channel.calm = max((energy - hidden) / (channel.level * size), 1e-9)
    fft.forward_fetching(y, size, s.twiddles, upcoming[size:])
    channel.mean = (complex(y[0, 0], y[1, 0]) - summed) * (has_room / max(size - raised, 1))


@inline
def _agreed(means: Array, own: float) -> float:
    """As much of a block's mean as three quarters of the latest blocks share."""
    vector = load(means, 0)
    count = count_less(vector, math.inf)
    agreeing = count_less(0.0, if_less(vector, math.inf, vector * own, 0.0))
    if 4 * agreeing < 3 * (count - 1):  # as in nearly every block without DC
        return 0.0
    if own > 0:
        return min(max(quantile(means, 0.25), 0.0), own)
    return max(min(quantile(means, 0.75), 0.0), own)


@step
def finish(s: Settings, block: Conditioned, quietest: int, slot: int, out: Shaped) -> None:
    """Take DC that the median has missed off each spectrum, and look up the long-run noise."""
    least, lost_dc = math.inf, block.lost_dc or s.envelope
    for c in range(len(out.channels)):
        channel = out.channels[c]
        if channel.noise > 0:
            least, channel.offset = min(least, channel.noise), channel.mean * (not len(s.table))
            if s.channels == 1:
                # A mean that only this block has is a weak on-off signal's carrier.
                unit = math.sqrt(channel.power)
                own = channel.offset * ((not lost_dc) / unit)
                out.means[0, slot], out.means[1, slot] = own.real, own.imag
                if not lost_dc:
                    agreed = _agreed(out.means[0], own.real), _agreed(out.means[1], own.imag)
                    channel.offset = complex(agreed[0], agreed[1]) * unit
            out.spectrum[c, 0, 0] -= channel.offset.real * s.size
            out.spectrum[c, 1, 0] -= channel.offset.imag * s.size
            channel.level = max(channel.level - squared(channel.offset), channel.level / 2)
    unfiltered = block.noise[quietest] if s.whitens and not s.envelope else least
    out.levels[slot] = math.sqrt(unfiltered) * block.unit if least < math.inf else math.inf
    out.quiet = (usual(out.levels, tuning.LEVEL_RIPPLE**0.5) / block.unit) ** 2 / least


@step
def take_envelope(
    s: Settings, x: Array, noises: Array, upcoming: Array, scratch: Array, out: Shaped
) -> float:
    """Put the magnitude over all channels, less its median, in ``out.magnitudes``.

    A channel filter would smear impulses, so g comes before it. Returns the noise power.
    """
    size, y, magnitudes = s.size, out.spectrum[0], out.magnitudes[0]
    for c in range(s.channels):
        source, noise = x[c], noises[c]
        if s.margin and noise > 0:
            curve, stretches = s.curves[int(s.complex_input)], out.stretches[0]
            shape(source, size, noise, curve, tuning.OUTLIER, y, out.counts, stretches, upcoming)
            any_strong = _mark_strong(s.waveforms, out.counts, out.lifts)
            for n in range(0, size, LANES):
                is_strong = any_strong and out.lifts[n >> 4] > 0
                store(y, n, load(source, n) if is_strong else load(y, n) * math.sqrt(noise))
            convolve(y, s.channel_responses[0], size, s.twiddles)
            source = y
        for n in range(0, size, LANES):
            summed = (
                power(load(source, n)) + load(magnitudes[0], n) if c else power(load(source, n))
            )
            store(magnitudes, n, join(root(summed) if c == s.channels - 1 else summed, 0.0))
    centre = median(magnitudes, size)
    return remove_dc(magnitudes, size, centre, centre, False, scratch)[0]
