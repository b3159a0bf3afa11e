"""BLUE as a stage: it follows a change of rate, and waits out gaps before its first fit."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

import numpy as np
from msgspec.structs import replace

from streamdet.flow.stages import Output, Transform
from streamdet.stream import Chunk, Event, Retune, StreamInfo
from streamdet.subspace.block import Blue


class Denoising(Transform):
    """`info` describes the input."""

    def __init__(self, block: Blue, info: StreamInfo) -> None:
        block.prepare(info.is_complex, info.channels)
        rate_hz = info.rate_hz and info.rate_hz / block.decimation
        sent = replace(info, channels=block.output_channels, rate_hz=rate_hz, full_scale=None)
        super().__init__(block, sent, block.decimation)
        self._blue = block
        # The opening of the stream is held until it is known how it can be fitted.
        self._opening: list[Chunk | Event] = []
        self._held = 0  # samples
        self._is_broken = False  # a record stands among them
        self._has_begun = not block.shortest

    @property
    def held_from(self) -> int | None:
        first = self._opening[0] if self._opening else None
        return first.start if isinstance(first, Chunk) else super().held_from

    def process(self, chunk: Chunk) -> Sequence[Output]:
        if self._has_begun:
            return super().process(chunk)
        self._held += len(chunk.samples)
        if self._held >= (self._blue.training if self._is_broken else self._blue.shortest):
            self._opening.append(chunk)
            return list(self._begin())
        self._opening.append(Chunk(chunk.start, chunk.samples.copy(), chunk.tags))
        return []

    def interrupt(self, event: Event) -> Iterable[Output]:
        if not self._opening:
            return super().interrupt(event)
        self._opening.append(event)
        self._is_broken = True
        return []

    def flush(self) -> Sequence[Output]:
        return [*(self._begin() if self._opening else ()), *super().flush()]

    def mark(self, event: Event) -> Event:
        if isinstance(event, Retune):
            self._blue.change_rate(event.rate_hz)
        return super().mark(event)

    def _begin(self) -> Iterator[Output]:
        opening, self._opening, self._has_begun = self._opening, [], True
        if self._is_broken:
            runs = groupby(opening, lambda item: isinstance(item, Chunk))
            stretches = ([item for item in run if isinstance(item, Chunk)] for _, run in runs)
            self._blue.prime(
                (chunks[0].start, np.concatenate([chunk.samples for chunk in chunks]))
                for chunks in stretches
                if chunks
            )
        for item in opening:
            yield from self.process(item) if isinstance(item, Chunk) else self.interrupt(item)
