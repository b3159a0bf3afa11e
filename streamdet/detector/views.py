"""The two nonlinearities through which the detector looks at a block.

K-FDA's g is the best for weak bursts, but to g a strong burst looks like a run of impulses. So
where a window holds as many outliers as the template has large samples, the block is looked at
again through a limiter set just above the level of those samples: linear for the burst, and
still a guard against impulses larger than it. Where ``packets`` can make the strong signals
linear within g's view, that one view is enough.
"""

from typing import Any

from numpy import uint64

from streamdet.compiled.jit import inline, step
from streamdet.compiled.vector import LANES
from streamdet.detector.bank import is_first
from streamdet.detector.packets import scale_packets
from streamdet.detector.state import Plan, Shared, Work
from streamdet.dsp import fft
from streamdet.dsp.planes import moments, rescale, squared
from streamdet.dsp.shaping import (
    STRETCH,
    count_outliers,
    cumulative_energy,
    limit,
    look_up,
    shape,
    tail_height,
)
from streamdet.stream import Array

_RUNG = 9.0  # the limiter's levels are this far apart in power
_RUNGS = 8
_HEADROOM = 2.25  # a ceiling is this many times its level
_SIGNIFICANT_MEAN = 5.0  # in variances of the mean
_EVEN = 0.5  # in an even view, no stretch has less than this share of the mean power
_RIPPLE = 1.3  # and noise alone lifts none above this many times the mean


@inline
def kfda_view(plan: Plan, work: Work, shared: Shared, rows: Array, upcoming: Array) -> bool:
    """Put the spectrum of each channel through g in ``work.spectrum``.

    Most blocks need no more, so the view itself is not kept: ``restore`` makes it again.
    Returns whether the block's outliers call for the limiter.
    """
    size, any_strong, is_tabulated = plan.size, False, len(shared.table) > 0
    for c in range(len(work.noise)):
        if work.noise[c] > 0:
            x, view, spectrum = work.clean[c], work.views[c], work.spectrum[c]
            counts, ahead = work.counts[c], upcoming[2 * size * c :]
            level, least, most = shape(
                x, range(size), work.noise[c], shared.curve, plan.outlier, spectrum, counts, ahead
            )
            _begin(view, level, False)
            view.even, view.boost = least > _EVEN * level, 1.0
            view.quietest = least * view.even
            strong = _mark_strong(rows, counts, work.ceilings, 0.0)
            if is_tabulated:
                look_up(x, size, shared.table, plan.table_low, plan.table_spacing, work.shaped[c])
                _adopt(work, c, size, moments(work.shaped[c], 0, size)[0] / size)
            elif strong:
                strong = _meet_strong(plan, work, shared.curve, rows, c, most)
            any_strong |= strong
            fft.forward(spectrum, size, shared.twiddles, ahead[size:])
            # A mean that chance does not explain is DC that the median has missed.
            mean = complex(spectrum[0, 0], spectrum[1, 0]) * (1 / size)
            if squared(mean) * size > _SIGNIFICANT_MEAN * level and not is_tabulated:
                view.mean, spectrum[0, 0], spectrum[1, 0] = mean, 0.0, 0.0
    return any_strong


@step
def _meet_strong(plan: Plan, work: Work, curve: Array, rows: Array, c: int, most: float) -> bool:
    """Adapt g's view of a channel to strong signals. Returns whether they need the limiter too.

    g makes them quiet, so ``most``, the power of the loudest stretch, tells that of the noise.
    """
    view, counts, spectrum = work.views[c], work.counts[c], work.spectrum[c]
    dense, shortest, longest = True, plan.size, 0
    for index in range(len(rows)):
        if is_first(rows, index):
            dense &= rows[index].dense
            shortest, longest = min(shortest, rows[index].length), max(longest, rows[index].length)
    # The limiter sees to a burst that is alone. Where a louder one overlaps it, only g can.
    view.even = not dense or counts[-1] <= shortest
    view.boost = max(most / (_RIPPLE * view.level), 1.0)
    x, outlier, left = work.clean[c], work.noise[c] * plan.outlier, work.counts_left
    if dense and scale_packets(x, counts, outlier, longest, tail_height(curve), spectrum, left):
        rescale(spectrum, work.shaped[c], plan.size, 1.0, 0j)
        _begin(view, view.level, True)
        view.scaled = True
        return _mark_strong(rows, left, work.ceilings, 0.0)
    return True


