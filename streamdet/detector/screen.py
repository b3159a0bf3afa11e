"""The cheap tests that come before ``verify``. Each is scaled so that 1 just passes.

``glance`` compares a row's highest output with its mean, and clears nearly every block of noise.
``screen`` then compares each position's output with the energy in its own window.
"""

import math
from typing import Any

from streamdet.compiled.jit import inline, step
from streamdet.compiled.vector import (
    LANES,
    count_less,
    if_less,
    lane_numbers,
    largest,
    load,
    maximum,
    power,
    real,
    splat,
    store,
    total,
)
from streamdet.detector.state import Bank, Plan, Shared, Work
from streamdet.detector.views import restore_energy
from streamdet.dsp import fft
from streamdet.dsp.planes import first
from streamdet.stream import Array

# A difference of cumulative float32 sums is uncertain by this share of the larger.
_ROUNDING = 5e-7
_WORTH_NARROWING = 512  # a window of several stretches is no quieter than the quietest of them


@step
def _peak_and_mean(output: Array, begin: int, end: int) -> tuple[float, float]:
    peak = summed = splat(0.0)
    whole = end - (end - begin) % (2 * LANES)
    for n in range(begin, whole, 2 * LANES):
        p, q = power(load(output, n)), power(load(output, n + LANES))
        peak, summed = maximum(peak, maximum(p, q)), summed + (p + q)
    for n in range(whole, end, LANES):
        q = power(first(end - n, load(output, n)))
        peak, summed = maximum(peak, q), summed + q
    return largest(peak), total(summed) / (end - begin)


@step
def _add_powers(
    output: Array, weight: float, earlier: bool, positions: range, sums: Array
) -> float:
    """Add one channel's weighted powers to the ``earlier`` ones. Returns the highest sum."""
    peak = splat(0.0)
    for n in range(positions.start, positions.stop, LANES):
        value = if_less(lane_numbers(), positions.stop - n, power(load(output, n)) * weight, 0.0)
        value = value + load(sums, n) if earlier else value
        store(sums, n, value)
        peak = maximum(peak, value)
    return largest(peak)


@inline
def _level(work: Work, shared: Shared) -> float:
    live = 0
    for c in range(len(work.noise)):
        live += work.noise[c] > 0
    return shared.screens[live]


@inline
def energy_between(before: Any, after: Any) -> Any:
    """The difference of two cumulative energies, as large as rounding leaves it possible."""
    return after * (1 + _ROUNDING) - before + 1e-3


@inline
def _colour(row: Any, gain: float) -> float:
    """How much coloured noise raises the output: at most as noise shaped like the template does.

    ``gain`` is the output's power over the view's and the template's energy.
    """
    return min(gain, row.length / row.freedom) + 1e-9


@inline
def screen_weight(row: Any, energy: float, gain: float, level: float) -> float:
    """What makes a screen of an output's power over its window's energy.

    ``energy`` is the template's, and ``gain`` the output's power over the view's.
    """
    return (1 + row.length / (level * _colour(row, gain / energy))) / energy


@inline
def view_power(energy: Array, positions: range, length: int) -> float:
    """The mean power of the samples in the windows at these positions."""
    samples = len(positions) + length - 1
    return (energy[positions.start + samples] - energy[positions.start] + 1e-3) / samples


@inline
def glance(
    plan: Plan, bank: Bank, work: Work, shared: Shared, index: int, positions: range
) -> float:
    """Correlate one row into ``work.output``, and return the promise of its highest output.

    That takes every window to be like the whole view. For an uneven view it is infinite.
    """
    row, level = bank.rows[index], _level(work, shared)
    promise, even, earlier = 0.0, True, False
    for c in range(len(work.noise)):
        if work.noise[c] > 0:
            view, output = work.views[c], work.output[c]
            fft.correlate(
                work.spectrum[c], bank.responses[index], output, plan.size, shared.twiddles
            )
            peak, view.output_power = _peak_and_mean(output, positions.start, positions.stop)
            view.output_moments[0] = 0.0
            colour = _colour(row, view.output_power / (view.level * row.energy))
            needed = min(level * colour, row.length / 2)
            weight = 1 / (needed * view.level * view.boost * row.energy + 1e-30)
            if len(work.noise) == 1:
                promise = peak * weight
            else:
                promise = _add_powers(output, weight, earlier, positions, work.screen)
            even, earlier = even and view.even, True
    return promise if even else math.inf


@inline
def _generous_weight(plan: Plan, row: Any, view: Any, positions: range, level: float) -> float:
    """The most that ``screen_weight`` can be: as if all the view's energy lay in the windows."""
    most = view.level * plan.size / (len(positions) + row.length - 1)
    return screen_weight(row, row.energy, view.output_power / most, level)


@inline
def narrow(plan: Plan, row: Any, work: Work, shared: Shared, positions: range) -> range:
    """The positions from the first to the last that would pass in the quietest window there is.

    It spares a long template most of the screen. Where it cannot tell, it returns them all.
    """
    level, earlier = _level(work, shared), False
    for c in range(len(work.noise)):
        if work.noise[c] > 0:
            view = work.views[c]
            if row.length < _WORTH_NARROWING or not view.quietest:
                return positions
            weight = _generous_weight(plan, row, view, positions, level)
            weight /= view.quietest * row.length
            _add_powers(work.output[c], weight, earlier, positions, work.screen)
            earlier = True
    begin, end = positions.stop, positions.start
    for n in range(positions.start, positions.stop, LANES):
        if count_less(1.0, load(work.screen, n)):
            begin, end = min(begin, n), min(n + LANES, positions.stop)
    return range(begin, end) if begin < end else positions


@step
def screen(
    plan: Plan, row: Any, work: Work, shared: Shared, positions: range, part: range
) -> float:
    """Fill ``work.screen`` in a part of the positions just glanced at, and return its peak."""
    level, values = _level(work, shared), work.screen
    length, end, peak, earlier = row.length, part.stop, splat(0.0), False
    for c in range(len(work.noise)):
        if work.noise[c] > 0:
            restore_energy(plan, work, shared.curve, c, part.start, end + length - 1)
            output, energy, view = work.output[c], work.energy[c], work.views[c]
            if len(part) < len(positions):
                weight = _generous_weight(plan, row, view, positions, level)
            else:
                gain = view.output_power / view_power(energy, positions, length)
                weight = screen_weight(row, row.energy, gain, level)
            for n in range(part.start, end, LANES):
                value = load(output, n)
                window = energy_between(load(energy, n), load(energy, n + length))
                ratio = power(value) * weight / window
                if earlier:
                    ratio += load(values, n)
                if plan.polarity:
                    ratio = if_less(0.0, real(value) * plan.polarity, ratio, 0.0)
                if end - n < LANES:
                    ratio = if_less(lane_numbers(), end - n, ratio, 0.0)
                store(values, n, ratio)
                peak = maximum(peak, ratio)
            earlier = True
    return largest(peak)


@step
def next_peak(values: Array, n: int, end: int, radius: int, bar: float) -> int:
    """The next position from n that passes the bar and tops the next ``radius``, or ``end``."""
    while n < end and count_less(bar, load(values, n)) == 0:
        n += LANES
    while n < end and not values[n] > bar:
        n += 1
    ahead = n + 1
    while ahead < min(n + radius + 1, end):
        stop = min(ahead + LANES, n + radius + 1, end)
        if count_less(values[n], load(values, ahead)):
            for other in range(ahead, stop):
                n = other if values[other] > values[n] else n
        ahead = stop
    return min(n, end)
