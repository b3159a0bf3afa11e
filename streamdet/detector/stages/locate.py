"""Stage 5, first part: finds the top of a candidate's peak, and K-FDA's statistic there."""

import math
from typing import Any

import numpy as np

from streamdet.compiled.address import Record
from streamdet.compiled.jit import inline, step
from streamdet.compiled.vector import (
    LANES,
    conj,
    if_less,
    lane_numbers,
    largest,
    load,
    maximum,
    minimum,
    power,
    root,
    rough_log2,
    splat,
    store,
    total,
    zeros,
)
from streamdet.detector import tuning
from streamdet.detector.rule import strong_share, widest_burst
from streamdet.detector.stages.settings import ALPHA, CURVATURE, PHASES, TEMPLATE, Settings
from streamdet.detector.stages.shape import Shaped
from streamdet.detector.stages.whiten import Whitened
from streamdet.dsp.planes import clear, energy_of, first, rescale, squared
from streamdet.dsp.shaping import scaled, through_g
from streamdet.dsp.whitening import convolve, respond
from streamdet.stream import Array


class Located(Record):
    """One candidate. Samples are in units of their channel's noise."""

    n: int  # its position in the block
    omega: float
    taps: Array  # ``Settings.taps`` of its waveform, through the whitener
    y: Array  # [channel] planes: the samples around it, through g or a limiter
    limits: Array  # [channel]: the limiter's level, in the block's units; 0 for g
    weights: Array  # [channel]: 1 over the power of ``y``, so that no jammer steers the climb
    sums: Array  # [channel]: room for a hit's gains
    carrier: Array  # planes
    drawn: Array  # the frequency, centre and length that ``carrier`` holds
    filtered: Array  # room for whitened taps, and for the filter's response
    tuned: Array  # the waveform, whitener and frequency that they are for


def make_located(s: Settings, shaped: Shaped) -> Located:
    """Room for one thread."""
    live, longest = len(shaped.channels), int(s.waveforms["length"].max())
    filtered = zeros(PHASES + 1, 2, s.window_size * s.whitens)
    return Located(
        n=0,
        omega=0.0,
        taps=s.taps[0],
        y=zeros(live, 2, s.size),
        limits=np.zeros(live),
        weights=np.zeros(live),
        sums=np.zeros(live, complex),
        carrier=zeros(2, longest),
        drawn=np.full(3, np.nan),
        filtered=filtered,
        tuned=np.full(3, np.nan),
    )


@step
def set_carrier(w: Any, omega: float, out: Located) -> None:
    """Fill ``out.carrier`` with exp(j·omega·t), with t counted from the template's centre."""
    carrier, drawn = out.carrier, out.drawn
    if drawn[0] != omega or drawn[1] != w.centre or drawn[2] != w.length:
        drawn[0], drawn[1], drawn[2] = omega, w.centre, w.length
        turn, stride = complex(math.cos(omega), math.sin(omega)), 1 + 0j
        for k in range(LANES):
            carrier[0, k], carrier[1, k] = stride.real, stride.imag
            stride *= turn
        within, start = (
            load(carrier, 0),
            complex(math.cos(omega * w.centre), -math.sin(omega * w.centre)),
        )
        for k in range(0, w.length, LANES):
            store(carrier, k, first(w.length - k, within * start))
            start *= stride


@step
def _whiten_taps(s: Settings, number: int, omega: float, white: Whitened, out: Located) -> None:
    """Filter a waveform's taps as the stream is filtered at this frequency."""
    version, size, tuned = white.state[0].version, s.window_size, out.tuned
    if tuned[0] != number or tuned[1] != version or tuned[2] != omega:
        tuned[0], tuned[1], tuned[2] = number, version, omega
        length, response = s.waveforms[number].length, out.filtered[PHASES]
        respond(white.taps, complex(math.cos(omega), -math.sin(omega)), size, s.twiddles, response)
        for kind in range(CURVATURE + 1):
            taps = out.filtered[kind]
            rescale(s.taps[number, kind], taps, length, 1.0, 0j)
            clear(taps, length, size)
            convolve(taps, response, size, s.twiddles)
            clear(taps, length, length + 1)


@step
def project(y: Array, n: int, taps: Array, carrier: Array, w: Any) -> tuple[complex, complex]:
    """A window's correlation with taps on a carrier, and the same weighted by time."""
    plain = timed = splat(0j)
    for k in range(0, w.length, LANES):
        product = load(y, n + k) * conj(load(taps, k) * load(carrier, k))
        plain, timed = plain + product, timed + product * (lane_numbers() + (k - w.centre))
    return total(plain), total(timed)


@step
def _height(
    search: Any, w: Any, shaped: Shaped, n: int, omega: float, steps: int, out: Located
) -> tuple[float, float]:
    """|T|² at a position after so many Newton steps in frequency, and that frequency."""
    height, omega = 0.0, min(max(omega, search.low), search.high)
    for left in range(steps * (search.high > search.low), -1, -1):
        height, turn = 1e-30, 0.0
        set_carrier(w, omega, out)
        for c in range(len(shaped.channels)):
            if shaped.channels[c].noise > 0:
                plain, timed = project(out.y[c], n, out.taps[ALPHA], out.carrier, w)
                height += squared(plain) * out.weights[c]
                turn += (plain.conjugate() * timed).imag * out.weights[c]
        if left:
            omega += min(max(turn / (height * w.duration), -1.0), 1.0) / w.duration
            omega = min(max(omega, search.low), search.high)
    return height, omega


