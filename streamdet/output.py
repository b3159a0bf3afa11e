"""The one way files are created: no input is touched, and no result is replaced unasked."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from streamdet.stream import InputError


def check_destination(
    path: str | Path, *, overwrite: bool = False, inputs: Iterable[str | Path] = ()
) -> None:
    """Refuse a path that must not or cannot be written. Call it before any long work."""
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder: name a file to write")
    if not path.parent.is_dir():
        raise InputError(f"cannot write {path}: create the folder {path.parent} first")
    if not path.is_file():
        return
    if any(Path(other).exists() and path.samefile(other) for other in inputs):
        raise InputError(f"{path} is an input of this command: write to another name")
    if not overwrite:
        raise InputError(f"{path} exists: choose another name, or give --overwrite")


@contextmanager
def atomic_write(path: str | Path, *, overwrite: bool = False) -> Iterator[BinaryIO]:
    """A binary file that appears under its name whole, or not at all."""
    check_destination(path, overwrite=overwrite)
    path = Path(path)
    if path.exists() and not path.is_file():
        # Renaming over a pipe or a device would replace it.
        with path.open("wb") as file:
            yield file
        return
    target = path.resolve()
    partial = target.with_name(f".{target.name[:100]}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
        check_destination(path, overwrite=overwrite)
        partial.replace(target)
    except OSError as error:
        if error.filename in (None, str(partial)):
            error.filename = str(path)
        raise
    finally:
        with suppress(OSError):
            partial.unlink()


class GrowingFile:
    """A file that is valid after every append, so a kill or a full disk loses only the last one.

    ``tail`` closes the format (JSON's brackets); each append overwrites it and writes it anew.
    """

    def __init__(
        self, path: str | Path, *, overwrite: bool = False, head: bytes = b"", tail: bytes = b""
    ) -> None:
        check_destination(path, overwrite=overwrite)
        self.path = Path(path)
        self.size = 0  # without the tail
        self._tail = tail
        self._file = self.path.open("wb", buffering=0)
        self.append(head)

    def append(self, data: bytes | memoryview) -> None:
        """Add whole records: all of them, or none if the disk is full."""
        pending = memoryview(bytes(data) + self._tail if self._tail else data)
        try:
            if self._tail:
                self._file.seek(self.size)
            while pending:
                pending = pending[self._file.write(pending) :]
        except OSError as error:
            with suppress(OSError):
                self._file.truncate(self.size + len(self._tail))
                self.patch(self.size, self._tail)
            error.filename = str(self.path)
            raise
        self.size += len(data)

    def patch(self, offset: int, data: bytes) -> None:
        """Rewrite bytes in place, such as a header's length field."""
        os.pwrite(self._file.fileno(), data, offset)

    def close(self) -> None:
        self._file.close()
