"""Stage 5, first part: finds the top of a candidate's peak, and K-FDA's statistic there."""

import math
from typing import Any

import numpy as np

from streamdet.compiled.address import Record
from streamdet.compiled.jit import inline, step
from streamdet.compiled.vector import (
    LANES,
    conj,
    guess_inverse_root,
    if_less,
    lane_numbers,
    largest,
    load,
    maximum,
    minimum,
    power,
    rough_log2,
    splat,
    store,
    total,
    zeros,
)
from streamdet.detector import tuning
from streamdet.detector.rule import strong_share, widest_burst
from streamdet.detector.stages.settings import (
    ALPHA,
    ALPHA_ENERGY,
    CURVATURE,
    ENERGY,
    PEAK,
    PHASES,
    TEMPLATE,
    Settings,
)
from streamdet.detector.stages.shape import Shaped
from streamdet.detector.stages.whiten import Whitened
from streamdet.dsp.planes import clear, energy_of, rescale, squared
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
    sizes: Array  # of ``taps``: the energy of ALPHA and of TEMPLATE, and the latter's peak power
    carrier: Array  # planes; of no length for 0 Hz
    no_carrier: Array
    last_carrier: Array
    drawn: Array  # the frequency, centre and length that it holds
    filtered: Array  # room for whitened taps, and for the filter's response
    tuned: Array  # the waveform, whitener and frequency that they are for
    filtered_sizes: Array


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
        sizes=s.sizes[0],
        carrier=zeros(2, longest),
        no_carrier=np.zeros((2, 0), np.float32),
        last_carrier=zeros(2, longest),
        drawn=np.full(3, np.nan),
        filtered=filtered,
        tuned=np.full(3, np.nan),
        filtered_sizes=np.zeros(3),
    )


@step
def set_carrier(w: Any, omega: float, out: Located) -> None:
    """Fill ``out.carrier`` with exp(j·omega·t), with t counted from the template's centre."""
    carrier, drawn, length = out.last_carrier, out.drawn, w.length
    out.carrier = carrier if omega else out.no_carrier
    if omega and (drawn[0] != omega or drawn[1] != w.centre or drawn[2] != length):
        drawn[0], drawn[1], drawn[2] = omega, w.centre, w.length
        turn, stride = complex(math.cos(omega), math.sin(omega)), 1 + 0j
        for k in range(LANES):
            carrier[0, k], carrier[1, k] = stride.real, stride.imag
            stride *= turn
        within, start = (
            load(carrier, 0),
            complex(math.cos(omega * w.centre), -math.sin(omega * w.centre)),
        )
        for k in range(0, length, LANES):
            store(carrier, k, within * start)
            start *= stride


@inline
def on_carrier(values: Any, carrier: Array, k: int) -> Any:
    """A vector of taps from k on, times the carrier."""
    return values * load(carrier, k) if carrier.shape[1] else values


@inline
def _peak_power(taps: Array, length: int) -> float:
    peak = splat(0.0)
    for k in range(0, length, LANES):
        peak = maximum(peak, power(load(taps, k)))
    return largest(peak)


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
        sizes, template = out.filtered_sizes, out.filtered[TEMPLATE]
        sizes[ALPHA_ENERGY] = energy_of(out.filtered[ALPHA], 0, length)
        sizes[ENERGY], sizes[PEAK] = energy_of(template, 0, length), _peak_power(template, length)


@step
def project(y: Array, n: int, taps: Array, carrier: Array, length: int) -> complex:
    """A window's correlation with taps on a carrier."""
    summed = splat(0j)
    for k in range(0, length, LANES):
        summed += load(y, n + k) * conj(on_carrier(load(taps, k), carrier, k))
    return total(summed)


@inline
def _timed(y: Array, n: int, taps: Array, carrier: Array, w: Any) -> tuple[complex, complex]:
    """The same, and the same weighted by time."""
    plain = timed = splat(0j)
    time = lane_numbers() - w.centre
    for k in range(0, w.length, LANES):
        product = load(y, n + k) * conj(on_carrier(load(taps, k), carrier, k))
        plain, timed, time = plain + product, timed + product * time, time + LANES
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
                if left:
                    plain, timed = _timed(out.y[c], n, out.taps[ALPHA], out.carrier, w)
                    turn += (plain.conjugate() * timed).imag * out.weights[c]
                else:
                    plain = project(out.y[c], n, out.taps[ALPHA], out.carrier, w.length)
                height += squared(plain) * out.weights[c]
        if left:
            omega += min(max(turn / (height * w.duration), -1.0), 1.0) / w.duration
            omega = min(max(omega, search.low), search.high)
    return height, omega


