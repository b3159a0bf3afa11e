"""The block definitions and the example flowgraphs, through GNU Radio Companion's compiler."""

import os
import re
import subprocess
import sys
import sysconfig

import pytest
from support.peers import peer_program, run_peer
from support.shared import CHECKOUT

from streamdet.cli.main import execute
from streamdet.gnuradio.install import install_blocks

# Each example sends ten bursts of 127 samples, one at the end of every 20,000.
TAGGED = list(range(20_000, 200_001, 20_000))


def printed_by(example, folder):
    """Compile an example, and run it in the system's Python."""
    home = {"HOME": str(folder), "GRC_HIER_PATH": str(folder / "blocks")}
    run_peer("-m", "streamdet", "grc", env=home)
    env, source = os.environ | home, CHECKOUT / "flowgraphs" / f"{example}.grc"
    subprocess.run([peer_program("grcc"), "-o", folder, source], env=env, check=True)
    script = ["/usr/bin/python3", folder / f"{example}.py"]
    return subprocess.check_output(script, env=env, cwd=folder, text=True, timeout=180)


@pytest.mark.parametrize("example", ["jammed_array", "tag_bursts"])
def test_an_example_compiles_and_tags_its_bursts_in_the_systems_python(example, tmp_path):
    printed = printed_by(example, tmp_path)
    assert list(map(int, re.findall(r"Offset: (\d+) .* phase_est", printed))) == TAGGED


def test_the_packet_receiver_gets_97_percent_of_its_crcs_right(tmp_path):
    assert 194 <= printed_by("packet_receiver", tmp_path).count("pdu length") <= 200


def test_the_environment_goes_ahead_of_the_systems_packages(tmp_path, monkeypatch):
    """Debian has the compiled half of cffi alone, which numba cannot use with a newer cffi."""
    (tmp_path / "zmq.py").touch()
    monkeypatch.setattr(sysconfig, "get_path", lambda _: str(tmp_path))
    lines = install_blocks(tmp_path / "blocks")[0].read_text().splitlines()
    program = f"{lines[lines.index('  imports: |-') + 1].strip()}; import zmq; print(zmq.__file__)"
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed.strip() == str(tmp_path / "zmq.py")


def test_a_python_without_gnu_radio_is_told_what_to_do(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "gnuradio.grc.core.Config", None)
    assert execute(["grc"]) == 1
    assert "--system-site-packages" in capsys.readouterr().err
