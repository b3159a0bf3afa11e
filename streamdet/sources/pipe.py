"""Raw samples from standard input or a named pipe."""

import logging
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue

from streamdet.output import STDIN
from streamdet.sources.formats import Datatype, Decoder
from streamdet.sources.layout import check_tuning, describe
from streamdet.stream import Chunk, InputError, Item, Source, StreamInfo
from streamdet.units import parse_samples

_READ_BYTES = 1 << 20
_BUFFERS = 2  # one is filled while the other is used
_PATIENCE_S = 0.05
_UNBLOCKED_WAIT_S = 0.001  # between tries, if the pipe was set not to block

log = logging.getLogger("streamdet")


class PipeSource(Source):
    """Hands on whatever has arrived, and an empty chunk while nothing does."""

    def __init__(
        self,
        path: Path | None,
        datatype: Datatype,
        info: StreamInfo,
        *,
        start: str | float = 0,
        duration: str | float | None = None,
    ) -> None:
        self._name = path or "standard input"
        check_tuning(info.rate_hz, info.frequency_hz, self._name)
        self.info, self.datatype = info, datatype
        self.paths = [path or STDIN]
        self.description = describe(self._name, "raw", datatype, info)
        self.start = parse_samples(start, info.rate_hz)
        self._stop = sys.maxsize
        if duration is not None:
            self._stop = self.start + parse_samples(duration, info.rate_hz)
        self._decoder = Decoder(datatype, info.channels)
        if path is None and os.isatty(0):
            raise InputError("standard input is a terminal: pipe samples in, or name a file")
        self._path = path
        self._free: SimpleQueue[bytearray | None] = SimpleQueue()  # None ends the thread
        self._filled: SimpleQueue[tuple[bytearray, int] | OSError] = SimpleQueue()
        for _ in range(_BUFFERS):
            self._free.put(bytearray(_READ_BYTES))
        self._closed = False
        # Only a thread can wait for a pipe on every system: select cannot on Windows.
        threading.Thread(target=self._read, name="pipe", daemon=True).start()

    def __iter__(self) -> Iterator[Item]:
        index = 0
        while index < self._stop:
            try:
                arrival = self._filled.get(timeout=_PATIENCE_S)
            except Empty:
                yield Chunk(max(index, self.start), self._decoder.decode(b""))
                continue
            if isinstance(arrival, OSError):
                raise InputError(f"{self._name} cannot be read: {arrival.strerror}") from arrival
            buffer, size = arrival
            if not size:
                self._check_end(index)
                return
            samples = self._decoder.feed(memoryview(buffer)[:size])
            wanted = samples[max(self.start - index, 0) : self._stop - index]
            yield Chunk(max(index, self.start), wanted)
            index += len(samples)
            self._free.put(buffer)

    def close(self) -> None:
        self._closed = True
        self._free.put(None)

    def _check_end(self, index: int) -> None:
        if index <= self.start:
            cause = "give an earlier --start" if index else "check the program that writes it"
            raise InputError(f"{self._name} ended after {index:,} samples: {cause}")
        if self._decoder.pending:
            log.warning(f"{self._name} is cut short: read up to sample {index:,}")

    def _read(self) -> None:
        try:
            # Opening a named pipe waits for its writer.
            with open(self._path or os.dup(0), "rb", buffering=0) as file:  # noqa: PTH123
                _enlarge(file.fileno())
                size: int | None = 1
                while size and (buffer := self._free.get()) and not self._closed:
                    while (size := file.readinto(buffer)) is None and not self._closed:
                        time.sleep(_UNBLOCKED_WAIT_S)
                    self._filled.put((buffer, size or 0))
        except OSError as error:
            self._filled.put(error)


def _enlarge(descriptor: int) -> None:
    """Let the writer get further ahead, where the system allows it."""
    if sys.platform == "linux":
        with suppress(OSError, ImportError):
            import fcntl

            fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, _READ_BYTES)
