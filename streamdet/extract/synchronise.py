"""Fits the timing, clock, phase, frequency and gain of a burst of symbols, without a loop's lag.

A template's own estimates are too rough for a payload many times its length. So they are fitted
again by least squares to the template's symbols and to decisions on those that follow, over a
stretch that grows only as fast as the fit can be trusted.
"""

import math
from dataclasses import dataclass

import numpy as np

from streamdet.extract.filtering import Filtered
from streamdet.extract.symbols import Symbols
from streamdet.stream import Array

_GROWTH = 1.5
_FINAL_PASSES = 2
# What is expected of the clock's error before any symbol is seen. It steadies a short burst's fit.
_CLOCK_SPREAD = 1e-3
# Alternating symbols say nothing of their timing. This keeps such a fit where it is.
_STEADYING = 0.5
# A carrier's wander is followed over this many symbols, in bursts of more than twice as many.
_WANDER_SYMBOLS = 256


@dataclass
class Fit:
    """Symbol k lies at ``start + k · period``, where the carrier is ``gain · exp(j·turn·k)``."""

    start: float
    period: float
    gain: complex
    turn: float = 0.0
    wander: Array | None = None  # more phase, at each symbol

    def read(self, matched: Filtered, k: Array) -> Array:
        """The corrected values at these symbol numbers, which need not be whole."""
        phases = self.turn * k
        if self.wander is not None:
            phases = phases + np.interp(k, np.arange(len(self.wander)), self.wander)
        return matched(self.start + k * self.period) * np.exp(-1j * phases) / self.gain


def synchronise(matched: Filtered, symbols: Symbols, fit: Fit, count: int) -> None:
    """Improve a fit in place, from the first ``count`` symbols or as many as were sent."""
    known, nominal = len(symbols.values), fit.period
    count = max(count, known) if symbols.order else known
    growing = math.ceil(math.log(count / known, _GROWTH))
    for stage in range(-1, growing + _FINAL_PASSES):
        k = np.arange(min(int(known * _GROWTH ** max(stage, 0)), count))
        received = fit.read(matched, k)
        sent = symbols.values
        if symbols.order:
            sent = _sent(received, symbols)
            k, received = k[: len(sent)], received[: len(sent)]
        # Mueller and Müller: a late sample holds some of the next symbol, and less of the last.
        slopes = symbols.pulse.slope * np.convolve(sent, [1, 0, -1], "same")
        _improve(fit, received, sent, slopes, nominal)
        if symbols.order and len(k) > 2 * _WANDER_SYMBOLS:
            _follow_wander(fit, fit.read(matched, k), symbols)


def _sent(received: Array, symbols: Symbols) -> Array:
    """The template's symbols, then decisions up to where noise alone becomes the likelier."""
    known = len(symbols.values)
    sent = np.concatenate([symbols.decide(symbols.values), symbols.decide(received[known:])])
    noise = np.mean(np.abs(received - sent)[:known] ** 2)
    evidence = 2 * (received * sent.conj()).real - 1 - min(noise * math.log(symbols.order), 0.6)
    return sent[: known + np.argmax(np.cumsum(np.append(0, evidence[known:])))]


def _improve(fit: Fit, received: Array, sent: Array, slopes: Array, nominal: float) -> None:
    """One Gauss-Newton step. ``slopes`` are the derivatives of ``received`` by time, in symbols."""
    k = np.arange(len(sent))
    gain = np.vdot(sent, received) / np.vdot(sent, sent)
    if not abs(gain) > 0:
        return
    errors = received / gain - sent
    (_, turn), centre = _line(1j * sent, errors), np.average(k, weights=np.abs(sent) ** 2)
    fit.gain *= gain * np.exp(-1j * turn * centre)
    fit.turn += turn
    errors -= 1j * sent * turn * (k - centre)
    prior = np.mean(np.abs(errors) ** 2) / 2 / _CLOCK_SPREAD**2
    late, stretch = _line(slopes, -errors, prior, 1 - fit.period / nominal)
    fit.start += np.clip(late, -0.25, 0.25) * fit.period
    fit.period *= 1 + np.clip(stretch, -0.5 / len(k), 0.5 / len(k))


def _line(shape: Array, errors: Array, prior: float = 0.0, expected: float = 0.0) -> Array:
    """The real a and b for which ``shape · (a + b·k)`` best fits the errors.

    ``prior`` is the weight of a belief that b is ``expected``.
    """
    columns = np.stack([shape, shape * np.arange(len(shape))])
    normal = (columns.conj() @ columns.T).real + np.diag([_STEADYING, prior + _STEADYING])
    return np.linalg.solve(normal, (columns.conj() @ errors).real + np.array([0, prior * expected]))


def _follow_wander(fit: Fit, received: Array, symbols: Symbols) -> None:
    """Add the phase that no straight line explains. Raising PSK to its order removes the data."""
    stripped = np.abs(received) * np.exp(1j * symbols.order * np.angle(received / symbols.rotation))
    smooth = np.convolve(stripped, np.hanning(_WANDER_SYMBOLS + 1), "same")
    wander = np.unwrap(np.angle(smooth)) / symbols.order
    if fit.wander is not None:
        wander += np.interp(np.arange(len(wander)), np.arange(len(fit.wander)), fit.wander)
    fit.wander = wander
