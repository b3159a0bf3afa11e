"""Stage 4: correlates the shaped block with each hypothesis.

One search is a template at a run of frequencies, which are whole bins apart. If the template fills
only part of the band, each frequency needs only those bins and a transform of that size, whose
outputs lie further apart than the samples. A candidate's *height* is its |T|² over the screen's.
"""

import math
from typing import Any

import numpy as np
from numpy import uint64

from streamdet.compiled.address import Record
from streamdet.compiled.jit import inline, step
from streamdet.compiled.vector import (
    LANES,
    conj,
    count_less,
    if_less,
    imag,
    join,
    largest,
    load,
    maximum,
    power,
    real,
    splat,
    store,
    to_planes,
    total,
    zeros,
)
from streamdet.detector import tuning
from streamdet.detector.plan.plan import HISTORY, WHITENER_TAPS
from streamdet.detector.rule import screen_bar
from streamdet.detector.stages.settings import Settings
from streamdet.detector.stages.shape import Shaped
from streamdet.detector.stages.whiten import Whitened
from streamdet.dsp import fft
from streamdet.dsp.level import usual
from streamdet.dsp.shaping import STRETCH
from streamdet.stream import Array

_RUN = 256  # outputs that are looked at again if one of them is a burst


class Correlated(Record):
    """One search's outputs, and every search's background."""

    heights: Array  # the best of any hypothesis, at each output in the order of time
    shifts: Array  # and that hypothesis's
    colours: Array  # [channel]: the output's variance over that in white noise
    history: Array  # [search]: the colour of the latest blocks, infinite where there is none yet
    near_miss: float  # the highest |T|² over its variance
    energies: Array  # [search, hypothesis]: of the whitened weights
    versions: Array  # [search]: the whitener's, when those were worked out
    places: Array  # [bin]: where a block's transform puts it
    times: Array  # [points + k]: the time of output k of a transform of so many points
    bins: Array  # [channel] planes: a search's, in their natural order
    output: Array
    ones: Array  # planes: the response for a spectrum that has been folded
    sums: Array  # three arrays of outputs in the transform's order: this hypothesis, best, shift
    runs: Array  # planes: the highest powers of each _RUN outputs by lane, and their sums
    whitened: Array  # planes: the only search's response with the whitener's in it, or empty
    boosts: Array  # [stretch]: by how much its windows are quieter than the block


