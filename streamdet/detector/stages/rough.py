"""Stage 5, before the fit: a rough look that spares it for most peaks within a payload.

This is a screen, and no part of the rule. It gives a candidate the benefit of every doubt.
"""

from typing import Any

from streamdet.compiled.jit import inline, step
from streamdet.compiled.vector import LANES, conj, load, power, splat, store, total
from streamdet.detector import rule, tuning
from streamdet.detector.stages.locate import Located, set_carrier
from streamdet.detector.stages.measure import Beam, measure_window
from streamdet.detector.stages.settings import TEMPLATE, Settings
from streamdet.detector.stages.shape import Shaped
from streamdet.dsp.planes import first, squared
from streamdet.stream import Array


@inline
def _least_squares(w: Any, found: Located, model: Array) -> tuple[complex, float]:
    """The window's mean and squared match. The template on its carrier is left in ``model``."""
    samples, template = found.y[0], found.taps[TEMPLATE]
    yy = mm = splat(0.0)
    ys = ms = my = splat(0j)
    for k in range(0, w.length, LANES):
        y = first(w.length - k, load(samples, found.n + k))
        m = load(template, k) * load(found.carrier, k)
        store(model, k, m)
        yy, mm, ys, ms, my = yy + power(y), mm + power(m), ys + y, ms + m, my + conj(m) * y
    inverse, overlap = 1 / (total(mm) + 1e-30), total(ms)
    spare = max(w.length - squared(overlap) * inverse, 1e-9)
    mean = (total(ys) - overlap * total(my) * inverse) * (1 / spare)
    mean *= w.has_mean and squared(mean) * spare > tuning.SIGNIFICANT
    return mean, squared(total(my)) * inverse / (total(yy) + 1e-30)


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
    mean, squared_match = _least_squares(w, found, model)
    if squared_match * w.dof * w.share > s.threshold:  # hardly any residual outweighs so much
        return False
    for k in range(0, w.length, LANES):
        store(beam.samples, k, first(w.length - k, load(found.y[0], found.n + k) - mean))
    _, whole, distinct, residual, flatness = measure_window(
        w, found.taps, found.carrier, model, beam
    )
    background = colours[0] * min(shaped.quiet, tuning.STEADY_LEVEL[int(s.is_complex)])
    lines, quiet_sides = max(whole - distinct, 0.0), (0.0, 1.0, 0.0, 1.0)
    rough = rule.Measurements(
        1e9, 0.0, lines, distinct, residual, flatness, background, 0.0, *quiet_sides
    )
    return rule.combine(rough, w.dof, w.share, s.is_complex, 1) < tuning.SCREEN**2 * s.threshold
