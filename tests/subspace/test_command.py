"""``streamdet blue`` on files and over ZeroMQ."""

from pathlib import Path

import numpy as np
import pytest
from support.arrays import TEMPLATE, run, scene, steering
from support.captures import play, sigmf_pair
from support.chain import command, finish, started

from streamdet import Blue
from streamdet.flow.stages import Transform
from streamdet.sources.files import open_file
from streamdet.stream import Chunk, Gap, StreamInfo, Tag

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
