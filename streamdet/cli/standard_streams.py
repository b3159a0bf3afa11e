"""Make standard input, output and error dependable, however the program was started."""

import errno
import io
import os
import sys
import time
from contextlib import suppress
from typing import Any, TextIO

ERASE_LINE = "\r\x1b[K"  # on a terminal, which may be showing a status line
_FULL_PIPE_WAIT_S = 0.001


class _Output(io.FileIO):
    """Writes all that it is given, or fails. One system call may take only a part."""

    def write(self, data: Any) -> int:
        pending = whole = memoryview(data).cast("B")
        try:
            while pending:
                written = super().write(pending)
                if written is None:  # the pipe is full, and its maker set it not to block
                    time.sleep(_FULL_PIPE_WAIT_S)
                pending = pending[written:] if written else pending
        except OSError as error:
            # Windows reports a pipe without a reader as EINVAL.
            code = errno.EPIPE if os.name == "nt" and error.errno == errno.EINVAL else error.errno
            cause = "it is closed" if code == errno.EBADF else error.strerror
            raise OSError(code, cause, "standard output") from error
        return len(whole)


class _Messages(_Output):
    """A message that cannot be shown is no reason to lose results."""

    def write(self, data: Any) -> int:
        with suppress(OSError):
            super().write(data)
        return len(data)


def prepare() -> None:
    """Call this before any file is opened."""
    # A closed descriptor would go to the next file opened. Its stand-in fails on every use.
    for descriptor, flags in enumerate((os.O_WRONLY, os.O_RDONLY, os.O_RDONLY)):
        try:
            os.fstat(descriptor)
        except OSError:
            os.set_inheritable(os.open(os.devnull, flags), True)
    sys.stdout = _reopened(sys.stdout, 1, _Output)
    sys.stderr = _reopened(sys.stderr, 2, _Messages)


def _reopened(stream: TextIO | None, descriptor: int, kind: type[_Output]) -> TextIO:
    if stream and stream.isatty() and os.name == "nt":
        return stream  # a console takes text, not bytes
    return io.TextIOWrapper(
        kind(descriptor, "w", closefd=False),
        encoding=stream.encoding if stream else "utf-8",
        errors="backslashreplace",
        line_buffering=True,
    )
