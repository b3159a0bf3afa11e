"""Finds the top of a candidate's peak, and fits the burst there."""

import math
from typing import NamedTuple

import numpy as np

from streamdet.detector import tuning
from streamdet.detector.plan.plan import Plan
from streamdet.detector.plan.search import Search
from streamdet.detector.plan.waveform import Waveform
from streamdet.stream import Array


class Fit(NamedTuple):
    """In each channel, the burst is gain · model + mean."""

    delay: float
    omega: float
    estimate: float  # of the frequency, even where it is too uncertain to enter the model
    gains: Array
    means: Array
    variances: Array  # of the residual, between its impulses
    model: Array  # the delayed template on its carrier


def climb(
    y: Array, alpha: Array, w: Waveform, search: Search, n: int, omega: float, last: int
) -> tuple[int, float]:
    """From a candidate to the nearest peak of |T|², in position and frequency."""

    def top(m: int, omega: float, steps: int) -> tuple[float, int, float]:
        for left in range(steps, -1, -1):
            omega = np.clip(omega, search.low, search.high)
            terms = y[:, m : m + len(alpha)] * (alpha * np.exp(1j * omega * w.times)).conj()
            height = np.sum(np.abs(terms.sum(axis=1)) ** 2) + 1e-30
            turn = np.vdot(terms.sum(axis=1), terms @ w.times).imag / (height * w.duration)
            omega += (left > 0) * np.clip(turn, -1, 1) / w.duration
        return height, m, omega

    allowed = range(max(n - search.slack, 0), min(n + search.slack, last) + 1)
    best, stride = top(n, omega, 2), max(search.slack // 2, 1)
    if w.coupling:  # a chirp's ridge ripples, so look along all of it
        stride = -(-search.slack // 32)
        best = max(best, *(top(m, best[2] + w.coupling * (m - n), 2) for m in allowed[::stride]))
    while stride:
        _, n, omega = best
        tries = [
            top(n + d, omega + w.coupling * d, 1) for d in (-stride, stride) if n + d in allowed
        ]
        best = max([best, *tries], key=lambda each: each[0])
        stride = stride // 2 if best[1] == n else stride
    return best[1], best[2]


def fit(
    plan: Plan,
    search: Search,
    w: Waveform,
    x: Array,
    taps: Array,
    start: float,
    gains: Array,
    band: float,
) -> Fit:
    """Gauss–Newton steps in delay and frequency, in which outliers from the fit get no weight.

    ``taps`` are the template and its two derivatives. The noise fills this share of the ``band``.
    """
    delay, omega, estimate, time = 0.0, start, start, w.times
    means, variances, weights = np.zeros(len(x), complex), np.zeros(len(x)), np.ones(x.shape)
    for turn in range(tuning.FIT_STEPS):
        carrier = np.exp(1j * omega * time)
        model = (taps[0] + delay * taps[1] + delay**2 / 2 * taps[2]) * carrier
        slope, powers = (taps[1] + delay * taps[2]) * carrier, np.abs(model) ** 2
        # Weak priors settle what the template cannot, such as a chirp's delay against frequency.
        normal = np.diag([2 / w.width**2, len(time) ** 2 / 8])
        descent = -normal @ [delay, omega - start]
        for c in range(len(x)):
            strength = abs(gains[c]) ** 2
            errors = np.abs(x[c] - gains[c] * model - means[c]) ** 2 + 1e-7 * strength + 1e-12
            typical = math.exp(
                np.average(np.log(errors), weights=weights[c] * (powers + 1) + 1e-30)
            )
            # While the fit is rough, errors as large as the burst are its own fault.
            lenient = strength * w.peak * tuning.FIT_PROGRESS**-turn
            cutoff = max(typical * tuning.FIT_CUTOFF[plan.is_complex], lenient)
            u = weights[c] = 1 / (1 + (errors / cutoff) ** 4)
            variances[c] = np.average(errors, weights=u)
            noise, energy, overlap = variances[c] / band, u @ powers + 1e-30, u @ model
            spare, product = (
                max(u.sum() - abs(overlap) ** 2 / energy, 1e-9),
                (u * model.conj()) @ x[c],
            )
            mean = (u @ x[c] - overlap * product / energy) / spare
            means[c] = mean * (w.has_mean and abs(mean) ** 2 * spare > tuning.SIGNIFICANT * noise)
            gains[c] = (product - means[c] * overlap.conj()) / energy
            jacobian = gains[c] * np.array([slope, 1j * time * model])
            jacobian -= np.outer(jacobian @ (u * model.conj()), model) / energy
            normal += (jacobian.conj() * u @ jacobian.T).real / noise
            descent += (jacobian.conj() * u @ (x[c] - means[c] - gains[c] * model)).real / noise
        if turn < tuning.FIT_STEPS - 1:
            reach, slack = math.tau / len(time), max(0.75, w.width / 2)
            estimate = omega + plan.is_complex * np.linalg.solve(normal, descent)[1]
            estimate = np.clip(estimate, start - reach, start + reach)
            # With no search asked for, an offset that chance explains only adds noise.
            spread = normal[1, 1] - normal[0, 1] ** 2 / normal[0, 0]
            is_clear = 2 * spread * (estimate - start) ** 2 > tuning.SIGNIFICANT
            # A filter has blurred the ends that alone tell a chirp's offset from its delay.
            is_clear &= not (w.coupling and (plan.is_working or len(plan.channel) > 1))
            used = estimate if is_clear or search.high > search.low else start
            delay += (descent[0] - normal[0, 1] * (used - omega)) / normal[0, 0]
            delay, omega = np.clip(delay, -slack, slack), used
    return Fit(delay, omega, estimate, gains, means, variances, model)
