"""Several channels, separate receivers, and bursts that overlap in time."""

import json
import re

import numpy as np
import pytest
from support import signals
from support.chain import command
from support.reference import by_reference
from support.signals import add, noise

import streamdet

RATE_HZ, LENGTH, SPACING = 1e6, 2048, 20_011
STARTS = range(5000, 200_000, SPACING)


def on(template, hz):
    return template * np.exp(2j * np.pi * hz / RATE_HZ * np.arange(len(template)))


def scene(bursts, name="gaussian"):
    """At each start, every (delay, hertz, SNR in dB) as a packet with a payload of its own."""
    rng = np.random.default_rng(1)
    template, stream = signals.oversampled(rng, LENGTH, 16), noise(rng, 220_000, name)
    for at in STARTS:
        for delay, hz, snr_db in bursts:
            packet = np.r_[template, signals.oversampled(rng, 2 * LENGTH, 16)]
            add(stream, at + delay, on(packet, hz), snr_db, rng.uniform(0, 7))
    return template, stream


def assert_found(found, bursts):
    assert len(found) == len(bursts) * len(STARTS)
    for delay, hz, _ in bursts:
        near = [hit for hit in found if abs(hit.offset_hz - hz) < 200]
        assert signals.tally(near, np.add(STARTS, delay), 4) == (len(STARTS), 0)


NEIGHBOURS = [(0, -200e3, 3), (0, 100e3, -5), (700, 200e3, 0)]
CASES = {
    "offsets": (NEIGHBOURS, {"offset_hz": [-200e3, 100e3, 200e3]}),
    "raster": (NEIGHBOURS, {"raster_hz": 100e3}),
    "side by side": ([(0, -45e3, 10), (300, 45e3, 0)], {"max_offset_hz": 50e3}),
    "in one band": ([(0, -2e3, 10), (300, 2e3, 10)], {"max_offset_hz": 5e3}),
}


@pytest.mark.parametrize("case", CASES)
def test_overlapping_bursts_are_each_found_however_the_stream_is_cut(case):
    bursts, options = CASES[case]
    template, stream = scene(bursts, "mixture")
    made = streamdet.Detector(streamdet.design(template), rate_hz=RATE_HZ, **options)
    whole = made.process(stream) + made.flush()
    assert_found(whole, bursts)
    made.reset()
    pieces = [hit for piece in np.array_split(stream, 53) for hit in made.process(piece)]
    assert pieces + made.flush() == whole
    expected = by_reference(made, stream[:50_000])
    samples = [hit.sample for hit in whole if hit.sample < 50_000 - LENGTH]
    assert signals.tally(expected, samples, 1)[0] == len(expected) == len(samples)


@pytest.mark.parametrize("options", [{"raster_hz": 100e3}, {"separate": True}])
def test_threads_and_the_distant_past_change_nothing(options):
    template, stream = scene([*NEIGHBOURS, (50, 0, 0)])
    stream = np.tile(stream, 9)
    stream = np.c_[stream, stream[::-1], np.roll(stream, 9)] if "separate" in options else stream
    options = options | {"rate_hz": RATE_HZ}
    whole = streamdet.detect(stream, template, **options)
    assert streamdet.detect(stream, template, threads=2, **options) == whole
    late = streamdet.Detector(streamdet.design(template), start=70_001, **options)
    point, found = 70_001 + late.memory, late.process(stream[70_001:]) + late.flush()
    expected = [hit for hit in whole if hit.sample >= point]
    assert expected and [hit for hit in found if hit.sample >= point] == expected


def test_a_strong_burst_and_its_mirror_image_are_one_burst():
    rng = np.random.default_rng(2)
    template, stream = np.repeat(signals.bpsk(rng, 128), 16), noise(rng, 220_000)
    for at in STARTS:
        burst = on(template, 150e3)
        add(stream, at, burst + 0.05 * burst.conj(), 20)
    found = streamdet.detect(stream, template, rate_hz=RATE_HZ, raster_hz=150e3)
    assert_found(found, [(0, 150e3, 20)])


def test_a_weak_burst_at_a_strong_ones_mirror_frequency_is_no_image():
    """This template's conjugate does not resemble it."""
    bursts = [(0, 200e3, 22), (0, -200e3, -5)]
    template, stream = scene(bursts)
    assert_found(streamdet.detect(stream, template, rate_hz=RATE_HZ, raster_hz=100e3), bursts)


@pytest.mark.parametrize("snr_db", [5, 7, 9])
def test_a_neighbour_on_the_shoulder_of_g_mutes_no_burst(snr_db):
    """Square pulses fill the stream's band, so there is no working rate to part the two."""
    rng = np.random.default_rng(8)
    sync, stream = signals.bpsk(rng, 128), noise(rng, 220_000)
    bursts = [(0, -100e3, snr_db), (1500, 100e3, -8)]
    for at in STARTS:
        for delay, hz, level_db in bursts:
            packet = np.repeat(np.r_[sync, signals.bpsk(rng, 200)], 16)
            add(stream, at + delay, on(packet, hz), level_db)
    found = streamdet.detect(stream, np.repeat(sync, 16), rate_hz=RATE_HZ, offset_hz=[-1e5, 1e5])
    assert_found(found, bursts)


def test_a_bank_of_similar_templates_gives_the_best():
    rng = np.random.default_rng(3)
    common, stream = signals.qpsk(rng, 200), noise(rng, 220_000)
    bank = [np.r_[common, signals.qpsk(rng, 56)] for _ in range(3)]
    for number, at in enumerate(STARTS):
        add(stream, at, bank[number % 3], 4 * number)
    found = [(hit.sample, hit.template) for hit in streamdet.detect(stream, bank)]
    assert found == [(at, f"template{number % 3}") for number, at in enumerate(STARTS)]


