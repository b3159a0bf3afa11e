"""Apply small matrices to a long run of vectors, at close to the speed of copying them.

A complex matrix acts as a real one of twice the size. Each pair of input floats is repeated across
a vector and multiplied into two sums, one for the even outputs and one for the odd, which halves
the loads that bound a plain product.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from streamdet.compiled.jit import inline, kernel
from streamdet.compiled.vector import (
    LANES,
    load,
    load_pair,
    pair_lanes,
    prefetch,
    splat,
    store,
    total,
)
from streamdet.stream import Array
from streamdet.subspace.moments import as_floats

_AHEAD = 1024  # floats


def output_rows(count: int, width: int, dtype: Any) -> Array:
    """An array for a Multiplier to fill, with room after it for the last store's spill."""
    return np.empty(count * width + LANES, dtype)[:-LANES].reshape(count, width)


class Multiplier:
    """One matrix, or a stack of them with one for each ``hop`` rows."""

    def __init__(self, matrices: Array, is_complex: bool, hop: int = 0) -> None:
        self._hop, self._outputs = hop, matrices.shape[-2]
        self._dtype = np.complex64 if is_complex else np.float32
        matrices = matrices.reshape(-1, *matrices.shape[-2:])
        real = _as_real(matrices) if is_complex else matrices
        self._factors = _paired(real)
        self._kernel = _product(real.shape[2] if max(real.shape[1:]) <= LANES else 0)
        self.all_finite = True  # of the latest results

    def __call__(self, vectors: Array, out: Array | None = None) -> Array:
        """``M x`` for each row x. A row has two floats or more.

        ``out`` is a run of rows from ``output_rows``. A few values after it are overwritten too.
        """
        if out is None:
            out = output_rows(len(vectors), self._outputs, self._dtype)
        rows, floats = as_floats(vectors), out.view(np.float32)
        hop = self._hop or len(rows)
        self.all_finite = self._kernel(
            rows, self._factors, hop, floats.shape[1], floats.reshape(-1)
        )
        return out


def _as_real(matrices: Array) -> Array:
    real = np.empty((len(matrices), 2 * matrices.shape[1], 2 * matrices.shape[2]), np.float32)
    real[:, ::2, ::2] = real[:, 1::2, 1::2] = matrices.real
    real[:, 1::2, ::2], real[:, ::2, 1::2] = matrices.imag, -matrices.imag
    return real


def _paired(matrices: Array) -> Array:
    """Ordered by tile of 16 outputs, pair of inputs, even or odd output, and lane."""
    count, outputs, inputs = matrices.shape
    tiles, pairs = -(-outputs // LANES), -(-inputs // 2)
    padded = np.zeros((count, tiles * LANES, 2 * pairs), np.float32)
    padded[:, :outputs, : inputs - 1] = matrices[..., :-1]
    # With an odd number of inputs, the last pair steps back by one so as to stay inside the row.
    padded[:, :outputs, -1] = matrices[..., -1]
    split = padded.reshape(count, tiles, LANES // 2, 2, pairs, 2)
    return np.ascontiguousarray(split.transpose(0, 1, 4, 3, 2, 5)).reshape(count, -1)


@cache
def _product(fixed_width: int) -> Callable[..., bool]:
    """The kernel for rows of this many floats, which lets LLVM unroll it; 0 for any number."""

    def multiply(rows: Array, matrices: Array, hop: int, outputs: int, out: Array) -> bool:
        """Four rows at a time. A store spills past its row, and a later store covers the spill."""
        width = fixed_width or rows.shape[1]
        pairs, tiles = (width + 1) // 2, 1 if fixed_width else (outputs + LANES - 1) // LANES
        flat, poison = rows.reshape(-1), splat(0.0)
        for index in range(len(matrices)):
            factors, last = matrices[index], min((index + 1) * hop, len(rows)) - 1
            for r0 in range(index * hop, last + 1, 4):
                r1, r2, r3 = min(r0 + 1, last), min(r0 + 2, last), min(r0 + 3, last)
                for line in range(0, 4 * width, LANES):
                    prefetch(flat, r0 * width + _AHEAD + line)
                for tile in range(tiles - 1, -1, -1):
                    e0 = e1 = e2 = e3 = o0 = o1 = o2 = o3 = splat(0.0)
                    for k in range(pairs):
                        at = (tile * pairs + k) * 2 * LANES
                        even, odd = load(factors, at), load(factors, at + LANES)
                        x0 = load_pair(flat, r0 * width + min(2 * k, width - 2))
                        x1 = load_pair(flat, r1 * width + min(2 * k, width - 2))
                        x2 = load_pair(flat, r2 * width + min(2 * k, width - 2))
                        x3 = load_pair(flat, r3 * width + min(2 * k, width - 2))
                        e0, e1, e2, e3 = (
                            e0 + even * x0,
                            e1 + even * x1,
                            e2 + even * x2,
                            e3 + even * x3,
                        )
                        o0, o1, o2, o3 = o0 + odd * x0, o1 + odd * x1, o2 + odd * x2, o3 + odd * x3
                    a, b, c, d = _merge(e0, o0), _merge(e1, o1), _merge(e2, o2), _merge(e3, o3)
                    for row, value in ((r0, a), (r1, b), (r2, c), (r3, d)):
                        store(out, row * outputs + tile * LANES, value)
                    poison += (a + b + c + d) * 0.0
        return total(poison) == 0

    return kernel(multiply)


@inline
def _merge(evens: Any, odds: Any) -> Any:
    """Add each pair of lanes, and interleave the even outputs with the odd."""
    firsts, seconds = pair_lanes(evens, odds)
    return firsts + seconds
