"""An Airspy or RTL-SDR behind SpyServer, by version 2 of its protocol as its open clients speak it.

Every field is a little-endian 32-bit word. After our hello the server describes its device and
sends a "sync", its present tuning, which it sends again when that changes. Samples come in numbered
messages once they are asked for.
"""

import logging
import socket
import struct
from collections.abc import Callable, Generator, Iterator
from functools import partial
from io import BufferedIOBase
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from streamdet.sources import radio
from streamdet.sources.formats import Decoder, parse_datatype
from streamdet.sources.radio import Lost, Radio, Reading, Readings, Samples, Skipped, Tuned, Tuning
from streamdet.stream import InputError, StreamInfo
from streamdet.units import format_number
from streamdet.wire.address import parse_address

_DEFAULT_PORT = 5555
_VERSION = 2 << 24 | 1700  # major, minor and build, in 8, 8 and 16 bits
_MAX_BODY_BYTES = 1 << 20
_HEADER = struct.Struct("<IHHIII")  # version, type, digital gain in dB, stream, number, body's size
_HELLO, _SET = 0, 2  # commands
_MODE, _STREAMING, _GAIN, _FORMAT, _FREQUENCY, _DECIMATION, _DIGITAL_GAIN = (
    0,
    1,
    2,
    100,
    101,
    102,
    103,
)
_IQ_ONLY = 1
_DEVICE_INFO, _SYNC = 0, 1  # messages
_FORMATS = {1: "cu8", 2: "ci16_le", 4: "cf32_le"}  # format F comes in messages of type 99 + F
_IQ_TYPES = range(100, 104)
_AIRSPY = 1
_MAX_DECIMATION = 24  # stages, each of which halves the rate
_MAX_DIGITAL_GAIN_DB = 150
_MAX_MISSING = 1 << 20  # messages; a larger jump in their numbers is no count
_MAX_WITHOUT_SAMPLES = 1000  # messages in a row

log = logging.getLogger("streamdet")


class Options(msgspec.Struct):
    bits: Literal["8", "16"] = "16"


class _Message(NamedTuple):
    kind: int
    gain_db: int
    number: int
    body: bytes


class _Device(NamedTuple):
    kind: int  # 0 if the server has none
    serial: int
    rate_hz: int  # before decimation
    bandwidth_hz: int
    most_decimation: int
    gain_stages: int
    highest_gain: int
    lowest_hz: int
    highest_hz: int
    bits: int
    least_decimation: int
    forced_format: int


class _Sync(NamedTuple):
    in_control: int  # 0 if another client, or the server's owner, sets the device
    gain: int
    device_hz: int
    frequency_hz: int  # of our samples, which may be a part of the device's band
    spectrum_hz: int
    lowest_hz: int  # that our samples can be centred on without moving the device
    highest_hz: int


def open_spyserver(spec: str, *, channels: int | None = None, **settings: float) -> Radio:
    """The radio at ``spyserver://HOST:PORT``."""
    if channels not in (None, 1):
        raise InputError("SpyServer carries one channel: leave out --channels")
    address, options = parse_address(spec, Options, _DEFAULT_PORT)
    read = partial(_read, address, options)
    return Radio(spec, read, Tuning(**settings), StreamInfo(full_scale=1.0))


def _read(address: tuple[str, int], options: Options, tuning: Tuning) -> Readings:
    if tuning.ppm:
        raise InputError("SpyServer has no frequency correction for clients: leave out --ppm")
    with (
        socket.create_connection(address, radio.STALL_S) as server,
        server.makefile("rb") as incoming,
    ):
        yield from converse(incoming, server.sendall, options, tuning)


