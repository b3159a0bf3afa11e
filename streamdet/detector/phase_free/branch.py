"""All the phase-free searches of one detector, and their meeting with the coherent search."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from operator import itemgetter

import numpy as np

from streamdet.detector import hits, tuning
from streamdet.detector.compete import rivalries
from streamdet.detector.options import Options
from streamdet.detector.phase_free.merge import IS_COHERENT, Merger, in_band
from streamdet.detector.phase_free.search import make_searches
from streamdet.detector.plan.plan import Plan
from streamdet.kfda.model import Model
from streamdet.stream import Array, Detection


class PhaseFreeBranch:
    """False if no template is FSK or on-off. Only one channel of IQ samples can be fed to it."""

    def __init__(self, models: Sequence[Model], plan: Plan, options: Options, pfa: float) -> None:
        names = list(dict.fromkeys(w.name for w in plan.waveforms))
        self.searches = (
            [] if options.has_many_offsets else make_searches(models, names, options, pfa)
        )
        self._rules = rivalries(plan, options.holdoff)
        # Findings at one index come out in the order of their templates' names.
        self._numbers = {name: number for number, name in enumerate(sorted(names))}
        nominal, widths = np.zeros(len(names), self._rules.dtype), np.zeros(len(names), np.int64)
        for search, rule in zip(plan.searches, self._rules, strict=False):
            if not (w := plan.waveforms[search.waveform]).clock_error:
                nominal[self._numbers[w.name]] = rule
        for each in self.searches:
            for w in each.plan.waveforms:
                widths[self._numbers[w.name]] = w.width * each.front.step
        self._merger = Merger(nominal, widths)
        self.settled = -math.inf

    def __bool__(self) -> bool:
        return bool(self.searches)

    def delay(self, coherent: int) -> int:
        """The delay of the merged detections, given that of the coherent ones."""
        if not self:
            return coherent
        return max(coherent, *(search.delay for search in self.searches)) + self._merger.delay

    def memory(self, coherent: int) -> int:
        """The same for the memory, without the delay."""
        if not self:
            return coherent
        return max(coherent, *(search.memory for search in self.searches)) + self._merger.memory

    def prepare(self, plan: Plan) -> Plan:
        """Compile. Returns the coherent search's plan, with its share of the false alarms."""
        for search in self.searches:
            search.prepare()
        self._merger.prepare()
        rise = -math.log(1 - tuning.PHASE_FREE_SHARE)
        return replace(plan, threshold=plan.threshold + rise, log_trials=plan.log_trials + rise)

    def take_best_score(self) -> float:
        """The highest since the last call."""
        return max(search.take_best_score() for search in self.searches)

    def reset(self, start: int) -> None:
        """Begin a stream at this index."""
        self._merger.reset()
        for search in self.searches:
            search.reset(start)

    def feed(self, samples: Array) -> None:
        """Take the next samples."""
        for search in self.searches:
            search.feed(samples)

    def merge(
        self, coherent: Sequence[Detection], rows: Array | None, settled: float
    ) -> list[Detection]:
        """Take the coherent winners before an index, with their hits. Returns those that stand.

        All before ``settled`` are then out. An infinite index ends the stream.
        """
        if coherent and rows is not None:
            samples, lengths = zip(*((each.sample, each.length) for each in coherent), strict=True)
            findings = in_band(
                rows, self._rules[rows[:, hits.SEARCH].astype(int)], samples, lengths
            )
            findings[:, hits.SEARCH] = [self._numbers[each.template] for each in coherent]
            findings[:, IS_COHERENT] = True
            self._merger.add(findings, ((None, each) for each in coherent))
        for search in self.searches:
            winners = search.release(settled == math.inf)
            if winners is not None and len(winners):
                names = (search.names[int(each)] for each in winners[:, hits.SEARCH].tolist())
                findings = search.in_band(winners)
                findings[:, hits.SEARCH] = [self._numbers[name] for name in names]
                findings[:, IS_COHERENT] = False
                self._merger.add(findings, ((search, row) for row in winners))
        frontier = min(settled, *(search.settled for search in self.searches))
        self.settled = frontier - self._merger.delay
        found: list[Detection] = []
        # Most of a coherent transmitter's bursts are found twice, so only these are described.
        for finder, run in groupby(self._merger.release(frontier), itemgetter(0)):
            items = [item for _, item in run]
            found += finder.describe(np.array(items)) if finder else items
        return found
