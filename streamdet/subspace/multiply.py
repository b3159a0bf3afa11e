"""Apply small matrices to a long run of vectors, at the speed of copying them."""

from typing import Any

import numpy as np

from streamdet.dsp.jit import kernel
from streamdet.dsp.vector import LANES, load, splat, store, total
from streamdet.stream import Array
from streamdet.subspace.moments import as_floats


def output_rows(count: int, width: int, dtype: Any) -> Array:
    """An array for ``transform`` to fill, with room after it for the last store's spill."""
    return np.empty(count * width + LANES, dtype)[:-LANES].reshape(count, width)


def transform(
    vectors: Array, matrices: Array, hop: int = 0, out: Array | None = None
) -> tuple[Array, bool]:
    """``M x`` for each row x, and whether every result is finite.

    ``matrices`` is one matrix, or a stack with one for each ``hop`` rows. ``out`` is a run of rows
    from ``output_rows``; the few values after the run are overwritten too.
    """
    rows, is_complex = as_floats(vectors), np.iscomplexobj(vectors)
    columns = _real_columns(matrices.reshape(-1, *matrices.shape[-2:]), is_complex)
    if out is None:
        out = output_rows(len(rows), matrices.shape[-2], np.complex64 if is_complex else np.float32)
    floats = out.view(np.float32)
    return out, _multiply(rows, columns, hop or len(rows), floats.shape[1], floats.reshape(-1))


def _real_columns(matrices: Array, is_complex: bool) -> Array:
    """Each input float's share in each output float, padded to whole vectors."""
    count, outputs, inputs = matrices.shape
    parts = 1 + is_complex
    padded = -(-outputs * parts // LANES) * LANES // parts
    columns = np.zeros((count, inputs, parts, padded), np.complex64 if is_complex else np.float32)
    for part, unit in enumerate((1, 1j)[:parts]):
        columns[:, :, part, :outputs] = unit * matrices.swapaxes(1, 2)
    return columns.view(np.float32).reshape(count, -1)


@kernel
def _multiply(rows: Array, matrices: Array, hop: int, width: int, out: Array) -> bool:
    """Four rows at a time. A store spills past its row, and a later store covers the spill."""
    padded = matrices.shape[1] // rows.shape[1]
    poison = splat(0.0)
    for index in range(len(matrices)):
        columns = matrices[index]
        last = min((index + 1) * hop, len(rows)) - 1
        for first in range(index * hop, last + 1, 4):
            r0, r1 = np.uintp(first), np.uintp(min(first + 1, last))
            r2, r3 = np.uintp(min(first + 2, last)), np.uintp(min(first + 3, last))
            for tile in range(padded - LANES, -1, -LANES):
                a = b = c = d = splat(0.0)
                for k in range(rows.shape[1]):
                    column = load(columns, k * padded + tile)
                    a, b = a + column * rows[r0, k], b + column * rows[r1, k]
                    c, d = c + column * rows[r2, k], d + column * rows[r3, k]
                for row, value in ((r0, a), (r1, b), (r2, c), (r3, d)):
                    store(out, np.intp(row) * width + tile, value)
                poison += (a + b + c + d) * 0.0
    return total(poison) == 0
