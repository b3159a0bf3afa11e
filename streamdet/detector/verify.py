"""Judges a position that passed the screen. Under H0 it holds noise, or some other signal.

There are two tests of the correlation, and they share the false-alarm rate.

*Steady*: against the correlator's output in the rest of the block. This is as sensitive as a
matched filter that knows the noise, but holds only if the window is like the rest of the block.

*Local*: against what remains in the window once the template and a mean are fitted, with the
residual's spectrum weighted by the template's. This costs degrees of freedom, but holds inside a
payload, under a tone and across a step in gain.
"""

import math

from streamdet.detector.state import Bank, Plan, Work
from streamdet.detector.tails import (
    against_reference,
    against_residual,
    allow_for_skew,
    compiled_log_tail,
)
from streamdet.detector.window import fit_window
from streamdet.dsp.jit import step
from streamdet.dsp.planes import moments, squared
from streamdet.stream import Array

# Shares of the false-alarm rate. They add up to over 1 because the tests mostly agree.
_STEADY, _LOCAL = 0.9, 0.25
_LIMITER = 0.5  # of those, for the second view
_DOUBT = 2.5  # standard deviations by which a window may be louder than the block
_LEAD_IN = 256
_MOST_SKEW = 0.65  # the envelope of Gaussian noise; any more comes from signals or impulses


@step
def _moments_around(x: Array, begin: int, end: int, low: int, high: int) -> tuple[float, ...]:
    """The count, and the means of ``moments``, over a range less its part from low to high."""
    left, right = moments(x, begin, low), moments(x, high, end)
    count = max(low - begin, 0) + max(end - high, 0) + 1e-9
    second = (left[0] + right[0]) / count + 1e-20
    return count, second, (left[1] + right[1]) / count, (left[2] + right[2]) / count


@step
def _weigh_channel(
    plan: Plan, bank: Bank, work: Work, table: Array, index: int, c: int, n: int, valid: range
) -> tuple[float, float]:
    """One channel's evidence by the steady test and by the local test."""
    row, view, energy = bank.rows[index], work.shaped[c], work.energy[c]
    length, shape = row.length, 1.0 if plan.is_complex else 0.5
    gaussian_kurtosis = 1 + 1 / shape
    correlation, centred, variance, kurtosis, flatness = fit_window(
        plan, bank, index, view, n, table, work.window[0]
    )
    _, level, third, fourth = _moments_around(
        view, valid.start, valid.stop + length - 1, n, n + length
    )
    skew = min(max(third / level**1.5, -_MOST_SKEW), _MOST_SKEW) * (not plan.is_complex)
    skew *= math.copysign(1.0, centred.real) * row.skew

    freedom = max(row.freedom - row.fitted, 1.0)
    variance *= row.freedom / freedom
    ratio = squared(centred) / variance
    roundness = min(kurtosis / gaussian_kurtosis, 1.0)
    local = shape * against_residual(ratio, freedom, roundness) * (1 - (1 - shape) / freedom)
    # A flat payload has half the degrees of freedom, and fewer where its symbols line up.
    flatness = max(flatness - 1 / math.sqrt(freedom), 0.0)
    local = allow_for_skew(local / (1 + flatness * (2.8 - 1.6 * row.freedom / length)), skew)

    count, reference, _, _ = _moments_around(
        work.output[c], valid.start, valid.stop, n - length + 1, n + length
    )
    reference_freedom = count * row.output_freedom / length
    correlation -= work.means[c] * row.sum.conjugate()
    kept = row.centred_energy / row.energy
    louder = variance > reference * kept * (1 + _DOUBT / (2 * math.sqrt(shape * freedom))) ** 2
    # An on-off payload matches the template's mean, but not the rest of it.
    lopsided = shape * squared(centred - kept * correlation) > 7 * reference * kept * (1 - kept)
    flat = flatness > _DOUBT / math.sqrt(freedom)
    if count < length / 2 or louder or flat or (lopsided and kept < 0.99):
        return local, local
    # The window is like the rest, so it adds to what is known. That matters for an on-off
    # template, whose slowly varying output says little.
    if reference < variance / kept * (1 + 1.5 / math.sqrt(shape * reference_freedom)):
        reference = reference * reference_freedom + variance / kept * freedom
        reference_freedom += freedom
        reference /= reference_freedom
    # After a step up in level, the block's average is too low.
    at = n - _LEAD_IN if n - _LEAD_IN >= valid.start else n + length
    nearby = (energy[min(at + _LEAD_IN, plan.size)] - energy[at]) / (_LEAD_IN * level)
    if nearby > 1 + _DOUBT / math.sqrt(shape * _LEAD_IN):
        reference *= nearby
    excess = (fourth / level**2 - gaussian_kurtosis) * row.peakiness
    excess *= length / row.freedom if excess > 0 else 1.0
    ratio = squared(correlation) / reference
    ratio = against_reference(ratio, reference_freedom, excess / (2 if plan.is_complex else 6))
    return allow_for_skew(shape * ratio, skew), local


@step
def score(
    plan: Plan,
    bank: Bank,
    work: Work,
    table: Array,
    index: int,
    n: int,
    valid: range,
    limited: bool,
) -> float:
    """−log10 of the chance that noise does as well at one position, by any row, view or test."""
    steady = local = shape = 0.0
    for c in range(len(work.noise)):
        if work.noise[c] > 0:
            evidence = _weigh_channel(plan, bank, work, table, index, c, n, valid)
            steady, local = steady + evidence[0], local + evidence[1]
            shape += 1.0 if plan.is_complex else 0.5
    log_chance = min(
        compiled_log_tail(steady, shape) - math.log(_STEADY),
        compiled_log_tail(local, shape) - math.log(_LOCAL),
    )
    log_chance += bank.rows[index].log_trials - limited * math.log(_LIMITER)
    return -log_chance / math.log(10)
