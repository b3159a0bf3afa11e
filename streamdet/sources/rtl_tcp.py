"""A radio behind ``rtl_tcp`` or a server like it: a greeting, then unframed samples, I before Q.

No command is acknowledged and a bad one is ignored, so settings are checked against the greeting.
"""

import socket
import struct
import time
from functools import partial
from io import BufferedReader
from typing import Literal, NamedTuple

import msgspec

from streamdet.sources import radio
from streamdet.sources.formats import Decoder, parse_datatype
from streamdet.sources.radio import Lost, Radio, Readings, Samples, Tuned, Tuning
from streamdet.stream import InputError
from streamdet.units import format_number
from streamdet.wire.address import parse_address

SETTLE_S = 0.4  # for commands to reach the server and its tuner
BUFFER_BYTES = 1 << 18  # an RTL-SDR's samples leave the server in buffers of this size

_DEFAULT_PORT = 1234
# rtl_tcp takes up to 5 s to get over a client that has left. One that gives up sooner is one more
# to get over, so it would never be served.
_GREETING_S = 12.0
_READ_BYTES = 1 << 18
_DEFAULT_RATE_HZ = 2_048_000.0
_CU8, _CI16 = parse_datatype("cu8"), parse_datatype("ci16_le")
_GREETING = struct.Struct(">4sII")  # "RTL0", the tuner, and how many gains it has
# With -E, rsp_tcp adds "RSP0" and its capabilities. Of those we need only the bytes per I or Q.
_RSP_CAPABILITIES = struct.Struct(">20xI21x")
_FREQUENCY, _RATE, _MANUAL_GAIN, _GAIN, _PPM, _DIRECT_SAMPLING, _BIAS_TEE = 1, 2, 3, 4, 5, 9, 14
_BRANCHES = ("off", "i", "q")  # of direct sampling, in the order of the command's values

_Ranges = tuple[tuple[float, float], ...]


class _Device(NamedTuple):
    name: str
    frequencies_hz: _Ranges
    rates_hz: _Ranges = ((225_001, 300e3), (900_001, 3.2e6))


# By the greeting's number for the tuner. Other programs that speak the protocol give 0, or over 6.
_RTL_SDRS = {
    1: _Device("an E4000 tuner", ((52e6, 2.2e9),)),
    2: _Device("an FC0012 tuner", ((22e6, 948e6),)),
    3: _Device("an FC0013 tuner", ((22e6, 1.1e9),)),
    4: _Device("an FC2580 tuner", ((146e6, 308e6), (438e6, 924e6))),
    5: _Device("an R820T tuner", ((24e6, 1766e6),)),
    6: _Device("an R828D tuner", ((0, 1766e6),)),  # the RTL-SDR Blog V4 converts shortwave up
}
_DIRECT = _Device("direct sampling", ((0, 28.8e6),))
_SDRPLAY = _Device("an SDRplay", ((1e3, 2e9),), ((31_250, 10e6),))
_SDRPLAY_GREETING = (5, 28)  # rsp_tcp poses as an R820T, but with one gain fewer


class _Options(msgspec.Struct):
    bias_tee: bool | None = None
    direct_sampling: Literal["off", "i", "q"] | None = None
    limits: bool = True


def open_rtl_tcp(spec: str, *, channels: int | None = None, **settings: float) -> Radio:
    """The radio at ``rtl_tcp://HOST:PORT``."""
    if channels not in (None, 1):
        raise InputError("rtl_tcp carries one channel: leave out --channels")
    address, options = parse_address(spec, _Options, _DEFAULT_PORT)
    # The server never tells its rate, so the only way to know it is to set it.
    tuning = Tuning(**{"rate_hz": _DEFAULT_RATE_HZ} | settings)
    _commands(tuning, options)
    # The conversion compiles now, for whole reads and for split ones, before any sample waits.
    decoder = Decoder(_CU8)
    decoder.feed(bytes(3))
    decoder.feed(bytes(3))
    return Radio(spec, partial(_read, address, options), tuning, _CU8.info())