def converse(
    incoming: BufferedIOBase, send: Callable[[bytes], object], options: Options, tuning: Tuning
) -> Readings:
    """One connection. What cannot be understood is skipped, or raises OSError or InputError."""
    send(_command(_HELLO, struct.pack("<I", _VERSION) + b"streamdet"))
    messages = _messages(incoming)
    device, sync = _introduction(messages)
    decimation = _decimation(device, tuning.rate_hz)
    frequency_hz = _frequency(device, sync, tuning.frequency_hz)
    gain = _gain(device, sync, tuning.gain_db)
    form = device.forced_format or int(options.bits) // 8
    if form not in _FORMATS:
        raise InputError(f"the server insists on sample format {form}: set it to 8 or 16 bits")
    decoders = {99 + code: Decoder(parse_datatype(name)) for code, name in _FORMATS.items()}
    decoders[99 + form].decode(bytes(8))  # compiles the conversion
    rate_hz = device.rate_hz / 2**decimation
    yield Tuned(rate_hz, float(frequency_hz))
    # Each stage of decimation lowers the noise by 3 dB, and a lower gain lowers an Airspy's.
    # Digital gain, as much as SDR++ asks for, keeps it above the rounding to integers.
    digital_db = 3 * decimation + (
        max(device.highest_gain - gain, 0) if device.kind == _AIRSPY else 0
    )
    settings = [
        # The frequency is first so that every sync from here on has it, and is repeated because
        # the decimation decides what it may be.
        (_FREQUENCY, frequency_hz),
        (_FORMAT, form),
        (_DECIMATION, decimation),
        (_FREQUENCY, frequency_hz),
        (_MODE, _IQ_ONLY),
        *([(_GAIN, gain)] if gain != sync.gain else []),
        (_DIGITAL_GAIN, min(digital_db, _MAX_DIGITAL_GAIN_DB)),
        (_STREAMING, 1),
    ]
    send(b"".join(_command(_SET, struct.pack("<II", *setting)) for setting in settings))
    yield from _stream(messages, decoders, Tuned(rate_hz, float(frequency_hz)))


def _command(kind: int, body: bytes) -> bytes:
    return struct.pack("<II", kind, len(body)) + body


def _messages(incoming: BufferedIOBase) -> Iterator[_Message]:
    """Nothing marks where a message starts, so a bad header ends the connection."""
    without_samples = 0
    while without_samples < _MAX_WITHOUT_SAMPLES:
        version, kind, gain_db, _, number, size = _HEADER.unpack(
            radio.receive(incoming, _HEADER.size)
        )
        if version >> 16 != _VERSION >> 16:
            raise ConnectionError("what arrived is not a message of SpyServer 2.0")
        if size > _MAX_BODY_BYTES:
            raise ConnectionError(f"a message claims {size:,} bytes, which is over the limit")
        without_samples = 0 if kind in _IQ_TYPES and size else without_samples + 1
        yield _Message(kind, gain_db, number, radio.receive(incoming, size))
    raise ConnectionError("the server sends no samples")


def _words(body: bytes, count: int) -> tuple[int, ...]:
    if len(body) < 4 * count:
        raise ConnectionError("the server's account of its device is cut short")
    return struct.unpack_from(f"<{count}I", body)


def _sync(body: bytes) -> _Sync:
    return _Sync(*_words(body, len(_Sync._fields)))


def _introduction(messages: Iterator[_Message]) -> tuple[_Device, _Sync]:
    device = sync = None
    while device is None or sync is None:
        message = next(messages)
        if message.kind == _DEVICE_INFO:
            device = _Device(*_words(message.body, len(_Device._fields)))
            if not device.kind:
                raise ConnectionError("the server has no device")
        elif message.kind == _SYNC:
            sync = _sync(message.body)
        elif message.kind in _IQ_TYPES:
            raise ConnectionError("the server sends samples without saying what they are")
    if not (
        device.rate_hz and device.least_decimation <= device.most_decimation <= _MAX_DECIMATION
    ):
        raise ConnectionError("the server states no usable sample rate")
    return device, sync


def _decimation(device: _Device, rate_hz: float | None) -> int:
    """How many times to halve the device's rate. The default is the fewest allowed."""
    stages = range(device.least_decimation, device.most_decimation + 1)
    for count in stages:
        if rate_hz is None or abs(device.rate_hz / 2**count - rate_hz) < 1:
            return count
    rates = ", ".join(format_number(device.rate_hz / 2**count, "Hz") for count in stages)
    raise InputError(f"the server does not offer that rate: give one of {rates} as --rate")


