"""Stage 6: of the hits that one transmission causes, only the burst itself is reported.

A hit is compared with rivals a fixed distance each way, suppressed ones included, so nothing is
remembered beyond that distance.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from streamdet.compiled.jit import lean_kernel, portable
from streamdet.detector import rule, tuning
from streamdet.detector.hits import (
    AFTER,
    BEFORE,
    EVIDENCE,
    IN_PAYLOAD,
    MATCH,
    OMEGA,
    POWER,
    RESIDUAL,
    SAMPLE,
    SEARCH,
)
from streamdet.detector.plan.plan import HISTORY, WHITENER_TAPS, Plan
from streamdet.detector.plan.waveform import Waveform
from streamdet.stream import Array

RIVALRY = np.dtype(
    [
        ("receiver", np.int64),  # hits compete only with those of the same
        ("template", np.int64),
        ("waveform", np.int64),
        ("length", np.int64),
        ("radius", np.int64),  # within this distance the better one wins
        ("overlap", np.int64),  # and within this one, a far better one
        ("behind", np.int64),  # the reach of a transmission
        ("ahead", np.int64),
        ("dof", np.float64),
        ("threshold", np.float64),
        ("doubt", np.float64),  # the ratio by which two residuals may differ by chance
        ("resolution", np.float64),  # frequencies within so many radians per sample are one
        ("image", np.int64),  # how far off a mirror image may match; negative if it cannot
        ("centre", np.float64),  # the frequency that a hit's own is counted from
        ("period", np.float64),  # after which frequencies repeat: 2π at the stream's rate
    ],
    align=True,
)


def rivalries(plan: Plan, holdoff: int | None) -> Array:
    """How the hits of each search compete. A short hold-off keeps the echoes beyond it."""
    records = np.zeros(len(plan.searches), RIVALRY)
    numbers = {w.name: number for number, w in enumerate(plan.waveforms)}  # one for all its clocks
    for index, search in enumerate(plan.searches):
        w = plan.waveforms[search.waveform]
        length = len(w.template)
        overlap = length - 1 if holdoff is None else min(length - 1, holdoff)
        reach = HISTORY * plan.grid.hop, tuning.LOOK_AHEAD * length
        near = length, min(w.radius, overlap), overlap
        doubt = rule.doubt(w.dof / 2) if w.dof >= tuning.ENOUGH_DOF else 1e100
        is_tuned = len(plan.offsets) > 1 or len(search.shifts) > 1
        is_tuned |= plan.is_working and plan.receivers > 1
        image = _image_reach(plan, w) if is_tuned and plan.complex_input else -1
        tuned = tuning.RESOLVED * math.tau / length if is_tuned else math.inf, image, 0.0, math.tau
        records[index] = (
            0,
            numbers[w.name],
            search.waveform,
            *near,
            *reach,
            w.dof,
            plan.threshold,
            doubt,
            *tuned,
        )
    records = np.tile(records, plan.receivers)
    records["receiver"] = np.arange(len(records)) // len(plan.searches)
    return records


def _image_reach(plan: Plan, w: Waveform) -> int:
    """A mirror image is the conjugate, and no hit unless that passes the test against clutter."""
    match, delay = w.mirrored
    resembles = -w.dof * math.log1p(1e-9 - match) > tuning.SCREEN * plan.threshold
    return abs(delay) + 2 * w.width if resembles else -1


@portable
def omega_between(hit: Array, rival: Array, mine: Any, theirs: Any, sign: int) -> float:
    """A hit's frequency less a rival's, the short way round. A sign of −1 mirrors the rival."""
    difference = hit[OMEGA] + mine["centre"] - sign * (rival[OMEGA] + theirs["centre"])
    return float(difference - mine["period"] * math.floor(difference / mine["period"] + 0.5))


@portable
def are_alike(hit: Array, rival: Array, mine: Any, theirs: Any) -> bool:
    """Whether two hits share a receiver, a template and a frequency. ``loses`` judges those."""
    return bool(
        mine["receiver"] == theirs["receiver"]
        and mine["template"] == theirs["template"]
        and (
            mine["resolution"] == math.inf
            or abs(omega_between(hit, rival, mine, theirs, 1)) <= mine["resolution"]
        )
    )


@portable
def _may_hide_payload(hit: Array, rival: Array, r: Any) -> bool:
    """Whether an earlier rival's payload may reach a hit, though it is too faint to be sure of."""
    noise = rival[RESIDUAL]
    rise = rival[POWER] * rival[MATCH] ** 2 * r["length"] / r["dof"]
    if rise < (tuning.SIDE_ERROR - 1) * noise:
        return True
    # One that could show must do so on the way there, which is known only near the rival.
    seen = tuning.SIDE_ERROR * min(rival[AFTER], r["doubt"] * min(hit[BEFORE], hit[RESIDUAL]))
    return bool(
        seen > noise + tuning.ACCOUNTED[1] * rise and hit[SAMPLE] - rival[SAMPLE] <= r["ahead"]
    )


