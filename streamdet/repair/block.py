"""The repair of one block of one channel, as a step that any kernel can call."""

import math
from typing import Any

from streamdet.compiled.jit import inline, step
from streamdet.compiled.vector import (
    LANES,
    count_less,
    if_less,
    imag,
    largest,
    load,
    lower_median,
    maximum,
    power,
    real,
    splat,
    store,
)
from streamdet.repair.evidence import (
    find_outliers,
    list_outliers,
    mark_impulses,
    rings,
)
from streamdet.repair.gate import has_clear_impulse, has_cut_crashes
from streamdet.repair.pulses import spare_pulses
from streamdet.repair.ringing import subtract_ringing
from streamdet.repair.rounds import refine
from streamdet.repair.samples import lies_on_a_line, quantiser_step, rail_power, set_sample
from streamdet.repair.tuning import CELL, LOW_ORDER, MODEL_FLOOR, RAIL_STEPS, SHAPE_FLOOR, SURE
from streamdet.repair.workspace import END, LOST, RING, START

# Powers are float32, so a block with amplitudes outside this range is scaled for its repair.
_SMALLEST, _LARGEST = 2.0**-20, 2.0**20
# A sample this far over the block's usual peak is lost outright, before anything squares it.
_ABSURD = 2.0**30


@step
def repair_block(w: Any, first: int, end: int) -> bool:
    """Repair ``w.samples`` in place. ``w`` is a ``Workspace``, passed through ``refer``.

    The stream's samples are at [first, end), within [START, END), with zeros around them. Returns
    whether any may have changed. If so, those that have are where ``w.variances`` is not zero, and
    only those are to be read back. All are then finite.
    """
    for n in range(START, END, LANES):
        store(w.variances, n, splat(0.0))
    for outside in (START - LANES, END):
        store(w.errors, outside, splat(0.0))
    for vector in range(0, END // LANES + 1, LANES):
        store(w.spared, vector, splat(0.0))
    w.first, w.end, w.least_level, w.order = first, end, 0.0, LOW_ORDER
    w.sure, w.cell_count = SURE[int(w.is_complex)], -(-(end - START) // CELL)
    scale, lost = _condition(w)
    w.rail = rail_power(w.samples, end)
    if not find_outliers(w) and not lost:
        return False
    w.least_level = quantiser_step(w.samples) / 2
    if w.rail < RAIL_STEPS**2 * 2 * w.least_level:
        w.rail = math.inf
    w.sure = SURE[int(w.is_complex and not lies_on_a_line(w.samples))]
    count = list_outliers(w)
    peaks, events = spare_pulses(w, count), 0
    if not has_clear_impulse(w, count):
        if not lost:
            return False
        count = 0
    ringing = rings(w, count)
    w.floor = SHAPE_FLOOR if ringing else MODEL_FLOOR
    if ringing:
        events = subtract_ringing(w, peaks)
        count = find_outliers(w)
    marked = mark_impulses(w, count, ringing)
    if marked or lost:
        refine(w, marked)
    elif not events:
        return False
    for event in range(events):
        for n in range(w.events[event], w.events[event] + RING, LANES):
            store(w.variances, n, splat(LOST))
    if not lost and has_cut_crashes(w):
        return False
    if scale != 1:
        for n in range(START, END):
            for part in range(2):
                w.samples[part, n] = min(max(w.samples[part, n] / scale, -LOST), LOST)
    return True


@inline
def _condition(w: Any) -> tuple[float, int]:
    """Scale the block into range and zero what is not finite. Returns the scale, and that count."""
    x, highest, ordinary = w.samples, splat(0.0), 0
    for n in range(START, END, LANES):
        powers = power(load(x, n))
        highest = maximum(highest, powers)
        ordinary += count_less(powers, _LARGEST**2)
    if ordinary == END - START and largest(highest) > _SMALLEST**2:
        return 1.0, 0
    highest = splat(0.0)
    for n in range(START, END, LANES):
        sizes = maximum(_size(real(load(x, n))), _size(imag(load(x, n))))
        highest = maximum(highest, sizes)
    # The median of the lanes' peaks is not moved by a few corrupt samples.
    usual = lower_median(highest) or largest(highest) or 1.0
    scale, lost = 2.0 ** -math.floor(math.log2(usual)), 0
    for n in range(START, END):
        re, im = x[0, n] * scale, x[1, n] * scale
        if abs(re) < _ABSURD and abs(im) < _ABSURD:
            set_sample(x, n, complex(re, im))
        else:
            set_sample(x, n, 0j)
            w.variances[n] = LOST
            lost += 1
    return scale, lost


@inline
def _size(x: Any) -> Any:
    """|x|, or 0 where it is not finite."""
    size = maximum(x, 0.0 - x)
    return if_less(size, math.inf, size, 0.0)
