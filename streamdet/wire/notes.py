"""Small values that outlive a block's process, in a folder that `streamdet run` provides.

A socket forgets everything when its process dies. Notes tell a restarted block how far it had got,
and tell the blocks around it what to wait for. Outside `run`, nothing is kept and nothing is found.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

FOLDER_VARIABLE, BLOCK_VARIABLE = "STREAMDET_NOTES", "STREAMDET_BLOCK"

T = TypeVar("T", bound=msgspec.Struct)


class Standing(msgspec.Struct, frozen=True):
    """From the supervisor, about a block."""

    restarted: bool = False  # this process is not the block's first
    returns: bool = False  # another will be started if this one fails


class Readers(msgspec.Struct, frozen=True):
    """From the supervisor, about a link: how many blocks read it, and how many no longer do."""

    running: int
    finished: int


class LastMessage(msgspec.Struct, frozen=True):
    """From a link's sender: the end of its stream, for a reader that was away when it was sent."""

    data: bytes


class Note(Generic[T]):
    """The value of this kind for a subject, such as a block's name or a link's."""

    def __init__(self, kind: type[T], subject: str, folder: Path | None = None) -> None:
        self._kind = kind
        place = folder or os.environ.get(FOLDER_VARIABLE)
        name = f"{kind.__name__}-{hashlib.sha256(os.fsencode(subject)).hexdigest()}"
        self._path = Path(place, name) if place else None

    def read(self) -> T | None:
        """None until a value is written."""
        data = b""
        if self._path:
            with suppress(FileNotFoundError):
                data = self._path.read_bytes()
        size = int.from_bytes(data[:4])
        return msgspec.msgpack.decode(data[4 : 4 + size], type=self._kind) if size else None

    def write(self, value: T) -> None:
        """One write in place, so a process that is killed leaves the old value or the new."""
        if self._path:
            data = msgspec.msgpack.encode(value)
            with open(self._path, "wb", buffering=0, opener=_without_emptying) as file:
                file.write(len(data).to_bytes(4) + data)


def _without_emptying(path: str, flags: int) -> int:
    return os.open(path, flags & ~os.O_TRUNC, 0o600)


def own_note(kind: type[T], subject: str = "") -> Note[T]:
    """A note that belongs to this block, and passes from each of its processes to the next."""
    return Note(kind, os.environ.get(BLOCK_VARIABLE, "") + subject)


def standing() -> Standing:
    """This block's, as it is now."""
    return own_note(Standing).read() or Standing()
