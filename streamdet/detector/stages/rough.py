"""Stage 5, before the fit: two looks that spare it for most peaks within a payload.

They are screens, and no part of the rule. They give a candidate the benefit of every doubt.
"""

import math
from typing import Any

from streamdet.compiled.jit import inline, step
from streamdet.compiled.vector import LANES, first_lanes, load, splat, store, total
from streamdet.detector import rule, tuning
from streamdet.detector.stages.fit import Fitted
from streamdet.detector.stages.locate import Located, on_carrier, set_carrier
from streamdet.detector.stages.measure import Beam, measure_residual, measure_sides, sum_window
from streamdet.detector.stages.settings import TEMPLATE, Settings
from streamdet.detector.stages.shape import Shaped
from streamdet.dsp.planes import squared
from streamdet.stream import Array

FAR_SHORT = tuning.SCREEN**2  # of the threshold


@step
def _sum(heights: Array, begin: int, end: int) -> float:
    summed = splat(0.0)
    for k in range(begin, end, LANES):
        summed += first_lanes(end - k, load(heights, k))
    return total(summed)


@inline
def stands_out(
    search: Any, w: Any, heights: Array, k: int, spacing: int, last: int
) -> tuple[float, float]:
    """The least and the most that a peak's |T|² may be, over its variance in the clutter there.

    That is read from the screen's outputs, up to half a template away. ``last`` is the last one.
    """
    lobe, far = 2 * w.width // spacing, w.length // 2 // spacing
    near, count = (lobe + far) // 2, max(far - lobe, 1)
    inner = (
        _sum(heights, max(k - near, 0), k - lobe),
        _sum(heights, k + lobe + 1, min(k + near, last)),
    )
    before = inner[0] + _sum(heights, max(k - far, 0), k - near)
    after = inner[1] + _sum(heights, k + near, min(k + far, last))
    peak = heights[k] / search.kept
    # Other packets may lie close by, but not on all three of these stretches. Those that begin
    # with the template add their sidelobes to the burst's own.
    clutter = min(before, after, inner[0] + inner[1]) / count - 2 * w.sidelobes * peak
    return heights[k] * count / (max(before, after) + 1e-9), peak / max(clutter, 1e-9)


@inline
def _take_window(w: Any, found: Located, mean: complex, model: Array, beam: Beam) -> Any:
    """Put the window less a mean in the beam, and the template on its carrier in ``model``.

    Returns the sum of each.
    """
    y, template, carrier, samples = found.y[0], found.taps[TEMPLATE], found.carrier, beam.samples
    n, length, ys, ms = found.n, w.length, splat(0j), splat(0j)
    for k in range(0, length, LANES):
        value = first_lanes(length - k, load(y, n + k) - mean)
        m = on_carrier(load(template, k), carrier, k)
        store(samples, k, value)
        store(model, k, m)
        ys, ms = ys + value, ms + m
    return total(ys), total(ms)


@inline
def _sides(
    s: Settings,
    number: int,
    shaped: Shaped,
    end: int,
    floor: float,
    found: Located,
    shares: Array,
    beam: Beam,
) -> tuple[float, float, float, float]:
    """As the decision will measure them, but lower, and with more samples taken for impulses."""
    share = shares[0]
    share.unit, share.mean = 1 / math.sqrt(shaped.channels[0].noise), 0j
    beam.steering[0] = math.sqrt(tuning.SCREEN)
    beam.ceilings[0] = max(tuning.OUTLIER, (found.limits[0] * share.unit) ** 2)
    return measure_sides(s, number, shaped.x, end, floor, found, shares, beam)


@step
def is_hopeless(
    s: Settings,
    number: int,
    shaped: Shaped,
    colours: Array,
    end: int,
    found: Located,
    fitted: Fitted,
    beam: Beam,
) -> bool:
    """Whether a candidate falls far short of the threshold."""
    w, model = s.waveforms[number], fitted.model
    # Impulses would rule a rough look. Where most samples are outliers, they are a signal.
    has_impulses = 1 / tuning.IMPULSE < shaped.channels[0].outliers < 0.5
    if has_impulses or len(shaped.channels) > 1 or w.dof < tuning.ENOUGH_DOF or w.coupling:
        return False
    set_carrier(w, found.omega, found)
    mean = 0j
    while True:
        summed, overlap = _take_window(w, found, mean, model, beam)
        window = sum_window(w, found.taps, found.carrier, model, beam)
        whole = squared(window.mx) / window.mm
        if mean or not w.has_mean:
            break
        spare = max(w.length - squared(overlap) / window.mm, 1e-9)
        mean = (summed - overlap * window.mx * (1 / window.mm)) * (1 / spare)
        if not squared(mean) * spare > tuning.SIGNIFICANT:
            break
    if whole * w.dof * w.share > s.threshold * window.xx:  # hardly any residual outweighs so much
        return False
    distinct = squared(window.qx) / window.qq
    residual, flatness = measure_residual(w, found.taps, found.carrier, model, window, beam)
    background = colours[0] * min(shaped.quiet, tuning.STEADY_LEVEL[int(s.is_complex)])
    lines, sides = max(whole - distinct, 0.0), (0.0, 1.0, 0.0, 1.0)
    for has_sides in (False, True):
        if has_sides:
            sides = _sides(s, number, shaped, end, background, found, fitted.shares, beam)
        rough = rule.Measurements(
            1e9, 0.0, lines, distinct, residual, flatness, background, 0.0, *sides
        )
        if rule.combine(rough, w.dof, w.share, s.is_complex, 1) < FAR_SHORT * s.threshold:
            return True
    return False
