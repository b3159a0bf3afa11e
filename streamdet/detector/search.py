"""Finds the detections of one block: screens each row, verifies its peaks and keeps the best."""

import math

from streamdet.compiled.jit import inline, step
from streamdet.detector import verify
from streamdet.detector.bank import tune, tune_for_fitting
from streamdet.detector.estimate import estimate
from streamdet.detector.probes import Survey
from streamdet.detector.screen import glance, narrow, next_peak, screen
from streamdet.detector.state import GAINS, MATCH, NUMBER, SAMPLE, SCORE, Bank, Plan, Shared, Work
from streamdet.detector.survey import run_survey
from streamdet.stream import Array


@inline
def search(
    plan: Plan,
    bank: Bank,
    work: Work,
    shared: Shared,
    survey: Survey,
    owned: range,
    available: int,
    limited: bool,
) -> bool:
    """Search every row in the current view. Returns whether ``work.cells`` got a detection."""
    found, memory = False, work.memory[0]
    for index in range(len(bank.rows)):
        row = bank.rows[index]
        valid = range(min(owned.start, plan.lead), available - row.length + 1)
        positions = range(owned.start, min(owned.stop, valid.stop))
        if positions.start >= positions.stop:
            continue
        if len(survey.probes):
            probes = survey.probes[row.template]
            if probes.count and index == probes.row:
                run_survey(plan, bank, work, shared, survey, row.template, positions)
        if work.prospects[index] > 1:
            if row.tuning != memory.tuning:
                tune(plan, bank, work, index, shared.twiddles)
            promise = glance(plan, bank, work, shared, index, positions)
            # Until something passes, each new best is scored too, for the closing summary.
            if promise > min(memory.best_promise, 1.0):
                found |= _examine(
                    plan, bank, work, shared, index, positions, valid, limited, promise
                )
    return found


@step
def _examine(
    plan: Plan,
    bank: Bank,
    work: Work,
    shared: Shared,
    index: int,
    positions: range,
    valid: range,
    limited: bool,
    promise: float,
) -> bool:
    """Verify the peaks of one row that pass the screen."""
    row, memory, values = bank.rows[index], work.memory[0], work.screen
    part = narrow(plan, row, work, shared, positions)
    highest, end = screen(plan, row, work, shared, positions, part), part.stop
    passed, found = promise > 1 and highest > 1, False
    promise = promise if promise < math.inf else highest
    if not passed and not memory.best_promise < min(promise, 1.0):
        return False
    memory.best_promise = max(memory.best_promise, promise)
    if not row.can_fit:
        tune_for_fitting(plan, bank, work, index, shared.twiddles)
    bar, radius = (1.0, row.cell) if passed else (0.999 * highest, plan.size)
    n = next_peak(values, part.start, end, radius, bar)
    while n < end:
        score = verify.score(plan, bank, work, shared, index, n, valid, limited)
        memory.best_score = max(memory.best_score, score)
        cell = work.cells[row.template, n // row.cell]
        if passed and score >= plan.threshold and score > cell[0]:
            cell[0], cell[1], cell[2] = score, n, index
            found = True
        n = next_peak(values, n + radius + 1, end, radius, bar)
    return found


@step
def report(
    plan: Plan, bank: Bank, work: Work, vectors: Array, origin: int, hits: Array, count: int
) -> int:
    """Append the detections that no better one in the block is near, and clear them all."""
    for template in range(len(work.cells)):
        cells = work.cells[template]
        for i in range(len(cells)):
            score, n, index = cells[i, 0], int(cells[i, 1]), int(cells[i, 2])
            best = score > 0
            for j in range(max(i - 2, 0), min(i + 3, len(cells)) if best else 0):
                near = abs(cells[j, 1] - n) <= bank.rows[index].radius
                best &= not (near and (cells[j, 0] > score or (cells[j, 0] == score and j < i)))
            if best:
                hit = hits[count]
                estimate(plan, bank, work, index, n, vectors, hit)
                hit[SAMPLE], hit[NUMBER], hit[SCORE] = hit[SAMPLE] + origin, template, score
                # Through g, a strong burst of the wrong sign can look like one of the right.
                count += hit[MATCH] >= plan.min_match and hit[GAINS] * plan.polarity >= 0
        for i in range(len(cells)):
            cells[i, 0] = 0.0
    return count
