"""The best linear unbiased estimate of the samples that impulses hit.

Let y be what was received, S the *sites* of the impulses, and V their variances on a diagonal.
The estimate x equals y elsewhere, and minimises ``xᴴ Q x + (y − x)ᴴ V⁻¹ (y − x)``. From any x it is
reached by the move ``(Q_SS + V⁻¹)⁻¹ · (V⁻¹ (y − x) − Q x)_S``. Sites further apart than the
model's order do not interact, so the matrix is banded, and diagonal where impulses are rare.

Everything here is in units of the residual's variance, so that Q has ones on its diagonal.
"""

from typing import Any

from streamdet.compiled.jit import inline, step
from streamdet.dsp.planes import squared
from streamdet.repair.model import residual_at
from streamdet.repair.samples import sample_at, set_sample
from streamdet.repair.workspace import LOST


@step
def solve(w: Any, count: int, variance: float) -> float:
    """Move the first ``count`` sites to their estimates. Returns the sum of the squared moves.

    It leaves the variance of each estimate in ``inverse[:, 0]``.
    """
    _factorise(w, count, variance)
    sites, reach, factor, moves, inverse = w.sites, w.reach, w.factor, w.moves, w.inverse
    moved, last = 0.0, count - 1
    for i in range(count - 1, -1, -1):
        while reach[last] > i:
            last -= 1
        move, diagonal = moves[i] * w.pivots[i], w.pivots[i]
        for j in range(i + 1, last + 1):
            move -= factor[j, j - i].conjugate() * moves[j]
            # Takahashi's recursion gives the band of the inverse from the factors.
            entry = 0j
            for k in range(i + 1, last + 1):
                known = inverse[j, j - k] if k <= j else inverse[k, k - j].conjugate()
                entry -= known * factor[k, k - i]
            inverse[j, j - i] = entry
            diagonal -= (entry.conjugate() * factor[j, j - i]).real
        moves[i], inverse[i, 0] = move, diagonal
        set_sample(w.samples, sites[i], sample_at(w.samples, sites[i]) + move)
        moved += squared(move)
    return moved / variance


@inline
def _factorise(w: Any, count: int, variance: float) -> None:
    """Write the matrix as L·D·Lᴴ, and put L⁻¹ times the right-hand side in ``moves``."""
    sites, factor, pivots, moves = w.sites, w.factor, w.pivots, w.moves
    first = 0
    for j in range(count):
        n = sites[j]
        while n - sites[first] > w.order:
            first += 1
        w.reach[j] = first
        pivot, side = 1.0, -residual_at(w, n)
        if w.variances[n] != LOST:
            trust = variance / w.variances[n]
            pivot += trust
            side += trust * (w.targets[n] - sample_at(w.samples, n))
        scaled = w.inverse[j]  # this row of L·D; the inverse is not needed yet
        for i in range(first, j):
            entry = w.precision[n - sites[i]]
            for k in range(first, i):
                entry -= scaled[j - k] * factor[i, i - k].conjugate()
            scaled[j - i], factor[j, j - i] = entry, entry * pivots[i]
            pivot -= squared(entry) * pivots[i]
            side -= factor[j, j - i] * moves[i]
        pivots[j], moves[j] = 1 / pivot, side
