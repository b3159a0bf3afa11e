"""Refuses a search that would take too long or too much memory, and says what would fit."""

import math
from collections.abc import Sequence

from streamdet.detector.options import Options
from streamdet.detector.plan.plan import Plan, block_size
from streamdet.detector.plan.ridge import FOLLOWING
from streamdet.detector.plan.search import Search
from streamdet.detector.plan.waveform import stream_length
from streamdet.dsp.fft import fft_size
from streamdet.kfda.model import Model
from streamdet.stream import InputError

MOST_OUTPUTS = 20_000  # of the correlator, for each sample of the stream
MOST_BYTES = 4 << 30
# Of a block, of a template, and of a transform, for each sample: the arrays in ``stages/``.
_BLOCK_BYTES, _TEMPLATE_BYTES, _TRANSFORM_BYTES = 100, 200, 8


def outputs_per_sample(plan: Plan) -> float:
    """The screen's work, to which its time is nearly proportional."""
    outputs = sum(_transforms(s) * (s.points or plan.grid.size) for s in plan.searches)
    return outputs * plan.channels * plan.receivers / plan.grid.hop


def _transforms(search: Search) -> int:
    return len(search.hypotheses) + FOLLOWING * bool(search.ridge)


def bytes_needed(plan: Plan) -> int:
    """Roughly, with one thread."""
    size, longest = plan.grid.size, max(len(w.template) for w in plan.waveforms)
    responses = len(plan.searches) * max(s.points or size for s in plan.searches)
    responses += sum(
        (len(s.hypotheses) + 2) * s.ridge.points(s.points) for s in plan.searches if s.ridge
    )
    filters = len(plan.offsets) * fft_size(longest + len(plan.channel)) * (len(plan.channel) > 1)
    return (
        _BLOCK_BYTES * size * plan.channels * plan.receivers
        + _TEMPLATE_BYTES * longest * len(plan.waveforms)
        + _TRANSFORM_BYTES * (responses + filters)
    )


def refuse_long(models: Sequence[Model], options: Options, decimation: int) -> None:
    """Raise InputError for templates that are over the limit already, before they are studied."""
    longest = max(stream_length(model, options.rate_hz) for model in models)
    needed = _BLOCK_BYTES * block_size(longest) + _TEMPLATE_BYTES * longest * len(models)
    _refuse_bytes(needed, longest * decimation)


def _refuse_bytes(needed: int, longest: int) -> None:
    if needed > MOST_BYTES:
        # Transforms come in powers of two, so memory may fall by half as much as the length.
        raise InputError(
            f"this search needs {needed / 2**30:.1f} GiB, and the limit is {MOST_BYTES >> 30}: "
            f"use fewer templates or channels, or templates of up to "
            f"{longest * MOST_BYTES // needed // 2:,} samples at the stream's rate"
        )


def refuse_excess(
    plan: Plan, options: Options, decimation: int, outputs: float = 0, more_bytes: int = 0
) -> None:
    """Raise InputError past either limit. Another kind of screen states its own outputs."""
    longest = decimation * max(len(w.template) for w in plan.waveforms)
    _refuse_bytes(bytes_needed(plan) + more_bytes, longest)
    if (excess := (outputs or outputs_per_sample(plan)) / decimation / MOST_OUTPUTS) > 1:
        remedy = f"{math.ceil(excess)} times fewer templates, channels or clock rates"
        hypotheses = min(len(search.shifts) for search in plan.searches)
        if hypotheses > 4 * excess:
            # Half leaves room for each search's two ends, and for a grid that changes.
            remedy = f"--max-offset {float(f'{options.max_offset_hz / excess / 2:.2g}'):.10g}"
        raise InputError(
            f"this search takes {excess * MOST_OUTPUTS:,.0f} correlations for each sample, and "
            f"the limit is {MOST_OUTPUTS:,}: give {remedy}"
        )