def make_runs(points: int) -> Array:
    """Room for ``peak_and_mean``."""
    return zeros(2, max(points // _RUN, 1) * LANES)


def make_correlated(s: Settings, shaped: Shaped) -> Correlated:
    """Room for one thread."""
    searches, live = s.searches, len(shaped.channels)
    most = int(np.where(searches["is_sorted"], searches["points"], s.size).max())
    reach = most + s.shifts.max() - s.shifts.min()
    bands = searches["points"][searches["is_sorted"]]
    times = np.zeros(2 * bands.max(initial=0), np.int32)
    for points in set(bands.tolist()):
        times[points : 2 * points] = fft.bin_numbers(points)
    places = fft.bin_places(s.size) if len(times) else times
    # A spectrum that is used once can take its own output, which spares the cache.
    in_place = len(searches) == 1 and live == 1 and not len(times)
    return Correlated(
        heights=zeros(most),
        shifts=zeros(most),
        colours=np.ones(live),
        history=zeros(len(searches), HISTORY),
        near_miss=0.0,
        energies=np.ones((len(searches), searches["count"].max())),
        versions=np.zeros(len(searches), np.int64),
        places=places,
        times=times,
        bins=zeros(live, 2, reach if len(times) else 0),
        output=shaped.spectrum[0] if in_place else zeros(2, most),
        ones=to_planes(np.ones(s.size // 4 if len(bands) < len(searches) else 0)),
        sums=zeros(3, most),
        runs=make_runs(most),
        whitened=zeros(2, s.size) if in_place and s.whitens else np.zeros((2, 0), np.float32),
        boosts=zeros(s.size // STRETCH),
    )


@step
def _whitened_energies(s: Settings, search: Any, lags: Array, energies: Array) -> None:
    """Each hypothesis's, from the autocorrelations of the weights and of the filter."""
    own = s.lags[search.waveform]
    for h in range(search.count):
        omega = search.centre + math.tau * s.shifts[search.first + h] / s.size
        turn, summed = complex(math.cos(omega), math.sin(omega)), 0j
        for lag in range(WHITENER_TAPS - 1, 0, -1):
            summed = (summed + own[lag] * lags[lag].conjugate()) * turn
        energies[h] = max(lags[0].real + 2 * summed.real, 1e-12)


@step
def _multiply(planes: Array, response: Array, size: int, conjugate: bool, out: Array) -> None:
    for k in range(0, size, LANES):
        factor = load(response, k) * size
        store(out, k, load(planes, k) * (conj(factor) if conjugate else factor))


@inline
def weigh_spectra(s: Settings, white: Whitened, shaped: Shaped) -> None:
    """Give the spectra the filter that the templates need, so that those can stay as they are."""
    if white.state[0].active and not s.envelope:
        for c in range(s.channels):
            _multiply(shaped.spectrum[c], white.response, s.size, False, shaped.spectrum[c])


@step
def peak_and_mean(output: Array, points: int, runs: Array) -> tuple[float, float]:
    """Of the output's power. The mean leaves out bursts."""
    peak, summed, run = splat(0.0), splat(0.0), min(points, _RUN)
    for begin in range(0, points, run):
        peaks = sums = splat(0.0)
        for n in range(begin, begin + run, 2 * LANES):
            p, q = power(load(output, n)), power(load(output, n + LANES))
            peaks, sums = maximum(peaks, maximum(p, q)), sums + (p + q)
        store(runs, begin // _RUN * LANES, join(peaks, sums))
        peak, summed = maximum(peak, peaks), summed + sums
    highest, mean = largest(peak), total(summed) / points
    if highest > tuning.BURST_POWER * mean:
        summed, count, ceiling = splat(0.0), points, tuning.BURST_POWER * mean
        for begin in range(0, points, run):
            known = load(runs, begin // _RUN * LANES)
            if count_less(real(known), ceiling) == LANES:
                summed += imag(known)
                continue
            for n in range(begin, begin + run, LANES):
                p = power(load(output, n))
                summed += if_less(p, ceiling, p, 0.0)
                count -= LANES - count_less(p, ceiling)
        mean = total(summed) / count
    return highest, mean


@inline
def own_colour(mean: float, channel: Any) -> float:
    """The colour that one block shows, from its mean |T|² for weights of unit energy."""
    own = mean / channel.level + 1e-9
    # Raised impulses may lie outside the template's band, and feign a low colour.
    return max(own, min(own / channel.calm, 1.0))


@step
def _add(output: Array, points: int, weight: float, sign: int, earlier: bool, sums: Array) -> float:
    """Add one channel's weighted powers to the ``earlier`` ones. Returns the highest sum."""
    peak = splat(0.0)
    for n in range(0, points, LANES):
        value = power(load(output, n)) * weight
        if sign:
            value = if_less(0.0, real(load(output, n)) * sign, value, 0.0)
        value = value + load(sums, n) if earlier else value
        store(sums, n, value)
        peak = maximum(peak, value)
    return largest(peak)


@step
def _keep_best(sums: Array, points: int, shift: int, earlier: bool) -> None:
    now, best, shifts = sums[0], sums[1], sums[2]
    for n in range(0, points, LANES):
        before = load(best, n) if earlier else splat(-1.0)
        store(shifts, n, if_less(before, load(now, n), splat(1.0 * shift), load(shifts, n)))
        store(best, n, maximum(before, load(now, n)))


@step
def find_quiet(shaped: Shaped, size: int, length: int, boosts: Array) -> float:
    """Fill ``boosts`` for the windows that start at each stretch. Returns the largest."""
    count, width, full = size // STRETCH, max(length // STRETCH, 1), 0.0
    boosts[:count] = 0.0
    for c in range(len(shaped.channels)):
        if shaped.channels[c].noise > 0:
            full += shaped.channels[c].power * (STRETCH * width * tuning.QUIET_WINDOW)
            for k in range(0, count, LANES):
                store(boosts, k, load(boosts, k) + load(shaped.stretches[c], k))
    summed, least = 0.0, full
    for k in range(width - 1):
        summed += boosts[k]
    for k in range(count - width + 1):
        summed += boosts[uint64(k + width - 1)]
        boosts[uint64(k)], summed, least = summed, summed - boosts[uint64(k)], min(least, summed)
    for k in range(count - width + 1 if least < full else 0):
        boosts[k] = full / min(max(boosts[k], 1e-4 * full), full)
    return full / max(least, 1e-4 * full)


@inline
def boost_at(boosts: Array, size: int, length: int, at: int) -> float:
    """Of the window that starts at this sample."""
    width = max(length // STRETCH, 1)
    stretch = (at + (length - width * STRETCH + STRETCH) // 2) // STRETCH
    return float(boosts[min(stretch, size // STRETCH - width)])


@step
def _sort_bins(spectrum: Array, first: int, count: int, places: Array, bins: Array) -> None:
    """Copy a run of bins, in their natural order."""
    mask = len(places) - 1
    for k in range(count):
        at = uint64(places[uint64((first + k) & mask)])
        bins[0, k], bins[1, k] = spectrum[0, at], spectrum[1, at]


@inline
def output_count(s: Settings, search: Any, white: Whitened) -> int:
    """A whitener may cut all but a template's edges, whose peak a folded screen would step over."""
    is_sharpened = white.state[0].active and not (s.envelope or search.is_sorted)
    return int(s.size if is_sharpened else search.points or s.size)


@inline
def _transform(
    s: Settings,
    search: Any,
    response: Array,
    points: int,
    h: int,
    spectrum: Array,
    bins: Array,
    out: Correlated,
) -> None:
    """Put one hypothesis's correlation with one channel in ``out.output``."""
    output = out.output
    if not search.is_sorted:
        if points < s.size:
            fft.fold(spectrum, response, output, s.size)
            spectrum, response = output, out.ones
        fft.correlate(spectrum, response, output, points, s.twiddles)
        return
    lowest = s.shifts[search.first]
    at = s.shifts[search.first + h] - lowest
    if h == 0:
        count = search.points + s.shifts[search.first + search.count - 1] - lowest
        _sort_bins(spectrum, search.band + lowest, count, out.places, bins)
    for k in range(0, search.points, LANES):
        # A forward transform of the conjugate takes bins in their natural order.
        store(output, k, load(response, k) * conj(load(bins, at + k)))
    fft.forward(output, search.points, s.twiddles)


@step
def note_whitener(s: Settings, index: int, white: Whitened, out: Correlated) -> bool:
    """Bring a search's ``energies`` up to date. Returns whether the whitener has changed."""
    state = white.state[0]
    if s.envelope or out.versions[index] == state.version:
        return False
    out.versions[index], out.energies[index] = state.version, 1.0
    if state.active:
        _whitened_energies(s, s.searches[index], white.lags, out.energies[index])
    return True


@inline
def long_run_colour(s: Settings, index: int, own: float, white: Whitened, out: Correlated) -> float:
    """What the decision takes for one channel's colour, given the block's ``own``."""
    state = white.state[0]
    # Each new filter may colour the noise anew, by as much as its peak gain.
    own = min(own, state.peak) if state.active and not s.envelope else 0.0
    return max(usual(out.history[index], s.searches[index].ripple), own)


@step
def correlate(
    s: Settings, index: int, slot: int, white: Whitened, shaped: Shaped, out: Correlated
) -> bool:
    """Run one search. Returns whether ``out.heights`` was filled, and may hold a candidate."""
    search, history, energies = s.searches[index], out.history[index], out.energies[index]
    points, length = output_count(s, search, white), s.waveforms[search.waveform].length
    state = white.state[0]
    is_whitened = state.active and not s.envelope and out.whitened.size > 0
    response = out.whitened if is_whitened else s.responses[index]
    # Without a band there is one hypothesis, whose outputs are in the order of time as they come.
    sums = out.sums[0] if search.is_sorted else out.heights
    if note_whitener(s, index, white, out) and is_whitened:
        _multiply(s.responses[index], white.response, s.size, True, response)
    live = 0
    for c in range(len(shaped.channels)):
        live, out.colours[c] = live + (shaped.channels[c].noise > 0), 0.0
    history[slot] = math.inf
    colour, screen = usual(history, search.ripple), s.screens[live] * search.kept
    sure = tuning.SURE_MATCH * length * search.kept
    boost, found, top = find_quiet(shaped, s.size, length, out.boosts), False, 0.0
    for h in range(search.count):
        height, earlier = 0.0, False
        for c in range(len(shaped.channels)):
            channel = shaped.channels[c]
            if channel.noise > 0:
                _transform(s, search, response, points, h, shaped.spectrum[c], out.bins[c], out)
                peak, mean = peak_and_mean(out.output, points, out.runs)
                own = own_colour(mean / energies[h], channel)
                out.colours[c] += own / search.count
                bar = screen_bar(screen, min(colour, own), sure)
                weight = 1 / (bar * channel.power * energies[h])
                height = peak * weight
                if live > 1 or height * boost > 1:
                    height = _add(out.output, points, weight, s.polarity, earlier, sums)
                earlier = True
        top = max(top, height)
        if height * boost > 1:
            if search.is_sorted:
                _keep_best(out.sums, points, s.shifts[search.first + h], found)
            found = True
    out.near_miss = min(top, 1.0) * screen_bar(screen, colour, sure) / colour
    for c in range(len(shaped.channels)):
        if shaped.channels[c].noise > 0:
            history[slot] = min(history[slot], out.colours[c])
    if found:
        _put_in_order(s, search, points, length, boost > 1, out)
        if s.channels == 1 or s.envelope:
            out.colours[0] = long_run_colour(s, index, out.colours[0], white, out)
    return found


@step
def _put_in_order(
    s: Settings, search: Any, points: int, length: int, boosted: bool, out: Correlated
) -> None:
    best, shifts = out.sums[1], out.sums[2]
    if search.is_sorted:
        for k in range(points):
            at = uint64(out.times[uint64(points + k)])
            out.heights[at], out.shifts[at] = best[k], shifts[k]
    elif len(out.times):  # another search may have left its shifts
        out.shifts[:points] = 0.0
    width, spacing = max(length // STRETCH, 1), s.size // points
    lead, last = (length - width * STRETCH + STRETCH) // 2, s.size // STRETCH - width
    for stretch in range(last + 1 if boosted else 0):
        boost = out.boosts[stretch]
        begin = -((lead - stretch * STRETCH) // spacing) if stretch else 0
        end = -((lead - (stretch + 1) * STRETCH) // spacing) if stretch < last else points
        heights, least = out.heights[max(begin, 0) : min(end, points)], np.float32(1 / boost)
        for k in range(len(heights)):
            # Its own power lets a quiet window pass, but does not rank it above a louder one.
            heights[k] += np.float32(heights[k] > least)
