"""Flowgraph files, and the supervision of their blocks."""

import signal

import psutil
import pytest
from support.chain import LOOK, TEMPLATE, command, finish, free_port, read_until, records, started

SIMULATED = TEMPLATE.with_name("simulated.toml")
ENDLESS = f"""
[blocks.source]
command = "play"
source = "sim:samples=1G,rate=200k,period=10k"
realtime = true
to = "ipc://{{run}}/a"

[blocks.relay]
command = "play"
source = "ipc://{{run}}/a"
to = "ipc://{{run}}/b"
restart = 1

[blocks.detector]
command = "detect"
source = "ipc://{{run}}/b"
template = '{TEMPLATE}'
"""


@pytest.fixture
def endless(tmp_path):
    """A running chain that has found something, and its processes."""
    (tmp_path / "endless.toml").write_text(ENDLESS)
    with started("run", tmp_path / "endless.toml") as run:
        read_until(run.stdout, "detection")
        yield run, psutil.Process(run.pid).children()


def kill_relay(run):
    children = psutil.Process(run.pid).children()
    next(child for child in children if child.environ()["STREAMDET_BLOCK"] == "relay").kill()


def test_two_readers_each_get_the_whole_replay(tmp_path, capsys):
    assert command("detect", "sim:noise=class-a,snr=0,samples=200k,period=20k,seed=1", *LOOK) == 0
    direct = records(capsys.readouterr().out)
    recorder = '[blocks.copy]\ncommand = "play"\nsource = "ipc://{run}/samples"\nto = "copy.cf32"\n'
    (tmp_path / "preamble.csv").write_bytes(TEMPLATE.read_bytes())
    text = SIMULATED.read_text() + recorder
    (tmp_path / "a.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    with started("run", tmp_path / "a.toml") as run:
        assert finish(run)[:2] == (0, direct)
    assert len(direct) == 10
    assert (tmp_path / "copy.cf32").stat().st_size == 1_600_000


def test_a_copy_is_finished_after_its_only_reader_has_left(tmp_path):
    port = free_port()
    (tmp_path / "a.toml").write_text(f"""
        [blocks.source]
        command = "play"
        source = "sim:samples=6M"
        to = ["tcp://localhost:{port}?queue=2", "whole.cf32"]
        [blocks.reader]
        command = "play"
        source = "tcp://127.0.0.1:{port}?queue=2"
        duration = 1000
        to = "start.cf32"
    """)
    with started("run", tmp_path / "a.toml") as run:
        assert finish(run)[0] == 0
    sizes = [(tmp_path / name).stat().st_size for name in ("start.cf32", "whole.cf32")]
    assert sizes == [8000, 48_000_000]


def test_a_restarted_block_that_reads_its_own_source_leaves_a_gap(tmp_path):
    (tmp_path / "a.toml").write_text(f"""
        [blocks.relay]
        command = "detect"
        source = "sim:samples=1G,rate=200k,period=10k"
        realtime = true
        template = '{TEMPLATE}'
        restart = true
    """)
    with started("run", tmp_path / "a.toml") as run:
        for _ in range(2):
            read_until(run.stdout, "detection")
        kill_relay(run)
        assert records(read_until(run.stdout, "gap")) == [
            {"type": "gap", "sample": 0, "lost": None}
        ]


def test_a_block_is_restarted_as_often_as_allowed(endless):
    run, _ = endless
    kill_relay(run)
    [gap] = records(read_until(run.stdout, "gap"))
    [hit] = records(read_until(run.stdout, "detection"))
    assert hit["sample"] >= gap["sample"] + gap["lost"] > gap["sample"]
    others = psutil.Process(run.pid).children()
    kill_relay(run)
    assert run.wait(60) == 1
    assert "'relay' was killed by signal 9; stopping the chain" in run.stderr.read()
    assert not any(child.is_running() for child in others)


def test_an_interrupt_leaves_no_process(endless):
    run, children = endless
    run.send_signal(signal.SIGINT)
    assert run.wait(60) == 130
    assert len(children) == 3
    assert not any(child.is_running() for child in children)
    assert "Traceback" not in run.stderr.read()


def test_a_chain_ends_when_its_reader_has_enough(endless):
    run, children = endless
    run.stdout.close()
    assert run.wait(60) == 0
    assert not any(child.is_running() for child in children)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("template =", "tempalte =", "'tempalte'; did you mean 'template'"),
        ('command = "sink"', 'comand = "sink"', "'comand'; did you mean 'command'"),
        ('"detect"', '"detekt"', "did you mean 'detect'"),
        ("[blocks.sink]", "[block.sink]", "'block'; did you mean 'blocks'"),
        ('false-alarms = "1/hour"', 'max_offset = "far"', "not a number"),
        ('false-alarms = "1/hour"', "holdoff = {a = 1}", "holdoff must be"),
        ('source = "ipc://{run}/records"', 'source = "ipc://{run}/record"', "no block sends to"),
        (
            'source = "ipc://{run}/records"',
            'source = ["ipc://{run}/records", "ipc://{run}/more"]',
            "no block sends to ipc://{run}/more",
        ),
        ('command = "sink"', 'command = "sink"\nto = "a.csv"\nrestart = true', "would replace"),
        ('"sink"', "sink", "line 17"),
    ],
)
def test_mistakes_are_named_before_anything_starts(old, new, words, tmp_path, capsys):
    (tmp_path / "a.toml").write_text(SIMULATED.read_text().replace(old, new))
    assert command("run", tmp_path / "a.toml") == 1
    [line] = capsys.readouterr().err.splitlines()
    assert words in line
