"""Records as PMT messages: a dict of the record's fields, or a PDU of that dict and samples."""

from typing import Any, NamedTuple

import msgspec

from streamdet.stream import Array, Detection, Event, Gap
from streamdet.wire import pmt
from streamdet.wire.description import KEY, Description, decode_description, encode_description


class Message(NamedTuple):
    event: Event | None  # None marks the end
    sequence: int  # counts from 0, so that a receiver sees what is missing
    description: Description
    reach: int = 0  # with the end: the index after all that the records have told of


def reach_of(event: Event) -> int:
    """The first index that a record leaves to later ones."""
    if isinstance(event, Gap):
        return event.end
    return event.sample + isinstance(event, Detection)


def encode_message(message: Message, samples: Array | None = None, **about: Any) -> bytes:
    """A dict, or with `samples` a PDU whose field "start" is the index of the first of them."""
    fields = msgspec.to_builtins(message.event) if message.event else {"type": "end"}
    fields["sample"] = pmt.UInt64(max(message.event.sample if message.event else message.reach, 0))
    fields |= {"sequence": message.sequence, KEY: encode_description(message.description)}
    return pmt.encode(fields) if samples is None else encode_pdu(fields | about, samples)


def encode_pdu(fields: dict[str, Any], samples: Array) -> bytes:
    """A dict and samples. Its field "start" is an index, which is 0 unless it is given."""
    return pmt.encode(pmt.Pair(fields | {"start": pmt.UInt64(fields.get("start", 0))}, samples))


def decode_message(data: Any) -> Message:
    """Read either form, without its samples. Raises pmt.Malformed."""
    value = pmt.decode(data)
    fields = value.car if isinstance(value, pmt.Pair) else value
    if not isinstance(fields, dict) or not isinstance(fields.get("sequence"), int):
        raise pmt.Malformed("it is not a streamdet record")
    description = decode_description(fields.get(KEY))
    if description.end:
        return Message(None, fields["sequence"], description, _index(fields.get("sample")))
    try:
        event = msgspec.convert(fields, Event)
        msgspec.json.encode(event)  # refuses text that no sink could write
    except (msgspec.ValidationError, UnicodeError) as error:
        raise pmt.Malformed(f"its record is damaged ({error})") from error
    return Message(event, fields["sequence"], description)


def _index(value: Any) -> int:
    return int(value) if isinstance(value, int) else 0


def is_message(data: Any) -> bool:
    """Whether these bytes are a record, which must not be taken for bare samples."""
    try:
        decode_message(data)
    except pmt.Malformed:
        return False
    return True
