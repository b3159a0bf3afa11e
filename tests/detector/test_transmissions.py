"""A sync word is found once, weak or strong, whatever its transmission carries around it."""

import numpy as np
import pytest
from numba import njit
from support.frames import MODULATIONS, Transmitter, on_air
from support.signals import noise, tally

import streamdet
from streamdet.detector.stages.rough import FAR_SHORT, stands_out
from streamdet.detector.stages.settings import make_settings

RATE_HZ = 1e6
LEVELS_DB = [24, 30, 40, 60, 120]  # the sync word's energy over the noise's variance


def found_and_extra(stream, sender, truth, **options):
    events = streamdet.detect(stream, sender.template, rate_hz=RATE_HZ, **options)
    return tally(events, truth, sender.tolerance)


@pytest.mark.parametrize("background", ["gaussian", "class-a"])
@pytest.mark.parametrize("modulation", MODULATIONS)
def test_a_payload_hides_no_weak_sync_word(modulation, background):
    """A matched filter needs 15 dB for Pd 0.9 here, and the template alone is found from there."""
    rng = np.random.default_rng(1)
    sender = Transmitter(rng, modulation, 48, 12)
    packets = [sender.packet(400) * sender.gain(21) for _ in range(40)]
    stream, truth = on_air(rng, packets, 8000, background)
    found, extra = found_and_extra(stream, sender, truth)
    assert found >= 36 and extra <= 2


@pytest.mark.parametrize(("symbols", "sps"), [(32, 2), (40, 7), (128, 5), (32, 60)])
@pytest.mark.parametrize("modulation", MODULATIONS)
def test_each_packet_is_reported_once_at_any_level(modulation, symbols, sps):
    rng = np.random.default_rng(2)
    sender = Transmitter(rng, modulation, symbols, sps)
    levels = rng.permutation(np.repeat(LEVELS_DB, 4))
    stream, truth = on_air(rng, [sender.packet(150) * g for g in sender.gain(levels)], 4000)
    found, extra = found_and_extra(stream, sender, truth)
    assert found == len(truth) and extra <= 1


@pytest.mark.parametrize("modulation", ["fsk 3", "on-off"])
def test_a_slow_sensor_at_250_samples_a_symbol(modulation):
    rng = np.random.default_rng(3)
    sender = Transmitter(rng, modulation, 32, 250)
    stream, truth = on_air(rng, [sender.packet(80) * g for g in sender.gain(LEVELS_DB)], 60_000)
    assert found_and_extra(stream, sender, truth) == (len(truth), 0)


@pytest.mark.parametrize("modulation", MODULATIONS)
def test_min_match_tells_a_sync_word_of_16_symbols_from_its_payload(modulation):
    """So short a word recurs in the payload but for a symbol or two, which --min-match rejects."""
    rng = np.random.default_rng(4)
    sender = Transmitter(rng, modulation, 16, 16)
    packets = [sender.packet(60) * gain for gain in sender.gain(np.repeat([40, 60, 120], 7))]
    stream, truth = on_air(rng, packets, 3000)
    found, extra = found_and_extra(stream, sender, truth, min_match=0.93)
    assert found == len(truth) and extra <= 1


@pytest.mark.parametrize("modulation", MODULATIONS)
def test_another_devices_packets_are_passed_over(modulation):
    rng = np.random.default_rng(5)
    sender = Transmitter(rng, modulation, 48, 10)
    gains = sender.gain(np.repeat([26, 34, 50, 80], 12))
    packets = [sender.packet(has_sync=k % 3 == 0) * gain for k, gain in enumerate(gains)]
    stream, starts = on_air(rng, packets, 4000)
    found, extra = found_and_extra(stream, sender, starts[::3])
    assert found == len(starts[::3]) and extra <= 1


@pytest.mark.parametrize("modulation", ["fsk 1", "gmsk", "bpsk", "on-off"])
def test_a_preamble_longer_than_the_templates_is_no_second_packet(modulation):
    rng = np.random.default_rng(6)
    ticks, word = np.tile([1.0, -1.0], 12), [-1, -1, 1, -1, -1, 1, 1, 1, 1, -1, 1, -1, -1, -1, 1, 1]
    sender = Transmitter(rng, modulation, np.r_[ticks, word], 12)
    packets = [
        sender.send(np.r_[ticks, ticks, ticks, sender.sync, sender.symbols(200)]) * gain
        for gain in sender.gain(np.repeat([28, 36, 60], 8))
    ]
    stream, starts = on_air(rng, packets, 6000)
    found, extra = found_and_extra(stream, sender, starts + 3 * len(ticks) * sender.sps)
    assert found == len(starts) and extra <= 1


