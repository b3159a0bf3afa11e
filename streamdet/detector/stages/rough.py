"""Stage 5, before the fit: a rough look that spares it for most peaks within a payload.

This is a screen, and no part of the rule. It gives a candidate the benefit of every doubt.
"""

from typing import Any

from streamdet.compiled.jit import inline, step
from streamdet.compiled.vector import LANES, first_lanes, load, splat, store, total
from streamdet.detector import rule, tuning
from streamdet.detector.stages.locate import Located, on_carrier, set_carrier
from streamdet.detector.stages.measure import Beam, measure_residual, sum_window
from streamdet.detector.stages.settings import TEMPLATE, Settings
from streamdet.detector.stages.shape import Shaped
from streamdet.dsp.planes import squared
from streamdet.stream import Array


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


@step
def is_hopeless(
    s: Settings, w: Any, shaped: Shaped, colours: Array, found: Located, model: Array, beam: Beam
) -> bool:
    """Whether a candidate falls far short of the threshold."""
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
    lines, quiet_sides = max(whole - distinct, 0.0), (0.0, 1.0, 0.0, 1.0)
    rough = rule.Measurements(
        1e9, 0.0, lines, distinct, residual, flatness, background, 0.0, *quiet_sides
    )
    return rule.combine(rough, w.dof, w.share, s.is_complex, 1) < tuning.SCREEN**2 * s.threshold
