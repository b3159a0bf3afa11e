"""Plans the screen that a template's clock rates share.

A clock error hardly changes a short piece of the template: it only moves it. So the block is
correlated once with each piece, at a few coarse frequencies. The correlation with the whole
template, at any clock rate and frequency, is then a weighted sum of those outputs, each taken at
its own delay.
"""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from streamdet.compiled.vector import zeros
from streamdet.detector import tuning
from streamdet.detector.plan.pieces import Pieces, cut
from streamdet.detector.plan.plan import Plan
from streamdet.detector.plan.search import Search
from streamdet.detector.plan.waveform import Waveform
from streamdet.dsp import fft
from streamdet.stream import Array

MOST_PIECES = 16
_SHORTEST_PIECE = 8  # outputs
_SORTING = 1.0  # the cost of gathering a band, in transforms of its size
_ADDING = 0.03  # and that of adding one piece's powers for one clock rate

GROUP = np.dtype(  # one template on one channel, at all its clock rates
    [(name, np.int64) for name in ("first", "stride", "clocks")]  # its searches
    + [(name, np.int64) for name in ("band", "points", "pieces", "response", "kinds")]
    + [(name, np.int64) for name in ("coarse", "coarse_count")]  # its frequencies
    + [(name, np.int64) for name in ("shortest", "cell", "apart", "slack")]  # as in ``Search``
    + [
        ("kept", np.float64),
        ("reach", np.int64),
    ]  # within which neighbouring rates have their peaks
    + [(name, np.float64) for name in ("level", "sure", "ripple")],  # as in ``screen_bar``
    align=True,
)


class Tables(NamedTuple):
    """A *fine* frequency is a search's own, and is served by the nearest coarse one."""

    groups: Array  # of GROUP
    coarse: Array  # shifts, in bins
    responses: Array  # planes: each kind of piece, in the order of a transform
    orders: Array  # [points + k]: the bin at place k in a transform of so many points
    terms: Array  # [search, piece]: its kind, and its delay in outputs
    served: Array  # [search, coarse]: the first of its fine frequencies, and then the end
    fine: Array  # shifts, in bins
    weights: Array  # [fine, piece]


class Cutting(NamedTuple):
    """One way to cut a template, with a row for each clock rate."""

    pieces: Pieces
    delays: Array  # of each piece, in samples
    gains: Array  # and its correlation with the template there
    coarse: Array
    kept: float  # the share of a peak that the weighted sums keep, at the worst rate
    cost: float  # in transforms


