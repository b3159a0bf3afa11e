"""Subtracts impulses that ring, and so keeps the signal under them.

A receiver's filters give every impulse nearly the same shape. A few *shapes* U, the principal
components of the block's impulses, cover that and its shifts by a fraction of a sample. An impulse
is then U·c, and the best linear estimate of c is ``(Uᴴ Q U + C⁻¹)⁻¹ Uᴴ Q y``, where Q belongs to
the model of the signal and C holds the variances of c.
"""

import math
from typing import Any

from streamdet.compiled.jit import inline, step
from streamdet.compiled.vector import (
    LANES,
    conj,
    largest,
    load,
    maximum,
    power,
    splat,
    store,
    total,
)
from streamdet.dsp.planes import squared
from streamdet.repair.model import fit_cell, measure_cell, residuals
from streamdet.repair.samples import is_loud, level_near, sample_at
from streamdet.repair.tuning import (
    CELL,
    EXPLAINED,
    LEAST_EXAMPLES,
    MATCH_EXPLAINED,
    MATCHED,
    RING_LEAD,
    SHAPE_OVER_NOISE,
    SHAPES,
    SWEEPS,
)
from streamdet.repair.workspace import RING, START
from streamdet.stream import Array

_POWER_ITERATIONS = 4
_AT = LANES  # where a shape begins in its planes, after zeros for the model's filter


@step
def subtract_ringing(w: Any, peaks: int) -> int:
    """Subtract the impulses at ``w.peaks`` that fit. Returns how many are in ``w.events``."""
    shapes = _learn_shapes(w, peaks)
    if not shapes:
        return 0
    events = 0
    # An impulse close to a stronger one shows once that is gone.
    for _ in range(2):
        for index in range(peaks):
            if _dominates(w, w.peaks[index]) and _project(w, w.peaks[index], events, shapes):
                events += 1
    for sweep in range(SWEEPS if events else 0):
        for cell in range(w.cell_count):
            measure_cell(w, cell, 0.0)
        for cell in range(w.cell_count):
            start, variance = START + cell * CELL - RING_LEAD, fit_cell(w, cell)
            _weigh_shapes(w, shapes)
            for event in range(events):
                if start <= w.events[event] < start + CELL:
                    _improve(w, event, shapes, variance)
            if sweep < SWEEPS - 1:
                events = _search(w, start, events, shapes, variance)
    return events


