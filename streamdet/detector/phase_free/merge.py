"""Of what the coherent and the phase-free searches find in one transmission, one is reported.

Each search has had its own competition by now. Their matches are not comparable, since one counts
the noise of the whole stream, so here both are measured within the signal's band.
"""

import math
from collections.abc import Iterable
from itertools import compress
from typing import Any

import numpy as np

from streamdet.compiled.jit import kernel, step
from streamdet.detector import tuning
from streamdet.detector.compete import loses
from streamdet.detector.hits import (
    AFTER,
    BEFORE,
    EVIDENCE,
    GAINS,
    MATCH,
    OMEGA,
    POWER,
    RESIDUAL,
    SAMPLE,
    SEARCH,
)
from streamdet.stream import Array

# A finding is a search's winner: a hit within the signal's band, in the stream's indices and units.
# SEARCH is its template's number, and these columns take the place of its gains.
IS_COHERENT, TICKET = GAINS, GAINS + 1
_COLUMNS = GAINS + 2


def in_band(winners: Array, rules: Array, samples: Any, lengths: Any, units: Any = 1.0) -> Array:
    """Winners as findings, given each one's rule. ``units`` take their powers to the stream's."""
    out = winners[:, :_COLUMNS].copy()
    explained = out[:, POWER] * out[:, MATCH] ** 2 * rules["length"]
    energy = explained + out[:, RESIDUAL] * rules["dof"] + 1e-300
    out[:, SAMPLE], out[:, OMEGA] = samples, 0.0
    out[:, MATCH], out[:, POWER] = np.sqrt(explained / energy), energy / lengths
    for column in (POWER, RESIDUAL, BEFORE, AFTER):
        out[:, column] *= units
    return out


class Merger:
    """Collects findings, and lets the winners go once all their rivals are known."""

    def __init__(self, rules: Array, widths: Array) -> None:
        """Each template has a rule, and a width within which two findings are of one burst."""
        self._rules, self._widths = rules, widths
        self.memory = int(rules["behind"].max() + widths.max())
        self.delay = int(rules["ahead"].max() + widths.max()) + 1
        self.reset()

    def prepare(self) -> None:
        """Compile ahead of the first finding."""
        _standing(self._table, 0, 0, self._rules, self._widths)

    def reset(self) -> None:
        """Begin a stream."""
        self._table, self._done, self._tickets = np.zeros((0, _COLUMNS)), -math.inf, 0
        self._waiting: dict[int, Any] = {}

    def add(self, findings: Array, items: Iterable[Any]) -> None:
        """Take findings, each with what ``release`` is to give for it, should it win."""
        tickets = range(self._tickets, self._tickets + len(findings))
        findings[:, TICKET], self._tickets = tickets, tickets.stop
        self._waiting.update(zip(tickets, items, strict=True))
        table = np.concatenate([self._table, findings])
        self._table = table[np.lexsort(table[:, [IS_COHERENT, SEARCH, SAMPLE]].T)]

    def release(self, frontier: float) -> list[Any]:
        """The winners, in order, given that later findings lie at or after the frontier."""
        begin, self._done, table = self._done, max(frontier - self.delay, self._done), self._table
        if not self._waiting:
            return []
        places = begin, self._done, self._done - self.memory
        first, end, kept = table[:, SAMPLE].searchsorted(places).tolist()
        stands = _standing(table, first, end, self._rules, self._widths).tolist()
        found = [self._waiting.pop(int(each)) for each in table[first:end, TICKET].tolist()]
        self._table = table[kept:]
        return list(compress(found, stands))


@step
def _around(table: Array, i: int, behind: int, ahead: int) -> range:
    """The rows within these distances of one."""
    first, last = i, i
    while first > 0 and table[first - 1, SAMPLE] >= table[i, SAMPLE] - behind:
        first -= 1
    while last + 1 < len(table) and table[last + 1, SAMPLE] <= table[i, SAMPLE] + ahead:
        last += 1
    return range(first, last + 1)


@step
def _are_rivals(own: Array, other: Array) -> bool:
    """Whether they are of one template, and from different searches."""
    return bool(own[SEARCH] == other[SEARCH] and own[IS_COHERENT] != other[IS_COHERENT])


@step
def _is_duplicate(table: Array, i: int, width: int) -> bool:
    """A burst that both searches find is the coherent one's, unless that fits it far worse."""
    is_coherent = table[i, IS_COHERENT] > 0
    for j in _around(table, i, width, width):
        coherent, free = (i, j) if is_coherent else (j, i)
        fits = table[coherent, MATCH] ** 2 >= tuning.LOOK_ALIKE * table[free, MATCH] ** 2
        if _are_rivals(table[i], table[j]) and fits != is_coherent:
            return True
    return False


@kernel
def _standing(table: Array, begin: int, end: int, rules: Array, widths: Array) -> Array:
    """Whether each row in a range of a table, which is in order of time, loses to no other."""
    stands, hit = np.empty(end - begin, np.bool_), np.empty(_COLUMNS)
    for i in range(begin, end):
        for column in range(_COLUMNS):
            hit[column] = table[i, column]
        # Where a transmission has proved coherent, that search would have found another burst too.
        # So what only the phase-free one finds there is not spared for its evidence.
        hit[EVIDENCE] *= hit[IS_COHERENT]
        rule, width = rules[int(hit[SEARCH])], widths[int(hit[SEARCH])]
        wins = not _is_duplicate(table, i, width)
        for j in _around(table, i, rule.behind, rule.ahead):
            if wins and _are_rivals(hit, table[j]):
                is_beaten = loses(hit, table[j], table[j, SAMPLE] < hit[SAMPLE], rule)
                wins = not is_beaten or _is_duplicate(table, j, width)
        stands[i - begin] = wins
    return stands
