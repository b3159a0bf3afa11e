"""`streamdet detect` on a radio, as a process of its own."""

import json
import signal
import subprocess
import sys

import numpy as np
from support.chain import command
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


# The scripted servers send the samples that are wanted at once, and none from before the settings.
COMMAND = """
from streamdet.sources import rtl_tcp
rtl_tcp.SETTLE_S = rtl_tcp.BUFFER_BYTES = 0
from streamdet.__main__ import main
main()
"""


def records(spec, count, folder):
    """The first records, as (type, sample); SIGTERM must then end the command with no more."""
    np.save(folder / "template.npy", TEMPLATE)
    line = [sys.executable, "-c", COMMAND, "detect", spec, "--template", "template.npy"]
    with running(line, cwd=folder, stdout=subprocess.PIPE) as process:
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
    with serving(iq_server(*frames, rate_hz=600_000, frequency_hz=10**8)) as port:
        found = records(f"kraken://127.0.0.1:{port}", 4, tmp_path)
    assert found == [
        ("detection", 20_000),
        ("retune", 40_000),
        ("detection", 60_000),
        ("gap", 80_000),  # the server has gone
    ]


def test_a_recording_and_its_duration_have_the_radios_rate(tmp_path):
    tuning = {"rate_hz": 600_000, "frequency_hz": 10**8}
    path = tmp_path / "array.sigmf-meta"
    with serving(iq_server(*(frame(n, **tuning) for n in range(9)), **tuning)) as port:
        assert command("play", f"kraken://127.0.0.1:{port}", "--duration", "2ms", "--to", path) == 0
    meta = json.loads(path.read_text())
    assert meta["global"]["core:sample_rate"] == 600_000
    assert meta["captures"][0]["core:frequency"] == 1e8
    assert path.with_suffix(".sigmf-data").stat().st_size == 1200 * 5 * 8