@inline
def _search(w: Any, start: int, events: int, shapes: int, variance: float) -> int:
    """Add the impulses in a cell that are not loud, by the filter matched to the first shape."""
    matched, scores = w.windowed, w.errors
    store(matched, 0, residuals(w, w.shapes[0], _AT))
    store(matched, LANES, residuals(w, w.shapes[0], _AT + LANES))
    for n in range(start - LANES, start + CELL + LANES, LANES):
        even = odd = splat(0j)
        for tap in range(0, RING, 2):
            even += load(w.samples, n + tap) * complex(matched[0, tap], -matched[1, tap])
            odd += load(w.samples, n + tap + 1) * complex(matched[0, tap + 1], -matched[1, tap + 1])
        store(scores, n, power(even + odd))
    gram = w.gram[0, 0].real
    bar = MATCHED[int(w.is_complex)] * gram * variance
    for n in range(max(start, w.first), min(start + CELL, w.end - RING)):
        if scores[n] <= bar or scores[n] < largest(load(scores, n - LANES // 2)):
            continue
        peak = n + RING_LEAD
        if w.powers[peak] <= w.spared[peak // LANES] or events == len(w.events):
            continue
        # Where a burst fills only part of the cell, it excites the filter more than the model says.
        if scores[n] * w.lags[0, 0] <= bar * level_near(w.levels, peak):
            continue
        # An edge of the signal also excites the filter, but is not removed by subtracting a shape.
        left, shape = (
            (residuals(w, w.samples, n), residuals(w, w.samples, n + LANES)),
            _window(matched, 0),
        )
        amount, before = _dot(_window(w.shapes[0], _AT), left) * (1 / gram), _dot(left, left).real
        left = left[0] - shape[0] * amount, left[1] - shape[1] * amount
        plain = _dot(_window(w.shapes[0], _AT), _window(w.samples, n))
        is_quieter = squared(plain - amount) < squared(plain)
        if is_quieter and before - _dot(left, left).real > MATCH_EXPLAINED * (
            before - RING * variance
        ):
            w.events[events] = n
            for k in range(shapes):
                w.amounts[events, k] = 0
            w.amounts[events, 0] = amount
            _subtract(w, w.samples, n, 0, amount)
            _improve(w, events, shapes, variance)
            events += 1
    return events


@inline
def _window(planes: Array, start: int) -> tuple[Any, Any]:
    return load(planes, start), load(planes, start + LANES)


@inline
def _dot(a: Any, b: Any) -> complex:
    return total(conj(a[0]) * b[0] + conj(a[1]) * b[1])


@step
def _dominates(w: Any, n: int) -> bool:
    """Whether this is an impulse, the strongest in its window, and that lies within the stream."""
    start = n - RING_LEAD
    if start < w.first or start + RING > w.end or w.powers[n] <= w.spared[n // LANES]:
        return False
    early, late = _window(w.powers, start)
    return is_loud(w, n) and w.powers[n] >= largest(maximum(early, late))


@inline
def _learn_shapes(w: Any, peaks: int) -> int:
    """Find the principal components that stand out from the signal, by power iteration."""
    examples, strongest, most = 0, 0, 0.0
    for index in range(peaks):
        n = w.peaks[index]
        # Another impulse in the window would be learnt as part of the shape.
        crowded = False
        for other in range(max(index - 4, 0), min(index + 5, peaks)):
            distance = abs(w.peaks[other] - n)
            crowded |= RING_LEAD < distance < RING and _dominates(w, w.peaks[other])
        if _dominates(w, n) and not crowded:
            level = max(level_near(w.levels, n), w.least_level)
            early, late = _window(w.samples, n - RING_LEAD)
            store(w.examples[examples], 0, early * level**-0.5)
            store(w.examples[examples], LANES, late * level**-0.5)
            if w.powers[n] / level > most:
                strongest, most = examples, w.powers[n] / level
            examples += 1
    if examples < LEAST_EXAMPLES:
        return 0
    # The largest eigenvalue that white noise of unit power would give.
    noise = (math.sqrt(examples) + math.sqrt(RING)) ** 2
    for k in range(SHAPES):
        shape, eigenvalue = _window(w.examples[strongest], 0), 0.0
        for _ in range(_POWER_ITERATIONS):
            early = late = splat(0j)
            scale = 1 / math.sqrt(_dot(shape, shape).real + 1e-30)
            shape, eigenvalue = (shape[0] * scale, shape[1] * scale), 0.0
            for index in range(examples):
                example = _window(w.examples[index], 0)
                along = _dot(shape, example)
                eigenvalue += squared(along)
                early += example[0] * (along.conjugate() * (1 / most))
                late += example[1] * (along.conjugate() * (1 / most))
            store(w.shapes[k], _AT, shape[0])
            store(w.shapes[k], _AT + LANES, shape[1])
            shape = early, late
        if not eigenvalue > SHAPE_OVER_NOISE * noise:
            return k
        w.eigenvalues[k], left = eigenvalue, 0.0
        for index in range(examples):
            example = w.examples[index]
            _subtract(w, example, 0, k, _dot(_window(w.shapes[k], _AT), _window(example, 0)))
            energy = _dot(_window(example, 0), _window(example, 0)).real
            if energy > left:
                strongest, left = index, energy
    return SHAPES


@inline
def _subtract(w: Any, planes: Array, start: int, k: int, amount: complex) -> None:
    for n in range(0, RING, LANES):
        store(planes, start + n, load(planes, start + n) - load(w.shapes[k], _AT + n) * amount)


@inline
def _project(w: Any, n: int, event: int, shapes: int) -> bool:
    """A first estimate, which takes the signal for white. It is made only if it fits the peak."""
    start, amounts = n - RING_LEAD, w.amounts[event]
    left = sample_at(w.samples, n)
    for k in range(shapes):
        amounts[k] = _dot(_window(w.shapes[k], _AT), _window(w.samples, start))
        left -= amounts[k] * sample_at(w.shapes[k], _AT + RING_LEAD)
    if squared(left) > (1 - EXPLAINED) * w.powers[n] or event == len(w.events) - 1:
        return False
    w.events[event] = start
    for k in range(shapes):
        _subtract(w, w.samples, start, k, amounts[k])
    for at in range(start, start + RING, LANES):
        store(w.powers, at, power(load(w.samples, at)))
    return True


@inline
def _weigh_shapes(w: Any, shapes: int) -> None:
    """Put Uᴴ Q U in ``gram``."""
    for k in range(shapes):
        filtered = residuals(w, w.shapes[k], _AT), residuals(w, w.shapes[k], _AT + LANES)
        for i in range(shapes):
            w.gram[i, k] = _dot(_window(w.shapes[i], _AT), filtered)


@step
def _improve(w: Any, event: int, shapes: int, variance: float) -> None:
    """Move one impulse's amounts to their best estimate, given all the others."""
    start, amounts, system = w.events[event], w.amounts[event], w.system
    filtered = residuals(w, w.samples, start), residuals(w, w.samples, start + LANES)
    energy = variance
    for k in range(shapes):
        energy += squared(amounts[k])
    for i in range(shapes):
        trust = variance * w.eigenvalues[0] / (w.eigenvalues[i] * energy)
        for k in range(shapes):
            system[i, k] = w.gram[i, k] + (trust if i == k else 0.0)
        system[i, shapes] = _dot(_window(w.shapes[i], _AT), filtered) - trust * amounts[i]
    # Gauss-Jordan elimination. The matrix is positive definite, so it needs no pivoting.
    for k in range(shapes):
        for i in range(shapes):
            multiple = system[i, k] * (1 / system[k, k].real) if i != k else 0j
            for column in range(k, shapes + 1):
                system[i, column] -= multiple * system[k, column]
    for k in range(shapes):
        move = system[k, shapes] * (1 / system[k, k].real)
        amounts[k] += move
        _subtract(w, w.samples, start, k, move)
