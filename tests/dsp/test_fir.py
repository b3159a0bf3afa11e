"""The streaming filter against NumPy's correlation."""

import numpy as np
import pytest

from streamdet.dsp.fir import Fir


def noise(*shape, is_complex=True):
    re, im = np.random.default_rng(shape).normal(size=(2, *shape)).astype(np.float32)
    return re + 1j * im if is_complex else re


def expected(x, taps, lead=0, decimation=1):
    padded = np.pad(x.astype(complex), (lead, len(taps)))
    return np.correlate(padded, taps, "valid")[: len(x) : decimation]


def filtered(fir, *pieces):
    return np.concatenate([*map(fir.process, pieces), fir.flush()])


@pytest.mark.parametrize("is_complex", [True, False])
@pytest.mark.parametrize(
    ("length", "lead", "decimation"), [(1, 0, 1), (83, 0, 1), (83, 41, 7), (671, 670, 100)]
)
@pytest.mark.parametrize("count", [1, 50, 20_011])
def test_output_equals_numpy(count, length, lead, decimation, is_complex):
    x, taps = noise(count, is_complex=is_complex), noise(length)
    out = filtered(Fir(taps, lead, decimation), x)
    np.testing.assert_allclose(out, expected(x, taps, lead, decimation), atol=2e-4)


@pytest.mark.parametrize("piece", [1, 7, 4096])
def test_output_does_not_depend_on_the_cuts(piece):
    x, taps = noise(9001), noise(83)
    pieces = np.split(x, range(piece, len(x), piece))
    np.testing.assert_array_equal(filtered(Fir(taps, 9, 3), *pieces), filtered(Fir(taps, 9, 3), x))


def test_channels_are_filtered_apart():
    x, taps = noise(5003, 3), noise(31)
    wanted = np.column_stack([expected(channel, taps) for channel in x.T])
    np.testing.assert_allclose(filtered(Fir(taps), x), wanted, atol=1e-4)


def test_non_finite_samples_count_as_zero():
    x, taps = noise(9001), noise(31)
    fir = Fir(taps)
    x[[0, 2020, 9000]] = np.nan, np.inf, np.nan
    out = filtered(fir, x)
    np.testing.assert_allclose(out, expected(np.where(np.isfinite(x), x, 0), taps), atol=1e-4)
    assert fir.nonfinite == 3


def test_a_later_start_keeps_the_grid():
    x, taps, start = noise(20_011), noise(83), 5003
    fir = Fir(taps, 41, 7)
    whole = filtered(fir, x)
    fir.reset(start)
    late = filtered(fir, x[start:])
    assert len(late) == len(whole) - (start + 6) // 7
    settled = (len(x) - start - fir.memory) // 7
    np.testing.assert_array_equal(late[-settled:], whole[-settled:])
