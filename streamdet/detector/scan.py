"""The detector's one kernel: takes each block of a span through every stage."""

import math
from typing import NamedTuple

from streamdet.compiled.address import pinned_at, refer
from streamdet.compiled.jit import inline, lean_kernel, step
from streamdet.detector import hits as columns
from streamdet.detector import tuning
from streamdet.detector.chirps.screen import Chirps, screen_chirp
from streamdet.detector.clocks.screen import Clocks, screen_clocks, take_candidates
from streamdet.detector.plan.plan import HISTORY
from streamdet.detector.stages import locate
from streamdet.detector.stages.candidates import hidden_peak, next_candidate, runner_up, summit
from streamdet.detector.stages.condition import Conditioned, condition
from streamdet.detector.stages.correlate import Correlated, correlate, output_count, weigh_spectra
from streamdet.detector.stages.decide import judge
from streamdet.detector.stages.fit import Fitted
from streamdet.detector.stages.measure import Beam
from streamdet.detector.stages.rough import FAR_SHORT, is_hopeless, stands_out
from streamdet.detector.stages.settings import Settings
from streamdet.detector.stages.shape import Shaped, finish, is_raised, shape_channel, take_envelope
from streamdet.detector.stages.spare import Spared, are_faint, spare
from streamdet.detector.stages.whiten import Whitened, has_interference, whiten
from streamdet.dsp.framing import Span
from streamdet.dsp.planes import rescale
from streamdet.dsp.spatial import Rotation
from streamdet.stream import Array

NOISE, NEAR_MISS, BEST_EVIDENCE = range(3)  # the entries of a summary


class Stages(NamedTuple):
    """All that one thread changes. This and each of its records are pinned."""

    block: Conditioned
    rotation: Rotation
    white: Whitened
    shaped: Shaped
    spared: Spared
    correlated: Correlated
    clocks: Clocks
    chirps: Chirps
    found: locate.Located
    fitted: Fitted
    beam: Beam
    summary: Array


@inline
def _swap_buffers(block: Conditioned, shaped: Shaped, correlated: Correlated) -> None:
    """Read the next block into the buffer that the last one ended in, which is still in the cache.

    With one channel and one hypothesis, a block passes through these two and no others.
    """
    block.raw, shaped.spectrum = shaped.spectrum, block.raw
    block.x, correlated.output = block.raw, shaped.spectrum[0]


@step
def _respare(s: Settings, c: int, upcoming: Array, shaped: Shaped, spared: Spared) -> None:
    """Shape a channel anew, so that a strong signal hides no burst on another frequency."""
    channel = shaped.channels[c]
    spare(s, shaped.x[c], channel.noise, upcoming, spared)
    rescale(spared.spectrum, shaped.spectrum[c], s.size, spared.unit / spared.plain_unit, 0j)
    channel.level, channel.calm = channel.power, 1.0


@inline
def _front(
    s: Settings,
    block: Conditioned,
    slot: int,
    unowned: int,
    upcoming: Array,
    white: Whitened,
    shaped: Shaped,
    spared: Spared,
) -> bool:
    """From a conditioned block to its shaped spectrum. Returns whether it holds anything."""
    for refit in (False, True):
        whiten(s, block, slot == 0, refit, unowned, white)
        shaped.x = white.x
        for c in range(len(shaped.channels) if s.whitens or not s.envelope else 0):
            shaped.channels[c].noise = white.noise[c]
            if white.noise[c] > 0:
                ahead = upcoming[2 * s.size * c :]
                shape_channel(s, white.x[c], white.noise[c], s.complex_input, c, ahead, shaped)
        may_refit = s.whitens and not refit and white.noise[white.quietest] > 0
        if not (may_refit and has_interference(shaped.spectrum[white.quietest], s.size, white)):
            break
    if s.envelope:
        shaped.x = shaped.magnitudes
        noise = shaped.channels[0].noise = take_envelope(
            s, white.x, white.noise, upcoming, block.scratch, shaped
        )
        if noise > 0:
            shape_channel(s, shaped.x[0], noise, False, 0, upcoming, shaped)
    for c in range(s.channels * s.is_shared):
        if white.noise[c] > 0 and (
            is_raised(shaped.channels[c])
            or not are_faint(shaped.spectrum[c], s.size, block.scratch)
        ):
            _respare(s, c, upcoming, shaped, spared)
    finish(s, block, white.quietest, slot, shaped)
    return shaped.levels[slot] < math.inf


