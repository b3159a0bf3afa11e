"""Against a mock of Heimdall's two servers."""

import socket
import struct
import time

import numpy as np
import pytest
from support.radios import (
    CALIBRATION,
    DUMMY,
    FREQUENCY_HZ,
    LENGTH,
    RATE_HZ,
    START_MS,
    Broken,
    Heard,
    Heimdall,
    antennas,
    frame,
    iq_server,
    serving,
)

from streamdet.sources.kraken import open_kraken
from streamdet.stream import Gap, InputError, Retune


def hear(end, *scripts, **settings):
    with serving(*scripts) as port:
        return Heard(open_kraken(f"kraken://127.0.0.1:{port}", rate_hz=RATE_HZ, **settings), end)


def assert_frames(heard, *indices):
    np.testing.assert_array_equal(heard.samples, np.hstack([antennas(i) for i in indices]).T)


def test_frames_become_interleaved_channels_with_the_servers_time(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: START_MS / 1000 + 1)
    heard = hear(2 * LENGTH, iq_server(frame(0), frame(1)))
    assert heard.records == []
    assert_frames(heard, 0, 1)
    assert heard.chunks[0].tags[0].value == (START_MS // 1000, 0.0)


def test_a_server_whose_clock_is_wrong_gets_this_machines_time():
    heard = hear(LENGTH, iq_server(frame(0)))
    assert sum(heard.chunks[0].tags[0].value) == pytest.approx(time.time(), abs=600)


def test_frames_that_were_held_from_before_never_become_samples():
    server = Heimdall(lambda n: frame(n, frequency_hz=10**8 if n < 2 else FREQUENCY_HZ))
    server.let_pass(98)
    with serving(server) as port:
        source = open_kraken(f"kraken://127.0.0.1:{port}")
        assert (source.info.rate_hz, source.info.frequency_hz) == (RATE_HZ, FREQUENCY_HZ)
        server.let_pass(97)  # the detector compiles
        heard = Heard(source, 2 * LENGTH)
    assert heard.records == []
    np.testing.assert_array_equal(heard.samples[:LENGTH], antennas(199).T)


def test_leaving_while_a_request_is_open_does_not_kill_the_server():
    server = Heimdall(frame)
    with serving(server) as port:
        source = open_kraken(f"kraken://127.0.0.1:{port}")
        server.period_s = 0.7
        next(iter(source))
        assert server.waiting.wait(30)
        source.close()
        # The process may now exit, which would cut the connection.
        assert (server.killed, server.last_request) == (False, b"q")


def test_a_long_frame_is_asked_for_only_when_it_is_nearly_due():
    def make(number):
        if number == 6:
            time.sleep(0.3)  # the client has caught up, and waits for this one
        return frame(number, rate_hz=100 if number == 6 else RATE_HZ) if number < 7 else None

    server = Heimdall(make)
    with serving(server) as port:
        Heard(open_kraken(f"kraken://127.0.0.1:{port}"), LENGTH)
    # Frame 6 lasts 12 s. A request for the next would have been open at the end.
    assert server.last_request == b"q"


def test_calibration_is_one_gap_and_none_of_its_samples_pass():
    calibration = [frame(2, DUMMY), frame(3, CALIBRATION), frame(4, DUMMY), frame(5, aligned=0)]
    heard = hear(2 * LENGTH, iq_server(frame(0, CALIBRATION), frame(1), *calibration, frame(6)))
    assert heard.records == [Gap(sample=LENGTH, lost=None)]
    assert_frames(heard, 1, 6)


def test_undecimated_calibration_frames_are_counted_at_the_data_rate():
    calibration = frame(1, CALIBRATION, length=400, rate_hz=4 * RATE_HZ)
    heard = hear(2 * LENGTH + 100, iq_server(frame(0), calibration, frame(2)))
    assert heard.records == [Gap(sample=LENGTH, lost=100)]


@pytest.mark.parametrize(("late_ms", "lost"), [(3, 2 * LENGTH), (-400, None)])
def test_dropped_frames_are_counted_when_the_clock_agrees(late_ms, lost):
    heard = hear(2 * LENGTH + (lost or 0), iq_server(frame(7), frame(10, late_ms=late_ms)))
    assert heard.records == [Gap(sample=LENGTH, lost=lost)]
    assert heard.chunks[1].start == LENGTH + (lost or 0)
    assert_frames(heard, 7, 10)


def test_a_retune_by_another_program_is_recorded():
    heard = hear(2 * LENGTH, iq_server(frame(0), frame(1, frequency_hz=868_000_000)))
    assert heard.records == [Retune(sample=LENGTH, rate_hz=RATE_HZ, frequency_hz=868e6)]


@pytest.mark.parametrize(
    "broken", [frame(1)[:5003], frame(1)[:100], bytes(range(256)) * 8], ids=len
)
def test_a_cut_or_garbled_frame_leads_to_a_reconnection(broken):
    first = iq_server(frame(0), Broken(broken))
    heard = hear(2 * LENGTH, first, iq_server(frame(2)))
    assert heard.records == [Gap(sample=LENGTH, lost=None)]
    assert_frames(heard, 0, 2)


def test_frequency_and_the_nearest_gain_go_to_the_control_port():
    messages = []

    def control(connection):
        while not (message := connection.recv(128, socket.MSG_WAITALL)).startswith(b"EXIT"):
            messages.append(message)
            connection.sendall(b"FNSD" + bytes(124))

    # Frames at the old frequency are still on their way when the setting is acknowledged.
    server = Heimdall(lambda n: frame(n, frequency_hz=10**8 if n < 7 else FREQUENCY_HZ))
    with serving(server) as port, serving(control) as control_port:
        spec = f"kraken://127.0.0.1:{port}?control={control_port}"
        heard = Heard(open_kraken(spec, frequency_hz=FREQUENCY_HZ, gain_db=30), LENGTH)
    assert messages == [
        b"INIT" + bytes(124),
        b"FREQ" + struct.pack("<Q", FREQUENCY_HZ) + bytes(116),
        b"GAIN" + struct.pack("<5I", *[297] * 5) + bytes(104),
    ]
    assert heard.records == []


def test_another_channel_count_names_the_flag():
    server = Heimdall(lambda n: frame(n, channels=4, length=200_000))
    with pytest.raises(InputError, match=r"4 channels.*--channels"):
        hear(LENGTH, server)
    assert (server.killed, server.last_request) == (False, b"q")


def test_an_oversized_frame_is_refused_unread():
    header = bytearray(frame(0, length=0))
    struct.pack_into("<I", header, 64, 2**31)
    with pytest.raises(InputError, match="cpi_size"):
        hear(LENGTH, iq_server(header))
