"""Oversampled templates are sought at a working rate, and reported at the stream's."""

import json

import numpy as np
import pytest
from scipy.io import wavfile
from scipy.signal import hilbert, resample_poly
from support import signals
from support.chain import command
from support.signals import add, noise, tally

import streamdet
from streamdet.detector.narrow import reference
from streamdet.detector.narrow.selector import Selector
from streamdet.detector.stages.settings import make_settings
from streamdet.dsp.integers import Integers
from streamdet.dsp.resample import low_pass

RATE_HZ = 1e6


def on(values, hz):
    return values * np.exp(2j * np.pi * hz / RATE_HZ * np.arange(len(values)))


def narrowed(template, is_complex=True, **options):
    options = {"rate_hz": RATE_HZ, "max_offset_hz": 100} | options
    made = streamdet.Detector(streamdet.design(template), **options)
    made.prepare(is_complex)
    assert made.pipeline.decimation >= 4
    return made


def events(made, stream):
    return made.process(stream) + made.flush()


def working_streams(made, stream):
    is_iq, plan = np.iscomplexobj(stream), made.plan
    selector = Selector(made.pipeline.narrowing, plan, make_settings(plan), is_iq, 0)
    starts = range(0, len(stream), selector.most)
    pieces = [selector.feed(stream[at : at + selector.most]).copy() for at in starts]
    return np.concatenate([*pieces, selector.flush()], axis=1)


def test_refused_samples_cost_threads_nothing_that_they_have_in_hand():
    rng = np.random.default_rng(4)
    template, stream = signals.oversampled(rng, 4096, 32), noise(rng, 900_000)
    for at in range(5000, 890_000, 30_000):
        signals.add(stream, at, template, 0)
    made, found = narrowed(template, threads=2), []
    for part in np.split(stream, 3):
        found += made.process(part)
        with pytest.raises(streamdet.InputError, match="layout"):
            made.process(np.ones((9, 2)))
    assert len(found) > 5
    assert found + made.flush() == events(narrowed(template), stream)


def power(values):
    return np.mean(np.abs(values) ** 2)


@pytest.mark.parametrize("is_complex", [True, False])
@pytest.mark.parametrize("name", ["gaussian", "class-a"])
@pytest.mark.parametrize("neighbour_db", [-99, 25])
def test_the_kernel_gives_the_references_working_streams(name, neighbour_db, is_complex):
    rng = np.random.default_rng(1)
    made = narrowed(signals.oversampled(rng, 4096, 32), is_complex, offset_hz=[1e5, 2.37e5])
    neighbour = on(signals.oversampled(rng, 70_000, 32), 3.1e5) * 10 ** (neighbour_db / 20)
    stream = noise(rng, 100_003, name, is_complex)
    stream[20_000:90_000] += neighbour if is_complex else neighbour.real
    expected = reference.working_streams(made.pipeline.narrowing, made.plan, stream)
    assert power(working_streams(made, stream) - expected) < 0.1 * power(expected)


def test_strong_signals_and_impulses_together_leave_another_channel_quiet():
    rng = np.random.default_rng(2)
    made = narrowed(signals.oversampled(rng, 8192, 128), offset_hz=[-1e5, 1e5])
    stream = noise(rng, 300_000, "class-a")
    alone = power(working_streams(made, stream))
    for hz, snr_db in ((-3e5, 25), (-1.2e5, 15), (2e5, 22)):
        add(stream, 50_000, on(signals.oversampled(rng, 200_000, 128), hz), snr_db)
    assert power(working_streams(made, stream)[1]) < 1.2 * alone


def test_clean_audio_with_an_empty_band_passes_undistorted():
    """As from a single-sideband receiver: one strong station, and 40 dB less around it."""
    rng = np.random.default_rng(3)
    made = narrowed(signals.oversampled(rng, 8192, 128), False, offset_hz=[5e4, 1.5e5])
    stream = np.convolve(noise(rng, 200_000, is_complex=False), low_pass(0.2, 0.22), "same")
    alone = power(working_streams(made, stream.astype(np.float32)))
    stream += 30 * on(signals.oversampled(rng, 200_000, 128), 1e5).real
    assert power(working_streams(made, stream.astype(np.float32))) < 1.3 * alone


