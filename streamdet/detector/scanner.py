"""Runs the kernel over spans of blocks, on one thread or several."""

import math
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import numpy as np

from streamdet.compiled.jit import specialise
from streamdet.detector.clocks.screen import make_clocks
from streamdet.detector.hits import GAINS
from streamdet.detector.plan.plan import HISTORY, Plan
from streamdet.detector.scan import BEST_EVIDENCE, NEAR_MISS, NOISE, scan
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


class Worker:
    """One thread's copy of all that the kernel changes."""

    def __init__(self, plan: Plan, s: Settings) -> None:
        self._repair = late_repair()
        self.block, self.white = make_conditioned(s), make_whitened(plan, s, self._repair)
        self.shaped = make_shaped(s)
        self.correlated, live = make_correlated(s, self.shaped), len(self.shaped.channels)
        front = self.block, make_rotation(live, s.size * (live > 1)), self.white, self.shaped
        spared = make_spared(s.size * s.is_shared, s.slope)
        back = make_located(s, self.shaped), make_fitted(s, live), make_beam(s, live), spared
        clocks, self._clocks = make_clocks(s, self.shaped, self.correlated)
        self.summary = np.zeros(3)
        most_in_a_block = 2 * int((s.size // s.searches["cell"] + 2).sum())
        self._hits = np.zeros((2 * max(most_in_a_block, 128), GAINS + 2 * live))
        self.front = *front, spared
        self._arguments = (s, (*front, self.correlated, *back, clocks), self.summary, self._hits)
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
        hits = []
        if self.scan is None:
            # The types never change, and working them out costs more than scanning a block.
            self.scan = specialise(scan, (span, first_reported, *self._arguments))
        while True:
            block, count = self.scan(span, first_reported, *self._arguments)
            self._repair.check()
            self._clocks.check()
            if count:
                hits.append(self._hits[:count].copy())
            if block == span.end_block:
                return hits
            span = span._replace(first_block=block)


class Scanner:
    """Shares out long spans. Each thread first replays the history, so the hits never differ."""

    def __init__(self, plan: Plan, threads: int, settings: Settings | None = None) -> None:
        self.plan, self.settings, self._threads = plan, settings or make_settings(plan), threads
        self._workers = [self._new_worker()]
        self._pool = ThreadPoolExecutor(max(threads - 1, 1))

    @property
    def nonfinite(self) -> int:
        """How many samples were NaN or infinite."""
        return sum(int(worker.block.nonfinite[0]) for worker in self._workers)

    @property
    def noise(self) -> float:
        """The noise power in the latest block."""
        return float(self._workers[0].summary[NOISE])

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
        """Another like it, for another stream. They share what is never changed."""
        twin = type(self)(self.plan, self._threads, self.settings)
        twin._workers[0].scan = self._workers[0].scan
        return twin

    def forget(self) -> None:
        """Start a new stream."""
        self._workers[0].forget()

    def run(self, span: Span) -> list[Array]:
        """The span's hits, block by block, in as many arrays as it takes."""
        edges = self._edges(span) if self._threads > 1 else []
        if len(edges) <= 2:
            return self._workers[0].run(span, span.first_block)
        workers = self._workers
        workers += [self._new_worker() for _ in range(len(workers), len(edges) - 1)]
        later = []
        for worker, (first, end) in zip(workers[1:], pairwise(edges[1:]), strict=False):
            worker.forget()
            piece = span._replace(first_block=first - WARM_UP, end_block=end)
            later.append(self._pool.submit(worker.run, piece, first))
        hits = workers[0].run(span._replace(end_block=edges[1]), span.first_block)
        for future in later:
            hits += future.result()
        # The stream goes on from the thread that saw its end.
        workers.insert(0, workers.pop(len(later)))
        return hits

    def _new_worker(self) -> Worker:
        return Worker(self.plan, self.settings)

    def _edges(self, span: Span) -> list[int]:
        """Where the threads' shares begin and end: where the whitener expires, after a warm-up."""
        first, end = span.first_block + WARM_UP, span.end_block
        shares = min(self._threads, (end - first) // HISTORY)
        places = (first + (end - first) * i / shares for i in range(1, shares))
        cuts = {round(place / HISTORY) * HISTORY for place in places}
        return [span.first_block, *sorted(cut for cut in cuts if first <= cut < end), end]
