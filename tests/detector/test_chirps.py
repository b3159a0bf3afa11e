"""For a chirp a carrier error looks like a delay. The timing must be right all the same."""

import numpy as np
import pytest
from support import signals
from support.frames import on_air
from support.reference import by_reference
from support.signals import tally

import streamdet
from streamdet.detector import tuning

RATE_HZ = 1e6


def mistuned(rng, burst, most_hz):
    offset_hz = rng.uniform(-most_hz, most_hz)
    return burst * np.exp(2j * np.pi * offset_hz / RATE_HZ * np.arange(len(burst)))


@pytest.mark.parametrize("snr_db", [0, 12, 40])
def test_the_end_of_a_preamble_of_chirps_is_found_once(snr_db):
    """As in LoRa: repeated up-chirps, two shifted ones, down-chirps, and shifted ones as data."""
    rng, size = np.random.default_rng(1), 1024
    up = np.exp(1j * np.pi / 4 * (np.arange(size) - size / 2) ** 2 / size)
    template = np.r_[np.roll(up, -32), np.roll(up, -64), np.tile(up.conj(), 3)[: 9 * size // 4]]

    def frame():
        data = [np.roll(up, 4 * shift) for shift in rng.integers(0, size // 4, 10)]
        return mistuned(rng, np.concatenate([np.tile(up, 6), template, *data]), 7e3)

    stream, starts = on_air(rng, [frame() * 10 ** (snr_db / 20) for _ in range(8)], 20_000)
    events = streamdet.detect(
        stream, template, rate_hz=RATE_HZ, bandwidth_hz=2.5e5, max_offset_hz=8e3
    )
    assert tally(events, starts + 6 * size, 2) == (len(starts), 0)


@pytest.mark.parametrize("root", [1, 25, 138])
def test_a_zadoff_chu_sequence_amid_data_is_timed_to_the_sample(root):
    rng, index = np.random.default_rng(2), np.arange(139)
    spectrum = np.zeros(256, complex)
    spectrum[index - 69] = np.exp(-1j * np.pi * root * index * (index + 1) / 139)
    template = signals.unit(np.fft.ifft(spectrum))

    def burst():
        before, after = signals.oversampled(rng, 600, 2), signals.oversampled(rng, 900, 2)
        return 8 * mistuned(rng, np.r_[before, template[-18:], template, after], 9e3)

    stream, starts = on_air(rng, [burst() for _ in range(30)], 5000)
    events = streamdet.detect(stream, template, rate_hz=RATE_HZ, max_offset_hz=1e4)
    assert tally(events, starts + 618) == (len(starts), 0)


def chirp(chips, shift=0):
    """Two samples a chip."""
    return np.exp(1j * np.pi * np.cumsum((np.arange(2 * chips) / 2 + shift) % chips / chips - 0.5))


def preamble(chips):
    down = np.tile(chirp(chips).conj(), 3)[: 9 * chips // 2]
    return np.r_[np.tile(chirp(chips), 8), chirp(chips, 8), chirp(chips, 16), down]


def at_rate(samples_a_chip, chips=32):
    """Eight up-chirps and two down-chirps, each a third of a cycle ahead of the last."""
    number, time = np.divmod(np.arange(10 * chips * samples_a_chip) / samples_a_chip, chips)
    cycles = (time**2 / chips - time) / 2 * np.where(number < 8, 1, -1)
    return np.exp(2j * np.pi * (cycles + number / 3))


@pytest.mark.parametrize(
    "template",
    [at_rate(2.37), at_rate(3.3, 64) * np.exp(1.3j * np.arange(2112)), at_rate(1, 128)],
    ids=["a period between samples", "off centre", "the whole band"],
)
def test_one_chirp_screens_for_all_its_repeats(template):
    """At 17 dB of energy a matched filter finds 99%, but noise moves a few by a whole period."""
    rng, gain = np.random.default_rng(5), (50 / len(template)) ** 0.5
    stream, starts = on_air(rng, [gain * mistuned(rng, template, 7e4) for _ in range(200)], 3000)
    made = streamdet.Detector(streamdet.design(template), rate_hz=RATE_HZ, max_offset_hz=7e4)
    found, (search,) = made.process(stream) + made.flush(), made.plan.searches
    assert search.ridge.repeats == 8
    assert len(search.hypotheses) <= 4
    assert tally(found, starts, search.slack)[0] >= 180


@pytest.mark.parametrize("template", [preamble(32), chirp(256)], ids=["repeated", "lone"])
def test_following_the_ridge_finds_what_the_whole_grid_does(template):
    rng = np.random.default_rng(3)
    gains = (10 ** rng.uniform(1.55, 1.9, 40) / len(template)) ** 0.5
    stream, _ = on_air(rng, [gain * mistuned(rng, template, 7e4) for gain in gains], 3000)
    made = streamdet.Detector(streamdet.design(template), rate_hz=RATE_HZ, max_offset_hz=7e4)
    found, (search,) = made.process(stream) + made.flush(), made.plan.searches
    assert len(search.hypotheses) < len(search.shifts) / 3
    expected = by_reference(made, stream)
    clear = [event.sample for event in expected if event.score > made.threshold + 2]
    assert len(clear) >= 25
    assert tally(found, clear, search.slack)[0] == len(clear)


@pytest.mark.parametrize(
    ("name", "cruder", "template", "energy_db"),
    [("RIDGE_STEP", 0.0, preamble(32), 15), ("SWEPT_SHARE", 0.9, chirp(256), 20)],
    ids=["beside the ridge", "faint sidelobes"],
)
def test_a_cruder_screen_places_fewer_weak_chirps(name, cruder, template, energy_db, monkeypatch):
    rng, gain = np.random.default_rng(1), (10 ** (energy_db / 10) / len(template)) ** 0.5
    stream, starts = on_air(rng, [gain * mistuned(rng, template, 7e4) for _ in range(300)], 3000)

    def count():
        found = streamdet.detect(stream, template, rate_hz=RATE_HZ, max_offset_hz=7e4)
        return tally(found, starts, 2)[0]

    usual = count()
    monkeypatch.setattr(tuning, name, cruder)
    assert count() < usual - 5


def test_a_payload_of_chirps_under_the_noise_gives_no_extras():
    """Each chirp has 21 dB of energy, so a few that line up with the template's make a peak."""
    rng, chips = np.random.default_rng(4), 1024

    def frame():
        payload = [chirp(chips, shift) for shift in rng.integers(chips, size=24)]
        return 0.25 * mistuned(rng, np.concatenate([preamble(chips), *payload]), 7e4)

    stream, starts = on_air(rng, [frame() for _ in range(8)], 30_000)
    events = streamdet.detect(stream, preamble(chips), rate_hz=RATE_HZ, max_offset_hz=7e4)
    assert tally(events, starts) == (len(starts), 0)
