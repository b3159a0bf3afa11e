"""SDRangel's .sdriq files: a 32-byte header, then integer IQ."""

import struct
import zlib
from pathlib import Path

from streamdet.sources.formats import Datatype
from streamdet.sources.layout import Layout, Segment
from streamdet.stream import InputError

SUFFIX = ".sdriq"

# Rate, centre frequency, start time, bits per number, filler, and a CRC-32 of all that.
_HEADER = struct.Struct("<IQQI4xI")
_DATATYPES = {16: Datatype(True, "i", 16), 24: Datatype(True, "i", 32, spare_bits=8)}
# The start time counts seconds or milliseconds, by the release. This is 1973 or the year 5138.
_FEWEST_MILLISECONDS = 10**11


def read_header(path: Path) -> list[int] | None:
    """The header's four facts, or None if it is damaged."""
    with path.open("rb") as file:
        header = file.read(_HEADER.size).ljust(_HEADER.size, b"\0")
    *facts, checksum = _HEADER.unpack(header)
    return facts if checksum == zlib.crc32(header[:-4]) and facts[-1] in _DATATYPES else None


def read_layout(path: Path) -> Layout:
    if (facts := read_header(path)) is None:
        raise InputError(
            f"{path} has a damaged SDRangel header: to read it as raw samples, give --format "
            "(ci16_le or ci32_le) and --rate"
        )
    rate_hz, frequency_hz, stamp, bits = facts
    seconds, ms = divmod(stamp, 1000) if stamp >= _FEWEST_MILLISECONDS else (stamp, 0)
    samples = [Segment(_HEADER.size, path.stat().st_size - _HEADER.size)]
    return Layout(
        path=path,
        container="SDRangel",
        datatype=_DATATYPES[bits],
        rate_hz=float(rate_hz) or None,
        frequency_hz=float(frequency_hz) or None,
        time=(seconds, ms / 1e3) if stamp else None,
        segments=samples.copy,
    )
