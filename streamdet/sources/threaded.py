"""A live source that a thread reads into a queue, so that its sender never waits for our reader."""

import logging
import threading
from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from streamdet.sources.backlog import Backlog
from streamdet.stream import Chunk, Gap, Item, Retune, Source, StreamInfo

IDLE_S = 0.05

log = logging.getLogger("streamdet")


class ThreadedSource(Source):
    """A subclass supplies `_fill` and starts `_thread`. The stream ends when `_fill` does."""

    live, replay = True, False
    _close_wait_s = 0.5  # how long `close` waits for the thread

    def __init__(self, name: str, info: StreamInfo) -> None:
        self.info = info
        self.skipped = 0  # malformed messages
        self._name = name
        self._backlog = Backlog()
        self._iterated = threading.Event()
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._failure: Exception | None = None

    def __iter__(self) -> Iterator[Item]:
        self._iterated.set()
        shape = (0,) if self.info.channels == 1 else (0, self.info.channels)
        nothing = np.empty(shape, np.complex64 if self.info.is_complex else np.float32)
        index = 0
        while not self._stop.is_set():
            running = self._thread.is_alive()
            item = self._backlog.take(IDLE_S)
            match item:
                case None if not running:
                    if self._failure:
                        raise self._failure
                    return
                case None:
                    item = Chunk(index, nothing)
                case Chunk():
                    index = item.end
                case Gap():
                    index = item.end
                case Retune():
                    self.info = replace(
                        self.info, rate_hz=item.rate_hz, frequency_hz=item.frequency_hz
                    )
            yield item

    def close(self) -> None:
        if not self._stop.is_set():
            self._stop.set()
            self._thread.join(self._close_wait_s)
            if self.skipped:
                log.warning("%s: messages skipped: %d", self._name, self.skipped)

    def _fill(self) -> None:
        """Add to `_backlog` until `_stop` is set. The reader gets any exception, in its turn."""
        raise NotImplementedError

    def _skip(self, cause: str) -> None:
        """Count a message that cannot be used. Only the first is explained."""
        if not self.skipped:
            log.warning("%s: skipped a message because %s; more are counted", self._name, cause)
        self.skipped += 1

    def _run(self) -> None:
        try:
            self._fill()
        except Exception as error:
            self._failure = error
        self._backlog.report_loss()
