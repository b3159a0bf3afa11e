"""A KrakenSDR or KerberosSDR, through the IQ server of its Heimdall firmware.

The client asks for one frame at a time: a 1,024-byte header, then each antenna's complex64 samples
in turn. Settings go to a second port as 128-byte messages.
"""

import logging
import socket
import struct
import time
from collections.abc import Generator, Iterator
from contextlib import suppress
from functools import partial
from io import BufferedIOBase
from typing import Annotated, NamedTuple, TypeAlias

import msgspec
import numpy as np

from streamdet.sources import radio
from streamdet.sources.radio import Lost, Radio, Reading, Readings, Samples, Tuned, Tuning
from streamdet.stream import InputError, StreamInfo
from streamdet.units import format_number
from streamdet.wire.address import parse_address

_DEFAULT_PORT = 5000
_DEFAULT_CHANNELS = 5
# Frames come half a second apart or more, and a command waits for a calibration to finish.
_STALL_S = 20.0
_HELD_FRAMES = 2  # while nobody reads, Heimdall keeps the oldest two and drops the rest
_FRAMES_TO_RETUNE = 8  # more than its stages hold between the tuners and us
_REQUEST_LEAD_S = 0.4  # how long before a frame is due we ask for it
_POLL_S = 0.02
_SYNC_WORD = 0x2BF7B95A
_DATA_FRAME, _CALIBRATION_FRAME = 0, 3
_MAX_FRAME_BYTES = 256 << 20
_MESSAGE_BYTES = 128
# The R820T tuner's gains, in tenths of a decibel. Heimdall refuses any other.
_GAINS = (
    *(0, 9, 14, 27, 37, 77, 87, 125, 144, 157, 166, 197, 207, 229, 254),
    *(280, 297, 328, 338, 364, 372, 386, 402, 421, 434, 439, 445, 480, 496),
)
# Heimdall's iq_header_struct with C's padding; "x" skips the fields that are of no use here.
_HEADER = struct.Struct("<II20xI8xQ8xQI4xQ4xI12xI132xI8xI772x")

log = logging.getLogger("streamdet")


class _Header(NamedTuple):
    sync_word: int
    frame_type: int
    channels: int
    frequency_hz: int
    rate_hz: int
    length: int  # samples per channel
    end_ms: int  # since 1970, on the server's clock
    number: int  # counts frames of every type, the dropped ones too
    bits: int
    aligned: int  # the channels' delays are calibrated
    noise_source_on: int

    @property
    def usable(self) -> bool:
        return self.frame_type == _DATA_FRAME and bool(self.aligned) and not self.noise_source_on


_Frames: TypeAlias = Iterator[tuple[_Header, bytes] | None]


class _Options(msgspec.Struct):
    control: Annotated[int, msgspec.Meta(ge=1, le=65535)] | None = None


def open_kraken(spec: str, *, channels: int | None = None, **settings: float) -> Radio:
    """The array at ``kraken://HOST:PORT``; ``?control=PORT`` if that is not the next port up."""
    (host, port), options = parse_address(spec, _Options, _DEFAULT_PORT)
    tuning = Tuning(**settings)
    info = StreamInfo(channels=channels or _DEFAULT_CHANNELS)
    _messages(tuning, info.channels)
    read = partial(_read, host, port, options.control or (port + 1) % 65536, info.channels)
    return Radio(spec, read, tuning, info, close_wait_s=_STALL_S)


def _messages(tuning: Tuning, channels: int) -> list[bytes]:
    if tuning.ppm:
        raise InputError("Heimdall has no frequency correction: leave out --ppm")
    if not 1 <= channels < _MESSAGE_BYTES // 4:
        raise InputError(f"Heimdall cannot have {channels} channels: check --channels")
    messages = []
    if tuning.frequency_hz is not None:
        if tuning.frequency_hz >= 1 << 32:
            raise InputError("the frequency is beyond a KrakenSDR's tuners: give a lower one")
        messages.append(b"FREQ" + struct.pack("<Q", round(tuning.frequency_hz)))
    if (gain_db := tuning.gain_db) is not None:
        nearest = min(_GAINS, key=lambda tenths: abs(tenths - 10 * gain_db))
        messages.append(b"GAIN" + struct.pack("<I", nearest) * channels)
    return messages


def _configure(address: tuple[str, int], messages: list[bytes]) -> None:
    with socket.create_connection(address, _STALL_S) as server, server.makefile("rb") as incoming:
        for message in (b"INIT", *messages):
            server.sendall(message.ljust(_MESSAGE_BYTES, b"\0"))
            if not radio.receive(incoming, _MESSAGE_BYTES).startswith(b"FNSD"):
                raise InputError(f"port {address[1]} is not Heimdall's control port: check it")
        server.sendall(b"EXIT".ljust(_MESSAGE_BYTES, b"\0"))


