"""An RTL-SDR behind ``rtl_tcp``: a greeting, then unframed unsigned bytes, I before Q."""

import socket
import struct
from functools import partial

from streamdet.sources import radio
from streamdet.sources.formats import Decoder, parse_datatype
from streamdet.sources.radio import Radio, Readings, Samples, Tuned, Tuning
from streamdet.stream import InputError

_DEFAULT_PORT = 1234
_DEFAULT_RATE_HZ = 2_048_000.0
_DATATYPE = parse_datatype("cu8")
_GREETING_BYTES = 12
_READ_BYTES = 1 << 18
_FREQUENCY, _RATE, _MANUAL_GAIN, _GAIN, _PPM = 1, 2, 3, 4, 5


def open_rtl_tcp(spec: str, *, channels: int | None = None, **settings: float) -> Radio:
    """The radio at ``rtl_tcp://HOST:PORT``."""
    if channels not in (None, 1):
        raise InputError("rtl_tcp carries one channel: leave out --channels")
    # The server never tells its rate, so the only way to know it is to set it.
    tuning = Tuning(**{"rate_hz": _DEFAULT_RATE_HZ} | settings)
    _commands(tuning)
    # The conversion compiles now, for whole reads and for split ones, before any sample waits.
    decoder = Decoder(_DATATYPE)
    decoder.feed(bytes(3))
    decoder.feed(bytes(3))
    info = _DATATYPE.info(1, tuning.rate_hz, tuning.frequency_hz)
    return Radio(spec, partial(_read, radio.address(spec, _DEFAULT_PORT)), tuning, info)


def _commands(tuning: Tuning) -> bytes:
    """The server ignores a bad setting without a word, so each is checked here."""
    rate_hz = round(tuning.rate_hz or 0)
    if not (225_000 < rate_hz <= 300_000 or 900_000 < rate_hz <= 3_200_000):
        raise InputError(
            f"an RTL-SDR cannot sample at {rate_hz} Hz: "
            "give a --rate from 225001 to 300k, or from 900001 to 3.2M"
        )
    commands = _command(_RATE, "I", rate_hz, "rate")
    if tuning.ppm is not None:
        commands += _command(_PPM, "i", tuning.ppm, "ppm")
    if tuning.frequency_hz is not None:
        commands += _command(_FREQUENCY, "I", tuning.frequency_hz, "frequency")
    if tuning.gain_db is not None:
        commands += _command(_MANUAL_GAIN, "I", 1, "gain")
        commands += _command(_GAIN, "i", 10 * tuning.gain_db, "gain")
    return commands


def _command(code: int, layout: str, value: float, name: str) -> bytes:
    try:
        return struct.pack(f">B{layout}", code, round(value))
    except struct.error:
        raise InputError(f"the {name} does not fit rtl_tcp's 32 bits: give a smaller one") from None


def _read(address: tuple[str, int], tuning: Tuning) -> Readings:
    with (
        socket.create_connection(address, radio.STALL_S) as server,
        server.makefile("rb") as incoming,
    ):
        greeting = incoming.read(_GREETING_BYTES)
        if len(greeting) < _GREETING_BYTES:
            raise ConnectionError("the server closed the connection")
        if not greeting.startswith(b"RTL0"):
            raise InputError(f"port {address[1]} of {address[0]} is not rtl_tcp: check the address")
        server.sendall(_commands(tuning))
        yield Tuned(tuning.rate_hz, tuning.frequency_hz)
        # Each connection has its own decoder, so that an I left without its Q dies with it.
        decoder = Decoder(_DATATYPE)
        while received := incoming.read1(_READ_BYTES):
            yield Samples(decoder.feed(received).copy())
    raise ConnectionError("the server closed the connection")
