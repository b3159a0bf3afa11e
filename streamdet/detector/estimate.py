"""Timing, frequency, gain and match of a detected burst.

The template is fitted to the cleaned samples by Gauss–Newton steps. Samples that lie far from the
fit get no weight, so that impulses do not move it; in Gaussian noise it is maximum likelihood.
"""

import math
from typing import Any

from streamdet.detector.state import CURVATURE, SLOPE, TEMPLATE, Bank, Plan, Work
from streamdet.dsp.jit import step
from streamdet.dsp.planes import clear, squared
from streamdet.dsp.vector import (
    LANES,
    conj,
    if_less,
    lane_numbers,
    largest,
    load,
    maximum,
    power,
    rough_log2,
    splat,
    store,
    total,
)
from streamdet.stream import Array

_ROUNDS = 4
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
def _reweigh(
    x: Array,
    n: int,
    length: int,
    unit: float,
    gain: complex,
    model: Array,
    is_complex: bool,
    weights: Array,
) -> float:
    """Weigh each sample by its distance from the fit. Returns the variance of those that count.

    The first measure of scale is a geometric mean, which impulses hardly move.
    """
    logs = mass = splat(0.0)
    floor = _EXACT * squared(gain) + 1e-12
    for k in range(0, length, LANES):
        error = power(load(x, n + k) * unit - load(model, k) * gain) + floor
        weight = load(weights, k) * power(load(model, k))
        logs += rough_log2(error) * weight
        mass += weight
    cutoff = 2 ** (total(logs) / (total(mass) + 1e-30)) * (12.0 if is_complex else 45.0)
    errors = mass = splat(0.0)
    for k in range(0, length, LANES):
        error = power(load(x, n + k) * unit - load(model, k) * gain) + floor
        excess = error * (1 / cutoff)
        excess *= excess
        weight = if_less(lane_numbers(), length - k, 1.0 / (excess * excess + 1.0), 0.0)
        store(weights, k, weight)
        errors += error * weight
        mass += weight
    return total(errors) / (total(mass) + 1e-30) * 1.02 + floor


@step
def _normal_equations(
    x: Array, n: int, length: int, unit: float, drawn: Array, weights: Array
) -> tuple[Any, ...]:
    """The best gain, then the curvature and gradient of the fit's error in delay and frequency."""
    model, slope = drawn[0], drawn[1]
    mm = mtm = mttm = dd = splat(0.0)
    md = mtd = mx = mtx = dx = splat(0j)
    for k in range(0, length, LANES):
        weight, m, d = load(weights, k), load(model, k), load(slope, k)
        value, time = load(x, n + k) * (weight * unit), lane_numbers() + (k - (length - 1) / 2)
        mass, cross, product = power(m) * weight, conj(m) * d * weight, conj(m) * value
        mm, mtm, mttm = mm + mass, mtm + mass * time, mttm + mass * time * time
        dd, dx = dd + power(d) * weight, dx + conj(d) * value
        md, mtd = md + cross, mtd + cross * time
        mx, mtx = mx + product, mtx + product * time
    inverse = 1 / (total(mm) + 1e-30)
    gain, centre, along = total(mx) * inverse, total(mtm) * inverse, total(md)
    strength = squared(gain)
    return (
        gain,
        strength * (total(dd) - squared(along) * inverse),
        strength * (total(mtd) - centre * along).imag,
        strength * (total(mttm) - centre * total(mtm)),
        (gain.conjugate() * (total(dx) - gain * along.conjugate())).real,
        (gain.conjugate() * (total(mtx) - centre * total(mx))).imag,
    )


@step
def _refine(plan: Plan, row: Any, taps: Array, work: Work, n: int) -> tuple[float, float, float]:
    """Fit delay and frequency, and ``work.fits``. Returns delay, frequency used and estimated."""
    length, delay, omega, estimate = row.length, 0.0, 0.0, 0.0
    for c in range(len(work.noise)):
        work.fits[c, 0] = 0j
        for k in range(0, length, LANES):
            store(work.weights[c], k, 1.0)
    for turn in range(_ROUNDS + 1):
        _draw(taps, length, delay, omega, work.window)
        # Weak priors settle what the template cannot, such as a chirp's delay against frequency.
        tt, tw, ww = 0.5 / row.slack**2, 0.0, length**2 / 8
        t, w = -delay * tt, -omega * ww
        for c in range(len(work.noise)):
            if work.noise[c] > 0:
                x, unit, weights = work.clean[c], work.noise[c] ** -0.5, work.weights[c]
                gain, model = work.fits[c, 0], work.window[0]
                variance = _reweigh(x, n, length, unit, gain, model, plan.is_complex, weights)
                gain, a, b, d, p, q = _normal_equations(x, n, length, unit, work.window, weights)
                work.fits[c, 0], work.fits[c, 1] = gain, variance
                tt, tw, ww = tt + a / variance, tw + b / variance, ww + d / variance
                t, w = t + p / variance, w + q / variance
        if turn == _ROUNDS:
            break
        spread = ww - tw * tw / tt
        estimate = omega + (w - tw * t / tt) / spread if plan.is_complex else 0.0
        estimate = min(max(estimate, -2 * math.pi / length), 2 * math.pi / length)
        # With no search asked for, an offset within three standard errors would only add noise.
        used = estimate if plan.searching or 2 * spread * estimate**2 > 9 else 0.0
        delay = min(max(delay + (t - tw * (used - omega)) / tt, -row.slack), row.slack)
        omega = used
    return delay, omega, estimate