@pytest.mark.parametrize("modulation", MODULATIONS)
def test_a_sync_word_in_the_middle_of_a_transmission(modulation):
    rng = np.random.default_rng(7)
    sender = Transmitter(rng, modulation, 48, 8, is_perfect=True)
    packets = [
        sender.send(np.r_[sender.symbols(100), sender.sync, sender.symbols(100)]) * gain
        for gain in sender.gain(np.repeat(LEVELS_DB, 4))
    ]
    stream, starts = on_air(rng, packets, 5000)
    assert found_and_extra(stream, sender, starts + 100 * sender.sps) == (len(starts), 0)


@pytest.mark.parametrize(("symbols", "sps"), [(32, 2), (32, 10), (64, 4)])
@pytest.mark.parametrize("modulation", MODULATIONS)
def test_frames_that_follow_without_a_pause(modulation, symbols, sps):
    rng = np.random.default_rng(symbols + sps)
    sender = Transmitter(rng, modulation, symbols, sps, is_perfect=True)
    frames = [np.r_[sender.symbols(200), sender.sync] for _ in range(40)]
    signal = sender.send(np.concatenate([*frames, sender.symbols(200)]))
    truth = (np.arange(1, 41) * (200 + symbols) - symbols) * sps
    for gain in sender.gain([28, 36, 60, 100]):
        found, extra = found_and_extra(gain * signal + noise(rng, len(signal)), sender, truth)
        assert found >= 39 and extra <= 1, gain


@pytest.mark.parametrize("modulation", ["bpsk", "on-off"])
def test_packets_in_a_real_stream(modulation):
    rng = np.random.default_rng(8)
    sender = Transmitter(rng, modulation, 48, 10)
    packets = [sender.packet() * gain for gain in sender.gain(np.repeat(LEVELS_DB, 6))]
    upright = [packet * np.exp(-1j * np.angle(packet[:100] ** 2).mean() / 2) for packet in packets]
    stream, truth = on_air(rng, upright, 4000, "class-a", is_complex=False)
    events = streamdet.detect(stream, sender.template.real, rate_hz=RATE_HZ)
    assert tally(events, truth, sender.tolerance) == (len(truth), 0)


@pytest.mark.parametrize("snr_db", [0, 15, 50])
@pytest.mark.parametrize("modulation", MODULATIONS)
def test_match_and_snr_are_those_of_the_window_alone(modulation, snr_db):
    rng = np.random.default_rng(9)
    sender = Transmitter(rng, modulation, 48, 16, is_perfect=True)
    packets = [sender.packet(rng.integers(1, 400)) * 10 ** (snr_db / 20) for _ in range(12)]
    stream, truth = on_air(rng, packets, 6000)
    events = streamdet.detect(stream, sender.template, rate_hz=RATE_HZ)
    assert tally(events, truth, sender.tolerance) == (len(truth), 0)
    for event in events:
        window = stream[event.sample :][: sender.length]
        plain = abs(np.vdot(sender.template, window)) / np.linalg.norm(window) / sender.length**0.5
        assert event.match == pytest.approx(plain, abs=0.02)
    # The copies are equal, so their SNR must not depend on how much payload follows each.
    reported = np.array([event.snr_db for event in events])
    assert abs(reported.mean() - snr_db) < 1 and reported.std() < 0.5


@njit
def _stands_out(searches, waveforms, heights):
    return stands_out(searches[0], waveforms[0], heights, 500, 1, 1000)


@pytest.mark.parametrize(
    ("quiet", "is_clear", "may_pass"),
    [
        (slice(0), False, False),  # within a payload
        (slice(0, 500), False, True),  # at its start
        (slice(430, 570), False, True),  # in a gap between two packets
        (slice(0, 1000), True, True),  # alone
    ],
)
def test_the_screen_drops_only_a_peak_with_clutter_all_around(quiet, is_clear, may_pass):
    template = Transmitter(np.random.default_rng(12), "bpsk", 256, 1).template
    s = make_settings(streamdet.Detector(streamdet.design(template), rate_hz=RATE_HZ).plan)
    heights = np.full(1024, 0.4, np.float32)
    heights[quiet], heights[500] = 0.04, 1.5
    least, most = _stands_out(s.searches, s.waveforms, heights)
    assert (least > s.threshold, most > FAR_SHORT * s.threshold) == (is_clear, may_pass)


def test_a_whitener_does_not_make_a_short_sync_word_look_like_payload():
    """The notch for a tone within its band gives it sidelobes."""
    rng = np.random.default_rng(13)
    sender = Transmitter(rng, "bpsk", 16, 8)
    stream, truth = on_air(rng, [sender.packet(20) * sender.gain(25) for _ in range(60)], 1000)
    stream += 30 * np.exp(0.05j * np.arange(len(stream))).astype(stream.dtype)
    assert found_and_extra(stream, sender, truth)[0] >= 58
