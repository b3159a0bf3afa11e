"""Judges one candidate: finds its peak, fits the burst, and measures what the rule needs."""

import math
from typing import NamedTuple

import numpy as np

from streamdet.detector import hits, tuning
from streamdet.detector.plan.plan import Plan
from streamdet.detector.plan.search import Search
from streamdet.detector.plan.waveform import Waveform
from streamdet.detector.reference.fit import Fit, climb, fit
from streamdet.detector.reference.front import convolve, fewest_outliers, g
from streamdet.detector.rule import (
    SIDE_BIAS,
    Measurements,
    combine,
    impulse_knee,
    in_payload,
    least_by_parts,
    stray_mean,
    strong_share,
    widest_burst,
)
from streamdet.stream import Array


class Block(NamedTuple):
    """The live channels of one block. The first axis of each array is the channel."""

    x: Array  # conditioned and whitened
    noise: Array
    y: Array  # shaped
    power: Array  # of g's output
    offset: Array  # the DC in it
    quiet: float  # the long-run noise power over this block's
    whitener: Array
    plain: Array  # the samples before the whitener, and their noise
    plain_noise: float
    vectors: Array  # each channel's gain at each antenna, as a column
    end: int


def whitened(block: Block, values: Array, omega: float) -> Array:
    """What the whitener makes of a waveform on this carrier, moved back to 0 Hz."""
    taps = block.whitener * np.exp(-1j * omega * np.arange(len(block.whitener)))
    return np.convolve(values, taps)[: len(values)]


def energy(values: Array) -> float:
    """Σ|x|², and never quite 0."""
    return float(np.sum(np.abs(values) ** 2)) + 1e-30


def surprise(values: Array, knees: Array) -> Array:
    """−ln of the density of noise with impulses: Gaussian up to a knee, then a power law."""
    q = np.abs(values) ** 2
    return (np.minimum(q, knees) + np.log(np.maximum(q / knees, 1))).sum(axis=1)


def in_cells(w: Waveform, products: Array) -> Array:
    """The sums over each cell."""
    return np.add.reduceat(products, range(0, len(products), w.cell))


