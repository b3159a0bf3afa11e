"""What the pump runs between a source and its sinks."""

from collections import deque
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from msgspec.structs import replace

from streamdet.stream import (
    Array,
    Block,
    Burst,
    Chunk,
    Event,
    Gap,
    Retune,
    StreamInfo,
    Tag,
)

Output: TypeAlias = Chunk | Event | Burst


class Stage:
    """Passes everything on unchanged. Subclasses put a block in the way."""

    def __init__(self, info: StreamInfo) -> None:
        self.info = info  # of the samples that come out

    @property
    def held_from(self) -> int | None:
        """The first input index whose results are still to come. None if all are out."""
        return None

    def prepare_for_live(self) -> None:
        """Do now whatever would hold up a live stream later."""

    def process(self, chunk: Chunk) -> Sequence[Output]:
        """Take samples that follow on from the last, or that are the first after a break."""
        return [chunk]

    def drain(self) -> Sequence[Output]:
        """Return what is complete, without changing later results."""
        return []

    def flush(self) -> Sequence[Output]:
        """The stream ends or breaks here: return all that remains."""
        return []

    def interrupt(self, event: Event) -> Iterable[Output]:
        """Take a record from the source, at which the stream breaks."""
        yield from self.flush()
        yield self.mark(event)

    def mark(self, event: Event) -> Event:
        """Such a record as the sinks get it. It is called after `flush`."""
        return event

    def readings(self) -> dict[str, float | None]:
        """Figures for the status report."""
        return {}


class Transform(Stage):
    """Runs a block that returns samples: one for every `decimation` that it takes.

    `info` describes the block's output. Indices, tags and gaps carry over, divided by `decimation`.
    """

    def __init__(self, block: Block, info: StreamInfo, decimation: int = 1) -> None:
        super().__init__(info)
        self._block, self._decimation = block, decimation
        self._next: int | None = None  # output index; None until a stretch of samples begins
        self._tags: deque[Tag] = deque()

    @property
    def held_from(self) -> int | None:
        return None if self._next is None else self._block.settled

    def process(self, chunk: Chunk) -> Sequence[Output]:
        if self._next is None:
            self._block.reset(chunk.start)
            self._next = self._index(chunk.start)
        self._tags.extend(replace(tag, sample=self._index(tag.sample)) for tag in chunk.tags)
        return self._numbered(self._block.process(chunk.samples))

    def drain(self) -> Sequence[Output]:
        return [] if self._next is None else self._numbered(self._block.drain())

    def flush(self) -> Sequence[Output]:
        if self._next is None:
            return []
        last = self._numbered(self._block.flush())
        self._next = None
        self._tags.clear()
        return last

    def mark(self, event: Event) -> Event:
        if isinstance(event, Retune):
            rate_hz = event.rate_hz and event.rate_hz / self._decimation
            return replace(event, sample=self._index(event.sample), rate_hz=rate_hz)
        if isinstance(event, Gap) and self._decimation > 1:
            start = self._index(event.sample)
            lost = event.lost and self._index(event.end) - start
            return Gap(sample=start, lost=lost)
        return event

    def _index(self, sample: int) -> int:
        return -(-sample // self._decimation)

    def _numbered(self, samples: Array) -> list[Output]:
        if self._next is None or not len(samples):
            return []
        start, self._next = self._next, self._next + len(samples)
        tags = []
        while self._tags and self._tags[0].sample < self._next:
            tags.append(self._tags.popleft())
        return [Chunk(start, samples, tags)]
