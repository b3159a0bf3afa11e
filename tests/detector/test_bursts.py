"""Each burst is found once, whatever its level and whatever surrounds it."""

import numpy as np
import pytest
from support import signals
from support.signals import add, noise, qpsk, tally

import streamdet

KINDS = [signals.qpsk, signals.oversampled, signals.ofdm, signals.manchester]


@pytest.mark.parametrize("background", ["gaussian", "class-a"])
@pytest.mark.parametrize("kind", KINDS)
def test_mixed_levels_with_payloads(kind, background):
    rng = np.random.default_rng(1)
    template = kind(rng, 320)
    truth = np.cumsum(rng.integers(1700, 5000, 400))
    stream = noise(rng, truth[-1] + 3000, background)
    for at in truth:
        burst = np.r_[template, kind(rng, 1000)]
        add(stream, at, burst, rng.uniform(3, 60), rng.uniform(0, 7))
    found, extra = tally(streamdet.detect(stream, template, rate_hz=1e6), truth)
    assert found >= 396
    assert extra <= 4


@pytest.mark.parametrize("length", [8, 9, 31, 83, 671, 5003, 100_000])
@pytest.mark.parametrize("is_complex", [True, False])
def test_any_length_at_the_first_and_last_sample(length, is_complex):
    rng = np.random.default_rng(length)
    template = (qpsk if is_complex else signals.bpsk)(rng, length)
    stream = noise(rng, 3 * length + 7001, is_complex=is_complex)
    truth = [0, length + 3000, len(stream) - length]
    for at in truth:
        add(stream, at, template, 30 if length < 83 else 10)
    assert [d.sample for d in streamdet.detect(stream, template)] == truth


@pytest.mark.parametrize("count", [0, 127, 128, 129, 500])
def test_streams_shorter_than_a_block(count):
    template = qpsk(np.random.default_rng(2), 128)
    stream = np.r_[template, np.zeros(400)][:count]
    assert [d.sample for d in streamdet.detect(stream, template)] == ([0] if count >= 128 else [])


@pytest.mark.parametrize("snr_db", [-3, 10, 40])
def test_bursts_back_to_back(snr_db):
    rng = np.random.default_rng(3)
    template = qpsk(rng, 255)
    stream = noise(rng, 40_000)
    truth = 5000 + 255 * np.arange(100)
    for at in truth:
        add(stream, at, template, snr_db)
    assert tally(streamdet.detect(stream, template), truth, 0) == (100, 0)


PULSED = {
    "pulse": np.exp(-(np.linspace(-5, 5, 41) ** 2)),
    "pulse train": np.kron([1, 1, -1, -1, 1, -1, 1, -1, 1], np.r_[0.5, 1, 0.5, np.zeros(10)]),
    "on-off": signals.manchester(np.random.default_rng(4), 64, 2),
    "tone": np.ones(100),
}


@pytest.mark.parametrize("is_complex", [True, False])
@pytest.mark.parametrize("name", PULSED)
def test_pulsed_signals_at_every_level(name, is_complex):
    rng = np.random.default_rng(5)
    template = PULSED[name] / np.linalg.norm(PULSED[name])
    # dB of energy over the noise. A matched filter that knows the noise needs about 17. A bare tone
    # needs more here, as one block holds few independent outputs to measure that noise by.
    levels = np.arange(30 if name == "tone" else 22, 80)
    truth = 3000 + 6000 * np.arange(len(levels))
    stream = noise(rng, truth[-1] + 3000, is_complex=is_complex)
    for at, level in zip(truth, levels, strict=True):
        add(stream, at, template, level)
    assert tally(streamdet.detect(stream, template), truth, 3) == (len(truth), 0)


@pytest.mark.parametrize("damage", [1e12, 3e38, np.nan, np.inf, 0.0])
@pytest.mark.parametrize("run", [1, 5000])
def test_damage_raises_no_event_and_hides_no_burst(damage, run):
    rng = np.random.default_rng(6)
    template = qpsk(rng, 128)
    stream = noise(rng, 400_000) + np.complex64(3)
    places = 20_000 + 17_011 * np.arange(20)
    for at in places:
        stream[at : at + run] = damage
        add(stream, at + run + (200 if run == 1 else 2000), template, 0)
    detector = streamdet.Detector(streamdet.design(template))
    found = detector.process(stream) + detector.flush()
    assert tally(found, places + run + (200 if run == 1 else 2000), 0) == (20, 0)
    assert detector.nonfinite == (0 if np.isfinite(damage) else 20 * run)


def test_a_tone_dc_and_colour_cost_little():
    rng = np.random.default_rng(7)
    template, time = qpsk(rng, 128), np.arange(600_000)
    stream = noise(rng, len(time)) + 30 * np.exp(0.4j * time) + 50 * (1 + time / len(time))
    stream += 10 * np.convolve(noise(rng, len(time)), np.hanning(40) / 4, "same")
    truth = 500 + 3000 * np.arange(199)
    for at in truth:
        add(stream, at, template, -3, rng.uniform(0, 7))
    found, extra = tally(streamdet.detect(stream, template), truth)
    assert found >= 195
    assert extra == 0


def test_weak_bursts_between_payloads_that_pull_the_median():
    rng = np.random.default_rng(8)
    template = np.repeat(qpsk(rng, 80), 4)
    truth = np.cumsum(rng.integers(1400, 1700, 400))
    stream = noise(rng, truth[-1] + 3000) + np.complex64(2)
    for number, at in enumerate(truth):
        burst = np.r_[template, np.repeat(qpsk(rng, 250), 4)]
        add(stream, at, burst, 50 if number % 2 else 6, rng.uniform(0, 7))
    found, extra = tally(streamdet.detect(stream, template, rate_hz=1e6), truth)
    assert found >= 396
    assert extra == 0


def test_on_off_payloads_seldom_raise_events_off_centre():
    rng = np.random.default_rng(9)
    template = signals.manchester(rng, 320)
    truth = np.cumsum(rng.integers(1700, 5000, 1000))
    stream, carrier = noise(rng, truth[-1] + 3000), np.exp(0.1j * np.pi * np.arange(1320))
    for at in truth:
        burst = np.r_[template, signals.manchester(rng, 1000)] * carrier
        add(stream, at, burst, rng.uniform(3, 60), rng.uniform(0, 7))
    found, extra = tally(streamdet.detect(stream, template, rate_hz=1e6, offset_hz=5e4), truth)
    assert found >= 990
    assert extra <= 5


def test_a_louder_burst_in_the_block_hides_no_weak_one_of_a_smooth_template():
    rng = np.random.default_rng(1)
    template = signals.oversampled(rng, 1000, 16)
    starts = 14_208 * np.arange(1, 101) + 100
    stream = noise(rng, starts[-1] + 14_208)
    for at in starts:
        add(stream, at, template, -12)
        add(stream, at + 2400, template, 3)
    found = streamdet.detect(stream, template, pfa=1e-9)
    assert tally(found, starts, 8)[0] >= 90
