"""Runs the kernel over spans of blocks, on one thread or several."""

import copy
import math
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from streamdet.compiled.address import address_of, pin
from streamdet.compiled.jit import specialise
from streamdet.detector.chirps.screen import make_chirps
from streamdet.detector.clocks.screen import make_clocks
from streamdet.detector.crew import Crew
from streamdet.detector.hits import GAINS
from streamdet.detector.plan.cost import outputs_per_sample
from streamdet.detector.plan.plan import HISTORY, Plan
from streamdet.detector.scan import BEST_EVIDENCE, NEAR_MISS, NOISE, Stages, scan
from streamdet.detector.stages.condition import make_conditioned
from streamdet.detector.stages.correlate import make_correlated
from streamdet.detector.stages.fit import make_fitted
from streamdet.detector.stages.locate import make_located
from streamdet.detector.stages.measure import make_beam
from streamdet.detector.stages.settings import Settings, make_settings
from streamdet.detector.stages.shape import make_shaped
from streamdet.detector.stages.spare import make_spared
from streamdet.detector.stages.whiten import late_repair, make_whitened
from streamdet.detector.tails import log_tail
from streamdet.dsp.framing import Span
from streamdet.dsp.spatial import make_rotation
from streamdet.stream import Array

# Each history depends on the one before: the median, the noise, g's mean and the colour.
WARM_UP = 4 * HISTORY
# Every lane repeats the early stages, which cost about as much as two outputs for each sample.
_LEAST_LANE_OUTPUTS = 8


