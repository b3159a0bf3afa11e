"""UDP on loopback: from GNU Radio's UDP Sink, and between our own two ends."""

import json
import socket
import struct
import time
from contextlib import closing

import numpy as np
import pytest
from support.chain import (
    LOOK,
    TEMPLATE,
    command,
    detections_in,
    events_of,
    finish,
    free_port,
    in_background,
    records,
    samples_of,
    started,
    write_capture,
)
from support.peers import run_peer

from streamdet.sinks.base import Feed
from streamdet.sinks.open import open_sink
from streamdet.sources.open import open_source
from streamdet.stream import Chunk, Gap, InputError, StreamInfo

# Small enough for the system's queue to hold it all, however busy the machine is.
RAMP = (np.arange(8000) * (1 + 1j)).astype(np.complex64)

GNU_RADIO = """
import sys
import numpy as np
from gnuradio import blocks, gr, network
port, header, count = map(int, sys.argv[1:])
top = gr.top_block()
source = blocks.vector_source_c(np.arange(count) * (1 + 1j))
top.connect(source, network.udp_sink(8, 1, "127.0.0.1", port, header, 1472, True))
top.run()
"""


@pytest.fixture
def address():
    return f"udp://127.0.0.1:{free_port()}"


def to_its_end(source):
    with closing(source):
        return [item for item in source if not isinstance(item, Chunk) or len(item.samples)]


def send(spec, *items, live=False):
    sink = open_sink(spec, "samples")
    sink.begin(Feed(info=StreamInfo(rate_hz=1e6), live=live, replay=not live))
    for item in items:
        (sink.write_samples if isinstance(item, Chunk) else sink.write_event)(item)
    sink.close()
    return sink


@pytest.mark.parametrize(("header", "length"), [(0, 184), (1, 183), (2, 182)])
def test_gnu_radios_sink_is_read_with_each_of_its_headers(header, length, address, caplog):
    source = open_source(address)
    # These take one call of the sink. With its longest header it overruns a buffer of its own,
    # and may crash in a second call.
    run_peer("-c", GNU_RADIO, address.rpartition(":")[2], header, 20 * length)
    items = to_its_end(source)
    np.testing.assert_array_equal(samples_of(items), RAMP[: 20 * length])
    assert events_of(items) == []
    assert ("loss cannot be seen" in caplog.text) == (header == 0)


def test_we_send_the_same_datagrams_as_gnu_radio(address):
    port = int(address.rpartition(":")[2])
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", port))
        listener.settimeout(60)
        run_peer("-c", GNU_RADIO, port, 1, 20 * 183)
        theirs = [listener.recv(2000) for _ in range(23)]
        send(address, Chunk(0, RAMP[:1000]), Chunk(1000, RAMP[1000 : 20 * 183]))
        assert [listener.recv(2000) for _ in range(23)] == theirs


def test_gaps_cross_the_link_with_their_counts(address):
    source = open_source(address)
    pieces = [Chunk(a, RAMP[a:b]) for a, b in ((0, 2000), (3000, 3010), (3010, 5000), (5000, 8000))]
    gaps = Gap(sample=2000, lost=1000), Gap(sample=5000, lost=None)
    sink = send(address, pieces[0], gaps[0], *pieces[1:3], gaps[1], pieces[3])
    items = to_its_end(source)
    # Datagrams hold 183 samples, and those that a gap cuts into are not sent.
    assert events_of(items) == [Gap(sample=1830, lost=1281), Gap(sample=4941, lost=None)]
    wanted = np.concatenate([RAMP[:1830], RAMP[3111:4941], RAMP[5000:]])
    np.testing.assert_array_equal(samples_of(items), wanted)
    assert sink.dropped == 7000 - len(wanted)


def test_integers_cross_without_a_header(address):
    source = open_source(address, format="ci16_le")
    send(f"{address}?header=none&format=ci16_le&size=1000", Chunk(0, RAMP / 32768))
    np.testing.assert_array_equal(samples_of(to_its_end(source)), RAMP / 32768)


def test_malformed_datagrams_are_counted(address, caplog):
    source = open_source(address)
    datagrams = [struct.pack("<Q", n) + RAMP[:10].tobytes() for n in range(1, 13)]
    datagrams[9:10] = [datagrams[9][:-1], b"?", bytes(range(256)) * 200]
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        for datagram in (*datagrams, b""):
            sender.sendto(datagram, ("127.0.0.1", int(address.rpartition(":")[2])))
    assert events_of(to_its_end(source)) == [Gap(sample=90, lost=10)]
    assert caplog.text.count("skipped a message") == 1 and "skipped: 3" in caplog.text


def test_a_live_stream_that_nobody_hears_is_counted(address):
    assert send(address, Chunk(0, RAMP), live=True).dropped == len(RAMP)


def test_a_replay_waits_for_its_listener(address, caplog):
    caplog.set_level("INFO", "streamdet")
    with in_background(send, address, Chunk(0, RAMP)) as sending:
        while "waiting for a program" not in caplog.text:
            assert not sending.done()
            time.sleep(0.02)
        items = to_its_end(open_source(address))
    np.testing.assert_array_equal(samples_of(items), RAMP)


def test_records_are_numbered_json(address, tmp_path):
    write_capture(path := tmp_path / "a.cf32")
    wanted = detections_in(path)
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", int(address.rpartition(":")[2])))
        listener.settimeout(60)
        assert command("detect", path, *LOOK, "--to", address) == 0
        heard = [json.loads(listener.recv(2000)) for _ in wanted]
    assert wanted and heard == [record | {"sequence": n} for n, record in enumerate(wanted)]


def test_a_flowgraph_carries_a_file_over_udp_to_its_end(address, tmp_path):
    write_capture(path := tmp_path / "a.cf32", samples=10_000, period=3000)
    (graph := tmp_path / "graph.toml").write_text(
        f"[blocks.a]\ncommand = 'play'\nsource = 'a.cf32'\nrate = '50k'\nto = '{address}'\n"
        "restart = 1\n"
        f"[blocks.b]\ncommand = 'detect'\nsource = '{address}'\ntemplate = '{TEMPLATE}'\n"
        "to = 'hits.jsonl'\n"
    )
    with started("run", graph) as process:
        assert finish(process)[0] == 0
    assert records((tmp_path / "hits.jsonl").read_text()) == detections_in(path) != []


def test_mistakes_are_named(address):
    with closing(open_source(address)), pytest.raises(InputError, match="give a free port"):
        open_source(address)
    with pytest.raises(InputError, match="no port"):
        open_source("udp://127.0.0.1")
    with pytest.raises(InputError, match="use none, sequence"):
        open_sink(f"{address}?header=seq", "samples")
    with closing(open_sink(address, "samples")) as sink, pytest.raises(InputError, match="--rate"):
        sink.begin(Feed(info=StreamInfo()))
