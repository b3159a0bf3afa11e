"""The two nonlinearities through which the detector looks at a block.

K-FDA's g is the best for weak bursts, but to g a strong burst looks like a run of impulses. So
where a window holds as many outliers as the template has large samples, the block is looked at
again through a limiter set just above the level of those samples: linear for the burst, and
still a guard against impulses larger than it.
"""

import math

from streamdet.detector.state import Plan, Shared, Work
from streamdet.dsp import fft
from streamdet.dsp.jit import inline, step
from streamdet.dsp.planes import rescale, squared
from streamdet.dsp.shaping import cumulative_energy, limit, look_up, shape
from streamdet.dsp.vector import LANES, count_less, load, power
from streamdet.stream import Array

_RUNG = 9.0  # the limiter's levels are this far apart in power
_RUNGS = 8
_HEADROOM = 1.5
_SIGNIFICANT_MEAN = 5.0  # in variances of the mean
_EVEN = 0.5  # in an even view, no stretch has less than this share of the mean power
_RIPPLE = 1.3  # and noise alone lifts none above this many times the mean


@inline
def kfda_view(plan: Plan, work: Work, shared: Shared, rows: Array, upcoming: Array) -> bool:
    """Put the spectrum of each channel through g in ``work.spectrum``.

    Most blocks need no more, so the view itself is not kept: ``keep_view`` makes it again.
    Returns whether the block's outliers call for the limiter.
    """
    size, any_strong = plan.size, False
    for c in range(len(work.noise)):
        if work.noise[c] > 0:
            x, view, spectrum, counts = (
                work.clean[c],
                work.views[c],
                work.spectrum[c],
                work.counts[c],
            )
            ahead = upcoming[2 * size * c :]
            mean, level, least, most = shape(
                x, size, work.noise[c], shared.curve, plan.outlier, spectrum, counts, ahead
            )
            strong = _mark_strong(rows, counts, work.ceilings, 0.0)
            any_strong |= strong
            # g makes a strong burst quiet. The limiter will see to it, so only the rest matters.
            view.kept, view.even = False, strong or least > _EVEN * level
            view.level, view.boost = level, max(most / (_RIPPLE * level), 1.0) if strong else 1.0
            # A mean that chance does not explain is DC that the median has missed.
            view.mean = mean if squared(mean) * size > _SIGNIFICANT_MEAN * level else 0j
            if len(shared.table):
                look_up(x, size, shared.table, plan.table_low, plan.table_spacing, work.shaped[c])
                _adopt(size, work, c)
            fft.forward(spectrum, size, shared.twiddles)
            if view.mean:
                spectrum[0, 0] = spectrum[1, 0] = 0.0
    return any_strong


@step
def keep_view(plan: Plan, work: Work, curve: Array, c: int) -> None:
    """Make sure of ``work.shaped[c]`` and its cumulative energy."""
    if not work.views[c].kept:
        x, shaped, counts = work.clean[c], work.shaped[c], work.counts[c]
        shape(x, plan.size, work.noise[c], curve, plan.outlier, shaped, counts, curve)
        cumulative_energy(shaped, plan.size, work.energy[c])
        work.views[c].kept = True


@inline
def _adopt(size: int, work: Work, c: int) -> None:
    """Take ``work.shaped[c]`` as the view, ready for its transform."""
    view = work.views[c]
    view.kept, view.even, view.mean = True, False, 0j
    cumulative_energy(work.shaped[c], size, work.energy[c])
    rescale(work.shaped[c], work.spectrum[c], size, 1.0, 0j)


@step
def _mark_strong(rows: Array, counts: Array, ceilings: Array, ceiling: float) -> bool:
    """Raise the ceiling of every window that has enough outliers. Returns whether any has."""
    vectors, found = len(counts) - 1, False
    for index in range(len(rows)):
        if index and rows[index].template == rows[index - 1].template:
            continue
        row = rows[index]
        reach = min((row.length + 30) // LANES, vectors)
        # Whole vectors cover more than the window, and in dense noise that part has outliers too.
        extra = (reach * LANES - row.length) * row.large / row.length
        strong = row.strong + int(extra * min(counts[vectors] / (vectors * LANES), 0.5))
        if counts[vectors] < strong:
            continue
        most, ends = 0, counts[reach:]
        for v in range(len(ends)):
            most = max(most, ends[v] - counts[v])
        until = 0
        for v in range(vectors if most >= strong else 0):
            until = v + reach if v < len(ends) and ends[v] - counts[v] >= strong else until
            ceilings[v] = ceiling if v < until else ceilings[v]
        found |= most >= strong
    return found


@step
def limiter_view(plan: Plan, work: Work, rows: Array, table: Array) -> None:
    """Put the spectrum of each channel through the limiter in ``work.spectrum``."""
    size, ceilings = plan.size, work.ceilings
    for c in range(len(work.noise)):
        if work.noise[c] > 0:
            x, counts, level = work.clean[c], work.counts[c], work.noise[c] * plan.outlier
            for v in range(size // LANES):
                ceilings[v] = _HEADROOM * math.sqrt(level)
            for _ in range(_RUNGS):
                level *= _RUNG
                if not _mark_strong(rows, counts, ceilings, _HEADROOM * math.sqrt(level)):
                    break
                count = 0
                for v in range(size // LANES):
                    count += count_less(level, power(load(x, v * LANES)))
                    counts[v + 1] = count
            limit(x, size, work.noise[c] ** -0.5, ceilings, work.shaped[c])
            _adopt(size, work, c)
            fft.forward(work.spectrum[c], size, table)
