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


look_up, shape = map(caller, (shaping.look_up, shaping.shape))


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
    energies = zeros(SIZE // shaping.STRETCH)
    shape(to_planes(level * x), SIZE, level**2, curve, 9.0, out, counts, energies, curve)
    error = abs(values(out) - x / abs(x) * radial(abs(x)))
    assert error.max() < 0.05 * radial(abs(x)).max()
    stretches = (abs(values(out)) ** 2).reshape(-1, shaping.STRETCH).sum(axis=1)
    assert energies[: len(stretches)] == pytest.approx(stretches, 1e-5)
    np.testing.assert_array_equal(counts[1:], np.cumsum(abs(x) > 3)[LANES - 1 :: LANES])


def test_look_up_interpolates_and_holds_the_ends():
    x, out = samples(0.01, 100), zeros(2, SIZE)
    grid = np.linspace(-8, 8, 161)
    table = np.clip(grid, -5, 6).astype(np.float32) ** 2
    look_up(to_planes(x), SIZE, table, grid[0], grid[1] - grid[0], out)
    np.testing.assert_allclose(values(out), np.interp(x.real, grid, table), atol=1e-4)
