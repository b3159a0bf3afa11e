"""Covariances that impulses cannot pull.

A vector whose whitened norm is beyond what Gaussian noise reaches once in 10,000 is set aside, and
the covariance is taken again. Bursts and a jammer's pulses last longer than impulses, and stay in.
Each round works on the vectors whitened by the last, so float32 arithmetic still resolves noise
far under a jammer.
"""

import numpy as np

from streamdet.compiled.jit import kernel, step
from streamdet.compiled.vector import (
    LANES,
    count_less,
    if_less,
    lane_numbers,
    load,
    splat,
    store,
    total,
)
from streamdet.stream import Array

ROUNDS = 5
SUSTAINED = 10  # so many raised vectors among 16 in a row are a burst or a pulse, not impulses
LARGEST = 1e16  # larger values would overflow float32 when squared and summed; they count as zero


def as_floats(vectors: Array) -> Array:
    """Contiguous float32 rows; a complex value takes two columns."""
    kind = np.complex64 if np.iscomplexobj(vectors) else np.float32
    rows = np.ascontiguousarray(vectors, kind).view(np.float32)
    # One array type, read-only, serves memory maps and buffers alike, so kernels compile once.
    rows.flags.writeable = False
    return rows


def finite(vectors: Array) -> Array:
    """The vectors with zeros for NaN, infinity and values too large to compute with."""
    floats = as_floats(vectors)
    if floats.min() > -LARGEST and floats.max() < LARGEST:
        return vectors
    with np.errstate(over="ignore", invalid="ignore"):
        return np.where(np.abs(vectors) < LARGEST, vectors, 0)