def _cutting(clocks: Sequence[Waveform], search: Search, size: int, count: int) -> Cutting:
    nominal, spacing = clocks[len(clocks) // 2], size // (search.points or size)
    pieces = cut(nominal, len(nominal.template) / count)
    sought, length = pieces.alpha[pieces.kinds].conj(), pieces.length
    delays, gains = np.zeros((2, len(clocks), len(pieces)), complex)
    for row, w in enumerate(clocks):
        ideal = (pieces.starts + length / 2) / (1 + (w.clock_error or 0)) - length / 2
        delays[row] = starts = np.maximum(np.rint(ideal / spacing), 0).astype(int) * spacing
        alpha = np.pad(w.alpha / len(w.alpha) ** 0.5, (0, length + spacing))
        gains[row] = (alpha[starts[:, None] + np.arange(length)] * sought).sum(axis=1)
    reach = max(map(abs, search.shifts)) + search.shifts.step / 2 * (len(search.shifts) > 1)
    parts = max(math.ceil(2 * reach / (tuning.COARSE_STEP * size / length)), 1)
    coarse = np.rint((2 * np.arange(parts) + 1 - parts) * reach / parts).astype(int)
    scallop = np.mean(np.sinc(np.linspace(0, reach / parts * length / size)) ** 2)
    kept = (np.abs(gains) ** 2).sum(axis=1).min() * scallop
    cost = parts * (len(set(pieces.kinds)) + _SORTING + _ADDING * len(pieces) * len(clocks))
    return Cutting(pieces, delays.real.astype(int), gains, coarse, float(kept), cost)


def _best_cutting(plan: Plan, numbers: Sequence[int]) -> Cutting | None:
    """The cheapest for these waveforms, unless none is both close and worth its while."""
    searches = [plan.searches[number * len(plan.offsets)] for number in numbers]
    clocks, search = [plan.waveforms[number] for number in numbers], searches[len(numbers) // 2]
    outputs = len(clocks[-1].template) * (search.points or plan.grid.size) // plan.grid.size
    counts = range(2, min(MOST_PIECES, outputs // _SHORTEST_PIECE) + 1)
    cuttings = [_cutting(clocks, search, plan.grid.size, count) for count in counts]
    plain = sum(len(each.shifts) for each in searches)
    good = [c for c in cuttings if c.kept >= tuning.PIECES_KEEP and 2 * c.cost < plain]
    return min(good, key=lambda c: c.cost / c.kept**2, default=None)


def _cuttings(plan: Plan) -> list[tuple[list[int], Cutting]]:
    """Each template's waveforms and their cutting; or nothing, unless all have one."""
    has_clocks = any(w.clock_error for w in plan.waveforms)
    if not has_clocks or plan.channels > 1 or not plan.is_complex:
        return []
    if any(search.ridge for search in plan.searches):
        return []
    cuttings = []
    for _, each in groupby(range(len(plan.waveforms)), lambda k: plan.waveforms[k].name):
        if not (cutting := _best_cutting(plan, numbers := list(each))):
            return []
        cuttings.append((numbers, cutting))
    return cuttings


def make_tables(plan: Plan) -> Tables:
    """They have no groups if each search is to be screened by itself."""
    size, channels, cuttings = plan.grid.size, len(plan.offsets), _cuttings(plan)
    searches = len(plan.searches) * bool(cuttings)
    most = max((len(cutting.coarse) for _, cutting in cuttings), default=0)
    terms, served = np.zeros((searches, MOST_PIECES, 2), int), np.zeros((searches, most + 1), int)
    groups, weights = np.zeros(len(cuttings) * channels, GROUP), []
    bands: list[Array] = []
    coarse: list[int] = []
    fine: list[int] = []
    orders = np.zeros(2 * size * bool(cuttings), np.int32)
    for number, (numbers, c) in enumerate(cuttings):
        firsts, kinds = np.unique(c.pieces.kinds, return_inverse=True)
        for channel in range(channels):
            indices = [each * channels + channel for each in numbers]
            own, group = (
                plan.searches[indices[len(indices) // 2]],
                groups[number * channels + channel],
            )
            points = own.points or size
            if not orders[points : 2 * points].any():
                orders[points : 2 * points] = fft.bin_numbers(points)
            _describe(plan, own, indices, c, group)
            group["response"], group["kinds"] = len(bands), len(firsts)
            group["coarse"], group["coarse_count"] = len(coarse), len(c.coarse)
            bins = (own.band + orders[points : 2 * points]) % size
            bands += [c.pieces.response(kind, own.centre, size, bins) for kind in firsts]
            for index, delays, gains in zip(indices, c.delays, c.gains, strict=True):
                shifts = _finer(plan.searches[index].shifts)
                terms[index, : len(kinds)] = np.transpose([kinds, delays * points // size])
                edges = (c.coarse[1:] + c.coarse[:-1]) / 2
                ends = np.r_[0, shifts.searchsorted(edges), len(shifts)]
                served[index, : len(ends)] = len(fine) + ends
                fine += shifts.tolist()
                weights.append(_weights(c, own, shifts, size, delays, gains, ends))
        coarse += c.coarse.tolist()
    responses = zeros(len(bands), 2, max(map(len, bands), default=0))
    for planes, band in zip(responses, bands, strict=True):
        planes[:, : len(band)] = band.real, band.imag
    stacked = np.concatenate([*weights, np.zeros((3, MOST_PIECES), np.complex64)])  # read in fours
    return Tables(
        groups,
        np.array(coarse, int),
        responses,
        orders,
        terms,
        served,
        np.array(fine, int),
        stacked,
    )


def _finer(shifts: range) -> Array:
    """A search's frequencies and those midway, which cost little here and let the bar rise."""
    half = shifts.step // 2 * (len(shifts) > 1)
    return np.unique(np.r_[shifts.start - half, shifts, np.add(shifts, half)])


def _describe(plan: Plan, own: Search, indices: Sequence[int], c: Cutting, group: np.void) -> None:
    """Fill in what a group takes from its searches."""
    lengths = [len(plan.waveforms[plan.searches[index].waveform].template) for index in indices]
    group["first"], group["stride"], group["clocks"] = indices[0], len(plan.offsets), len(indices)
    group["band"], group["points"] = own.band, own.points or plan.grid.size
    group["pieces"], group["shortest"] = len(c.pieces), min(lengths)
    group["cell"], group["apart"], group["ripple"] = own.cell, own.apart, own.ripple
    # Halving a step in frequency leaves a quarter of its loss.
    between = math.pi * own.shifts.step / plan.grid.size * plan.waveforms[own.waveform].duration
    kept = own.kept * math.exp(0.75 * between**2 * (len(own.shifts) > 1 < own.shifts.step))
    group["slack"], group["kept"] = own.slack, kept
    group["reach"] = np.ptp(lengths) // len(lengths) + own.slack
    group["level"] = plan.screens[1] * kept * c.kept
    group["sure"] = tuning.SURE_MATCH * min(lengths) * kept * c.kept


def _weights(
    c: Cutting, own: Search, shifts: Array, size: int, delays: Array, gains: Array, ends: Array
) -> Array:
    """For each shift, what adds the pieces' outputs up to the template's, with unit variance.

    The outputs for a coarse shift are those of a block that has been moved down by it, and by
    the first bin of the band.
    """
    omegas = own.centre + math.tau / size * (shifts - own.band - np.repeat(c.coarse, np.diff(ends)))
    rows = gains.conj() / np.linalg.norm(gains) * np.exp(-1j * omegas[:, None] * delays)
    return np.pad(rows, ((0, 0), (0, MOST_PIECES - len(gains)))).astype(np.complex64)
