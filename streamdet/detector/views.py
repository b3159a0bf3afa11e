"""The two nonlinearities through which the detector looks at a block.

K-FDA's g is the best for weak bursts, but to g a strong burst looks like a run of impulses. So
where a window holds as many outliers as the template has large samples, the block is looked at
again through a limiter set just above the level of those samples: linear for the burst, and
still a guard against impulses larger than it.
"""

import math

from streamdet.detector.state import Plan, Shared, Work
from streamdet.dsp import fft
from streamdet.dsp.jit import step
from streamdet.dsp.planes import squared
from streamdet.dsp.shaping import cumulative_energy, limit, look_up, shape
from streamdet.dsp.vector import LANES, count_less, load, power
from streamdet.stream import Array

_RUNG = 9.0  # the limiter's levels are this far apart in power
_RUNGS = 8
_HEADROOM = 1.5
_SIGNIFICANT_MEAN = 5.0  # in variances of the mean


@step
def _transform(plan: Plan, work: Work, c: int, mean: complex, table: Array) -> None:
    """Finish channel c's view. A mean that chance does not explain is DC, and is left out."""
    cumulative_energy(work.shaped[c], plan.size, work.energy[c])
    spectrum = work.spectrum[c]
    fft.forward(work.shaped[c], spectrum, plan.size, table)
    work.means[c] = 0j
    if squared(mean) * plan.size**2 > _SIGNIFICANT_MEAN * work.energy[c, plan.size]:
        work.means[c] = mean
        spectrum[0, 0] = spectrum[1, 0] = 0.0


@step
def kfda_view(plan: Plan, work: Work, shared: Shared) -> None:
    """Look through g."""
    for c in range(len(work.noise)):
        if work.noise[c] > 0:
            x, view = work.clean[c], work.shaped[c]
            mean = shape(
                x, plan.size, work.noise[c], shared.curve, plan.outlier, view, work.counts[c]
            )
            if len(shared.table):
                look_up(x, plan.size, shared.table, plan.table_low, plan.table_spacing, view)
                mean = 0j
            _transform(plan, work, c, mean, shared.twiddles)


@step
def _mark_strong(size: int, rows: Array, counts: Array, ceilings: Array, ceiling: float) -> bool:
    """Raise the ceiling of every window that has enough outliers. Returns whether any has."""
    vectors, found = size // LANES, False
    for index in range(len(rows)):
        if index and rows[index].template == rows[index - 1].template:
            continue
        reach, strong = min((rows[index].length + 30) // LANES, vectors), rows[index].strong
        if counts[vectors] < strong:
            continue
        most, ends = 0, counts[reach:]
        for v in range(vectors - reach + 1):
            most = max(most, ends[v] - counts[v])
        if most < strong:
            continue
        found, until = True, 0
        for v in range(vectors):
            if v + reach <= vectors and ends[v] - counts[v] >= strong:
                until = v + reach
            if v < until:
                ceilings[v] = ceiling
    return found


@step
def limiter_view(plan: Plan, work: Work, rows: Array, table: Array) -> bool:
    """Look through the limiter, if the counts from ``kfda_view`` call for it."""
    size, ceilings, needed = plan.size, work.ceilings, False
    for c in range(len(work.noise)):
        needed |= work.noise[c] > 0 and _mark_strong(size, rows, work.counts[c], ceilings, 0.0)
    for c in range(len(work.noise) if needed else 0):
        if work.noise[c] > 0:
            x, counts, level = work.clean[c], work.counts[c], work.noise[c] * plan.outlier
            for v in range(size // LANES):
                ceilings[v] = _HEADROOM * math.sqrt(level)
            for _ in range(_RUNGS):
                level *= _RUNG
                if not _mark_strong(size, rows, counts, ceilings, _HEADROOM * math.sqrt(level)):
                    break
                count = 0
                for v in range(size // LANES):
                    count += count_less(level, power(load(x, v * LANES)))
                    counts[v + 1] = count
            limit(x, size, work.noise[c] ** -0.5, ceilings, work.shaped[c])
            _transform(plan, work, c, 0j, table)
    return needed
