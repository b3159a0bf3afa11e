"""detect, play and sink as users run them."""

import json
import os
import pty
import signal
import subprocess

import numpy as np
import pytest
from support.captures import sigmf_pair
from support.chain import (
    LOOK,
    PATIENCE_S,
    command,
    detections_in,
    finish,
    free_endpoint,
    read_until,
    records,
    started,
    write_capture,
)
from support.shared import shared_path


@pytest.fixture
def capture(tmp_path):
    write_capture(tmp_path / "capture.cf32")
    return tmp_path / "capture.cf32"


def test_a_real_recording_gives_the_same_events_through_the_chain(capsys):
    folder = shared_path("captures/wifi-lltf")
    case = json.loads((folder / "case.json").read_text())
    source = (folder / case["file"], "--format", "ci16_le", "--rate", "20M")
    look = ("--template", folder / "template.npy")
    assert command("detect", *source, *look) == 0
    direct = records(capsys.readouterr().out)
    near = abs(np.subtract.outer([hit["sample"] for hit in direct], case["truth"])) <= 12
    assert near.any(axis=0).sum() >= 69
    assert (~near.any(axis=1)).sum() <= 8

    samples, decisions = free_endpoint(), free_endpoint()
    with (
        started("sink", decisions) as sink,
        started("detect", samples, *look, "--to", decisions) as detect,
        started("play", *source, "--to", samples) as play,
    ):
        assert finish(sink)[:2] == (0, direct)
        assert finish(detect)[0] == finish(play)[0] == 0


def test_several_sinks_and_no_overwriting(capture, tmp_path, capsys):
    to = [
        word for name in ("a.jsonl", "a.csv", "bursts/") for word in ("--to", f"{tmp_path}/{name}")
    ]
    assert command("detect", capture, *LOOK, "--rate", "1M", *to, "--to", "-") == 0
    out, err = capsys.readouterr()
    assert records(out) == records((tmp_path / "a.jsonl").read_text())
    assert len(records(out)) == len((tmp_path / "a.csv").read_text().splitlines()) - 1 == 10
    assert len(list((tmp_path / "bursts").glob("*.sigmf-data"))) == 10
    assert "1 per hour" in err
    assert "10 detections, 200,000 samples" in err
    assert command("detect", capture, *LOOK, *to) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert command("detect", capture, *LOOK, *to, "--overwrite") == 0
    assert command("play", capture, "--to", capture, "--overwrite") == 1
    assert capture.stat().st_size == 1_600_000


@pytest.mark.parametrize(
    "line",
    [
        "play x --to x.sigmf-meta",
        "play notes.sigmf-meta --to capture.cf32",
        "play capture.cf32 --to capture.cf32.hdr",
        "play capture.cf32.hdr --to capture.cf32",
        "blue x.sigmf-meta --frame 4 --rank 1 --to out.cf32 --save-projection x.sigmf-data",
        "blue capture.cf32,x --rank 1 --to out.cf32 --save-projection capture.cf32",
        "blue x --frame 4 --basis basis.npy --to basis.npy",
    ],
)
def test_an_input_is_spared_however_it_is_named(capture, tmp_path, monkeypatch, capsys, line):
    monkeypatch.chdir(tmp_path)
    sigmf_pair(tmp_path / "x", capture.read_bytes(), datatype="cf32_le")
    sigmf_pair(tmp_path / "notes", b"", datatype="cf32_le", dataset=capture.name)
    (tmp_path / "capture.cf32.hdr").write_text("headers")
    np.save("basis.npy", np.ones(4))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert command(*line.split(), "--overwrite") == 1
    assert "is an input" in capsys.readouterr().err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_the_file_on_standard_input_is_spared(capture):
    line = ("play", "-", "--format", "cf32", "--to", capture, "--overwrite")
    with capture.open("rb") as file, started(*line, stdin=file) as play:
        code, _, err = finish(play)
    assert code == 1 and "is an input" in err
    assert capture.stat().st_size == 1_600_000


def test_one_bad_file_does_not_stop_the_rest(tmp_path, capsys):
    for name in ("a.cf32", "c.cf32"):
        write_capture(tmp_path / name, 40_000)
    (tmp_path / "b.wav").write_text("not a recording")
    assert command("detect", tmp_path, *LOOK) == 1
    out, err = capsys.readouterr()
    assert [hit["file"][-6:] for hit in records(out)] == ["a.cf32"] * 2 + ["c.cf32"] * 2
    assert "b.wav" in err


@pytest.mark.parametrize(
    "words", [("detect", *LOOK), ("blue", "--channels", 5, "--rank", 1), ("play",)]
)
def test_an_empty_file_is_refused_and_replaces_nothing(tmp_path, capsys, words):
    (empty := tmp_path / "empty.cf32").touch()
    (earlier := tmp_path / "earlier").write_text("results")
    assert command(words[0], empty, *words[1:], "--to", earlier, "--overwrite") == 1
    [line] = capsys.readouterr().err.splitlines()
    assert f"no samples in {empty}" in line
    assert earlier.read_text() == "results"