@pytest.mark.parametrize("start", [0, 2**50 + 12_345])
@pytest.mark.parametrize("own_hz", [0, 30e3])
def test_a_record_is_in_the_streams_units(start, own_hz):
    """The template may lie off its own centre, and the burst between two working samples."""
    rng, places = np.random.default_rng(4), 10_001 + 30_007 * np.arange(8)
    template = 3 * on(signals.oversampled(rng, 4096, 32), own_hz)
    stream, phases = noise(rng, 260_000), rng.uniform(-3, 3, 8)
    for at, phase in zip(places, phases, strict=True):
        add(stream, at, on(template, 201_300) / 3, 0, phase)
    made = narrowed(template, offset_hz=2e5, max_offset_hz=2e3, start=start)
    found = events(made, stream)
    assert [hit.sample - start for hit in found] == pytest.approx(places, abs=1)
    for hit, at, phase in zip(found, places, phases, strict=True):
        turned = phase + 2 * np.pi * 0.2013 * (hit.sample - start - at)
        late = 2 * np.pi * own_hz / RATE_HZ * (hit.sample - start + hit.fraction - at)
        assert abs(np.angle(np.exp(1j * (hit.phase_rad - turned - late)))) < 0.1
        assert hit.offset_hz == pytest.approx(201_300, abs=10)
        assert hit.amplitude == pytest.approx(1 / 3, rel=0.08)
        assert hit.snr_db == pytest.approx(0, abs=0.7)
        assert hit.match == pytest.approx(0.5**0.5, abs=0.04)
        assert hit.length == 4096


def test_min_match_is_the_one_that_records_give():
    rng = np.random.default_rng(5)
    template, stream = signals.oversampled(rng, 4096, 32), noise(rng, 100_000)
    add(stream, 20_000, template, -6)
    add(stream, 60_000, template, 6)
    assert [hit.sample for hit in events(narrowed(template, min_match=0.6), stream)] == [60_000]


@pytest.mark.parametrize("length", [4100, 5000, 9000, 40_001])
def test_bursts_at_both_ends_of_a_short_stream_are_found(length):
    rng = np.random.default_rng(6)
    template = signals.oversampled(rng, 4096, 32)
    for at in (0, length - 4096):
        stream = noise(rng, length)
        add(stream, at, template, 0)
        assert tally(events(narrowed(template), stream), [at], 2) == (1, 0)


def test_integers_and_lost_samples_are_taken_as_at_the_full_rate():
    rng = np.random.default_rng(7)
    template, stream = signals.oversampled(rng, 4096, 32), noise(rng, 200_000)
    add(stream, 90_000, template, 0)
    values = np.rint(100 * stream.view(np.float32)).astype(np.int16).reshape(-1, 2)
    floats = np.asarray(Integers(values))
    (hit,) = events(narrowed(template), Integers(values))
    assert events(narrowed(template), floats) == [hit]
    floats[90_100:90_110], made = np.nan, narrowed(template)
    assert tally(events(made, floats), [90_000]) == (1, 0)
    assert made.nonfinite == 10
    assert made.noise_level == pytest.approx(100 / 2**15, rel=0.1)


def test_a_template_of_millions_of_samples_is_found():
    rng = np.random.default_rng(8)
    template = resample_poly(signals.qpsk(rng, 300).astype(np.complex64), 7000, 1)
    stream = noise(rng, 3_500_000)
    add(stream, 654_321, template, -35)
    assert tally(events(narrowed(template, max_offset_hz=0), stream), [654_321], 700) == (1, 0)


@pytest.mark.parametrize(("length", "factor", "rate_hz"), [(64, 4, None), (2048, 4, 8000)])
def test_a_real_template_on_a_carrier_is_found_at_any_phase(length, factor, rate_hz):
    rng, phases = np.random.default_rng(9), np.linspace(-3, 3, 8)
    template = on(signals.oversampled(rng, length, factor), RATE_HZ / factor).real
    stream, places = noise(rng, 200_000, is_complex=False), 5000 + 20_000 * np.arange(8)
    for at, phase in zip(places, phases, strict=True):
        add(stream, at, (hilbert(template) * np.exp(1j * phase)).real, 20)
    found = streamdet.detect(stream, template, rate_hz=rate_hz)
    assert [hit.sample for hit in found] == places.tolist()
    assert [hit.phase_rad for hit in found] == pytest.approx(phases, abs=0.15)
    assert [hit.amplitude for hit in found] == pytest.approx([10] * 8, rel=0.08)
    assert all(hit.match > 0.97 for hit in found)
    assert all(abs(hit.offset_hz) < 1 if rate_hz else hit.offset_hz is None for hit in found)


@pytest.mark.parametrize("hz", [0, 20e3])
def test_a_tone_keeps_its_mean_when_it_is_moved_to_0_hz(hz):
    rng, places = np.random.default_rng(10), 20_000 + 60_000 * np.arange(5)
    template, stream = on(np.ones(8192), hz + 1e4), noise(rng, 320_000)
    for at in places:
        add(stream, at, template, -10)
    assert tally(events(narrowed(template), stream), places, 400) == (5, 0)


def test_an_off_centre_template_is_sought_over_a_span_of_many_channels():
    rng = np.random.default_rng(11)
    template, stream = on(signals.oversampled(rng, 8192, 128), 229e3), noise(rng, 100_000)
    add(stream, 30_000, on(template, -17e3), 0)
    (hit,) = events(narrowed(template, max_offset_hz=20e3), stream)
    assert (hit.sample, hit.offset_hz) == (
        pytest.approx(30_000, abs=4),
        pytest.approx(-17e3, abs=5),
    )


