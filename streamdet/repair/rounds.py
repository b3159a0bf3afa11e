"""Alternates between fitting the model, solving for the samples, and weighing each impulse.

A sample holds an impulse with probability ``density``, and then a Gaussian one of variance
``strength``. Both are learnt from the block. The linear estimate needs a plain variance for each
sample instead, so each is given the variance and the *target* that reproduce the mean and variance
which the sample has under that mixture, given all the others. This is expectation propagation.
"""

import math
from typing import Any

from streamdet.compiled.jit import inline, step
from streamdet.compiled.vector import LANES, less_bits, load, lowest_bit, maximum, power, store
from streamdet.dsp.planes import squared
from streamdet.repair.model import asymmetry_at, fit_cell, measure_cell, residuals
from streamdet.repair.samples import level_near, sample_at, set_sample, sustained_level
from streamdet.repair.solve import solve
from streamdet.repair.tuning import (
    CELL,
    DENSE,
    EDGE,
    EDGE_POWER,
    EDGE_SPREADS,
    FIRST_ORDER,
    HIGH_ORDER,
    LEAST_SHARE,
    LOCAL_EXCESS,
    LOW_ORDER,
    MOST_DENSITY,
    MOST_DOUBT,
    MOST_PER_SURE,
    SETTLED,
    SPAN,
    STRENGTH_SCALE,
)
from streamdet.repair.workspace import LOST, OVERLAP, START

# The columns of ``cells``: the expected number of impulses, the sum of their log powers, the
# power that the estimates lack beside true samples, and how far the last round moved them.
_IMPULSES, _LOG_POWER, _LACKING, _MOVED = range(4)


@step
def refine(w: Any, sure: int) -> None:
    """Repair the marked samples. If any are ``sure`` impulses, also find and repair weaker ones."""
    cells, everywhere = w.cells, True
    w.density, w.order = 0.0, FIRST_ORDER
    for cell in range(w.cell_count):
        cells[cell, _LACKING] = 0.0
    for turn in range(w.rounds):
        settled = SETTLED[int(w.order == HIGH_ORDER)]
        for cell in range(w.cell_count):
            if everywhere or cells[cell, _MOVED] > settled:
                measure_cell(w, cell, cells[cell, _LACKING])
        impulses = log_power = moved = 0.0
        for cell in range(w.cell_count):
            if everywhere or cells[cell, _MOVED] > settled:
                _round(w, cell)
            impulses += cells[cell, _IMPULSES]
            log_power += cells[cell, _LOG_POWER]
            moved += min(cells[cell, _MOVED], 4 * settled)
        if sure and impulses > 0:
            w.density = min(min(impulses, MOST_PER_SURE * sure) / (w.end - w.first), MOST_DENSITY)
            w.strength = STRENGTH_SCALE * math.exp(log_power / impulses)
        # Cells share their models, so while many of them move, none has settled.
        everywhere = turn == 0 or moved > settled * w.cell_count
        w.order = max(w.order, LOW_ORDER)
        if w.density > DENSE and w.order < HIGH_ORDER:
            w.order, everywhere = HIGH_ORDER, True


@inline
def _round(w: Any, cell: int) -> None:
    start, tally = START + cell * CELL, w.cells[cell]
    tally[_IMPULSES] = tally[_LOG_POWER] = tally[_MOVED] = 0.0
    if w.density == 0 and not _list_sites(w, start):
        return
    variance = fit_cell(w, cell)
    if w.density > 0:
        _add_sites(w, start, variance)
    count = _list_sites(w, start)
    tally[_MOVED] = solve(w, count, variance)
    lacking = 0.0
    for j in range(count):
        n, uncertainty = w.sites[j], w.inverse[j, 0].real
        if start <= n < start + CELL:
            chance, excess, moved = 1.0, max(w.powers[n], variance), 0.0
            if w.variances[n] != LOST and w.density > 0:
                chance, excess, moved = _reweigh(w, n, uncertainty, variance)
            lacking += min(uncertainty, 1.0)
            tally[_IMPULSES] += chance
            tally[_LOG_POWER] += chance * math.log(excess + 1e-37)
            tally[_MOVED] += moved
    tally[_LACKING] = variance * lacking / CELL