@inline
def _levels(x: Array, n: int, unit: float, template: Array, w: Any) -> tuple[float, float, float]:
    """A window's mean log₂ of power, its share of outliers, and their mean log₂.

    Each sample counts by the template's power there.
    """
    logs = outlying = mass = masses = splat(0.0)
    for k in range(0, w.length, w.glance):
        q = power(load(x, n + k)) * unit
        log, weight = rough_log2(q + 0.01), power(load(template, k))
        logs, masses = logs + log * weight, masses + weight
        weight = if_less(tuning.OUTLIER, q, weight, 0.0)
        outlying, mass = outlying + log * weight, mass + weight
    inverse = 1 / total(masses)
    return total(logs) * inverse, total(mass) * inverse, total(outlying) / total(mass)


@step
def begin(
    s: Settings, search: Any, shaped: Shaped, white: Whitened, n: int, omega: float, out: Located
) -> None:
    """Begin on a candidate: fill ``out.taps``, and ``out.y`` as far as its peak can lie.

    A strong burst is limited just above its own level, and any other seen through g, which is
    widened if the window is louder than the noise.
    """
    w, template = s.waveforms[search.waveform], s.taps[search.waveform, TEMPLATE]
    out.n, out.omega = n, omega
    out.taps, out.sizes = s.taps[search.waveform], s.sizes[search.waveform]
    if white.state[0].active and not s.envelope:
        _whiten_taps(s, search.waveform, omega, white, out)
        out.taps, out.sizes = out.filtered, out.filtered_sizes
    around = range(max(n - search.slack, 0), min(n + search.slack + w.length, s.size), LANES)
    for c in range(len(shaped.channels)):
        channel, x, y = shaped.channels[c], shaped.x[c], out.y[c]
        if channel.noise > 0:
            level, share, loud = _levels(x, n, 1 / channel.noise, template, w)
            is_strong = share > strong_share(channel.outliers)
            limit = tuning.HEADROOM * math.sqrt(2**loud * w.crest) if is_strong else 0.0
            level = max(2**level * w.crest / widest_burst(s.is_shared), 1.0)
            out.limits[c] = limit * math.sqrt(channel.noise)
            out.weights[c] = 1 / max(level, limit**2)
            unit, noise, offset = (
                1 / math.sqrt(channel.noise),
                channel.noise * level,
                channel.offset,
            )
            if is_strong:
                for k in around:
                    value = load(x, k)
                    store(y, k, value * minimum(guess_inverse_root(power(value)) * limit, unit))
            else:
                curve = scaled(s.curves[int(s.complex_input and not s.envelope)], unit)
                for k in around:
                    store(y, k, through_g(load(x, k), noise, curve) - offset)


@inline
def tune(search: Any, w: Any, shaped: Shaped, out: Located) -> float:
    """Find the best frequency at the candidate's position. Returns |T|² there."""
    height, out.omega = _height(search, w, shaped, out.n, out.omega, 2, out)
    return height


@step
def climb(search: Any, w: Any, shaped: Shaped, best: float, last: int, out: Located) -> None:
    """Go up from a height to the nearest peak, in position and frequency."""
    n, omega, stride = out.n, out.omega, max(search.slack // 2, 1)
    allowed = range(max(n - search.slack, 0), min(n + search.slack, last) + 1)
    # A chirp's ridge ripples, so look along all of it, unless the screen has found the place.
    if w.coupling and not search.is_placed:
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
def whiten_anew(s: Settings, search: Any, white: Whitened, out: Located) -> None:
    """Whiten a chirp's taps anew, since its climb may have gone far in frequency."""
    if s.waveforms[search.waveform].coupling and white.state[0].active and not s.envelope:
        _whiten_taps(s, search.waveform, out.omega, white, out)


@step
def kfda_statistic(s: Settings, w: Any, shaped: Shaped, c: int, out: Located) -> float:
    """|Σ α* g(x)|² in one channel, for weights of unit energy. g(x) is left in ``out.y``."""
    channel, x, y, alpha, n = shaped.channels[c], shaped.x[c], out.y[c], out.taps[ALPHA], out.n
    noise, offset, carrier, summed = channel.noise, channel.offset, out.carrier, splat(0j)
    curve = scaled(s.curves[int(s.complex_input and not s.envelope)], 1 / math.sqrt(noise))
    for k in range(0, w.length, LANES):
        value = through_g(load(x, n + k), noise, curve) - offset
        store(y, n + k, value)
        summed += value * conj(on_carrier(load(alpha, k), carrier, k))
    return squared(total(summed)) / out.sizes[ALPHA_ENERGY]
