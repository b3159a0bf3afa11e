"""Fits the template to one window, and measures the noise there from what is left.

A mean, or an on-off signal's carrier, and the template's slope are fitted with it. So neither they
nor a peak that falls between two samples count as noise.
"""

import math
from typing import NamedTuple

from streamdet.compiled.jit import inline
from streamdet.compiled.vector import LANES, conj, load, power, splat, store, total
from streamdet.detector.state import ALPHA, Bank, Plan
from streamdet.dsp import fft
from streamdet.dsp.planes import clear, first, squared
from streamdet.stream import Array


class Fit(NamedTuple):
    """A window's correlation with one row."""

    correlation: complex
    centred: complex  # with the template less its mean
    variance: float  # of that, were the window all like its residual
    unexplained: float  # the share of the window that is residual
    kurtosis: float  # of the correlation's terms
    flatness: float  # 0 for a circular residual, near 1 for one in line with the correlation


@inline
def fit_window(
    plan: Plan, bank: Bank, index: int, x: Array, n: int, table: Array, residual: Array
) -> Fit:
    """Fit a row at position n of a view. ``residual`` is scratch."""
    row, alpha, slope = bank.rows[index], bank.taps[index, ALPHA], bank.slopes[index]
    varying, carrier = bank.centred[index], bank.carriers[index]
    products = variations = carried = sloped = splat(0j)
    second = fourth = energy = splat(0.0)
    for k in range(0, row.length, LANES):
        value = first(row.length - k, load(x, n + k))
        product = value * conj(load(alpha, k))
        products += product
        variations += value * conj(load(varying, k))
        carried += value * conj(load(carrier, k))
        sloped += value * conj(load(slope, k))
        energy += power(value)
        second += power(product)
        fourth += power(product) * power(product)
    correlation, centred, mean, tilt = (
        total(products),
        total(variations),
        total(carried),
        total(sloped),
    )
    gain = centred * (1 / row.centred_energy)

    left = underneath = splat(0.0)
    aligned = splat(0j)
    for k in range(0, row.length, LANES):
        fitted = load(varying, k) * gain + load(carrier, k) * mean + load(slope, k) * tilt
        error = first(row.length - k, load(x, n + k) - fitted)
        store(residual, k, error)
        left += power(error)
        term = error * conj(load(varying, k))
        underneath += power(term)
        aligned += term * term
    clear(residual, row.length, plan.check_size)
    fft.forward(residual, plan.check_size, table)
    weighted, weights = splat(0.0), bank.weights[index]
    for k in range(0, plan.check_size, LANES):
        weighted += power(load(residual, k)) * load(weights, k)
    # Impulses that land on a pulsed template's pulses count for more than their share.
    crowding = total(underneath) * row.length / (row.centred_energy * total(left) + 1e-30)
    # A window that is nearly all template is no such accident.
    unexplained = total(left) / (total(left) + squared(centred) / row.centred_energy + 1e-30)
    crowding = 1 + max(crowding - 1, 0.0) * unexplained
    rounding = 1e-7 * (total(energy) + 1e-3) * row.energy / row.length
    # A BPSK or on-off payload shares the burst's phase, so it varies along one axis only.
    along = (total(aligned) * (centred * centred).conjugate()).real
    along /= total(underneath) * squared(centred) + 1e-30
    return Fit(
        correlation,
        centred,
        (total(weighted) * crowding + rounding) * row.freedom / row.residual_freedom,
        unexplained,
        total(fourth) * row.length / (total(second) ** 2 + 1e-30),
        max(along - math.sqrt(max(1 / row.freedom, row.peakiness)), 0.0) * plan.is_complex,
    )
