"""Scans each channel of a stream as a receiver of its own."""

import numpy as np

from streamdet.detector.hits import SEARCH
from streamdet.detector.plan.plan import Plan
from streamdet.detector.scanner import Scanner
from streamdet.dsp.framing import Span
from streamdet.stream import Array


class SeparateScanner:
    """Works like a ``Scanner``. Its hits number each receiver's searches after the last one's."""

    def __init__(self, plan: Plan, threads: int) -> None:
        self.plan, first = plan, Scanner(plan, threads)
        self._scanners = [first, *(first.twin() for _ in range(1, plan.receivers))]

    @property
    def nonfinite(self) -> int:
        """How many samples were NaN or infinite."""
        return sum(scanner.nonfinite for scanner in self._scanners)

    @property
    def noise(self) -> float:
        """The receivers' mean noise power in the latest block."""
        return sum(scanner.noise for scanner in self._scanners) / len(self._scanners)

    def take_best_evidence(self) -> float:
        """The highest of any receiver since the last call."""
        return max(scanner.take_best_evidence() for scanner in self._scanners)

    def forget(self) -> None:
        """Start a new stream."""
        for scanner in self._scanners:
            scanner.forget()

    def run(self, span: Span) -> list[Array]:
        """The span's hits, receiver by receiver."""
        hits = []
        for receiver, scanner in enumerate(self._scanners):
            for table in scanner.run(self._one_of(span, receiver)):
                table[:, SEARCH] += receiver * len(self.plan.searches)
                hits.append(table)
        return hits

    def _one_of(self, span: Span, receiver: int) -> Span:
        """The span with one channel's samples."""
        sample = np.dtype(f"V{(1 + self.plan.complex_input) * (span.bits or 32) // 8}")
        interleaved = (span.integers if span.bits else span.floats).view(np.uint8).view(sample)
        data = interleaved[receiver :: len(self._scanners)].copy().view(np.uint8)
        data.flags.writeable = False
        floats = data[: len(data) & ~3].view(np.float32)
        return span._replace(floats=floats, integers=data if span.bits else span.integers)