def robust_covariances(vectors: Array, hop: int, stride: int = 1) -> tuple[Array, Array]:
    """E[x xᴴ] over each ``hop`` vectors, and for each hop the mask of the vectors that it kept.

    Only the first 16 of every ``16·stride`` vectors are read. The last hop may be short.
    """
    rows = as_floats(vectors)
    hops, width = -(-len(rows) // hop), rows.shape[1]
    slots = -(-hop // (LANES * stride)) * LANES
    moments, kept = np.zeros((hops, width, width)), np.zeros((hops, slots), np.float32)
    # Wilson and Hilferty's approximation to the chi-squared quantile.
    limit = width * (1 - 2 / (9 * width) + 3.72 * np.sqrt(2 / (9 * width))) ** 3
    planes, work = np.empty(slots * width, np.float32), np.zeros((3, width, width))
    _trimmed_moments(rows, hop, stride, limit, moments, kept, planes, work)
    if np.iscomplexobj(vectors):
        real = moments[:, ::2, ::2] + moments[:, 1::2, 1::2]
        return real + 1j * (moments[:, 1::2, ::2] - moments[:, ::2, 1::2]), kept > 0
    return moments, kept > 0


def robust_covariance(vectors: Array) -> tuple[Array, Array]:
    """The same over all the vectors."""
    covariances, kept = robust_covariances(vectors, len(vectors))
    return covariances[0], kept[0, : len(vectors)]


@kernel
def _trimmed_moments(
    rows: Array,
    hop: int,
    stride: int,
    limit: float,
    moments: Array,
    kept: Array,
    planes: Array,
    work: Array,
) -> None:
    """``planes`` holds the vectors in tiles of 16, whitened so that row = colouring · tile."""
    inner, factor, colouring = work[0], work[1], work[2]
    width = rows.shape[1]
    for index in range(len(moments)):
        keep = kept[index]
        count = _gather(rows[index * hop : (index + 1) * hop], stride, planes, keep)
        for i in range(width):
            for j in range(width):
                colouring[i, j] = i == j
        _second_moments(planes, count, inner)
        for _ in range(ROUNDS):
            _cholesky(inner, colouring, factor)
            _multiply_lower(colouring, factor)
            before, count = count, _whiten_and_trim(planes, factor, limit, keep)
            _second_moments(planes, count, inner)
            if before - count <= count // 1000 and _is_whitened(inner):
                break
        _recolour(colouring, inner, factor, moments[index])


@step
def _gather(rows: Array, stride: int, planes: Array, keep: Array) -> int:
    width, count = rows.shape[1], splat(0.0)
    for first in range(0, len(keep), LANES):
        tile = range(first * width, (first + LANES) * width, LANES)
        present = min(LANES, len(rows) - first * stride)
        for k in range(width):
            for lane in range(present):
                value = rows[np.uintp(first * stride + lane), np.uintp(k)]
                planes[np.uintp(first * width + k * LANES + lane)] = value
        norm = splat(0.0)
        for place in tile:
            part = if_less(lane_numbers(), present, load(planes, place), 0.0)
            part = if_less(part * part, LARGEST**2, part, 0.0)
            store(planes, place, part)
            norm += part * part
        # A dropout filled with zeros says nothing about the noise.
        mask = if_less(0.0, norm, 1.0, 0.0)
        store(keep, first, mask)
        count += mask
    return int(total(count))


@step
def _second_moments(planes: Array, count: int, out: Array) -> None:
    width = len(out)
    for i in range(0, width, 2):
        i2 = min(i + 1, width - 1)
        for j in range(0, i + 1, 2):
            j2 = min(j + 1, width - 1)
            a = b = c = d = splat(0.0)
            for tile in range(0, len(planes), width * LANES):
                x, x2 = load(planes, tile + i * LANES), load(planes, tile + i2 * LANES)
                y, y2 = load(planes, tile + j * LANES), load(planes, tile + j2 * LANES)
                a, b, c, d = a + x * y, b + x * y2, c + x2 * y, d + x2 * y2
            share = 1 / max(count, 1)
            out[i, j] = out[j, i] = total(a) * share
            out[i, j2] = out[j2, i] = total(b) * share
            out[i2, j] = out[j, i2] = total(c) * share
            out[i2, j2] = out[j2, i2] = total(d) * share


@step
def _cholesky(matrix: Array, colouring: Array, factor: Array) -> None:
    """Loaded by the rounding of the sums and of the samples, so that neither passes for noise."""
    for i in range(len(matrix)):
        loading = 1e-5 * matrix[i, i]
        for j in range(i + 1):
            rest = matrix[i, j]
            for k in range(j):
                rest -= factor[i, k] * factor[j, k]
            if j < i:
                factor[i, j] = rest / factor[j, j]
                loading += 1e-12 * matrix[j, j] * (colouring[i, j] / colouring[i, i]) ** 2
            else:
                factor[i, i] = np.sqrt(max(rest, 0) + loading) or 1.0


@step
def _multiply_lower(left: Array, right: Array) -> None:
    """left ← left · right, both lower triangular."""
    for i in range(len(left)):
        for j in range(i + 1):
            value = 0.0
            for k in range(j, i + 1):
                value += left[i, k] * right[k, j]
            left[i, j] = value


@step
def _whiten_and_trim(planes: Array, factor: Array, limit: float, keep: Array) -> int:
    """Solve by the factor, zero the vectors beyond the limit, and count those that remain."""
    width = len(factor)
    for i in range(width):
        for tile in range(0, len(planes), width * LANES):
            value = load(planes, tile + i * LANES)
            for k in range(i):
                value -= factor[i, k] * load(planes, tile + k * LANES)
            store(planes, tile + i * LANES, value * (1 / factor[i, i]))
    count = splat(0.0)
    for first in range(0, len(keep), LANES):
        places = range(first * width, (first + LANES) * width, LANES)
        norm = splat(0.0)
        for place in places:
            norm += load(planes, place) * load(planes, place)
        sustained = count_less(1.5 * width, norm) >= SUSTAINED
        ceiling = max(limit, 5 * total(norm) / LANES) if sustained else limit
        mask = if_less(norm, ceiling, load(keep, first), 0.0)
        for place in places:
            store(planes, place, load(planes, place) * mask)
        store(keep, first, mask)
        count += mask
    return int(total(count))


@step
def _is_whitened(moments: Array) -> bool:
    """False while the last round's trimming or rounding still shows in a variance."""
    least = 1.0
    for i in range(len(moments)):
        least = min(least, moments[i, i] or 1.0)
    return least > 0.8


@step
def _recolour(colouring: Array, inner: Array, scratch: Array, out: Array) -> None:
    """out ← colouring · inner · colouringᵀ."""
    for left, right, product in ((colouring, inner, scratch), (colouring, scratch, out)):
        for i in range(len(left)):
            for j in range(len(left)):
                value = 0.0
                for k in range(i + 1):
                    value += left[i, k] * right[j, k]
                product[i, j] = value
