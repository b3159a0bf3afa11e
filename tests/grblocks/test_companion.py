"""The block definitions and the example flowgraphs, through GNU Radio Companion's compiler."""

import os
import re
import subprocess
import sys

import pytest
from support.peers import peer_program, run_peer
from support.shared import CHECKOUT

from streamdet.cli.main import execute

# Each example sends ten bursts of 127 samples, one at the end of every 20,000.
TAGGED = list(range(20_000, 200_001, 20_000))


@pytest.mark.parametrize("example", sorted(CHECKOUT.glob("flowgraphs/*.grc")), ids=lambda p: p.stem)
def test_an_example_compiles_and_tags_its_bursts_in_the_systems_python(example, tmp_path):
    home = {"HOME": str(tmp_path), "GRC_HIER_PATH": str(tmp_path / "blocks")}
    run_peer("-m", "streamdet", "grc", env=home)
    env = os.environ | home
    subprocess.run([peer_program("grcc"), "-o", tmp_path, example], env=env, check=True)
    script = ["/usr/bin/python3", tmp_path / f"{example.stem}.py"]
    printed = subprocess.check_output(script, env=env, cwd=tmp_path, text=True, timeout=180)
    assert list(map(int, re.findall(r"Offset: (\d+) .* phase_est", printed))) == TAGGED


def test_a_python_without_gnu_radio_is_told_what_to_do(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "gnuradio.grc.core.Config", None)
    assert execute(["grc"]) == 1
    assert "--system-site-packages" in capsys.readouterr().err
