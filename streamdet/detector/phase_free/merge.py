"""Of what the coherent and the phase-free searches find in one transmission, one is reported.

Each search has had its own competition by now. Their matches are not comparable, since one counts
the noise of the whole stream, so here both are measured within the signal's band.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from streamdet.detector import hits, tuning
from streamdet.detector.compete import loses, rivalries
from streamdet.detector.plan.plan import Plan
from streamdet.stream import Array, Detection


class Finding(NamedTuple):
    """A search's winner."""

    detection: Detection
    is_coherent: bool
    hit: Array  # within the signal's band, in the stream's indices and units


def finding(
    detection: Detection, hit: Array, rule: Any, is_coherent: bool, unit: float = 1.0
) -> Finding:
    """``unit`` takes the hit's energies to the stream's."""
    hit = hit[: hits.GAINS].copy()
    explained = hit[hits.POWER] * hit[hits.MATCH] ** 2 * rule["length"]
    energy = explained + hit[hits.RESIDUAL] * rule["dof"] + 1e-300
    hit[hits.SAMPLE], hit[hits.OMEGA] = detection.sample, 0.0
    hit[hits.MATCH], hit[hits.POWER] = math.sqrt(explained / energy), energy / detection.length
    hit[[hits.POWER, hits.RESIDUAL, hits.BEFORE, hits.AFTER]] *= unit
    return Finding(detection, is_coherent, hit)


class Merger:
    """Collects findings, and lets the winners go once all their rivals are known."""

    def __init__(self, plan: Plan, holdoff: int | None, widths: dict[str, int]) -> None:
        """Two findings of a template are of one burst if they lie within its width."""
        rules = rivalries(plan, holdoff)
        waveforms = [plan.waveforms[search.waveform] for search in plan.searches]
        self._rules = {
            w.name: r for w, r in zip(waveforms, rules, strict=True) if not w.clock_error
        }
        self._widths, widest = widths, max(widths.values(), default=0)
        self.memory = int(rules["behind"].max()) + widest
        self.delay = int(rules["ahead"].max()) + widest + 1
        self.reset()

    def reset(self) -> None:
        """Begin a stream."""
        self._findings: list[Finding] = []
        self._done = -math.inf

    def release(self, new: Sequence[Finding], frontier: float) -> list[Detection]:
        """Take findings; later ones lie at or after the frontier. Returns winners, in order."""
        if new:
            self._findings += new
            self._findings.sort(key=lambda each: (_sample(each), each.detection.template))
        begin, self._done = self._done, max(frontier - self.delay, self._done)
        first, end, kept = (
            bisect_left(self._findings, at, key=_sample)
            for at in (begin, self._done, self._done - self.memory)
        )
        winners = [each.detection for each in self._findings[first:end] if self._stands(each)]
        del self._findings[:kept]
        return winners

    def _rivals(self, own: Finding, behind: int, ahead: int) -> Iterator[Finding]:
        """The other search's findings of the same template, within these distances."""
        first = bisect_left(self._findings, _sample(own) - behind, key=_sample)
        end = bisect_right(self._findings, _sample(own) + ahead, key=_sample)
        for other in self._findings[first:end]:
            is_same = other.detection.template == own.detection.template
            if is_same and other.is_coherent != own.is_coherent:
                yield other

    def _is_duplicate(self, own: Finding) -> bool:
        """A burst that both searches find is the coherent one's, unless that fits it far worse."""
        width = self._widths[own.detection.template]
        for other in self._rivals(own, width, width):
            coherent, free = (own, other) if own.is_coherent else (other, own)
            fits = coherent.hit[hits.MATCH] ** 2 >= tuning.LOOK_ALIKE * free.hit[hits.MATCH] ** 2
            if fits != own.is_coherent:
                return True
        return False

    def _stands(self, own: Finding) -> bool:
        if own.detection.template not in self._widths:
            return True
        rule, hit = self._rules[own.detection.template], own.hit.copy()
        # Where a transmission has proved coherent, that search would have found another burst too.
        # So what only the phase-free one finds there is not spared for its evidence.
        hit[hits.EVIDENCE] *= own.is_coherent
        return not self._is_duplicate(own) and not any(
            loses(hit, other.hit, _sample(other) < _sample(own), rule)
            and not self._is_duplicate(other)
            for other in self._rivals(own, rule["behind"], rule["ahead"])
        )


def _sample(each: Finding) -> int:
    return each.detection.sample