class Worker:
    """One thread's copy of all that the kernel changes."""

    def __init__(self, plan: Plan, s: Settings) -> None:
        self._repair = late_repair()
        self.block, self.white = make_conditioned(s), make_whitened(plan, s, self._repair)
        self.shaped = make_shaped(s)
        self.correlated, live = make_correlated(s, self.shaped), len(self.shaped.channels)
        clocks, self._clocks = make_clocks(s, self.shaped, self.correlated)
        chirps, self._chirps = make_chirps(s, self.shaped, self.correlated)
        self.summary = np.zeros(3)
        most_in_a_block = 2 * int((s.size // s.searches["cell"] + 2).sum())
        self._hits = np.zeros((2 * max(most_in_a_block, 128), GAINS + 2 * live))
        self.stages = pin(
            Stages(
                block=pin(self.block),
                rotation=make_rotation(live, s.size * (live > 1)),
                white=pin(self.white),
                shaped=pin(self.shaped),
                spared=pin(make_spared(s.size * s.is_shared, s.slope)),
                correlated=pin(self.correlated),
                clocks=pin(clocks),
                chirps=pin(chirps),
                found=pin(make_located(s, self.shaped)),
                fitted=pin(make_fitted(s, live)),
                beam=pin(make_beam(s, live)),
                summary=self.summary,
            )
        )
        self._settings, self._alone = pin(s), np.array([[address_of(self.stages), 0, 0]])
        self.scan: Any = None
        self.forget()

    def forget(self) -> None:
        """Start a new stream."""
        block, shaped, colours = self.block, self.shaped, self.correlated.history
        for history in (block.medians, block.levels, shaped.means, shaped.levels, colours):
            history[:] = math.inf
        self.white.state["active"] = False
        self.white.state["version"] += 1

    def run(self, span: Span, first_reported: int) -> list[Array]:
        """The span's hits, block by block, in as many arrays as it takes."""
        return self.run_team(span, first_reported, (self,), self._alone)

    def run_team(
        self, span: Span, first_reported: int, workers: Sequence["Worker"], team: Array
    ) -> list[Array]:
        """The same for several workers like this one. ``scan`` explains their ``team``."""
        hits, first, fixed = [], span.first_block, (first_reported, self._settings, self.stages)
        if self.scan is None:
            # The types never change, and working them out costs more than scanning a block.
            self.scan = specialise(scan, (span, first, *fixed, team, self._hits))
        while len(team):
            done, first, count = self.scan(span, first, *fixed, team, self._hits)
            team = team[done:]
            if count:
                hits.append(self._hits[:count].copy())
        for worker in workers:
            worker._repair.check()
            worker._clocks.check()
            worker._chirps.check()
        return hits


def _in_lanes(s: Settings, searches: int, most: int) -> list[Settings]:
    """The settings of each lane. Clock rates that share a screen stay together."""
    groups = s.clocks.groups
    parts = [g["first"] + g["stride"] * np.arange(g["clocks"]) for g in groups]
    parts = parts or list(np.arange(searches))
    count = min(most, len(parts))
    return [
        s._replace(
            runs=np.isin(range(searches), np.hstack(parts[lane::count])),
            clocks=s.clocks._replace(groups=groups[lane::count].copy()),
        )
        for lane in range(count)
    ]


class Scanner:
    """Shares a stream out among threads in two ways, neither of which changes the hits.

    A wide search is split into *lanes*. Each takes every block through the early stages, and then
    runs its own part of the searches. That works on the few blocks at a time of a live stream.
    A long span is also cut into stretches of time, each of which first replays its history.
    """

    def __init__(self, plan: Plan, threads: int, settings: Settings | None = None) -> None:
        self.plan, self.settings, self.crew = plan, settings or make_settings(plan), Crew(threads)
        worthwhile = int(self._outputs_per_sample() / plan.receivers / _LEAST_LANE_OUTPUTS)
        self.is_wide = worthwhile > 0  # whether a few blocks are worth handing to a thread
        most = max(min(-(-threads // plan.receivers), worthwhile), 1)
        self._lane_settings = _in_lanes(self.settings, len(plan.searches), most)
        # Two stretches at least let a thread that has a short lane help with a long one.
        self._stretches = min(max(-(-threads // len(self._lane_settings)), 2), threads)
        # Each lane has a worker for each stretch. The first has seen the latest block.
        self._lanes = [[self._new_worker(s)] for s in self._lane_settings]

    @property
    def only_worker(self) -> Worker | None:
        """The worker of a scanner that has no more threads than streams, to run in a team."""
        return self._lanes[0][0] if self.crew.threads <= self.plan.receivers else None

    @property
    def _workers(self) -> list[Any]:
        return [worker for lane in self._lanes for worker in lane]

    @property
    def nonfinite(self) -> int:
        """How many samples were NaN or infinite."""
        return sum(int(worker.block.nonfinite[0]) for worker in self._lanes[0])

    @property
    def noise(self) -> float:
        """The noise power in the latest block."""
        return float(self._lanes[0][0].summary[NOISE])

    def take_best_evidence(self) -> float:
        """The highest since the last call, of a candidate or of a peak that the screen stopped."""
        best, shape = 0.0, 1.0 if self.plan.is_complex else 0.5
        for worker in self._workers:
            summary, live = worker.summary, len(worker.shaped.channels)
            near_miss = -log_tail(shape * summary[NEAR_MISS], shape * live)
            best = max(best, near_miss, summary[BEST_EVIDENCE])
            summary[NEAR_MISS] = summary[BEST_EVIDENCE] = 0.0
        return float(best)

    def twin(self) -> "Scanner":
        """Another like it, for another stream. They share the threads and what never changes."""
        twin = copy.copy(self)
        twin._lanes = [[self._new_worker(s)] for s in self._lane_settings]
        for worker in twin._workers:
            worker.scan = self._lanes[0][0].scan
        return twin

    def forget(self) -> None:
        """Start a new stream."""
        for lane in self._lanes:
            lane[0].forget()

    def run(self, span: Span) -> list[Array]:
        """The span's hits, in as many arrays as it takes. Each search's come block by block."""
        is_short = span.end_block - span.first_block < WARM_UP + 2 * HISTORY
        if self.crew.threads == 1 or (is_short and len(self._lanes) == 1):
            return self._lanes[0][0].run(span, span.first_block)
        edges, tasks = self._edges(span), []
        for lane, s in zip(self._lanes, self._lane_settings, strict=True):
            lane += [self._new_worker(s) for _ in range(len(lane), len(edges) - 1)]
            tasks.append(partial(lane[0].run, span._replace(end_block=edges[1]), edges[0]))
            for worker, (first, end) in zip(lane[1:], pairwise(edges[1:]), strict=False):
                worker.forget()
                worker.scan = lane[0].scan
                stretch = span._replace(first_block=first - WARM_UP, end_block=end)
                tasks.append(partial(worker.run, stretch, first))
            lane.insert(0, lane.pop(len(edges) - 2))
        return [table for tables in self.crew.run(tasks) for table in tables]

    def _outputs_per_sample(self) -> float:
        return outputs_per_sample(self.plan)

    def _new_worker(self, s: Settings) -> Worker:
        return Worker(self.plan, s)

    def _edges(self, span: Span) -> list[int]:
        """Where the stretches begin and end: where the whitener expires, after a warm-up."""
        first, end = span.first_block + WARM_UP, span.end_block
        count = min(self._stretches, (end - first) // HISTORY)
        places = (first + (end - first) * i / count for i in range(1, count))
        cuts = {round(place / HISTORY) * HISTORY for place in places}
        return [span.first_block, *sorted(cut for cut in cuts if first <= cut < end), end]