def test_a_long_holdoff_is_kept_for_each_channel():
    template, stream = scene(NEIGHBOURS)
    found = streamdet.detect(stream, template, rate_hz=RATE_HZ, raster_hz=100e3, holdoff=9000)
    assert_found(found, NEIGHBOURS)


@pytest.mark.parametrize("options", [{"raster_hz": 100e3}, {"separate": True}])
def test_false_alarms_are_counted_over_all_channels(options):
    rng = np.random.default_rng(4)
    template, width = signals.oversampled(rng, 512, 16), 4 if "separate" in options else 1
    stream = noise(rng, 2_000_000 * width).reshape(-1, width)
    assert 20 <= len(streamdet.detect(stream, template, rate_hz=RATE_HZ, pfa=2e-5, **options)) <= 80


def test_a_complex_template_needs_only_its_offset_in_a_real_stream():
    template, stream = scene([(0, 120e3, 20)])
    found = streamdet.detect(stream.real, template, rate_hz=RATE_HZ, offset_hz=120e3)
    assert_found(found, [(0, 120e3, 20)])
    assert min(hit.match for hit in found) > 0.95


def test_separate_receivers_give_what_each_gives_alone(tmp_path, capsys):
    template, stream = scene([(0, 0, 3)])
    both = (30 * np.c_[stream, 5 * np.roll(stream, 100)]).view(np.float32).astype(np.int16)
    both.tofile(tmp_path / "both.ci16")
    np.save(tmp_path / "t.npy", template)
    flags = "--format", "ci16_le", "--channels", 2, "--separate", "--template", tmp_path / "t.npy"
    assert command("detect", tmp_path / "both.ci16", *flags) == 0
    found = list(map(json.loads, capsys.readouterr().out.splitlines()))
    for channel, samples in enumerate(both.astype(np.float32).view(np.complex64).T):
        alone = [hit.sample for hit in streamdet.detect(samples, template)]
        assert len(alone) == len(STARTS)
        assert [hit["sample"] for hit in found if hit["channel"] == channel] == alone


def test_a_corrected_burst_comes_from_its_own_receiver():
    template, stream = scene([(0, 0, 20)])
    both = np.c_[noise(np.random.default_rng(5), len(stream)), stream]
    cut = list(streamdet.bursts(both, template, separate=True, corrected=True, after=0))
    assert [burst.detection.channel for burst in cut] == [1] * len(STARTS)
    assert all(np.mean(abs(burst.samples - template) ** 2) < 0.05 for burst in cut)


def test_the_command_takes_the_offset_repeated(tmp_path, capsys):
    template, stream = scene(NEIGHBOURS)
    np.save(tmp_path / "x.npy", stream)
    np.save(tmp_path / "t.npy", template)
    flags = ["--rate", "1M", "--offset", "-200k", "--offset", "0.1M", "--template"]
    assert command("detect", tmp_path / "x.npy", *flags, tmp_path / "t.npy") == 0
    found = map(json.loads, capsys.readouterr().out.splitlines())
    assert sorted(round(hit["offset_hz"] / 1e5) for hit in found) == [-2] * 10 + [1] * 10


def test_too_wide_a_search_is_refused_with_a_span_that_fits():
    model = streamdet.design(signals.qpsk(np.random.default_rng(6), 30_000))
    with pytest.raises(streamdet.InputError, match="correlations") as refusal:
        streamdet.Detector(model, rate_hz=RATE_HZ, max_offset_hz=4e5)
    fits = float(re.search(r"--max-offset (\d+)", str(refusal.value))[1])
    assert streamdet.Detector(model, rate_hz=RATE_HZ, max_offset_hz=fits).delay


def test_too_much_memory_is_refused():
    model = streamdet.design(signals.qpsk(np.random.default_rng(7), 300_000))
    with pytest.raises(streamdet.InputError, match=r"GiB.*templates of up to"):
        streamdet.Detector(model).prepare(True, 64)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"raster_hz": 10}, "--raster 977"),
        ({"raster_hz": -1}, "--raster"),
        ({"raster_hz": 9e5, "offset_hz": 2e5}, "no channel"),
        ({"raster_hz": 1e5, "offset_hz": [0, 1]}, "once"),
        ({"offset_hz": [0, 6e5]}, "outside the stream"),
        ({"offset_hz": [0, 1e5], "envelope": True}, "one channel"),
    ],
)
def test_bad_channels_are_explained(options, words):
    with pytest.raises(streamdet.InputError, match=words):
        streamdet.detect(np.zeros(9, complex), np.arange(99.0), rate_hz=RATE_HZ, **options)


def test_a_burst_at_the_noise_level_is_found_beside_a_strong_one():
    """The strong one's rectangular symbols have sidelobes nearly as high as the weak one's peak."""
    rng = np.random.default_rng(8)
    template, stream = np.repeat(signals.bpsk(rng, 64), 16), noise(rng, 220_000)
    bursts = [(0, -50e3, 10), (400, 50e3, 0)]
    for at in STARTS:
        for delay, hz, snr_db in bursts:
            packet = np.r_[template, np.repeat(signals.bpsk(rng, 200), 16)]
            add(stream, at + delay, on(packet, hz), snr_db, rng.uniform(0, 7))
    assert_found(streamdet.detect(stream, template, rate_hz=RATE_HZ, max_offset_hz=6e4), bursts)
