"""Stage 5: judges one candidate by the decision rule, and writes a hit if it passes."""

import math
from typing import Any

from streamdet.compiled.jit import inline, step
from streamdet.compiled.vector import LANES, store
from streamdet.detector import hits, rule, tuning
from streamdet.detector.stages import locate, measure
from streamdet.detector.stages.condition import Conditioned
from streamdet.detector.stages.fit import Fitted, fit
from streamdet.detector.stages.locate import Located
from streamdet.detector.stages.measure import Beam
from streamdet.detector.stages.settings import ENERGY, PEAK, TEMPLATE, Settings
from streamdet.detector.stages.shape import Shaped
from streamdet.dsp.planes import clear, energy_of, squared
from streamdet.dsp.whitening import convolve
from streamdet.stream import Array


@step
def _start_fit(w: Any, shaped: Shaped, found: Located, fitted: Fitted) -> None:
    """Take each channel's gain from the samples through g."""
    locate.set_carrier(w, found.omega, found)
    template, carrier = found.taps[TEMPLATE], found.carrier
    inverse = 1 / found.sizes[ENERGY]
    for c in range(len(fitted.shares)):
        share, noise = fitted.shares[c], shaped.channels[c].noise
        share.unit, share.gain, share.mean, share.variance = 0.0, 0j, 0j, 1.0
        if noise > 0:
            share.unit = 1 / math.sqrt(noise)
            share.gain = locate.project(found.y[c], found.n, template, carrier, w.length) * inverse


@step
def _plain_match(x: Array, template: Array, w: Any, found: Located) -> float:
    """The squared normalised correlation of the candidate's window."""
    product = locate.project(x, found.n, template, found.carrier, w.length)
    energies = energy_of(x, found.n, found.n + w.length) * energy_of(template, 0, w.length)
    return squared(product) / (energies + 1e-300)


@step
def _unfilter(
    s: Settings, number: int, block: Conditioned, shaped: Shaped, found: Located, fitted: Fitted
) -> bool:
    """Start the fit from before the whitener if the window is clean there, and no less so."""
    w, template = s.waveforms[number], s.taps[number, TEMPLATE]
    filtered = _plain_match(shaped.x[0], found.taps[TEMPLATE], w, found)
    if _plain_match(block.x[0], template, w, found) < max(
        filtered - tuning.AS_CLEAN, tuning.CLEAN_MATCH
    ):
        return False
    share, found.taps, found.sizes = fitted.shares[0], s.taps[number], s.sizes[number]
    share.unit = 1 / math.sqrt(block.noise[0])
    product = locate.project(block.x[0], found.n, template, found.carrier, w.length)
    share.gain = product * (share.unit / w.length)
    return True


@step
def _select_channel(s: Settings, search: Any, x: Array, n: int, shares: Array, beam: Beam) -> None:
    """Put the window, without its impulses, through the channel filter into ``beam.filtered``."""
    begin, end = (
        max(n - s.margin, 0),
        min(n + s.waveforms[search.waveform].length + s.margin, s.size),
    )
    for c in range(len(shares)):
        unit, mean, ceiling, shift = shares[c].unit, shares[c].mean, beam.ceilings[c], s.margin - n
        source, out = x[c], beam.filtered[c]
        if unit:
            clear(out, 0, s.window_size)
            for k in range(begin, end, LANES):
                value = measure.blanked(source, k, unit, mean, ceiling) + mean
                store(out, k + shift, value * (1 / unit))
            clear(out, end - n + s.margin, s.window_size)
            convolve(out, s.channel_responses[search.channel], s.window_size, s.twiddles)


