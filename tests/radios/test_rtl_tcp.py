import socket
import struct
import subprocess
import threading
import time

import numpy as np
import pytest
from support.chain import PATIENCE_S, free_port, wait_for_socket
from support.peers import peer_program
from support.radios import GREETING, Heard, running, serving, wait_for_hangup

from streamdet.sources import backlog, pace, radio, rtl_tcp
from streamdet.sources.rtl_tcp import open_rtl_tcp
from streamdet.stream import Gap, InputError, Retune


@pytest.fixture(autouse=True)
def scripted(monkeypatch):
    """The scripts keep to no rate, and send nothing from before the settings."""
    monkeypatch.setattr(rtl_tcp, "SETTLE_S", 0)
    monkeypatch.setattr(rtl_tcp, "BUFFER_BYTES", 0)
    monkeypatch.setattr(pace, "LATE_S", 1e9)
    monkeypatch.setattr(pace, "_MEASURE_S", 1e9)


def greeting(tuner, gains):
    return b"RTL0" + struct.pack(">II", tuner, gains)


def random_bytes(count, seed=0):
    return np.random.default_rng(seed).bytes(count)


def as_samples(data):
    return ((np.frombuffer(data, np.uint8).astype(np.float32) - 128) / 128).view(np.complex64)


def sends(data, then=wait_for_hangup, commands=None, count=1, hello=GREETING):
    def script(connection):
        connection.sendall(hello)
        received = connection.recv(5 * count, socket.MSG_WAITALL)
        if commands is not None:
            commands.extend(struct.iter_unpack(">Bi", received))
        connection.sendall(data)
        then(connection)

    return script


def test_settings_reach_the_server_and_nothing_opens_before_the_first_read():
    commands = []
    with serving(sends(bytes(20), commands=commands, count=5)) as port:
        source = open_rtl_tcp(
            f"rtl_tcp://127.0.0.1:{port}", rate_hz=2.4e6, frequency_hz=433.92e6, gain_db=28, ppm=-3
        )
        assert (source.info.rate_hz, source.info.frequency_hz) == (2.4e6, 433.92e6)
        time.sleep(0.1)
        assert commands == []
        heard = Heard(source, 10)
    assert commands == [(2, 2_400_000), (5, -3), (1, 433_920_000), (3, 1), (4, 280)]
    assert heard.records == []
    (stamp,) = heard.chunks[0].tags
    assert (stamp.sample, stamp.key) == (0, "rx_time")
    assert sum(stamp.value) == pytest.approx(time.time(), abs=600)


def test_reads_that_split_a_pair_keep_i_and_q_in_order():
    data = random_bytes(210)

    def dribble(connection):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for start in range(0, len(data), 7):
            connection.sendall(data[start : start + 7])
            time.sleep(0.002)
        wait_for_hangup(connection)

    with serving(sends(b"", dribble)) as port:
        heard = Heard(open_rtl_tcp(f"rtl_tcp://127.0.0.1:{port}"), 105)
    np.testing.assert_array_equal(heard.samples, as_samples(data))


@pytest.mark.parametrize("ending", [wait_for_hangup, lambda _: time.sleep(0.2)])
def test_silence_or_a_close_mid_sample_gives_one_gap_and_aligned_samples(ending, monkeypatch):
    monkeypatch.setattr(radio, "STALL_S", 1.0)
    before, after = random_bytes(2001, 1), random_bytes(3000, 2)
    with serving(sends(before, ending), lambda _: None, sends(after)) as port:
        heard = Heard(open_rtl_tcp(f"rtl_tcp://127.0.0.1:{port}"), 2500)
    assert heard.records == [Gap(sample=1000, lost=None)]
    np.testing.assert_array_equal(heard.samples, as_samples(before[:-1] + after))
    assert [tag.sample for chunk in heard.chunks for tag in chunk.tags] == [0, 1000]


