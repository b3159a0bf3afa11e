"""The streaming block: its invariants, its tracking, and what it does with bad input."""

import tracemalloc

import numpy as np
import pytest
from support.arrays import TEMPLATE, jamming, qpsk, run, scene, steering

from streamdet import Blue, InputError, design
from streamdet.kfda.noise import gaussian

ROUTES = {
    "fixed": {"basis": steering(10), "noise_covariance": np.eye(5)},
    "basis": {"basis": steering(10), "train": 5000, "refit": 8192},
    "blind": {"rank": 1, "train": 5000, "refit": 8192},
    "auto": {"rank": "auto", "train": 5000, "refit": 8192},
    "watchful": {"rank": 1, "train": 1000},
    "steered": {"template": design(TEMPLATE), "train": 1000},
    "coordinates": {"rank": 2, "train": 5000, "refit": 8192, "coordinates": True},
    "frames": {"rank": 2, "frame": 7, "train": 300, "refit": 600},
    "frame coordinates": {"rank": 2, "frame": 7, "train": 300, "refit": 600, "coordinates": True},
}


def stream(route, bursts=30):
    samples = scene(
        bursts=bursts, spacing=1003, jammer="moving", impulse="common", snr_db=6
    ).samples
    samples[1234, 2] = np.nan
    return samples[:, 2].copy() if "frame" in route else samples


