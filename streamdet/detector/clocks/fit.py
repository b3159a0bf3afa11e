"""Places a burst's clock rate between the rates that were searched.

A burst that is clear of the threshold gives a hit at its nearest rate, and at the next. How much
better the first matches says where between them it lies. Its start moves with the rate, since the
correlation lines up the middles.
"""

import math
from typing import Any

import numpy as np

from streamdet.compiled.jit import lean_kernel, portable
from streamdet.detector.compete import are_alike
from streamdet.detector.hits import CLOCK, FRACTION, GAINS, MATCH, OMEGA, SAMPLE, SEARCH
from streamdet.detector.plan.clock import loss_between
from streamdet.detector.plan.plan import Plan
from streamdet.stream import Array

RATE = np.dtype(
    [
        ("error", np.float64),  # the clock error that a waveform stands for
        ("spacing", np.float64),  # of its template's rates; 0 if there is only one
        ("loss", np.float64),  # −ln of the match between neighbouring rates
        ("centre", np.float64),  # samples from its start to the middle of its energy
        ("reach", np.int64),  # within which a burst's hit at a neighbouring rate lies
    ],
    align=True,
)


def _rates(plan: Plan) -> Array:
    rates = np.zeros(len(plan.waveforms), RATE)
    for name in {w.name for w in plan.waveforms}:
        own = {number: w for number, w in enumerate(plan.waveforms) if w.name == name}
        if len(own) > 1:
            nominal = next(w for w in own.values() if not w.clock_error)
            spacing = min(abs(w.clock_error) for w in own.values() if w.clock_error)
            loss = loss_between(nominal.template, spacing)
            for number, w in own.items():
                reach = math.ceil(spacing * len(w.template)) + w.width
                rates[number] = w.clock_error, spacing, loss, -w.times[0], reach
    return rates


@portable
def _moved(hit: Array, other: Array, rate: Any, direction: int, out: Array) -> None:
    """Move a hit towards the rate of the other, which lies one step in this direction."""
    lead = math.log(hit[MATCH] / other[MATCH]) / rate["loss"]
    # This holds whether the loss grows with the distance or with its square.
    out[CLOCK] = direction * max(1 - lead, -1.0) / 2 * rate["spacing"]
    start = hit[FRACTION] + rate["centre"] * out[CLOCK] / (1 + rate["error"] + out[CLOCK])
    whole = math.floor(start + 0.5)
    out[SAMPLE], out[FRACTION] = hit[SAMPLE] + whole, start - whole
    turn = complex(math.cos(hit[OMEGA] * whole), math.sin(hit[OMEGA] * whole))
    for column in range(GAINS, len(hit), 2):
        gain = complex(hit[column], hit[column + 1]) * turn
        out[column], out[column + 1] = gain.real, gain.imag


@lean_kernel
def _fit(table: Array, begin: int, rules: Array, rates: Array, gains: int, out: Array) -> None:
    """Refine ``out``, a copy of the rows from ``begin`` on of a table in order of time."""
    for i in range(begin, begin + len(out)):
        hit, rule = table[i], rules[int(table[i, SEARCH])]
        rate, best, step = rates[rule.waveform], -1, 0
        for direction in (-1, 1):
            j = i + direction
            while 0 <= j < len(table) and abs(table[j, SAMPLE] - hit[SAMPLE]) <= rate.reach:
                theirs = rules[int(table[j, SEARCH])]
                is_next = abs(theirs.waveform - rule.waveform) == 1
                is_better = best < 0 or table[j, MATCH] > table[best, MATCH]
                if is_next and is_better and are_alike(hit, table[j], rule, theirs):
                    best, step = j, theirs.waveform - rule.waveform
                j += direction
        if best >= 0 and 0 < table[best, MATCH] <= hit[MATCH]:
            _moved(hit[: GAINS + gains], table[best], rate, step, out[i - begin])


class ClockFit:
    """Holds hits until their neighbours are known. Without clock rates it passes them on."""

    def __init__(self, plan: Plan, rules: Array) -> None:
        self._rates, self._rules = _rates(plan), rules
        self._gains = 2 * (1 if plan.envelope else plan.channels)
        self._reach = int(self._rates["reach"].max())
        # A hit waits for that reach, and then moves by less.
        self.delay = 2 * self._reach
        self.reset()

    def prepare(self) -> None:
        """Compile ahead of the first hit."""
        self.release([np.zeros((0, GAINS + self._gains))], -math.inf)

    def reset(self) -> None:
        """Begin a stream."""
        self._tables: list[Array] = []
        self._done = -math.inf

    def release(self, hits: list[Array], frontier: float) -> tuple[list[Array], float]:
        """Take hits; later ones lie at or after the frontier.

        Returns those that are refined by now, and the frontier of the rest.
        """
        if not self._reach:
            return hits, frontier
        done, self._done = self._done, frontier - self._reach
        if not (tables := self._tables + hits):
            return [], frontier - self.delay
        table = np.concatenate(tables)
        table = table[np.lexsort((table[:, SEARCH], table[:, SAMPLE]))]
        places = done, self._done, self._done - self._reach
        begin, end, kept = table[:, SAMPLE].searchsorted(places).tolist()
        out, self._tables = table[begin:end].copy(), [table[kept:]] * (kept < len(table))
        _fit(table, begin, self._rules, self._rates, self._gains, out)
        return [out], frontier - self.delay
