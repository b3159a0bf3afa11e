"""No output is cut short, mixed with another, or written over something of value."""

import json
import os
import select
import signal
import socket
import subprocess
import sys
import tarfile

import numpy as np
import pytest
import sigmf
import soundfile
from support.captures import play, read, sigmf_pair
from support.captures import signal as iq
from support.chain import LOOK, command, finish, read_until, records, started, write_capture

from streamdet.sinks.base import Feed
from streamdet.sinks.files import open_file_sink
from streamdet.sources.files import open_file
from streamdet.stream import Chunk, Gap, Retune, StreamInfo, Tag

X = iq()


@pytest.fixture(autouse=True)
def samples(tmp_path, monkeypatch):
    """Those of x.cf32, in the working folder."""
    monkeypatch.chdir(tmp_path)
    return write_capture(tmp_path / "x.cf32")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def shell(line):
    """The exit code and the messages of a command line with redirections."""
    done = subprocess.run(
        ["bash", "-o", "pipefail", "-c", f'"$0" -m streamdet {line}', sys.executable],
        capture_output=True,
        text=True,
    )
    assert "Traceback" not in done.stderr and "Exception" not in done.stderr, done.stderr
    return done.returncode, done.stderr


def test_a_stop_and_continue_on_a_full_pipe_loses_nothing(samples):
    unbuffered = os.environ | {"PYTHONUNBUFFERED": "1"}
    with started("play", "x.cf32", "--to", "-", env=unbuffered, text=False) as process:
        select.select([process.stdout], [], [])  # it is now within one long write
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)
        process.send_signal(signal.SIGCONT)
        assert len(process.stdout.read()) == samples.nbytes


def test_a_pipe_that_does_not_block_gets_everything(samples):
    ours, theirs = os.pipe()
    os.set_blocking(theirs, False)
    with started("play", "x.cf32", "--to", "-", stdout=theirs), os.fdopen(ours, "rb") as pipe:
        os.close(theirs)
        assert pipe.read() == samples.tobytes()


def test_the_other_destinations_are_finished_when_a_pipe_closes(tmp_path, samples):
    ours, theirs = os.pipe()
    os.close(ours)
    for line in (("detect", *LOOK, "--to", "hits.jsonl"), ("play", "--to", "copy.cf32")):
        both = {"stdout": theirs, "stderr": theirs}
        with started(line[0], "x.cf32", "--to", "-", *line[1:], "--status", 1, **both) as process:
            assert process.wait() == 0
    os.close(theirs)
    assert len(records((tmp_path / "hits.jsonl").read_text())) == 10
    assert np.array_equal(read("copy.cf32"), samples)


@pytest.mark.parametrize(
    ("line", "code", "words"),
    [
        ("play x.cf32 --to - >&-", 1, "standard output: it is closed"),
        ("play x.cf32 --to - >/dev/full", 1, "standard output: No space left"),
        ("--version >/dev/full", 1, "standard output: No space left"),
        ("play - --format cu8 --to y.cf32 <&-", 1, "standard input cannot be read"),
        ("play x.cf32 --to - >>x.cf32", 1, "is an input"),
        ("play x.cf32 --to y.cf32 >&-", 0, "200,000 samples"),
        ("play x.cf32 --to y.cf32 --status 1 2>&-", 0, ""),
        ("play x.cf32 --to y.cf32 --status 1 2>/dev/full", 0, ""),
    ],
)
def test_closed_and_full_standard_streams(samples, line, code, words):
    got, err = shell(line)
    assert got == code and words in err
    assert np.array_equal(read("x.cf32" if code else "y.cf32"), samples)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("play sim:template=in.npy --to in.npy", "is an input"),
        ("detect sim:save_template=in.npy,overwrite --template in.npy", "is an input"),
        ("play x.cf32 --to link.cf32", "is an input"),
        ("play all.sigmf-collection --to a.sigmf-data", "is an input"),
        ("play x.cf32 --to key --to ipc://link?curve=key&subscribers=0", "is an input"),
        ("detect sim:truth=y.jsonl --template in.npy --to y.jsonl", "written twice"),
        ("play sim:save_template=y.npy --to ./y.npy", "written twice"),
        ("play x.cf32 --to y.sigmf-meta --to y.sigmf-data", "written twice"),
        ("play x.cf32 --to y.flac", "cannot record"),
    ],
)
def test_files_are_kept_apart(tmp_path, capsys, line, words):
    np.save("in.npy", X[:128])
    os.link("x.cf32", "link.cf32")
    sigmf_pair(tmp_path / "a", bytes(400))
    streams = {"collection": {"core:streams": [{"name": "a"}]}}
    (tmp_path / "all.sigmf-collection").write_text(json.dumps(streams))
    assert command("keygen", "key") == 0
    before = contents(tmp_path)
    assert command(*line.split(), "--overwrite") == 1
    assert words in capsys.readouterr().err
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("second", "words"),
    [
        ('source = "sim:"\nto = "x.cf32"', "x.cf32 is also read by block 'a'"),
        ('source = "sim:"\nto = "./y.cf32"', "y.cf32 is also written by block 'a'"),
        ('source = "y.cf32"\nto = "z.cf32"', "y.cf32 is also written by block 'a'"),
        ('source = "sim:truth=flow.toml,overwrite"\nto = "z.cf32"', "also read by `run`"),
    ],
)
def test_the_blocks_of_a_flowgraph_are_kept_apart(tmp_path, monkeypatch, capsys, second, words):
    block = '[blocks.{}]\ncommand = "play"\noverwrite = true\n{}\n'.format
    first = 'source = "x.cf32"\nto = "y.cf32"'
    (tmp_path / "flow.toml").write_text(block("a", first) + block("b", second))
    before = contents(tmp_path)
    monkeypatch.chdir(tmp_path.parent)
    assert command("run", tmp_path / "flow.toml") == 1
    assert words in capsys.readouterr().err
    assert contents(tmp_path) == before


