"""Plans the screen that a template's clock rates and frequencies share.

A clock error hardly changes a short piece of the template: it only moves it. A small offset in
frequency only turns its phase. And short pieces are of few *kinds*: two bits of FSK make four. So
the block is correlated once with each kind, at a few *coarse* frequencies. The correlation with the
whole template, at any clock rate and *fine* frequency, is then a weighted sum of those outputs,
each taken at its own delay.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streamdet.compiled.vector import LANES, to_planes, zeros
from streamdet.detector import tuning
from streamdet.detector.plan.pieces import Pieces, cut
from streamdet.detector.plan.plan import Plan
from streamdet.detector.plan.search import Search, best_band
from streamdet.detector.plan.waveform import Waveform
from streamdet.detector.tails import log_tail
from streamdet.dsp import fft
from streamdet.stream import Array

MOST_FINE = 2 * LANES  # frequencies that each coarse one serves
MOST_PIECES = MOST_FINE
_SHORTEST_PIECE = 4  # outputs
_MOST_ENTRIES = 1 << 23  # in the tables of all templates, which take 8 bytes each
_FEWEST_HYPOTHESES = 6  # fewer cost less than twice the simplest pieces
# Measured times for each output, in those of one kind's correlation: of gathering the band, of
# adding one piece's power, of one term of a weighted sum, and of a hypothesis by itself.
_GATHERING, _ADDING, _WEIGHING, _PLAIN = 1.0, 0.05, 0.125, 1.3
_IN_PAYLOADS = 0.01  # the share of the weighted sums that a stream's packets ask for
# Those times leave out the placing of peaks. On recordings, pieces that promise less are slower.
LEAST_GAIN = 3

GROUP = np.dtype(  # one template in one span of frequencies, at all its clock rates
    [(name, np.int64) for name in ("first", "stride", "clocks")]  # its searches
    + [(name, np.int64) for name in ("band", "points", "pieces", "kinds", "coarse", "fine")]
    + [(name, np.int64) for name in ("template", "response", "weight")]  # its places in the tables
    + [(name, np.int64) for name in ("shortest", "cell", "apart", "slack")]  # as in ``Search``
    + [(name, np.float64) for name in ("lowest", "step")]  # of its fine frequencies, in bins
    + [("kept", np.float64)]  # the least share of a peak that they see
    + [("midway", np.float64)]  # and that is seen between two outputs
    + [(name, np.float64) for name in ("level", "sure", "ripple")]  # as in ``screen_bar``
    + [(name, np.float64) for name in ("gate", "others")]  # as ``_gate`` gives them, per level
    + [("clutter", np.float64)],  # its power in one piece, over the mean bound near there
    align=True,
)


class Tables(NamedTuple):
    """Spectra are in the order of a group's transform."""

    groups: Array  # of GROUP
    orders: Array  # [points + k]: the bin at place k in a transform of so many points
    spectra: Array  # [template]: its power spectrum, averaged over a group's frequencies
    responses: Array  # [template, coarse, kind] planes
    terms: Array  # [search, piece]: its kind, and its delay in outputs
    middles: Array  # [search]: samples from its template's start to the middle of its energy
    weights: Array  # planes: each template's, as ``_weights`` lays them out


class Band(NamedTuple):
    """The bins that a template needs anywhere in a span around 0 Hz."""

    first: int
    points: int
    inside: float  # the share of its power that they hold
    midway: float  # the share of a peak that is seen between two outputs


class Cutting(NamedTuple):
    """One way to cut a template, with a row for each clock rate."""

    pieces: Pieces
    kinds: Array  # the piece that stands for each
    band: Band
    delays: Array  # of each piece, in samples
    gains: Array  # and its weight, for unit variance at the worst rate and the same peak at all
    coarse: int  # how many such frequencies
    fine: int  # and how many each serves
    between: float  # the least share of a peak that is seen between two fine ones
    kept: float  # the share that the pieces keep on average, at the worst rate
    cost: float  # in correlations of one output


