"""Fits a template's delay, frequency and gain to the cleaned samples, by Gauss–Newton steps.

Samples that lie far from the fit get no weight, so that impulses do not move it. In Gaussian noise
this is maximum likelihood.
"""

import math
from typing import Any

from streamdet.compiled.jit import step
from streamdet.compiled.vector import (
    LANES,
    conj,
    if_less,
    lane_numbers,
    load,
    power,
    rough_log2,
    splat,
    store,
    total,
)
from streamdet.detector.state import CURVATURE, SLOPE, TEMPLATE, Plan, Work
from streamdet.dsp.planes import first, squared
from streamdet.stream import Array

_STEPS = 3
_NEGLIGIBLE = 0.05  # squared standard errors
_EXACT = 1e-7  # the residual of a noiseless burst counts as this share of its power


@step
def _draw(taps: Array, length: int, delay: float, omega: float, out: Array) -> None:
    """The delayed, shifted template in ``out[0]``, and its derivative by delay in ``out[1]``."""
    turn = complex(math.cos(omega), math.sin(omega))
    start = complex(math.cos(omega * (length - 1) / 2), -math.sin(omega * (length - 1) / 2))
    model, slope, stride = out[0], out[1], 1 + 0j
    for k in range(LANES):
        model[0, k], model[1, k] = stride.real, stride.imag
        stride *= turn
    within = load(model, 0)
    template, first_order, second_order = taps[TEMPLATE], taps[SLOPE], taps[CURVATURE]
    for k in range(0, length, LANES):
        carrier, bend = within * start, load(second_order, k) * delay
        store(model, k, (load(template, k) + (load(first_order, k) + bend * 0.5) * delay) * carrier)
        store(slope, k, (load(first_order, k) + bend) * carrier)
        start *= stride


@step
def _start(plan: Plan, fit: Any, x: Array, n: int, row: Any, model: Array, weights: Array) -> None:
    """A first gain, and a mean for an envelope, with every sample weighted alike."""
    products = values = models = splat(0j)
    energy = splat(0.0)
    for k in range(0, row.length, LANES):
        value, m = first(row.length - k, load(x, n + k)), load(model, k)
        products, values, models = products + conj(m) * value, values + value, models + m
        energy += power(m)
        store(weights, k, 1.0)
    fit.gain, fit.variance = total(products) * (fit.unit / (total(energy) + 1e-30)), 1.0
    fit.mean = (total(values) * fit.unit - fit.gain * total(models)) * (plan.envelope / row.length)


@step
def _reweigh(
    plan: Plan,
    fit: Any,
    x: Array,
    n: int,
    length: int,
    model: Array,
    lenience: float,
    weights: Array,
) -> None:
    """Weigh each sample by its distance from the fit, and measure the variance of those that count.

    The scale is a geometric mean, which impulses hardly move. While the fit is still rough, errors
    up to ``lenience`` times the burst's power are its own fault, and count.
    """
    unit, gain, mean = fit.unit, fit.gain, fit.mean
    logs = mass = splat(0.0)
    floor = _EXACT * squared(gain) + 1e-12
    for k in range(0, length, LANES):
        error = power(load(x, n + k) * unit - load(model, k) * gain - mean) + floor
        weight = load(weights, k) * power(load(model, k))
        logs += rough_log2(error) * weight
        mass += weight
    cutoff = 2 ** (total(logs) / (total(mass) + 1e-30)) * (12.0 if plan.is_complex else 45.0)
    cutoff = max(cutoff, lenience * squared(gain))
    errors = mass = splat(0.0)
    for k in range(0, length, LANES):
        error = power(load(x, n + k) * unit - load(model, k) * gain - mean)
        excess = error * (1 / cutoff)
        excess *= excess
        weight = if_less(lane_numbers(), length - k, 1.0 / (excess * excess + 1.0), 0.0)
        store(weights, k, weight)
        errors += error * weight
        mass += weight
    fit.variance = total(errors) / (total(mass) + 1e-30) * 1.02 + floor