@step
def judge(
    s: Settings,
    search: Any,
    block: Conditioned,
    shaped: Shaped,
    filtered: bool,
    colours: Array,
    end: int,
    least_match: float,
    found: Located,
    fitted: Fitted,
    beam: Beam,
    hit: Array,
) -> float:
    """Fit and measure a located candidate, and return its evidence. ``end`` is the block's.

    One whose match is under the least is not measured further, and has no evidence.
    """
    w, n, shares, x = s.waveforms[search.waveform], found.n, fitted.shares, shaped.x
    live, weak, strong, colour, outliers = 0, 0.0, 0.0, 0.0, 0.0
    _start_fit(w, shaped, found, fitted)
    for c in range(len(shares)):
        if shaped.channels[c].noise > 0:
            statistic = locate.kfda_statistic(s, w, shaped, c, found)
            live, weak = (
                live + 1,
                weak + statistic / (colours[c] * shaped.channels[c].power + 1e-30),
            )
    quiet = shaped.quiet
    may_unfilter = filtered and s.channels == 1
    is_unfiltered = may_unfilter and _unfilter(s, search.waveform, block, shaped, found, fitted)
    if is_unfiltered:
        x = block.x
        quiet *= shaped.channels[0].noise * shares[0].unit ** 2
    quiet = min(quiet, tuning.STEADY_LEVEL[int(s.is_complex)])
    fit(s, search, x, n, s.fill, found, fitted)
    if s.fill < 1 and not is_unfiltered:  # the peak may lie between two samples
        between = squared(locate.project(found.y[0], n, fitted.model, found.no_carrier, w.length))
        between /= energy_of(fitted.model, 0, w.length) + 1e-30
        weak = max(weak, between / (colours[0] * shaped.channels[0].power + 1e-30))
    # A real stream holds the burst's mirror image too, which doubles its peak.
    peak = found.sizes[PEAK] * (4 if s.is_complex > s.complex_input else 1)
    for c in range(len(shares)):
        share = shares[c]
        if share.unit:
            knee = rule.impulse_knee(shaped.channels[c].outliers, s.is_complex)
            strong += measure.explained_surprise(
                x[c],
                n,
                w.length,
                share,
                fitted.model,
                max(colours[c], min(share.variance, 1 / tuning.STRONG_DISCOUNT)),
                knee,
            )
            reach = math.sqrt(
                tuning.OUTLIER * (max(share.variance, 1.0) if found.limits[c] else 1.0)
            )
            reach += tuning.HEADROOM * math.sqrt(peak * squared(share.gain))
            beam.ceilings[c] = max(reach, found.limits[c] * share.unit) ** 2
    measure.steer(shares, beam)
    for c in range(len(shares)):
        weight = squared(beam.steering[c])
        colour += weight * colours[c]
        outliers += weight * shaped.channels[c].outliers
    background, band, sides = colour * quiet, 1.0, (0.0, 0.0, 0.0, 0.0)
    selects = s.margin > 0 and not s.envelope
    if selects:  # the sides are seen by the first fit
        sides = measure.measure_sides(s, search.waveform, x, end, background, found, shares, beam)
        _select_channel(s, search, x, n, shares, beam)
        x, n, band, found.omega = beam.filtered, s.margin, s.channel_gain, fitted.omega
        fit(s, search, x, n, band, found, fitted)
        beam.ceilings[:] = math.inf
    measure.form_beam(x, n, w.length, shares, False, beam)
    window = measure.sum_window(w, found.taps, found.carrier, fitted.model, beam)
    whole, distinct = squared(window.mx) / window.mm, squared(window.qx) / window.qq
    hit[hits.MATCH] = min(math.sqrt(whole / (window.xx + 1e-30)), 1.0)
    if hit[hits.MATCH] < least_match or s.polarity * shares[0].gain.real < 0:
        return 0.0
    residual, flatness = measure.measure_residual(
        w, found.taps, found.carrier, fitted.model, window, beam
    )
    patchy = measure.measure_parts(w, window, beam)
    if not selects:
        sides = measure.measure_sides(s, search.waveform, x, end, background, found, shares, beam)
    earlier, _, later, _ = sides
    # Pieces cannot resolve the whitener's notches, and would take them for a lower variance.
    least = colour if filtered and not is_unfiltered else tuning.LEAST_RESIDUAL * min(quiet, 1.0)
    mean = 0j
    for c in range(len(shares) * (not w.lost_mean)):
        mean += beam.steering[c].conjugate() * shares[c].mean
    residual = max(residual + rule.stray_mean(squared(mean), earlier, later, w.dof), least)
    lines = max(whole - distinct, 0.0)
    if weak * w.share * residual > distinct and not is_unfiltered:
        # What g removed may be all that the window has of clutter.
        measure.form_shaped_beam(found.y, found.n, w.length, shares, beam)
        after_g = measure.sum_window(w, found.taps, found.carrier, fitted.model, beam)
        left, flat = measure.measure_residual(
            w, found.taps, found.carrier, fitted.model, after_g, beam
        )
        through_g = squared(after_g.qx) / after_g.qq
        # But g leaves a strong signal its phase, and the end of one may match a part of the window.
        left = max(left, rule.least_by_parts(measure.measure_parts(w, after_g, beam), s.is_complex))
        left = max(left, least * shaped.channels[0].power, tuning.LEAST_RESIDUAL)
        if through_g * residual > distinct * left:
            distinct, flatness = through_g * residual / left, flat
    measured = rule.Measurements(
        weak,
        strong,
        lines,
        distinct,
        residual,
        flatness,
        background,
        outliers,
        *sides,
    )
    evidence = rule.combine(measured, w.dof, w.share, s.is_complex, live)
    if evidence < s.threshold:
        return evidence
    _describe(w, end, block.unit, quiet * band, window.mm, found, fitted, beam, hit)
    unit = hit[hits.POWER]
    hit[hits.POWER], hit[hits.RESIDUAL] = window.xx / w.length * unit, residual * unit
    hit[hits.BEFORE], hit[hits.AFTER] = earlier * unit, later * unit
    hit[hits.IN_PAYLOAD] = rule.in_payload(
        measured, evidence, patchy, w.dof, w.share, s.is_complex, live
    )
    return evidence


