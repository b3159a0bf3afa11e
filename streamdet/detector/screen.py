"""The cheap test that every position gets: is its correlation large for its window's energy?

It passes a few positions in a million, well under the threshold, for ``verify`` to judge.
"""

from streamdet.detector.state import Bank, Plan, Shared, Work
from streamdet.dsp import fft
from streamdet.dsp.jit import step
from streamdet.dsp.vector import (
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
from streamdet.stream import Array

# A difference of cumulative float32 sums is uncertain by this share of the larger.
_ROUNDING = 5e-7


@step
def _normalise(
    output: Array, energy: Array, length: int, begin: int, end: int, out: Array
) -> tuple[float, float]:
    """|output|² over each window's energy. Returns the largest, and the ratio of their sums."""
    peak = powers = energies = splat(0.0)
    for n in range(begin, end, LANES):
        q = power(load(output, n))
        window = load(energy, n + length) * (1 + _ROUNDING) - load(energy, n) + 1e-3
        if end - n < LANES:
            q = if_less(lane_numbers(), end - n, q, 0.0)
            window = if_less(lane_numbers(), end - n, window, 1e-3)
        ratio = q / window
        store(out, n, ratio)
        peak = maximum(peak, ratio)
        powers += q
        energies += window
    return largest(peak), total(powers) / total(energies)


@step
def screen(
    plan: Plan, bank: Bank, work: Work, shared: Shared, index: int, begin: int, end: int, bar: float
) -> bool:
    """Correlate one row. If any position passes ``bar``, fill ``work.screen[0]`` and say so.

    The screen is 1 where a position is just worth verifying.
    """
    row, live = bank.rows[index], 0
    for c in range(len(work.noise)):
        live += work.noise[c] > 0
    level, bound = shared.screens[live], 0.0
    for c in range(len(work.noise)):
        work.scratch[c] = 0.0
        if work.noise[c] > 0:
            output = work.output[c]
            fft.correlate(
                work.spectrum[c], bank.responses[index], output, plan.size, shared.twiddles
            )
            peak, ratio = _normalise(output, work.energy[c], row.length, begin, end, work.screen[c])
            # Coloured noise raises the ratio, but no more than noise shaped like the template.
            colour = min(ratio * row.length / row.energy, row.length / row.freedom) + 1e-9
            work.scratch[c] = (1 + row.length / (level * colour)) / row.energy
            bound += peak * work.scratch[c]
    if not bound > bar:
        return False
    for n in range(begin, end, LANES):
        summed = splat(0.0)
        for c in range(len(work.noise)):
            summed += load(work.screen[c], n) * work.scratch[c]
        if plan.polarity:
            summed = if_less(0.0, real(load(work.output[0], n)) * plan.polarity, summed, 0.0)
        store(work.screen[0], n, if_less(lane_numbers(), end - n, summed, 0.0))
    return True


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
