"""The robust level and DC estimates against NumPy's quantiles."""

import numpy as np
import pytest
from numba import njit

from streamdet.compiled.vector import to_planes, zeros
from streamdet.detector.stages.condition import remove_dc
from streamdet.dsp.level import SCRATCH, median

SIZE = 4096
BLOCKS = 200  # one estimate scatters by up to 25%, so their mean is good to 6% at three sigma


@njit
def _remove_dc(x, size, is_complex, scratch):
    return remove_dc(x, size, median(x, size), median(x, size), is_complex, scratch)[0]


def estimate(x):
    """The noise power, and the samples afterwards."""
    planes = to_planes(x)
    power = _remove_dc(planes, len(x), np.iscomplexobj(x), zeros(SCRATCH))
    return power, planes[0, : len(x)] + 1j * planes[1, : len(x)]


def unit_noise(is_complex=True):
    re, im = np.random.default_rng(0).normal(size=(2, BLOCKS, SIZE))
    return (re + 1j * im) / np.sqrt(2) if is_complex else re


@pytest.mark.parametrize("is_complex", [True, False])
@pytest.mark.parametrize("impulsive_share", [0, 0.2])
@pytest.mark.parametrize("gain", [1e-9, 1, 1e9])
def test_power_follows_the_low_quantile(gain, impulsive_share, is_complex):
    gaussian = unit_noise(is_complex)
    struck = np.random.default_rng(1).random(gaussian.shape) < impulsive_share
    x = gain * gaussian * np.where(struck, 100, 1)
    ours, unit = (np.quantile(abs(y) ** 2, 1 - 0.5**0.25) for y in (x, gaussian))
    assert np.mean([estimate(block)[0] for block in x]) / (ours / unit) == pytest.approx(1, abs=0.1)


def test_dc_is_removed_despite_a_strong_burst():
    x = unit_noise()[0] + (30 - 20j)
    x[1000:1200] += 1000
    power, centred = estimate(x)
    assert abs(centred[2000:].mean()) < 0.3
    assert power == pytest.approx(1, abs=0.4)


def test_noise_without_dc_is_left_alone():
    x = unit_noise()[0].astype(np.complex64)
    np.testing.assert_array_equal(estimate(x)[1], x)


def test_coarsely_quantised_noise_has_a_level_and_silence_has_none():
    assert estimate(np.round(0.3 * unit_noise(is_complex=False)[0]))[0] >= 1
    assert estimate(np.zeros(SIZE))[0] == 0