def piece_sums(w: Waveform, products: Array) -> Array:
    """The sums over every piece that overlaps the products."""
    return np.convolve(in_cells(w, products), np.ones(w.piece // w.cell))


def side_variance(
    plan: Plan, w: Waveform, side: Array, is_before: bool, carrier: Array, floor: float
) -> float:
    """A correlation's variance beside the window: a geometric mean, or more if lines are there."""
    count, logs = min(len(side), len(carrier)), []
    if count < w.piece:
        return 0.0
    laid, used = slice(-count, None) if is_before else slice(count), len(side) // count * count
    lines, phases = (w.template - w.distinct)[laid], np.exp(1j * np.angle(w.template[laid]))
    for part in (side[-used:] if is_before else side[:used]).reshape(-1, count) / carrier[laid]:
        sums = piece_sums(w, part / phases)[w.piece // w.cell - 1 : count // w.cell]
        typical = math.exp(np.mean(np.log(np.abs(sums) ** 2 / w.piece + tuning.SIDE_FLOOR * floor)))
        steady = (
            abs(np.vdot(lines, part)) ** 2 / energy(lines) / tuning.STEADY_LINES[plan.is_complex]
        )
        logs.append(math.log(max(typical * SIDE_BIAS[plan.is_complex], steady)))
    return math.exp(np.mean(logs))


def against_clutter(w: Waveform, beam: Array, distinct: Array, found: Fit) -> tuple[float, ...]:
    """A window's |T|² for the template less its lines; and the residual's variance, its
    flatness, and its variance in long parts."""
    distinct = distinct * np.exp(1j * found.omega * w.times)
    gain = np.vdot(distinct, beam) / (np.vdot(distinct, found.model) + 1e-30)
    errors = beam - gain * found.model
    pieces = piece_sums(w, errors * distinct.conj())
    cells = in_cells(w, errors * distinct.conj())
    weighted = energy(pieces) * w.cell / (w.piece * energy(distinct))
    even = energy(errors) / len(errors)
    return (
        abs(np.vdot(distinct, beam)) ** 2 / energy(distinct),
        (weighted * (1 - w.evenness) + even * w.evenness) * w.piece_gain,
        w.is_keyed * np.sum((pieces * np.exp(-1j * np.angle(gain))) ** 2).real / energy(pieces),
        energy(np.add.reduceat(cells, range(0, len(cells), w.long_part))) / energy(distinct),
    )


def judge(
    plan: Plan, search: Search, block: Block, n: int, omega: float, colour: Array
) -> tuple[Array, Measurements]:
    """A candidate as a hit, with its sample counted from the block's start."""
    w = plan.waveforms[search.waveform]
    given = np.array([w.alpha, w.distinct, w.template, *w.derivatives])
    taps, noise = np.array([whitened(block, each, omega) for each in given]), block.noise
    x, length = block.x / noise[:, None] ** 0.5, len(w.alpha)
    is_iq, offset = plan.complex_input and not plan.envelope, block.offset[:, None]

    # A strong burst is limited just above its own level, and any other seen through g.
    powers = np.abs(x[:, n : n + length]) ** 2 + 1e-30
    weights = (powers > tuning.OUTLIER) * np.abs(w.template) ** 2 + 1e-30
    typical = np.exp(np.average(np.log(powers), axis=1, weights=weights))
    outliers = [fewest_outliers(each) for each in x]
    is_strong = weights.mean(axis=1) > [strong_share(share) for share in outliers]
    limits = tuning.HEADROOM * np.sqrt(typical * w.crest) * is_strong
    limited = x * np.minimum(limits[:, None] / (np.abs(x) + 1e-30), 1)
    levels = np.exp(np.log(powers + 0.01) @ np.abs(w.template) ** 2 / length)[:, None]
    levels = np.maximum(levels * w.crest / widest_burst(len(plan.offsets) > 1), 1)
    y = np.where(is_strong[:, None], limited, levels**0.5 * g(plan, x, levels, is_iq) - offset)
    n, omega = climb(
        y / np.maximum(levels**0.5, limits[:, None]),
        taps[0],
        w,
        search,
        n,
        omega,
        block.end - length,
    )
    if w.coupling:  # a chirp's climb may have gone far in frequency
        taps = np.array([whitened(block, each, omega) for each in given])
    window, carrier = slice(n, n + length), np.exp(1j * omega * w.times)
    shaped = g(plan, x[:, window], 1.0, is_iq) - offset
    correlations = shaped @ (taps[0] * carrier).conj()
    weak = np.abs(correlations) ** 2 / (energy(taps[0]) * colour * block.power)
    gains = y[:, window] @ (taps[2] * carrier).conj() / energy(taps[2])

    def plain_match(samples: Array, template: Array) -> float:
        product = np.vdot(template * carrier, samples[0, window])
        return abs(product) ** 2 / (energy(template) * energy(samples[0, window]))

    # A window that is clean before the whitener, and cleaner than after it, is taken as it is.
    may_unfilter = len(block.whitener) > 1 and plan.channels == 1
    is_unfiltered = may_unfilter and (
        plain_match(block.plain, given[2])
        >= max(plain_match(x, taps[2]) - tuning.AS_CLEAN, tuning.CLEAN_MATCH)
    )
    if is_unfiltered:
        x, taps, noise = block.plain / block.plain_noise**0.5, given, np.array([block.plain_noise])
        gains = x[:, window] @ (w.template * carrier).conj() / length
    quiet = min(block.quiet * block.noise[0] / noise[0], tuning.STEADY_LEVEL[plan.is_complex])
    found = fit(plan, search, w, x[:, window], taps[2:], omega, gains, plan.fill)
    if plan.is_working and not is_unfiltered:  # the peak may lie between two samples
        between = np.abs(shaped @ found.model.conj()) ** 2 / energy(found.model)
        weak = np.maximum(weak, between / (colour * block.power))
    means = found.means[:, None]
    centred, scale = (
        x[:, window] - means,
        (
            tuning.STRONG_DISCOUNT
            / np.maximum(
                np.maximum(colour, np.minimum(found.variances, 1 / tuning.STRONG_DISCOUNT)), 1
            )[:, None]
        )
        ** 0.5,
    )
    knees = np.array([[impulse_knee(share, plan.is_complex)] for share in outliers])
    strong = surprise(centred * scale, knees) - surprise(
        (centred - np.outer(found.gains, found.model)) * scale, knees
    )

    # Impulses are what stands far above the whole burst, so that a wrong symbol is none.
    peaks = np.abs(taps[2]).max() * np.abs(found.gains) * (1 + (plan.is_complex > is_iq))
    ceilings = tuning.HEADROOM * peaks + np.sqrt(
        tuning.OUTLIER * np.maximum(found.variances * is_strong, 1)
    )
    ceilings = np.maximum(ceilings, limits * (block.noise / noise) ** 0.5)
    z = np.where(np.abs(x - means) < ceilings[:, None], x, means)
    steering = found.gains / np.maximum(found.variances, 1) + 1e-30
    steering /= np.linalg.norm(steering)
    background, beam = (
        quiet * np.abs(steering) ** 2 @ colour,
        steering.conj() @ z,
    )
    carrier, sides, band = np.exp(1j * found.omega * w.times), [], 1.0
    reach = max(length, tuning.SHORTEST_SIDE)
    for side, is_before in (
        (beam[max(n - reach, 0) : n], True),
        (beam[: block.end][n + length :][:reach], False),
    ):
        sides += [side_variance(plan, w, side, is_before, carrier, background), len(side) / w.piece]
    if len(plan.channel) > 1 and not plan.envelope:
        channel, band = plan.channel_on(plan.offsets[search.channel]), plan.channel_gain
        z = convolve(z, channel, len(channel) // 2)
        found = fit(plan, search, w, z[:, window], taps[2:], found.omega, found.gains, band)

    beam = steering.conj() @ (z[:, window] - found.means[:, None])
    explained = abs(np.vdot(found.model, beam)) ** 2 / energy(found.model)
    distinct, residual, flatness, patchy = against_clutter(w, beam, taps[1], found)
    # Pieces cannot resolve the whitener's notches, and would take them for a lower variance.
    is_whitened = len(block.whitener) > 1 and not is_unfiltered
    least = background / quiet if is_whitened else tuning.LEAST_RESIDUAL * min(quiet, 1)
    mean = np.vdot(steering, found.means) * (not w.lost_mean)
    residual = max(residual + stray_mean(abs(mean) ** 2, sides[0], sides[2], w.dof), least)
    lines = max(explained - distinct, 0)
    if weak.sum() * w.share * residual > distinct and not is_unfiltered:
        # What g removed may be all that the window has of clutter.
        through_g, left, flat, parts = against_clutter(w, steering.conj() @ shaped, taps[1], found)
        # But g leaves a strong signal its phase, and the end of one may match a part of the window.
        left = max(left, least_by_parts(parts, plan.is_complex))
        left = max(left, least * block.power[0], tuning.LEAST_RESIDUAL)
        distinct, flatness = max((distinct, flatness), (through_g * residual / left, flat))
    measured = Measurements(
        weak.sum(),
        strong.sum(),
        lines,
        distinct,
        residual,
        flatness,
        background,
        np.abs(steering) ** 2 @ outliers,
        *sides,
    )

    hit = np.zeros(hits.GAINS + 2 * len(block.vectors))
    whole = min(math.floor(found.delay + 0.5), block.end - length - n)
    fraction = min(found.delay - whole, 0.5)
    hit[[hits.SAMPLE, hits.FRACTION, hits.OMEGA]] = n + whole, fraction, found.estimate
    if plan.polarity * found.gains[0].real >= 0:
        terms = w.dof, w.share, plan.is_complex, len(x)
        hit[hits.EVIDENCE] = combine(measured, *terms)
        hit[hits.IN_PAYLOAD] = in_payload(measured, hit[hits.EVIDENCE], patchy, *terms)
    hit[hits.MATCH] = math.sqrt(explained / energy(beam))
    powers = [energy(beam) / length, measured.residual, measured.before, measured.after]
    hit[[hits.POWER, hits.RESIDUAL, hits.BEFORE, hits.AFTER]] = (
        np.abs(steering) ** 2 @ noise * np.array(powers)
    )
    # A burst that fills the block raises the block's level; a mismatch raises the residual.
    variances = np.where(found.variances < 2 * quiet * band, found.variances, quiet * band)
    seen = np.abs(found.gains) ** 2 * energy(found.model) / variances
    hit[hits.SNR], clearest = (
        seen.sum() / length,
        max(((seen - 4) * variances * noise).max(), 1e-300),
    )
    # In a jammer's direction the fit is noise, far larger than the burst itself.
    trust = clearest / (clearest + (len(block.vectors) - 1) * variances * noise)
    turn = np.exp(1j * found.omega * (whole + w.times[0]))
    hit[hits.GAINS :] = (block.vectors @ (found.gains * trust * noise**0.5 * turn)).view(float)
    return hit, measured
