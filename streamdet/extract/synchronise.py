"""Fits the timing, clock, phase, frequency and gain of a burst of symbols, without a loop's lag.

A template's own estimates are too rough for a payload many times its length. So they are fitted
again by least squares to the template's symbols and to decisions on those that follow, over a
stretch that grows only as fast as the fit can be trusted.
"""

import cmath
import math
from typing import NamedTuple

import numpy as np

from streamdet.compiled.jit import inline, lean_kernel, step
from streamdet.compiled.vector import LANES, load, splat, store, zeros
from streamdet.extract.filtering import Filtered, value_at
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
_WANDER_WINDOW = np.hanning(_WANDER_SYMBOLS + 1).astype(np.float32)


class Fit(NamedTuple):
    """Symbol k lies at ``start + k · period``, where the carrier is ``gain · exp(j·turn·k)``."""

    start: float
    period: float
    gain: complex
    turn: float = 0.0


class _Burst(NamedTuple):
    """What the kernel works on. All but ``matched`` have a value for each symbol."""

    matched: Filtered
    received: Array  # as the fit so far corrects them
    sent: Array  # the template's symbols, and then decisions
    wander: Array  # the carrier's phase, beyond the fit's
    planes: Array  # room for smoothing the carrier


def synchronise(
    matched: Filtered, symbols: Symbols, fit: Fit, count: int, wanted: Array
) -> tuple[Fit, Array]:
    """Improve a fit from the first ``count`` symbols, or as many as were sent.

    Returns it with the corrected values at the ``wanted`` symbol numbers, which need not be whole.
    """
    known = len(symbols.values)
    count = max(count, known) if len(symbols.points) else known
    growing = math.ceil(math.log(count / known, _GROWTH))
    lengths = [known, *(int(known * _GROWTH**stage) for stage in range(growing + _FINAL_PASSES))]
    received, sent = np.empty((2, count), complex)
    sent[:known] = symbols.values
    burst = _Burst(matched, received, sent, np.zeros(count), zeros(2, count + _WANDER_SYMBOLS))
    values = np.empty(len(wanted), np.complex64)
    signal = known, symbols.points, symbols.pulse.slope
    return _synchronise(burst, *signal, fit, np.minimum(lengths, count), wanted, values), values


@lean_kernel
def _synchronise(
    burst: _Burst,
    known: int,
    points: Array,
    slope: float,
    fit: Fit,
    lengths: Array,
    wanted: Array,
    values: Array,
) -> Fit:
    nominal = fit.period
    for length in lengths:
        _receive(burst, fit, length)
        count = _decide(burst, known, length, points) if len(points) else length
        fit = _improve(fit, burst.received[:count], burst.sent[:count], slope, nominal)
        if len(points) and count > 2 * _WANDER_SYMBOLS:
            _receive(burst, fit, count)
            _follow_wander(burst, count, points)
    last = len(burst.wander) - 1
    for n, k in enumerate(wanted):
        below = int(min(max(k, 0), last))
        rise = burst.wander[min(below + 1, last)] - burst.wander[below]
        wander = burst.wander[below] + rise * max(k - below, 0)
        values[n] = _corrected(burst.matched, fit, k, wander) * (1 / fit.gain)
    return fit


@inline
def _corrected(matched: Filtered, fit: Fit, k: float, wander: float) -> complex:
    """Symbol k, with its carrier turned back but its gain left."""
    turns = (fit.turn * k + wander) / (2 * math.pi)
    phase = np.float32(2 * math.pi * (turns - math.floor(turns)))  # float32 sines are the quicker
    return value_at(matched, fit.start + k * fit.period) * complex(np.cos(phase), -np.sin(phase))


@step
def _receive(burst: _Burst, fit: Fit, count: int) -> None:
    inverse = 1 / fit.gain
    for k in range(count):
        burst.received[k] = _corrected(burst.matched, fit, float(k), burst.wander[k]) * inverse


@inline
def _dot(a: complex, b: complex) -> float:
    return a.real * b.real + a.imag * b.imag