@step
def _fit_gain(
    plan: Plan, fit: Any, x: Array, n: int, length: int, drawn: Array, weights: Array
) -> tuple[float, ...]:
    """Fit the gain. Returns the curvature (3 terms) and descent (2) in delay and frequency."""
    model, slope, unit, mean = drawn[0], drawn[1], fit.unit, fit.mean
    count = mm = mtm = mttm = dd = splat(0.0)
    md = mtd = mx = mtx = dx = xs = ms = splat(0j)
    for k in range(0, length, LANES):
        weight, m, d = load(weights, k), load(model, k), load(slope, k)
        value, time = (load(x, n + k) * unit - mean) * weight, lane_numbers() + (k - length / 2)
        mass, cross, product = power(m) * weight, conj(m) * d * weight, conj(m) * value
        mm, mtm, mttm = mm + mass, mtm + mass * time, mttm + mass * time * time
        dd, dx = dd + power(d) * weight, dx + conj(d) * value
        md, mtd = md + cross, mtd + cross * time
        mx, mtx = mx + product, mtx + product * time
        xs, ms, count = xs + value, ms + m * weight, count + weight
    inverse = 1 / (total(mm) + 1e-30)
    gain, centre, along = total(mx) * inverse, total(mtm) * inverse, total(md)
    fit.gain = gain
    if plan.envelope:  # its mean is no part of its shape
        fit.mean += (total(xs) - gain * total(ms)) * (1 / (total(count) + 1e-30))
    strength, gain_star = squared(gain) / fit.variance, gain.conjugate() * (1 / fit.variance)
    return (
        strength * (total(dd) - squared(along) * inverse),
        strength * (total(mtd) - centre * along).imag,
        strength * (total(mttm) - centre * total(mtm)),
        (gain_star * (total(dx) - gain * along.conjugate())).real,
        (gain_star * (total(mtx) - centre * total(mx))).imag,
    )


@step
def refine(plan: Plan, row: Any, taps: Array, work: Work, n: int) -> tuple[float, float, float]:
    """Fill ``work.fits`` and leave the model in ``work.window[0]``.

    Returns the delay, the frequency in the model, and the frequency as estimated.
    """
    length, delay, omega, estimate = row.length, 0.0, 0.0, 0.0
    drawn = taps[TEMPLATE:CURVATURE]  # at first, the template and its slope as they are
    for turn in range(_STEPS + 1):
        if turn:
            drawn = work.window
            _draw(taps, length, delay, omega, drawn)
        # Weak priors settle what the template cannot, such as a chirp's delay against frequency.
        tt, tw, ww = 0.5 / row.slack**2, 0.0, length**2 / 8
        t, w, steady, lenience = -delay * tt, -omega * ww, turn > 0, 20.0**-turn
        for c in range(len(work.noise)):
            if work.noise[c] > 0:
                fit, x, weights = work.fits[c], work.clean[c], work.weights[c]
                if not turn:
                    fit.unit = 1 / math.sqrt(work.noise[c])
                    _start(plan, fit, x, n, row, drawn[0], weights)
                before = fit.variance
                _reweigh(plan, fit, x, n, length, drawn[0], lenience, weights)
                steady &= fit.variance > max(0.95 * before, lenience * squared(fit.gain))
                a, b, d, p, q = _fit_gain(plan, fit, x, n, length, drawn, weights)
                tt, tw, ww, t, w = tt + a, tw + b, ww + d, t + p, w + q
        if turn < _STEPS:
            spread = ww - tw * tw / tt
            estimate = omega + (w - tw * t / tt) / spread if plan.is_complex else 0.0
            estimate = min(max(estimate, -2 * math.pi / length), 2 * math.pi / length)
            # With no search asked for, an offset within three standard errors only adds noise.
            used = estimate if plan.searching or 2 * spread * estimate**2 > 9 else 0.0
            moved = min(max(delay + (t - tw * (used - omega)) / tt, -row.slack), row.slack)
            # The weights have settled, and another step would be lost in the noise.
            if steady and tt * (moved - delay) ** 2 + ww * (used - omega) ** 2 < _NEGLIGIBLE:
                break
            delay, omega = moved, used
    return delay, omega, estimate
