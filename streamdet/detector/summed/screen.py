"""The kernel that sums the pieces' correlations in each block, and picks out the peaks.

A block is as long as several templates, too long for the cache. So it is correlated in overlapping
*segments* of a few pieces. Pieces that are alike share one correlation. A hypothesis uses only the
bins of its template's band, and the next with the same bins, such as another GPS code, finds them
ready.
"""

import math
from typing import Any

import numpy as np

from streamdet.compiled.address import Record, refer
from streamdet.compiled.jit import inline, lean_kernel, portable, step
from streamdet.compiled.vector import (
    LANES,
    if_less,
    lane_numbers,
    largest,
    load,
    maximum,
    power,
    splat,
    store,
    total,
    zeros,
)
from streamdet.detector.plan.plan import HISTORY
from streamdet.detector.scan import Stages, shape_block
from streamdet.detector.stages.candidates import next_candidate
from streamdet.detector.stages.correlate import weigh_spectra
from streamdet.detector.stages.settings import Settings
from streamdet.detector.stages.shape import Shaped, is_raised
from streamdet.detector.summed.decision import HEIGHT, HYPOTHESIS, POSITION, VARIANCES
from streamdet.detector.summed.plan import OVERLAP, SummedPlan, colour_of
from streamdet.dsp import fft
from streamdet.dsp.framing import Span
from streamdet.dsp.level import usual
from streamdet.stream import Array

UNIT = 3  # in a summary, after the entries of ``scan``: what 1 in the latest block is in the stream


class Tables(Record):
    """The plan as the kernel reads it. A *term* is one piece in one search."""

    segment: int
    hypotheses: Array
    bars: Array
    lengths: Array  # [waveform]
    terms: Array  # [search]: its first; and then the end of the last one's
    kinds: Array  # [term]: its response. Those that share one follow each other
    offsets: Array  # [term]: its start, in outputs
    responses: Array  # planes, in the order of a transform
    orders: Array  # [points + k]: the bin at place k in a transform of so many points
    places: Array  # [points + bin]: and the reverse
    twiddles: Array
    identity: Array  # the response that takes a block's spectrum back to its samples


class Screened(Record):
    """What one thread changes."""

    shaped: Array  # [channel] planes: the block's samples, and then zeros
    spectra: Array  # [channel, segment] planes
    bins: Array  # the same for one hypothesis
    response: Array  # planes: one that has been moved
    output: Array
    powers: Array
    sums: Array  # over one channel's pieces
    heights: Array  # and over the channels, as a share of the bar
    history: Array  # [hypothesis]: the colour of the latest blocks, infinite where there is none
    variances: Array  # [channel]: of one piece's correlation, in the long run
    highest: Array  # [search]: the greatest sum of |T|²/variance that was no candidate
    peaks: Array


def make_tables(plan: SummedPlan) -> Tables:
    """Lay a plan out for the kernel."""
    segment, sizes = plan.segment, set(plan.hypotheses["points"].tolist())
    orders, places = np.zeros((2, 2 * segment), np.int32)
    for points in {*sizes, segment}:
        orders[points : 2 * points] = fft.bin_numbers(points)
        places[points : 2 * points] = np.argsort(orders[points : 2 * points])
    sought = [plan.pieces[search.waveform] for search in plan.searches]
    responses = zeros(sum(len(set(each.kinds)) for each in sought), 2, max(sizes))
    kinds: list[int] = []
    offsets, count = [], 0
    for search, pieces in zip(plan.searches, sought, strict=True):
        points = search.points or segment
        bins = (search.band + orders[points : 2 * points]) % segment
        starts = np.rint(pieces.starts * points / segment).astype(int)
        for kind in np.unique(pieces.kinds):
            band = pieces.response(kind, search.centre, segment, bins)
            responses[count, :, :points] = band.real, band.imag
            offsets += starts[pieces.kinds == kind].tolist()
            kinds += [count] * (len(offsets) - len(kinds))
            count += 1
    return Tables(
        segment=segment,
        hypotheses=plan.hypotheses,
        bars=plan.bars,
        lengths=np.array([len(w.template) for w in plan.waveforms]),
        terms=np.cumsum([0, *map(len, sought)]),
        kinds=np.array(kinds),
        offsets=np.array(offsets),
        responses=responses,
        orders=orders,
        places=places,
        twiddles=fft.twiddles(segment),
        identity=fft.response(np.ones(1), plan.grid.size),
    )


