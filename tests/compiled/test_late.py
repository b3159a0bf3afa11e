"""A kernel that another calls is compiled at the first such call, and not before."""

import numpy as np
import pytest
from numba.core.errors import TypingError

from streamdet.compiled.jit import lean_kernel
from streamdet.compiled.late import LateKernel, call_late


@lean_kernel
def double_and_compare(values, limit):
    values[0] *= 2
    return values[0] > limit


@lean_kernel
def broken(values, limit):
    return values.no_such_field > limit


@lean_kernel
def count_passes(entry, values, calls):
    passes = 0
    for _ in range(calls):
        passes += call_late(entry, (values, 5.0))
    return passes


def test_it_is_compiled_only_when_called():
    late, values = LateKernel(double_and_compare, lambda: (np.ones(1), 0.0)), np.ones(1)
    assert count_passes(late.entry, values, 0) == 0 and not double_and_compare.signatures
    assert count_passes(late.entry, values, 4) == 2 and values[0] == 16
    late.check()


def test_a_failure_to_compile_is_raised_afterwards():
    late = LateKernel(broken, lambda: (np.ones(1), 0.0))
    assert count_passes(late.entry, np.ones(1), 3) == 0
    with pytest.raises(TypingError):
        late.check()
