"""Scans several streams side by side, each with a background of its own."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from streamdet.compiled.address import address_of
from streamdet.detector.hits import SEARCH
from streamdet.detector.scanner import Scanner
from streamdet.dsp.framing import Framer, Span
from streamdet.stream import Array


class Receivers:
    """Their hits number each receiver's searches after the last one's."""

    def __init__(self, first: Scanner, batch: int) -> None:
        """Small chunks are collected until they amount to ``batch`` samples."""
        plan, self._searches = first.plan, len(first.plan.searches)
        channels, in_rows = plan.channels * plan.receivers, plan.receivers > 1
        self.framer = Framer(*plan.grid, batch, plan.complex_input, channels, in_rows)
        first.run(self.framer.idle())
        self.scanners = [first, *(first.twin() for _ in range(1, plan.receivers))]
        # A call for each of many receivers would take as long as scanning a block of each.
        self._workers = [w for each in self.scanners if (w := each.only_worker) and in_rows]
        rows = [(address_of(w.stages), k, k * self._searches) for k, w in enumerate(self._workers)]
        self._team = np.array(rows)

    def reset(self, start: int) -> None:
        """Begin the streams at this index."""
        self.framer.reset(start)
        for scanner in self.scanners:
            scanner.forget()

    def feed(self, samples: Array) -> list[Array] | None:
        """Take samples, a column for each of several. Returns hits, or None if none was due."""
        spans = self.framer.feed(samples)
        return self._run(spans) if spans else None

    def drain(self) -> list[Array]:
        """The hits of the blocks that are complete."""
        return self._run(self.framer.drain())

    def flush(self) -> list[Array]:
        """The hits of all the rest."""
        return self._run(self.framer.flush())

    def _run(self, spans: Iterable[Span]) -> list[Array]:
        first, hits = self.scanners[0], []
        run = self._run_team if self._workers else self._run_each
        # With little to do in each call, threads would only queue for the interpreter.
        parts = min(first.crew.threads, len(self.scanners)) if first.is_wide or self._workers else 1
        for span in spans:
            if len(self.scanners) == 1:
                hits += first.run(span)
                continue
            tasks = [partial(run, span, slice(part, None, parts)) for part in range(parts)]
            hits += [table for tables in first.crew.run(tasks) for table in tables]
        return hits

    def _run_team(self, span: Span, share: slice) -> list[Array]:
        team, workers = self._team[share].copy(), self._workers[share]
        team[:, 1] *= len(span.floats) // len(self.scanners)
        return workers[0].run_team(span, span.first_block, workers, team)

    def _run_each(self, span: Span, share: slice) -> list[Array]:
        hits, rows = [], span.floats.reshape(len(self.scanners), -1)
        for receiver in range(len(rows))[share]:
            for table in self.scanners[receiver].run(span._replace(floats=rows[receiver])):
                table[:, SEARCH] += receiver * self._searches
                hits.append(table)
        return hits
