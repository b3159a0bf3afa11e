"""WAV, RIFX and RF64, with the wrong lengths and the extra chunks that SDR programs write."""

import os
import struct
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import BinaryIO

from streamdet.sources.containers.names import read_name
from streamdet.sources.containers.note import apply_note
from streamdet.sources.formats import Datatype
from streamdet.sources.layout import Layout, Segment, read_at
from streamdet.stream import InputError
from streamdet.units import Time

MAGICS = (b"RIFF", b"RIFX", b"RF64", b"BW64")

_UNKNOWN_SIZE = 0xFFFFFFFF
_PCM, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE
_WEEK_S = 7 * 86400
_ZONE_STEP_S, _FARTHEST_ZONE_S = 15 * 60, 14 * 3600
_NAMING_LAG_S = 60  # at most, between naming a file and writing its header
_GPS_EPOCH_S = 315964800 - 18  # GPS has run 18 s ahead of UTC since 2017


def read_layout(path: Path) -> Layout:
    """Parse the chunks before the first samples."""
    bodies: dict[bytes, bytes] = {}
    with path.open("rb") as file:
        order = _byte_order(file)
        for name, offset, size in _chunks(file):
            if name == b"data":
                break
            if name in (b"fmt ", b"auxi", b"kiwi", b"LIST"):
                bodies[name] = read_at(file, offset, min(size, 64))
        else:
            raise InputError(f"{path} is a WAV file without samples: it is cut short or damaged")
    datatype, channels, rate_hz = _read_format(bodies.get(b"fmt ", b""), order, path)
    time, frequency_hz = _read_auxi(bodies.get(b"auxi", b""))
    layout = Layout(
        path=path,
        container="KiwiSDR WAV" if b"kiwi" in bodies else "WAV",
        datatype=datatype,
        channels=channels,
        columns=True,
        rate_hz=float(rate_hz) or None,
        frequency_hz=frequency_hz,
        time=_in_utc(time, read_name(path).time),
        segments=partial(_segments, path),
    )
    return apply_note(layout, bodies.get(b"LIST", b""))


def _byte_order(file: BinaryIO) -> str:
    """As ``struct`` writes it."""
    return ">" if read_at(file, 0, 4) == b"RIFX" else "<"


def _read_format(body: bytes, order: str, path: Path) -> tuple[Datatype, int, int]:
    """The datatype of a column, the number of columns, and the rate."""
    fields = struct.unpack_from(f"{order}HHI4xH10xHH", body.ljust(28, b"\0"))
    code, channels, rate_hz, frame_bytes, *subformat = fields
    if not channels or frame_bytes % channels:
        raise InputError(f"{path} has a damaged WAV header: its format chunk makes no sense")
    if code == _EXTENSIBLE:
        # In a big-endian file, either half of the GUID's first field may hold the code.
        code = subformat[0] or subformat[1]
    bits = 8 * frame_bytes // channels
    if code == _PCM and bits in (8, 16, 24, 32):
        return Datatype(False, "u" if bits == 8 else "i", bits, order == ">"), channels, rate_hz
    if code == _FLOAT and bits in (32, 64):
        return Datatype(False, "f", bits, order == ">"), channels, rate_hz
    raise InputError(
        f"{path} uses WAV encoding {code} with {bits} bits: convert it to PCM or float"
    )


def _read_auxi(body: bytes) -> tuple[Time | None, float | None]:
    """The start time, in an unstated zone, and the centre frequency. XML there gives neither."""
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


def _in_utc(stamp: Time | None, named: Time | None) -> Time | None:
    """An auxi stamp may be local time, as SDRangel's is. Only UTC in the name tells its zone."""
    if not stamp or not named:
        return None
    zone_s = round((stamp[0] - named[0]) / _ZONE_STEP_S) * _ZONE_STEP_S
    agrees = abs(zone_s) <= _FARTHEST_ZONE_S and abs(stamp[0] - zone_s - named[0]) <= _NAMING_LAG_S
    return (stamp[0] - zone_s, stamp[1]) if agrees else None


def _segments(path: Path) -> Iterator[Segment]:
    named_time = read_name(path).time
    time, first = None, True
    with path.open("rb") as file:
        for name, offset, size in _chunks(file):
            # A KiwiSDR's first stamp is left over from its previous listener.
            if name == b"kiwi" and named_time and not first:
                time = _gps_time(read_at(file, offset, 10), named_time)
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
    position, long_size, order = 12, None, _byte_order(file)
    while _starts_chunk(file, order, position, end):
        name, size = _chunk_header(file, order, position)
        position += 8
        if name == b"ds64":
            long_size = int.from_bytes(read_at(file, position + 8, 8), "little")
        elif name == b"data":
            if size == _UNKNOWN_SIZE:
                size = long_size or end - position
            size = _true_size(file, order, position, size, end)
        yield name, position, size
        position += size + size % 2


def _true_size(file: BinaryIO, order: str, offset: int, size: int, end: int) -> int:
    """A length holds if the file or another chunk follows on; otherwise samples run to the end."""
    if offset + size >= end:
        return size
    unwrapped = size + ((end - offset - size) >> 32 << 32)
    for candidate in (size, unwrapped):
        after = offset + candidate + candidate % 2
        if (candidate and after + 8 > end) or _starts_chunk(file, order, after, end):
            return candidate
    return end - offset


def _chunk_header(file: BinaryIO, order: str, position: int) -> tuple[bytes, int]:
    return struct.unpack(f"{order}4sI", read_at(file, position, 8))


def _starts_chunk(file: BinaryIO, order: str, position: int, end: int) -> bool:
    if position + 8 > end:
        return False
    name, size = _chunk_header(file, order, position)
    printable = all(32 <= letter < 127 for letter in name)
    return name in (b"data", b"kiwi", b"LIST") or (printable and position + 8 + size <= end)