@step
def begin(
    s: Settings, search: Any, shaped: Shaped, white: Whitened, n: int, omega: float, out: Located
) -> None:
    """Begin on a candidate: fill ``out.taps``, and ``out.y`` as far as its peak can lie.

    A strong burst is limited just above its own level, and any other seen through g, which is
    widened if the window is louder than the noise.
    """
    w, template = s.waveforms[search.waveform], s.taps[search.waveform, TEMPLATE]
    out.n, out.omega, out.taps = n, omega, s.taps[search.waveform]
    if white.state[0].active and not s.envelope:
        _whiten_taps(s, search.waveform, omega, white, out)
        out.taps = out.filtered
    room = widest_burst(s.is_shared)
    for c in range(len(shaped.channels)):
        channel, x, y = shaped.channels[c], shaped.x[c], out.y[c]
        logs = outlying = mass = splat(0.0)
        if channel.noise > 0:
            for k in range(0, w.length, LANES):
                q = power(load(x, n + k)) * (1 / channel.noise)
                log, weight = rough_log2(q + 0.01), power(load(template, k))
                logs += log * weight
                weight = if_less(tuning.OUTLIER, q, weight, 0.0)
                outlying, mass = outlying + log * weight, mass + weight
            limit = 0.0
            if total(mass) > strong_share(channel.outliers) * w.length:
                limit = tuning.HEADROOM * math.sqrt(2 ** (total(outlying) / total(mass)) * w.crest)
            out.limits[c] = limit * math.sqrt(channel.noise)
            level = max(2 ** (total(logs) / w.length) * w.crest / room, 1.0)
            out.weights[c] = 1 / max(level, limit**2)
            unit, noise, offset = channel.noise**-0.5, channel.noise * level, channel.offset
            curve = scaled(s.curves[int(s.complex_input and not s.envelope)], unit)
            for k in range(
                max(n - search.slack, 0), min(n + search.slack + w.length, s.size), LANES
            ):
                value = load(x, k)
                if limit:
                    store(y, k, value * minimum(limit / root(power(value)), unit))
                else:
                    store(y, k, through_g(value, noise, curve) - offset)


@step
def tune(search: Any, w: Any, shaped: Shaped, out: Located) -> float:
    """Find the best frequency at the candidate's position. Returns |T|² there."""
    height, out.omega = _height(search, w, shaped, out.n, out.omega, 2, out)
    return height


@step
def climb(search: Any, w: Any, shaped: Shaped, best: float, last: int, out: Located) -> None:
    """Go up from a height to the nearest peak, in position and frequency."""
    n, omega, stride = out.n, out.omega, max(search.slack // 2, 1)
    allowed = range(max(n - search.slack, 0), min(n + search.slack, last) + 1)
    if w.coupling:  # a chirp's ridge ripples, so look along all of it
        stride = -(-search.slack // 32)
        for m in range(allowed.start, allowed.stop, stride):
            height, there = _height(search, w, shaped, m, omega + w.coupling * (m - n), 2, out)
            if height > best:
                best, out.n, out.omega = height, m, there
    while stride:
        n, omega = out.n, out.omega
        for m in (n - stride, n + stride):
            if allowed.start <= m < allowed.stop:
                height, there = _height(search, w, shaped, m, omega + w.coupling * (m - n), 1, out)
                if height > best:
                    best, out.n, out.omega = height, m, there
        stride = stride // 2 if out.n == n else stride


@inline
def follow_ridge(s: Settings, search: Any, white: Whitened, out: Located) -> None:
    """Whiten a chirp's taps anew, since its climb may have gone far in frequency."""
    if s.waveforms[search.waveform].coupling and white.state[0].active and not s.envelope:
        _whiten_taps(s, search.waveform, out.omega, white, out)


@step
def kfda_statistic(s: Settings, w: Any, shaped: Shaped, c: int, out: Located) -> float:
    """|Σ α* g(x)|² in one channel, for weights of unit energy. g(x) is left in ``out.y``."""
    channel, x, alpha = shaped.channels[c], shaped.x[c], out.taps[ALPHA]
    curve = scaled(s.curves[int(s.complex_input and not s.envelope)], channel.noise**-0.5)
    for k in range(0, w.length, LANES):
        store(
            out.y[c],
            out.n + k,
            through_g(load(x, out.n + k), channel.noise, curve) - channel.offset,
        )
    set_carrier(w, out.omega, out)
    return squared(project(out.y[c], out.n, alpha, out.carrier, w)[0]) / energy_of(
        alpha, 0, w.length
    )


@step
def squared_correlation(y: Array, n: int, taps: Array, length: int) -> float:
    """|T|² of a window, for taps that are scaled to unit energy."""
    summed = splat(0j)
    for k in range(0, length, LANES):
        summed += load(y, n + k) * conj(load(taps, k))
    return squared(total(summed)) / (energy_of(taps, 0, length) + 1e-30)


@inline
def peak_power(taps: Array, length: int) -> float:
    """The largest power among some taps."""
    peak = splat(0.0)
    for k in range(0, length, LANES):
        peak = maximum(peak, power(load(taps, k)))
    return largest(peak)