def _gate(plan: Plan, pieces: int, kept: float, midway: float) -> tuple[float, float]:
    """What a burst at the threshold adds to its pieces' powers, and the least that noise adds."""
    return plan.threshold * kept * (2 + midway) / 3, pieces - 1 - tuning.GATE * (pieces - 1) ** 0.5


def _laid(w: Waveform, pieces: Pieces, kinds: Array, spacing: int) -> tuple[Array, Array, float]:
    """Where each piece's kind fits a waveform best, and its gain there.

    Last comes the variance of the weighted sum in unit noise, which overlaps change.
    """
    length, sought, rows = pieces.length, pieces.alpha[kinds], np.arange(len(pieces))
    ideal = (pieces.starts + length / 2) / (1 + (w.clock_error or 0)) - length / 2
    starts = np.maximum(np.rint(ideal / spacing) + np.c_[-1:2], 0).astype(int) * spacing
    alpha = np.pad(w.alpha / len(w.alpha) ** 0.5, (0, 2 * (length + spacing)))
    gains = np.einsum("spk,pk->sp", sliding_window_view(alpha, length)[starts], sought.conj())
    # A piece that moves leaves a gap on one side, and overlaps on the other.
    best = (np.abs(gains) * (1 - np.abs(starts - ideal) / length)).argmax(axis=0)
    starts, gains, whole = starts[best, rows], gains[best, rows], np.zeros(len(alpha), complex)
    for start, piece in zip(starts, gains[:, None] * sought, strict=True):
        whole[start : start + length] += piece
    return starts, gains, float(np.vdot(whole, whole).real)


