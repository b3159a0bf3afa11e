"""The nonlinearities against NumPy."""

import numpy as np
import pytest
from numba import njit
from support.signals import noise, qpsk

import streamdet
from streamdet.compiled.vector import LANES, to_planes, zeros
from streamdet.dsp import shaping

SIZE = 4096


def caller(step):
    """A step has no entry from Python, so this compiles one."""
    return njit(lambda *arguments: step(*arguments))


def ranged(step):
    """The same for a step whose second argument is a range, given here by its ends."""
    return njit(lambda x, begin, end, *rest: step(x, range(begin, end), *rest))


look_up, limit, count_outliers = map(
    caller, (shaping.look_up, shaping.limit, shaping.count_outliers)
)
shape, cumulative_energy = ranged(shaping.shape), ranged(shaping.cumulative_energy)


def samples(smallest, largest):
    rng = np.random.default_rng(0)
    radii = rng.permutation(np.geomspace(smallest, largest, SIZE))
    return radii * np.exp(2j * np.pi * rng.random(SIZE))


def values(planes):
    return planes[0, :SIZE] + 1j * planes[1, :SIZE]


@pytest.mark.parametrize("level", [1e-6, 1.0, 3e4])
@pytest.mark.parametrize("background", [None, "dense-class-a", "alpha-stable"])
def test_shape_applies_the_designed_curve_and_counts_outliers(background, level):
    rng = np.random.default_rng(1)
    capture = noise(rng, 50_000, background) if background else None
    radial = streamdet.design(qpsk(rng, 128), noise=capture).radial(True)
    x = samples(1e-3, 1e5)
    out, counts = zeros(2, SIZE), np.zeros(SIZE // LANES + 1, np.int32)
    curve = shaping.fit_curve(radial)
    powers = shape(to_planes(level * x), 0, SIZE, level**2, curve, 9.0, out, counts, curve)
    error = abs(values(out) - x / abs(x) * radial(abs(x)))
    assert error.max() < 0.05 * radial(abs(x)).max()
    stretches = (abs(values(out)) ** 2).reshape(-1, shaping.STRETCH).mean(axis=1)
    assert powers == pytest.approx((stretches.mean(), stretches.min(), stretches.max()), 1e-5)
    np.testing.assert_array_equal(counts[1:], np.cumsum(abs(x) > 3)[LANES - 1 :: LANES])

    part, recounted = zeros(2, SIZE), counts.copy()
    shape(to_planes(level * x), 256, 2560, level**2, curve, 9.0, part, recounted, curve)
    np.testing.assert_array_equal(values(part), np.pad(values(out)[256:2560], (256, SIZE - 2560)))
    np.testing.assert_array_equal(recounted, counts)


def test_outliers_are_counted_up_to_each_vector():
    x, counts = samples(0.1, 100), np.zeros(SIZE // LANES + 1, np.int32)
    count_outliers(to_planes(x), SIZE, 50.0, counts)
    np.testing.assert_array_equal(counts, np.cumsum(abs(np.r_[0, x]) ** 2 > 50)[::LANES])


def test_look_up_interpolates_and_holds_the_ends():
    x, out = samples(0.01, 100), zeros(2, SIZE)
    grid = np.linspace(-8, 8, 161)
    table = np.clip(grid, -5, 6).astype(np.float32) ** 2
    look_up(to_planes(x), SIZE, table, grid[0], grid[1] - grid[0], out)
    np.testing.assert_allclose(values(out), np.interp(x.real, grid, table), atol=1e-4)


def test_limit_keeps_the_phase():
    x, out = samples(0.01, 1e4), zeros(2, SIZE)
    x[5] = 0
    ceilings = np.linspace(1, 5, SIZE // LANES, dtype=np.float32)
    level = limit(to_planes(x), SIZE, 0.5, ceilings**2, out)
    magnitudes = np.minimum(abs(x), np.repeat(ceilings, LANES) ** 2 / (abs(x) + 1e-30))
    np.testing.assert_allclose(values(out), 0.5 * magnitudes * np.exp(1j * np.angle(x)), 0.002)
    assert level == pytest.approx(np.mean(abs(values(out)) ** 2), 1e-5)


def test_cumulative_energy_is_the_sum_before_each_sample():
    x, energy = samples(0.1, 3), zeros(SIZE + 1)
    cumulative_energy(to_planes(x), 128, SIZE, energy)
    expected = np.cumsum(abs(np.r_[0, x[128:]]) ** 2)
    np.testing.assert_allclose(energy[128 : SIZE + 1], expected, 1e-5, 1e-5)
