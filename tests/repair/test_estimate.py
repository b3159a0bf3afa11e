"""The kernel's model and its banded solution, against dense linear algebra."""

import numpy as np
import pytest
from scipy.linalg import solve_toeplitz, toeplitz
from scipy.signal import lfilter
from support.signals import noise

from streamdet.compiled.address import refer
from streamdet.compiled.jit import lean_kernel
from streamdet.repair.model import fit_cell, measure_cell
from streamdet.repair.solve import solve
from streamdet.repair.tuning import CELL, HIGH_ORDER, LOW_ORDER, TAPER
from streamdet.repair.workspace import END, LOST, START, WINDOW, workspace


@lean_kernel
def _solve_second_cell(work, count):
    w = refer(work)
    measure_cell(w, 1, 0.0)
    variance = fit_cell(w, 1)
    solve(w, count, variance)
    return variance


@pytest.mark.parametrize("order", [LOW_ORDER, HIGH_ORDER])
def test_the_estimate_and_its_variance_are_those_of_blue(order):
    rng = np.random.default_rng(0)
    work = workspace(True)._replace(order=order)
    y = lfilter([1], [1, -0.8j], noise(rng, END)).astype(np.complex64)
    work.samples[:, :END] = y.real, y.imag
    work.cell_lags[:, 0, 0] = 1e6  # unlike this cell's, so that none is pooled with it
    sites = START + CELL + np.sort(rng.choice(CELL, 70, replace=False))
    variances = np.where(rng.random(70) < 0.3, LOST, rng.uniform(0.1, 20, 70))
    work.sites[:70], work.variances[sites], work.targets[sites] = sites, variances, y[sites]
    variance = _solve_second_cell(work, 70)

    window = y[START + CELL - TAPER :][:WINDOW] * work.taper[:WINDOW]
    lags = np.correlate(window, window, "full")[WINDOW - 1 :][: order + 1]
    a = np.append(1, -solve_toeplitz(lags[:-1], lags[1:]))
    whitening = toeplitz(np.pad(a, (0, 1000 - len(a))), np.eye(1000)[0])
    precision = whitening.conj().T @ whitening / (a @ lags.conj()).real
    covariance = np.linalg.inv(precision[np.ix_(sites, sites)] + np.diag(1 / variances))
    wanted = y[sites] - covariance @ (precision @ y[:1000])[sites]
    assert work.samples[0, sites] + 1j * work.samples[1, sites] == pytest.approx(wanted, abs=1e-3)
    assert variance * work.inverse[:70, 0] == pytest.approx(np.diag(covariance), rel=1e-3)