@pytest.mark.parametrize("source", ["rtl_tcp://127.0.0.1:{port}", "- --format cu8 </dev/null"])
def test_a_radio_that_gives_nothing_leaves_the_old_results(tmp_path, source):
    to = "--to a.jsonl --to a.csv --to a.sigmf-meta --to bursts/ --overwrite"
    assert command("detect", "x.cf32", *LOOK, *to.split()) == 0
    before = contents(tmp_path)
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        source = source.format(port=unheard.getsockname()[1])
        assert shell(f"detect {source} --template {LOOK[1]} {to}")[0] == 1
    assert contents(tmp_path) == before


def test_a_run_that_finds_nothing_still_replaces_the_old_results(tmp_path):
    to = ("--to", "a.jsonl", "--to", "bursts/", "--overwrite")
    assert command("detect", "x.cf32", *LOOK, *to) == 0
    assert command("detect", "sim:period=0,samples=20k", *LOOK, *to) == 0
    assert not (tmp_path / "a.jsonl").read_text() and not contents(tmp_path / "bursts")


def test_a_folder_of_bursts_holds_one_run(tmp_path, monkeypatch):
    (folder := tmp_path / "bursts").mkdir()
    for number in range(300):
        sigmf_pair(folder / f"burst-{number:06d}-at-7", b"")
    (folder / "burst-notes.sigmf-meta").write_text("the user's own")
    looks, stat = [], os.stat
    monkeypatch.setattr(os, "stat", lambda *a, **k: looks.append(a) or stat(*a, **k))
    assert command("detect", *["x.cf32"] * 2, *LOOK, "--to", "bursts/", "--overwrite") == 0
    assert len(contents(folder)) == 2 * 20 + 1
    assert sum("burst-000001-at-7" in str(look) for look in looks) <= 2
    assert sum("x.cf32" in str(look) for look in looks) < 100


def test_ctrl_c_leaves_a_whole_archive_without_copying_it(tmp_path, samples):
    line = ("play", "-", "--format", "cf32", "--to", "y.sigmf", "--status", 0.01)
    with started(*line, stdin=subprocess.PIPE) as process:
        process.stdin.buffer.write(samples.tobytes())
        process.stdin.flush()
        read_until(process.stderr, '"samples":200000,')
        # This is what a kill would leave.
        assert np.array_equal(read("y.partial.sigmf-meta"), samples)
        written_to = (tmp_path / "y.partial").stat().st_ino
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
    assert [path.stat().st_ino for path in tmp_path.glob("y.*")] == [written_to]
    recording = sigmf.fromfile("y.sigmf")
    recording.validate()
    assert np.array_equal(recording.read_samples(), samples)


