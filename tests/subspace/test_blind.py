"""Blind fits: the published figures, the choice of rank, and impulses."""

import logging

import numpy as np
import pytest
from support.arrays import impulses, jamming, qpsk, run, steering

from streamdet import Blue
from streamdet.evaluation import subspace, subspace_plot
from streamdet.evaluation.subspace_data import SIGNALS, beside_noise
from streamdet.kfda.noise import gaussian
from streamdet.subspace.blind import blind_basis

# Median errors of an independent NumPy prototype, on the three data sets in order.
REFERENCE = {
    "PP kurtosis": (0.137, 0.022, 0.054),
    "PP log cosh": (0.065, 0.029, 0.022),
    "MIPP": (0.058, 0.020, 0.0064),
    "MIPP, refined": (0.058, 0.020, 0.0064),
}


@pytest.fixture(scope="module")
def results():
    return subspace.run()


def test_subspace_errors_match_the_reference(results):
    for method, references in REFERENCE.items():
        for kind, reference in zip(SIGNALS, references, strict=True):
            assert np.median(results.subspace[kind][method]) <= 1.25 * reference, (kind, method)


def test_blind_denoising_is_near_the_oracle_and_the_index_space_is_not(results):
    for errors in results.denoising.values():
        assert np.median(np.divide(errors["Blind BLUE"], errors["Oracle BLUE"])) <= 1.15
        assert np.median(errors["Index space as S"]) > 5 * np.median(errors["Oracle BLUE"])


def test_the_experiment_is_tabulated_and_drawn(results, tmp_path):
    subspace_plot.draw(results, tmp_path / "blue.png")
    assert (tmp_path / "blue.png").read_bytes().startswith(b"\x89PNG")
    assert all(method in results.table() for method in REFERENCE)


@pytest.mark.parametrize("impulse", ["none", "common", "per antenna", "directional"])
@pytest.mark.parametrize(("duty", "snr_db"), [(1, 0), (0.5, 0), (0.1, 0), (0.01, 20)])
def test_a_signal_is_found_under_a_gaussian_jammer(impulse, duty, snr_db):
    rng, count = np.random.default_rng(1), 30_000
    signal = qpsk(rng, count) * (np.arange(count) % (100 / duty) < 100) * 10 ** (snr_db / 20)
    samples = np.outer(signal, steering(10)) + gaussian(rng, (count, 5), True)
    samples += jamming(rng, count, "gaussian") + impulses(rng, count, impulse) + 20
    block = Blue(rank=1)
    run(block, samples)
    weights, jammer = block.projection.weights[0], steering(40)
    noise = np.eye(5) + 1000 * np.outer(jammer, jammer.conj()) + 400
    achieved = abs(weights @ steering(10)) ** 2 / (weights @ noise @ weights.conj()).real
    best = (steering(10).conj() @ np.linalg.solve(noise, steering(10))).real
    assert 10 * np.log10(best / achieved) < 0.5


@pytest.mark.parametrize("pursuit", ["mipp", "kurtosis", "logcosh"])
def test_every_pursuit_finds_two_complex_sources(pursuit):
    rng = np.random.default_rng(0)
    signal = 2 * qpsk(rng, (10_000, 2)) @ steering([10, -30])
    output = run(Blue(rank=2, pursuit=pursuit), signal + gaussian(rng, (10_000, 5), True))
    assert np.mean(np.abs(output - signal) ** 2) < 1.05 * 2 / 5


@pytest.mark.parametrize("kind", SIGNALS)
def test_auto_finds_the_rank(kind):
    block = Blue(rank="auto")
    run(block, beside_noise(kind, 5000, np.random.default_rng(0)))
    assert block.projection.basis.shape == (10, 2)


@pytest.mark.parametrize(("is_complex", "repeat"), [(False, 1), (True, 1), (True, 4)])
def test_auto_seldom_sees_a_signal_in_gaussian_noise(is_complex, repeat):
    """At a rate of 1%, more than 4 in 100 has a chance of 0.3%."""
    rng = np.random.default_rng(0)
    draws = (gaussian(rng, (1500, 5), is_complex).repeat(repeat, axis=0) for _ in range(100))
    assert sum(blind_basis(vectors, "auto", 4096).size > 0 for vectors in draws) <= 4


def test_auto_says_when_nothing_is_non_gaussian_and_passes_the_vectors(caplog):
    rng = np.random.default_rng(0)
    samples = gaussian(rng, (20_000, 5), True) + impulses(rng, 20_000, "common")
    block = Blue(rank="auto")
    with caplog.at_level(logging.INFO, "streamdet"):
        np.testing.assert_allclose(run(block, samples), samples, atol=1e-4)
    assert "nothing is significantly non-Gaussian" in caplog.text
    assert block.projection is None
