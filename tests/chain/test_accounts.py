"""Processed + reported lost = sent, for every receiver, while blocks are stalled and killed.

The chain reads standard input, so the test decides how far the stream has got at each fault.
More seeds: STREAMDET_SEEDS=20 pytest tests/chain/test_accounts.py
"""

import os
import random
import signal
import subprocess
import time
from contextlib import closing, suppress
from itertools import pairwise

import numpy as np
import psutil
import pytest
from support.chain import PATIENCE_S, TEMPLATE, in_background, records, started

from streamdet.sources.open import open_source
from streamdet.sources.simulator import simulate
from streamdet.stream import Chunk

SENT, PERIOD, LENGTH = 2_400_000, 20_000, 128
FAULTS = 5
RESTARTED = ("relay", "near", "far", "screen")
FLOWGRAPH = """
[blocks]
source = {{command="play", source="-", format="cf32", rate="20M", realtime={live}, to="{a}"}}
copy = {{command="play", source="{a}", to="copy.sigmf-meta", status=999}}
near = {{command="detect", source="{a}", template='{template}', to="{c}", restart=true, status=999}}
screen = {{command="sink", source="{c}", restart=true}}
relay = {{command="play", source="{a}", to="{b}", restart=true, status=999}}
far = {{command="detect", source="{b}", template='{template}', to="{d}", restart=true, status=999}}
log = {{command="sink", source="{d}", to="log.jsonl", status=999}}
"""


def until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def is_idle(process):
    """Whether it is asleep at each of a few looks. One that is waiting for a core is not."""
    return all(time.sleep(0.01) or process.status() == "sleeping" for _ in range(3))


class Chain:
    """A running flowgraph whose source the test feeds."""

    def __init__(self, run):
        self._run, self._ended = run, set()

    def _find(self, name):
        assert self._run.poll() is None
        for child in psutil.Process(self._run.pid).children():
            with suppress(psutil.Error):
                if child not in self._ended and child.environ().get("STREAMDET_BLOCK") == name:
                    return child
        return None

    def block(self, name):
        """Its process, once that has a connection and has gone to sleep."""
        process = until(lambda: self._find(name))
        until(lambda: process.net_connections("unix"))
        until(lambda: is_idle(process))
        return process

    def settle(self):
        """Wait until every block is there, and has done what it can."""
        for name in ("source", "copy", "relay", "near", "far", "screen", "log"):
            self.block(name)

    def feed(self, samples, last=False):
        self._run.stdin.buffer.write(samples.tobytes())
        self._run.stdin.close() if last else self._run.stdin.flush()

    def disturb(self, name, fate, samples, last=False):
        """Stall a block while these samples are sent. Then resume it, or end it with a signal."""
        process = self.block(name)
        process.suspend()
        with in_background(self.feed, samples, last):
            time.sleep(0.4)
            with suppress(psutil.NoSuchProcess):
                process.send_signal(fate)
                process.resume()
        if fate != signal.SIGCONT:
            self._ended.add(process)


def check_log(log, starts):
    """Each burst is found once, or else lies in a gap of stated length."""
    found = [record["sample"] for record in log if record["type"] == "detection"]
    gaps = [(r["sample"], r["sample"] + r["lost"]) for r in log if r["type"] == "gap"]
    assert found == sorted(set(found) & set(starts))
    for start in set(starts) - set(found):
        assert any(low < start + LENGTH and start < high for low, high in gaps), start
    assert all(0 <= low < high <= SENT for low, high in gaps)
    return found, gaps


@pytest.mark.parametrize("seed", range(int(os.environ.get("STREAMDET_SEEDS", 1))))
@pytest.mark.parametrize("live", ["true", "false"])
def test_every_receiver_accounts_for_every_sample(live, seed, tmp_path):
    samples, truth = simulate(samples=SENT, period=PERIOD, snr_db=6, seed=seed)
    starts = [burst.sample for burst in truth]
    links = {name: f"ipc://{{run}}/{name}?queue=2" for name in "abcd"}
    (tmp_path / "a.toml").write_text(FLOWGRAPH.format(live=live, template=TEMPLATE, **links))

    rng = random.Random(f"{live} {seed}")
    fates = (signal.SIGCONT, signal.SIGKILL, signal.SIGKILL, signal.SIGTERM)
    faults = [(name, rng.choice(fates)) for name in rng.sample(2 * RESTARTED, FAULTS)]
    # One detector dies before its first detection, and one block is away when the stream ends.
    faults = [("far", signal.SIGKILL), *faults, (rng.choice(RESTARTED), signal.SIGKILL)]
    pieces = np.array_split(samples, 2 * len(faults))
    with (
        (tmp_path / "out").open("w") as out,
        (tmp_path / "err").open("w") as err,
        started("run", tmp_path / "a.toml", stdin=subprocess.PIPE, stdout=out, stderr=err) as run,
    ):
        chain = Chain(run)
        for number, (name, fate) in enumerate(faults):
            chain.settle()
            if number:
                chain.feed(pieces.pop(0))
            last = number == len(faults) - 1
            chain.disturb(name, fate, np.concatenate(pieces) if last else pieces.pop(0), last)
        code = run.wait(PATIENCE_S)
    said = (tmp_path / "err").read_text()
    assert code == 0 and "Traceback" not in said, said

    totals = {status["block"]: status for status in records(said)}
    for name in ("copy", "relay", "near", "far"):
        assert totals[name]["samples"] + totals[name]["lost"] == SENT, (name, faults, said)
    with closing(open_source(str(tmp_path / "copy.sigmf-meta"))) as copy:
        for chunk in (item for item in copy if isinstance(item, Chunk)):
            assert np.array_equal(chunk.samples, samples[chunk.start : chunk.end])

    found, _ = check_log(records((tmp_path / "out").read_text()), starts)
    assert found
    found, gaps = check_log(records((tmp_path / "log.jsonl").read_text()), starts)
    assert found and gaps
    assert all(before[1] <= after[0] for before, after in pairwise(gaps))
    assert not any(low <= sample < high for sample in found for low, high in gaps)
    assert totals["log"]["lost"] == sum(high - low for low, high in gaps) < SENT
