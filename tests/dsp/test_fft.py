"""The FFT against NumPy's, at every size that a template can need."""

import numpy as np
import pytest
from numba import njit

from streamdet.compiled.vector import to_planes, zeros
from streamdet.dsp import fft
from streamdet.dsp.planes import rescale

SIZES = [1 << bits for bits in range(6, 21)]


@njit
def _transform_and_correlate(x, response, spectrum, out, size, table):
    rescale(x, spectrum, size, 1.0, 0j)
    fft.forward(spectrum, size, table)
    fft.correlate(spectrum, response, out, size, table)


def run(x, taps, table):
    size = len(x)
    spectrum, out = zeros(2, size), zeros(2, size)
    _transform_and_correlate(to_planes(x), fft.response(taps, size), spectrum, out, size, table)
    return [re + 1j * im for re, im in (spectrum[:, :size], out[:, :size])]


def noise(size):
    return np.random.default_rng(size).normal(size=2 * size).view(complex)


@pytest.mark.parametrize("size", SIZES)
def test_spectrum_and_correlation_equal_numpy(size):
    x, taps = noise(size), noise(size // 3)
    spectrum, correlation = run(x, taps, fft.twiddles(size))

    # The order of the bins is the transform's own, but for bin 0.
    expected = np.fft.fft(x)
    tolerance = 1e-5 * np.sqrt(size)
    assert abs(spectrum[0] - expected[0]) < tolerance
    assert np.max(abs(spectrum - expected[fft.bin_numbers(size)])) < tolerance
    assert len(set(fft.bin_numbers(size))) == size
    circular = np.fft.ifft(expected * np.fft.fft(taps, size).conj())
    assert np.max(abs(correlation - circular)) < tolerance


@njit
def _fold(spectrum, response, size):
    fft.fold(spectrum, response, spectrum, size)


@pytest.mark.parametrize("size", SIZES[3:])
def test_a_folded_spectrum_is_that_of_every_fourth_output(size):
    x, taps = noise(size), noise(size // 3)
    spectrum, correlation = run(x, taps, fft.twiddles(size))
    planes = to_planes(spectrum)
    _fold(planes, fft.response(taps, size), size)

    expected = np.fft.fft(correlation[::4], norm="forward")[fft.bin_numbers(size // 4)]
    re, im = planes[:, : size // 4]
    assert np.max(abs(re + 1j * im - expected)) < 1e-4


@pytest.mark.parametrize("size", SIZES[:7])
def test_a_larger_table_serves_smaller_transforms(size):
    x, taps = noise(size), noise(9)
    own, larger = (run(x, taps, fft.twiddles(points)) for points in (size, 1 << 14))
    np.testing.assert_array_equal(own, larger)


@pytest.mark.parametrize(("points", "size"), [(1, 64), (64, 64), (64.5, 128), (4097, 8192)])
def test_size_is_the_next_power_of_two(points, size):
    assert fft.fft_size(points) == size
