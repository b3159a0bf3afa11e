"""The recent past of a stream, for sinks that need samples after the detector has judged them."""

from collections import deque

import numpy as np

from streamdet.stream import Chunk


class History:
    """Consecutive chunks. Only what outlives the source's own array is copied."""

    def __init__(self) -> None:
        self._chunks: deque[Chunk] = deque()
        self._borrowed = False  # the newest chunk is still the source's

    def append(self, chunk: Chunk) -> None:
        """Borrow a chunk until the next `keep_from`."""
        self._chunks.append(chunk)
        self._borrowed = True

    def pieces(self, start: int, stop: int) -> list[Chunk]:
        """Views of whatever is held between two indices."""
        return [
            _cut(chunk, start, stop)
            for chunk in self._chunks
            if max(chunk.start, start) < min(chunk.end, stop)
        ]

    def joined(self, start: int, stop: int) -> Chunk:
        """The same as one copy, without tags."""
        pieces = self.pieces(start, stop)
        return Chunk(pieces[0].start, np.concatenate([piece.samples for piece in pieces]))

    def keep_from(self, start: int) -> None:
        """Forget what lies before an index, and take a copy of the rest if it is borrowed."""
        while self._chunks and self._chunks[0].end <= start:
            self._chunks.popleft()
        if self._borrowed and self._chunks:
            rest = _cut(self._chunks[-1], start, self._chunks[-1].end)
            self._chunks[-1] = Chunk(rest.start, rest.samples.copy(), rest.tags)
        self._borrowed = False


def _cut(chunk: Chunk, start: int, stop: int) -> Chunk:
    start = max(start, chunk.start)
    tags = [tag for tag in chunk.tags if start <= tag.sample < stop]
    return Chunk(start, chunk.samples[start - chunk.start : stop - chunk.start], tags)
