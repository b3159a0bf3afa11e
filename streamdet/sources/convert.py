"""Integers to floats in one pass. Apart, so that reading floats needs no compiler."""

import numpy as np

from streamdet.dsp.jit import kernel
from streamdet.stream import Array


@kernel
def scale_integers(values: Array, zero: np.float32, step: np.float32, out: Array) -> None:
    """``out = (values − zero) · step``."""
    for index in range(len(values)):
        out[index] = (np.float32(values[index]) - zero) * step
