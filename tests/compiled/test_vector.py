"""Each vector operation against NumPy."""

import numpy as np
import pytest
from numba import njit

from streamdet.compiled import vector as v

LANES = v.LANES
RNG = np.random.default_rng(0)
Z, W = (RNG.normal(size=(2, LANES)) + 1j * RNG.normal(size=(2, LANES))).astype(np.complex64)
A, B = Z.real.copy(), W.real.copy()


@njit
def _lanes_under(planes, limit):
    bits = v.less_bits(v.real(v.load(planes, 0)), limit)
    return bits, v.lowest_bit(bits)


def test_comparisons_as_bits():
    lanes = np.flatnonzero(A < -0.5)
    assert _lanes_under(v.to_planes(Z), -0.5) == ((1 << lanes).sum(), lanes[0])
    assert _lanes_under(v.to_planes(Z), -99.0) == (0, 64)


@njit
def _operations(planes):
    z, w = v.load(planes[0], 0), v.load(planes[1], 0)
    a, b = v.real(z), v.real(w)
    return (
        z + w,
        z - (1 + 2j),
        z * w,
        2 * z * a,
        v.conj(z),
        v.splat(1 - 3j),
        v.split(a, b),
        v.if_less(a, b, z, 0j),
        v.join(a / b, 1.0 - v.imag(z)),
        v.join(v.minimum(a, b), v.maximum(a, 0.25)),
        v.join(v.power(z), v.root(v.power(w))),
        v.first_lanes(5, z) + v.first_lanes(99, w) + v.first_lanes(-1, z),
        v.join(v.lane_numbers(), v.count_less(a, b)),
        v.splat(v.total(z) + v.largest(a)),
    )


@njit
def _store_operations(planes, out):
    for row, value in enumerate(_operations(planes)):
        v.store(out[row], 0, value)


def test_operations_equal_numpy():
    interleaved = np.concatenate([A, B])
    expected = [
        Z + W,
        Z - (1 + 2j),
        Z * W,
        2 * Z * A,
        Z.conj(),
        1 - 3j,
        interleaved[::2] + 1j * interleaved[1::2],
        np.where(A < B, Z, 0),
        A / B + 1j * (1 - Z.imag),
        np.minimum(A, B) + 1j * np.maximum(A, 0.25),
        abs(Z) ** 2 + 1j * abs(W),
        Z * (np.arange(LANES) < 5) + W,
        np.arange(LANES) + 1j * np.sum(A < B),
        Z.sum() + A.max(),
    ]
    out = v.zeros(len(expected), 2, LANES)
    _store_operations(v.to_planes(np.array([Z, W])), out)
    for row, ((re, im), wanted) in enumerate(zip(out[..., :LANES], expected, strict=True)):
        np.testing.assert_allclose(re + 1j * im, wanted, 1e-5, 1e-6, err_msg=f"operation {row}")


@njit
def _rough(x, logarithm, inverse_root):
    for n in range(0, len(x), LANES):
        v.prefetch(x, n + 10**9)
        v.store(logarithm, n, v.rough_log2(v.load(x, n)))
        v.store(inverse_root, n, v.guess_inverse_root(v.load(x, n)))


def test_rough_functions_keep_their_stated_accuracy():
    x = np.geomspace(1e-30, 1e30, 4096).astype(np.float32)
    logarithm, inverse_root = np.empty_like(x), np.empty_like(x)
    _rough(x, logarithm, inverse_root)
    np.testing.assert_allclose(logarithm, np.log2(x), atol=0.06)
    np.testing.assert_allclose(inverse_root, x**-0.5, rtol=0.035)


@njit
def _deal(x, at):
    a, b = v.deal_quarters(v.load(x, at), v.load(x, at + LANES))
    v.store(x, at, a)
    v.store(x, at + LANES, b)


def test_a_shuffle_at_an_unaligned_index_touches_only_its_lanes():
    x = np.arange(40, dtype=np.float32)
    expected = x.copy()
    expected[3:35] = x[3:35].reshape(4, 2, 4).swapaxes(0, 1).ravel()
    _deal(x, 3)
    np.testing.assert_array_equal(x, expected)


@pytest.mark.parametrize("length", [1, 15, 16, 17, 83, 4096])
def test_rows_are_aligned_and_have_room_for_an_overrun(length):
    array = v.zeros(3, 2, length)
    assert array.flags.c_contiguous and not array.any()
    assert array.shape[-1] >= length + LANES
    assert all(row.ctypes.data % 64 == 0 for planes in array for row in planes)
