"""What gr-zeromq leaves unsaid, and streamdet adds to each frame and message that it sends.

It travels as one symbol of JSON under the key "streamdet". Since every frame has it, a subscriber
may join anywhere and lose any frame.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Annotated, Any, Literal

import msgspec

from streamdet.stream import StreamInfo, Tag
from streamdet.wire.frames import MAX_INDEX, encode_header
from streamdet.wire.pmt import Malformed

KEY = "streamdet"
# The tag's index. GNU Radio drops a tag outside its frame, so this one neither clutters a
# flowgraph nor comes out of it attached to samples that it no longer describes.
NOWHERE = 2**64 - 1
ALIGNMENT = 16  # of the items within a frame, so that a receiver need not copy them

Count = Annotated[int, msgspec.Meta(ge=0, le=MAX_INDEX)]


class Description(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The fields shared with a sink's Feed mean the same."""

    info: StreamInfo
    live: bool = False
    replay: bool = False
    origin: Count = 0
    start: Count | None = None  # in frames: the first index that the sender had
    stream: Count = 0  # in records, whose `origin` names their sender: the origin of their samples
    breaks: Count = 0  # how many gaps of unknown length there have been
    end: Literal["complete", "failed"] | None = None


@lru_cache(maxsize=16)
def encode_description(description: Description) -> str:
    return msgspec.json.encode(description).decode()


def decode_description(value: Any) -> Description:
    """Raises Malformed."""
    if not isinstance(value, str):
        raise Malformed("its description is not a symbol")
    return _decode(value)


@lru_cache(maxsize=16)
def _decode(text: str) -> Description:
    try:
        return msgspec.json.decode(text, type=Description)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise Malformed(f"its description is damaged ({error})") from error


def described_header(offset: int, tags: Sequence[Tag], description: Description) -> bytes:
    """A frame header whose last tag is the description, padded so that the items are aligned."""
    text = encode_description(description)
    unpadded = len(encode_header(offset, [*tags, Tag(NOWHERE, KEY, text)]))
    return encode_header(offset, [*tags, Tag(NOWHERE, KEY, text + " " * (-unpadded % ALIGNMENT))])