def test_an_archive_may_pass_8_gb(tmp_path):
    sink = open_file_sink("y.sigmf", "samples")
    sink.begin(Feed(info=StreamInfo()))
    sink.write_samples(Chunk(0, X))
    sink.file.size += 9 * 10**9
    sink.file.patch(0, b"")  # which moves to the new end, leaving a hole
    sink.write_samples(Chunk(len(X), X))
    sink.close()
    with tarfile.open("y.sigmf") as tar:
        assert tar.getmember("y/y.sigmf-data").size == 9 * 10**9 + 2 * X.nbytes
    assert np.array_equal(read("y.sigmf", start=9 * 10**9 // 8 + len(X)), X)


@pytest.mark.parametrize("kind", ["npy", "wav"])
@pytest.mark.parametrize("scene", ["real,channels=2", "channels=2", "channels=1"])
def test_a_recording_reads_back_as_what_it_was(kind, scene):
    source = f"sim:samples=5k,rate=12001.25,{scene}"
    assert command("play", source, "--to", f"y.{kind}", "--to", "y.sigmf") == 0
    assert np.array_equal(read(f"y.{kind}"), read("y.sigmf"))
    if kind == "npy":
        assert np.array_equal(np.load("y.npy"), read("y.sigmf"))
    else:
        assert open_file("y.wav").info.rate_hz == 12001.25
        assert soundfile.read("y.wav", dtype="float32")[0].tobytes() == read("y.sigmf").tobytes()


def test_flags_still_say_what_two_columns_are():
    assert command("play", "sim:samples=5k", "--to", "y.wav") == 0
    assert read("y.wav", channels=2).shape == read("y.wav", format="rf32").shape == (5000, 2)
    assert command("play", "sim:samples=5k,real,channels=2", "--to", "y.npy") == 0
    assert read("y.npy", channels=1).dtype == read("y.npy", format="cf32").dtype == np.complex64


@pytest.mark.parametrize("kind", ["cf32", "cu8", "npy", "wav", "sigmf-meta", "sigmf"])
def test_every_recording_keeps_its_gaps_and_retunes(tmp_path, kind):
    events = [
        Gap(sample=100, lost=400),
        Retune(sample=600, rate_hz=2000.0, frequency_hz=2e6),
        Gap(sample=700, lost=50),
        Gap(sample=850, lost=None),
    ]
    sink = open_file_sink(name := f"y.{kind}", "samples")
    sink.begin(Feed(info=StreamInfo(rate_hz=1000.0, frequency_hz=1e6)))
    sink.write_samples(Chunk(0, X[:100], [Tag(0, "rx_time", (10**9, 0.0))]))
    for number, (event, start) in enumerate(zip(events, (500, 600, 750, 850), strict=True), 1):
        sink.write_event(event)
        sink.write_samples(Chunk(start, X[100 * number :][:100]))
    sink.close()
    got, replayed, tags = play(open_file(name))
    assert np.array_equal(got, X[:500]) and replayed == events
    assert [(tag.sample, tag.value[1]) for tag in tags] == [
        (0, 0), (500, 0.5), (600, 0.6), (750, 0.675)
    ]  # fmt: skip
    (described,) = [*tmp_path.glob("y.*sigmf-meta"), *tmp_path.glob("y.sigmf")]
    sigmf.fromfile(described).validate()
    assert command("play", "x.cf32", "--rate", "1k", "--to", name, "--overwrite") == 0
    assert not play(open_file(name))[1]


def test_a_mistake_in_the_options_is_said_once(tmp_path, capsys):
    for name in ("y.cf32", "z_1Msps.cf32"):
        os.link("x.cf32", name)
    for flags in ("--pfa 5", "--format cf31", "--gain 3", "--start soon", "--to a.sigmf-meta"):
        assert command("detect", tmp_path, *LOOK, *flags.split()) == 1
        lines = capsys.readouterr().err.splitlines()
        (line,) = [line for line in lines if ": raw, " not in line]
        assert "files" not in line
    # This flag suits the one file that states its rate.
    assert command("detect", ".", *LOOK, "--duration", "0.1s") == 1
    out, err = capsys.readouterr()
    assert len(records(out)) == 5
    assert "y.cf32: 0.1s is a time" in err and "skipped 2 of 3 files" in err


def test_a_name_that_is_not_utf_8(tmp_path):
    (folder := tmp_path / "in").mkdir()
    name = os.fsdecode(b"caf\xe9")
    os.link("x.cf32", capture := folder / f"{name}.cf32")
    (template := tmp_path / f"{name}.csv").write_bytes(LOOK[1].read_bytes())
    to = ("--to", "-", "--to", "a.csv", "--to", "b/", "--to", "in/a.sigmf-meta")
    with started("detect", "in", "--template", template, *to) as process:
        code, hits, _ = finish(process)
    assert code == 0 and len(hits) == 10
    assert (hits[0]["file"], hits[0]["template"]) == (r"in/caf\xe9.cf32", r"caf\xe9")
    assert shell(f"design {template} -o m.npz")[0] == shell(f"plot {capture}")[0] == 0
    assert shell(f"play x.cf32 --to ipc://{name}")[0] == 1
    assert shell(f"play {capture} --to {name}.sigmf")[0] == 0
    assert np.array_equal(read(f"{name}.sigmf"), read(capture))


def test_the_simulator_sends_a_template_at_its_own_rate(capsys):
    soundfile.write("t.wav", X[:100].view("f4").reshape(-1, 2), 250_000, "FLOAT")
    assert command("detect", "sim:template=t.wav,samples=100k", "--template", "t.wav") == 0
    assert len(records(capsys.readouterr().out)) == 5
