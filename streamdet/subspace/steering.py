"""Fits steered by a template: the array detector finds its bursts, and they give the subspace."""

from collections import deque
from dataclasses import replace
from typing import Any

import numpy as np

from streamdet.detector.detector import Detector, as_models
from streamdet.stream import Array, Detection
from streamdet.subspace.moments import robust_covariance
from streamdet.subspace.queue import Queue
from streamdet.subspace.sightings import Sighting, covariance_around, measure, steered_basis
from streamdet.subspace.tracking import Fit
from streamdet.subspace.training import check_enough, completed

# A noise peak that steers the array looks like a burst downstream, so it must be as rare as that.
PFA = 1e-10
MOST_BURSTS = 8  # measured per period
POOLED = 4  # earlier bursts make up this number
REMEMBERED = 64  # bursts
PERIODS_REMEMBERED = 64


def _varied(hits: list[Detection]) -> list[Detection]:
    """A few bursts to stand for all: the last, one from each direction, some at even steps."""
    rest = np.array([hit.gains for hit in hits]) @ [1, 1j]
    chosen = {len(hits) - 1}
    for _ in range(min(rest.shape[1], MOST_BURSTS - 1)):
        norms = np.linalg.norm(rest, axis=1)
        chosen.add(best := int(np.argmax(norms)))
        unit = rest[best] / max(norms[best], 1e-300)
        rest -= np.outer(rest @ unit.conj(), unit)
    chosen.update(np.linspace(0, len(hits), MOST_BURSTS - len(chosen), False).astype(int))
    return [hits[index] for index in sorted(chosen)]


class Steerer:
    """Fits each period from its own bursts, so the first burst from a new direction is kept too."""

    def __init__(
        self,
        template: Any,
        rank: int | None,
        period: int,
        layout: tuple[bool, int],
        rate_hz: float | None,
        max_offset_hz: float,
    ) -> None:
        # Numbers tell the templates apart even if two share a name.
        models = [
            replace(m, name=f"{k}: {m.name}"[:64]) for k, m in enumerate(as_models(template), 1)
        ]
        self._detector = Detector(models, rate_hz=rate_hz, pfa=PFA, max_offset_hz=max_offset_hz)
        self._detector.prepare(*layout)
        self._templates = {w.name: w.template for w in self._detector.plan.waveforms}
        self._rank, self._rate_hz, (self._is_complex, channels) = rank, rate_hz, layout
        self._window = max(16 * channels, *map(len, self._templates.values()))
        self.period = period
        self._wait = max(self._detector.delay, self._window)
        self.delay = period + self._wait
        self.memory = (PERIODS_REMEMBERED + 2) * period + self._detector.memory
        self.reset(0)

    def reset(self, start: int) -> None:
        self._detector.reset(start)
        self._hits: deque[Detection] = deque()
        self._seen: list[Sighting] = []
        self._start, self._flushed = start, False

    def observe(self, vectors: Array) -> None:
        if len(vectors):
            self._hits += self._detector.process(vectors)

    def fit(self, queue: Queue, start: int, final: bool) -> Fit | None:
        stop = (start // self.period + 1) * self.period
        if not self._has_searched(stop, queue.end, final):
            return None
        vectors = queue.read(start, min(stop, start + 8192))
        if final:
            check_enough(queue.end - self._start, vectors.shape[1])
        oldest = start - PERIODS_REMEMBERED * self.period
        new = self._new_sightings(queue, start, stop)
        self._seen = [seen for seen in self._seen[-REMEMBERED:] if seen.sample >= oldest] + new
        # The latest earlier burst always counts: it may reach into this period.
        recent = max(POOLED, len(new) + 1)
        older, sightings = self._seen[:-recent], self._seen[-recent:]
        if not sightings:
            # Holding the first channel's gain still cancels whatever is strong in the others.
            covariance = robust_covariance(vectors)[0]
            basis = completed(covariance[:, :0], self._rank or 1, covariance)
            return Fit(basis, covariance, found=False)
        noise = np.mean([seen.noise for seen in sightings], axis=0)
        basis = steered_basis(sightings, older, self._rank)
        basis = completed(basis, self._rank or max(1, basis.shape[1]), noise)
        return Fit(basis, covariance_around(sightings, basis, self._window))

    def _has_searched(self, stop: int, end: int, final: bool) -> bool:
        if final and not self._flushed:
            self._hits += self._detector.flush()
            self._flushed = True
        if not final and end >= stop + self._wait:
            self._hits += self._detector.drain()
        return final or end >= stop + self._wait

    def _new_sightings(self, queue: Queue, start: int, stop: int) -> list[Sighting]:
        hits = []
        while self._hits and self._hits[0].sample < stop:
            hits.append(self._hits.popleft())
        hits = [hit for hit in hits if hit.sample >= start]
        if not hits:
            return []
        hits = _varied(hits) if len(hits) > MOST_BURSTS else hits
        windows = np.array(
            [self._padded(queue.read(h.sample, h.sample + self._window)) for h in hits]
        )
        waveforms = np.array([self._padded(self._waveform(hit)) for hit in hits])
        measured = zip(hits, *measure(windows, waveforms), strict=True)
        return [Sighting(hit.sample, *parts) for hit, *parts in measured]

    def _waveform(self, hit: Detection) -> Array:
        template = self._templates[hit.template]
        template = template / np.linalg.norm(template)
        if not (self._is_complex and self._rate_hz and hit.offset_hz):
            return template.astype(complex) if self._is_complex else template.real
        turn = 2j * np.pi * hit.offset_hz / self._rate_hz
        return template * np.exp(turn * np.arange(len(template)))

    def _padded(self, values: Array) -> Array:
        padding = np.zeros((self._window - len(values), *values.shape[1:]), values.dtype)
        return np.concatenate([values, padding])