@inline
def _reweigh(w: Any, n: int, uncertainty: float, variance: float) -> tuple[float, float, float]:
    """Renew a site's variance and target, given the variance of its estimate over ``variance``.

    Returns the chance of an impulse, the squared residual, and how far the estimate is to move.
    """
    # Take the site's own observation out of the solution, to judge it by the others alone.
    trust, estimate = variance / w.variances[n], sample_at(w.samples, n)
    widening = 1 / (1 / uncertainty - trust)
    others = estimate + (estimate - w.targets[n]) * (trust * widening)
    residual = w.received[n] - others
    excess, spread = squared(residual), widening * w.error_levels[n // SPAN]
    chance, gain = _weigh(w, excess, spread)
    share = chance * gain
    wanted = w.received[n] - share * residual
    if share < LEAST_SHARE / 2:
        w.variances[n] = 0
        set_sample(w.samples, n, w.received[n])
    else:
        # The sample's variance under the mixture, as a share of its variance given only the others.
        doubt = max(share, min(share + share * (gain - share) * excess / spread, MOST_DOUBT))
        w.variances[n] = widening * variance * doubt / (1 - doubt)
        w.targets[n] = others + (wanted - others) * (1 / (1 - doubt))
    return chance, excess, squared(wanted - estimate) / spread


@step
def _weigh(w: Any, excess: float, spread: float) -> tuple[float, float]:
    """Judge a squared residual, whose variance without an impulse is ``spread``.

    Returns the chance of an impulse, and the share of the residual that one would account for.
    """
    # A residual beyond the usual strength shows that this impulse is a stronger one.
    ratio = max(w.strength, excess - spread) / spread
    gain = ratio / (1 + ratio)
    against = math.exp(-min(gain * excess / spread, 80.0)) * (1 + ratio)
    odds = (against if w.is_complex else math.sqrt(against)) * (1 - w.density) / w.density
    return 1 / (1 + odds), min(gain, 1 - 1e-6)


@inline
def _list_sites(w: Any, start: int) -> int:
    count, variances = 0, w.variances
    for base in range(start - OVERLAP, start + CELL + OVERLAP, 3 * LANES):
        bits = 0
        for offset in range(0, 3 * LANES, LANES):
            bits |= less_bits(0.0, load(variances, base + offset)) << offset
        while bits:
            w.sites[count] = base + lowest_bit(bits)
            count += 1
            bits &= bits - 1
    return count


@inline
def _add_sites(w: Any, start: int, variance: float) -> None:
    """Mark the samples whose residuals show an impulse.

    An impulse also disturbs the residuals beside it, so of neighbours only the largest is taken.
    """
    errors = w.errors
    for n in range(start - LANES, start + CELL + LANES, LANES):
        store(errors, n, power(residuals(w, w.samples, n)))
    # Under this many variances, no residual is worth weighing.
    bar = math.log(LEAST_SHARE * (1 - w.density) / w.density) * (1 if w.is_complex else 2)
    bar = max(bar + math.log(1 + w.strength / variance), 1.5)
    for base in range(start, start + CELL, SPAN):
        # Where a burst fills only part of the cell, its residuals exceed the model's.
        level = sustained_level(errors, base, w.is_complex) / LOCAL_EXCESS
        w.error_levels[base // SPAN] = spread = max(variance, level)
        bits = 0
        for offset in range(0, SPAN, LANES):
            n = base + offset
            beside = maximum(load(errors, n - 1), load(errors, n + 1))
            bits |= less_bits(maximum(beside, bar * spread), load(errors, n)) << offset
        while bits:
            n = base + lowest_bit(bits)
            bits &= bits - 1
            is_spared = w.powers[n] < w.spared[n // LANES]
            if w.variances[n] or is_spared or not w.first + w.order <= n < w.end - w.order:
                continue
            chance, gain = _weigh(w, errors[n], spread)
            share = chance * gain
            if share > LEAST_SHARE and not _is_edge(w, n, spread):
                w.received[n] = w.targets[n] = sample_at(w.samples, n)
                w.variances[n] = variance * share / (1 - share)


@inline
def _is_edge(w: Any, n: int, spread: float) -> bool:
    if w.powers[n] > EDGE_POWER * level_near(w.levels, n):
        return False
    return squared(asymmetry_at(w, n)) > max(EDGE * w.errors[n], EDGE_SPREADS * spread)
