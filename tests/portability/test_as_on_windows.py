"""Files, pipes, links, radios and `run`, with only what Python also has on Windows."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support.chain import (
    LOOK,
    TEMPLATE,
    detections_in,
    finish,
    free_port,
    read_until,
    records,
    started,
    write_capture,
)
from support.radios import GREETING, serving
from support.shared import CHECKOUT

from streamdet.sources.formats import encode, parse_datatype

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the imitation needs /proc")

IMPORT_ALL = """
import importlib, pkgutil, streamdet
for module in pkgutil.walk_packages(streamdet.__path__, "streamdet."):
    if not module.name.startswith("streamdet.gnuradio."):
        importlib.import_module(module.name)
from streamdet.sources import mapping, pipe
assert pipe.sys.platform == "win32" and not hasattr(mapping.signal, "SIGBUS")
"""
ENDLESS = f"""
[blocks.source]
command = "play"
source = "sim:samples=1G,rate=100k"
realtime = true
to = "ipc://{{run}}/samples"

[blocks.detector]
command = "detect"
source = "ipc://{{run}}/samples"
template = '{TEMPLATE}'
to = "-"
web = 0

[blocks.recorder]
command = "play"
source = "ipc://{{run}}/samples"
to = "copy.sigmf"
"""


@pytest.fixture(autouse=True)
def as_on_windows(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", f"{Path(__file__).parent / 'as_on_windows'}:{CHECKOUT}")
    # Windows' default encoding is not UTF-8, so relying on the default shows in the messages.
    monkeypatch.setenv("PYTHONWARNDEFAULTENCODING", "1")


def run(*arguments, **popen):
    with started(*arguments, **popen) as process:
        code, found, messages = finish(process)
    assert code == 0, messages
    assert not [
        line for line in messages.splitlines() if "streamdet/" in line and "Warning" in line
    ]
    return found


def samples_in(found):
    return [record["sample"] for record in found]


def test_every_module_imports():
    subprocess.run([sys.executable, "-c", IMPORT_ALL], check=True)


def test_files_and_pipes(tmp_path):
    write_capture(tmp_path / "a.cf32", samples=1_000_000, gain_db=-20)
    expected = samples_in(detections_in(tmp_path / "a.cf32", "--rate", "1M"))
    with started("play", "a.cf32", "--rate", "1M", "--to=-", "--to=b.sigmf", "--to=c.wav") as play:
        piped = run("detect", "-", "--format", "cf32_le", *LOOK, stdin=play.stdout)
        assert play.wait() == 0
    run("detect", "b.sigmf", "c.wav", *LOOK, "--to=hits.jsonl", "--to=hits.csv", "--to=bursts/")
    assert expected and samples_in(piped) == expected
    assert samples_in(records(Path("hits.jsonl").read_text())) == 2 * expected


def test_a_radio(tmp_path):
    data = encode(write_capture(tmp_path / "a.cf32", gain_db=-20), parse_datatype("cu8"))[0]

    def repeat(connection):
        connection.sendall(GREETING)
        while True:
            connection.sendall(data)

    with serving(repeat) as port:
        found = run("detect", f"rtl_tcp://127.0.0.1:{port}", *LOOK, "--duration", "100k")
    assert [record for record in found if record["type"] == "detection"]


def test_a_udp_link(tmp_path):
    write_capture(tmp_path / "a.cf32", samples=10_000, period=3000)
    address = f"udp://127.0.0.1:{free_port()}"
    with started("play", "a.cf32", "--rate", "50k", "--to", address) as play:
        found = run("detect", address, *LOOK)
        assert play.wait() == 0
    assert found == detections_in(tmp_path / "a.cf32") != []


def test_a_shipped_flowgraph_runs_over_tcp(tmp_path):
    shutil.copytree(CHECKOUT / "flowgraphs", tmp_path, dirs_exist_ok=True)
    assert len(run("run", "simulated.toml")) == 10


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_blocks_finish_their_files_however_run_ends(ending):
    Path("chain.toml").write_text(ENDLESS)
    with started("run", "chain.toml") as process:
        read_until(process.stdout, '"detection"')
        os.kill(process.pid, ending)
        finish(process)  # the pipes close only when every block has gone
    assert detections_in(Path("copy.sigmf"))


def test_an_ipc_link_is_refused_with_the_remedy():
    with started("play", "sim:", "--to", "ipc://samples") as process:
        code, _, messages = finish(process)
    assert code == 1 and "use tcp://127.0.0.1:PORT" in messages
