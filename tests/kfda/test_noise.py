import numpy as np
import pytest
from scipy.integrate import trapezoid

from streamdet.kfda.noise import NOISES, mixture, named_noise, noise_scale
from streamdet.stream import InputError


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize("name", NOISES)
def test_samples_density_and_score_agree(name, is_complex):
    noise = named_noise(name)
    samples = noise.sample(np.random.default_rng(1), 200_000, is_complex)
    radii = np.linspace(0, 3, 3001)
    density = noise.density(radii, is_complex)
    within = trapezoid(density * (2 * np.pi * radii if is_complex else 2), radii)
    # Both bounds are over four standard errors.
    assert np.mean(np.abs(samples) < 3) == pytest.approx(within, abs=0.005)
    assert noise_scale(samples) == pytest.approx(noise.scale(is_complex), rel=0.025)
    slope = -np.gradient(np.log(density), radii) / (2 if is_complex else 1)
    assert noise.score(radii, is_complex)[1:-1] == pytest.approx(slope[1:-1], abs=1e-4)


@pytest.mark.parametrize("is_complex", [False, True])
def test_the_scale_of_gaussian_noise_is_its_rms(is_complex):
    assert mixture([1], [9]).scale(is_complex) == pytest.approx(3, rel=2e-3)


def test_alpha_stable_noise_has_the_stable_characteristic_function():
    noise, arguments = named_noise("alpha-stable"), np.array([0.01, 0.3, 1, 3])
    transform = np.exp(-np.outer(arguments, noise.variances)) @ noise.weights
    assert -np.log(transform) == pytest.approx(arguments**0.75, rel=0.01)


@pytest.mark.parametrize(("weights", "variances"), [([1], [0]), ([1, -1], [1, 2]), ([1], [1, 2])])
def test_a_malformed_mixture_is_refused(weights, variances):
    with pytest.raises(InputError):
        mixture(weights, variances)
