"""Keeps the templates in step with the whitener, with all that the tests need to know of them."""

import math

from streamdet.detector.state import ALPHA, SLOPE, Bank, Plan, Work
from streamdet.dsp import fft
from streamdet.dsp.jit import step
from streamdet.dsp.planes import clear, moments, rescale, squared
from streamdet.dsp.vector import LANES, conj, load, maximum, real, splat, store, total
from streamdet.dsp.whitening import convolve, respond
from streamdet.stream import Array

# A template with more of its energy in its mean would be lost if the mean were fitted apart.
_MOSTLY_DC = 0.9
_OUTLYING = 0.6  # of its large samples are outliers when a burst is strong


@step
def _set_apart(
    slope: Array, alpha: Array, length: int, size: int, centred: bool, out: Array
) -> None:
    """The unit vector along what is left of the slope once its mean and alpha are taken out."""
    summed = shared = splat(0j)
    for n in range(0, length, LANES):
        summed += load(slope, n)
        shared += load(slope, n) * conj(load(alpha, n))
    mean = total(summed) * (centred / length)
    share = total(shared) * (1 / moments(alpha, 0 * length, length)[0])
    for n in range(0, size, LANES):
        store(out, n, load(slope, n) - load(alpha, n) * share - mean)
    clear(out, length, size)
    rescale(out, out, size, (moments(out, 0 * length, length)[0] + 1e-9 * length) ** -0.5, 0j)


@step
def _describe(plan: Plan, bank: Bank, index: int, table: Array, x: Array) -> None:
    """Work out one row's moments, its smoothed spectrum and its degrees of freedom."""
    row, alpha, weights = bank.rows[index], bank.taps[index, ALPHA], bank.weights[index]
    size, taper = plan.check_size, bank.tapers[row.template]
    energy, third, fourth = moments(alpha, 0 * size, row.length)
    summed = splat(0j)
    for n in range(0, row.length, LANES):
        summed += load(alpha, n)
    row.energy, row.sum = energy, total(summed)
    row.skew, row.peakiness = third / energy**1.5, fourth / energy**2
    row.strong = math.ceil(_OUTLYING * min(row.large, 1 / row.peakiness))
    in_mean = squared(row.sum) / row.length
    row.centred = centred = in_mean < _MOSTLY_DC * energy
    row.level = row.sum * (centred / row.length)
    row.centred_energy = energy - in_mean * centred

    rescale(alpha, x, size, 1.0, -row.level)
    clear(x, row.length, size)
    _set_apart(bank.taps[index, SLOPE], x, row.length, size, centred, bank.slopes[index])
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
    row.fitted = 2 + centred * min(weights[0] * total(sums) / total(squares), 1.0)
    # White noise of unit variance then measures as the variance of the centred correlation.
    gain = row.centred_energy / (row.length * total(sums))
    for n in range(0, size, LANES):
        store(weights, n, load(weights, n) * gain)


@step
def retune(plan: Plan, bank: Bank, work: Work, filter_taps: Array, table: Array) -> None:
    """Filter every row as the stream is now filtered, cut to its own length."""
    whitening, size, response = work.memory[0].whitening, plan.check_size, work.window[1]
    if whitening:
        respond(filter_taps, plan.size, table, work.whitening)
        respond(filter_taps, size, table, response)
    for index in range(len(bank.rows)):
        for kind in range(bank.taps.shape[1]):
            given, taps = bank.given[index, kind], bank.taps[index, kind]
            rescale(given, taps, size, 1.0, 0j)
            if whitening:
                convolve(taps, response, size, table)
                clear(taps, bank.rows[index].length, size)
        spectrum = bank.responses[index]
        rescale(bank.taps[index, ALPHA], spectrum, size, 1 / plan.size, 0j)
        clear(spectrum, size, plan.size)
        fft.forward(spectrum, plan.size, table)
        second, _, fourth = moments(spectrum, 0 * size, plan.size)
        bank.rows[index].output_freedom = bank.rows[index].length * second**2 / (plan.size * fourth)
        _describe(plan, bank, index, table, work.window[0])
