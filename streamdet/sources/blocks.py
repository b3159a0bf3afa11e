"""For readers that need only a stream's samples, and see its breaks as jumps in the index."""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from streamdet.stream import Array, Block, Chunk, Detection, Event


def first_channel(samples: Array) -> Array:
    """A view of the first antenna's samples, or of the only one's."""
    return samples if samples.ndim == 1 else samples[:, 0]


def blocks(items: Iterable[Chunk | Event], size: int) -> Iterator[Chunk]:
    """Chunks of ``size`` samples, without tags; shorter only before a break and at the end."""
    held: list[Array] = []
    start = count = 0
    for item in chain(items, [None]):
        if not isinstance(item, Chunk):
            if held:
                yield Chunk(start, np.concatenate(held))
            held, count = [], 0
            continue
        at = 0
        while at < len(item.samples):
            start = start if held else item.start + at
            piece = item.samples[at : at + size - count]
            at, count = at + len(piece), count + len(piece)
            if count < size:
                held.append(piece.copy())
            else:
                yield Chunk(start, np.concatenate([*held, piece]) if held else piece)
                held, count = [], 0


class Follower:
    """Feeds chunks to a detector, and restarts it wherever their indices jump."""

    def __init__(self, detector: Block) -> None:
        self._detector = detector
        self._end: int | None = None

    def process(self, chunk: Chunk) -> list[Detection]:
        found = []
        if chunk.start != self._end:
            found = self._detector.flush()
            self._detector.reset(chunk.start)
        self._end = chunk.end
        return found + self._detector.process(chunk.samples)