@portable
def loses(hit: Array, rival: Array, is_later: bool, r: Any) -> bool:
    """Whether a hit is a sidelobe of a rival, or a look-alike in the rival's transmission."""
    distance, share = abs(rival[SAMPLE] - hit[SAMPLE]), tuning.LOOK_ALIKE
    mine, theirs = hit[POWER] * hit[MATCH] ** 2, rival[POWER] * rival[MATCH] ** 2
    if distance <= r["radius"]:
        return bool(hit[MATCH] < rival[MATCH] or (hit[MATCH] == rival[MATCH] and is_later))
    if distance < r["length"]:
        return bool(distance <= r["overlap"] and mine < share * theirs)
    if is_later and distance < r["overlap"] + WHITENER_TAPS and mine < tuning.ECHO * theirs:
        return True
    is_outclassed = hit[EVIDENCE] < tuning.OUTCLASSED * rival[EVIDENCE]
    is_marginal = hit[IN_PAYLOAD] < r["threshold"] and r["dof"] >= tuning.ENOUGH_DOF
    if is_later and is_outclassed and is_marginal and _may_hide_payload(hit, rival, r):
        return True
    has_risen = hit[RESIDUAL] > tuning.STEADY_LEVEL[1] * rival[RESIDUAL]
    unexplained = (hit[RESIDUAL] - rival[RESIDUAL]) * r["dof"] / r["length"]
    # The same transmitter is as loud here, the template explains much less of it, and the
    # transmission goes on in the rival's direction.
    return bool(
        mine < share * theirs
        and hit[MATCH] ** 2 < share * rival[MATCH] ** 2
        and hit[POWER] * share**2 < rival[POWER]
        and hit[RESIDUAL] > r["doubt"] * rival[RESIDUAL]
        and is_outclassed
        and unexplained > tuning.ACCOUNTED[0 if has_risen else 1] * theirs
        and hit[BEFORE if is_later else AFTER] > r["doubt"] ** 2 * rival[RESIDUAL]
    )


@lean_kernel
def _judge(hits: Array, begin: int, end: int, rules: Array, standing: Array) -> None:
    """Mark the rows in a range of a table, which is in order of time, that lose to no other."""
    for i in range(begin, end):
        hit, stands = hits[i], True
        r = rules[int(hit[SEARCH])]
        for direction, reach in ((-1, r.behind), (1, r.ahead)):
            j = i + direction
            while stands and 0 <= j < len(hits) and abs(hits[j, SAMPLE] - hit[SAMPLE]) <= reach:
                # Beyond its echo, only a rival that outclasses a hit can beat it.
                may_win = abs(hits[j, SAMPLE] - hit[SAMPLE]) < r.length + WHITENER_TAPS
                may_win |= hit[EVIDENCE] < tuning.OUTCLASSED * hits[j, EVIDENCE]
                if may_win and are_alike(hit, hits[j], r, rules[int(hits[j, SEARCH])]):
                    stands = not loses(hit, hits[j], direction < 0, r)
                j += direction
        standing[i - begin] = stands


class Competition:
    """Collects hits, and lets the winners go once all their rivals are known."""

    def __init__(
        self, rules: Array, columns: int, standing: Callable[[Array, Array], Array] | None = None
    ) -> None:
        """``standing`` judges winners among all in a table, if any may not be alike."""
        has_others = np.ptp(rules["template"]) or np.isfinite(rules["resolution"]).any()
        self._standing = standing if has_others else None
        self._rules, self._table = rules, np.zeros((0, columns))
        self._behind, self.delay = int(rules["behind"].max()), int(rules["ahead"].max()) + 1
        self._done = 0  # rows of the table that are only rivals by now
        self._next = math.inf  # the position of the first of the others

    def prepare(self) -> None:
        """Compile ahead of the first hit."""
        _judge(self._table, 0, 0, self._rules, np.zeros(0, bool))
        if self._standing:
            self._standing(self._table, self._table)

    def release(self, hits: list[Array], frontier: float) -> Array | None:
        """Take new hits; later ones lie at or after the frontier. Returns winners, in order."""
        settled = frontier - self.delay
        if not hits and self._next >= settled:
            return None
        table = np.concatenate([self._table, *hits])
        table = table[np.lexsort((table[:, SEARCH], table[:, SAMPLE]))]
        begin, end = table[:, SAMPLE].searchsorted((settled - self._behind, settled)).tolist()
        stands = np.empty(max(end - self._done, 0), bool)
        _judge(table, self._done, end, self._rules, stands)
        winners = table[self._done : end][stands]
        if self._standing and len(winners) and len(table) > 1:
            winners = self._standing(winners, table)
        self._table, self._done = table[begin:], end - begin
        self._next = table[end, SAMPLE] if end < len(table) else math.inf
        return winners
