"""Against a mock that answers as SDR++ and spyserver_client expect SpyServer to."""

import io
import struct
from contextlib import suppress

import numpy as np
import pytest
from support.chain import LOOK, command, detections_in, records, write_capture
from support.radios import Heard, serving, wait_for_hangup

from streamdet.sources import pace
from streamdet.sources.open import open_source
from streamdet.sources.radio import Tuning
from streamdet.sources.spyserver import Options, converse
from streamdet.stream import Gap, InputError, Retune

VERSION = 2 << 24 | 1922
STREAMING, GAIN, FORMAT, FREQUENCY, DECIMATION, DIGITAL_GAIN = 1, 2, 100, 101, 102, 103
VALUES = np.arange(-100, 100, dtype="<i2")
SAMPLES = (VALUES / np.float32(32768)).view(np.complex64)


@pytest.fixture(autouse=True)
def unpaced(monkeypatch):
    monkeypatch.setattr(pace, "LATE_S", 1e9)


def message(kind, body, number=0, gain_db=0, version=VERSION):
    stream = 1 if kind >= 100 else 0
    return struct.pack("<5I", version, kind | gain_db << 16, stream, number, len(body)) + body


def device(kind=1, forced=0):
    """An Airspy R2, whose owner allows a quarter of its 10 MS/s."""
    fields = (kind, 7, 10**7, 9 * 10**6, 8, 1, 21, 24 * 10**6, 18 * 10**8, 12, 2, forced)
    return message(0, struct.pack("<12I", *fields))


def sync(frequency_hz=10**8, control=1, number=0):
    fields = (control, 10, 10**8, frequency_hz, 10**8, 97 * 10**6, 103 * 10**6, 0, 0)
    return message(1, struct.pack("<9I", *fields), number)


def iq(*numbers):
    return b"".join(message(101, VALUES.tobytes(), number) for number in numbers)


def server(stream, settings=None, control=1, forced=0):
    settings = {} if settings is None else settings

    def script(connection):
        incoming = connection.makefile("rb")
        while not settings.get(STREAMING) and len(head := incoming.read(8)) == 8:
            kind, size = struct.unpack("<II", head)
            body = incoming.read(size)
            if kind == 0:
                assert body[3] == 2
                connection.sendall(device(forced=forced) + sync(control=control))
                continue
            name, value = struct.unpack("<II", body)
            if name == FREQUENCY and not control:
                value = min(max(value, 97 * 10**6), 103 * 10**6)
            settings[name] = value
            if name in (FREQUENCY, FORMAT):
                connection.sendall(sync(settings.get(FREQUENCY, 10**8), control))
        connection.sendall(stream)
        wait_for_hangup(connection)

    return script


def hear(end, *scripts, options="", **settings):
    with serving(*scripts) as port:
        source = open_source(f"spyserver://127.0.0.1:{port}{options}", **settings)
        opening = source.info
        heard = Heard(source, end)
    heard.info, heard.skipped = opening, source.skipped
    return heard


def test_by_default_it_keeps_the_servers_tuning_at_its_highest_rate():
    heard = hear(200, server(iq(5, 6), settings := {}))
    assert (heard.info.rate_hz, heard.info.frequency_hz, heard.records) == (2.5e6, 1e8, [])
    assert (settings[FORMAT], settings[DECIMATION], GAIN in settings) == (2, 2, False)
    np.testing.assert_array_equal(heard.samples, np.tile(SAMPLES, 2))


def test_settings_are_sent_and_the_digital_gain_is_undone():
    stream = message(100, bytes([192, 64] * 50), gain_db=20)
    tuning = {"rate_hz": 625e3, "frequency_hz": 433.92e6, "gain_db": 15}
    heard = hear(50, server(stream, settings := {}), options="?bits=8", **tuning)
    wanted = {FORMAT: 1, DECIMATION: 4, FREQUENCY: 433_920_000, GAIN: 15, DIGITAL_GAIN: 18}
    assert settings == wanted | {0: 1, STREAMING: 1}
    assert (heard.info.rate_hz, heard.info.frequency_hz, heard.records) == (625e3, 433.92e6, [])
    np.testing.assert_allclose(heard.samples, 0.05 - 0.05j, rtol=1e-6)


