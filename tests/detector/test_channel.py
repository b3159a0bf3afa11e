"""A 20 kHz signal at +300 kHz in 2.4 MS/s."""

import numpy as np
import pytest
from support import signals
from support.signals import add, noise, tally

import streamdet
from streamdet.dsp.resample import low_pass, resample

RATE, SPACING, COUNT = 2.4e6, 30_000, 150
TRUTH = 10_000 + SPACING * np.arange(COUNT) + 7 * np.arange(COUNT)
CHANNEL = {"rate_hz": RATE, "offset_hz": 3e5, "bandwidth_hz": 2e4}
# Alone, the signal is recorded at 40 kS/s, where the same noise density has 60 times less power.
FACTOR = 60


def shifted(samples, hertz):
    return samples * np.exp(2j * np.pi * hertz / RATE * np.arange(len(samples)))


def narrow_template(envelope):
    rng = np.random.default_rng(1)
    if not envelope:
        return signals.oversampled(rng, 128, 3)
    return np.convolve(signals.manchester(rng, 192, 6), low_pass(0.1, 0.25), "same")


def wide_stream(template, snr_db, background="gaussian"):
    rng = np.random.default_rng(2)
    bursts = np.zeros(SPACING * (COUNT + 1), complex)
    for at in TRUTH:
        add(bursts, at, template, snr_db - 10 * np.log10(FACTOR), rng.uniform(0, 7))
    return shifted(bursts, 3e5) + noise(rng, len(bursts), background)


def found_alone(template, snr_db, envelope):
    rng = np.random.default_rng(3)
    truth = 500 * np.arange(1, 1000)
    stream = noise(rng, 500_500)
    for at in truth:
        add(stream, at, template, snr_db, rng.uniform(0, 7))
    events = streamdet.detect(stream, template, rate_hz=RATE / FACTOR, envelope=envelope)
    return tally(events, truth, 2)[0] / len(truth)


@pytest.mark.parametrize("trouble", ["none", "neighbour", "impulses"])
@pytest.mark.parametrize(("envelope", "snr_db"), [(False, -7.5), (True, -0.5)])
def test_within_a_decibel_of_the_signal_alone(envelope, snr_db, trouble):
    narrow = narrow_template(envelope)
    template = resample(narrow, FACTOR)
    if trouble == "impulses":  # they destroy a tenth of the samples, which costs anyone 0.5 dB
        stream = wide_stream(template, snr_db + 1.5, "class-a")
    else:
        stream = wide_stream(template, snr_db + 1)
    if trouble == "neighbour":
        rng = np.random.default_rng(4)
        for at in TRUTH:
            other = shifted(resample(signals.oversampled(rng, 200, 3), FACTOR), 4e5)
            add(stream, at - 3000, other, snr_db + 41 - 10 * np.log10(FACTOR))
    alone = found_alone(narrow, snr_db, envelope)
    assert 0.2 < alone < 0.9
    events = streamdet.detect(stream, template, envelope=envelope, **CHANNEL)
    found, extra = tally(events, TRUTH, 2 * FACTOR)
    assert found / COUNT >= alone
    assert extra == 0


def test_estimates_refer_to_the_source():
    template = resample(narrow_template(False), FACTOR)
    stream = noise(np.random.default_rng(5), 200_000)
    add(stream, 54_321, shifted(template, 300_900), 20, 1.0)
    (found,) = streamdet.detect(stream, template, max_offset_hz=2e3, **CHANNEL)
    assert found.sample + found.fraction == pytest.approx(54_321, abs=1)
    assert found.offset_hz == pytest.approx(300_900, abs=3)
    assert found.amplitude == pytest.approx(10, rel=0.03)
    expected = 1.0 + 2 * np.pi * 300_900 / RATE * (found.sample - 54_321)
    assert np.angle(np.exp(1j * (found.phase_rad - expected))) == pytest.approx(0, abs=0.05)
    assert found.length == len(template)


def test_a_band_of_a_real_stream():
    template = resample(narrow_template(False), FACTOR)
    stream = noise(np.random.default_rng(6), 200_000, is_complex=False)
    add(stream, 54_321, shifted(template, 3e5).real, 0)
    assert tally(streamdet.detect(stream, template, **CHANNEL), [54_321], 10) == (1, 0)
