"""gr-zeromq's tagged stream frames: a header, the tags, then the items."""

import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

from streamdet.stream import Tag
from streamdet.wire import pmt

MAGIC = b"\xf0\x5f\x01"  # 0x5FF0 and version 1
MAX_INDEX = 2**62  # leaves room to count on in an int64


class Frame(NamedTuple):
    offset: int  # the sender's index of the first item
    tags: list[Tag]
    payload: memoryview


def has_magic(data: memoryview) -> bool:
    return data[: len(MAGIC)] == MAGIC


def decode_frame(data: Any) -> Frame:
    """Split a tagged frame, without copying its items. Raises pmt.Malformed."""
    reader = pmt.Reader(data)
    magic, offset, count = reader.unpack("<3sQQ")
    if magic != MAGIC:
        raise pmt.Malformed("it lacks the header of a tagged frame")
    if offset > MAX_INDEX:
        raise pmt.Malformed(f"its index {offset} is out of range")
    tags = [
        Tag(reader.unpack("<Q")[0], reader.value(), reader.value(), reader.value())
        for _ in range(count)
    ]
    return Frame(offset, tags, memoryview(data)[reader.position :])


def encode_header(offset: int, tags: Sequence[Tag]) -> bytes:
    """Everything that precedes the items."""
    parts = [struct.pack("<3sQQ", MAGIC, offset, len(tags))]
    for tag in tags:
        parts += [struct.pack("<Q", tag.sample), *map(pmt.encode, (tag.key, tag.value, tag.source))]
    return b"".join(parts)
