"""A channel out of a stream: `Tuner`, and `play --offset --bandwidth`."""

import numpy as np
import pytest
import sigmf
from support.chain import command
from support.signals import noise

from streamdet.extract.tuner import Tuner
from streamdet.flow.tuning import Tuning
from streamdet.stream import Chunk, Gap, Retune, StreamInfo, Tag

N = 100_003
TIME = np.arange(N)


def tone(hz):
    return np.exp(2j * np.pi * hz / 1e6 * TIME)


def tuned(samples, size=N, start=0, bandwidth_hz=25e3):
    channels = samples.shape[1] if samples.ndim > 1 else 1
    tuner = Tuner(1e6, -123_456, bandwidth_hz, np.iscomplexobj(samples), channels)
    tuner.reset(start)
    out = [tuner.process(samples[at : at + size]) for at in range(start, N, size)]
    return np.concatenate([*out, tuner.flush()]), tuner


@pytest.mark.parametrize(("bandwidth_hz", "step"), [(25e3, 32), (700e3, 1), (None, 1)])
def test_the_channel_passes_without_delay_or_change_of_phase(bandwidth_hz, step):
    out, tuner = tuned(tone(-123_456 + 12e3), bandwidth_hz=bandwidth_hz)
    assert tuner.decimation == step
    assert np.abs(out - tone(12e3)[::step])[50:-50].max() < 1e-3


@pytest.mark.parametrize("away_hz", [15.7e3, -31_250, 200e3])
def test_other_channels_are_65_db_down(away_hz):
    assert np.abs(tuned(tone(-123_456 + away_hz))[0][50:-50]).max() < 10 ** (-65 / 20)


def test_real_streams_and_arrays():
    stream = noise(np.random.default_rng(0), N)
    array, _ = tuned(np.column_stack([stream.real, stream.imag]))
    assert array @ [1, 1j] == pytest.approx(tuned(stream)[0], abs=1e-5)


def test_cuts_do_not_matter_and_the_past_is_forgotten():
    stream = noise(np.random.default_rng(0), N)
    stream[77] = np.nan
    whole, tuner = tuned(stream)
    assert np.isfinite(whole).all()
    assert np.array_equal(tuned(stream, 997)[0], whole)
    late, _ = tuned(stream, start=12_345)
    assert len(late) == len(whole) - 386
    assert np.array_equal(late[tuner.memory // 32 :], whole[386 + tuner.memory // 32 :])


def test_gaps_retunes_and_tags_are_those_of_the_channel():
    stage = Tuning(StreamInfo(rate_hz=1e6, frequency_hz=1e8), 1e5, 80e3)
    tags = [Tag(0, "rx_rate", 1e6), Tag(0, "rx_freq", 1e8), Tag(500, "mine", 7)]
    stage.process(Chunk(0, np.ones(1000, np.complex64), tags))
    chunk, gap = stage.interrupt(Gap(sample=1000, lost=200))
    assert [(tag.sample, tag.value) for tag in chunk.tags] == [(0, 1e5), (0, 1.001e8), (50, 7)]
    assert (len(chunk.samples), gap) == (100, Gap(sample=100, lost=20))
    (retune,) = stage.interrupt(Retune(sample=1200, rate_hz=2e6, frequency_hz=2e8))
    assert retune == Retune(sample=120, rate_hz=2e5, frequency_hz=2.001e8)


def test_play_records_a_channel_with_its_rate_and_frequency(tmp_path, capsys):
    tone(201e3).astype(np.complex64).tofile(tmp_path / "in.cf32")
    words = "play", tmp_path / "in.cf32", "--to", tmp_path / "out.sigmf-meta", "--bandwidth", "40k"
    assert command(*words, "--offset", "200k") == 1
    assert command(*words, "--offset", "490k", "--rate", "1M") == 1
    messages = capsys.readouterr().err
    assert "give --rate" in messages and "does not fit" in messages
    assert command(*words, "--offset", "200k", "--rate", "1M", "--frequency", "433M") == 0
    recording = sigmf.sigmffile.fromfile(tmp_path / "out.sigmf-meta")
    assert recording.get_global_field("core:sample_rate") == 50e3
    assert recording.get_captures()[0]["core:frequency"] == 433.2e6
    assert np.abs(recording.read_samples() - tone(1e3)[::20])[50:-50].max() < 1e-3
