"""Sixteen-lane vectors for numba kernels, real and complex.

LLVM lowers them to whatever the processor has, so one source serves AVX-512, AVX2, NEON and plain
scalar code. They take ``+``, ``-``, ``*`` and ``/`` with each other and with scalars.

Real vectors live in one-dimensional float32 arrays. Complex vectors live in *planes*: a float32
array of shape (2, n), real parts in one row and imaginary parts in the other, so that complex
arithmetic needs no shuffles. Loads and stores are not bounds-checked.
"""

from streamdet.compiled.vector.across import (
    deal_lanes,
    deal_quarters,
    largest,
    lower_median,
    pair_lanes,
    total,
    zip_lanes,
)
from streamdet.compiled.vector.arithmetic import (
    conj,
    count_less,
    first_lanes,
    guess_inverse_root,
    if_less,
    imag,
    join,
    lane_numbers,
    less_bits,
    lowest_bit,
    maximum,
    minimum,
    power,
    real,
    root,
    rough_log2,
    splat,
    tallied,
    tally,
)
from streamdet.compiled.vector.lowering import LANES
from streamdet.compiled.vector.memory import (
    load,
    load_pair,
    prefetch,
    register_lanes,
    split,
    store,
    store_register,
    to_planes,
    zeros,
)

__all__ = [
    "LANES",
    "conj",
    "count_less",
    "deal_lanes",
    "deal_quarters",
    "first_lanes",
    "guess_inverse_root",
    "if_less",
    "imag",
    "join",
    "lane_numbers",
    "largest",
    "less_bits",
    "load",
    "load_pair",
    "lower_median",
    "lowest_bit",
    "maximum",
    "minimum",
    "pair_lanes",
    "power",
    "prefetch",
    "real",
    "register_lanes",
    "root",
    "rough_log2",
    "splat",
    "split",
    "store",
    "store_register",
    "tallied",
    "tally",
    "to_planes",
    "total",
    "zeros",
    "zip_lanes",
]
