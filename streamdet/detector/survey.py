"""Rules out most rows of a wide frequency search without correlating them.

A *probe* is a rough ``screen`` at one frequency. Probes lie further apart than rows, and all shift
one spectrum where each row has its own. They also use only the band that holds the template's
energy, so for an oversampled template their transforms are short. What these economies can cost a
peak is worked out, and a row is tried if a probe on either side passes the bar that remains.
"""

import math
from typing import Any

from numpy import uint64

from streamdet.compiled.jit import inline, step
from streamdet.compiled.vector import (
    LANES,
    conj,
    if_less,
    largest,
    load,
    maximum,
    power,
    splat,
    store,
    total,
)
from streamdet.detector.probes import Survey, bar
from streamdet.detector.screen import energy_between, screen_weight, view_power
from streamdet.detector.state import Bank, Plan, Shared, Work
from streamdet.detector.views import restore_energy
from streamdet.dsp import fft
from streamdet.dsp.planes import squared
from streamdet.stream import Array

_bar = inline(bar)


@inline
def _place(survey: Survey, probes: Any, k: int) -> Any:
    """Where the FFT has put the bin k after the first probe's first."""
    bin = (probes.first + probes.band + k) & (len(survey.places) - 1)
    return uint64(survey.places[uint64(bin)])


@step
def _set_bars(plan: Plan, work: Work, survey: Survey, template: int, level: float) -> None:
    """Work out what each probe keeps of the template as the whitener now shapes it."""
    probes, gains, response = survey.probes[template], survey.weights, work.whitening
    for k in range(plan.size + probes.count * probes.step):
        at = _place(survey, probes, k)
        gain = squared(complex(response[0, at], response[1, at])) * plan.size**2
        gains[k] = gain if work.memory[0].whitening else 1.0
    spectrum, ramp = survey.spectra[template], survey.ramps[template]
    for probe in range(probes.count):
        shift, delayed = probe * probes.step, splat(0j)
        inside = outside = splat(0.0)
        for k in range(0, probes.points, LANES):
            energy = power(load(spectrum, k)) * load(gains, shift + k)
            inside, delayed = inside + energy, delayed + load(ramp, k) * energy
        for k in range(probes.points, plan.size, LANES):
            outside += power(load(spectrum, k)) * load(gains, shift + k)
        held = total(inside) + 1e-30
        kept = squared(total(delayed)) / held**2 * probes.between
        survey.energies[template, probe] = held * plan.size
        survey.bars[template, probe] = _bar(held / (held + total(outside)), kept, level)
    probes.tuning = work.memory[0].tuning


@inline
def _sort_bins(plan: Plan, work: Work, survey: Survey, probes: Any) -> None:
    """Put the bins that the probes use in order, with the template's share of the whitener."""
    spectrum, response, bins = work.spectrum[0], work.whitening, survey.bins
    whitening = work.memory[0].whitening
    for k in range(probes.points + probes.count * probes.step):
        at = _place(survey, probes, k)
        if whitening:
            value = complex(spectrum[0, at], spectrum[1, at])
            value *= complex(response[0, at], response[1, at]) * plan.size
            bins[0, k], bins[1, k] = value.real, value.imag
        else:
            bins[0, k], bins[1, k] = spectrum[0, at], spectrum[1, at]


@inline
def _weigh_windows(
    plan: Plan, work: Work, survey: Survey, template: int, length: int, positions: range
) -> None:
    """For each output of a probe, 1 over the energy in its window; 0 if no position is near."""
    points, energy = survey.probes[template].points, work.energy[0]
    weights, times = survey.weights, survey.positions[template]
    half = plan.size // points // 2
    for k in range(points):
        n = times[k]
        begin, end = uint64(n), uint64(min(n + length, plan.size))
        wanted = positions.start - half <= n < positions.stop + half
        weights[k] = energy_between(energy[begin], energy[end]) if wanted else math.inf
    for k in range(0, points, LANES):
        store(weights, k, 1.0 / load(weights, k))


@inline
def _probe(survey: Survey, template: int, probe: int, table: Array) -> tuple[float, float]:
    """A probe's highest weighted power, and the plain sum of the powers that have a weight."""
    probes, spectrum, outputs = survey.probes[template], survey.spectra[template], survey.outputs
    points, shift, bins, weights = probes.points, probe * probes.step, survey.bins, survey.weights
    for k in range(0, points, LANES):
        # A forward transform of the conjugate takes bins in their natural order.
        store(outputs, k, load(spectrum, k) * conj(load(bins, shift + k)))
    fft.forward(outputs, points, table)
    peak = summed = splat(0.0)
    for k in range(0, points, LANES):
        weight, q = load(weights, k), power(load(outputs, k))
        peak, summed = maximum(peak, q * weight), summed + if_less(0.0, weight, q, 0.0)
    return largest(peak), total(summed)


@step
def run_survey(
    plan: Plan,
    bank: Bank,
    work: Work,
    shared: Shared,
    survey: Survey,
    template: int,
    positions: range,
) -> None:
    """Give each of a template's rows the better prospect of the probes on its two sides."""
    probes, level = survey.probes[template], shared.screens[1]
    if probes.tuning != work.memory[0].tuning:
        _set_bars(plan, work, survey, template, level)
    row = bank.rows[probes.row]
    restore_energy(plan, work, shared.curve, 0, 0, plan.size)
    _sort_bins(plan, work, survey, probes)
    _weigh_windows(plan, work, survey, template, row.length, positions)
    inside = view_power(work.energy[0], positions, row.length)
    index, end, before = probes.row, probes.row + probes.rows, 0.0
    for probe in range(probes.count):
        peak, summed = _probe(survey, template, probe, shared.twiddles)
        mean = summed / (len(positions) * probes.points / plan.size + 1)
        weight = screen_weight(row, survey.energies[template, probe], mean / inside, level)
        prospect = peak * weight / survey.bars[template, probe]
        omega = math.tau * (probes.first + probe * probes.step) / plan.size
        while index < end and (bank.rows[index].omega <= omega or probe == probes.count - 1):
            work.prospects[index] = max(before, prospect)
            index += 1
        before = prospect
