"""Plans the survey of a frequency search: how far apart its probes lie, and how wide each is."""

import math
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from streamdet.compiled.vector import to_planes, zeros
from streamdet.detector.state import Bank, Plan
from streamdet.dsp import fft
from streamdet.stream import Array

# Costs, in inverse transforms of a block.
_OVERHEAD = 2.0  # of a survey
_SORTING = 2.0  # of all the bins
_PROBE = 1.5  # of the full width
_DOUBT = 2.0  # standard deviations by which what a probe leaves out may work against it
_FEWEST_WINDOWS = 16  # a probe looks at least this often in a template's length

PROBES = np.dtype(
    [
        ("count", np.int64),  # 0 where a survey would not pay
        ("first", np.int64),  # the first one's frequency, in bins
        ("step", np.int64),
        ("band", np.int64),  # the first of the template's bins that they use
        ("points", np.int64),  # and how many
        ("between", np.float64),  # the share of a peak's power left midway between two
        ("row", np.int64),  # the first of the template's rows
        ("rows", np.int64),
        ("tuning", np.int64),  # the one that ``energies`` and ``bars`` are for
    ],
    align=True,
)


class Survey(NamedTuple):
    """The probes of each template, and one thread's room to run them."""

    probes: Array  # of PROBES
    places: Array  # [bin]: where the FFT puts it
    spectra: Array  # [template] planes: alpha's bins in their natural order, from the band's first
    ramps: Array  # [template] planes: what the worst delay between two outputs does to the band
    positions: Array  # [template]: of a probe's outputs, in the block
    energies: Array  # [template, probe]: of the whitened template within the band
    bars: Array  # [template, probe]: what a probe shows of a screen that just passes
    bins: Array  # planes: the block's, in their natural order
    weights: Array
    outputs: Array


def bar(share: float, kept: float, level: float) -> float:
    """The least that a probe shows of a screen of 1.

    It has ``share`` of the template's energy, and a peak that falls between outputs and between
    probes leaves ``kept`` of that.
    """
    doubt = _DOUBT * math.sqrt(max(1 - share, 0.0) / (2 * level))
    return max(math.sqrt(share * kept) - doubt, 1e-3) ** 2


def plan_survey(plan: Plan, bank: Bank, alphas: Sequence[Array], level: float) -> Survey:
    """The cheapest probes for each template. ``level`` is the screen's, for one channel."""
    searching = plan.searching and plan.channels == 1 and not plan.envelope
    size, count = plan.size if searching else fft.SMALLEST, len(alphas) * searching
    probes, positions = np.zeros(count, PROBES), np.zeros((count, size), np.int32)
    spectra, ramps = zeros(count, 2, size), zeros(count, 2, size)
    for number, alpha in enumerate(alphas[:count]):
        rows = np.flatnonzero(bank.rows["template"] == number)
        spectrum = np.fft.fft(alpha, size)
        bins = bank.rows["omega"][rows] * size / math.tau
        if chosen := _cheapest(alpha, np.abs(spectrum) ** 2, bins, level):
            probes[number] = (*chosen, rows[0], len(rows), -1)
            band, points = chosen[3:5]
            spectra[number] = to_planes(np.roll(spectrum, -band) / size)
            ramps[number] = to_planes(_ramp(points, size), size)
            positions[number, :points] = fft.bin_numbers(points) * (size // points)
    places = np.argsort(fft.bin_numbers(size)).astype(np.int32) if count else positions.ravel()
    unused = zeros(0, 0)
    return Survey(probes, places, spectra, ramps, positions, *[unused] * 5)


def with_room(survey: Survey) -> Survey:
    """A copy that one thread can work in."""
    probes, size = survey.probes, len(survey.places)
    shape = len(probes), probes["count"].max(initial=0)
    reach = size + (probes["count"] * probes["step"]).max(initial=0)
    return survey._replace(
        probes=probes.copy(),
        energies=np.zeros(shape),
        bars=np.zeros(shape),
        bins=zeros(2, reach),
        weights=zeros(reach),
        outputs=zeros(2, size),
    )


def _ramp(points: int, size: int) -> Array:
    return np.exp(2j * np.pi * np.arange(points) * (size // points // 2) / size)


def _cheapest(
    alpha: Array, powers: Array, bins: Array, level: float
) -> tuple[int, int, int, int, int, float] | None:
    """The first fields of PROBES, or None if trying each of the rows at these bins is cheaper."""
    size, first = len(powers), math.floor(bins[0])
    spacing = np.ptp(bins) / max(len(bins) - 1, 1)
    weights, time = np.abs(alpha) ** 2, np.arange(len(alpha))
    steps = {
        step: abs(np.average(np.exp(1j * np.pi * step * time / size), weights=weights)) ** 2
        for step in {max(round(spacing * halves / 2), 1) for halves in range(2, 7)}
    }
    fewest = fft.fft_size(min(_FEWEST_WINDOWS * size / len(alpha), size))
    bands = [_band(powers, size >> bits) for bits in range((size // fewest).bit_length())]
    best, least = None, float(len(bins))
    for (step, between), (band, points, share, kept) in product(sorted(steps.items()), bands):
        count = math.ceil((bins[-1] - first) / step) + 1
        # In noise, each output passes by chance, and then the rows on both sides are tried.
        passes = min(points * math.exp(-level * bar(share, kept * between, level)), 1.0)
        cost = _PROBE * count * points / size + 2 * passes * len(bins)
        cost += _OVERHEAD + _SORTING * (points + count * step) / size
        if cost < least:
            best, least = (count, first, step, band, points, between), cost
    return best


def _band(powers: Array, points: int) -> tuple[int, int, float, float]:
    """The run of so many bins with most energy: its start and size, and ``bar``'s two shares."""
    size, twice = len(powers), np.concatenate([powers, powers])
    sums = np.concatenate([[0], np.cumsum(twice)])
    start = int(np.argmax(sums[points : points + size] - sums[:size]))
    inside = twice[start : start + points]
    kept = abs(np.average(_ramp(points, size), weights=inside)) ** 2
    return start, points, inside.sum() / powers.sum(), kept
