"""What a detection says of its burst, against the Cramér–Rao bounds."""

import numpy as np
import pytest
import scipy.signal
from support import frames, signals
from support.signals import noise

import streamdet

LENGTH, SPACING, COUNT = 256, 2500, 200


def scene(snr_db, background, most_offset):
    """Bursts of a band-limited signal at random delays, phases and offsets; and those truths."""
    rng = np.random.default_rng(1)
    template = signals.oversampled(rng, LENGTH)
    stream = noise(rng, SPACING * (COUNT + 1), background)
    delays = rng.uniform(-0.5, 0.5, COUNT)
    phases = rng.uniform(-np.pi, np.pi, COUNT)
    offsets = rng.uniform(-most_offset, most_offset, COUNT)
    spectrum, time = np.fft.fft(np.pad(template, 128)), np.arange(-128, LENGTH + 128)
    for i in range(COUNT):
        delayed = np.fft.ifft(spectrum * np.exp(-2j * np.pi * np.fft.fftfreq(512) * delays[i]))
        burst = delayed * np.exp(2j * np.pi * offsets[i] * time)
        signals.add(stream, SPACING * (i + 1) - 128, burst, snr_db, phases[i])
    return template, stream, SPACING * np.arange(1, COUNT + 1) + delays, phases, offsets


def bounds(template, snr_db):
    """Standard deviations of delay, phase and frequency when all three are unknown."""
    spectrum = np.fft.fft(np.pad(template, 128))
    slope = np.fft.ifft(spectrum * -2j * np.pi * np.fft.fftfreq(512))[128:-128]
    jacobian = np.array([slope, 1j * template, 2j * np.pi * np.arange(LENGTH) * template])
    fisher = 2 * 10 ** (snr_db / 10) * (jacobian.conj() @ jacobian.T).real
    return np.sqrt(np.diag(np.linalg.inv(fisher)))


def rms(errors):
    return np.sqrt(np.mean(np.square(errors)))


@pytest.mark.parametrize("background", ["gaussian", "class-a"])
@pytest.mark.parametrize(("most_offset", "search"), [(0, 0), (4e-4, 0), (0.01, 0.01)])
@pytest.mark.parametrize("snr_db", [0, 10, 20])
def test_errors_are_near_the_bound(snr_db, most_offset, search, background):
    template, stream, times, phases, offsets = scene(snr_db, background, most_offset)
    found = streamdet.detect(stream, 3 * template, rate_hz=1.0, pfa=1e-10, max_offset_hz=search)
    assert len(found) == COUNT
    phases = phases + 2 * np.pi * offsets * ([d.sample for d in found] - np.round(times))
    errors = [
        rms([d.sample + d.fraction for d in found] - times),
        rms(np.angle(np.exp(1j * ([d.phase_rad for d in found] - phases)))),
        rms([d.offset_hz for d in found] - offsets),
    ]
    assert np.all(errors < 2 * bounds(template, snr_db)), errors / bounds(template, snr_db)
    assert all(abs(d.fraction) <= 0.5 for d in found)
    assert np.mean([d.amplitude for d in found]) == pytest.approx(10 ** (snr_db / 20) / 3, rel=0.03)
    assert np.mean([d.snr_db for d in found]) == pytest.approx(snr_db, abs=0.7)


def test_timing_survives_clipping():
    template, stream, times, _, _ = scene(30, "gaussian", 0)
    clipped = np.clip(stream.real, -5, 5) + 1j * np.clip(stream.imag, -5, 5)
    found = streamdet.detect(clipped, template, rate_hz=1.0, pfa=1e-10)
    assert np.abs([d.sample + d.fraction for d in found] - times).max() < 0.5
    assert np.isfinite(
        [[d.score, d.match, d.snr_db, d.phase_rad, d.offset_hz] for d in found]
    ).all()


def test_match_is_the_normalised_correlation():
    rng = np.random.default_rng(2)
    template, stream = signals.qpsk(rng, 500), noise(rng, 9000)
    signals.add(stream, 4000, template, 0, 1.0)
    (found,) = streamdet.detect(stream, template)
    window = stream[4000:4500]
    plain = abs(np.vdot(template, window)) / np.linalg.norm(template) / np.linalg.norm(window)
    assert found.match == pytest.approx(plain, abs=0.01)


def test_a_burst_that_the_stream_cuts_short_is_placed_within_it():
    rng = np.random.default_rng(20)
    template, stream = signals.oversampled(rng, 240, 8), noise(rng, 5000)
    stream[-238:] += 3 * template[:-2]
    (event,) = streamdet.detect(stream, template)
    assert (event.sample + event.length, event.fraction) == (len(stream), 0.5)


@pytest.mark.parametrize("is_square", [False, True], ids=["smooth peak", "pointed peak"])
def test_an_echo_is_not_taken_for_a_burst_that_falls_between_the_screens_outputs(is_square):
    rng = np.random.default_rng(1)
    symbols = signals.qpsk(rng, 512)
    template = np.repeat(symbols, 16) if is_square else scipy.signal.resample(symbols, 4096)
    echoed = np.convolve(template, np.r_[1, np.zeros(41), 0.95j])
    stream, starts = frames.on_air(rng, [echoed] * 40, 4 * len(template))
    assert signals.tally(streamdet.detect(stream, template), starts, 2) == (40, 0)
