"""The paper's recipe streams through the same detector as every other design."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from support.signals import add, tally

import streamdet
from streamdet.compiled.jit import kernel
from streamdet.compiled.vector import to_planes
from streamdet.dsp.shaping import look_up
from streamdet.evaluation.paper import PULSE, noise_at
from streamdet.stream import InputError


def scene(name, snr_db, count, **design):
    noise = noise_at(name, snr_db)
    model = streamdet.design(PULSE, preset="paper", noise=noise, **design)
    stream = noise.sample(np.random.default_rng(1), count, is_complex=False)
    truth = np.arange(0, count - len(PULSE), 4099)
    for at in truth:
        add(stream, at, PULSE)
    return model, stream, truth


@kernel
def through_table(x, size, table, low, spacing):
    look_up(x, size, table, low, spacing, x)


def statistic(model, samples):
    """β'Kα for each window, by the detector's own table of g."""
    table, low, spacing, scale = streamdet.Detector(model).plan.table
    planes = to_planes(samples)
    through_table(planes, len(samples), table, low, spacing)
    shaped = planes[0, : len(samples)] * scale + model.paper.null_mean
    return np.correlate(shaped, model.alpha, "valid")


@pytest.mark.parametrize("design", [{}, {"alternate": True}, {"kernel_variance": 0.5}])
@pytest.mark.parametrize("name", ["gaussian", "mixture"])
def test_the_streamed_statistic_is_the_literal_one(name, design):
    model, stream, _ = scene(name, 5, 5000, **design)
    stream[[700, 2100]] = 1e4, -1e4
    windows, paper = sliding_window_view(stream, len(PULSE)), model.paper
    gram = np.exp(-((PULSE[:, None] - windows[:, None, :]) ** 2) / (2 * paper.kernel_variance))
    literal = paper.beta @ gram @ model.alpha
    assert statistic(model, stream) == pytest.approx(literal, abs=1e-4 * literal.std())


@pytest.mark.parametrize("name", ["gaussian", "mixture"])
def test_the_preset_detects(name):
    """At this level a plain threshold on the statistic finds nearly every pulse."""
    model, stream, truth = scene(name, 20, 1_000_000)
    found, extra = tally(streamdet.detect(stream, model, pfa=1e-4), truth, 4)
    assert found >= 0.9 * len(truth)
    assert extra <= 200  # twice the asked rate


def test_the_preset_refuses_iq():
    with pytest.raises(InputError, match="real samples"):
        streamdet.detect(np.ones(100, complex), streamdet.design(PULSE, preset="paper"))
