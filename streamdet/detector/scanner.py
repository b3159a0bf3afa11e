"""Runs the kernel over spans of blocks, on one thread or several."""

import math
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import numpy as np

from streamdet.compiled.jit import specialise
from streamdet.compiled.vector import zeros
from streamdet.detector.probes import with_room
from streamdet.detector.scan import scan
from streamdet.detector.setup import MOST_BANK_BYTES, Setup
from streamdet.detector.state import GAINS, make_work
from streamdet.dsp.framing import Span
from streamdet.dsp.spatial import make_rotation
from streamdet.dsp.whitening import make_whitener
from streamdet.stream import Array

_WORTH_A_THREAD = 1 << 17  # samples × rows × channels


class _Worker:
    """One thread's copy of all that the kernel changes."""

    def __init__(self, setup: Setup) -> None:
        plan, bank = setup.plan, setup.bank
        count = len(bank.rows)
        self.bank = bank._replace(
            rows=bank.rows.copy(),
            taps=zeros(count, 4, 2, plan.check_size),
            responses=zeros(count, 2, plan.size),
            centred=zeros(count, 2, plan.check_size),
            slopes=zeros(count, 2, plan.check_size),
            weights=zeros(count, plan.check_size),
        )
        work = make_work(plan, bank.rows)
        self.memory = work.memory
        self.memory["best_score"] = -math.inf
        live = len(work.noise)
        self._hits = np.zeros((work.cells.size // 3 + 256, GAINS + 2 * live))
        stages = (
            with_room(setup.survey),
            make_whitener(setup.band),
            make_rotation(live, plan.size),
        )
        self._arguments = (plan, self.bank, work, setup.shared, *stages, self._hits)
        self._scan: Any = None
        self.forget()

    def forget(self) -> None:
        self.memory["blocks"] = 0

    def run(self, span: Span, first_reported: int, trace: Array) -> list[Array]:
        hits = []
        if self._scan is None:
            # The types never change, and working them out costs more than scanning a block.
            arguments = (span, first_reported, *self._arguments, trace)
            self._scan = specialise(scan, arguments)
        while True:
            block, count = self._scan(span, first_reported, *self._arguments, trace)
            if count:
                hits.append(self._hits[:count].copy())
            if block == span.end_block:
                return hits
            span = span._replace(first_block=block)


class Scanner:
    """Shares out long spans. Each thread first replays one epoch, so the hits never differ."""

    def __init__(self, setup: Setup, threads: int) -> None:
        # Each thread has a whitened bank of its own.
        threads = min(threads, max(2, MOST_BANK_BYTES // setup.bank_bytes))
        self.setup, self._threads = setup, threads
        self.trace = np.zeros(0, np.complex64)
        self._workers = [_Worker(setup)]
        self._pool = ThreadPoolExecutor(max(threads - 1, 1))
        self._block_cost = setup.plan.hop * len(setup.bank.rows) * setup.plan.channels

    @property
    def rows(self) -> Array:
        """The bank's rows as they now stand."""
        return self._workers[0].bank.rows

    def field(self, name: str) -> list[float]:
        """One field of each thread's memory, the latest first."""
        return [worker.memory[name].item() for worker in self._workers]

    def forget(self) -> None:
        """Start a new stream."""
        self._workers[0].forget()

    def run(self, span: Span) -> list[Array]:
        """The span's hits, block by block, in as many arrays as it takes."""
        edges = self._edges(span) if self._threads > 1 else []
        if len(edges) <= 2:
            return self._workers[0].run(span, span.first_block, self.trace)
        workers, epoch = self._workers, self.setup.plan.epoch
        workers += [_Worker(self.setup) for _ in range(len(workers), len(edges) - 1)]
        later = []
        for worker, (first, end) in zip(workers[1:], pairwise(edges[1:]), strict=False):
            worker.forget()
            piece = span._replace(first_block=first - epoch, end_block=end)
            later.append(self._pool.submit(worker.run, piece, first, self.trace))
        hits = workers[0].run(span._replace(end_block=edges[1]), span.first_block, self.trace)
        for future in later:
            hits += future.result()
        # The stream goes on from the thread that saw its end.
        workers.insert(0, workers.pop(len(later)))
        return hits

    def _edges(self, span: Span) -> list[int]:
        """Where the threads' shares begin and end: on epochs, with a whole one before."""
        first, end, epoch = span.first_block, span.end_block, self.setup.plan.epoch
        shares = min(self._threads, (end - first) * self._block_cost // _WORTH_A_THREAD)
        grid = max(epoch, 1)
        cuts = {round((first + (end - first) * i / shares) / grid) * grid for i in range(1, shares)}
        return [first, *sorted(cut for cut in cuts if first + grid <= cut < end), end]
