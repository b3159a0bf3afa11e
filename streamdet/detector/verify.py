"""Judges a position that passed the screen. Under H0 it holds noise, or some other signal.

There are two tests of the correlation, and they share the false-alarm rate.

*Steady*: against the correlator's output in the rest of the block. This is as sensitive as a
matched filter that knows the noise, but holds only if the window is like the rest of the block.

*Local*: against what remains in the window once the template and a mean are fitted, with the
residual's spectrum weighted by the template's. This costs degrees of freedom, but holds inside a
payload, under a tone and across a step in gain. A short template has few to spend, so it gets
credit where the window is loud and its sides are quiet: few positions are like that.
"""

import math
from typing import Any

from streamdet.compiled.jit import inline, step
from streamdet.detector.state import Bank, Plan, Shared, Work
from streamdet.detector.tails import (
    MOST_GAIN,
    against_reference,
    against_residual,
    allow_for_skew,
    compiled_log_tail,
)
from streamdet.detector.views import restore
from streamdet.detector.window import Fit, fit_window
from streamdet.dsp.planes import moments, squared
from streamdet.stream import Array

# Shares of the false-alarm rate. They add up to over 1 because the tests mostly agree.
_STEADY, _LOCAL = 0.9, 0.25
_LIMITER = 0.5  # of those, for the second view
_DOUBT = 2.5  # standard deviations by which a window may be louder than the block
_QUIET_SIDE = math.log(1e3)
_HARDLY_DC = 0.99
_PULSE = 12  # a template with fewer large samples is no longer than a ringing impulse
_BEYOND_DOUBT = 5.0  # evidence of this many times the threshold's score passes whatever else is so
_LEAD_IN = 256
_DWARFED = 1e-3  # a smaller share of a float32 sum is lost in a subtraction
_MOST_SKEW = 0.65  # the envelope of Gaussian noise; any more comes from signals or impulses


@step
def _moments_around(x: Array, whole: range, hole: range, sums: Array) -> tuple[float, ...]:
    """The count, and the means of ``moments``, over a range less a hole in it.

    ``sums`` keeps those of the whole range for the next hole.
    """
    low, high = max(hole.start, whole.start), min(hole.stop, whole.stop)
    if not sums[0]:
        sums[0], sums[1], sums[2] = moments(x, whole.start, whole.stop)
    inside = moments(x, low, high)
    second, third, fourth = sums[0] - inside[0], sums[1] - inside[1], sums[2] - inside[2]
    if not fourth > _DWARFED * sums[2]:
        left, right = moments(x, whole.start, low), moments(x, high, whole.stop)
        second, third, fourth = left[0] + right[0], left[1] + right[1], left[2] + right[2]
    count = len(whole) - (high - low) + 1e-9
    share = 1 / count
    return count, second * share + 1e-20, third * share, fourth * share


@inline
def _local(row: Any, fit: Fit, shape: float, least: float) -> float:
    """The evidence of the local test, or 0 if it is plainly under the ``least`` that counts."""
    freedom, ratio = row.residual_freedom, squared(fit.centred) / fit.variance
    if shape * ratio < least:
        return 0.0
    roundness = min(fit.kurtosis / (1 + 1 / shape), 1.0)
    evidence = against_residual(ratio, freedom, roundness)
    # A flat payload has half the degrees of freedom, and fewer where its symbols line up.
    evidence /= 1 + fit.flatness * (2.8 - 1.6 * row.freedom / row.length)
    return shape * evidence * (1 - (1 - shape) / freedom)


@step
def _isolated(row: Any, fit: Fit, shape: float, work: Work, c: int, n: int, end: int) -> float:
    """The local test's evidence for a good match that stands out of quiet noise, or else 0."""
    if fit.unexplained > 0.4:
        return 0.0
    x, noise = work.clean[c], work.noise[c]
    second, _, fourth = moments(x, n, n + row.length)
    loudness = squared(fit.centred) / (row.centred_energy * row.length)
    if work.views[c].scaled:
        loudness = (1 - fit.unexplained) * second / (noise * row.length)
    if loudness < 3:
        return 0.0
    # A ringing impulse can match a short template in sign, but does not fill its window.
    if row.large < _PULSE or not fourth < 1.5 * row.peakiness * second**2:
        return 0.0
    gap, side, credit = row.length // 4 + 2, max(row.length, 96), 0.0
    for begin in (n - gap - side, n + row.length + gap):
        low, high = max(begin, 0), min(begin + side, end)
        quiet = moments(x, low, high)[0] < (1.5 + loudness / 1000) * noise * (high - low)
        if not quiet and low < high:
            break  # quiet after the window alone marks the end of any payload
        credit += _QUIET_SIDE
    freedom = row.residual_freedom
    evidence = shape * against_residual(squared(fit.centred) / fit.variance, freedom, 1.0)
    return evidence + credit if credit else 0.0


