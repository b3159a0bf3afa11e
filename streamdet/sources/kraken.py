"""A KrakenSDR or KerberosSDR, through the IQ server of its Heimdall firmware.

The client asks for one frame at a time: a 1,024-byte header, then each antenna's complex64 samples
in turn. Settings go to a second port as 128-byte messages.
"""

import logging
import socket
import struct
from functools import partial
from io import BufferedIOBase
from typing import NamedTuple
from urllib.parse import urlsplit

import numpy as np

from streamdet.sources import radio
from streamdet.sources.radio import Lost, Radio, Readings, Samples, Tuned, Tuning
from streamdet.stream import InputError, StreamInfo

_DEFAULT_PORT = 5000
_DEFAULT_CHANNELS = 5
_DEFAULT_RATE_HZ = 2_400_000.0
# Frames come half a second apart or more, and a command waits for a calibration to finish.
_STALL_S = 20.0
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


def open_kraken(spec: str, *, channels: int | None = None, **settings: float) -> Radio:
    """The array at ``kraken://HOST:PORT``; ``?control=PORT`` if that is not the next port up."""
    host, port = radio.address(spec, _DEFAULT_PORT)
    control = urlsplit(spec).query.removeprefix("control=") or str(port + 1)
    if not (control.isdecimal() and int(control) < 1 << 16):
        raise InputError(f"cannot read {spec}: write kraken://HOST:PORT?control=PORT")
    tuning = Tuning(**settings)
    info = StreamInfo(
        channels=channels or _DEFAULT_CHANNELS,
        rate_hz=tuning.rate_hz or _DEFAULT_RATE_HZ,
        frequency_hz=tuning.frequency_hz,
    )
    _messages(tuning, info.channels)
    return Radio(spec, partial(_read, host, port, int(control), info.channels), tuning, info)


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
            if not _receive(incoming, _MESSAGE_BYTES).startswith(b"FNSD"):
                raise InputError(f"port {address[1]} is not Heimdall's control port: check it")
        server.sendall(b"EXIT".ljust(_MESSAGE_BYTES, b"\0"))


def _receive(incoming: BufferedIOBase, size: int) -> bytes:
    data = incoming.read(size)
    if len(data) < size:
        raise ConnectionError("the server closed the connection")
    return data


def _read_header(incoming: BufferedIOBase, channels: int) -> _Header:
    header = _Header(*_HEADER.unpack(_receive(incoming, _HEADER.size)))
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


def _read(host: str, port: int, control_port: int, channels: int, tuning: Tuning) -> Readings:
    with (
        socket.create_connection((host, port), _STALL_S) as server,
        server.makefile("rb") as incoming,
    ):
        server.sendall(b"streaming")
        previous, data_rate_hz = None, 0
        while True:
            header = _read_header(incoming, channels)
            payload = _receive(incoming, 8 * channels * header.length)
            if previous is None and (messages := _messages(tuning, channels)):
                _configure((host, control_port), messages)
            server.sendall(b"IQDownload")
            yield Lost(_dropped(previous, header) if previous else 0)
            if header.usable and header.length:
                data_rate_hz = header.rate_hz
                yield Tuned(float(header.rate_hz), float(header.frequency_hz))
                rows = np.frombuffer(payload, "<c8").reshape(channels, -1)
                start_s = header.end_ms / 1e3 - header.length / header.rate_hz
                yield Samples(rows[0].copy() if channels == 1 else rows.T.copy(), start_s)
            else:
                if previous is None or previous.usable:
                    log.info("the KrakenSDR is calibrating")
                yield Lost(_unused(header, data_rate_hz))
            previous = header
