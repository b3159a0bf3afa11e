"""Works out a template's pulse shape, symbol instants and constellation from its symbol rate.

Copies of a pulse, one symbol apart, are orthonormal. The right pulse at the right instants is the
one whose copies hold all of the template's energy, whatever the symbols are.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamdet.extract.filtering import Filter, taper
from streamdet.stream import Array, InputError

# Root-raised-cosine roll-offs, and None for a rectangle. Of those that fit alike, the first wins.
_PULSES = (0.35, 0.5, 0.25, 0.2, 0.15, 0.75, 1.0, None)
_ALIKE = 1e-3
_REACH = 12  # symbols, over which a pulse dies out
_INSTANTS = 64  # tried within a symbol
_LEAST_SYMBOLS = 4
_MOST_SYMBOLS = 1024  # looked at, of a long template
# The mean of the symbols' phasors to the power of the order, above which they are taken for PSK.
_PSK = 0.8


@dataclass(frozen=True)
class Pulse:
    """A symbol's shape. ``period`` is in samples."""

    period: float
    roll_off: float | None

    @property
    def reach(self) -> int:
        """Samples on either side of a symbol that its matched filter reads."""
        return int(_REACH * self.period) + 16

    @cached_property
    def slope(self) -> float:
        """How fast a symbol's matched output falls, per symbol, at the next symbol's centre."""
        if self.roll_off is None:
            return 0.7  # between a triangle's 0.5 and, at one sample a symbol, a sinc's 1
        return float(np.pi / 4 * (np.sinc(self.roll_off - 0.5) + np.sinc(self.roll_off + 0.5)))

    @cached_property
    def match(self) -> Filter:
        """The matched filter, which has unit energy."""
        # A rectangle's spectrum never ends, but holds 99% of its energy in its first ten lobes.
        edge = (10 if self.roll_off is None else (1 + self.roll_off) / 2) / self.period
        return Filter(self._response, edge, self.reach)

    def _response(self, frequencies: Array) -> Array:
        scaled = frequencies * self.period
        if self.roll_off is None:
            return np.sqrt(self.period) * np.sinc(scaled) / np.sinc(frequencies)
        return np.sqrt(self.period) * taper(
            scaled, (1 - self.roll_off) / 2, (1 + self.roll_off) / 2
        )


@dataclass(frozen=True, eq=False)
class Symbols:
    """A template as symbols."""

    pulse: Pulse
    first: float  # the centre of the first symbol, in samples from the template's start
    values: Array  # of unit mean power
    scale: float  # of the matched filter's output over ``values``
    points: Array  # the constellation if it is PSK, with 2, 4 or 8 points; otherwise empty


def symbols_of(template: Array, period: float) -> Symbols:
    """``period`` is the samples in a symbol."""
    if not 1 <= period <= len(template) / _LEAST_SYMBOLS:
        raise InputError(
            f"--symbol-rate makes a symbol {period:g} samples long, and the template has "
            f"{len(template):,}: give the symbols per second, of which it must hold at least "
            f"{_LEAST_SYMBOLS}"
        )
    pulse, instant = _best_pulse(template[: int(_MOST_SYMBOLS * period)], period)
    times = np.arange(instant - period, len(template) - 0.5, period)
    times = times[times > -0.25 * period]
    values = pulse.match(template).at(times)
    # A template may begin or end with the tails of its pulses.
    strong = np.flatnonzero(np.abs(values) > 0.4 * np.abs(values).max())
    within = values[strong[0] : strong[-1] + 1]
    points = _constellation(within)
    if len(points):
        times, values = times[strong[0] :], within
    scale = float(np.sqrt(np.mean(np.abs(values) ** 2)))
    values = (
        points[(values[:, None] * points.conj()).real.argmax(1)] if len(points) else values / scale
    )
    return Symbols(pulse, float(times[0]), values, scale, points)


def _best_pulse(template: Array, period: float) -> tuple[Pulse, float]:
    instants = period * np.arange(_INSTANTS) / _INSTANTS
    times = instants[:, None] + period * np.arange(-_REACH, len(template) / period + _REACH)
    best, most = (Pulse(period, None), 0.0), 0.0
    for roll_off in _PULSES:
        if roll_off is None or 1 + roll_off <= period:
            pulse = Pulse(period, roll_off)
            energies = np.sum(np.abs(pulse.match(template).at(times)) ** 2, axis=1)
            if energies.max() > most * (1 + _ALIKE):
                best, most = (pulse, instants[energies.argmax()]), energies.max()
    # At one sample a symbol, all instants hold the same energy, and the samples are the symbols.
    return best if period > 1 else (best[0], 0.0)


def _constellation(values: Array) -> Array:
    sizes = np.abs(values)
    if sizes.std() < 0.2 * sizes.mean():
        for order in (2, 4, 8):
            mean = np.mean(np.exp(1j * order * np.angle(values)))
            if abs(mean) > _PSK:
                return np.exp(1j * (np.angle(mean) + 2 * np.pi * np.arange(order)) / order)
    return np.zeros(0, complex)
