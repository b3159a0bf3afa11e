import os
import re
import subprocess
import sys

import numpy as np

from streamdet.evaluation.tally import matched_filter, tally
from streamdet.sources.simulator import qpsk_template, simulate


def test_the_demo_runs_anywhere_and_leaves_nothing(tmp_path):
    # This folder's path is too long for a Unix socket's name.
    scratch = tmp_path / ("a, b " * 25)
    scratch.mkdir()
    command = [sys.executable, "-m", "streamdet", "demo", "--seed", "7"]
    environment = os.environ | {"TMPDIR": str(scratch)}
    output = subprocess.check_output(command, cwd=scratch, env=environment, text=True, timeout=600)
    ours, matched = map(int, re.search(r"all +(\d+) of 100 +(\d+) of 100", output).groups())
    assert ours >= 95
    assert 10 < matched < 50
    assert re.search(r"-6 dB +(19|20) of 20 +0 of 20", output)
    assert len(re.findall(r"false alarms +0 +0", output)) == 2
    treated = dict(re.findall(r"(\w+) +(\d+) of 200", output))
    assert int(treated["clean"]) > 125 > 2 * max(int(treated[k]) for k in ("blanker", "clipper"))
    assert not list(scratch.iterdir())


def test_repeats_and_strays_are_false_alarms():
    _, bursts = simulate(samples=60_000)
    first = bursts[0].sample
    result = tally([first, first + 1, bursts[1].sample + 50], bursts)
    assert (result.found.tolist(), result.false_alarms) == ([True, False, False], 2)
    assert tally([], bursts).false_alarms == 0


def test_the_matched_filter_is_allowed_exactly_its_false_alarms():
    samples, bursts = simulate(samples=60_000, snr_db=0)
    samples[[15_000, 35_000]] = 1e4
    counts = [np.sum(matched_filter(samples, qpsk_template(), bursts, n).found) for n in range(3)]
    assert counts == [0, 0, 3]
