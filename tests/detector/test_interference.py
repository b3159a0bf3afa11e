"""Tones that come, go and drift, and impulses in any band, hide no burst and pass for none."""

import numpy as np
import pytest
from scipy.signal import lfilter
from support import signals
from support.cheap import SYNC, keyed
from support.frames import on_air
from support.signals import add, noise, tally

import streamdet

RATE_HZ, COUNT = 1e6, 100


def bursts_at_0_db():
    rng = np.random.default_rng(1)
    template = signals.qpsk(rng, 128)
    stream, truth = on_air(rng, [template] * COUNT, 2500)
    return template, stream, truth, np.arange(len(stream))


@pytest.mark.parametrize("tone_db", [10, 30, 50])
@pytest.mark.parametrize(
    ("on", "period"), [(500, 1000), (900, 3100), (3500, 7000), (1000, 20_000), (50_000, 100_000)]
)
def test_a_keyed_tone(on, period, tone_db):
    template, stream, truth, time = bursts_at_0_db()
    stream += 10 ** (tone_db / 20) * np.exp(-1.9j * time) * (time % period < on)
    found, extra = tally(streamdet.detect(stream, template, rate_hz=RATE_HZ), truth)
    # The strongest tone's keying clicks are wideband, and bury the bursts that they fall on.
    assert found >= (80 if tone_db == 50 else 95) and extra == 0


@pytest.mark.parametrize("sweep", [3e-8, -4e-7])
def test_a_drifting_tone(sweep):
    template, stream, truth, time = bursts_at_0_db()
    stream += 30 * np.exp(1j * (2.1 + sweep * time) * time)
    found, extra = tally(streamdet.detect(stream, template, rate_hz=RATE_HZ), truth)
    assert found >= 95 and extra == 0


@pytest.mark.parametrize("bandwidth_hz", [None, 6e4, 1.2e5, 3e5, 7e5, 1e6])
@pytest.mark.parametrize("background", ["class-a", "ringing impulses"])
def test_impulses_are_met_whatever_the_bandwidth(background, bandwidth_hz):
    """The bursts have 21 dB of energy, and the impulses take 12 dB or more from a linear filter."""
    rng = np.random.default_rng(2)
    template = signals.oversampled(rng, 960, 24)
    stream, truth = on_air(rng, [0.35 * template] * 30, 4000, background)
    events = streamdet.detect(stream, template, rate_hz=RATE_HZ, bandwidth_hz=bandwidth_hz)
    assert tally(events, truth, 8) == (len(truth), 0)


@pytest.mark.parametrize("channels", [4, 17])
def test_no_template_hits_on_anothers_bursts_in_an_array(channels):
    rng = np.random.default_rng(3)
    templates = [signals.bpsk(rng, length) for length in (128, 128, 2000)]
    truth = [(3000 + 9001 * k, k % 3) for k in range(24)]
    stream = noise(rng, (truth[-1][0] + 6000, channels))
    for at, number in truth:
        direction = np.exp(2j * np.pi * rng.random(channels))
        signals.add(stream, at, np.outer(templates[number], direction), 20)
    events = streamdet.detect(stream, templates, rate_hz=RATE_HZ)
    assert [(event.sample, int(event.template[-1])) for event in events] == truth


@pytest.mark.parametrize("is_complex", [True, False])
@pytest.mark.parametrize("interference", ["tone", "colour"])
def test_impulses_are_repaired_before_the_whitener_can_smear_them(interference, is_complex):
    """Without the repair, these bursts need 5 to 9 dB more."""
    rng = np.random.default_rng(4)
    template = signals.qpsk(rng, 128) if is_complex else signals.bpsk(rng, 256)
    stream, truth = on_air(rng, [0.8 * template] * 50, 2500, "gaussian", is_complex)
    count = len(stream)
    if interference == "tone":
        tone = 10 * np.exp(0.3j * np.arange(count))
        stream += tone if is_complex else tone.real
    else:
        stream += lfilter([0.5], [1, -0.99], noise(rng, count, is_complex=is_complex))
    stream += 100 * noise(rng, count, is_complex=is_complex) * (rng.random(count) < 0.01)
    found, extra = tally(streamdet.detect(stream, template, rate_hz=RATE_HZ), truth)
    assert found >= 47 and extra == 0


@pytest.mark.parametrize("spacing", [1, 37])
def test_a_template_that_looks_like_impulses_is_not_repaired_away(spacing):
    rng = np.random.default_rng(5)
    template = np.zeros(40 * spacing, complex)
    places = np.sort(rng.choice(len(template), 3 if spacing == 1 else 40, replace=False))
    template[places] = signals.qpsk(rng, len(places))
    stream, truth = on_air(rng, [20 * template] * 30, 5000)
    stream += 10 * np.exp(0.3j * np.arange(len(stream)))
    assert tally(streamdet.detect(stream, template, rate_hz=RATE_HZ), truth)[0] >= 28


def test_a_strong_tone_is_not_taken_for_dc():
    """At 0.1 radians a sample, every 64th sample has nearly the same phase."""
    rng, places = np.random.default_rng(20), 2500 + 5003 * np.arange(60)
    template = signals.oversampled(rng, 1024, 8)
    stream = noise(rng, 305_000) + 30 * np.exp(0.1j * np.arange(305_000))
    for at in places:
        add(stream, at, template * np.exp(0.1j * np.pi * np.arange(1024)), -12)
    found = streamdet.detect(stream, template, rate_hz=1e6, offset_hz=5e4, max_offset_hz=8e3)
    count, extra = tally(found, places, 4)
    assert count >= 58 and not extra


def test_a_bare_tone_in_silence_is_found():
    template, stream = np.exp(0.1j * np.arange(4096)), np.zeros(200_000, np.complex64)
    places = 16_419 + 30_116 * np.arange(6)
    for at in places:
        add(stream, at, template)
    assert tally(streamdet.detect(stream, template, rate_hz=48e3), places, 2) == (6, 0)


def test_a_tone_on_an_oversampled_bursts_carrier_does_not_shift_it_by_a_symbol():
    """The whitener leaves only the symbols' edges, whose peak is two samples wide."""
    rng, template = np.random.default_rng(1), 2 * keyed(SYNC, 50) - 1
    stream, truth = on_air(rng, [0.4 * template] * 40, 4 * len(template))
    stream = (stream + 3) * np.exp(0.26j * np.pi * np.arange(len(stream)))
    found = streamdet.detect(stream, template, rate_hz=RATE_HZ, offset_hz=130e3)
    assert tally(found, truth, 25) == (len(truth), 0)


def test_a_tone_in_the_gaps_of_strong_on_off_packets_is_not_taken_for_their_payload():
    rng, template = np.random.default_rng(1), keyed(SYNC, 26).real
    packets = [20 * keyed(np.r_[SYNC, rng.integers(0, 2, 100)], 26) for _ in range(40)]
    stream, truth = on_air(rng, packets, 3 * len(template) // 2)
    carrier = np.exp(0.2j * np.pi * np.arange(len(stream)))
    audio = 2**0.5 * ((stream + 0.5) * carrier).real
    found = streamdet.detect(audio, template * carrier[: len(template)].real, rate_hz=RATE_HZ)
    assert tally(found, truth, 13) == (len(truth), 0)
