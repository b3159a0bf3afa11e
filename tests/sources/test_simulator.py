import json
import tracemalloc
from contextlib import closing

import numpy as np
import pytest

from streamdet.kfda.design import design
from streamdet.kfda.noise import NOISES, named_noise, noise_scale
from streamdet.sources.simulator import Scene, Simulation, open_simulator, qpsk_template, simulate
from streamdet.stream import InputError


def read(spec):
    with closing(open_simulator(spec)) as source:
        return np.concatenate([chunk.samples for chunk in source])


def power_db(samples):
    return 10 * np.log10(np.mean(np.abs(samples) ** 2))


@pytest.mark.parametrize("jammer", ["gaussian", "tone", "moving", "pulsed"])
def test_samples_do_not_depend_on_how_they_are_read(jammer):
    scene = Scene(
        noise="class-a", impulse_bandwidth=0.25, tone_db=10, channels=2, jammer=jammer, period=9000
    )
    whole = Simulation(scene).read(0, 70_000)
    for start, stop in [(65_535, 65_537), (0, 1), (32_768, 32_768), (31_000, 66_001)]:
        assert np.array_equal(Simulation(scene).read(start, stop), whole[start:stop])


@pytest.mark.parametrize("real", [False, True])
def test_the_truth_describes_the_bursts(real):
    offset_hz = 0 if real else 1234
    settings = {"samples": 100_000, "real": real, "offset_hz": offset_hz}
    samples, bursts = simulate(period=300, snr_db=0, snr_max_db=20, **settings)
    rest = samples - simulate(period=0, **settings)[0]
    assert samples.dtype == (np.float32 if real else np.complex64)
    assert len(bursts) in (333, 334)
    for burst in bursts:
        phases = burst.phase_rad + 2 * np.pi * offset_hz * np.arange(128) / 1e6
        expected = 10 ** (burst.snr_db / 20) * qpsk_template(real=real) * np.exp(1j * phases)
        rest[burst.sample : burst.sample + 128] -= expected.real if real else expected
    assert np.abs(rest).max() < 1e-4


def test_a_raster_puts_each_burst_on_one_of_its_channels():
    samples, bursts = simulate(
        np.ones(100), samples=20_000, period=200, snr_db=30, offset_hz=10e3, raster_hz=150e3
    )
    assert {burst.offset_hz for burst in bursts} == {10e3 + 150e3 * k for k in range(-2, 3)}
    for burst in bursts:
        spectrum = np.abs(np.fft.fft(samples[burst.sample :][:100]))
        assert np.fft.fftfreq(100, 1e-6)[spectrum.argmax()] == pytest.approx(burst.offset_hz)


def test_a_payload_follows_each_burst_at_its_power():
    samples, (burst,) = simulate(samples=20_000, snr_db=40, payload=500)
    assert power_db(samples[burst.sample + 128 :][:500]) == pytest.approx(40, abs=0.1)
    assert power_db(samples[burst.sample + 628 :][:500]) == pytest.approx(0, abs=1)


@pytest.mark.parametrize("name", NOISES)
def test_each_noise_has_its_stated_scale(name):
    samples = read(f"sim:noise={name},period=0,samples=200k")
    assert noise_scale(samples) == pytest.approx(named_noise(name).scale(True), rel=0.02)


def test_band_limited_impulses_leave_the_rest_of_the_band_clean():
    samples = read("sim:noise=class-a,impulse_bandwidth=0.25,period=0,samples=131072")
    spectrum = np.fft.fft(samples, norm="ortho")
    assert power_db(spectrum[np.abs(np.fft.fftfreq(len(samples))) > 0.25]) < 0.2
    assert power_db(samples) == pytest.approx(20, abs=0.3)


def test_the_receiver_adds_its_flaws():
    spectrum = np.fft.fft(read("sim:samples=0.1s,tone=30,tone_hz=-50k,dc=5,period=0")) / 1e5
    assert abs(spectrum[[0, -5000]]) == pytest.approx([5, 10**1.5], rel=0.01)
    assert np.abs(read("sim:samples=30k,snr=40,clip=3,gain=20").real).max() == pytest.approx(30)
    assert np.abs(read("sim:samples=30k,snr=40,compress=4")).max() == pytest.approx(4, rel=1e-3)


@pytest.mark.parametrize(("jammer", "angle_deg"), [("gaussian", 40), ("tone", 40), ("moving", 50)])
def test_a_jammer_arrives_from_its_direction(jammer, angle_deg):
    samples = Simulation(Scene(channels=5, jammer=jammer, period=0)).read(999_000, 1_001_000)
    step = np.angle(np.vdot(samples[:, :-1], samples[:, 1:]))
    assert np.degrees(np.arcsin(step / np.pi)) == pytest.approx(angle_deg, abs=0.1)
    assert power_db(samples) == pytest.approx(30, abs=0.3)


def test_pulsed_jammers_keep_their_duty_and_add_one_dimension_each():
    samples = read("sim:channels=4,jammer=pulsed,jammer_deg=40/-25,samples=50k,period=0")
    assert power_db(samples[:35_000]) == pytest.approx(0, abs=0.1)
    assert np.sum(np.linalg.eigvalsh(np.cov(samples[35_000:].T)) > 10) == 2


def test_the_source_writes_its_truth_and_template(tmp_path):
    truth, saved = tmp_path / "truth.jsonl", tmp_path / "template.npy"
    spec = f"sim:samples=100k,seed=3,length=64,truth={truth},save_template={saved}"
    samples = read(spec)
    expected, bursts = simulate(np.load(saved), samples=100_000, seed=3)
    assert np.array_equal(samples, expected)
    logged = [json.loads(line)["sample"] for line in truth.read_text().splitlines()]
    assert logged == [burst.sample for burst in bursts]
    with pytest.raises(InputError, match="overwrite=true"):
        read(spec)
    design(np.load(saved)).save(tmp_path / "model.npz")
    for path in (saved, tmp_path / "model.npz"):
        assert np.array_equal(read(f"sim:samples=100k,seed=3,template={path}"), expected)
    with pytest.raises(InputError, match="is an input"):
        read(f"sim:template={saved},truth={saved},overwrite")


def test_memory_does_not_grow_with_the_stream():
    tracemalloc.start()
    count = sum(len(chunk.samples) for chunk in open_simulator("sim:samples=3M"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 3_000_000
    assert peak < 3e6


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("nosie=mixture", "did you mean noise"),
        ("noise=pink", "choose one of gaussian"),
        ("snr=loud", "not a number"),
        ("snr=1,snr_db=2", "once"),
        ("snr", "once"),
        ("snr=999", "-200 to 200"),
        ("channels=0", "1 to 64"),
        ("seed=1.5", "whole number"),
        ("jammer=radar", "gaussian or tone"),
        ("period=100", "overlap"),
        ("length=4", "4 samples"),
        ("real,offset=100", "no carrier"),
        ("rate=0", "rate_hz"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        open_simulator("sim:" + settings)
