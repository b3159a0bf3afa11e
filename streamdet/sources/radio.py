"""What every radio shares: a reading thread, reconnection, and a record of each loss and retune.

A kind of radio supplies only a generator that opens the device and yields what it reads. It raises
OSError when the device is gone or has stalled, and InputError for what no retry can cure.
"""

import logging
import math
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from typing import NamedTuple, TypeAlias
from urllib.parse import urlsplit

import msgspec
import numpy as np

from streamdet.sources.backlog import Backlog
from streamdet.stream import Array, Chunk, Gap, InputError, Item, Retune, StreamInfo

STALL_S = 3.0  # a radio that is silent for this long is reopened
_IDLE_S = 0.05
_FIRST_RETRY_S, _LAST_RETRY_S = 0.1, 2.0

log = logging.getLogger("streamdet")


class Tuning(msgspec.Struct, frozen=True):
    """What the user asks of a radio. None leaves a setting as it is."""

    rate_hz: float | None = None
    frequency_hz: float | None = None
    gain_db: float | None = None
    ppm: float | None = None

    def __post_init__(self) -> None:
        for name, value in msgspec.structs.asdict(self).items():
            lowest = 0 if name.endswith("_hz") else -math.inf
            if value is not None and not lowest < value < math.inf:
                kind = "finite" if lowest else "positive"
                raise InputError(f"{name.split('_')[0]} is {value:g}: give a {kind} number")


class Samples(NamedTuple):
    """An array that the radio does not reuse, and the time of its start if the radio knows it."""

    values: Array
    time_s: float | None = None


class Lost(NamedTuple):
    """The radio skipped this many samples; None if it does not say."""

    samples: int | None


class Tuned(NamedTuple):
    """The settings of the samples that follow."""

    rate_hz: float | None
    frequency_hz: float | None


Readings: TypeAlias = Generator[Samples | Lost | Tuned, None, None]


def address(spec: str, default_port: int) -> tuple[str, int]:
    """The host and port of ``scheme://host:port``; the host defaults to this machine."""
    # An underscore is not allowed in a URL's scheme, so the parser is given only the rest.
    scheme, _, rest = spec.partition(":")
    try:
        parts = urlsplit(rest)
        if parts.path.strip("/"):
            raise ValueError("it has a path")
        host = (parts.hostname or "127.0.0.1").encode("idna").decode()
        return host, parts.port or default_port
    except ValueError as error:
        raise InputError(f"cannot read {spec} ({error}): write {scheme}://HOST:PORT") from None


class Radio:
    """A live source. It opens when first iterated, so that its reader can get ready before."""

    live = True

    def __init__(
        self, name: str, read: Callable[[Tuning], Readings], tuning: Tuning, info: StreamInfo
    ) -> None:
        self.info = info
        self._name = name
        self._read = read
        self._tuning = tuning
        self._tuned = Tuned(info.rate_hz, info.frequency_hz)
        self._backlog = Backlog()
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._failure: Exception | None = None
        self._opened = False  # the radio has answered at least once
        self._flowing = False  # samples have come since the last interruption

    def __iter__(self) -> Iterator[Item]:
        if self._thread.ident is None:
            self._thread.start()
        shape = (0,) if self.info.channels == 1 else (0, self.info.channels)
        index = 0
        while not self._stop.is_set():
            running = self._thread.is_alive()
            item = self._backlog.take(_IDLE_S)
            match item:
                case None if not running and self._failure:
                    raise self._failure
                case None:
                    item = Chunk(index, np.empty(shape, np.complex64))
                case Chunk():
                    index = item.end
                case Gap():
                    index = item.sample + (item.lost or 0)
                case Retune():
                    self.info = msgspec.structs.replace(
                        self.info, rate_hz=item.rate_hz, frequency_hz=item.frequency_hz
                    )
            yield item

    def retune(self, **settings: float) -> None:
        """Change ``rate_hz``, ``frequency_hz``, ``gain_db`` or ``ppm``.

        The radio is reopened, since nothing else marks where the new settings begin.
        """
        self._tuning = Tuning(**msgspec.structs.asdict(self._tuning) | settings)

    def close(self) -> None:
        self._stop.set()
        if self._thread.ident is not None:
            self._thread.join(0.5)

    def _run(self) -> None:
        try:
            self._keep_reading()
        except Exception as error:
            self._backlog.report_loss()
            self._failure = error

    def _keep_reading(self) -> None:
        retry_s = _FIRST_RETRY_S
        while not self._stop.is_set():
            try:
                self._read_until_retuned()
            except OSError as error:
                reason = error.strerror or error
                if not self._opened:
                    raise InputError(
                        f"cannot open {self._name} ({reason}): check that the radio is there "
                        "and that no other program is using it"
                    ) from None
                if self._flowing and not self._stop.is_set():
                    log.warning("%s: %s; reconnecting", self._name, reason)
            retry_s = _FIRST_RETRY_S if self._flowing else min(2 * retry_s, _LAST_RETRY_S)
            self._interrupt()
            self._stop.wait(retry_s)

    def _read_until_retuned(self) -> None:
        tuning = self._tuning
        with closing(self._read(tuning)) as readings:
            for reading in readings:
                if self._stop.is_set() or self._tuning is not tuning:
                    return
                self._opened = True
                self._accept(reading)

    def _interrupt(self) -> None:
        """Report the break at once, so that the reader finishes with what came before it."""
        if self._flowing:
            self._backlog.report_loss()
            self._backlog.lose(None)
            self._backlog.report_loss()
            self._flowing = False

    def _accept(self, reading: Samples | Lost | Tuned) -> None:
        match reading:
            case Samples(values, time_s) if len(values):
                if time_s is None:
                    time_s = time.time() - len(values) / (self._tuned.rate_hz or math.inf)
                self._backlog.add(values, time_s)
                self._flowing = True
            case Lost(count) if self._flowing:
                self._backlog.lose(count)
            case Tuned(rate_hz, frequency_hz) if reading != self._tuned:
                if rate_hz and self._tuned.rate_hz not in (None, rate_hz):
                    log.warning("%s runs at %.10g samples a second", self._name, rate_hz)
                self._tuned = reading
                self._backlog.retune(rate_hz, frequency_hz)