@inline
def _reference(
    row: Any, fit: Fit, correlation: complex, shape: float, count: float, measured: float
) -> tuple[float, float]:
    """The variance for the steady test, and its degrees of freedom; infinite where it cannot hold.

    ``measured`` is the output's mean power at ``count`` other positions.
    """
    kept, freedom = row.centred_energy / row.energy, count * row.output_freedom / row.length
    own, own_freedom = fit.variance / kept, row.residual_freedom
    # An on-off payload matches the template's mean, but not the rest of it.
    lopsided = shape * squared(fit.centred - kept * correlation) / (kept * (1 - kept) + 1e-9)
    flat = fit.flatness > _DOUBT * math.sqrt(max(1 / row.freedom, row.peakiness))
    if count < row.length / 2 or flat or (kept <= _HARDLY_DC and lopsided > 9 * measured):
        return math.inf, 1.0
    spread = math.sqrt((1 / own_freedom + 1 / freedom) / shape)
    louder = own / (measured * (1 + _DOUBT * spread / 2) ** 2)
    if louder > 1:  # trust fades, so that a chance excess does not lose a clear burst
        return own * louder**2, freedom
    if measured > own * (1 + 1.5 / math.sqrt(shape * freedom)):
        return measured, freedom
    # The window is like the rest, so it adds to what is known. That matters for an on-off
    # template, whose slowly varying output says little.
    return (measured * freedom + own * own_freedom) / (freedom + own_freedom), freedom + own_freedom


@inline
def _steady(
    plan: Plan, row: Any, x: Array, n: int, valid: range, ratio: float, freedom: float, around: Any
) -> float:
    """The evidence of the steady test, from |correlation|² over the ``_reference``.

    ``around`` holds the moments of the view ``x`` outside the window.
    """
    shape, (_, level, _, fourth) = 1.0 if plan.is_complex else 0.5, around
    # After a step up in level, the block's average is too low.
    at = n - _LEAD_IN if n - _LEAD_IN >= valid.start else n + row.length
    nearby = moments(x, at, min(at + _LEAD_IN, plan.size))[0] / (_LEAD_IN * level)
    if nearby > 1 + _DOUBT / math.sqrt(shape * _LEAD_IN):
        ratio /= nearby
    excess = (fourth / level**2 - 1 - 1 / shape) * row.peakiness / (2 if plan.is_complex else 6)
    if excess > 0 and row.large < _PULSE:
        # A few bounded terms have an exponential tail, where the usual allowance is a power law.
        ratio, excess = 2 * ratio / (1 + math.sqrt(1 + 2 * excess * ratio)), 0.0
    excess *= row.length / row.freedom if excess > 0 else 1.0
    return shape * against_reference(ratio, freedom, excess)


@inline
def _against_block(
    row: Any, fit: Fit, shape: float, work: Work, c: int, n: int, valid: range
) -> tuple[float, float, bool]:
    """|correlation|² over the ``_reference``, its freedom, and whether the steady test holds."""
    view, overlapping = work.views[c], range(n - row.length + 1, n + row.length)
    count, measured, _, _ = _moments_around(work.output[c], valid, overlapping, view.output_moments)
    correlation = fit.correlation - view.mean * row.sum.conjugate()
    if _HARDLY_DC * row.energy < row.centred_energy < row.energy:
        correlation = fit.centred  # as sensitive, and safe from a step in DC
    variance, freedom = _reference(row, fit, correlation, shape, count, measured)
    holds = variance <= max(measured, fit.variance * row.energy / row.centred_energy)
    return squared(correlation) / variance, freedom, holds


@inline
def _weigh_channel(
    plan: Plan, bank: Bank, work: Work, shared: Shared, index: int, c: int, n: int, valid: range
) -> tuple[float, float]:
    """One channel's evidence by each test. The local stands in for a steady that does not hold."""
    row, x, shape = bank.rows[index], work.shaped[c], 1.0 if plan.is_complex else 0.5
    fit = fit_window(plan, bank, index, x, n, shared.twiddles, work.window[0])
    samples = range(valid.start, valid.stop + row.length - 1)
    # Once something has passed, the score of what cannot pass is of no interest.
    least = plan.least_evidence * (work.memory[0].best_score >= plan.threshold)
    local = max(
        _local(row, fit, shape, least), _isolated(row, fit, shape, work, c, n, samples.stop)
    )
    if local > _BEYOND_DOUBT * max(plan.threshold, 10):
        return local, local
    ratio, freedom, holds = _against_block(row, fit, shape, work, c, n, valid)
    if max(local, MOST_GAIN * shape * ratio) < least:
        return 0.0, 0.0
    restore(plan, work, shared.curve, c, range(plan.size))
    around = _moments_around(x, samples, range(n, n + row.length), work.views[c].moments)
    steady = _steady(plan, row, x, n, valid, ratio, freedom, around)
    if not plan.is_complex:
        _, level, third, _ = around
        skew = min(max(third / (level * math.sqrt(level)), -_MOST_SKEW), _MOST_SKEW)
        skew *= math.copysign(1.0, fit.centred.real) * row.skew
        steady, local = allow_for_skew(steady, skew), allow_for_skew(local, skew)
    return steady if holds else max(steady, local), local


@inline
def score(
    plan: Plan,
    bank: Bank,
    work: Work,
    shared: Shared,
    index: int,
    n: int,
    valid: range,
    limited: bool,
) -> float:
    """−log10 of the chance that noise does as well at one position, by any row, view or test."""
    steady = local = shape = 0.0
    for c in range(len(work.noise)):
        if work.noise[c] > 0:
            evidence = _weigh_channel(plan, bank, work, shared, index, c, n, valid)
            steady, local = steady + evidence[0], local + evidence[1]
            shape += 1.0 if plan.is_complex else 0.5
    if steady == local == 0:
        return 0.0
    log_chance = compiled_log_tail(steady, shape) - math.log(_STEADY)
    if local > steady:
        log_chance = min(log_chance, compiled_log_tail(local, shape) - math.log(_LOCAL))
    log_chance += bank.rows[index].log_trials - limited * math.log(_LIMITER)
    return -log_chance / math.log(10)