def test_start_duration_and_threads_keep_the_events(capture):
    whole = [hit["sample"] for hit in detections_in(capture, "--threads", 1)]
    assert detections_in(capture, "--threads", 2) == detections_in(capture, "--threads", 1)
    part = detections_in(capture, "--rate", "1M", "--start", "40k", "--duration", "60ms")
    assert [hit["sample"] for hit in part] == whole[2:5]


def test_one_file_per_antenna(tmp_path, capsys):
    array = write_capture(tmp_path / "all.cf32", 60_000, channels=3)
    for antenna in range(3):
        array[:, antenna].tofile(tmp_path / f"{antenna}.cf32")
    assert command("detect", ",".join(f"{tmp_path}/{n}.cf32" for n in range(3)), *LOOK) == 0
    apart = records(capsys.readouterr().out)
    assert len(apart) == 3
    assert apart == detections_in(tmp_path / "all.cf32", "--channels", 3)


def test_duration_ends_any_source(tmp_path):
    assert command("play", "sim:samples=1M", "--duration", "5ms", "--to", tmp_path / "a.cf32") == 0
    assert (tmp_path / "a.cf32").stat().st_size == 40_000


def test_the_simulator_takes_the_rate_and_channels_flags(tmp_path):
    flags = ("--rate", "2M", "--channels", 3, "--to", tmp_path / "a.cf32")
    assert command("play", "sim:samples=5ms", *flags) == 0
    assert (tmp_path / "a.cf32").stat().st_size == 10_000 * 3 * 8


def test_silence_and_non_finite_samples_are_explained(tmp_path, capsys):
    samples = write_capture(tmp_path / "a.cf32", 60_000, snr_db=10).conj()
    samples[100:103] = np.nan
    samples.tofile(tmp_path / "a.cf32")
    assert command("detect", tmp_path / "a.cf32", *LOOK, "--status", "60") == 0
    out, err = capsys.readouterr()
    assert not out
    assert "3 non-finite samples" in err
    assert "best score" in err
    assert "I and Q" in err
    [status] = records(err)
    assert (status["samples"], status["nonfinite"], status["lost"]) == (60_000, 3, 0)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["detect", "absent.cf32", *LOOK], "does not exist"),
        (["detect", "sim:"], "--model"),
        (["detect", "sim:", "--model", "absent.npz"], "absent.npz"),
        (["detect", "-", "--format", "cf31", *LOOK], "unknown sample format"),
        (["detect", "ftp://127.0.0.1/a", *LOOK], "unknown source"),
        (["detect", "sim:", *LOOK, "--offset", "-3x"], "not a number"),
        (["detect", "sim:", *LOOK, "--offset", "-900k"], "offset"),
        (["detect", "sim:", *LOOK, "--gain", "3"], "--gain does not apply"),
        (["detect", "sim:", *LOOK, "--share", "5k"], "--cluster"),
        (["play", "sim:"], "--to"),
        (["play", "sim:", "--to", "tcp://127.0.0.1"], "not an endpoint"),
        (["sink", "a.jsonl"], "not an endpoint"),
    ],
)
def test_mistakes_get_one_line(arguments, words, capsys):
    assert command(*arguments) != 0
    out, err = capsys.readouterr()
    lines = [line for line in err.splitlines() if "simulating" not in line]
    assert (out, len(lines)) == ("", 1)
    assert words in lines[0]


def test_a_closed_pipe_ends_quietly(capture):
    with started("detect", capture, "--loop", *LOOK) as detect:
        detect.stdout.readline()
        detect.stdout.close()
        assert detect.wait(60) == 0
        assert "threshold" in detect.stderr.readlines()[-1]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_flushes_what_a_silent_pipe_has_sent(capture, number):
    last = detections_in(capture)[-1]["sample"]
    with started(
        "detect", "-", "--format", "cf32", *LOOK, "--status", "0.01", stdin=subprocess.PIPE
    ) as detect:
        detect.stdin.buffer.write(capture.read_bytes()[: 8 * (last + 128)])
        detect.stdin.flush()
        read_until(detect.stderr, f'"samples":{last + 128},')
        detect.send_signal(number)
        assert detect.wait(60) == 128 + number
        assert records(detect.stdout.read())[-1]["sample"] == last


def test_a_killed_replay_is_not_a_clean_end(capture):
    endpoint = free_endpoint()
    with (
        started("play", capture, "--loop", "--to", endpoint) as play,
        started("detect", endpoint + "?timeout=0.2", *LOOK) as detect,
    ):
        detect.stdout.readline()
        play.kill()
        _, err = detect.communicate(timeout=60)
    assert detect.returncode == 1
    assert "died before the stream's end" in err


def test_a_terminal_gets_a_table_and_a_progress_bar(capture):
    ours, theirs = pty.openpty()
    paced = ("--rate", "300k", "--realtime")
    with started("detect", capture, *LOOK, *paced, stdout=theirs, stderr=theirs) as detect:
        assert detect.wait(PATIENCE_S) == 0
    shown = os.read(ours, 1 << 16).decode()
    os.close(ours)
    os.close(theirs)
    assert "snr_db" in shown
    assert shown.count("preamble") == 10
    assert "[#" in shown
    assert "{" not in shown