@step
def _match(plan: Plan, row: Any, work: Work, n: int) -> float:
    """The normalised correlation of the combined channels with the fitted template.

    Only samples far above the whole burst are left out: a wrong symbol must count against it.
    """
    length, model, beam = row.length, work.window[0], work.window[1]
    clear(beam, 0 * length, length)
    strength = 0.0
    for c in range(len(work.noise)):
        if work.noise[c] > 0:
            x, gain, variance = work.clean[c], work.fits[c, 0], work.fits[c, 1].real
            strength += squared(gain) / variance
            factor = gain.conjugate() * (work.noise[c] ** -0.5 / variance)
            for k in range(0, length, LANES):
                store(beam, k, load(beam, k) + load(x, n + k) * factor)
    peaks = splat(0.0)
    for k in range(0, length, LANES):
        peaks = maximum(peaks, power(load(model, k)))
    ceiling = (2 * math.sqrt(largest(peaks)) + 4 / math.sqrt(strength + 1e-30)) ** 2
    xx = mm = count = splat(0.0)
    mx = xs = ms = splat(0j)
    for k in range(0, length, LANES):
        value = load(beam, k) * (1 / (strength + 1e-30))
        keep = if_less(power(value), ceiling, if_less(lane_numbers(), length - k, 1.0, 0.0), 0.0)
        value, m = value * keep, load(model, k) * keep
        xx, mm, mx = xx + power(value), mm + power(m), mx + conj(m) * value
        xs, ms, count = xs + value, ms + m, count + keep
    # An envelope's mean is no part of its shape.
    share = plan.envelope / (total(count) + 1e-30)
    energies = (total(xx) - share * squared(total(xs))) * (total(mm) - share * squared(total(ms)))
    product = total(mx) - share * total(xs) * total(ms).conjugate()
    return min(math.sqrt(squared(product) / max(energies, 1e-30)), 1.0)


@step
def estimate(
    plan: Plan, bank: Bank, work: Work, index: int, n: int, vectors: Array, hit: Array
) -> None:
    """Fill in a hit, all but its template and score. Its sample counts from the block's start."""
    row = bank.rows[index]
    delay, omega, offset = _refine(plan, row, bank.taps[index], work, n)
    whole = math.floor(delay + 0.5)
    hit[0], hit[3], hit[5], hit[6] = (
        n + whole,
        _match(plan, row, work, n),
        row.omega + offset,
        delay - whole,
    )
    angle = omega * (whole - (row.length - 1) / 2) + row.omega * whole
    rotation = complex(math.cos(angle), math.sin(angle))
    channels, snr, typical = len(work.noise), 0.0, 0.0
    for c in range(channels):
        if work.noise[c] > 0:
            # A burst that fills the block raises its level; a mismatch raises the residual.
            variance = work.fits[c, 1].real
            variance = variance if variance < 2 else 1.0
            seen = squared(work.fits[c, 0]) * row.energy / variance
            snr += seen / row.length
            typical = max(typical, (seen - 4) * variance * work.noise[c])
            work.fits[c, 1] = variance * work.noise[c]
    hit[4] = snr
    for antenna in range(channels):
        gain = 0j
        for c in range(channels):
            if work.noise[c] > 0:
                # In a jammer's direction the fit is noise, far larger than the burst itself.
                trust = (
                    1.0 if channels == 1 else typical / (typical + channels * work.fits[c, 1].real)
                )
                gain += vectors[antenna, c] * work.fits[c, 0] * (trust * math.sqrt(work.noise[c]))
        gain *= rotation
        hit[7 + 2 * antenna], hit[8 + 2 * antenna] = gain.real, gain.imag
