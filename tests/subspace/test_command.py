"""``streamdet blue`` on files and over ZeroMQ."""

from pathlib import Path

import numpy as np
import pytest
from support.arrays import RATE_HZ, TEMPLATE, run, scene, sinr_loss_db, steering
from support.captures import play, sigmf_pair
from support.chain import command, finish, started

from streamdet import Blue
from streamdet.flow.denoising import Denoising
from streamdet.flow.stages import Transform
from streamdet.sources.files import open_file
from streamdet.stream import Chunk, Gap, Retune, StreamInfo, Tag

SAMPLES = scene(bursts=10, snr_db=10).samples
BLUE = ("blue", "in.cf32", "--channels", 5)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    SAMPLES.tofile("in.cf32")
    np.save("template.npy", TEMPLATE)
    np.save("basis.npy", steering(10))
    np.savetxt("basis.csv", steering([10]).T, delimiter=",")
    np.savetxt("noise.txt", np.eye(5))


def written(name="out.cf32"):
    return np.fromfile(name, np.complex64)


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--rank 1", {"rank": 1}),
        ("--rank auto --pursuit logcosh", {"rank": "auto", "pursuit": "logcosh"}),
        ("--basis basis.npy --train 10k", {"basis": steering(10), "train": 10_000}),
        ("--template template.npy --coordinates", {"template": TEMPLATE, "coordinates": True}),
        (
            "--basis basis.csv --noise-covariance noise.txt",
            {"basis": steering(10), "noise_covariance": np.eye(5)},
        ),
    ],
)
def test_the_command_writes_what_the_block_returns(flags, options):
    assert command(*BLUE, *flags.split(), "--to", "out.cf32") == 0
    np.testing.assert_allclose(written(), run(Blue(**options), SAMPLES).ravel(), atol=1e-4)


def test_a_saved_projection_gives_the_same_output():
    assert (
        command(*BLUE, "--basis", "basis.npy", "--save-projection", "p.npz", "--to", "a.cf32") == 0
    )
    assert command(*BLUE, "--projection", "p.npz", "--to", "out.cf32") == 0
    assert np.mean(np.abs(written() - written("a.cf32")) ** 2) < 0.01


def test_gaps_keep_their_place():
    captures = [
        {"sample_start": 0, "global_index": 0},
        {"sample_start": 9000, "global_index": 9500},
    ]
    meta = sigmf_pair(Path("gap"), SAMPLES.tobytes(), captures, datatype="cf32_le", num_channels=5)
    assert command("blue", meta, "--rank", 1, "--to", "out.sigmf-meta") == 0
    samples, events, _ = play(open_file("out.sigmf-meta"))
    assert samples.shape == SAMPLES.shape
    assert events == [Gap(sample=9000, lost=500)]


def with_gaps(samples, *starts):
    """A recording that lacks 500 samples before each of these."""
    captures = [
        {"sample_start": s, "global_index": s + 500 * n} for n, s in enumerate([0, *starts])
    ]
    channels = samples[0].size
    return sigmf_pair(
        Path("gap"), samples.tobytes(), captures, datatype="cf32_le", num_channels=channels
    )


@pytest.mark.parametrize("starts", [(20,), (20, 40, 45)])
@pytest.mark.parametrize("flags", ["--rank 1", "--basis basis.npy", "--template template.npy"])
def test_vectors_before_an_early_gap_are_denoised_by_the_first_fit(flags, starts):
    meta = with_gaps(SAMPLES, *starts)
    assert command("blue", meta, *flags.split(), "--to", "out.sigmf-meta") == 0
    samples, events, _ = play(open_file("out.sigmf-meta"))
    assert events == [Gap(sample=s + 500 * n, lost=500) for n, s in enumerate(starts)]
    assert samples.shape == SAMPLES.shape
    assert command(*BLUE, *flags.split(), "--to", "unbroken.cf32") == 0
    error = samples[:45] - written("unbroken.cf32").reshape(-1, 5)[:45]
    assert np.mean(np.abs(error) ** 2) < 1 < 100 < np.mean(np.abs(SAMPLES[:45]) ** 2)


def test_frames_keep_their_grid_across_an_early_gap():
    pulses = np.outer(np.random.default_rng(0).choice([-1, 1], 3000), np.hanning(16)).ravel()
    sent = np.delete(pulses, np.s_[32:532]).astype(np.complex64)
    assert command("blue", with_gaps(sent, 32), "--frame", 16, "--rank", 1, "--to", "out.cf32") == 0
    np.testing.assert_allclose(written()[:32], sent[:32], atol=0.05)


def test_the_template_is_sought_at_the_new_rate_after_a_retune():
    block = Blue(template=TEMPLATE, rate_hz=4 * RATE_HZ, max_offset_hz=10_000, coordinates=True)
    stage = Denoising(block, StreamInfo(channels=5, rate_hz=4 * RATE_HZ))
    made = scene(offset_hz=9000)
    outputs = [*stage.process(Chunk(0, scene(snr_db=-99).samples[:9000]))]
    outputs += stage.interrupt(Retune(sample=9000, rate_hz=RATE_HZ, frequency_hz=None))
    assert outputs[-1].rate_hz == RATE_HZ
    outputs = [*stage.process(Chunk(9000, made.samples)), *stage.flush()]
    assert sinr_loss_db(made, np.concatenate([chunk.samples for chunk in outputs])) < 0.5


def test_tags_and_indices_come_out_with_their_vectors():
    stage, tag = Transform(Blue(rank=1, train=5000), StreamInfo(channels=5)), Tag(1100, "mark", 1)
    outputs = [*stage.process(Chunk(1000, SAMPLES[:200], [tag]))]
    outputs += [*stage.process(Chunk(1200, SAMPLES[200:])), *stage.flush()]
    assert (outputs[0].start, outputs[-1].end) == (1000, 1000 + len(SAMPLES))
    assert list(outputs[0].tags) == [tag]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--rank 6", "above the 5 channels"),
        ("--rank many", "whole number"),
        ("", "one way"),
        ("--basis missing.npy", "missing.npy"),
        ("--projection template.npy", "not a streamdet projection"),
        ("--rank 1 --save-projection basis.npy", "exists"),
        ("--basis basis.npy --save-projection basis.npy --overwrite", "is an input"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_no_output(flags, message, capsys):
    assert command(*BLUE, *flags.split(), "--to", "out.cf32") != 0
    assert message in capsys.readouterr().err.splitlines()[-1]
    assert not Path("out.cf32").exists()


@pytest.mark.parametrize("name", ["out.cf32", "out.sigmf", "out.sigmf-meta", "basis.npy"])
def test_too_few_samples_are_refused_and_no_file_is_touched(name, capsys):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert command(*BLUE, "--rank", 1, "--duration", 20, "--to", name, "--overwrite") != 0
    assert "20 vectors are too few" in capsys.readouterr().err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_the_shape_of_a_matrix_is_stated(capsys):
    assert command(*BLUE, "--basis", "basis.csv", "--to", "out.cf32") == 0
    assert "basis.csv: 5 × 1 complex values" in capsys.readouterr().err


def test_the_flowgraph_finds_every_burst_through_the_jammer():
    with started("run", Path(__file__).parents[2] / "flowgraphs" / "blue.toml") as process:
        code, records, _ = finish(process)
    assert code == 0
    assert [record["sample"] // 20_000 for record in records] == list(range(20))
