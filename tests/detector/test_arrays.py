"""Detection on an array with default settings: bursts at −6 dB, jammers at +30 dB."""

import json

import numpy as np
import pytest
from scipy.signal import lfilter
from support import arrays
from support.arrays import GEOMETRIES, IMPULSES, JAMMERS, RATE_HZ, TEMPLATE, scene
from support.shared import shared_path

from streamdet import Blue, design, detect
from streamdet.kfda.noise import gaussian

MODEL = design(TEMPLATE)


def hits(samples, models=MODEL, **options):
    return detect(samples, models, rate_hz=RATE_HZ, **options)


@pytest.mark.parametrize("jammer", JAMMERS)
@pytest.mark.parametrize("impulse", IMPULSES)
def test_bursts_from_any_direction_are_found_the_first_too(jammer, impulse):
    geometry = list(GEOMETRIES)[(JAMMERS.index(jammer) + IMPULSES.index(impulse)) % 3]
    made = scene(jammer=jammer, impulse=impulse, geometry=geometry, degrees=(10, -10, -70))
    found = hits(made.samples)
    assert made.score(found) in [(38, 0), (39, 0), (40, 0)]
    assert found[0].sample == 0


@pytest.mark.parametrize("jammer", ["none", "gaussian"])
@pytest.mark.parametrize("impulse", IMPULSES)
def test_coloured_noise_and_ringing_impulses_are_whitened(jammer, impulse):
    made = scene(jammer=jammer, impulse=impulse)
    samples = made.signal + lfilter([1], [1, -0.9], made.samples - made.signal, axis=0)
    assert made.score(hits(samples)) in [(39, 0), (40, 0)]
    assert len(hits(samples - made.signal, pfa=2e-4)) <= 48  # twice what is asked for


def test_more_tones_than_antennas_are_notched():
    made = scene(jammer="none")
    turns = np.exp(1j * np.outer(np.arange(len(made.samples)), 0.3 + 0.9 * np.arange(6)))
    found, extra = made.score(
        hits(made.samples + 31.6 * turns @ arrays.steering(range(-70, 80, 27)))
    )
    assert found >= 37 and extra == 0


def test_a_coloured_jammer_from_one_direction_costs_the_other_channels_no_band():
    made, rng = scene(jammer="none"), np.random.default_rng(1)
    jammer = lfilter(np.ones(4), [1], 31.6 * gaussian(rng, (len(made.samples), 1), True), axis=0)
    assert made.score(hits(made.samples + jammer * arrays.steering(40))) == (40, 0)


def test_no_single_antenna_survives():
    assert not hits(scene().samples[:, 0])


def test_carrier_offset_and_several_templates():
    templates = [TEMPLATE, arrays.qpsk(np.random.default_rng(0), 200)]
    made = scene(templates=templates, offset_hz=9000, impulse="common")
    found = hits(made.samples, templates, max_offset_hz=10_000)
    assert made.score(found) == (40, 0)
    assert [hit.length for hit in found] == [128, 200] * 20
    assert np.median([hit.offset_hz for hit in found]) == pytest.approx(9000, abs=200)


@pytest.mark.parametrize(
    ("jammer", "snr_db", "error"), [("none", 10, 0.05), ("gaussian", -6, 0.3), ("tone", 40, 0.05)]
)
def test_events_carry_each_antennas_gain(jammer, snr_db, error):
    """A weak burst's gain along the jammer's own direction cannot be known: 0.2 of it here."""
    made = scene(jammer=jammer, snr_db=snr_db)
    gains = np.array([hit.gains for hit in hits(made.samples)]) @ [1, 1j]
    errors = np.linalg.norm(gains - made.gains, axis=1) / np.linalg.norm(made.gains, axis=1)
    assert np.median(errors) < error


@pytest.mark.parametrize("jammer", ["none", *JAMMERS])
def test_false_alarms_keep_to_the_asked_rate(jammer):
    """60 are asked for, so twice that is seven standard deviations away."""
    rng, count = np.random.default_rng(0), 300_000
    samples = gaussian(rng, (count, 5), True) + arrays.jamming(rng, count, jammer)
    if jammer != "none":
        samples += arrays.impulses(rng, count, "common")
    assert (25 if jammer == "none" else 0) <= len(hits(samples, pfa=2e-4)) <= 120


def test_impulses_between_a_jammers_pulses_leave_the_tail_of_the_scores_alone():
    """Two are expected; more than eight has a chance of 0.02%."""
    rng, count = np.random.default_rng(5), 1_000_000
    samples = gaussian(rng, (count, 5), True) + arrays.jamming(rng, count, "short pulses")
    samples += arrays.impulses(rng, count, "per antenna")
    assert len(hits(samples, pfa=2e-6)) <= 8


@pytest.mark.parametrize("fault", ["dead", "nan", "duplicate", "gains", "dc", "80 dB"])
def test_a_faulty_front_end_loses_no_burst(fault):
    made = scene(impulse="common")
    samples = made.samples.astype(complex)
    if fault == "gains":
        samples *= [1, 100, 0.01, 1, 10]
    elif fault == "dc":
        samples += [30, 100j, -50, 1, 10]
    elif fault == "80 dB":
        samples += 316 * arrays.jamming(np.random.default_rng(9), len(samples), "gaussian")
    else:
        samples[:, 0] = {"dead": 0, "nan": np.nan, "duplicate": samples[:, 3]}[fault]
    assert made.score(hits(samples)) == (40, 0)


def test_blues_rank_deficient_output_keeps_the_false_alarm_rate():
    samples = scene(bursts=100, snr_db=-99).samples
    denoised = arrays.run(Blue(basis=arrays.steering(10)), samples)
    assert 25 <= len(hits(denoised, pfa=2e-4)) <= 120


@pytest.mark.parametrize("tone", [False, True])
@pytest.mark.parametrize("through_blue", [False, True])
def test_both_users_of_a_real_array_are_found_under_a_jammer(tone, through_blue):
    folder = shared_path("captures/array8-lts")
    case, template = (
        json.loads((folder / "case.json").read_text()),
        np.load(folder / "template.npy"),
    )
    parts = np.fromfile(folder / case["file"], "<i2").astype(np.float32)
    samples, rng = parts.view(np.complex64).reshape(-1, 8), np.random.default_rng(0)
    jammer = (
        np.exp(0.7j * np.arange(len(samples))) if tone else gaussian(rng, (len(samples),), True)
    )
    # 30 dB over the users, and so about 60 dB over the noise.
    level = 31.6 * np.sqrt(np.mean(np.abs(samples[80:390]) ** 2))
    samples = samples + level * np.outer(jammer, np.exp(2j * np.pi * rng.random(8)))
    if through_blue:
        samples = arrays.run(Blue(template=template), samples)
    found = [hit.sample for hit in detect(samples, template, rate_hz=case["sample_rate"])]
    assert found == pytest.approx(case["truth"], abs=case["tolerance_samples"])
