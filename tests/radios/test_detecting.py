"""`streamdet detect` on a radio, as a process of its own."""

import json
import signal
import subprocess
import sys

import numpy as np
from support.radios import GREETING, frame, iq_server, running, serving, wait_for_hangup

from streamdet.kfda.noise import gaussian
from streamdet.sources.formats import encode, parse_datatype
from streamdet.sources.simulator import qpsk_template

TEMPLATE = qpsk_template()
RNG = np.random.default_rng(3)


def air(shape, *starts):
    samples = gaussian(RNG, shape, True)
    for start in starts:
        samples.T[..., start : start + len(TEMPLATE)] += TEMPLATE
    return samples / 16


def records(spec, count, folder):
    """The first records, as (type, sample); SIGTERM must then end the command with no more."""
    np.save(folder / "template.npy", TEMPLATE)
    command = [sys.executable, "-m", "streamdet", "detect", spec, "--template", "template.npy"]
    with running(command, cwd=folder, stdout=subprocess.PIPE) as process:
        first = [json.loads(process.stdout.readline()) for _ in range(count)]
        process.terminate()
        assert process.wait() == 128 + signal.SIGTERM
        assert process.stdout.read() == b""
    assert all("utc" in record for record in first if record["type"] == "detection")
    return [(record["type"], record["sample"]) for record in first]


def test_a_burst_spliced_across_a_reconnection_is_no_event(tmp_path):
    data = bytes(encode(air((60_000,), 10_000, 29_936, 45_000), parse_datatype("cu8"))[0])

    def first(connection):
        connection.sendall(GREETING + data[:60_001])
        connection.recv(5)

    def second(connection):
        connection.sendall(GREETING + data[60_000:])
        wait_for_hangup(connection)

    with serving(first, second) as port:
        found = records(f"rtl_tcp://127.0.0.1:{port}", 3, tmp_path)
    assert found == [("detection", 10_000), ("gap", 30_000), ("detection", 45_000)]


def test_an_array_is_searched_at_the_rate_that_the_server_states(tmp_path):
    rows = [air((40_000, 5), 20_000).T for _ in range(2)]
    frames = [frame(n, rows=rows[n], rate_hz=600_000, frequency_hz=10**8 + n) for n in range(2)]
    with serving(iq_server(*frames)) as port:
        found = records(f"kraken://127.0.0.1:{port}", 4, tmp_path)
    assert found == [
        ("retune", 0),
        ("detection", 20_000),
        ("retune", 40_000),
        ("detection", 60_000),
    ]
