"""BLUE's algebra, the kernels against NumPy, and the projection file."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamdet import InputError
from streamdet.kfda.noise import gaussian
from streamdet.subspace.algebra import anchored
from streamdet.subspace.indices import COSINE, CUBE, SINE, TANH, Indices, Sample
from streamdet.subspace.moments import robust_covariance
from streamdet.subspace.multiply import Multiplier
from streamdet.subspace.projection import Projection

properties = settings(deadline=None, derandomize=True, database=None)


@st.composite
def problems(draw):
    """A basis, a noise covariance and a signal covariance."""
    dimension, is_complex = draw(st.integers(2, 12)), draw(st.booleans())
    rank, rng = draw(st.integers(1, dimension)), np.random.default_rng(draw(st.integers(0, 9999)))

    def matrix(columns):
        values = gaussian(rng, (dimension, columns), is_complex)
        return values.astype(complex if is_complex else float)

    basis, colouring = matrix(rank) + 3 * np.eye(dimension, rank), matrix(2 * dimension)
    return basis, colouring @ colouring.conj().T, basis @ basis.conj().T


@properties
@given(problems())
def test_both_forms_of_h_agree_with_either_covariance(problem):
    basis, noise, signal = problem
    onto, precision = basis @ np.linalg.pinv(basis), np.linalg.inv(noise)
    slides = np.linalg.pinv(onto @ precision @ onto, 1e-10) @ precision
    for covariance in (noise, noise + 7 * signal):
        matrix = Projection.from_covariance(basis, covariance).matrix
        np.testing.assert_allclose(matrix, slides, atol=1e-7)


@properties
@given(problems())
def test_h_is_unbiased_and_leaves_no_more_noise_than_the_orthogonal_projection(problem):
    basis, noise, _ = problem
    matrix, onto = Projection.from_covariance(basis, noise).matrix, basis @ np.linalg.pinv(basis)
    np.testing.assert_allclose(matrix @ basis, basis, atol=1e-7)
    best, plain = (np.trace(h @ noise @ h.conj().T).real for h in (matrix, onto))
    assert best <= plain * (1 + 1e-7)


@properties
@given(problems())
def test_an_anchored_basis_depends_on_the_span_alone(problem):
    basis = problem[0]
    mixing = np.triu(np.full((basis.shape[1],) * 2, 1j if np.iscomplexobj(basis) else -1))
    np.testing.assert_allclose(anchored(basis @ mixing), anchored(basis), atol=1e-7)


def test_a_singular_noise_covariance_is_cancelled_exactly():
    jammer = np.array([1.0, 2, 0])
    matrix = Projection.from_covariance([1, 1, 0], np.outer(jammer, jammer)).matrix
    np.testing.assert_allclose(matrix @ [1, 1, 0], [1, 1, 0], atol=1e-9)
    np.testing.assert_allclose(matrix @ jammer, 0, atol=1e-9)


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize(("outputs", "inputs"), [(1, 5), (5, 5), (2, 19), (19, 2), (33, 33)])
def test_the_multiplier_equals_numpy(is_complex, outputs, inputs):
    rng = np.random.default_rng(0)
    vectors = gaussian(rng, (83, inputs), is_complex)
    matrices = gaussian(rng, (3, outputs, inputs), is_complex)
    expected = np.einsum("nij,nj->ni", matrices[np.arange(83) // 41], vectors)
    np.testing.assert_allclose(Multiplier(matrices, is_complex, 41)(vectors), expected, atol=2e-5)


@pytest.mark.parametrize("is_complex", [False, True])
def test_a_pursuit_step_equals_its_formula(is_complex):
    functions = {
        CUBE: lambda z: z**3 * np.exp(-1.3 * z**2 / 2),
        TANH: lambda z: np.tanh(1.3 * z),
        SINE: lambda z: np.sin(1.3 * z),
    } | ({} if is_complex else {COSINE: lambda z: np.cos(1.3 * z)})
    rng = np.random.default_rng(0)
    white, w = gaussian(rng, (671, 3), is_complex) ** 3 / 2, gaussian(rng, (3,), is_complex)
    w /= np.linalg.norm(w)
    z = (white @ w.conj()).astype(complex)
    r = np.abs(z) if is_complex else z.real
    for family, f in functions.items():
        slope = (f(r + 1e-6) - f(r - 1e-6)) / 2e-6
        slope = (slope + f(r) / r) / 2 if is_complex else slope
        terms = white * (f(r) * z.conj() / r)[:, None] - np.outer(slope, w)
        beta, variance = Sample(white).step(w[None], Indices.of({family: np.array([1.3])}))
        np.testing.assert_allclose(beta[0], terms.mean(axis=0), atol=2e-3)
        assert variance[0] == pytest.approx(terms.var(axis=0).sum() / 671, rel=0.01)


def test_the_covariance_ignores_impulses_and_resolves_noise_under_a_jammer():
    rng = np.random.default_rng(0)
    vectors = gaussian(rng, (20_000, 4), True) + 1e4 * gaussian(rng, (20_000, 1), True)
    vectors[::100] += 30 * gaussian(rng, (200, 4), True)
    vectors[7, 0], vectors[333, 1], vectors[5001, 2] = 1e12, np.nan, 3e38
    values = np.linalg.eigvalsh(robust_covariance(vectors)[0])
    np.testing.assert_allclose(values, [1, 1, 1, 4e8], rtol=0.05)


def test_duplicated_channels_cost_the_covariance_no_vectors():
    vectors = gaussian(np.random.default_rng(0), (20_000, 3), True)[:, [0, 0, 1, 1, 2]]
    assert robust_covariance(vectors)[1].mean() > 0.999


def test_a_version_1_projection_still_opens():
    projection = Projection.load(Path(__file__).parent / "data" / "projection-v1.npz")
    np.testing.assert_allclose(projection.matrix, [[0.75, -0.25j], [0.75j, 0.25]], atol=1e-12)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"streamdet_projection": 2}, "upgrade streamdet"),
        ({"basis": np.array([{}], object)}, "damaged"),
        ({"weights": np.ones((1, 3))}, "do not fit"),
        ({"weights": [[np.nan, 1]]}, "NaN"),
    ],
)
def test_a_bad_projection_file_is_refused(tmp_path, changes, message):
    fields = {"streamdet_projection": 1, "basis": np.ones((2, 1)), "weights": np.ones((1, 2))}
    np.savez(tmp_path / "p.npz", **fields | changes)
    with pytest.raises(InputError, match=message):
        Projection.load(tmp_path / "p.npz")
