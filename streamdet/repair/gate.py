"""Decides whether a block is passed on as it is: if it has no impulses, or mostly crashes."""

from typing import Any

from streamdet.compiled.jit import inline, step
from streamdet.compiled.vector import (
    LANES,
    count_less,
    largest,
    less_bits,
    load,
    lowest_bit,
    maximum,
    power,
    splat,
    total,
)
from streamdet.repair.samples import (
    is_loud,
    level_near,
)
from streamdet.repair.tuning import (
    BUSY_SAMPLES,
    CLEAR_WIDTH,
    CRASH,
    CRASH_REACH,
    DOUBTFUL,
    FLAT,
    IN_CRASHES,
    MARGIN,
    NEARBY,
    OVER_CRASH,
    OVER_NEARBY,
    OVER_PULSE,
    SLOPE,
    SPAN,
    TAIL,
    TRIM,
)
from streamdet.repair.workspace import END, START
from streamdet.stream import Array


@step
def has_clear_impulse(w: Any, count: int) -> bool:
    """Whether any sample found, and not spared, is beyond doubt an impulse."""
    # At a block's ends, the beginning of a burst or of a pulse train cannot be told from one.
    first = w.first + MARGIN if w.first == START else w.first
    end = w.end - MARGIN if w.end == END else w.end
    clear = wide = highest_clear = highest_wide = 0.0
    for index in range(count):
        n = w.found[index]
        if not first <= n < end:
            continue
        peak = w.powers[n]
        is_single = max(w.powers[n - 1], w.powers[n + 1]) < FLAT * peak
        if is_loud(w, n):
            is_peak, width, raised = _shape_at(w, n)
            if not is_peak:
                continue
            if raised >= BUSY_SAMPLES or (width > CLEAR_WIDTH[int(w.is_complex)] and not is_single):
                wide, highest_wide = wide + 1, max(highest_wide, peak)
                continue
            size, nearby = peak, _highest_nearby(w.error_levels if is_single else w.levels, n)
        else:
            # At a span's border, the errors beside a spike come from another predictor. A pulse
            # well over its span's level has nothing to be predicted from, and starts as a spike.
            is_pulse = peak > TRIM[int(w.is_complex)] * w.levels[n // SPAN] and not is_single
            if is_pulse or not 0 < n % SPAN < SPAN - 2:
                continue
            size, nearby = w.spikes[n], _highest_nearby(w.error_levels, n)
        if peak <= w.spared[n // LANES]:
            continue
        if size > OVER_NEARBY * nearby:
            clear, highest_clear = clear + 1, max(highest_clear, peak)
        else:
            # One pulse of a keyed signal may stand apart from the others, but is no higher.
            clear += 1 / DOUBTFUL
    # Noise makes a few of a signal's pulses look narrow.
    return clear >= wide + 1 or highest_clear > OVER_PULSE * highest_wide


@step
def has_cut_crashes(w: Any) -> bool:
    """Whether the finished repair has mostly cut peaks out of long bursts of noise."""
    # Roughness is the power of the differences between neighbours, here summed by vector.
    x, rough, reach = w.samples, w.spikes, CRASH_REACH // LANES
    first, end = START // LANES, -(-w.end // LANES)
    for v in range(first, end):
        rough[v] = total(power(load(x, v * LANES) - load(x, v * LANES - 1)))
    repairs = in_crashes = crashes = 0
    for n in range(START, w.end, LANES):
        repairs += count_less(0.0, load(w.variances, n))
    last = end - reach - 2
    for base in range(first + reach + 2, last, LANES):
        sides = maximum(_mean_around(rough, base - reach, 2), _mean_around(rough, base + reach, 2))
        bits = less_bits(CRASH * sides, _mean_around(rough, base, 1))
        bits &= (1 << min(last - base, LANES)) - 1
        while bits:
            v = base + lowest_bit(bits)
            bits &= bits - 1
            crashes += 1
            left = (rough[v - 1] + rough[v] + rough[v + 1]) / (3 * LANES)
            if largest(load(w.powers, v * LANES)) < OVER_CRASH * left:
                in_crashes += count_less(0.0, load(w.variances, v * LANES))
    # Some impulses fall on a signal's short pulses by chance.
    return in_crashes > (IN_CRASHES + crashes / (end - first)) * repairs


@inline
def _mean_around(values: Array, first: int, reach: int) -> Any:
    """The means around each of a vector of places."""
    summed = splat(0.0)
    for k in range(first - reach, first + reach + 1):
        summed += load(values, k)
    return summed * (1 / (2 * reach + 1))


@inline
def _shape_at(w: Any, n: int) -> tuple[bool, float, int]:
    """Of the 32 samples around n: whether it is the peak, their width, and how many are raised."""
    peak, level = w.powers[n], max(level_near(w.levels, n), w.least_level)
    before, after = load(w.powers, n - LANES), load(w.powers, n)
    low = max(SLOPE * peak, TAIL * level)
    width = (total(before + after) - 2 * LANES * level) / peak
    raised = count_less(low, before) + count_less(low, after)
    return peak >= largest(maximum(before, after)), width, raised


@inline
def _highest_nearby(levels: Array, n: int) -> float:
    highest = 0.0
    for span in range(max(n - NEARBY, START) // SPAN, min(n + NEARBY, END) // SPAN + 1):
        highest = max(highest, levels[span])
    return highest