def continuous(jammer, count=200_000, amplitude=1):
    """A signal that never stops, and the samples that hold it."""
    rng = np.random.default_rng(0)
    signal = amplitude * qpsk(rng, count)
    signal[np.arange(count) % 4000 < 128] = amplitude * np.tile(TEMPLATE, count // 4000)
    noise = gaussian(rng, (count, 5), True) + jamming(rng, count, jammer)
    return signal, np.outer(signal, steering(10)) + noise


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("sizes", [[1, 1, 7], [4096], [9001, 0, 13, 700, 12_000]])
def test_output_does_not_depend_on_the_cuts_and_trails_by_at_most_the_delay(route, sizes):
    samples = stream(route, bursts=30 if max(sizes) > 7 else 10)
    block, pieces, fed = Blue(start=11, **ROUTES[route]), [], 0
    for size in np.resize(sizes, len(samples)):
        chunk = samples[fed : fed + size].copy()
        pieces += [block.process(chunk), block.drain()]
        fed += len(chunk)
        chunk[:] = np.nan  # a source reuses its buffer
        assert 0 <= 11 + fed - block.settled <= block.delay
        if fed == len(samples):
            break
    output = np.concatenate([*pieces, block.flush()])
    assert len(output) == -(-(11 + fed) // block.decimation) - -(-11 // block.decimation)
    assert block.nonfinite == 1 and np.isfinite(output).all()
    np.testing.assert_array_equal(output, run(Blue(start=11, **ROUTES[route]), samples))


@pytest.mark.parametrize("route", ROUTES)
def test_a_block_started_its_memory_earlier_gives_the_same_output(route):
    samples, start = stream(route, bursts=260 if route == "steered" else 40), 3333
    block = Blue(**ROUTES[route])
    whole = run(block, samples)
    block.reset(start)
    late = run(block, samples[start:])
    same = (len(samples) - start - block.memory) // block.decimation
    assert same > 1000
    np.testing.assert_array_equal(late[-same:], whole[-same:])


@pytest.mark.parametrize("jammer", ["moving", "pulsed"])
@pytest.mark.parametrize("coordinates", [False, True])
@pytest.mark.parametrize(
    "options", [{"basis": steering(10)}, {"rank": 1, "refit": 65_536}, {"template": TEMPLATE}]
)
def test_a_changing_jammer_is_followed_without_jumps_in_phase(options, coordinates, jammer):
    signal, samples = continuous(jammer)
    if jammer == "pulsed" and "rank" in options:
        # Pulses are not Gaussian, so a blind fit is shown a jammer that switches on once.
        samples[:100_000] = continuous("none")[1][:100_000]
        samples[100_000:] = continuous("gaussian")[1][100_000:]
    output = run(Blue(coordinates=coordinates, **options), samples).reshape(len(signal), -1)[:, 0]
    gains = (output * signal.conj()).reshape(-1, 2000).mean(axis=1)
    assert np.abs(np.angle(gains[1:] / gains[:-1])).max() < 0.2
    noise = np.mean(np.abs(output / gains.repeat(2000) - signal) ** 2)
    assert -10 * np.log10(noise) > 10 * np.log10(5) - 1


@pytest.mark.parametrize("options", [{"basis": steering(10)}, {"rank": 1}, {"template": TEMPLATE}])
def test_a_strong_signal_does_not_cancel_itself(options):
    signal, samples = continuous("gaussian", 80_000, amplitude=30)
    error = run(Blue(**options), samples) - np.outer(signal, steering(10))
    # Cancelling would cost the signal's power of 900. Gains from eight bursts of 128 samples beside
    # a jammer of 1,000 err by 1 on average, exponentially distributed.
    assert np.mean(np.abs(error) ** 2) < (5 if "template" in options else 1)


@pytest.mark.parametrize("options", [{"rank": 1}, {"rank": "auto"}, {"template": TEMPLATE}])
@pytest.mark.parametrize("fault", ["dead", "nan", "duplicate", "dies", "spike", "dropout"])
def test_a_faulty_channel_still_gives_the_signal(options, fault):
    signal, samples = continuous("gaussian", 40_000)
    where, value = {
        "dead": (np.s_[:, 0], 0),
        "nan": (np.s_[:, 0], np.nan),
        "duplicate": (np.s_[:, 0], samples[:, 1]),
        "dies": (np.s_[20_480:, 0], 0),
        "spike": (np.s_[[5, 900, 7000], 0], [1e30, np.inf, 1e9]),
        "dropout": (np.s_[1000:6000], 0),
    }[fault]
    samples[where] = value
    output = run(Blue(train=16_384, **options), samples)
    assert np.isfinite(output).all()
    beam, signal = output[8000:, 2], signal[8000:]
    # Four antennas at 0 dB allow a correlation of √0.8 at most.
    assert abs(np.vdot(beam, signal)) / np.linalg.norm(beam) / np.linalg.norm(signal) > 0.85


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("value", [0, 1, np.nan])
def test_a_constant_stream_gives_finite_output(route, value):
    samples = np.full_like(stream(route, bursts=8), value)
    output = run(Blue(**ROUTES[route]), samples)
    assert len(output) and np.isfinite(output).all()


def test_a_jammer_is_cancelled_after_a_silent_training_stretch():
    signal, samples = continuous("gaussian", 40_000)
    samples[:8192] = 0
    error = run(Blue(basis=steering(10), train=8192), samples)[:, 0] - signal
    assert np.mean(np.abs(error[8192:]) ** 2) < 0.25


@pytest.mark.parametrize("options", [{"basis": steering(10)}, {"rank": 1}, {"rank": "auto"}])
def test_a_signal_without_noise_passes_unchanged(options):
    signal = np.outer(qpsk(np.random.default_rng(0), 20_000), steering(10))
    np.testing.assert_allclose(run(Blue(**options), signal), signal, atol=1e-4)


@pytest.mark.parametrize("scale", [1, 1e-6, 1e4])
@pytest.mark.parametrize(("channels", "directions"), [(4, 1), (2, 1), (8, 2)])
@pytest.mark.parametrize("bursts", [1, 10])
def test_bursts_without_noise_steer_to_the_input_itself(bursts, channels, directions, scale):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        gains = gaussian(rng, (directions, channels), True)
        gains[0, 0] *= seed != 1
        samples = np.zeros((30_000, channels), np.complex64)
        for number in range(bursts):
            burst = np.outer(TEMPLATE, gains[number % directions]) * np.exp(1j * number)
            samples[1000 + 3000 * number :][: len(TEMPLATE)] = scale * burst
        output = run(Blue(template=ROUTES["steered"]["template"]), samples)
        np.testing.assert_allclose(output, samples, atol=1e-5 * scale)


def test_a_jammer_without_noise_is_removed_between_the_bursts():
    samples = np.outer(gaussian(np.random.default_rng(0), (30_000,), True), steering(-40))
    samples[1000:1128] += np.outer(TEMPLATE, steering(10))
    output = run(Blue(template=TEMPLATE), samples)
    assert np.abs(output[1128:]).max() < 1e-3
    assert np.abs(output[1000:1128] - np.outer(TEMPLATE, steering(10))).max() < 0.3


@pytest.mark.parametrize("rank", [1, "auto"])
@pytest.mark.parametrize("before", ["jammer", "silence"])
def test_a_blind_fit_keeps_a_signal_that_begins_after_its_training(rank, before):
    signal, samples = continuous("gaussian", 80_000, amplitude=3)
    signal = np.outer(signal, steering(10))
    samples[:43_000] = samples[:43_000] - signal[:43_000] if before == "jammer" else 0
    error = run(Blue(rank=rank, train=8192), samples) - signal
    assert np.mean(np.abs(error[43_000:]) ** 2) < 0.5


def test_a_rank_above_the_live_channels_keeps_the_vectors():
    samples = continuous("none", 8000)[1] * [1, 1, 0, 1, 0]
    np.testing.assert_allclose(run(Blue(rank=4), samples), samples, atol=1e-3)


@pytest.mark.parametrize(("channels", "is_complex"), [(2, False), (33, False), (64, True)])
def test_any_number_of_channels_gains_its_share(channels, is_complex):
    rng = np.random.default_rng(0)
    signal = np.outer(rng.choice([-2, 2], 20_000), np.ones(channels))
    output = run(Blue(rank=1), signal + gaussian(rng, signal.shape, is_complex))
    assert np.mean(np.abs(output - signal) ** 2) < 1.1 / channels + 0.02


def test_frames_are_denoised_in_place():
    rng, pulse = np.random.default_rng(0), np.hanning(16)
    signal = np.outer(rng.choice([-1, 1], 3000), pulse).ravel()
    samples = signal + 0.5 * rng.standard_normal(len(signal)) + 5 * np.sin(np.arange(len(signal)))
    output = run(Blue(basis=pulse, frame=16), samples)
    assert np.mean((output - signal) ** 2) < 1.3 * 0.25 / 16


def test_a_few_vectors_between_gaps_use_the_last_fit():
    samples, block = continuous("gaussian", 8000)[1], Blue(rank=1)
    whole = run(block, samples)
    block.reset(9000)
    np.testing.assert_allclose(run(block, samples[:3]), whole[:3], atol=1e-3)


@pytest.mark.parametrize("route", ["blind", "steered"])
def test_memory_is_flat(route):
    samples, block, held = stream(route, bursts=10), Blue(**ROUTES[route]), []
    block.prepare(True, 5)
    tracemalloc.start()
    for _ in range(40):
        block.process(samples)
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert max(held[20:]) < max(held[:20]) + samples.nbytes


@pytest.mark.parametrize(
    ("options", "shape", "message"),
    [
        ({"rank": 6}, (999, 5), "above the 5 channels"),
        ({"rank": 0}, (999, 5), "whole number"),
        ({"rank": 1}, (20, 5), "too few"),
        ({"template": TEMPLATE.real}, (20, 5), "too few"),
        ({"rank": 1, "train": 20}, (999, 5), "give --train"),
        ({"rank": 1}, (999,), "--frame"),
        ({"rank": 1, "frame": 8}, (999, 5), "one channel"),
        ({}, (999, 5), "one way"),
        ({"rank": 1, "basis": [1, 1]}, (999, 2), "one way"),
        ({"rank": "auto", "coordinates": True}, (999, 5), "give --rank M"),
        ({"basis": [1, 1, 1]}, (999, 5), "vectors of 3"),
        ({"basis": [1, 1j]}, (999, 2), "stream is real"),
        ({"basis": [[1, 2], [2, 4], [0, 0]]}, (999, 3), "depend on each other"),
        ({"basis": [1, 1], "noise_covariance": [[1, 2], [2, 1]]}, (999, 2), "semi-definite"),
    ],
)
def test_what_cannot_work_is_refused(options, shape, message):
    with pytest.raises(InputError, match=message):
        run(Blue(**options), np.random.default_rng(0).standard_normal(shape))
