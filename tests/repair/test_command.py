"""`streamdet clean`, and the sample formats that it, `play` and `blue` write."""

import subprocess
import sys
import wave

import numpy as np
import pytest
from support.captures import read
from support.signals import noise

from streamdet.cli.main import execute

N, HITS = 30_000, np.arange(700, 29_000, 331)


@pytest.fixture
def stored():
    """A tone as cu8, and the same with impulses."""
    tone = 0.2 * np.exp(0.2j * np.arange(N)) + 0.01 * noise(np.random.default_rng(0), N)
    good = np.rint(tone.view(float) * 128 + 128).astype(np.uint8).reshape(N, 2)
    hit = good.copy()
    hit[HITS] = 255, 0
    return good, hit


def test_a_pipe_keeps_its_format_and_every_good_byte(stored):
    good, hit = stored
    line = [sys.executable, "-m", "streamdet", "clean", "-", "--format", "cu8", "--to", "-"]
    result = subprocess.run(line, input=hit.tobytes(), capture_output=True, check=True)
    out = np.frombuffer(result.stdout, np.uint8).reshape(N, 2)
    assert np.abs(out.astype(int) - good).max() < 8
    changed = np.count_nonzero((out != hit).any(axis=1))
    assert len(HITS) <= changed <= len(HITS) + 2
    assert b" samples repaired" in result.stderr


def test_16_bit_audio_stays_16_bit_audio(tmp_path):
    good = np.rint(8000 * np.sin(0.2 * np.arange(N))).astype("<i2")
    hit = good.copy()
    hit[HITS] = 32767
    with wave.open(str(tmp_path / "in.wav"), "wb") as file:
        file.setparams((1, 2, 22050, N, "NONE", ""))
        file.writeframes(hit.tobytes())
    assert execute(["clean", str(tmp_path / "in.wav"), "--to", str(tmp_path / "out.wav")]) == 0
    with wave.open(str(tmp_path / "out.wav")) as file:
        assert file.getparams()[:4] == (1, 2, 22050, N)
        out = np.frombuffer(file.readframes(N), "<i2")
    assert np.abs(out.astype(int) - good).max() < 200


@pytest.mark.parametrize(
    ("words", "name", "size"),
    [
        (["play"], "out", 8),
        (["play", "--to-format", "input"], "out", 2),
        (["play", "--to-format", "ci16"], "out.sigmf-data", 4),
        (["clean"], "out.sigmf-data", 2),
        (["clean"], "out.cf32", 8),
        (["clean", "--to-format", "cf32"], "out", 8),
        (
            ["blue", "--frame", "4", "--rank", "1", "--train", "2000", "--to-format", "ci8"],
            "out",
            2,
        ),
    ],
)
def test_the_format_that_is_written(stored, tmp_path, words, name, size):
    stored[0].tofile(tmp_path / "in.cu8")
    assert execute([*words, str(tmp_path / "in.cu8"), "--to", str(tmp_path / name)]) == 0
    assert (tmp_path / name).stat().st_size == N * size


@pytest.mark.parametrize("name", ["out.wav", "out.npy", "out.sigmf"])
def test_containers_read_back_the_same(stored, tmp_path, name):
    stored[0].tofile(tmp_path / "in.cu8")
    words = ["clean", str(tmp_path / "in.cu8"), "--rate", "1M", "--to", str(tmp_path / name)]
    assert execute(words) == 0
    assert np.array_equal(read(tmp_path / name), read(tmp_path / "in.cu8"))


@pytest.mark.parametrize(
    ("to", "format", "message"),
    [
        ("out.cf32", "cu8", "cannot hold cu8"),
        ("out.npy", "ci16", "cannot hold ci16_le"),
        ("out.wav", "ci8", "cannot hold ci8"),
        ("out", "ri16", "these are IQ"),
        ("out", "mp3", "unknown sample format"),
        ("ipc://link", "cu8", "files and standard output"),
    ],
)
def test_a_format_that_cannot_be_written_is_refused(
    stored, tmp_path, monkeypatch, capsys, to, format, message
):
    monkeypatch.chdir(tmp_path)
    stored[0].tofile("in.cu8")
    assert execute(["play", "in.cu8", "--rate", "1M", "--to", to, "--to-format", format]) == 1
    assert message in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["in.cu8"]
