"""Stage 5, second part: fits a burst's delay, frequency and gain by Gauss–Newton steps.

Samples that lie far from the fit get no weight, so that impulses do not move it. In Gaussian noise
this is maximum likelihood.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from streamdet.compiled.address import Record
from streamdet.compiled.jit import inline, step
from streamdet.compiled.vector import (
    LANES,
    conj,
    first_lanes,
    imag,
    lane_numbers,
    load,
    power,
    real,
    rough_log2,
    splat,
    store,
    total,
    zeros,
)
from streamdet.detector import tuning
from streamdet.detector.stages.locate import Located, on_carrier, set_carrier
from streamdet.detector.stages.settings import CURVATURE, SLOPE, TEMPLATE, Settings
from streamdet.dsp.planes import squared
from streamdet.stream import Array

_NEGLIGIBLE = 0.05  # a step of this many squared standard errors ends the fit

SHARE = np.dtype(
    [
        ("unit", np.float64),  # takes the channel's samples to units of its noise; 0 if it is dead
        ("gain", np.complex128),
        ("mean", np.complex128),
        ("variance", np.float64),  # of the residual, between its impulses
    ],
    align=True,
)


class Fitted(Record):
    """In each channel, the burst is gain · model + mean."""

    delay: float
    omega: float
    estimate: float  # of the frequency, even where it is too uncertain to enter the model
    shares: Array  # [channel], of SHARE
    model: Array  # planes: the delayed template on its carrier
    weights: Array  # [channel]


def make_fitted(s: Settings, live: int) -> Fitted:
    """Room for one thread."""
    longest = int(s.waveforms["length"].max())
    return Fitted(0.0, 0.0, 0.0, np.zeros(live, SHARE), zeros(2, longest), zeros(live, longest))


@step
def _draw(w: Any, delay: float, omega: float, found: Located, out: Fitted) -> None:
    """Fill in the model."""
    set_carrier(w, omega, found)
    carrier, model = found.carrier, out.model
    template, first, second = found.taps[TEMPLATE], found.taps[SLOPE], found.taps[CURVATURE]
    for k in range(0, w.length, LANES):
        value = load(template, k)
        if delay:
            value += (load(first, k) + load(second, k) * (delay / 2)) * delay
        store(model, k, on_carrier(value, carrier, k))
    out.delay, out.omega = delay, omega


@inline
def _floor(gain: complex) -> float:
    """The power of the rounding errors."""
    return 1e-7 * squared(gain) + 1e-12


@inline
def _cutoff(
    s: Settings, w: Any, share: Any, x: Array, n: int, turn: int, model: Array, weights: Array
) -> float:
    """The squared distance from the fit at which a sample has half its weight.

    Its scale is a geometric mean, which impulses hardly move.
    """
    unit, gain, mean = share.unit, share.gain, share.mean
    floor, logs, mass = _floor(gain), splat(0.0), splat(0.0)
    for k in range(0, w.length, w.glance):
        error = power(load(x, n + k) * unit - load(model, k) * gain - mean) + floor
        weight = load(weights, k) if turn else first_lanes(w.length - k, 1.0)
        weight *= power(load(model, k)) + 1.0
        logs, mass = logs + rough_log2(error) * weight, mass + weight
    return 2 ** (total(logs) / (total(mass) + 1e-30)) * tuning.FIT_CUTOFF[int(s.is_complex)]


class _Weighed(NamedTuple):
    """What ``_fit_gain`` leaves for ``_step_terms``."""

    mean: complex  # that was taken off the samples
    gain: complex  # with that mean
    inverse: float  # of the model's weighted energy
    noise: float


@inline
def _fit_gain(
    w: Any, share: Any, x: Array, n: int, cutoff: float, band: float, model: Array, weights: Array
) -> _Weighed:
    """Weigh each sample by its distance from the fit, and renew the variance, gain and mean.

    In the sums' names m is the model, and x the samples.
    """
    unit, before, gain, length = share.unit, share.mean, share.gain, w.length
    count = errors = mm = splat(0.0)
    mx = xs = ms = splat(0j)
    for k in range(0, length, LANES):
        m, value = load(model, k), load(x, n + k) * unit - before
        error = power(value - m * gain)
        excess = error * (1 / cutoff)
        excess *= excess
        weight = first_lanes(length - k, 1.0 / (excess * excess + 1.0))
        store(weights, k, weight)
        errors, count, mm = errors + error * weight, count + weight, mm + power(m) * weight
        mx, xs, ms = mx + conj(m) * value * weight, xs + value * weight, ms + m * weight
    share.variance = total(errors) / (total(count) + 1e-30) + _floor(gain)
    noise, inverse, overlap = share.variance / band, 1 / (total(mm) + 1e-30), total(ms)
    gain, spare = total(mx) * inverse, max(total(count) - squared(overlap) * inverse, 1e-9)
    mean = before + (total(xs) - overlap * gain) * (1 / spare)
    share.mean = mean * (w.has_mean and squared(mean) * spare > tuning.SIGNIFICANT * noise)
    share.gain = gain - (share.mean - before) * overlap.conjugate() * inverse
    return _Weighed(before, gain, inverse, noise)


@inline
def _step_terms(
    w: Any,
    x: Array,
    n: int,
    unit: float,
    weights: Array,
    seen: _Weighed,
    found: Located,
    out: Fitted,
) -> tuple[float, ...]:
    """The curvature (3 terms) and descent (2) in delay and frequency.

    In the sums' names d is the model's slope, t the time, and e what the fit leaves.
    """
    model, first, second, carrier = (
        out.model,
        found.taps[SLOPE],
        found.taps[CURVATURE],
        found.carrier,
    )
    delay, time = out.delay, lane_numbers() - w.centre
    mtm = mttm = dd = mtd = de = mte = splat(0.0)
    md = splat(0j)
    for k in range(0, w.length, LANES):
        m, weight = load(model, k), load(weights, k)
        d = on_carrier(load(first, k) + load(second, k) * delay, carrier, k)
        # Turned to the model's phase, so that one part of each product will do.
        error = (load(x, n + k) * unit - seen.mean) * seen.gain.conjugate() - m * squared(seen.gain)
        timed = weight * time
        moment, cross = power(m) * timed, conj(m) * d
        mtm, mttm, dd = mtm + moment, mttm + moment * time, dd + power(d) * weight
        md, mtd = md + cross * weight, mtd + imag(cross) * timed
        de, mte = de + real(conj(d) * error) * weight, mte + imag(conj(m) * error) * timed
        time += LANES
    along, centre, certainty = total(md), total(mtm) * seen.inverse, 1 / seen.noise
    strength = squared(seen.gain) * certainty
    return (
        strength * (total(dd) - squared(along) * seen.inverse),
        strength * (total(mtd) - centre * along.imag),
        strength * (total(mttm) - centre * total(mtm)),
        certainty * total(de),
        certainty * total(mte),
    )


@step
def fit(
    s: Settings, search: Any, x: Array, n: int, band: float, found: Located, out: Fitted
) -> None:
    """Improve the gains in ``out.shares``. The noise in ``x`` fills this share of the band."""
    w, start, turn, forgiven = s.waveforms[search.waveform], found.omega, 0, 1.0
    slack, reach = max(0.75, w.width / 2), math.tau / w.length
    _draw(w, 0.0, start, found, out)
    out.estimate = start
    while True:
        # Weak priors settle what the template cannot, such as a chirp's delay against frequency.
        tt, tw, ww = 2 / w.width**2, 0.0, w.length**2 / 8
        by_delay, by_omega, steady = -out.delay * tt, (start - out.omega) * ww, turn > 0
        is_last = turn == tuning.FIT_STEPS - 1
        for c in range(len(out.shares)):
            share = out.shares[c]
            if share.unit:
                # While the fit is rough, errors as large as the burst are its own fault.
                before, lenient = share.variance, squared(share.gain) * forgiven
                weights = out.weights[c]
                cutoff = max(
                    _cutoff(s, w, share, x[c], n, turn, out.model, weights), lenient * w.peak
                )
                seen = _fit_gain(w, share, x[c], n, cutoff, band, out.model, weights)
                steady &= share.variance > max(0.95 * before, lenient)
                if not is_last:
                    terms = _step_terms(w, x[c], n, share.unit, weights, seen, found, out)
                    tt, tw, ww = tt + terms[0], tw + terms[1], ww + terms[2]
                    by_delay, by_omega = by_delay + terms[3], by_omega + terms[4]
        turn, forgiven = turn + 1, forgiven / tuning.FIT_PROGRESS
        if is_last:
            return
        spread = ww - tw * tw / tt
        estimate = out.omega + s.is_complex * (by_omega - tw * by_delay / tt) / spread
        out.estimate = min(max(estimate, start - reach), start + reach)
        # With no search asked for, an offset that chance explains only adds noise.
        is_clear = 2 * spread * (out.estimate - start) ** 2 > tuning.SIGNIFICANT
        # A filter has blurred the ends that alone tell a chirp's offset from its delay.
        is_clear &= not (w.coupling and (s.fill < 1 or s.margin > 0))
        omega = out.estimate if is_clear or search.high > search.low else start
        delay = min(max(out.delay + (by_delay - tw * (omega - out.omega)) / tt, -slack), slack)
        if steady and tt * (delay - out.delay) ** 2 + ww * (omega - out.omega) ** 2 < _NEGLIGIBLE:
            return
        _draw(w, delay, omega, found, out)
