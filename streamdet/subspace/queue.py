"""The vectors that wait for their projection, addressed by absolute index."""

import numpy as np

from streamdet.stream import Array


class Queue:
    """The caller's array is used in place. Only what outlasts the call is copied."""

    def __init__(self, dimension: int, dtype: type, start: int) -> None:
        self._held: Array = np.empty((0, dimension), dtype)
        self._lent = self._held
        self._held_start = start
        self.seam = start  # where the copied vectors end and the caller's begin
        self.end = start

    def lend(self, vectors: Array) -> None:
        """Append vectors that stay valid until ``keep`` is called."""
        self._lent = vectors
        self.end += len(vectors)

    def read(self, start: int, stop: int) -> Array:
        """These vectors, as far as they have come. It is a view unless they cross the seam."""
        early = self._held[start - self._held_start : min(stop, self.seam) - self._held_start]
        late = self._lent[max(start - self.seam, 0) : max(stop - self.seam, 0)]
        return (
            np.concatenate([early, late])
            if len(early) and len(late)
            else (early if len(early) else late)
        )

    def keep(self, start: int) -> None:
        """Let go of the caller's array, and of everything before this index."""
        if start >= self.seam:
            self._lent = self._lent[start - self.seam :]
            self._held_start = self.seam = start
        if self.end - self._held_start > len(self._held):
            needed = self._held[start - self._held_start : self.seam - self._held_start]
            if 2 * (self.end - start) > len(self._held):
                self._held = np.empty((3 * (self.end - start), needed.shape[1]), needed.dtype)
            self._held[: len(needed)] = needed
            self._held_start = start
        self._held[self.seam - self._held_start : self.end - self._held_start] = self._lent
        self._lent, self.seam = self._held[:0], self.end
