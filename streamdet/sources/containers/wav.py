"""WAV and RF64, with the wrong lengths and the extra chunks that SDR programs write."""

import os
import struct
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import BinaryIO

from streamdet.sources.containers.names import read_name
from streamdet.sources.formats import Datatype
from streamdet.sources.layout import Layout, Segment
from streamdet.stream import InputError
from streamdet.units import Time

MAGICS = (b"RIFF", b"RF64", b"BW64")

_UNKNOWN_SIZE = 0xFFFFFFFF
_PCM, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE
_WEEK_S = 7 * 86400
_GPS_EPOCH_S = 315964800 - 18  # GPS has run 18 s ahead of UTC since 2017


def read_layout(path: Path) -> Layout:
    """Parse the chunks before the first samples."""
    bodies: dict[bytes, bytes] = {}
    with path.open("rb") as file:
        for name, offset, size in _chunks(file):
            if name == b"data":
                break
            if name in (b"fmt ", b"auxi", b"kiwi"):
                bodies[name] = os.pread(file.fileno(), min(size, 64), offset)
        else:
            raise InputError(f"{path} is a WAV file without samples: it is cut short or damaged")
    datatype, channels, rate_hz = _read_format(bodies.get(b"fmt ", b""), path)
    time, frequency_hz = _read_auxi(bodies.get(b"auxi", b""))
    return Layout(
        path=path,
        container="KiwiSDR WAV" if b"kiwi" in bodies else "WAV",
        datatype=datatype,
        channels=channels,
        columns=True,
        rate_hz=float(rate_hz) or None,
        frequency_hz=frequency_hz,
        time=time,
        segments=partial(_segments, path),
    )


def _read_format(body: bytes, path: Path) -> tuple[Datatype, int, int]:
    """The datatype of a column, the number of columns, and the rate."""
    code, channels, rate_hz, _, frame_bytes = struct.unpack_from("<HHIIH", body.ljust(14, b"\0"))
    if not channels or frame_bytes % channels:
        raise InputError(f"{path} has a damaged WAV header: its format chunk makes no sense")
    if code == _EXTENSIBLE:
        code = int.from_bytes(body[24:26], "little")
    bits = 8 * frame_bytes // channels
    if code == _PCM and bits in (8, 16, 24, 32):
        return Datatype(False, "u" if bits == 8 else "i", bits), channels, rate_hz
    if code == _FLOAT and bits in (32, 64):
        return Datatype(False, "f", bits), channels, rate_hz
    raise InputError(
        f"{path} uses WAV encoding {code} with {bits} bits: convert it to PCM or float"
    )


def _read_auxi(body: bytes) -> tuple[Time | None, float | None]:
    """The start time and the centre frequency. Some programs put XML there, which is no date."""
    try:
        year, month, _, day, hour, minute, second, ms, centre_hz = struct.unpack_from(
            "<8H16xI", body
        )
        if not any(body[:16]):
            return None, float(centre_hz) or None
        moment = datetime(year, month, day, hour, minute, second, tzinfo=UTC)
    except (struct.error, ValueError):
        return None, None
    return (int(moment.timestamp()), ms % 1000 / 1e3), float(centre_hz) or None


def _segments(path: Path) -> Iterator[Segment]:
    named_time = read_name(path).time
    time, first = None, True
    with path.open("rb") as file:
        for name, offset, size in _chunks(file):
            # A KiwiSDR's first stamp is left over from its previous listener.
            if name == b"kiwi" and named_time and not first:
                time = _gps_time(os.pread(file.fileno(), 10, offset), named_time)
            elif name == b"data":
                yield Segment(offset, size, time=time)
                time, first = None, False


def _gps_time(stamp: bytes, near: Time) -> Time | None:
    """UTC from a KiwiSDR's second of the GPS week; the file's name tells which week."""
    second, nanosecond = struct.unpack("<2xII", stamp.ljust(10, b"\0"))
    if not second and not nanosecond:
        return None
    weeks = round((near[0] - _GPS_EPOCH_S - second) / _WEEK_S)
    return _GPS_EPOCH_S + weeks * _WEEK_S + second, nanosecond / 1e9


def _chunks(file: BinaryIO) -> Iterator[tuple[bytes, int, int]]:
    """The name, offset and true size of each chunk."""
    end = os.fstat(file.fileno()).st_size
    position, long_size = 12, None
    while _starts_chunk(file, position, end):
        name, size = struct.unpack("<4sI", os.pread(file.fileno(), 8, position))
        position += 8
        if name == b"ds64":
            long_size = int.from_bytes(os.pread(file.fileno(), 8, position + 8), "little")
        elif name == b"data":
            if size == _UNKNOWN_SIZE:
                size = long_size or end - position
            size = _true_size(file, position, size, end)
        yield name, position, size
        position += size + size % 2


def _true_size(file: BinaryIO, offset: int, size: int, end: int) -> int:
    """A length holds if the file or another chunk follows on; otherwise samples run to the end."""
    if offset + size >= end:
        return size
    unwrapped = size + ((end - offset - size) >> 32 << 32)
    for candidate in (size, unwrapped):
        after = offset + candidate + candidate % 2
        if (candidate and after + 8 > end) or _starts_chunk(file, after, end):
            return candidate
    return end - offset


def _starts_chunk(file: BinaryIO, position: int, end: int) -> bool:
    if position + 8 > end:
        return False
    name, size = struct.unpack("<4sI", os.pread(file.fileno(), 8, position))
    printable = all(32 <= letter < 127 for letter in name)
    return name in (b"data", b"kiwi", b"LIST") or (printable and position + 8 + size <= end)
