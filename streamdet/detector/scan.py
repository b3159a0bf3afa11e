"""The detector's one kernel: takes each block of a span through every stage."""

from streamdet.detector import condition, verify
from streamdet.detector.bank import retune
from streamdet.detector.estimate import estimate
from streamdet.detector.screen import next_peak, screen
from streamdet.detector.state import GAINS, MATCH, NUMBER, SAMPLE, SCORE, Bank, Plan, Shared, Work
from streamdet.detector.views import kfda_view, limiter_view
from streamdet.dsp.framing import Span
from streamdet.dsp.jit import kernel, step
from streamdet.dsp.level import noise_power
from streamdet.dsp.spatial import Rotation, decorrelate
from streamdet.dsp.whitening import Whitener
from streamdet.stream import Array


@step
def _search(
    plan: Plan, bank: Bank, work: Work, shared: Shared, owned: range, available: int, limited: bool
) -> bool:
    """Verify the peaks of every row in the current view. Returns whether any is a detection."""
    memory, found = work.memory[0], False
    for index in range(len(bank.rows)):
        row = bank.rows[index]
        valid = range(min(owned.start, plan.lead), available - row.length + 1)
        end = min(owned.stop, valid.stop)
        # Until something passes the screen, each new best is scored too, for the closing summary.
        bar = min(memory.best_screen, 1.0)
        if owned.start >= end or not screen(plan, bank, work, shared, index, owned.start, end, bar):
            continue
        values = work.screen[0]
        n = next_peak(values, owned.start, end, row.cell, 1.0)
        if n == end and bar < 1:
            n = next_peak(values, owned.start, end, plan.size, bar)
        while n < end:
            score = verify.score(plan, bank, work, shared.twiddles, index, n, valid, limited)
            memory.best_screen = max(memory.best_screen, values[n])
            memory.best_score = max(memory.best_score, score)
            cell = work.cells[row.template, n // row.cell]
            if values[n] > 1 and score >= plan.threshold and score > cell[0]:
                cell[0], cell[1], cell[2] = score, n, index
                found = True
            n = next_peak(values, n + row.cell + 1, end, row.cell, 1.0)
    return found


@step
def _report(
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


@kernel
def scan(
    span: Span,
    first_reported: int,
    plan: Plan,
    bank: Bank,
    work: Work,
    shared: Shared,
    whitener: Whitener,
    rotation: Rotation,
    hits: Array,
    trace: Array,
) -> tuple[int, int]:
    """Scan blocks until the span ends or ``hits`` may overflow: returns (next block, hits).

    Blocks before ``first_reported`` only bring the whitener up to date. ``trace``, unless it is
    empty, gets the first row's K-FDA statistic at each index of the stream.
    """
    if bank.rows[0].energy == 0:
        retune(plan, bank, work, whitener.taps, shared.twiddles)
    count, size = 0, plan.size
    for block in range(span.first_block, span.end_block):
        if count + work.cells.size // 3 > len(hits):
            return block, count
        # At the stream's ends a block moves inwards, to be full of real samples.
        origin = max(min(block * plan.hop - plan.lead, span.end - size), span.start)
        available = min(span.end - origin, size)
        owned = range(max(block * plan.hop - origin, 0), (block + 1) * plan.hop - origin)
        counted = min(owned.stop, available) if block >= first_reported else 0
        energy = condition.read_block(plan, work, span, origin, owned.start, counted)
        if plan.envelope:
            condition.take_envelope(plan, work)
        elif plan.channels > 1:
            decorrelate(work.raw, size, rotation, work.clean)
        noise = 0.0
        for c in range(len(work.noise)):
            x = work.clean[c]
            if len(shared.table):  # the paper's g works on the samples as they are
                work.noise[c] = max(noise_power(x, size, 0j, plan.is_complex, work.scratch), 1e-30)
            else:
                work.noise[c] = condition.centre(x, size, energy, plan.is_complex, work.scratch)
            noise += work.noise[c] / len(work.noise)
        work.memory[0].noise = noise
        if plan.epoch:
            condition.whiten(plan, bank, work, shared, whitener, block)
        if block < first_reported or noise == 0:
            continue

        kfda_view(plan, work, shared)
        found = _search(plan, bank, work, shared, owned, available, block < 0)
        for n in range(owned.start, min(owned.stop, len(trace) - origin)):
            trace[origin + n] = complex(work.output[0, 0, n], work.output[0, 1, n])
        if limiter_view(plan, work, bank.rows, shared.twiddles):
            found |= _search(plan, bank, work, shared, owned, available, block >= 0)
        if found:
            count = _report(plan, bank, work, rotation.vectors, origin, hits, count)
    return span.end_block, count
