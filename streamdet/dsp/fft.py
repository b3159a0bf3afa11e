"""A power-of-two FFT on planes, made for fast convolution.

The forward transform decimates in frequency and the inverse in time, so nothing is ever reordered:
spectra are in a scrambled order that only products and sums care nothing about. Bin 0 comes first.
Radix-4 passes work on whole vectors down to groups of 64 points, which finish with transposes.
Loops are kept short, since a processor overlaps the turns of those best.
"""

from functools import cache
from typing import Any

import numpy as np

from streamdet.compiled.jit import inline, kernel, step
from streamdet.compiled.vector import (
    LANES,
    conj,
    deal_quarters,
    imag,
    join,
    load,
    prefetch,
    real,
    register_lanes,
    store,
    store_register,
    to_planes,
    zip_lanes,
)
from streamdet.stream import Array

SMALLEST = 64
_ODD_POWERS = 0x2AAAAAAA  # of two
_IN_CACHE = 2048  # pieces of this many points finish all their passes in the first-level cache


def fft_size(points: float) -> int:
    """The smallest transform that holds this many points."""
    return max(SMALLEST, 1 << (int(np.ceil(points)) - 1).bit_length())


@cache
def twiddles(size: int) -> Array:
    """The factors for every transform up to this size.

    The radix-4 pass over groups of m points reads from index m on, three vectors per step; for
    large groups only the first of them. Index 16 serves the 16-point groups, four to a vector,
    and index 128 the one radix-2 pass.
    """
    table = np.zeros(max(size + size // 4, 2 * _IN_CACHE), np.complex64)
    multiples = np.arange(1, 4)[:, None]
    table[16:64] = np.exp(-2j * np.pi * multiples * (np.arange(LANES) % 4) / 16).ravel()
    table[128:192] = np.exp(-2j * np.pi * np.arange(64) / 128)
    for m in (64, *(1 << bits for bits in range(8, size.bit_length()))):
        k = np.arange(m // 4).reshape(-1, 1, LANES) * (multiples if m <= _IN_CACHE else 1)
        table[m : m + k.size] = np.exp(-2j * np.pi * k / m).ravel()
    planes = to_planes(table)
    planes.flags.writeable = False
    return planes


@inline
def _butterfly(a: Any, b: Any, c: Any, d: Any) -> Any:
    """The four-point DFT. Swapping ``b`` and ``d`` makes it the inverse."""
    even, odd, p, q = a + c, b + d, a - c, b - d
    minus_j = join(real(p) + imag(q), imag(p) - real(q))
    plus_j = join(real(p) - imag(q), imag(p) + real(q))
    return even + odd, minus_j, even - odd, plus_j


@inline
def _down(a: Any, b: Any, c: Any, d: Any, w: Any) -> Any:
    a, b, c, d = _butterfly(a, b, c, d)
    return a, b * w[0], c * w[1], d * w[2]


@inline
def _up(a: Any, b: Any, c: Any, d: Any, w: Any) -> Any:
    return _butterfly(a, d * conj(w[2]), c * conj(w[1]), b * conj(w[0]))


@inline
def _factors(table: Array, at: int) -> Any:
    return load(table, at), load(table, at + LANES), load(table, at + 2 * LANES)


@inline
def _load4(x: Array, at: int, gap: int) -> Any:
    return load(x, at), load(x, at + gap), load(x, at + 2 * gap), load(x, at + 3 * gap)


@inline
def _store4(x: Array, at: int, gap: int, values: Any) -> None:
    store(x, at, values[0])
    store(x, at + gap, values[1])
    store(x, at + 2 * gap, values[2])
    store(x, at + 3 * gap, values[3])


@inline
def _store_registers(x: Array, at: int, gap: int, values: Any) -> None:
    store_register(x, at, values[0])
    store_register(x, at + gap, values[1])
    store_register(x, at + 2 * gap, values[2])
    store_register(x, at + 3 * gap, values[3])


@inline
def swap_quarters(a: Any, b: Any, c: Any, d: Any) -> Any:
    """Transpose four vectors, seen as a 4 × 4 matrix of four-lane groups."""
    (a, c), (b, d) = deal_quarters(a, b), deal_quarters(c, d)
    (a, c), (b, d) = deal_quarters(a, b), deal_quarters(c, d)
    return a, b, c, d


@inline
def swap_lanes(a: Any, b: Any, c: Any, d: Any) -> Any:
    """Transpose the 4 × 4 matrix that each four-lane group forms across four vectors."""
    # Dealing would do too, but is compiled together with the next sums into slow instructions.
    (a, b), (c, d) = zip_lanes(a, c), zip_lanes(b, d)
    (a, b), (c, d) = zip_lanes(a, c), zip_lanes(b, d)
    return a, b, c, d


@inline
def _quarter(x: Array, at: int, gap: int, table: Array, k: int, is_large: bool, up: bool) -> None:
    """A radix-4 step, with the factors at index k. A large group's are quicker made than read."""
    a, b, c, d = _load4(x, at, gap)
    if not up:
        # Factors that are read after a store cannot crowd the samples out of the registers.
        a, b, c, d = _butterfly(a, b, c, d)
        store_register(x, at, a)
    first = load(table, k)
    second = first * first if is_large else load(table, k + LANES)
    third = second * first if is_large else load(table, k + 2 * LANES)
    if up:
        _store_registers(x, at, gap, _up(a, b, c, d, (first, second, third)))
    else:
        store_register(x, at + gap, b * first)
        store_register(x, at + 2 * gap, c * second)
        store_register(x, at + 3 * gap, d * third)


@inline
def _quartering_pass(x: Array, begin: int, end: int, m: int, table: Array, up: bool) -> None:
    """A radix-4 pass over groups of m points, of the inverse transform if ``up``."""
    gap = m >> 2
    for group in range(begin, end, m):
        for k in range(0, gap, LANES):
            for lane in range(0, LANES, register_lanes()):
                _quarter(x, group + k + lane, gap, table, m + 3 * k + lane, False, up)


@inline
def _pass_if_due(x: Array, begin: int, piece: int, m: int, table: Array, up: bool) -> None:
    """The pass over groups of m points, if a piece has one. A constant m keeps addresses simple."""
    if piece in (m, 4 * m):
        _quartering_pass(x, begin, begin + piece, m, table, up)


@inline
def _large_pass(x: Array, begin: int, m: int, table: Array, up: bool) -> None:
    """The pass over one group of several pieces."""
    gap = m >> 2
    for k in range(0, gap, LANES):
        for lane in range(0, LANES, register_lanes()):
            _quarter(x, begin + k + lane, gap, table, m + k + lane, True, up)


@inline
def _halving_pass(x: Array, begin: int, end: int, table: Array, up: bool) -> None:
    """The radix-2 pass over groups of 128 points, which an odd power of two needs."""
    for group in range(begin, end, 128):
        for k in range(0, 64, register_lanes()):
            a, b, w = load(x, group + k), load(x, group + k + 64), load(table, 128 + k)
            b = b * conj(w) if up else b
            store_register(x, group + k, a + b)
            store_register(x, group + k + 64, a - b if up else (a - b) * w)


@inline
def _piece(size: int) -> int:
    while size > _IN_CACHE:
        size >>= 2
    return size


@inline
def _in_first_vector(k: int) -> int:
    """The index of lane k, counting through the first vector of each group of 64 points."""
    return 4 * k - 3 * (k & (LANES - 1))


@inline
def forward(x: Array, size: int, table: Array) -> None:
    """Transform the first ``size`` points in place."""
    forward_fetching(x, size, table, table[0, :0])


@step
def forward_fetching(x: Array, size: int, table: Array, upcoming: Array) -> None:
    """The same, and meanwhile fetch as many ``upcoming`` floats, if there are any."""
    piece = _piece(size)
    for begin in range(0, size, piece):
        end, m = begin + piece, size
        # Depth first: a large group takes its pass when its first piece comes up.
        while m > piece:
            if begin & (m - 1) == 0:
                _large_pass(x, begin, m, table, False)
            m >>= 2
        _pass_if_due(x, begin, piece, 2048, table, False)
        _pass_if_due(x, begin, piece, 1024, table, False)
        _pass_if_due(x, begin, piece, 512, table, False)
        _pass_if_due(x, begin, piece, 256, table, False)
        if size & _ODD_POWERS:
            _halving_pass(x, begin, end, table, False)
        _quartering_pass(x, begin, end, 64, table, False)
        inner = _factors(table, 16)
        for group in range(begin, end, 64):
            if len(upcoming):
                for line in range(0, 64, LANES):
                    prefetch(upcoming, group + line)
            a, b, c, d = _load4(x, group, LANES)
            a, b, c, d = swap_quarters(a, b, c, d)
            _store4(x, group, LANES, _down(a, b, c, d, inner))
        for group in range(begin, end, 64):
            for lane in range(0, LANES, register_lanes()):
                a, b, c, d = _load4(x, group + lane, LANES)
                a, b, c, d = swap_lanes(a, b, c, d)
                _store_registers(x, group + lane, LANES, _butterfly(a, b, c, d))


@inline
def _multiplied(spectrum: Array, response: Array, at: int) -> Any:
    """The first inverse pass over ``spectrum · conj(response)``, for four vectors."""
    (a, b, c, d), (p, q, r, s) = _load4(spectrum, at, LANES), _load4(response, at, LANES)
    return _butterfly(a * conj(p), d * conj(s), c * conj(r), b * conj(q))


@step
def correlate(spectrum: Array, response: Array, out: Array, size: int, table: Array) -> None:
    """Put the unscaled inverse transform of ``spectrum · conj(response)`` in ``out``."""
    piece, lanes = _piece(size), register_lanes()
    for begin in range(0, size, piece):
        end = begin + piece
        outer, inner = _factors(table, 64), _factors(table, 16)
        # The first pass runs one turn ahead of the second, which hides the wait for the response.
        ahead, last = _multiplied(spectrum, response, begin), (end >> 2) - lanes
        for k in range(begin >> 2, end >> 2, lanes):
            a, b, c, d = ahead
            ahead = _multiplied(spectrum, response, _in_first_vector(min(k + lanes, last)))
            a, b, c, d = swap_lanes(a, b, c, d)
            _store_registers(out, _in_first_vector(k), LANES, _up(a, b, c, d, inner))
        for group in range(begin, end, 64):
            a, b, c, d = _load4(out, group, LANES)
            a, b, c, d = swap_quarters(a, b, c, d)
            _store4(out, group, LANES, _up(a, b, c, d, outer))
        if size & _ODD_POWERS:
            _halving_pass(out, begin, end, table, True)
        _pass_if_due(out, begin, piece, 256, table, True)
        _pass_if_due(out, begin, piece, 512, table, True)
        _pass_if_due(out, begin, piece, 1024, table, True)
        _pass_if_due(out, begin, piece, 2048, table, True)
        m = 4 * piece
        while m <= size and end & (m - 1) == 0:
            _large_pass(out, end - m, m, table, True)
            m <<= 2


@inline
def _aliases(spectrum: Array, response: Array, group: int) -> Any:
    """In a group of 64 products, the sums of those whose bins are a quarter of the band apart."""
    (a, b, c, d), (p, q, r, s) = _load4(spectrum, group, LANES), _load4(response, group, LANES)
    return (a * conj(p) + b * conj(q)) + (c * conj(r) + d * conj(s))


@step
def fold(spectrum: Array, response: Array, out: Array, size: int) -> None:
    """Fold ``spectrum · conj(response)`` into a spectrum a quarter as long, which may replace it.

    Its inverse transform is every fourth output of ``correlate``. The size is at least 512.
    """
    is_odd = size & _ODD_POWERS != 0
    # The two sizes have their radix-2 pass at different digits of a bin's number.
    second, third = (256, 64) if is_odd else (64, 128)
    for at in range(0, size >> 2, 64):
        group = 4 * at - 2 * (at & 64) * is_odd
        a, b = _aliases(spectrum, response, group), _aliases(spectrum, response, group + second)
        c = _aliases(spectrum, response, group + third)
        d = _aliases(spectrum, response, group + second + third)
        a, b, c, d = swap_quarters(a, b, c, d)
        _store4(out, at, LANES, swap_lanes(a, b, c, d))


@step
def take_band(spectrum: Array, first: int, order: Array, places: Array, out: Array) -> None:
    """Copy a run of bins into the ``order`` of a shorter transform, for ``correlate``.

    That is its ``bin_numbers``, and ``places`` are the spectrum's ``bin_places``.
    """
    mask = len(places) - 1
    for k in range(len(order)):
        at = np.uint64(places[np.uint64((first + order[k]) & mask)])
        out[0, k], out[1, k] = spectrum[0, at], spectrum[1, at]


@kernel
def _transform(x: Array, size: int, table: Array) -> None:
    forward(x, size, table)


def response(taps: Array, size: int) -> Array:
    """What ``correlate`` needs to give ``Σ conj(taps[k]) · x[n + k]`` at index n."""
    planes = to_planes(taps / size, size)
    _transform(planes, size, twiddles(size))
    return planes


def bin_places(size: int) -> Array:
    """The index at which ``forward`` leaves each bin."""
    return np.argsort(bin_numbers(size)).astype(np.int32)


def bin_numbers(size: int) -> Array:
    """Which bin ``forward`` leaves at each index: a delay of one sample shows it as a phase."""
    re, im = response(np.array([0.0, 1.0]), size)[:, :size]
    return np.rint(np.arctan2(im, re, dtype=float) * (-size / (2 * np.pi))).astype(int) % size