def _read_header(incoming: BufferedIOBase, channels: int) -> _Header:
    header = _Header(*_HEADER.unpack(radio.receive(incoming, _HEADER.size)))
    if header.sync_word != _SYNC_WORD or (header.length and not header.rate_hz):
        raise ConnectionError("what arrived is not a Heimdall frame")
    if header.channels != channels:
        raise InputError(f"Heimdall sends {header.channels} channels: give that as --channels")
    if header.length and header.bits != 32:
        raise InputError(f"Heimdall sends {header.bits}-bit samples: connect to its IQ server")
    if 8 * channels * header.length > _MAX_FRAME_BYTES:
        raise InputError(f"Heimdall's frames exceed {_MAX_FRAME_BYTES >> 20} MiB: lower cpi_size")
    return header


def _dropped(previous: _Header, header: _Header) -> int | None:
    """How many samples the server dropped between two frames that it sent, if that can be known."""
    frames = (header.number - previous.number - 1) % (1 << 32)
    if not frames:
        return 0
    if not (previous.usable and header.usable):
        return None
    # Calibration frames have another length. The clock tells whether any were among the dropped.
    frame_ms = 1e3 * header.length / (header.rate_hz or 1)
    error_ms = header.end_ms - previous.end_ms - (frames + 1) * frame_ms
    return frames * header.length if abs(error_ms) < 50 else None


def _unused(header: _Header, data_rate_hz: int) -> int | None:
    """The data samples that an unusable frame stands for. Calibration frames are not decimated."""
    if header.frame_type not in (_DATA_FRAME, _CALIBRATION_FRAME) or not header.length:
        return None
    return round(header.length * data_rate_hz / header.rate_hz)


def _frames(server: socket.socket, incoming: BufferedIOBase, channels: int) -> _Frames:
    """Each frame, asked for only when it is wanted and nearly due; None while waiting for that.

    The server dies if its client goes while a request is open, so requests are kept short.
    """
    request = b"streaming"
    while True:
        asked_s = time.monotonic()
        server.sendall(request)
        header = _read_header(incoming, channels)
        answered_s = time.monotonic()
        yield header, radio.receive(incoming, 8 * channels * header.length)
        request = b"IQDownload"
        # A frame that came at once was waiting for us, and the next may be too.
        if header.usable and answered_s - asked_s > _REQUEST_LEAD_S / 4:
            due_s = answered_s + min(header.length / (header.rate_hz or 1), _STALL_S)
            while time.monotonic() < due_s - _REQUEST_LEAD_S:
                time.sleep(_POLL_S)
                yield None


def _leave(server: socket.socket) -> None:
    """Say goodbye, and take whatever the server has yet to send: a failed send kills it."""
    deadline = time.monotonic() + 2 * radio.STALL_S
    with suppress(OSError):
        server.settimeout(radio.STALL_S)
        server.sendall(b"q")
        while server.recv(1 << 20) and time.monotonic() < deadline:
            pass


def _read(host: str, port: int, control_port: int, channels: int, tuning: Tuning) -> Readings:
    with (
        socket.create_connection((host, port), _STALL_S) as server,
        server.makefile("rb") as incoming,
    ):
        try:
            frames = _frames(server, incoming, channels)
            next(frames)  # which shows that this is Heimdall, before it is sent any setting
            if messages := _messages(tuning, channels):
                _configure((host, control_port), messages)
            first = yield from _await_tuning(frames, tuning.frequency_hz)
            yield Tuned(float(first.rate_hz), float(first.frequency_hz))
            yield from _stream(frames, first.rate_hz)
        finally:
            _leave(server)


def _fresh(frames: _Frames) -> _Frames:
    """Without those that Heimdall has held since we last read, which may be from long ago."""
    held = _HELD_FRAMES
    for frame in frames:
        if held and frame is not None:
            held -= 1
        else:
            yield frame


def _await_tuning(frames: _Frames, frequency_hz: float | None) -> Generator[Reading, None, _Header]:
    """The first data frame at the frequency wanted. Only data frames have the decimated rate."""
    mistuned, previous = 0, None
    for frame in _fresh(frames):
        yield Lost(0)  # lets the radio's owner stop us
        if frame is None:
            continue
        header = frame[0]
        _note_calibration(previous, header)
        previous = header
        if header.usable and header.length:
            if frequency_hz is None or header.frequency_hz == round(frequency_hz):
                return header
            if (mistuned := mistuned + 1) > _FRAMES_TO_RETUNE:
                raise OSError(f"it stays at {format_number(header.frequency_hz, 'Hz')}")
    raise AssertionError("the frames never end")


def _note_calibration(previous: _Header | None, header: _Header) -> None:
    if not header.usable and (previous is None or previous.usable):
        log.info("the KrakenSDR is calibrating")


def _stream(frames: _Frames, data_rate_hz: int) -> Readings:
    previous = None
    for frame in _fresh(frames):
        if frame is None:
            yield Lost(0)
            continue
        header, payload = frame
        yield Lost(_dropped(previous, header) if previous else 0)
        if header.usable and header.length:
            data_rate_hz = header.rate_hz
            yield Tuned(float(header.rate_hz), float(header.frequency_hz))
            rows = np.frombuffer(payload, "<c8").reshape(header.channels, -1)
            start_s = header.end_ms / 1e3 - header.length / header.rate_hz
            yield Samples(rows[0].copy() if header.channels == 1 else rows.T.copy(), start_s)
        else:
            _note_calibration(previous, header)
            yield Lost(_unused(header, data_rate_hz))
        previous = header
