"""The detector's one kernel: takes each block of a span through every stage."""

from typing import Any

from streamdet.compiled.address import refer
from streamdet.compiled.jit import inline, lean_kernel, step
from streamdet.detector import condition
from streamdet.detector.bank import tune
from streamdet.detector.probes import Survey
from streamdet.detector.search import report, search
from streamdet.detector.state import Bank, Plan, Shared, Work
from streamdet.detector.views import kfda_view, limiter_view
from streamdet.dsp.framing import Span
from streamdet.dsp.spatial import Rotation
from streamdet.dsp.whitening import Whitener
from streamdet.stream import Array


@inline
def _swap_buffers(work: Any) -> None:
    """Read the next block into the buffer that the last one ended in, which is still in the cache.

    With one channel and one row, a block passes through these two and no others.
    """
    last, first = work.output, work.raw
    work.raw = work.clean = last
    work.spectrum = work.output = first


@step
def _scan(
    span: Span,
    first_reported: int,
    plan: Plan,
    bank: Bank,
    work: Work,
    shared: Shared,
    survey: Survey,
    whitener: Whitener,
    rotation: Rotation,
    hits: Array,
    trace: Array,
) -> tuple[int, int]:
    """The work of ``scan``, in a frame that is not crowded with copies of its arguments."""
    if bank.rows[0].energy == 0:  # this thread's first call
        for index in range(len(bank.rows)):
            tune(plan, bank, work, index, shared.twiddles)
    count, size = 0, plan.size
    stride_bits = plan.channels * (1 + plan.complex_input) * (span.bits or 32)
    for block in range(span.first_block, span.end_block):
        if count + work.cells.size // 3 > len(hits):
            return block, count
        # At the stream's ends a block moves inwards, to be full of real samples.
        origin = max(min(block * plan.hop - plan.lead, span.end - size), span.start)
        available = min(span.end - origin, size)
        owned = range(max(block * plan.hop - origin, 0), (block + 1) * plan.hop - origin)
        counted = min(owned.stop, available) if block >= first_reported else 0
        if plan.channels == len(bank.rows) == 1:
            _swap_buffers(work)
        most = condition.read_block(plan, work, span, origin, owned.start, counted)
        condition.clean(plan, work, rotation, most, len(shared.table) > 0)
        if plan.epoch:
            condition.whiten(plan, bank, work, shared, whitener, block, owned.start)
        if block < first_reported or work.memory[0].noise == 0:
            continue

        upcoming = span.floats[(origin + available - span.start) * stride_bits >> 5 :]
        strong, found = kfda_view(plan, work, shared, bank.rows, upcoming), False
        for view in range(1 + strong):
            if view:
                limiter_view(plan, work, bank.rows, shared.twiddles)
            found |= search(plan, bank, work, shared, survey, owned, available, view > 0)
            for n in range(owned.start, 0 if view else min(owned.stop, len(trace) - origin)):
                trace[origin + n] = complex(work.output[0, 0, n], work.output[0, 1, n])
        if found:
            count = report(plan, bank, work, rotation.vectors, origin, hits, count)
    return span.end_block, count


@lean_kernel
def scan(
    span: Span,
    first_reported: int,
    plan: Plan,
    bank: Bank,
    work: Work,
    shared: Shared,
    survey: Survey,
    whitener: Whitener,
    rotation: Rotation,
    hits: Array,
    trace: Array,
) -> tuple[int, int]:
    """Scan blocks until the span ends or ``hits`` may overflow: returns (next block, hits).

    Blocks before ``first_reported`` only bring the whitener up to date. ``trace``, unless it is
    empty, gets the first row's K-FDA statistic at each index of the stream.
    """
    state = refer(plan), refer(bank), refer(work), refer(shared), refer(survey)
    return _scan(refer(span), first_reported, *state, refer(whitener), refer(rotation), hits, trace)
