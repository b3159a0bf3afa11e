"""Waveforms and inputs as users bring them: distorted, quantised, noiseless, in any array."""

import numpy as np
import pytest
from support import signals
from support.signals import add, bpsk, noise, oversampled, qpsk, tally

import streamdet
from streamdet.detector.options import Options
from streamdet.detector.plan.waveform import make_waveform
from streamdet.detector.reference.decision import piece_sums
from streamdet.stream import InputError

BARKER = np.array([1, 1, 1, 1, 1, -1, -1, 1, 1, -1, 1, -1, 1.0])
TRUTH = 9077 * np.arange(1, 31)
TEMPLATES = {
    "Barker": BARKER,
    "Barker × 20": np.repeat(BARKER, 20),
    "sync word": np.repeat(bpsk(np.random.default_rng(1), 32), 10),
    "chirp": np.exp(1j * np.pi * np.arange(-512, 512) ** 2 / 8192),
    "Zadoff-Chu": np.exp(-129j * np.pi * np.arange(839) * np.arange(1, 840) / 839),
    "FSK": np.exp(0.2j * np.cumsum(np.repeat(bpsk(np.random.default_rng(2), 40), 8))),
}
DISTORTIONS = {
    "none": lambda burst: burst,
    "echo": lambda burst: np.convolve(burst, [1, 0, 0.3j]),
    "carrier offset": lambda burst: burst * np.exp(0.2j * np.pi * np.linspace(0, 1, len(burst))),
}


def scene(burst, snr_db, noise_rms=1.0):
    rng = np.random.default_rng(3)
    stream = noise_rms * noise(rng, TRUTH[-1] + 5000)
    for at in TRUTH:
        add(stream, at, burst, snr_db, rng.uniform(0, 7))
    return stream


@pytest.mark.parametrize("distortion", DISTORTIONS)
@pytest.mark.parametrize("name", TEMPLATES)
def test_what_a_matched_filter_finds_is_found_once(name, distortion):
    template = TEMPLATES[name]
    model, burst = streamdet.design(template), DISTORTIONS[distortion](template)
    for energy_db in (20, 27, 35, 50, 70):  # a matched filter needs 15
        stream = scene(burst, energy_db - 10 * np.log10(len(template)))
        found, extra = tally(streamdet.detect(stream, model, rate_hz=1e6), TRUTH, 4)
        assert found >= 27, energy_db
        assert extra <= 1, energy_db


@pytest.mark.parametrize("amplitude", [1, 300])
@pytest.mark.parametrize("noise_rms", [0, 0.2, 0.5])
def test_eight_bits_with_noise_under_one_step(noise_rms, amplitude):
    template = signals.oversampled(np.random.default_rng(4), 256)
    parts = scene(amplitude * template, 0, noise_rms).view(np.float32)
    stream = np.clip(np.round(parts), -128, 127).view(np.complex64)
    assert tally(streamdet.detect(stream, template), TRUTH) == (30, 0)


@pytest.mark.parametrize(
    "shape", [np.ones_like, np.copy, lambda t: np.exp(0.3j * t), lambda t: np.exp(3e-5j * t * t)]
)
def test_a_noiseless_constant_ramp_tone_or_sweep_is_no_burst(shape):
    template = signals.manchester(np.random.default_rng(5), 256)
    assert not streamdet.detect(shape(np.arange(1e5)), template)


@pytest.mark.parametrize(
    "convert",
    [
        list,
        lambda x: x.astype(np.int16),
        lambda x: x.astype(">f8"),
        lambda x: np.repeat(x, 2)[::2],
        lambda x: x[:, None],
        lambda x: np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1),
    ],
)
def test_any_kind_of_array_gives_the_same_events(convert):
    template = bpsk(np.random.default_rng(6), 128)
    stream = np.round(100 * scene(template, 10).real)
    expected = streamdet.detect(stream, template)
    assert len(expected) > 20
    assert streamdet.detect(convert(stream), template) == expected


def test_indices_are_exact_far_into_a_stream_or_refused():
    template = qpsk(np.random.default_rng(7), 128)
    stream, start = scene(template, 10), 2**51 + 1
    events = streamdet.detect(stream, template, start=start)
    assert [event.sample - start for event in events] == list(TRUTH)
    for start in (-1, 2**53):
        with pytest.raises(InputError, match="index"):
            streamdet.detect(stream, template, start=start)


def waveform_of(template):
    return make_waveform(streamdet.design(template), Options(), np.ones(1))


@pytest.mark.parametrize("period", [96, 112, 144, 160, 480])
def test_the_levels_of_a_long_pulse_train_are_taken_from_its_pulses(period):
    rng = np.random.default_rng(period)
    pulses = np.zeros((300, period), complex)
    pulses[:, 16:32] = qpsk(rng, 300 * 16).reshape(300, 16)
    template, stream = pulses.ravel(), noise(rng, 8 * pulses.size)
    w = waveform_of(template)
    seen = template[np.arange(len(template)) % w.glance < 16]
    assert w.glance > 16 and np.count_nonzero(seen) >= 500

    stream[50_000 : 50_000 + len(template)] += 100 * template
    (hit,) = streamdet.detect(stream, template, rate_hz=1e6)
    assert hit.sample == 50_000 and hit.amplitude == pytest.approx(100, rel=0.01)


@pytest.mark.parametrize("sps", [13, 22, 44])
def test_pieces_that_slide_by_cells_keep_their_degrees_of_freedom(sps):
    w = waveform_of(oversampled(np.random.default_rng(0), 32 * sps, sps))

    def freedom(weights):
        """Of the summed powers of pieces, each a column of weights on white products."""
        form = weights @ weights.T
        return np.trace(form) ** 2 / np.sum(form**2)

    impulses = np.eye(len(w.template))
    by_cells = np.array([piece_sums(w, row) for row in impulses])
    by_samples = np.array([np.convolve(row, np.ones(w.piece)) for row in impulses])
    assert w.cell > 1 and freedom(by_cells) == pytest.approx(freedom(by_samples), rel=0.01)
