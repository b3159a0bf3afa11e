"""Splits a lone wide search by frequency, so that threads can share it.

The split does not depend on how many threads there are, and so neither do the detections.
"""

from dataclasses import replace
from itertools import pairwise

from streamdet.detector.plan.cost import outputs_per_sample
from streamdet.detector.plan.plan import Plan

# Each part judges a strong burst again. Beside this many outputs for each sample, that is cheap.
_LEAST_OUTPUTS = 32
_MOST_PARTS = 8


def in_parts(plan: Plan) -> Plan:
    """The plan with 2, 4 or 8 searches in place of its only one, if that is wide enough."""
    search, affordable = plan.searches[0], outputs_per_sample(plan) / _LEAST_OUTPUTS
    most = int(min(affordable, len(search.shifts) / 2, _MOST_PARTS))
    if len(plan.searches) > 1 or plan.receivers > 1 or search.ridge or most < 2:
        return plan
    count = 1 << most.bit_length() - 1
    edges = [len(search.shifts) * part // count for part in range(count + 1)]
    parts = [search._replace(shifts=search.shifts[start:stop]) for start, stop in pairwise(edges)]
    return replace(plan, searches=parts)
