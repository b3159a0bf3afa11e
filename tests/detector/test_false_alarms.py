"""Noise alone gives detections at the asked rate.

Most tests expect 100 or more. Counts are Poisson, so a detector that is true to its rate leaves the
range of 0.5 to 2 times that less than once in ten million runs, and one at 3 times it never passes.
"""

from functools import cache

import numpy as np
import pytest
from support import signals
from support.backgrounds import BACKGROUNDS
from support.signals import bpsk, noise, qpsk

import streamdet

COUNT, PFA = 4_000_000, 2.5e-5
TEMPLATES = {
    "qpsk": qpsk(np.random.default_rng(1), 128),
    "oversampled": signals.oversampled(np.random.default_rng(2), 320),
    "on-off": signals.manchester(np.random.default_rng(3), 320),
    "bpsk": bpsk(np.random.default_rng(4), 128),
}
SEARCH = {"rate_hz": 1e6, "max_offset_hz": 2e4}


@cache
def model(name):
    return streamdet.design(TEMPLATES[name], name=name)


def over_asked(stream, models, **options):
    return len(streamdet.detect(stream, models, pfa=PFA, **options)) / (PFA * len(stream))


@pytest.fixture(scope="module")
def white():
    return noise(np.random.default_rng(5), COUNT)


@pytest.mark.parametrize("is_complex", [True, False])
@pytest.mark.parametrize("background", BACKGROUNDS)
def test_every_background_gives_about_the_rate(background, is_complex):
    stream = BACKGROUNDS[background](np.random.default_rng(6), COUNT, is_complex=is_complex)
    names = ["qpsk", "oversampled", "on-off"] if is_complex else ["bpsk", "on-off"]
    ratios = {name: over_asked(stream, model(name)) for name in names}
    if is_complex:
        ratios["search"] = over_asked(stream, model("qpsk"), **SEARCH)
        ratios["envelope"] = over_asked(stream, model("on-off"), envelope=True)
    assert max(ratios.values()) <= 2, ratios
    if background == "tone and DC":
        # The two beat, and a sinusoid that rules the envelope has no tail to cross a threshold.
        ratios.pop("envelope", None)
    # An on-off template's carrier counts for less where the noise is unsteady.
    assert all(ratio >= (0.2 if name == "on-off" else 0.5) for name, ratio in ratios.items()), (
        ratios
    )


def test_the_envelope_under_a_tone_gives_the_rate(white):
    stream = white + (30 * np.exp(0.31j * np.arange(COUNT))).astype(np.complex64)
    assert 0.5 <= over_asked(stream, model("on-off"), envelope=True) <= 2


def test_ringing_impulses_seldom_pass_for_a_short_iq_template():
    """Far out in the tail, where one ringing impulse can look like a short burst."""
    rng, pfa = np.random.default_rng(8), 1e-7
    stream = BACKGROUNDS["ringing impulses"](rng, COUNT)
    templates = [qpsk(rng, length) for length in [13, 16] * 25]
    alarms = sum(len(streamdet.detect(stream, each, pfa=pfa)) for each in templates)
    assert alarms <= 2 * pfa * COUNT * len(templates)


@pytest.mark.parametrize("gain", [1e-6, 1, 1e6])
@pytest.mark.parametrize("case", ["complex", "real", "search"])
def test_white_noise_gives_the_rate_at_any_gain(white, case, gain):
    stream = (white.real if case == "real" else white) * np.float32(gain)
    options = SEARCH if case == "search" else {}
    assert 0.5 <= over_asked(stream, model("bpsk"), **options) <= 2


@pytest.mark.parametrize("options", [{}, SEARCH])
@pytest.mark.parametrize("name", ["qpsk", "oversampled", "on-off", "all"])
def test_the_rate_covers_all_templates_and_frequencies(white, name, options):
    models = [model(each) for each in TEMPLATES] if name == "all" else model(name)
    assert 0.5 <= over_asked(white, models, **options) <= 2


@pytest.mark.parametrize("polarity", ["positive", "negative"])
def test_one_polarity_gets_the_whole_rate(white, polarity):
    assert 0.5 <= over_asked(white.real, model("bpsk"), polarity=polarity) <= 2


def test_a_rate_in_time_is_a_rate_per_sample(white):
    detector = streamdet.Detector(model("qpsk"), rate_hz=2e5, false_alarms="300/minute")
    assert detector.false_alarms_per_hour == pytest.approx(18_000)
    assert 50 <= len(detector.process(white) + detector.flush()) <= 200


@pytest.mark.parametrize("length", [500, 4000])
@pytest.mark.parametrize("background", ["gaussian", "class-a", "tone and DC"])
def test_a_thousand_cold_starts_give_no_excess(background, length):
    positions = 1000 * (length - len(TEMPLATES["qpsk"]) + 1)
    detector = streamdet.Detector(model("qpsk"), pfa=100 / positions)
    stream = BACKGROUNDS[background](np.random.default_rng(7), 1000 * length)
    alarms = 0
    for piece in np.split(stream, 1000):
        detector.reset()
        alarms += len(detector.process(piece) + detector.flush())
    assert 30 <= alarms <= 140  # 100 are expected, with a standard deviation of 10
