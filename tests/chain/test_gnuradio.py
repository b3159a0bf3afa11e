"""gr-zeromq, both ways, against the real blocks."""

import json
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from support.chain import (
    LOOK,
    PATIENCE_S,
    command,
    detections_in,
    finish,
    free_endpoint,
    records,
    started,
    wait_for_socket,
    write_capture,
)
from support.peers import run_peer, start_peer

from streamdet.wire import pmt

PEER = Path(__file__).with_name("gnuradio_peer.py")


@contextmanager
def gnuradio(**parts):
    with start_peer(PEER, json.dumps(parts, default=str), stdin=subprocess.PIPE) as peer:
        try:
            yield peer
        finally:
            peer.kill()


def heard_by(peer):
    printed, _ = peer.communicate("go\n", timeout=PATIENCE_S)
    assert peer.returncode == 0, printed
    return records(printed)[-1]


def wait_for_subscription(process, endpoint):
    wait_for_socket(process, "ESTABLISHED", int(endpoint.rpartition(":")[2]))
    time.sleep(1)  # GNU Radio's PUB gives no sign of the subscription that follows


@pytest.mark.parametrize(
    ("tags", "pattern", "key", "channels"),
    [(True, "pub", "iq", 1), (False, "pub", "", 1), (True, "push", "", 2), (False, "push", "", 1)],
)
def test_through_streamdet_and_back(tmp_path, tags, pattern, key, channels):
    samples = write_capture(tmp_path / "in.cf32", 100_000, channels=channels)
    expected = detections_in(tmp_path / "in.cf32", "--rate", "1M", "--channels", channels)
    link = {"tags": tags, "pattern": pattern, "key": key, "channels": channels}
    there, back = free_endpoint(), free_endpoint()
    options = f"?pattern={pattern}&key={key}"
    to = f"{back}{options}&tags={tags}&send=samples&mark_delay=5&lossless=true"
    flags = ("--channels", channels, "--duration", "100k", *(() if tags else ("--rate", "1M")))
    with (
        gnuradio(
            send=link | {"endpoint": there, "path": tmp_path / "in.cf32"},
            receive=link | {"endpoint": back, "path": tmp_path / "out", "count": samples.size},
        ) as peer,
        started("detect", there + options, *LOOK, *flags, "--to", to, "--to", "-") as detect,
    ):
        wait_for_subscription(detect, there)
        heard = heard_by(peer)
        code, found, said = finish(detect)
    times = [hit.pop("utc", None) for hit in found]
    assert (code, found, len(found)) == (0, expected, 5)
    assert np.array_equal(np.fromfile(tmp_path / "out", np.complex64), samples.ravel())
    assert f"Vector Length: {channels}, Pass Tags: {'Yes' if tags else 'No'}" in said
    if tags:
        assert all(text.startswith("2023-11-14T22:13:20.") for text in times)
        assert {key: value for at, key, value in heard["tags"] if at == 0} == {
            "rx_time": [1_700_000_000, 0.25],
            "rx_rate": 1e6,
            "rx_freq": 433e6,
        }
        phases = [(at, value) for at, key, value in heard["tags"] if key == "phase_est"]
        assert phases == [
            (hit["sample"] + 4, pytest.approx(hit["phase_rad"], abs=0.05)) for hit in found
        ]
        assert "streamdet" not in [key for _, key, _ in heard["tags"]]


def test_an_overflow_that_only_rx_time_shows_is_a_gap(tmp_path, capsys):
    write_capture(tmp_path / "in.cf32", 100_000)
    starts = [hit["sample"] for hit in detections_in(tmp_path / "in.cf32")]
    endpoint, cut = free_endpoint(), starts[2] + 64
    link = {"endpoint": endpoint, "path": tmp_path / "in.cf32", "tags": True, "pattern": "push"}
    with gnuradio(send=link | {"stamps": [(cut, 0.25 + (cut + 5000) / 1e6)]}) as peer:
        peer.stdin.write("go\n")
        peer.stdin.flush()
        assert command("detect", endpoint + "?pattern=pull", *LOOK, "--duration", "100k") == 0
    found = records(capsys.readouterr().out)
    assert found.pop(2) == {"type": "gap", "sample": cut, "lost": 5000}
    assert [hit["sample"] for hit in found] == [*starts[:2], *(s + 5000 for s in starts[3:])]


@pytest.mark.parametrize(
    ("send", "pattern", "bind"), [("records", "pub", True), ("bursts", "push", False)]
)
def test_detections_as_messages_and_pdus(tmp_path, send, pattern, bind):
    samples = write_capture(tmp_path / "in.cf32", 60_000)
    expected = detections_in(tmp_path / "in.cf32")
    endpoint = free_endpoint()
    to = f"{endpoint}?send={send}&pattern={pattern}&bind={not bind}"
    with gnuradio(
        messages={"endpoint": endpoint, "pattern": pattern, "bind": bind, "count": 4}
    ) as peer:
        assert command("detect", tmp_path / "in.cf32", *LOOK, "--to", to, "--margin", 10) == 0
        *messages, end = heard_by(peer)["messages"]
    assert end["type"] == "end"
    for hit, message in zip(expected, messages, strict=True):
        assert hit.items() <= message.items()
        if send == "bursts":
            burst = samples[hit["sample"] - 10 : hit["sample"] + 138]
            assert message["samples"] == burst.view(np.float32).tolist()


def test_gnuradio_reads_back_every_type():
    vectors = [np.array([1, 2], kind) for kind in "bBhHiIlLfdFD"]
    values = [None, True, "é", -2, 2**40, pmt.UInt64(2**64 - 1), 0.1, 1 - 2j, (1, "a"), [7, [8]]]
    values += [{"a": 1, "b": {"c": None}}, pmt.Pair({"a": 1}, vectors[0]), "x" * 2000, *vectors]
    sent = [pmt.encode(value).hex() for value in values]
    code = (
        "import pmt, sys\nfor text in sys.argv[1:]:\n"
        "    print(pmt.serialize_str(pmt.deserialize_str(bytes.fromhex(text))).hex())"
    )
    assert run_peer("-c", code, *sent).split() == sent