@inline
def shape_block(
    span: Span, number: int, reports: bool, s: Settings, stages: Stages, summary: Array
) -> tuple[int, range, int]:
    """Take a block through the stages before the correlator. Its noise is 0 if it holds nothing.

    Returns its origin, the positions that it owns, and how many of its samples are the stream's.
    """
    block, shaped = stages.block, stages.shaped
    stride_bits = s.channels * (1 + s.complex_input) * (span.bits or 32)
    # At the stream's ends a block moves inwards, to be full of real samples.
    origin = max(min(number * s.hop - s.lead, span.end - s.size), span.start)
    end, slot = min(span.end - origin, s.size), number % HISTORY
    owned = range(max(number * s.hop - origin, 0), min((number + 1) * s.hop - origin, end))
    condition(
        s, span, origin, range(owned.start, owned.stop * reports), slot, stages.rotation, block
    )
    upcoming = span.floats[(origin + end - span.start) * stride_bits >> 5 :]
    if _front(s, block, slot, owned.start, upcoming, stages.white, shaped, stages.spared):
        summary[NOISE] = _mean(block.noise) * block.unit**2
    else:
        shaped.means[:, slot], summary[NOISE] = math.inf, 0.0
    return origin, owned, end


@inline
def _peak_sample(heights: Array, k: int, spacing: int) -> int:
    """The sample at which a peak lies between the screen's outputs, for the rough look."""
    share = summit(heights[k - 1 if k else 1], heights[k], heights[k + 1])[0]
    return k * spacing + int(share * spacing + math.copysign(0.499, share))


@inline
def _passes(
    s: Settings,
    index: int,
    n: int,
    omega: float,
    is_clear: bool,
    end: int,
    stages: Stages,
    summary: Array,
    hit: Array,
) -> bool:
    """Whether a candidate is a hit. One that ``is_clear`` needs no rough look."""
    block, white, shaped = stages.block, stages.white, stages.shaped
    found, fitted, beam = stages.found, stages.fitted, stages.beam
    search, colours = s.searches[index], stages.correlated.colours
    w = s.waveforms[search.waveform]
    locate.begin(s, search, shaped, white, n, omega, found)
    # Without a search there is no frequency to find, and only the climb needs the height.
    height = locate.tune(search, w, shaped, found) if search.high > search.low else 0.0
    if not is_clear and is_hopeless(s, search.waveform, shaped, colours, end, found, fitted, beam):
        return False
    height = height or locate.tune(search, w, shaped, found)
    locate.climb(search, w, shaped, height, end - w.length, found)
    locate.whiten_anew(s, search, white, found)
    filtered = white.state[0].active and not s.envelope
    # The best score is also to show whether ``min_match`` has dropped anything.
    least = s.min_match if summary[BEST_EVIDENCE] >= s.threshold else 0.0
    evidence = judge(
        s, search, block, shaped, filtered, colours, end, least, found, fitted, beam, hit
    )
    hit[columns.SEARCH], hit[columns.EVIDENCE] = index, evidence
    summary[BEST_EVIDENCE] = max(summary[BEST_EVIDENCE], evidence)
    return bool(evidence >= s.threshold and hit[columns.MATCH] >= s.min_match)


