import tracemalloc

import numpy as np
import pytest

from streamdet.evaluation.paper import PULSE, noise_at
from streamdet.kfda.design import design
from streamdet.kfda.noise import mixture
from streamdet.kfda.paper import MAX_CENTRES, gaussian_kernel, kernel_moments, solve


def test_closed_form_moments_equal_quadrature():
    noise, centres = mixture([0.85, 0.15], [0.2, 10]), np.array([-1, 0.1, 0.5, 2])
    values = np.linspace(-40, 40, 8001)
    mass = noise.density(values, is_complex=False) * 0.01
    kernels = gaussian_kernel(centres[:, None] - (0.7 + values), 1.5)
    mean, covariance = kernel_moments(centres, 1.5, noise, 0.7)
    assert mean == pytest.approx(kernels @ mass, abs=1e-12)
    assert covariance == pytest.approx(np.cov(kernels, aweights=mass, ddof=0), abs=1e-12)


@pytest.mark.parametrize(("snr_db", "fisher"), [(10, 5.1963), (5, 1.5042)])
def test_fishers_criterion_has_its_reference_value(snr_db, fisher):
    assert solve(PULSE, noise_at("gaussian", snr_db), 5).fisher == pytest.approx(fisher, abs=1e-4)


@pytest.mark.parametrize("scale", [1, 3e4])
def test_the_preset_gives_the_reference_g(scale):
    g = design(scale * PULSE, preset="paper").paper.g(scale * np.array([-1, 0, 1, 2, 5]))
    assert g == pytest.approx([-1.3173, -0.4117, 0.7744, 1.6016, 0.7505], abs=1e-4)


def test_alternation_finds_the_pulse_from_a_flat_start():
    noise = noise_at("gaussian", 10)
    best = solve(PULSE, noise, 5, alternate=True, alpha=np.ones(41))
    assert best.alpha @ PULSE / (PULSE @ PULSE) == pytest.approx(0.9997, abs=1e-4)
    assert best.fisher > solve(PULSE, noise, 5).fisher


def test_the_statistic_is_a_nonlinearity_and_a_correlation():
    model = design(PULSE, preset="paper", alternate=True)
    kernel = model.paper
    window = np.random.default_rng(0).standard_normal(41)
    gram = np.exp(-(np.subtract.outer(PULSE, window) ** 2) / 10)
    assert kernel.g(window) @ model.alpha == pytest.approx(kernel.beta @ gram @ model.alpha)
    noise = noise_at("gaussian", 10).sample(np.random.default_rng(1), 100_000, is_complex=False)
    assert kernel.g(noise).mean() == pytest.approx(kernel.null_mean, abs=0.01)


def test_a_long_template_is_solved_in_bounded_memory_and_to_the_same_g():
    noise, values = mixture([1], [0.5]), np.linspace(-2, 3, 11)
    short = np.random.default_rng(2).uniform(0, 1, 100)
    tracemalloc.start()
    long = design(np.tile(short, 1000), preset="paper", noise=noise, alternate=True).paper
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    exact = design(short, preset="paper", noise=noise, alternate=True).paper
    assert len(long.centres) <= MAX_CENTRES
    assert peak < 80e6
    assert np.corrcoef(long.g(values), exact.g(values))[0, 1] > 0.99