@step
def _decide(burst: _Burst, known: int, count: int, points: Array) -> int:
    """Decide the symbols after the known ones. Returns where noise alone becomes the likelier."""
    noise = 0.0
    for k in range(known):
        error = burst.received[k] - burst.sent[k]
        noise += _dot(error, error) / known
    cost = 1 + min(noise * math.log(len(points)), 0.6)
    evidence, most, end = 0.0, 0.0, known
    for k in range(known, count):
        nearest, agreement = 0, -math.inf
        for index, point in enumerate(points):
            product = _dot(burst.received[k], point)
            nearest, agreement = (
                (index if product > agreement else nearest),
                max(agreement, product),
            )
        burst.sent[k] = points[nearest]
        evidence += 2 * agreement - cost
        if evidence > most:
            most, end = evidence, k + 1
    return end


@step
def _improve(fit: Fit, received: Array, sent: Array, slope: float, nominal: float) -> Fit:
    """One Gauss-Newton step: for the gain, then for the carrier, then for the timing."""
    count, product, energy, moment = len(sent), 0j, 0.0, 0.0
    for k in range(count):
        product += sent[k].conjugate() * received[k]
        energy += _dot(sent[k], sent[k])
        moment += _dot(sent[k], sent[k]) * k
    if not abs(product) > 0:
        return fit
    inverse, centre, sums = energy / product, moment / energy, _NO_SUMS
    for k in range(count):
        sums = _add(sums, k, 1j * sent[k], received[k] * inverse - sent[k])
    _, turn = _line(sums, 0.0, 0.0)
    noise, sums = 0.0, _NO_SUMS
    for k in range(count):
        error = received[k] * inverse - sent[k] * complex(1, turn * (k - centre))
        # Mueller and Müller: a late sample holds some of the next symbol, and less of the last.
        change = (sent[k + 1] if k + 1 < count else 0j) - (sent[k - 1] if k else 0j)
        noise, sums = noise + _dot(error, error), _add(sums, k, slope * change, -error)
    late, stretch = _line(sums, noise / count / 2 / _CLOCK_SPREAD**2, 1 - fit.period / nominal)
    return Fit(
        fit.start + min(max(late, -0.25), 0.25) * fit.period,
        fit.period * (1 + min(max(stretch, -0.5 / count), 0.5 / count)),
        fit.gain * cmath.rect(1.0, -turn * centre) / inverse,
        fit.turn + turn,
    )


# The normal equations of a line: Σ|shape|² times 1, k and k², and Σ shape·error times 1 and k.
_NO_SUMS: tuple[float, ...] = (0.0,) * 5


@inline
def _add(sums: tuple[float, ...], k: int, shape: complex, error: complex) -> tuple[float, ...]:
    weight, product = _dot(shape, shape), _dot(shape, error)
    w0, w1, w2, p0, p1 = sums
    return w0 + weight, w1 + weight * k, w2 + weight * k * k, p0 + product, p1 + product * k


@inline
def _line(sums: tuple[float, ...], prior: float, expected: float) -> tuple[float, float]:
    """The real a and b for which ``shape · (a + b·k)`` best fits the errors.

    ``prior`` is the weight of a belief that b is ``expected``.
    """
    w0, w1, w2, p0, p1 = sums
    w0, w2, p1 = w0 + _STEADYING, w2 + _STEADYING + prior, p1 + prior * expected
    determinant = w0 * w2 - w1 * w1
    return (w2 * p0 - w1 * p1) / determinant, (w0 * p1 - w1 * p0) / determinant


@step
def _follow_wander(burst: _Burst, count: int, points: Array) -> None:
    """Add the phase that no straight line explains. Raising PSK to its order removes the data."""
    planes, order, half = burst.planes, len(points), _WANDER_SYMBOLS // 2
    for k in range(-half, count + half):
        stripped = burst.received[k] * points[0].conjugate() if 0 <= k < count else 0j
        size = math.sqrt(_dot(stripped, stripped))
        phasor = stripped * (1 / size if size else 0.0)
        for _ in range(order - 1):
            stripped *= phasor
        planes[0, k + half], planes[1, k + half] = stripped.real, stripped.imag
    for k in range(0, count, LANES):
        smooth = splat(0j)
        for tap, weight in enumerate(_WANDER_WINDOW):
            smooth += load(planes, k + tap) * weight
        store(planes, k, smooth)
    unwrapped = 0.0
    for k in range(count):
        change = math.atan2(planes[1, k], planes[0, k]) - unwrapped
        unwrapped += change - 2 * math.pi * math.floor(change / (2 * math.pi) + 0.5)
        burst.wander[k] += unwrapped / order
    for k in range(count, len(burst.wander)):
        burst.wander[k] = burst.wander[count - 1]
