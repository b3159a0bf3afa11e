"""A burst is found however strong it is, and in whatever units the stream comes."""

import numpy as np
import pytest
from support import signals
from support.frames import Transmitter, on_air
from support.signals import add, noise, tally, unit

import streamdet

RATE_HZ, EACH = 1e6, 10
LEVELS_DB = np.array([24, 28, 32, 36, 42, 50, 60, 80, 100, 120, 140])  # of the template's energy
PULSE = np.exp(-(np.linspace(-5, 5, 41) ** 2))

TEMPLATES = {
    "short": lambda rng: signals.qpsk(rng, 16),
    "noise-like": lambda rng: noise(rng, 90).astype(complex),
    "oversampled": lambda rng: signals.oversampled(rng, 320, 8),
    "ofdm": lambda rng: signals.ofdm(rng, 160),
    "on-off": lambda rng: signals.manchester(rng, 256, 8),
    "fsk": lambda rng: Transmitter(rng, "fsk 1", 32, 16).template,
    "chirp": lambda _: np.exp(0.3j * (np.arange(512) - 256) ** 2 / 512),
    "pulse": lambda _: PULSE,
}
NARROW = ["oversampled", "on-off", "fsk", "chirp", "pulse"]
BAND = {"bandwidth_hz": 4e5}
# The noise, the options, and the templates that they suit.
SETTINGS = {
    "gaussian": ("gaussian", {}, TEMPLATES),
    "class-a": ("class-a", {}, [kind for kind in TEMPLATES if kind != "pulse"]),
    "alpha-stable": ("alpha-stable", {}, TEMPLATES),
    "search": ("gaussian", {"max_offset_hz": 5e3}, TEMPLATES),
    "tone": ("gaussian", {}, [kind for kind in TEMPLATES if kind != "pulse"]),
    "array": ("gaussian", {}, TEMPLATES),
    "band": ("class-a", BAND, NARROW),
    "real": ("mixture", {}, ["on-off", "pulse"]),
    "envelope": ("gaussian", {"envelope": True}, ["on-off", "pulse", "ofdm"]),
    "envelope of a band": ("gaussian", BAND | {"envelope": True}, ["on-off", "pulse"]),
}


@pytest.mark.parametrize(
    ("setting", "kind"), [(name, kind) for name in SETTINGS for kind in SETTINGS[name][2]]
)
def test_pd_never_falls_as_a_burst_gets_stronger(setting, kind):
    background, options, _ = SETTINGS[setting]
    rng = np.random.default_rng(1)
    template = unit(TEMPLATES[kind](rng))
    gains = np.repeat(np.sqrt(10 ** (LEVELS_DB / 10) / len(template)), EACH)
    turns = np.exp(2j * np.pi * rng.random(len(gains)) * (setting != "real"))
    bursts = np.outer(gains * turns, template)
    stream, truth = on_air(rng, bursts, 2000, background, setting != "real")
    if setting == "tone":
        stream += 30 * np.exp(0.9j * np.arange(len(stream)))
    if setting == "array":
        mixer = np.linalg.qr(noise(rng, (3, 3)))[0]
        stream = np.c_[stream, noise(rng, (len(stream), 2))] @ mixer
    events = streamdet.detect(stream, template, rate_hz=RATE_HZ, **options)
    found = np.array([tally(events, starts, 8)[0] for starts in truth.reshape(-1, EACH)])
    # Under 42 dB, an impulse on one of a short burst's few large samples can take it by chance.
    assert (found >= np.maximum.accumulate(found) - 2).all(), found
    assert (found[LEVELS_DB > 42] == EACH).all(), found
    assert len(events) <= found.sum() + 1


@pytest.mark.parametrize("kind", TEMPLATES)
def test_bursts_with_no_noise_at_all(kind):
    rng = np.random.default_rng(2)
    template, truth = TEMPLATES[kind](rng), 1000 + 7919 * np.arange(12)
    stream = np.zeros(truth[-1] + 5000, np.complex64)
    for at in truth:
        add(stream, at, template, 0, rng.uniform(0, 7))
    assert [event.sample for event in streamdet.detect(stream, template)] == list(truth)


@pytest.mark.parametrize("scale", [1e-30, 1e-19, 1e-9, 1e12])
def test_the_streams_unit_changes_only_the_amplitude(scale):
    rng = np.random.default_rng(3)
    sender = Transmitter(rng, "gmsk", 40, 6)
    stream, truth = on_air(rng, [sender.packet() * g for g in sender.gain(LEVELS_DB[:8])], 5000)
    usual, scaled = (streamdet.detect(stream * np.float32(k), sender.template) for k in (1, scale))
    assert tally(usual, truth, sender.tolerance) == (len(truth), 0)
    assert [event.sample for event in scaled] == [event.sample for event in usual]
    for one, other in zip(usual, scaled, strict=True):
        assert other.amplitude == pytest.approx(one.amplitude * scale, rel=0.01, abs=0)
        assert other.score == pytest.approx(one.score, rel=0.05)


@pytest.mark.parametrize("energy_db", [22, 26, 30])
def test_the_papers_pulse_in_its_noise_mixture(energy_db):
    rng = np.random.default_rng(4)
    pulse = PULSE * 10 ** (energy_db / 20) / np.linalg.norm(PULSE)
    stream, truth = on_air(rng, [pulse] * 300, 700, "mixture", is_complex=False)
    found, extra = tally(streamdet.detect(stream, PULSE, pfa=1e-5), truth, 3)
    assert found >= 270 and extra <= 10  # 3 are asked for


@pytest.mark.parametrize("baseline", [-2.0, 0.0, 5.0])
def test_a_template_that_was_cut_with_its_baseline(baseline):
    """The stream's own baseline need not be the template's."""
    rng = np.random.default_rng(5)
    time = np.arange(150)
    beat = 3 * np.exp(-(((time - 50) / 3) ** 2)) + 0.6 * np.exp(-(((time - 110) / 12) ** 2))
    stream, truth = on_air(rng, [20 * beat] * 200, 100, is_complex=False)
    events = streamdet.detect(stream / 20 + baseline, beat - 2)
    assert tally(events, truth) == (len(truth), 0)
    assert min(event.match for event in events) > 0.95


@pytest.mark.parametrize(
    ("kind", "setting", "levels_db"),
    [
        ("ofdm", "class-a", [24, 26, 28]),
        ("on-off", "real", [32, 34, 36, 38]),
        ("on-off", "envelope", [30, 32, 34, 36]),
    ],
)
def test_impulses_open_no_gap_between_weak_bursts_and_strong(kind, setting, levels_db):
    """At these levels g has begun to cut the burst itself, which is not yet far over the noise."""
    rng = np.random.default_rng(6)
    template = unit(TEMPLATES[kind](rng))
    for level_db in levels_db:
        burst = template * np.sqrt(10 ** (level_db / 10) / len(template))
        stream, truth = on_air(rng, [burst] * 100, 1200, "class-a", setting != "real")
        events = streamdet.detect(stream, template, rate_hz=RATE_HZ, **SETTINGS[setting][1])
        assert tally(events, truth, 4)[0] >= 95, level_db
