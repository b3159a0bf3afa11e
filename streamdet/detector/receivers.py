"""Scans several streams side by side, each with a background of its own."""

from collections.abc import Iterable, Sequence
from functools import partial

from streamdet.detector.hits import SEARCH
from streamdet.detector.scanner import Scanner
from streamdet.dsp.framing import Framer, Span
from streamdet.stream import Array


class Receivers:
    """Their hits number each receiver's searches after the last one's."""

    def __init__(self, first: Scanner, batch: int) -> None:
        """Small chunks are collected until they amount to ``batch`` samples."""
        plan, self._searches = first.plan, len(first.plan.searches)
        layout = plan.complex_input, plan.channels
        self.framers = [Framer(*plan.grid, batch, *layout) for _ in range(plan.receivers)]
        first.run(self.framers[0].idle())
        self.scanners = [first, *(first.twin() for _ in range(1, plan.receivers))]

    def reset(self, start: int) -> None:
        """Begin the streams at this index."""
        for framer, scanner in zip(self.framers, self.scanners, strict=True):
            framer.reset(start)
            scanner.forget()

    def feed(self, streams: Sequence[Array] | Array) -> list[Array] | None:
        """Take as many samples of each. Returns the hits, or None if no block was due."""
        spans = list(map(Framer.feed, self.framers, streams))
        return self._run(spans) if spans[0] else None

    def drain(self) -> list[Array]:
        """The hits of the blocks that are complete."""
        return self._run(map(Framer.drain, self.framers))

    def flush(self) -> list[Array]:
        """The hits of all the rest."""
        return self._run(map(Framer.flush, self.framers))

    def _run(self, spans: Iterable[Iterable[Span]]) -> list[Array]:
        first, jobs = self.scanners[0], list(enumerate(spans))
        # With little to do in the kernel, threads would only queue for the interpreter.
        parts = min(first.crew.threads, len(jobs)) if first.is_wide else 1
        if parts == 1:
            return self._run_some(jobs)
        tasks = [partial(self._run_some, jobs[part::parts]) for part in range(parts)]
        return [table for tables in first.crew.run(tasks) for table in tables]

    def _run_some(self, jobs: Iterable[tuple[int, Iterable[Span]]]) -> list[Array]:
        hits = []
        for receiver, spans in jobs:
            for table in (table for span in spans for table in self.scanners[receiver].run(span)):
                table[:, SEARCH] += receiver * self._searches
                hits.append(table)
        return hits