def test_strong_on_off_bursts_are_found_between_the_screens_outputs():
    rng, places = np.random.default_rng(12), 20_000 + 50_021 * np.arange(16)
    bits = np.unpackbits(np.frombuffer(bytes.fromhex("aaaaaaaa2dd4"), np.uint8))
    template, stream = np.repeat(bits, 250) + 0j, noise(rng, 850_000)
    for at in places:
        add(stream, at, template, 15)
    found = events(narrowed(template, max_offset_hz=200), stream)
    assert tally([hit for hit in found if hit.phase_rad], places, 10) == (16, 0)


def test_bursts_that_start_within_one_working_sample_come_in_order():
    rng, offsets = np.random.default_rng(13), [-1e5, 0, 1e5]
    template, stream = signals.oversampled(rng, 8192, 128), noise(rng, 100_000)
    for at, hz in zip((30_020, 30_014, 30_008), offsets, strict=True):
        add(stream, at, on(template, hz), 10)
    found = events(narrowed(template, offset_hz=offsets), stream)
    assert [round(hit.offset_hz, -4) for hit in found] == offsets[::-1]


def test_a_short_ping_gives_few_false_alarms():
    """Its band holds only a few independent samples of the noise."""
    stream = noise(np.random.default_rng(14), 4_000_000, is_complex=False)
    assert (
        len(streamdet.detect(stream, np.sin(np.arange(96) * np.pi / 3) * np.hanning(96), pfa=1e-7))
        <= 2
    )


def test_a_stereo_programme_with_a_chirp_at_another_phase(tmp_path, capsys):
    rng, sweep = np.random.default_rng(15), np.exp(1j * np.cumsum(np.linspace(0.15, 0.5, 4800)))
    stream = 0.01 * rng.normal(size=(60_000, 2)).astype(np.float32)
    add(stream[:, 1], 20_000, 0.3 * sweep.imag)
    wavfile.write(tmp_path / "x.wav", 48_000, stream)
    np.save(tmp_path / "t.npy", sweep.real)
    assert (
        command("detect", tmp_path / "x.wav", "--template", tmp_path / "t.npy", "--separate") == 0
    )
    (hit,) = map(json.loads, capsys.readouterr().out.splitlines())
    assert (hit["sample"], hit["channel"]) == (20_000, 1)
    assert hit["phase_rad"] == pytest.approx(-np.pi / 2, abs=0.05)
    (burst,) = streamdet.bursts(stream[:, 1], sweep.real, corrected=True)
    assert np.corrcoef(burst.samples[:4800].real, sweep.real)[0, 1] > 0.98


def test_a_narrow_beep_is_sought_as_it_is():
    """A delay stands for any phase of it, so its own phase stays 0 or π."""
    rng, beep = np.random.default_rng(16), np.sin(0.1 * np.arange(4800)) * np.hanning(4800)
    stream = noise(rng, 50_000, is_complex=False)
    add(stream, 20_000, beep, 10)
    (hit,) = streamdet.detect(stream, beep)
    assert np.sin(hit.phase_rad) == pytest.approx(0, abs=1e-6)


def test_stations_side_by_side_in_one_span_are_each_found():
    """They are two signals' widths apart, start together, and differ by 30 dB."""
    rng, offsets = np.random.default_rng(17), np.arange(-4, 5) * 4100 + 300
    template, stream = signals.oversampled(rng, 32_768, 512), noise(rng, 250_000)
    for hz, snr_db in zip(offsets, rng.permutation(np.linspace(-20, 10, 9)), strict=True):
        add(stream, 60_000, on(np.r_[template, signals.oversampled(rng, 65_536, 512)], hz), snr_db)
    found = events(narrowed(template, max_offset_hz=20e3), stream)
    assert sorted(hit.offset_hz for hit in found) == pytest.approx(offsets, abs=5)


def test_weak_fsk_packets_in_a_wide_search_are_found_once():
    """Their payloads are under the noise, and match the sync word's tones by chance."""
    rng, places = np.random.default_rng(18), 10_000 + 30_000 * np.arange(60)
    sync = np.unpackbits(np.frombuffer(bytes.fromhex("aaaaaaaa2dd4"), np.uint8))

    def fsk(bits):
        return np.exp(2.3j * np.pi / 64 * np.cumsum(np.repeat(2.0 * bits - 1, 64)))

    stream = noise(rng, 1_820_000)
    for at in places:
        packet = fsk(np.r_[sync, rng.integers(0, 2, 100)])
        add(stream, at, on(packet, rng.uniform(-3e4, 3e4)), 22 - 10 * np.log10(48 * 64))
    found, extra = tally(events(narrowed(fsk(sync), max_offset_hz=3.2e4), stream), places, 32)
    assert found == 60 and extra <= 1