@step
def _judge_candidates(
    s: Settings, index: int, owned: range, end: int, stages: Stages, summary: Array, hits: Array
) -> int:
    """Judge the candidates that one search has at the owned positions. Returns how many passed."""
    search, white, correlated, count = s.searches[index], stages.white, stages.correlated, 0
    w, spacing = s.waveforms[search.waveform], s.size // output_count(s, search, white)
    last, bar = end - w.length, s.threshold * (1 if s.is_complex else 2)
    # The best of several frequencies or the sum of several channels is higher than the clutter,
    # and a whitener changes the sidelobes.
    shows_clutter = search.count == s.channels == 1 and not (
        search.has_ridge or white.state[0].active
    )
    # g shrinks a strong on-off burst, but not a tone in its gaps, which then passes for clutter.
    shows_clutter &= w.dof >= tuning.ENOUGH_DOF and not (w.has_gaps and w.has_lines)
    # A position belongs to the nearest output.
    outputs = range(
        (owned.start + spacing // 2) // spacing,
        (min(owned.stop, last + 1) + spacing - 1) // spacing,
    )
    heights, shifts, radius = correlated.heights, correlated.shifts, max(search.cell // spacing, 1)
    k = top = next_candidate(heights, outputs.start, outputs, radius)
    while k < outputs.stop:
        least, most = 0.0, math.inf
        if shows_clutter:
            least, most = stands_out(search, w, heights, k, spacing, last // spacing)
        omega = search.centre + math.tau * shifts[k] / s.size
        n = min(_peak_sample(heights, k, spacing), last)
        has_passed = most >= FAR_SHORT * bar and _passes(
            s, index, n, omega, least > bar, end, stages, summary, hits[count]
        )
        count += has_passed
        if k == top and search.count == 1 and spacing > 1:
            k = hidden_peak(heights, top, outputs, radius, search.kept, has_passed)
        elif k == top and search.count > 1 and has_passed:
            # A second burst may overlap one that has passed, on another frequency.
            k = runner_up(heights, shifts, search, top, outputs, radius, spacing)
        else:
            k = -1
        if k < 0:
            k = top = next_candidate(heights, top + radius + 1, outputs, radius)
    return count


@inline
def _mean(values: Array) -> float:
    summed = 0.0
    for c in range(len(values)):
        summed += values[c]
    return summed / len(values)


@step
def _place(hit: Array, origin: int, vectors: Array, room: Array) -> None:
    """Count a hit's sample from the stream's start, and its gains by antenna."""
    hit[columns.SAMPLE] += origin
    for c in range(len(room)):
        room[c] = complex(hit[columns.GAINS + 2 * c], hit[columns.GAINS + 2 * c + 1])
    for antenna in range(len(room)):
        gain = 0j
        for c in range(len(room)):
            gain += vectors[antenna, c] * room[c]
        hit[columns.GAINS + 2 * antenna], hit[columns.GAINS + 2 * antenna + 1] = (
            gain.real,
            gain.imag,
        )


@step
def _scan(
    span: Span,
    first: int,
    first_reported: int,
    s: Settings,
    stages: Stages,
    hits: Array,
    count: int,
) -> tuple[int, int]:
    """Scan one stream from its ``first`` block on. Returns the next block and ``count``."""
    block, white, shaped, correlated = stages.block, stages.white, stages.shaped, stages.correlated
    summary, clocks, chirps = stages.summary, stages.clocks, stages.chirps
    shares_buffers = s.channels == len(s.searches) == 1 and not s.searches[0].is_sorted
    for number in range(first, span.end_block):
        if 2 * count > len(hits):
            return number, count
        slot, reports = number % HISTORY, number >= first_reported
        if shares_buffers:
            _swap_buffers(block, shaped, correlated)
        origin, owned, end = shape_block(span, number, reports, s, stages, summary)
        if shaped.levels[slot] == math.inf:
            correlated.history[:, slot] = math.inf
            continue
        # A single search takes the whitener into its own response, once for many blocks.
        if not correlated.whitened.size:
            weigh_spectra(s, white, shaped)
        # A whitener changes each piece and frequency in its own way.
        shares = len(s.clocks.groups) > 0 and not white.state[0].active
        shares = shares and screen_clocks(s, clocks, slot, owned, end)
        for index in range(len(s.searches)):
            if not s.runs[index]:
                continue
            if shares:
                has_candidates = take_candidates(s, clocks, index, correlated)
            elif s.searches[index].has_ridge:
                has_candidates = screen_chirp(s, chirps, index, slot, owned, white, correlated)
            else:
                has_candidates = correlate(s, index, slot, white, shaped, correlated)
            if has_candidates and reports:
                passed = _judge_candidates(s, index, owned, end, stages, summary, hits[count:])
                for row in range(count, count + passed):
                    _place(hits[row], origin, stages.rotation.vectors, stages.found.sums)
                count += passed
            summary[NEAR_MISS] = max(summary[NEAR_MISS], correlated.near_miss * reports)
    return span.end_block, count


@lean_kernel
def scan(
    span: Span, first: int, first_reported: int, s: Settings, like: Stages, team: Array, hits: Array
) -> tuple[int, int, int]:
    """Scan the span of each stream, the first one from this block on, until ``hits`` is half full.

    ``team`` has a row for each: the address of its stages, where its floats begin, and the number
    of its first search. Blocks before ``first_reported`` only bring the background up to date.
    Returns how many streams are done, the next one's next block, and the number of hits.
    """
    samples, count = refer(span), 0
    for done in range(len(team)):
        stages, samples.floats = pinned_at(like, team[done, 0]), span.floats[team[done, 1] :]
        before, (first, count) = (
            count,
            _scan(samples, first, first_reported, s, stages, hits, count),
        )
        for row in range(before, count):
            hits[row, columns.SEARCH] += team[done, 2]
        if first < span.end_block:
            return done, first, count
        first = span.first_block
    return len(team), first, count