def test_a_slow_reader_loses_counted_samples_and_never_holds_up_the_server(monkeypatch):
    monkeypatch.setattr(backlog, "LIMIT_BYTES", 1 << 20)
    data = random_bytes(32 << 20)  # more than the sockets' buffers hold
    sent, caught_up = threading.Event(), threading.Event()

    def finish(connection):
        sent.set()
        caught_up.wait(30)
        connection.sendall(data[-2:])
        wait_for_hangup(connection)

    def dawdle(item):
        assert sent.wait(30)
        if not isinstance(item, Gap) and not len(item.samples):
            caught_up.set()

    with serving(sends(data[:-2], finish)) as port:
        heard = Heard(open_rtl_tcp(f"rtl_tcp://127.0.0.1:{port}"), len(data) // 2, dawdle)
    lost = sum(gap.lost for gap in heard.records)
    assert lost > 0
    assert lost + len(heard.samples) == len(data) // 2
    np.testing.assert_array_equal(heard.samples, as_samples(data)[heard.indices])


def test_a_retune_is_recorded_between_the_old_samples_and_the_new():
    def endless(connection):
        while True:
            connection.sendall(bytes(200))
            time.sleep(0.01)

    commands = []
    with serving(sends(b"", endless), sends(b"\xc0" * 20_000, commands=commands, count=2)) as port:
        source = open_rtl_tcp(f"rtl_tcp://127.0.0.1:{port}")
        asked = []

        def retune_once(item):
            if not asked and item.end:
                asked.append(source.retune(frequency_hz=868e6, rate_hz=1e6))

        heard = Heard(source, 10_000, retune_once)
    gap, retune = heard.records
    assert retune == Retune(sample=gap.sample, rate_hz=1e6, frequency_hz=868e6)
    assert commands == [(2, 1_000_000), (1, 868_000_000)]
    assert source.info.rate_hz == 1e6
    np.testing.assert_array_equal(heard.samples.real > 0, heard.indices >= retune.sample)


@pytest.mark.parametrize(
    ("spec", "settings", "message"),
    [
        ("rtl_tcp://127.0.0.1:port", {}, "HOST:PORT"),
        ("rtl_tcp://127.0.0.1:1?biastee=on", {}, "did you mean 'bias_tee'"),
        ("rtl_tcp://127.0.0.1:1?direct_sampling=2", {}, "use off, i, q"),
        ("rtl_tcp://127.0.0.1:1", {"rate_hz": float("nan")}, "positive"),
        ("rtl_tcp://127.0.0.1:1", {"frequency_hz": 5e9}, "32 bits"),
        ("rtl_tcp://127.0.0.1:1", {"channels": 2}, "one channel"),
    ],
)
def test_impossible_settings_are_refused_before_connecting(spec, settings, message):
    with pytest.raises(InputError, match=message):
        open_rtl_tcp(spec, **settings)


@pytest.mark.parametrize(
    ("hello", "options", "settings", "message"),
    [
        (GREETING, "", {"rate_hz": 500e3}, "cannot sample at 500 kHz"),
        (GREETING, "", {"frequency_hz": 2.4e9}, "R820T tuner cannot reach 2.4 GHz"),
        (GREETING, "", {"frequency_hz": 7e6}, "direct_sampling=q"),
        (GREETING, "?direct_sampling=q", {"frequency_hz": 433e6}, "0 Hz to 28.8 MHz"),
        (greeting(4, 1), "", {"frequency_hz": 350e6}, "308 MHz or 438 MHz"),
        (greeting(5, 28), "", {"rate_hz": 12e6}, "SDRplay cannot sample"),
        (b"SDRA" + bytes(60), "", {}, "set it to RTL0"),
    ],
)
def test_what_the_greeted_device_cannot_do_is_refused(hello, options, settings, message):
    with serving(sends(bytes(20), hello=hello)) as port, pytest.raises(InputError, match=message):
        Heard(open_rtl_tcp(f"rtl_tcp://127.0.0.1:{port}{options}", **settings), 1)


@pytest.mark.parametrize(
    ("hello", "options"), [(greeting(5, 28), ""), (greeting(0, 0), ""), (GREETING, "?limits=off")]
)
def test_other_servers_get_rates_and_frequencies_beyond_an_rtl_sdrs(hello, options):
    commands, data = [], random_bytes(20)
    with serving(sends(data, commands=commands, count=2, hello=hello)) as port:
        source = open_rtl_tcp(f"rtl_tcp://127.0.0.1:{port}{options}", rate_hz=8e6, frequency_hz=7e6)
        np.testing.assert_array_equal(Heard(source, 10).samples, as_samples(data))
    assert commands == [(2, 8_000_000), (1, 7_000_000)]


@pytest.mark.parametrize("width", [1, 2])
def test_rsp_tcps_extended_greeting_is_not_taken_for_samples(width):
    capabilities = struct.pack(">4s5IB13si3B", b"RSP0", 1, 0, 0, 255, width, 1, b"", 0, 1, 20, 59)
    data = random_bytes(40)
    wide = (np.frombuffer(data, "<i2") / np.float32(32768)).view(np.complex64)
    with serving(sends(data, hello=greeting(5, 28) + capabilities)) as port:
        heard = Heard(open_rtl_tcp(f"rtl_tcp://127.0.0.1:{port}"), 20 // width)
    np.testing.assert_array_equal(heard.samples, as_samples(data) if width == 1 else wide)


def test_a_server_that_greets_and_sends_nothing_is_an_error(monkeypatch):
    monkeypatch.setattr(radio, "STALL_S", 1.0)
    with serving(sends(b"")) as port, pytest.raises(InputError, match="sends no samples"):
        Heard(open_rtl_tcp(f"rtl_tcp://127.0.0.1:{port}"), 1)


def test_a_server_that_is_still_getting_over_its_last_client_is_waited_for(monkeypatch):
    monkeypatch.setattr(radio, "STALL_S", 1.0)

    def late(connection):
        time.sleep(1.5)
        sends(bytes(20))(connection)

    with serving(late) as port:
        assert len(Heard(open_rtl_tcp(f"rtl_tcp://127.0.0.1:{port}"), 10).samples) == 10


def at_rate(rate_hz):
    """A server that delivers zeros at this rate, whatever it is told."""

    def deliver(connection):
        began_s, sent = time.monotonic(), 0
        while True:
            time.sleep(0.01)
            due = round((time.monotonic() - began_s) * rate_hz)
            connection.sendall(bytes(2 * (due - sent)))
            sent = due

    return sends(b"", deliver)


def test_a_slow_link_gives_a_gap_and_a_new_time(monkeypatch, caplog):
    monkeypatch.setattr(pace, "LATE_S", 0.1)
    monkeypatch.setattr(pace, "_WINDOW_S", 0.3)
    with serving(at_rate(125_000), sends(b"\xc0" * 8_000_000)) as port:
        heard = Heard(open_rtl_tcp(f"rtl_tcp://127.0.0.1:{port}", rate_hz=250e3), 4_000_000)
    (gap,) = heard.records
    assert gap.lost is None and "late or missing" in caplog.text
    assert gap.sample in [tag.sample for chunk in heard.chunks for tag in chunk.tags]
    np.testing.assert_array_equal(heard.samples.real > 0, heard.indices >= gap.sample)


def test_a_server_that_keeps_a_higher_rate_is_an_error(monkeypatch):
    monkeypatch.setattr(pace, "_MEASURE_S", 0.5)
    with serving(at_rate(1e6)) as port, pytest.raises(InputError, match="not 250 kS/s"):
        Heard(open_rtl_tcp(f"rtl_tcp://127.0.0.1:{port}", rate_hz=250e3), 10**9)


def test_a_wrong_server_or_none_is_named():
    web_server = serving(lambda connection: connection.sendall(b"HTTP/1.1 400 Bad Request\r\n"))
    with web_server as port, pytest.raises(InputError, match="not rtl_tcp"):
        Heard(open_rtl_tcp(f"rtl_tcp://127.0.0.1:{port}"), 1)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="cannot open"):
            Heard(open_rtl_tcp(f"rtl_tcp://127.0.0.1:{deaf.getsockname()[1]}"), 1)


def test_rtl_433s_server_delivers_every_sample_and_understands_the_commands(monkeypatch):
    monkeypatch.setattr(radio, "STALL_S", PATIENCE_S)  # the test feeds the server when it can
    block = 262_144
    data = random_bytes(4 * block)
    port = free_port()
    command = f"-c 0 -R 0 -r cu8:- -F rtl_tcp:127.0.0.1:{port}".split()
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with running([peer_program("rtl_433"), *command], **pipes) as server:
        heard = hear_rtl_433(server, port, data, block)
        server.kill()
        assert b"SET_FREQ with 433920000" in server.stderr.read()
    assert heard.records == []
    np.testing.assert_array_equal(heard.samples, as_samples(data))


def hear_rtl_433(server, port, data, block):
    """The server keeps only its latest block, so each is fed once the one before has arrived."""
    # It listens from a thread, which may start after all its messages of being ready.
    wait_for_socket(server, "LISTEN", port)
    fed = 0

    def feed(item):
        nonlocal fed
        assert fed or any(b"client connected" in line for line in server.stderr)
        if 2 * item.end == fed < len(data):
            server.stdin.write(data[fed : fed + block])
            server.stdin.flush()
            fed += block

    source = open_rtl_tcp(f"rtl_tcp://127.0.0.1:{port}", frequency_hz=433.92e6)
    return Heard(source, len(data) // 2, feed)
