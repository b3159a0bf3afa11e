"""Runs the screen over spans of blocks, and the decision on each block that has peaks."""

import math
from dataclasses import replace

import numpy as np

from streamdet.compiled.address import pin
from streamdet.compiled.jit import specialise
from streamdet.detector import hits
from streamdet.detector.plan.plan import Plan
from streamdet.detector.scan import BEST_EVIDENCE
from streamdet.detector.scanner import Scanner, Worker
from streamdet.detector.stages.settings import Settings, make_settings
from streamdet.detector.summed.decision import VARIANCES, judge
from streamdet.detector.summed.estimate import Block
from streamdet.detector.summed.plan import SummedPlan
from streamdet.detector.summed.screen import UNIT, Tables, make_screened, make_tables, screen
from streamdet.detector.summed.tails import gamma_evidence
from streamdet.dsp.framing import Span
from streamdet.stream import Array


class SummingWorker(Worker):
    """One thread's copy of all that the screen changes."""

    def __init__(self, plan: SummedPlan, s: Settings, tables: Tables) -> None:
        self._plan, self._screened = plan, make_screened(plan)
        super().__init__(plan, s)
        self.summary = np.zeros(UNIT + 1)
        self._screening = pin(s), pin(tables), self.stages, pin(self._screened), self.summary

    def forget(self) -> None:
        """Start a new stream."""
        super().forget()
        self._screened.history[:] = math.inf

    def run(self, span: Span, first_reported: int) -> list[Array]:
        """The span's hits, with an array for each block that has any."""
        if self.scan is None:
            self.scan = specialise(screen, (span, *self._screening, True))
        self.scan(span._replace(end_block=first_reported), *self._screening, False)
        plan, tables, number = self._plan, [], first_reported
        while number < span.end_block:
            rest = span._replace(first_block=number)
            number, count, origin, end = self.scan(rest, *self._screening, True)
            self._repair.check()
            if count and len(table := self._judge(self._screened.peaks[:count], end)):
                table[:, hits.SAMPLE] += origin
                tables.append(table[table[:, hits.MATCH] >= plan.min_match])
        return tables

    def take_best_evidence(self) -> float:
        """The highest since the last call, of a candidate or of a sum that the screen stopped."""
        plan, best, highest = self._plan, self.summary[BEST_EVIDENCE], self._screened.highest
        for search, height in zip(plan.searches, highest.tolist(), strict=True):
            count = len(plan.pieces[search.waveform]) * plan.channels
            best = max(best, gamma_evidence(plan.shape * height, plan.shape * count))
        self.summary[BEST_EVIDENCE] = highest[:] = 0.0
        return float(best)

    def _judge(self, peaks: Array, end: int) -> Array:
        """The hits, among the peaks of the block that the screen stopped at."""
        size, unit, white = self._plan.grid.size, self.summary[UNIT], self.white
        live, is_filtered = self.shaped.channels["noise"] > 0, white.state["active"][0]
        noise, x = self.shaped.channels["noise"][live], white.room if is_filtered else self.block.x
        block = Block(
            x=_complex(x[live, :, :size] * (noise**-0.5).astype(np.float32)[:, None, None]),
            noise=noise * unit**2,
            shaped=_complex(self._screened.shaped[live, :, :size]),
            whitener=white.taps if is_filtered else np.ones(1),
            vectors=self.stages.rotation.vectors[:, live] if len(live) > 1 else np.eye(1),
            end=end,
        )
        peaks = peaks[:, np.r_[np.ones(VARIANCES, bool), live]]
        table = np.array(list(judge(self._plan, block, peaks)))
        evidence = table[:, hits.EVIDENCE]
        self.summary[BEST_EVIDENCE] = max(self.summary[BEST_EVIDENCE], evidence.max())
        return table[evidence >= self._plan.threshold]


def _complex(planes: Array) -> Array:
    return np.stack([planes[:, 0], planes[:, 1]], axis=-1).view(np.complex64)[..., 0]


class SummingScanner(Scanner):
    """A scanner for templates in pieces."""

    plan: SummedPlan

    def __init__(self, plan: Plan, threads: int, settings: Settings | None = None) -> None:
        assert isinstance(plan, SummedPlan)
        # The stages before the screen ask only for the templates' lengths.
        by_length = {len(w.template): w for w in plan.waveforms}
        waveforms = [replace(w, clock_error=None) for w in by_length.values()]
        reduced = replace(plan, waveforms=waveforms, searches=plan.searches[:1])
        self._tables = make_tables(plan)
        super().__init__(plan, threads, settings or make_settings(reduced))

    @property
    def only_worker(self) -> None:
        """None, since its decision is not in the kernel."""

    def take_best_evidence(self) -> float:
        """The highest of any thread since the last call."""
        return max(worker.take_best_evidence() for worker in self._workers)

    def _outputs_per_sample(self) -> float:
        return self.plan.outputs_per_sample

    def _new_worker(self, s: Settings) -> Worker:
        return SummingWorker(self.plan, s, self._tables)
