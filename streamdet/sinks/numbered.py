"""Records for links that can lose them."""

import msgspec

from streamdet.stream import Event


def numbered_json(event: Event, sequence: int) -> bytes:
    """The record as JSON, with a ``sequence`` number by which a receiver sees what is missing."""
    return msgspec.json.encode(msgspec.to_builtins(event) | {"sequence": sequence})
