"""The decision rule: from what was measured of one candidate to its evidence.

The reference calls this as it is, and the kernel compiles it.
"""

import math
from typing import NamedTuple

from streamdet.compiled.jit import portable
from streamdet.detector import tuning
from streamdet.detector.tails import log_tail

_EFFICIENCY = 6 / math.pi**2  # of a geometric mean of powers, against the arithmetic one
# A Gaussian's mean power over the geometric mean of its powers, with SIDE_FLOOR added to each.
SIDE_BIAS = (2.1, 1.5)


class Measurements(NamedTuple):
    """Of one candidate. Variances are those of a correlation with a template of unit energy."""

    weak: float  # K-FDA's |T|² over the background's variance, summed over channels
    strong: float  # how much of the window's surprise the fitted burst explains
    lines: float  # the part of |T|² that the template's lines give
    distinct: float  # |T|² for the rest of the template
    residual: float  # its variance, were the window all like what the fit leaves
    flatness: float  # of that residual: 0 if it is circular, 1 if it lies along the burst's phase
    background: float  # the variance in the long-run noise, between its impulses
    outliers: float  # their share of that noise's samples
    before: float  # the variance in the samples just before the window
    before_dof: float
    after: float
    after_dof: float


@portable
def strong_share(outliers: float) -> float:
    """The share of outliers that marks a strong burst, given their share in the noise."""
    return min(tuning.STRONG_SHARE + 1.5 * outliers, 1 - tuning.STRONG_SHARE)


@portable
def impulse_knee(outliers: float, is_complex: bool) -> float:
    """The power beyond which a sample is likelier an impulse, in noise with so many outliers."""
    return max(-math.log(outliers + 1e-3) * (1 if is_complex else 2), tuning.OUTLIER)


@portable
def widest_burst(is_shared: bool) -> float:
    """The power beyond which g is widened for a window's climb.

    A burst keeps its phase on g's shoulder, but there it would mute another in a shared band.
    """
    return 1.0 if is_shared else tuning.OUTLIER / 2


@portable
def is_single_pulse(dof: float) -> bool:
    """Whether a template is so simple that no residual tells it from an impulse that rings."""
    return 2 * dof <= tuning.ENOUGH_DOF


@portable
def stray_mean(mean_power: float, before: float, after: float, dof: float) -> float:
    """The power of a fitted mean that neither side shares. It is no DC then, but residual."""
    return mean_power if max(before, after) < mean_power and not is_single_pulse(dof) else 0.0


@portable
def screen_bar(level: float, colour: float, sure: float) -> float:
    """The |T|² that makes a candidate, in units of its variance in white noise."""
    # Colour may be payload, which the decision sees past.
    trusted = min(colour, 1 + tuning.TRUSTED_COLOUR * (colour - 1))
    return min(level * trusted, max(level, sure))


@portable
def doubt(dof: float) -> float:
    """The ratio by which a power measured with these degrees of freedom may be off by chance."""
    return math.exp(tuning.CONFIDENCE / math.sqrt(dof + 0.5))


@portable
def least_by_parts(patchy: float, is_complex: bool) -> float:
    """The least that a residual's variance can be, given that measured in a few long parts.

    A signal that matches some parts of the template and not the others raises it.
    """
    return patchy / doubt(tuning.PARTS * (1.0 if is_complex else 0.5))


@portable
def _t_test(
    m: Measurements, dof: float, share: float, is_complex: bool, channels: int
) -> tuple[float, float, float, float]:
    """The evidence against clutter, by the variance that is left in the window itself.

    With it come the evidence if that variance were certain, the variance, and its freedom.
    """
    shape, left = 1.0 if is_complex else 0.5, max(dof - 1 - share, 1.0)
    residual = m.residual * dof / left + 1e-7 * m.distinct + 1e-30
    flat = max(m.flatness - 1 / math.sqrt(dof), 0.0) if is_complex else 0.0
    ratio = -log_tail(shape * m.distinct / (residual * (1 + 2 * flat)), shape * channels)
    return shape * left * math.log1p(ratio / (shape * left)), ratio, residual, left


@portable
def in_payload(
    m: Measurements,
    evidence: float,
    patchy: float,
    dof: float,
    share: float,
    is_complex: bool,
    channels: int,
) -> float:
    """The evidence that is left if the window may lie in a payload too faint to show."""
    against_clutter = _t_test(m, dof, share, is_complex, channels)[0]
    evenness = min(m.residual / (least_by_parts(patchy, is_complex) + 1e-30), 1.0)
    return max(against_clutter, evidence / tuning.IN_FAINT_PAYLOAD) * evenness


@portable
def combine(m: Measurements, dof: float, share: float, is_complex: bool, channels: int) -> float:
    """The evidence for a burst. ``share`` of the template's energy lies outside its lines."""
    shape = 1.0 if is_complex else 0.5
    against_noise = -log_tail(shape * max(m.weak, m.strong), shape * channels)
    against_clutter, ratio, residual, left = _t_test(m, dof, share, is_complex, channels)

    # Clutter seldom begins exactly with the window, and more seldom ends with it too.
    most, spill = against_clutter, (m.distinct / (share * dof * m.background)) ** (1 / 3)
    quiet = m.background * (1 + math.log(tuning.IMPULSE) * m.outliers)  # as a geometric mean
    if m.before < quiet * max(doubt(shape * m.before_dof * _EFFICIENCY), spill):
        # A payload has the lines too. They count as far as the rest of the template bears them
        # out, and only while the residual is no more than the background.
        lines = min(m.lines, (m.distinct + tuning.SIGNIFICANT * residual) * (1 - share) / share)
        lines *= shape / residual * min(quiet / residual, 1.0) ** 3
        # The residual is forgiven what noise and its impulses may have added by chance.
        chance = (doubt(shape * left) - 1) * m.background * (1 + tuning.IMPULSE * m.outliers)
        most = (ratio + lines) * residual / max(residual / doubt(shape * left), residual - chance)
        # A residual far beyond that is no noise: the window holds something else, such as an
        # impulse that rings, and only the test against clutter is left.
        if not is_single_pulse(dof):
            believed = min((m.background + chance) / residual, 1.0)
            most -= max(most - against_clutter, 0.0) * (1 - believed)
        if m.after > quiet * max(doubt(shape * m.after_dof * _EFFICIENCY), spill):
            most = min(most, against_clutter + tuning.EDGE + lines)
    return max(min(against_noise, most), against_clutter - tuning.REDUNDANT)
