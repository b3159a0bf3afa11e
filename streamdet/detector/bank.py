"""Keeps the templates in step with the whitener, with all that the tests need to know of them."""

import math

from streamdet.compiled.jit import inline, step
from streamdet.compiled.vector import LANES, conj, load, maximum, power, real, splat, store, total
from streamdet.detector.state import ALPHA, CURVATURE, SLOPE, TEMPLATE, Bank, Plan, Work
from streamdet.dsp import fft
from streamdet.dsp.planes import clear, moments, rescale, sum_of
from streamdet.dsp.whitening import convolve, respond
from streamdet.stream import Array

_OUTLYING = 0.6  # of its large samples are outliers when a burst is strong
_DENSE_FREEDOM = 56  # with this much, the local test alone settles a strong burst
_FILLED = 0.3  # of the mean power: the least that any vector of a filled template has


@inline
def is_first(rows: Array, index: int) -> bool:
    """Whether a row is its template's first, which stands for the others and is always in tune."""
    return index == 0 or rows[index].template != rows[index - 1].template


@step
def _remove(x: Array, direction: Array, size: int) -> float:
    """Take from ``x`` its part along a direction, which may be zero. Returns the energy left."""
    shared = splat(0j)
    for n in range(0, size, LANES):
        shared += load(x, n) * conj(load(direction, n))
    share = total(shared) * (1 / (moments(direction, 0, size)[0] + 1e-30))
    for n in range(0, size, LANES):
        store(x, n, load(x, n) - load(direction, n) * share)
    return moments(x, 0, size)[0]


@step
def _describe_taps(bank: Bank, index: int, size: int) -> None:
    """Work out one row's moments, and alpha without its carrier."""
    row, alpha, centred = bank.rows[index], bank.taps[index, ALPHA], bank.centred[index]
    energy, third, fourth = moments(alpha, 0, row.length)
    row.energy, row.sum = energy, sum_of(alpha, row.length)
    row.skew, row.peakiness = third / energy**1.5, fourth / energy**2
    row.strong = math.ceil(_OUTLYING * min(row.large, 1 / row.peakiness))
    rescale(alpha, centred, size, 1.0, 0j)
    row.centred_energy = min(_remove(centred, bank.carriers[index], row.length), energy)


@step
def _describe_spectrum(plan: Plan, bank: Bank, index: int, table: Array, x: Array) -> None:
    """Work out one row's smoothed spectrum and its degrees of freedom."""
    row, weights, size = bank.rows[index], bank.weights[index], plan.check_size
    taper = bank.tapers[row.template]
    rescale(bank.centred[index], x, size, 1.0, 0j)
    fft.forward(x, size, table)
    fft.correlate(x, x, x, size, table)
    for n in range(0, size, LANES):
        store(x, n, load(x, n) * load(taper, n))
    fft.forward(x, size, table)
    sums = squares = splat(0.0)
    for n in range(0, size, LANES):
        weight = maximum(real(load(x, n)), 0.0)
        store(weights, n, weight)
        sums += weight
        squares += weight * weight
    # Whitening widens the template's spectrum, but gives a payload no more symbols.
    freedom = row.length * total(sums) ** 2 / (size * total(squares))
    row.given_freedom = row.given_freedom or freedom
    row.freedom = min(freedom, row.given_freedom)
    # Alpha and the slope use up one each, and a mean as much as the spectrum has at DC.
    has_mean = moments(bank.carriers[index], 0, row.length)[0]
    fitted = 2 + has_mean * min(weights[0] * total(sums) / total(squares), 1.0)
    row.residual_freedom = max(row.freedom - fitted, 1.0)
    # White noise of unit variance then measures as the variance of the centred correlation.
    gain = row.centred_energy / (row.length * total(sums))
    for n in range(0, size, LANES):
        store(weights, n, load(weights, n) * gain)


@inline
def _is_filled(x: Array, length: int) -> bool:
    """Whether a template has no stretch of one vector that is much quieter than the rest."""
    least, summed = math.inf, splat(0.0)
    for n in range(0, length, LANES):
        powers = power(load(x, min(n, length - LANES)))
        least, summed = min(least, total(powers)), summed + powers
    return least * math.ceil(length / LANES) > _FILLED * total(summed)


@step
def _filter(plan: Plan, bank: Bank, work: Work, index: int, kind: int, table: Array) -> None:
    """Filter one kind of a row's taps as the stream is now filtered, cut to its own length."""
    taps, size = bank.taps[index, kind], plan.check_size
    rescale(bank.given[index, kind], taps, size, 1.0, 0j)
    if work.memory[0].whitening:
        convolve(taps, work.row_whitening, size, table)
        clear(taps, bank.rows[index].length, size)


@step
def tune(plan: Plan, bank: Bank, work: Work, index: int, table: Array) -> None:
    """Bring up to date what it takes to screen a row. Most are never needed for more."""
    row, size = bank.rows[index], plan.check_size
    _filter(plan, bank, work, index, ALPHA, table)
    spectrum = bank.responses[index]
    rescale(bank.taps[index, ALPHA], spectrum, size, 1 / plan.size, 0j)
    clear(spectrum, size, plan.size)
    fft.forward(spectrum, plan.size, table)
    second, _, fourth = moments(spectrum, 0, plan.size)
    row.output_freedom = row.length * second**2 / (plan.size * fourth)
    _describe_taps(bank, index, size)
    _describe_spectrum(plan, bank, index, table, work.window[0])
    # An envelope's template has lost its mean, and with it the gaps that its bursts have.
    row.dense = row.freedom >= _DENSE_FREEDOM and not plan.envelope
    row.dense = row.dense and _is_filled(bank.taps[index, ALPHA], row.length)
    row.tuning, row.can_fit = work.memory[0].tuning, False


@step
def tune_for_fitting(plan: Plan, bank: Bank, work: Work, index: int, table: Array) -> None:
    """Bring up to date the rest of a row: the template, its derivatives and its slope."""
    row, slope, size = bank.rows[index], bank.slopes[index], plan.check_size
    for kind in range(TEMPLATE, CURVATURE + 1):
        _filter(plan, bank, work, index, kind, table)
    rescale(bank.taps[index, SLOPE], slope, size, 1.0, 0j)
    _remove(slope, bank.carriers[index], row.length)
    left = _remove(slope, bank.centred[index], row.length)
    rescale(slope, slope, size, 1 / math.sqrt(left + 1e-9 * row.length), 0j)
    row.can_fit = True


@step
def retune(plan: Plan, bank: Bank, work: Work, filter_taps: Array, table: Array) -> None:
    """Follow a change of the whitener. A template's first row does so now, the rest when tried."""
    work.memory[0].tuning += 1
    if work.memory[0].whitening:
        respond(filter_taps, plan.size, table, work.whitening)
        respond(filter_taps, plan.check_size, table, work.row_whitening)
    for index in range(len(bank.rows)):
        if is_first(bank.rows, index):
            tune(plan, bank, work, index, table)
