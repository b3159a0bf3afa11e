"""What is reported of a detected burst: timing, frequency, gain, SNR and match."""

import math
from typing import Any

from streamdet.compiled.jit import step
from streamdet.compiled.vector import (
    LANES,
    conj,
    if_less,
    lane_numbers,
    largest,
    load,
    maximum,
    power,
    splat,
    store,
    total,
)
from streamdet.detector.refine import refine
from streamdet.detector.state import FRACTION, GAINS, MATCH, OMEGA, SAMPLE, SNR, Bank, Plan, Work
from streamdet.dsp.planes import squared
from streamdet.stream import Array


@step
def _match(plan: Plan, row: Any, work: Work, n: int) -> float:
    """The normalised correlation of the combined channels with the fitted template.

    Only samples far above the whole burst are left out: a wrong symbol must count against it.
    """
    length, model, beam = row.length, work.window[0], work.window[1]
    strength, peaks = 0.0, splat(0.0)
    for c in range(len(work.noise)):
        if work.noise[c] > 0:
            x, fit, earlier = work.clean[c], work.fits[c], strength > 0
            strength += squared(fit.gain) / fit.variance
            unit, mean, factor = fit.unit, fit.mean, fit.gain.conjugate() * (1 / fit.variance)
            for k in range(0, length, LANES):
                value = (load(x, n + k) * unit - mean) * factor
                store(beam, k, value + load(beam, k) if earlier else value)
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
def _level(row: Any, work: Work) -> tuple[float, float]:
    """The SNR per sample of all channels together, and the burst's energy in its best channel."""
    snr = energy = 0.0
    for c in range(len(work.noise)):
        if work.noise[c] > 0:
            fit = work.fits[c]
            # A burst that fills the block raises the block's level; a mismatch raises the residual.
            fit.variance = fit.variance if fit.variance < 2 else 1.0
            seen = squared(fit.gain) * row.energy / fit.variance
            snr += seen / row.length
            energy = max(energy, (seen - 4) * fit.variance * work.noise[c])
    return snr, energy


@step
def estimate(
    plan: Plan, bank: Bank, work: Work, index: int, n: int, vectors: Array, hit: Array
) -> None:
    """Fill in a hit, all but its template and score. Its sample counts from the block's start."""
    row, channels = bank.rows[index], len(work.noise)
    delay, omega, offset = refine(plan, row, bank.taps[index], work, n)
    whole = math.floor(delay + 0.5)
    hit[SAMPLE], hit[FRACTION], hit[OMEGA] = n + whole, delay - whole, row.omega + offset
    hit[MATCH] = _match(plan, row, work, n)
    hit[SNR], energy = _level(row, work)
    angle = omega * (whole - (row.length - 1) / 2) + row.omega * whole
    for antenna in range(channels):
        gain = 0j
        for c in range(channels):
            if work.noise[c] > 0:
                fit = work.fits[c]
                # In a jammer's direction the fit is noise, far larger than the burst itself.
                doubt = (channels - 1) * fit.variance * work.noise[c]
                trust = energy / (energy + doubt) if channels > 1 and energy else 1.0
                gain += vectors[antenna, c] * fit.gain * (trust / fit.unit)
        gain *= complex(math.cos(angle), math.sin(angle))
        hit[GAINS + 2 * antenna], hit[GAINS + 2 * antenna + 1] = gain.real, gain.imag
