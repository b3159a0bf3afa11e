"""The files of GNU Radio's File Meta Sink, with headers inline or detached in NAME.hdr."""

import os
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import msgspec

from streamdet.sources.formats import Datatype
from streamdet.sources.layout import Layout, Segment, read_at
from streamdet.stream import InputError
from streamdet.units import Time, advance, seconds_between
from streamdet.wire import pmt

_HEADER_BYTES = 149

_MAX_EXTRAS_BYTES = 1 << 20
_TYPES = {0: ("i", 8), 1: ("i", 16), 2: ("i", 32), 3: ("i", 32), 5: ("f", 32), 6: ("f", 64)}


class _Header(msgspec.Struct):
    """A segment's dictionaries, under GNU Radio's keys."""

    rx_rate: float
    rx_time: Time
    size: int  # bytes per item
    type: int
    cplx: bool
    strt: int  # bytes from the header to the samples
    bytes: int
    rx_freq: float | None = None


def pair(path: Path) -> tuple[Path, Path]:
    """The file of samples and the file that detached headers would be in, given either."""
    if path.suffix.lower() == ".hdr" and path.with_suffix("").is_file():
        path = path.with_suffix("")
    return path, Path(f"{path}.hdr")


def find_layout(path: Path) -> Layout | None:
    """The file's layout, or None if it has no such headers."""
    path, detached = pair(path)
    found = [each for each in (path, detached) if _starts_with_header(each)]
    if not found:
        return None
    header_path = found[0]
    # The sink opens with an empty segment when the stream's first sample is tagged.
    headers = [header for header, _, _ in islice(_headers(path, header_path), 16)]
    if not headers or headers[0].type not in _TYPES:
        raise InputError(f"{header_path} has a damaged or unsupported GNU Radio header")
    header = next((header for header in headers if header.bytes), headers[-1])
    datatype = Datatype(header.cplx, *_TYPES[headers[0].type])
    return Layout(
        path=path,
        container="GNU Radio file-meta",
        datatype=datatype,
        channels=max(header.size // datatype.sample_bytes, 1),
        rate_hz=_rate(header),
        frequency_hz=header.rx_freq,
        segments=partial(_segments, path, header_path),
        sidecar=None if header_path == path else header_path,
    )


def _starts_with_header(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _is_header(file.read(_HEADER_BYTES))


def _is_header(head: bytes) -> bool:
    return head[:1] in (b"\x07", b"\x09") and b"\x02\x00\x04strt" in head


def _rate(header: _Header) -> float | None:
    """A rate of 1 is the sink's placeholder."""
    return None if header.rx_rate in (0, 1) else header.rx_rate


def _headers(path: Path, header_path: Path) -> Iterator[tuple[_Header, int, int]]:
    """Each header, with the offset and the size of its samples."""
    data_end = path.stat().st_size
    position = offset = 0
    with header_path.open("rb") as file:
        end = os.fstat(file.fileno()).st_size
        while position < end:
            header = _read_header(file, position, end, header_path)
            if header is None:
                return
            position += header.strt
            size = header.bytes
            if header_path == path:
                offset = position
                # A killed sink has not filled in its last segment's length.
                if not size and not _is_header(read_at(file, position, _HEADER_BYTES)):
                    size = end - position
                position += size
            elif position >= end:
                size = max(size, data_end - offset)
            yield header, offset, size
            offset += size


def _read_header(file: BinaryIO, position: int, end: int, path: Path) -> _Header | None:
    """The header at a position, or None if the file ends within it."""
    if position + _HEADER_BYTES > end:
        return None
    try:
        fields = pmt.decode(read_at(file, position, _HEADER_BYTES))
        header = msgspec.convert(fields, _Header)
        extras_bytes = header.strt - _HEADER_BYTES
        if not 0 <= extras_bytes <= _MAX_EXTRAS_BYTES or header.bytes < 0 or header.size < 1:
            raise ValueError("impossible sizes")
        if position + header.strt > end:
            return None
        if extras_bytes:
            extras = pmt.decode(read_at(file, position + _HEADER_BYTES, extras_bytes))
            if isinstance(extras, dict) and isinstance(extras.get("rx_freq"), int | float):
                header.rx_freq = float(extras["rx_freq"])
    except ValueError as error:
        raise InputError(f"{path} has a damaged GNU Radio header at byte {position:,}") from error
    return header


def _segments(path: Path, header_path: Path) -> Iterator[Segment]:
    """A new rx_time later than the samples account for marks an overflow."""
    last_time: Time = (0, 0.0)  # which is also what the sink writes until a tag says better
    last_s = 0.0  # the duration of the segment before
    anchor: Time | None = None  # when the next sample is due, by the last true stamp
    for header, offset, size in _headers(path, header_path):
        rate_hz = _rate(header)
        step_s = seconds_between(last_time, header.rx_time)
        # Untagged segments repeat the previous stamp, or count on from it.
        tolerance_s = 0.5 / (header.rx_rate or 1)
        fresh = step_s != 0 and abs(step_s - last_s) >= tolerance_s
        lost = 0
        if fresh:
            if anchor and rate_hz:
                lost = max(round(seconds_between(anchor, header.rx_time) * rate_hz), 0)
            anchor = header.rx_time
        yield Segment(
            offset, size, lost, header.rx_time if fresh else None, rate_hz, header.rx_freq
        )
        last_time, last_s = header.rx_time, size // header.size / (header.rx_rate or 1)
        anchor = anchor and advance(anchor, last_s)