def _cutting(
    plan: Plan, clocks: Sequence[Waveform], span: float, band: Band, pieces: Pieces, kinds: Array
) -> Cutting:
    size, length, count = plan.grid.size, pieces.length, len(pieces)
    laid = (_laid(w, pieces, kinds, size // band.points) for w in clocks)
    delays, gains, variances = map(np.array, zip(*laid, strict=True))
    peaks = (np.abs(gains) ** 2).sum(axis=1)
    matched = (peaks**2 / variances).min()
    gains *= matched**0.5 / peaks[:, None]
    coarse = _coarse_count(span, size, pieces)
    scallop = np.mean(np.sinc(np.linspace(0, span / coarse / 2 * length / size)) ** 2)
    kept = float(matched * scallop * band.inside)
    width = span / coarse * pieces.waveform.duration * math.tau / size
    fine = LANES if _between(width / LANES) >= 10 ** (-tuning.SCALLOP_DB / 40) else MOST_FINE
    passed = math.exp(log_tail(sum(_gate(plan, count, kept, band.midway)), count))
    summing = count * len(clocks) * (_ADDING + _WEIGHING * fine * (passed + _IN_PAYLOADS))
    cost = band.points * (_GATHERING + coarse * (len(set(kinds)) + summing))
    between = _between(width / fine)
    return Cutting(pieces, kinds, band, delays, gains, coarse, fine, between, kept, cost)


def _between(step: float) -> float:
    """The share of a peak midway between two frequencies, so many radians a duration apart."""
    return math.exp(-((step / 2) ** 2))


def _coarse_count(span: float, size: int, pieces: Pieces) -> int:
    return max(math.ceil(span * pieces.length / size / tuning.COARSE_STEP), 1)


def _spread(taps: Array, span: float, size: int) -> Array:
    """Their power spectrum, averaged over a span of so many bins."""
    lags = np.fft.ifft(np.abs(np.fft.fft(taps, size)) ** 2)
    return np.maximum(np.fft.fft(lags * np.sinc(span * np.fft.fftfreq(size))).real, 0)


def _bands(plan: Plan, w: Waveform, span: float) -> Iterator[Band]:
    """Those that keep enough of a peak, from the widest down."""
    points = size = plan.grid.size
    powers, spread = _spread(w.alpha, 0, size), _spread(w.alpha, span, size)
    distinct, least = _spread(w.distinct, span, size), 10 ** (-tuning.SCALLOP_DB / 10)
    while points >= fft.SMALLEST:
        first, inside, _ = best_band(spread, points)
        midway = best_band(powers, points)[2] if points < size or plan.is_working else 1.0
        _, held, seen = best_band(distinct, points)
        # Lines make a peak look broad, so the template must pass without them too. A search of
        # clock rates, which is slow and loses more between its rates, forgoes 0.3 dB for speed.
        is_blunt = held < tuning.PIECES_BAND or (held * seen < least and w.clock_error is None)
        if points < size and (inside * midway < least or is_blunt):
            return
        yield Band(first, points, inside, midway)
        points //= 2


def _span(search: Search, size: int) -> float:
    """Of its frequencies, in bins."""
    return min(
        (search.high - search.low) * size / math.tau, len(search.shifts) * search.shifts.step
    )


def _best_cutting(
    plan: Plan, clocks: Sequence[Waveform], span: float, most: float
) -> Cutting | None:
    """The best for these waveforms, of those that are close to them and cost under the most."""
    size, nominal, best, price = plan.grid.size, clocks[len(clocks) // 2], None, math.inf
    bands = list(_bands(plan, nominal, span))[-2:]
    for count in range(min(MOST_PIECES, len(clocks[-1].template) // _SHORTEST_PIECE), 1, -1):
        pieces = cut(nominal, len(nominal.template) / count)
        coarse, kinds = _coarse_count(span, size, pieces), pieces.alike(tuning.LIKE_PIECE)
        for band in bands:
            is_resolved = pieces.length * band.points >= _SHORTEST_PIECE * size
            outputs = coarse * len(set(kinds)) * band.points
            entries = outputs + coarse * len(clocks) * count * MOST_FINE
            fits = entries * len(plan.waveforms) <= _MOST_ENTRIES * len(clocks)
            if is_resolved and fits and outputs < min(most, price):
                c = _cutting(plan, clocks, span, band, pieces, kinds)
                own = c.cost / c.kept**tuning.WORTH_KEEPING
                if c.kept >= tuning.PIECES_KEEP and c.cost < most and own < price:
                    best, price = c, own
    return best


def _cuttings(plan: Plan, places: int, span: float) -> list[tuple[list[int], Cutting]]:
    """Each template's waveforms and their cutting; or nothing, unless all gain much by one."""
    if plan.channels > 1 or not plan.is_complex or any(search.ridge for search in plan.searches):
        return []
    cuttings = []
    for _, each in groupby(range(len(plan.waveforms)), lambda k: plan.waveforms[k].name):
        numbers = list(each)
        searches = [plan.searches[number * places] for number in numbers]
        if sum(len(s.shifts) for s in searches) < _FEWEST_HYPOTHESES:
            return []
        plain = _PLAIN * sum(len(s.shifts) * (s.points or plan.grid.size) for s in searches)
        clocks = [plan.waveforms[number] for number in numbers]
        if not (cutting := _best_cutting(plan, clocks, span, plain / LEAST_GAIN)):
            return []
        cuttings.append((numbers, cutting))
    return cuttings


def make_tables(plan: Plan) -> Tables:
    """They have no groups if each search is to be screened by itself."""
    size, places = plan.grid.size, len(plan.searches) // len(plan.waveforms)
    span = max(_span(search, size) for search in plan.searches)
    cuttings = _cuttings(plan, places, span)
    most = max((c.band.points for _, c in cuttings), default=0)
    groups, orders = np.zeros((len(cuttings), places), GROUP), np.zeros(2 * most, np.int32)
    terms = np.zeros((len(plan.searches) * bool(cuttings), MOST_PIECES, 2), int)
    spectra, weights = zeros(len(cuttings), most), [np.zeros(0, complex)]
    responses: list[Array] = []
    for number, (numbers, c) in enumerate(cuttings):
        (firsts, kinds), points = np.unique(c.kinds, return_inverse=True), c.band.points
        orders[points : 2 * points] = order = fft.bin_numbers(points)
        bins, own = (c.band.first + order) % size, groups[number]
        own["template"], own["kinds"] = number, len(firsts)
        own["response"], own["weight"] = len(responses), sum(map(len, weights))
        sidelobes = _sidelobes(c.pieces)
        for place, group in enumerate(own):
            indices = [each * places + place for each in numbers]
            _describe(plan, indices, places, span, c, sidelobes, group)
            terms[indices, : len(kinds), 0] = kinds
            terms[indices, : len(kinds), 1] = c.delays * points // size
        spread = _spread(c.pieces.waveform.alpha, span, size)[bins]
        spectra[number, :points] = spread / (spread.sum() * size)
        for omega in _middles(span, c.coarse) * math.tau / size:
            responses += [c.pieces.response(kind, omega, size, bins) for kind in firsts]
        weights.append(_weights(c, span, size).ravel())
    planes = zeros(len(responses), 2, most)
    for plane, response in zip(planes, responses, strict=True):
        plane[:, : len(response)] = response.real, response.imag
    middles = np.repeat([-w.times[0] for w in plan.waveforms], places)
    return Tables(
        groups.ravel(), orders, spectra, planes, terms, middles, to_planes(np.hstack(weights))
    )


def _sidelobes(pieces: Pieces) -> float:
    """The mean bound within a signal like the template, over the bound at the template itself."""
    template = pieces.waveform.template
    size, energy = fft.fft_size(len(template)), np.vdot(template, template).real
    powers = (np.abs(np.fft.fft(pieces.alpha, size)) ** 2).sum(axis=0)
    return float(powers @ np.abs(np.fft.fft(template, size)) ** 2 / (size * len(template) * energy))


def _middles(span: float, count: int) -> Array:
    """Of the equal parts of a span around 0."""
    return (np.arange(count) + 0.5) * span / count - span / 2


def _describe(
    plan: Plan,
    indices: Sequence[int],
    places: int,
    span: float,
    c: Cutting,
    sidelobes: float,
    group: np.void,
) -> None:
    """Fill in what a group takes from its searches."""
    size, own = plan.grid.size, plan.searches[indices[len(indices) // 2]]
    lengths = [len(plan.waveforms[plan.searches[index].waveform].template) for index in indices]
    centre = own.centre * size / math.tau
    middle = round(centre + (own.shifts[0] + own.shifts[-1]) / 2)
    group["first"], group["stride"], group["clocks"] = indices[0], places, len(indices)
    group["band"], group["points"] = c.band.first + middle, c.band.points
    group["pieces"], group["coarse"], group["shortest"] = len(c.pieces), c.coarse, min(lengths)
    group["lowest"] = middle - centre + _middles(span, c.coarse * c.fine)[0]
    group["fine"], group["step"] = c.fine, span / (c.coarse * c.fine)
    for name in ("cell", "apart", "slack", "ripple"):
        group[name] = getattr(own, name)
    group["kept"], group["midway"] = c.between, c.band.midway
    kept = c.kept * c.between * c.band.midway
    group["level"], group["sure"] = plan.screens[1] * kept, tuning.SURE_MATCH * min(lengths) * kept
    burst, group["others"] = _gate(plan, len(c.pieces), c.kept, c.band.midway)
    group["gate"] = burst / group["level"]
    # That mean is the clutter's in each piece, and the sidelobes of a burst at the threshold.
    group["clutter"] = tuning.TRUSTED_CLUTTER / (len(c.pieces) + burst * sidelobes)


def _weights(c: Cutting, span: float, size: int) -> Array:
    """What adds the pieces' outputs up to the template's, as [coarse, clock, vector, piece, lane].

    The outputs are those of a block that has been moved down by the band's first bin.
    """
    shifts = _middles(span, c.coarse * c.fine).reshape(c.coarse, 1, -1, 1, LANES) - c.band.first
    gains, delays = (each[:, None, :, None] for each in (c.gains, c.delays))
    return gains.conj() * np.exp(-1j * math.tau / size * shifts * delays)