@inline
def _describe(
    w: Any,
    end: int,
    unit: float,
    quiet: float,
    energy: float,
    found: Located,
    fitted: Fitted,
    beam: Beam,
    hit: Array,
) -> None:
    """Fill in the estimates, with gains by eigenvector. POWER gets the beam's unit of power."""
    shares, whole = fitted.shares, min(math.floor(fitted.delay + 0.5), end - w.length - found.n)
    hit[hits.SAMPLE], hit[hits.FRACTION] = found.n + whole, min(fitted.delay - whole, 0.5)
    hit[hits.OMEGA], hit[hits.SNR], hit[hits.POWER] = fitted.estimate, 0.0, 0.0
    clearest = 0.0
    for c in range(len(shares)):
        share = shares[c]
        if share.unit:
            # A burst that fills the block raises the block's level; a mismatch raises the residual.
            share.variance = share.variance if share.variance < 2 * quiet else quiet
            seen = squared(share.gain) * energy / share.variance
            hit[hits.SNR] += seen / w.length
            hit[hits.POWER] += squared(beam.steering[c]) * (unit / share.unit) ** 2
            clearest = max(clearest, (seen - 4) * share.variance / share.unit**2)
    angle = fitted.omega * (whole - w.centre)
    for c in range(len(shares)):
        share, gain = shares[c], 0j
        if share.unit:
            # In a jammer's direction the fit is noise, far larger than the burst itself.
            doubt = (len(shares) - 1) * share.variance / share.unit**2
            trust = clearest / (clearest + doubt) if clearest else 1.0
            gain = (
                share.gain * complex(math.cos(angle), math.sin(angle)) * (trust * unit / share.unit)
            )
        hit[hits.GAINS + 2 * c], hit[hits.GAINS + 2 * c + 1] = gain.real, gain.imag