def test_a_format_that_the_server_forces_is_used():
    heard = hear(100, server(message(103, SAMPLES.tobytes()), settings := {}, forced=4))
    assert settings[FORMAT] == 4
    np.testing.assert_array_equal(heard.samples, SAMPLES)


def test_missing_messages_are_counted_across_the_wrap_of_their_numbers():
    heard = hear(500, server(iq(2**32 - 2, 2**32 - 1, 2)))
    assert heard.records == [Gap(sample=200, lost=200)]


def test_other_messages_are_no_loss_and_a_sync_is_a_retune():
    spectrum = message(301, bytes(100))
    heard = hear(300, server(iq(1) + spectrum + sync(number=2) + iq(3) + sync(10**8 + 5) + iq(4)))
    assert heard.records == [Retune(sample=200, rate_hz=2.5e6, frequency_hz=1e8 + 5)]


@pytest.mark.parametrize(
    "bad", [message(101, bytes(7), 2), message(102, bytes(12), 2), message(101, bytes(8), 2, 9999)]
)
def test_a_malformed_body_is_skipped_and_counted(bad):
    heard = hear(200, server(iq(1) + bad + iq(3)))
    assert (heard.records, heard.skipped) == ([Gap(sample=100, lost=None)], 1)
    np.testing.assert_array_equal(heard.samples, np.tile(SAMPLES, 2))


@pytest.mark.parametrize(
    "bad",
    [bytes(range(40)), struct.pack("<5I", VERSION, 101, 1, 2, 2**31), message(1, b"ab")],
    ids=len,
)
def test_a_malformed_header_leads_to_a_reconnection(bad):
    heard = hear(200, server(iq(1) + bad), server(iq(77)))
    assert heard.records == [Gap(sample=100, lost=None)]


def sends(data):
    def script(connection):
        connection.sendall(data)
        wait_for_hangup(connection)

    return script


@pytest.mark.parametrize(
    ("control", "settings", "words"),
    [
        (1, {"rate_hz": 2e6}, "2.5 MHz, 1.25 MHz"),
        (1, {"frequency_hz": 7e6}, "24 MHz to 1.8 GHz"),
        (1, {"gain_db": 30}, "0 to 21"),
        (1, {"ppm": 3}, "--ppm"),
        (0, {"frequency_hz": 433e6}, "someone else controls"),
        (0, {"frequency_hz": 104e6}, "tunes to 103 MHz"),
    ],
)
def test_what_the_server_cannot_give_is_an_error(control, settings, words):
    with pytest.raises(InputError, match=words):
        hear(100, server(iq(1), control=control), **settings)


@pytest.mark.parametrize(
    ("data", "words"),
    [(b"HTTP/1.1 400 Bad Request\r\n", "not a message"), (device(0), "no device")],
)
def test_a_server_that_is_of_no_use_is_named(data, words):
    with pytest.raises(InputError, match=words):
        hear(1, sends(data))


def test_damage_anywhere_raises_only_the_errors_that_a_radio_reports():
    whole = device() + sync() + iq(1) + sync() + iq(2)
    assert len(list_readings(whole)) > 4
    for at in range(200):
        for value in (0, 1, 255):
            list_readings(whole[:at] + bytes([value]) + whole[at + 1 :])


def list_readings(data):
    readings = []
    with suppress(InputError, OSError):
        readings.extend(converse(io.BytesIO(data), len, Options(), Tuning()))
    return readings


def test_detect_finds_the_bursts_with_their_time(tmp_path):
    data = write_capture(tmp_path / "a.cf32", samples=60_000)
    values = np.rint(data.view(np.float32) * 1000).astype("<i2").reshape(6, -1)
    stream = b"".join(message(101, row.tobytes(), n) for n, row in enumerate(values))
    hits = tmp_path / "hits.jsonl"
    with serving(server(stream)) as port:
        spec = f"spyserver://127.0.0.1:{port}"
        assert command("detect", spec, *LOOK, "--duration", "24ms", "--to", hits) == 0
    found = records(hits.read_text())
    assert [hit["sample"] for hit in found] == [
        h["sample"] for h in detections_in(tmp_path / "a.cf32")
    ]
    assert found and all("utc" in hit for hit in found)
