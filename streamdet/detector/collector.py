"""Joins small chunks, so that each costs a copy and not a call to every stage."""

import numpy as np

from streamdet.dsp.framing import IN_PLACE
from streamdet.stream import Array


class Collector:
    """It takes only small arrays of the type and layout that the kernels use."""

    def __init__(self, batch: int, is_complex: bool, channels: int) -> None:
        """It is full with ``batch`` samples."""
        self._batch, self._count, self.is_full = batch, 0, False
        self._shape = (channels,) if channels > 1 else ()
        self._dtype = np.dtype(np.complex64 if is_complex else np.float32)
        self._held = np.zeros((batch + IN_PLACE, *self._shape), self._dtype)

    def add(self, samples: Array) -> bool:
        """Keep these samples if they suit. Returns whether they do."""
        if type(samples) is not np.ndarray or samples.dtype is not self._dtype:
            return False
        shape = samples.shape
        if not shape or shape[0] > IN_PLACE or shape[1:] != self._shape:
            return False
        start, self._count = self._count, self._count + shape[0]
        self._held[start : self._count] = samples
        self.is_full = self._count >= self._batch
        return True

    def take(self) -> Array:
        """All that has been added. It is valid until the next ``add``."""
        count, self._count, self.is_full = self._count, 0, False
        return self._held[:count]
