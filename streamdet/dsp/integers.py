"""A converter's integers as samples: divided by 2^(bits−1), unsigned ones less that much."""

from typing import Any

import numpy as np

from streamdet.compiled.jit import inline, kernel
from streamdet.stream import Array


@inline
def as_float(value: Any, zero: np.float32, step: np.float32) -> np.float32:
    """One integer, on the scale of floats."""
    return (np.float32(value) - zero) * step


@kernel
def _scale(values: Array, zero: np.float32, step: np.float32, out: Array) -> None:
    for index in range(len(values)):
        out[index] = as_float(values[index], zero, step)


def scale_integers(values: Array, out: Array) -> Array:
    """Convert a flat array of any integers into float32, in one pass."""
    if not (values.dtype.isnative and values.flags.aligned):
        values = values.astype(values.dtype.newbyteorder("="))
    half = np.float32(2.0 ** (8 * values.itemsize - 1))
    _scale(values, half if values.dtype.kind == "u" else np.float32(0), np.float32(1 / half), out)
    return out


class Integers:
    """One channel of 8- or 16-bit samples, which NumPy takes for an array of floats.

    They are converted only if it asks. The detector reads them as they are, which saves a pass.
    """

    def __init__(self, values: Array) -> None:
        """``values`` has a column for a real sample, or two for a complex one."""
        self.values = values
        self.dtype = np.dtype(np.complex64 if values.shape[1] == 2 else np.float32)
        self.shape = values.shape[:1]

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, part: slice) -> "Integers":
        return Integers(self.values[part])

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        floats = np.empty(self.values.size, np.float32)
        return scale_integers(self.values.reshape(-1), floats).view(self.dtype)