def _commands(tuning: Tuning, options: _Options) -> bytes:
    commands = _command(_RATE, "I", tuning.rate_hz or 0, "rate")
    if options.direct_sampling is not None:
        commands += _command(_DIRECT_SAMPLING, "I", _BRANCHES.index(options.direct_sampling), "")
    if tuning.ppm is not None:
        commands += _command(_PPM, "i", tuning.ppm, "ppm")
    if tuning.frequency_hz is not None:
        commands += _command(_FREQUENCY, "I", tuning.frequency_hz, "frequency")
    if tuning.gain_db is not None:
        commands += _command(_MANUAL_GAIN, "I", 1, "gain")
        commands += _command(_GAIN, "i", 10 * tuning.gain_db, "gain")
    if options.bias_tee is not None:
        commands += _command(_BIAS_TEE, "I", options.bias_tee, "")
    return commands


def _command(code: int, layout: str, value: float, name: str) -> bytes:
    try:
        return struct.pack(f">B{layout}", code, round(value))
    except struct.error:
        raise InputError(f"the {name} does not fit rtl_tcp's 32 bits: give a smaller one") from None


def _greeted(incoming: BufferedReader, address: tuple[str, int]) -> _Device | None:
    """The device that the server's greeting names, if we know it."""
    magic, tuner, gains = _GREETING.unpack(radio.receive(incoming, _GREETING.size))
    server = f"port {address[1]} of {address[0]}"
    if magic == b"SDRA":
        raise InputError(f"{server} speaks SDRangel's own protocol: set it to RTL0 in SDRangel")
    if magic != b"RTL0":
        raise InputError(f"{server} is not rtl_tcp: check the address")
    return _SDRPLAY if (tuner, gains) == _SDRPLAY_GREETING else _RTL_SDRS.get(tuner)


def _check_limits(device: _Device, tuning: Tuning, options: _Options) -> None:
    if options.direct_sampling in ("i", "q"):
        if device is _SDRPLAY:
            raise InputError("an SDRplay needs no direct_sampling: leave it out")
        device = _DIRECT
    for verb, flag, value, ranges in (
        ("sample at", "--rate", tuning.rate_hz, device.rates_hz),
        ("reach", "--frequency", tuning.frequency_hz, device.frequencies_hz),
    ):
        if value is None or any(low <= round(value) <= high for low, high in ranges):
            continue
        spans = (
            f"{format_number(low, 'Hz')} to {format_number(high, 'Hz')}" for low, high in ranges
        )
        shortwave = verb == "reach" and device is not _SDRPLAY and value < 28.8e6
        raise InputError(
            f"{device.name} cannot {verb} {format_number(value, 'Hz')}: give a {flag} from "
            + " or ".join(spans)
            + (", or add ?direct_sampling=q to the address" if shortwave else "")
        )


def _read(address: tuple[str, int], options: _Options, tuning: Tuning) -> Readings:
    # The server sends from the moment that it is connected to, so that waits for our reader.
    yield Tuned(tuning.rate_hz, tuning.frequency_hz)
    with (
        socket.create_connection(address, radio.STALL_S) as server,
        server.makefile("rb") as incoming,
    ):
        server.settimeout(_GREETING_S)
        device = _greeted(incoming, address)
        server.settimeout(radio.STALL_S)
        if device and options.limits:
            _check_limits(device, tuning, options)
        server.sendall(_commands(tuning, options))
        try:
            yield from _settled_samples(incoming, device)
        except TimeoutError:
            raise TimeoutError("the server answers but sends no samples") from None
    raise ConnectionError("the server closed the connection")


def _settled_samples(incoming: BufferedReader, device: _Device | None) -> Readings:
    """The stream, less its start: that was taken before the commands took effect."""
    # Each connection has its own decoder, so that an I left without its Q dies with it.
    decoder = Decoder(_CU8)
    received = incoming.read(4) if device is _SDRPLAY else incoming.read1(_READ_BYTES)
    if device is _SDRPLAY and received == b"RSP0":
        capabilities = received + radio.receive(incoming, _RSP_CAPABILITIES.size - 4)
        decoder = Decoder(_CI16 if _RSP_CAPABILITIES.unpack(capabilities) == (2,) else _CU8)
        received = incoming.read1(_READ_BYTES)
    settled_s = time.monotonic() + SETTLE_S
    # The buffer that an RTL-SDR is filling at that time may have begun long before.
    stale = 0 if device is _SDRPLAY else BUFFER_BYTES // decoder.frame_bytes
    while received:
        samples = decoder.feed(received)
        if time.monotonic() < settled_s:
            yield Lost(0)  # lets the radio's owner stop us
        else:
            yield Samples(samples[stale:].copy())
            stale = max(stale - len(samples), 0)
        received = incoming.read1(_READ_BYTES)