def _frequency(device: _Device, sync: _Sync, wanted_hz: float | None) -> int:
    if wanted_hz is None:
        return sync.frequency_hz or sync.device_hz
    low, high = device.lowest_hz, device.highest_hz
    if not sync.in_control:
        low = max(sync.device_hz - device.bandwidth_hz // 2, 0)
        high = min(sync.device_hz + device.bandwidth_hz // 2, 2**32 - 1)
    if low <= wanted_hz <= high:
        return round(wanted_hz)
    span = f"{format_number(low, 'Hz')} to {format_number(high, 'Hz')}"
    if sync.in_control:
        raise InputError(f"the server's device tunes from {span}: give a --frequency in that range")
    # Not for ever: its controller may tune it back.
    raise OSError(f"someone else controls the device, which now covers {span}")


def _gain(device: _Device, sync: _Sync, wanted: float | None) -> int:
    if wanted is None or wanted == sync.gain:
        return sync.gain
    if wanted != round(wanted) or not 0 <= wanted <= device.highest_gain:
        raise InputError(
            f"SpyServer's gain is a step, not dB: give a --gain from 0 to {device.highest_gain}"
        )
    if not sync.in_control:
        log.warning("someone else controls the server's device, so its gain stays at %d", sync.gain)
        return sync.gain
    return round(wanted)


def _stream(messages: Iterator[_Message], decoders: dict[int, Decoder], tuned: Tuned) -> Readings:
    message = yield from _first_samples(messages, tuned)
    last: _Message | None = None  # of the messages whose samples were passed on
    others = 0  # messages since then that took a number in the same sequence
    while True:
        expected = (last.number + others + 1) % 2**32 if last else None
        if message.kind not in _IQ_TYPES:
            others += message.number == expected
            if message.kind == _SYNC:
                yield tuned._replace(frequency_hz=float(_sync(message.body).frequency_hz))
        elif fault := _fault(message, decoders):
            yield Skipped(fault)
            yield Lost(None)
        elif message.body:
            samples = decoders[message.kind].decode(message.body)
            yield Lost(_missing(last, others, message, len(samples)) if last else 0)
            with np.errstate(invalid="ignore"):
                samples = samples * np.float32(10 ** (-message.gain_db / 20))
            yield Samples(samples)
            last, others = message, 0
        message = next(messages)


def _first_samples(
    messages: Iterator[_Message], asked: Tuned
) -> Generator[Reading, None, _Message]:
    """The first message of samples, once the syncs before it show that they are what we asked."""
    reached_hz = asked.frequency_hz
    while (message := next(messages)).kind not in _IQ_TYPES:
        if message.kind == _SYNC:
            reached_hz = _sync(message.body).frequency_hz
        yield Lost(0)  # lets the radio's owner stop us
    if reached_hz != asked.frequency_hz:
        raise OSError(f"at this rate the server tunes to {format_number(reached_hz or 0, 'Hz')}")
    return message


def _fault(message: _Message, decoders: dict[int, Decoder]) -> str:
    if message.kind not in decoders:
        return "its samples have 24 bits"
    if len(message.body) % decoders[message.kind].frame_bytes:
        return f"its {len(message.body)} bytes are not whole samples"
    if message.gain_db > _MAX_DIGITAL_GAIN_DB:
        return f"it claims a gain of {message.gain_db} dB"
    return ""


def _missing(last: _Message, others: int, message: _Message, length: int) -> int | None:
    """The samples between two messages, by their numbers, if all are likely to be of one length."""
    step = (message.number - last.number) % 2**32
    if step <= others + 1:
        return 0
    alike = (message.kind, len(message.body)) == (last.kind, len(last.body))
    return (step - others - 1) * length if alike and step < _MAX_MISSING else None