@step
def limiter_view(plan: Plan, work: Work, rows: Array, table: Array) -> None:
    """Put the spectrum of each channel through the limiter in ``work.spectrum``."""
    size, ceilings = plan.size, work.ceilings
    for c in range(len(work.noise)):
        if work.noise[c] > 0:
            x, counts, level = work.clean[c], work.counts[c], work.noise[c] * plan.outlier
            for v in range(size // LANES):
                ceilings[v] = _HEADROOM * level
            for _ in range(_RUNGS):
                level *= _RUNG
                if not _mark_strong(rows, counts, ceilings, _HEADROOM * level):
                    break
                count_outliers(x, size, level, counts)
            _adopt(work, c, size, limit(x, size, work.noise[c] ** -0.5, ceilings, work.shaped[c]))
            fft.forward(work.spectrum[c], size, table)


@inline
def _adopt(work: Work, c: int, size: int, level: float) -> None:
    """Take ``work.shaped[c]``, of this mean power, as the view, ready for its transform."""
    _begin(work.views[c], level, True)
    rescale(work.shaped[c], work.spectrum[c], size, 1.0, 0j)


@inline
def _begin(view: Any, level: float, whole: bool) -> None:
    """Describe a new view, of which nothing else is known yet."""
    view.level, view.whole, view.mean = level, whole, 0j
    view.even = view.scaled = False
    view.quietest, view.begin, view.end = 0.0, 0, 0
    view.moments[0] = 0.0


@step
def _mark_strong(rows: Array, counts: Array, ceilings: Array, ceiling: float) -> bool:
    """Raise the ceiling of every window that has enough outliers. Returns whether any has.

    A ceiling of 0 only asks.
    """
    vectors, found = len(counts) - 1, False
    for index in range(len(rows)):
        if not is_first(rows, index):
            continue
        row = rows[index]
        reach = min((row.length + 30) // LANES, vectors)
        # Whole vectors cover more than the window, and in dense noise that part has outliers too.
        extra = (reach * LANES - row.length) * row.large / row.length
        strong = row.strong + int(extra * min(counts[vectors] / (vectors * LANES), 0.5))
        if counts[vectors] < strong:
            continue
        ends, first, last = counts[reach:], vectors, -1
        for v in range(len(ends)):
            enough = ends[v] - counts[v] >= strong
            first, last = min(first, v if enough else vectors), max(last, v if enough else -1)
        found |= first <= last
        until = 0
        for v in range(first, last + reach if ceiling else 0):
            if v <= last and ends[uint64(v)] - counts[uint64(v)] >= strong:
                until = v + reach
            if v < until:
                ceilings[uint64(v)] = ceiling
    return found


@step
def restore(plan: Plan, work: Work, curve: Array, c: int, part: range) -> None:
    """Make sure that ``work.shaped[c]`` holds the view in whole stretches of the block."""
    view = work.views[c]
    if not view.whole:
        x, shaped, counts = work.clean[c], work.shaped[c], work.counts[c]
        shape(x, part, work.noise[c], curve, plan.outlier, shaped, counts, curve)
        view.whole = len(part) == plan.size


@inline
def restore_energy(plan: Plan, work: Work, curve: Array, c: int, begin: int, end: int) -> None:
    """Make sure of ``work.shaped[c]`` and its cumulative energy in a range of samples."""
    view = work.views[c]
    if begin < view.begin or end > view.end:
        if view.end:
            begin, end = min(begin, view.begin), max(end, view.end)
        view.begin, view.end = begin // STRETCH * STRETCH, -(-end // STRETCH) * STRETCH
        restore(plan, work, curve, c, range(view.begin, view.end))
        cumulative_energy(work.shaped[c], range(view.begin, view.end), work.energy[c])