def make_screened(plan: SummedPlan) -> Screened:
    """Room for one thread."""
    size, segment, channels = plan.grid.size, plan.segment, plan.channels
    most, count = int(plan.hypotheses["points"].max()), size // _hop(segment) + 2
    outputs = count * _hop(most) + 4 * LANES
    return Screened(
        shaped=zeros(channels, 2, (count + 1) * _hop(segment)),
        spectra=zeros(channels, count, 2, segment),
        bins=zeros(channels, count, 2, most),
        response=zeros(2, most),
        output=zeros(2, most),
        powers=zeros(outputs),
        sums=zeros(outputs),
        heights=zeros(outputs),
        history=zeros(len(plan.hypotheses), HISTORY),
        variances=np.zeros(channels),
        highest=np.zeros(len(plan.searches)),
        peaks=np.zeros((int((size // plan.hypotheses["cell"] + 2).sum()), VARIANCES + channels)),
    )


@portable
def _hop(points: int) -> int:
    """How many outputs of a transform of so many points are whole correlations."""
    return points - points // OVERLAP


@step
def _transform_segments(s: Settings, t: Tables, spectrum: Array, x: Array, spectra: Array) -> None:
    """From a block's spectrum to its samples, and to its segments' spectra."""
    fft.correlate(spectrum, t.identity, x, s.size, s.twiddles)
    for m in range(len(spectra)):
        for n in range(0, t.segment, LANES):
            store(spectra[m], n, load(x, m * _hop(t.segment) + n))
        fft.forward(spectra[m], t.segment, t.twiddles)


@step
def _correlate(t: Tables, h: Any, bins: Array, kind: int, wanted: range, out: Screened) -> None:
    """Fill a range of ``out.powers`` with one piece's |T|²."""
    points, response, output, powers = h.points, t.responses[kind], out.output, out.powers
    if h.turn:
        order, places = t.orders[points : 2 * points], t.places[points : 2 * points]
        fft.take_band(response, -h.turn, order, places, out.response)
        response = out.response
    hop = _hop(points)
    for m in range(wanted.start // hop, (wanted.stop - 1) // hop + 1):
        fft.correlate(bins[m], response, output, points, t.twiddles)
        for n in range(0, hop, LANES):
            store(powers, m * hop + n, power(load(output, n)))


@step
def _add_terms(powers: Array, offsets: Array, count: int, earlier: bool, sums: Array) -> None:
    """Add so many powers from each of these offsets to any ``earlier`` sums."""
    period = offsets[-1] - offsets[len(offsets) - 2] if len(offsets) > 2 and not earlier else 0
    for k in range(1, len(offsets)):
        period *= offsets[k] - offsets[k - 1] == period
    summed = min(period, count) if period >= 4 * LANES else count
    for n in range(0, summed, 2 * LANES):
        a, b = (load(sums, n), load(sums, n + LANES)) if earlier else (splat(0.0), splat(0.0))
        for offset in offsets:
            a, b = a + load(powers, n + offset), b + load(powers, n + offset + LANES)
        store(sums, n, a)
        store(sums, n + LANES, b)
    # Evenly spaced terms differ from those one period before only in the first and the last.
    gained, lost = offsets[-1], offsets[0] - period
    for n in range(summed, count, LANES):
        store(sums, n, load(sums, n - period) + load(powers, n + gained) - load(powers, n + lost))


@step
def _sum_pieces(t: Tables, h: Any, bins: Array, count: int, out: Screened) -> tuple[float, float]:
    """Fill so many of ``out.sums`` for one channel. Returns the highest, and a term's mean."""
    first = begin = t.terms[h.search]
    last, sums = t.terms[h.search + 1], out.sums
    for end in range(first + 1, last + 1):
        if end == last or t.kinds[end] != t.kinds[begin]:
            wanted = range(t.offsets[begin], t.offsets[end - 1] + count)
            _correlate(t, h, bins, t.kinds[begin], wanted, out)
            _add_terms(out.powers, t.offsets[begin:end], count, begin > first, sums)
            begin = end
    peak = summed = splat(0.0)
    for n in range(0, count, LANES):
        value = if_less(lane_numbers(), count - n, load(sums, n), 0.0)
        peak, summed = maximum(peak, value), summed + value
    return largest(peak), total(summed) / (count * (last - first))


@step
def _weigh(sums: Array, count: int, weight: float, earlier: bool, heights: Array) -> float:
    """Add one channel's weighted sums to any ``earlier`` heights. Returns the highest."""
    peak = splat(0.0)
    for n in range(0, count, LANES):
        value = if_less(lane_numbers(), count - n, load(sums, n) * weight, 0.0)
        value = value + load(heights, n) if earlier else value
        store(heights, n, value)
        peak = maximum(peak, value)
    return largest(peak)


@inline
def _height(
    s: Settings,
    t: Tables,
    number: int,
    latest: int,
    shaped: Shaped,
    slot: int,
    bar: float,
    out: Screened,
) -> float:
    """One hypothesis's highest. If that is over 1, ``out.heights`` is filled.

    ``latest`` is the hypothesis whose bins ``out.bins`` holds, or −1.
    """
    h, height, earlier = t.hypotheses[number], 0.0, False
    before = t.hypotheses[max(latest, 0)]
    is_ready = latest >= 0 and before.first == h.first and before.points == h.points
    order = t.orders[h.points : 2 * h.points]
    count = (s.size - t.lengths[h.waveform]) * h.points // t.segment + 1
    for c in range(s.channels):
        channel = shaped.channels[c]
        if channel.noise > 0:
            for m in range(0 if is_ready else out.bins.shape[1]):
                fft.take_band(
                    out.spectra[c, m], h.first, order, t.places[t.segment :], out.bins[c, m]
                )
            peak, mean = _sum_pieces(t, h, out.bins[c], count, out)
            own = colour = colour_of(mean, channel.level)
            if slot >= 0:
                out.history[number, slot] = own
                colour = usual(out.history[number], h.ripple)
            elif is_raised(channel):  # a strong burst is no colour
                own = colour = min(own, 1.0)
            out.variances[c] = colour * channel.power
            weight = 1 / (bar * min(colour, own) * channel.power)
            height = peak * weight
            if s.channels > 1 or height > 1:
                height, earlier = _weigh(out.sums, count, weight, earlier, out.heights), True
    return height


@step
def _screen(
    s: Settings, t: Tables, shaped: Shaped, slot: int, owned: range, end: int, out: Screened
) -> int:
    """Put each hypothesis's peaks in ``out.peaks``. Returns how many. Slot −1 keeps no history."""
    live, count, latest = 0, 0, -1
    for c in range(s.channels):
        if shaped.channels[c].noise > 0:
            _transform_segments(s, t, shaped.spectrum[c], out.shaped[c], out.spectra[c])
            live += 1
    for number in range(len(t.hypotheses)):
        h = t.hypotheses[number]
        if not s.runs[h.search]:
            continue
        spacing, bar = t.segment // h.points, t.bars[h.search, live]
        height, latest = _height(s, t, number, latest, shaped, slot, bar, out), number
        out.highest[h.search] = max(out.highest[h.search], min(height, 1.0) * bar)
        # A position belongs to the nearest output.
        last = min(
            (owned.stop - 1 + spacing // 2) // spacing, (end - t.lengths[h.waveform]) // spacing
        )
        outputs = range((owned.start + spacing // 2) // spacing, (last + 1) * (height > 1))
        radius = max(h.cell // spacing, 1)
        k = next_candidate(out.heights, outputs.start, outputs, radius)
        while k < outputs.stop and count < len(out.peaks):
            peak, count = out.peaks[count], count + 1
            peak[HYPOTHESIS], peak[POSITION], peak[HEIGHT] = number, k * spacing, out.heights[k]
            for c in range(s.channels):
                peak[VARIANCES + c] = out.variances[c]
            k = next_candidate(out.heights, k + radius + 1, outputs, radius)
    return count


@lean_kernel
def screen(
    span: Span, s: Settings, t: Tables, stages: Stages, out: Screened, summary: Array, reports: bool
) -> tuple[int, int, int, int]:
    """Screen blocks until one has peaks, which is left in the stages' records.

    Returns the next block, the number of peaks, and their block's origin and end.
    """
    block, white, shaped = stages.block, stages.white, stages.shaped
    for number in range(span.first_block, span.end_block):
        origin, owned, end = shape_block(refer(span), number, reports, s, stages, summary)
        slot = number % HISTORY
        out.history[:, slot] = math.inf
        if shaped.levels[slot] < math.inf:
            weigh_spectra(s, white, shaped)
            # A whitener or an array's eigenvectors change, and their colours have no history.
            kept = slot if s.channels == 1 and not white.state[0].active else -1
            count = _screen(s, t, shaped, kept, owned, end, out)
            if count and reports:
                summary[UNIT] = block.unit
                return number + 1, count, origin, end
    return span.end_block, 0, 0, 0
