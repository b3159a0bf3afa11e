"""Finds the samples that are surely impulses, unless they are pulses of a signal.

A sample is *loud* if its power is far over the sustained level. Under a strong narrow signal an
impulse need not be loud, but it is a *spike*: the predictions from the sample before and from the
sample after both miss it, and in the same direction. At a keyed signal's edge, only one does.
"""

from typing import Any

from streamdet.compiled.jit import inline, step
from streamdet.compiled.vector import (
    LANES,
    conj,
    if_less,
    imag,
    less_bits,
    load,
    lowest_bit,
    maximum,
    minimum,
    power,
    real,
    splat,
    store,
    total,
)
from streamdet.repair.samples import (
    is_loud,
    level_near,
    loud_power,
    sample_at,
    set_sample,
    sustained_level,
)
from streamdet.repair.tuning import (
    CELL,
    MODEL_FLOOR,
    RINGING,
    SHARP,
    SPAN,
    TAIL,
    TAIL_SAMPLES,
    TRIM,
)
from streamdet.repair.workspace import END, LOST, START


@step
def find_outliers(w: Any) -> int:
    """Measure the block, and put the loud samples and the spikes in ``found``."""
    _measure(w)
    return list_outliers(w)


@step
def rings(w: Any, count: int) -> bool:
    """Whether the loud samples among those found come in runs more often than by chance."""
    loud = followers = 0
    for index in range(count):
        n = w.found[index]
        if is_loud(w, n) and w.powers[n] > w.spared[n // LANES]:
            loud += 1
            followers += is_loud(w, n - 1) or (not w.is_complex and is_loud(w, n - 2))
    chance = loud / (w.end - w.first) * (1 if w.is_complex else 2)
    return followers > loud * (RINGING + chance)


@step
def mark_impulses(w: Any, count: int, with_tails: bool) -> int:
    """Give a variance to each sample found that is not spared. Returns their number."""
    marked = 0
    for index in range(count):
        n = w.found[index]
        if w.powers[n] <= w.spared[n // LANES]:
            continue
        marked += 1
        if is_loud(w, n):
            _lose(w, n)
            if with_tails:
                _lose_tail(w, n, -1)
                _lose_tail(w, n, 1)
        elif not w.variances[n]:
            w.received[n] = w.targets[n] = sample_at(w.samples, n)
            w.variances[n] = w.spikes[n]
    return marked


@inline
def _measure(w: Any) -> None:
    """Fill in the powers, errors and spikes, and the levels."""
    x, powers, errors, spikes = w.samples, w.powers, w.errors, w.spikes
    end = START + w.cell_count * CELL
    for n in range(START, END, LANES):
        store(powers, n, power(load(x, n)))
    w.levels[end // SPAN :] = w.error_levels[end // SPAN :] = 0.0
    store(errors, end, splat(0.0))
    for start in range(START, end, SPAN):
        w.levels[start // SPAN] = sustained_level(powers, start, w.is_complex)
    for start in range(START, end, SPAN):
        # The correlation of neighbours, without the pairs that hold an outlier.
        limit = 2 * TRIM[int(w.is_complex)] * w.levels[start // SPAN]
        products, energy = splat(0j), splat(1e-37)
        for n in range(start, start + SPAN, LANES):
            pair = 0.5 * (load(powers, n) + load(powers, n - 1))
            products += if_less(pair, limit, load(x, n) * conj(load(x, n - 1)), 0j)
            energy += if_less(pair, limit, pair, 0.0)
        turn = splat(total(products) * (1 / total(energy)))
        for n in range(start, start + SPAN, LANES):
            forward = load(x, n) - turn * load(x, n - 1)
            backward = load(x, n) - conj(turn) * load(x, n + 1)
            store(errors, n, power(forward))
            agreed = real(forward) * real(backward) + imag(forward) * imag(backward)
            store(spikes, n, minimum(agreed, minimum(power(forward), power(backward))))
    for start in range(START, end, SPAN):
        floor = MODEL_FLOOR * w.levels[start // SPAN]
        w.error_levels[start // SPAN] = sustained_level(errors, start, w.is_complex) + floor


@step
def list_outliers(w: Any) -> int:
    """List them again from the same measurements, as after a change of ``least_level``."""
    sure, count, end = w.sure, 0, START + w.cell_count * CELL
    powers, errors, spikes = w.powers, w.errors, w.spikes
    for start in range(START, end, SPAN):
        loud = loud_power(w, start)
        spiky = sure * max(level_near(w.error_levels, start), w.least_level)
        bits = 0
        for offset in range(0, SPAN, LANES):
            n = start + offset
            slope = SHARP * maximum(load(errors, n - 1), load(errors, n + 2))
            outliers = less_bits(loud, load(powers, n))
            bits |= (outliers | less_bits(maximum(slope, spiky), load(spikes, n))) << offset
        while bits:
            w.found[count] = start + lowest_bit(bits)
            count += 1
            bits &= bits - 1
    return count


@inline
def _lose(w: Any, n: int) -> None:
    w.variances[n] = LOST
    set_sample(w.samples, n, 0j)


@step
def _lose_tail(w: Any, n: int, direction: int) -> None:
    """Give up what rings beside a loud sample, or interpolation would rebuild the impulse from it.

    A real oscillation passes through zero, so one quiet sample does not end it.
    """
    for _ in range(TAIL_SAMPLES):
        n += direction
        if not START <= n < END or w.variances[n] or is_loud(w, n):
            return
        limit = TAIL * max(level_near(w.levels, n), w.least_level)
        ahead = 0.0 if w.is_complex else w.powers[n + direction] / 2
        if max(w.powers[n], ahead) <= max(limit, w.spared[n // LANES]):
            return
        _lose(w, n)
