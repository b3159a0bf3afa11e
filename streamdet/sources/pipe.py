"""Raw samples from standard input or a named pipe."""

import fcntl
import logging
import os
import select
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from streamdet.sources.formats import Datatype, Decoder
from streamdet.sources.layout import check_tuning, describe
from streamdet.stream import Chunk, InputError, Item, StreamInfo
from streamdet.units import parse_samples

_READ_BYTES = 1 << 20
_PATIENCE_S = 0.05

log = logging.getLogger("streamdet")


class PipeSource:
    """Hands on whatever has arrived, and an empty chunk while nothing does."""

    live = False  # the writer waits for us
    length = None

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
        self.info = info
        self.paths = [path or Path("/dev/stdin")]
        self.description = describe(self._name, "raw", datatype, info)
        self.start = parse_samples(start, info.rate_hz)
        self._stop = sys.maxsize
        if duration is not None:
            self._stop = self.start + parse_samples(duration, info.rate_hz)
        self._decoder = Decoder(datatype, info.channels)
        if path is None and os.isatty(0):
            raise InputError("standard input is a terminal: pipe samples in, or name a file")
        # Without O_NONBLOCK, opening a named pipe waits for its writer.
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK) if path else os.dup(0)
        self._file = os.fdopen(descriptor, "rb", buffering=0)
        with suppress(OSError, AttributeError):  # only Linux pipes can grow
            fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, _READ_BYTES)

    def __iter__(self) -> Iterator[Item]:
        buffer = memoryview(bytearray(_READ_BYTES))
        index = 0
        while index < self._stop:
            ready = select.select([self._file], [], [], _PATIENCE_S)[0]
            size = self._file.readinto(buffer) if ready else None
            if size == 0:
                if self._decoder.pending:
                    log.warning(f"{self._name} is cut short: read up to sample {index:,}")
                return
            samples = self._decoder.feed(buffer[: size or 0])
            wanted = samples[max(self.start - index, 0) : self._stop - index]
            yield Chunk(max(index, self.start), wanted)
            index += len(samples)

    def close(self) -> None:
        self._file.close()
