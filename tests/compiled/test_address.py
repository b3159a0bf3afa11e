"""A pinned tuple must have the layout that numba expects, whatever its fields."""

import gc
from typing import NamedTuple

import numpy as np
from numba import njit

from streamdet.compiled.address import pin, refer


class Inner(NamedTuple):
    values: np.ndarray
    flag: bool


class Outer(NamedTuple):
    flag: bool
    single: np.float32
    count: int
    inner: Inner
    other_flag: bool
    gain: complex
    pinned: Inner
    matrix: np.ndarray


def outer(hold):
    inner, other = Inner(np.arange(3.0), True), hold(Inner(np.arange(5, dtype=np.int16), False))
    matrix = np.arange(24.0).reshape(2, 3, 4)[:, ::2]
    return Outer(True, np.float32(0.5), -7, inner, False, 2 - 3j, other, matrix)


def read(o):
    inner, other = (o.inner.values[2], o.inner.flag), (len(o.pinned.values), o.pinned.flag)
    return o.flag, o.single, o.count, inner, o.other_flag, o.gain, other, o.matrix[1, 1, 2]


@njit
def count_up(o):
    o.count += 1
    return o.count


@njit
def count_up_in_a_copy(o):
    return count_up(refer(o))


def test_a_kernel_and_python_read_the_same_fields():
    pinned = pin(outer(pin))
    gc.collect()
    assert njit(read)(pinned) == read(pinned) == read(outer(lambda fields: fields))


def test_what_a_kernel_sets_lasts_only_if_pinned():
    plain = outer(lambda fields: fields)
    pinned = pin(plain)
    assert [count_up(pinned), count_up(pinned), pinned.count] == [-6, -5, -7]
    assert [count_up_in_a_copy(plain), count_up_in_a_copy(plain)] == [-6, -6]
