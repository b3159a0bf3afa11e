"""The one way files are created: no input is touched, and no result is replaced unasked."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from streamdet.stream import InputError

# These stand for whatever file the shell has redirected, on any system.
STDIN, STDOUT = Path("/dev/stdin"), Path("/dev/stdout")


def identity(path: str | Path) -> object:
    """A value that is equal for all names of one file, made or not. None for a pipe or device."""
    try:
        status = os.stat({STDIN: 0, STDOUT: 1}.get(Path(path), path))  # noqa: PTH116
    except OSError:
        return os.path.normcase(os.path.realpath(path))
    is_stored = stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)
    return (status.st_dev, status.st_ino) if is_stored else None


def check_apart(inputs: Iterable[str | Path], outputs: Iterable[str | Path]) -> None:
    """Refuse an output that is one of the inputs, or that another output is too."""
    # An input that does not exist has a name for its identity, and nothing to lose.
    read = {key for key in map(identity, inputs) if not isinstance(key, str)}
    written = set()
    for path in outputs:
        if (key := identity(path)) is None:
            continue
        name = "the file on standard output" if path == STDOUT else path
        if key in read:
            raise InputError(f"{name} is an input of this command: write to another name")
        if key in written:
            raise InputError(f"{name} would be written twice: give each output its own name")
        written.add(key)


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
    check_apart(inputs, [path])
    if not overwrite:
        raise InputError(f"{path} exists: choose another name, or give --overwrite")


def as_text(name: str | Path) -> str:
    """A file's name as valid Unicode, with any byte that is not UTF-8 written like \\xe9."""
    return os.fsencode(name).decode("utf-8", "backslashreplace")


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
        except BaseException as error:  # a signal too
            with suppress(OSError):
                self._file.truncate(self.size + len(self._tail))
                self.patch(self.size, self._tail)
            if isinstance(error, OSError):
                error.filename = str(self.path)
            raise
        self.size += len(data)

    def patch(self, offset: int, data: bytes) -> None:
        """Rewrite bytes in place, such as a header's length field."""
        self._file.seek(offset)
        self._file.write(data)
        self._file.seek(self.size)

    def close(self) -> None:
        self._file.close()
