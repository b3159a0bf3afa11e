"""What every radio shares: opening, reconnection, and a record of each loss and retune.

A kind of radio supplies only a generator that opens the device and yields what it reads. It raises
OSError when the device is gone or has stalled, and InputError for what no retry can cure. Its first
`Tuned` says what the stream is. The generator is held there until the stream is wanted, so it
should start the flow of samples only afterwards.
"""

import logging
import math
import threading
import time
from collections.abc import Callable, Generator
from contextlib import closing
from io import BufferedIOBase
from typing import NamedTuple, TypeAlias

import msgspec

from streamdet.sources.pace import Pace
from streamdet.sources.threaded import IDLE_S, ThreadedSource
from streamdet.stream import Array, InputError, StreamInfo
from streamdet.units import format_number

STALL_S = 3.0  # a radio that is silent for this long is reopened
_FIRST_RETRY_S, _LAST_RETRY_S = 0.1, 2.0
# A radio's own time is believed within this many seconds, plus this many readings, of ours.
_CLOCK_ERROR_S, _READINGS_IN_TRANSIT = 2.0, 4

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


class Skipped(NamedTuple):
    """A message could not be used. Any samples that went with it are reported as `Lost`."""

    cause: str


class Tuned(NamedTuple):
    """The settings of the samples that follow."""

    rate_hz: float | None
    frequency_hz: float | None


Reading: TypeAlias = Samples | Lost | Skipped | Tuned
Readings: TypeAlias = Generator[Reading, None, None]


def receive(incoming: BufferedIOBase, size: int) -> bytes:
    """Exactly this many bytes from a server."""
    data = incoming.read(size)
    if len(data) < size:
        raise ConnectionError("the server closed the connection")
    return data


class Radio(ThreadedSource):
    """Once made, it knows its true rate and frequency. Samples start when it is first iterated."""

    def __init__(
        self,
        name: str,
        read: Callable[[Tuning], Readings],
        tuning: Tuning,
        info: StreamInfo,
        *,
        close_wait_s: float = 0.5,
    ) -> None:
        super().__init__(name, info)
        self._read, self._tuning, self._close_wait_s = read, tuning, close_wait_s
        self._tuned = Tuned(None, None)
        self._described = threading.Event()
        self._pace: Pace | None = None
        self._delivered = False  # samples have come at least once
        self._flowing = False  # samples have come since the last interruption
        self._trouble: str | None = None  # the latest that was reported
        self._thread.start()
        try:
            while not self._described.wait(IDLE_S):
                if self._failure:
                    raise self._failure
        except BaseException:
            self.close()
            raise
        rate_hz, frequency_hz = self.info.rate_hz, self.info.frequency_hz
        rate = format_number(rate_hz, "S/s") if rate_hz else "rate unknown (--rate)"
        tuned = f", tuned to {format_number(frequency_hz, 'Hz')}" if frequency_hz else ""
        self.description = f"{name}: {rate}{tuned}"

    def retune(self, **settings: float) -> None:
        """Change ``rate_hz``, ``frequency_hz``, ``gain_db`` or ``ppm``.

        The radio is reopened, since nothing else marks where the new settings begin.
        """
        self._tuning = Tuning(**msgspec.structs.asdict(self._tuning) | settings)

    def _fill(self) -> None:
        retry_s = _FIRST_RETRY_S
        while not self._stop.is_set():
            try:
                self._read_until_retuned()
            except OSError as error:
                self._report(error)
            retry_s = _FIRST_RETRY_S if self._flowing else min(2 * retry_s, _LAST_RETRY_S)
            self._interrupt()
            self._stop.wait(retry_s)

    def _report(self, error: OSError) -> None:
        """Trouble before the first sample is an error. Later, each new kind is one warning."""
        reason = str(error.strerror or error)
        if not self._delivered:
            raise InputError(
                f"cannot open {self._name} ({reason}): check that the radio is there, that no "
                "other program is using it, and that it can take these settings"
            ) from None
        if (self._flowing or reason != self._trouble) and not self._stop.is_set():
            log.warning("%s: %s; reconnecting", self._name, reason)
        self._trouble = reason

    def _read_until_retuned(self) -> None:
        tuning = self._tuning
        with closing(self._read(tuning)) as readings:
            for reading in readings:
                self._accept(reading)
                if self._stop.is_set() or self._tuning is not tuning:
                    return

    def _interrupt(self) -> None:
        """Report the break at once, so that the reader finishes with what came before it."""
        self._pace = None
        if self._flowing:
            self._backlog.report_loss()
            self._backlog.lose(None)
            self._backlog.report_loss()
            self._flowing = False

    def _accept(self, reading: Reading) -> None:
        match reading:
            case Samples(values, stated_s) if len(values):
                time_s = self._time(len(values), stated_s)
                self._backlog.add(values, time_s, self._tuned.rate_hz or math.inf)
                self._flowing = self._delivered = True
                if stated_s is None:
                    self._check_pace()
            case Lost(count) if self._flowing:
                self._backlog.lose(count)
                if count is None:
                    self._pace = None
                elif self._pace:
                    self._pace.lose(count)
            case Skipped(cause):
                self._skip(cause)
            case Tuned() if reading != self._tuned or not self._described.is_set():
                self._take_tuning(reading)

    def _take_tuning(self, tuned: Tuned) -> None:
        asked_hz = self._tuning.rate_hz
        if asked_hz and tuned.rate_hz and tuned.rate_hz not in (asked_hz, self._tuned.rate_hz):
            log.warning("%s runs at %.10g samples a second", self._name, tuned.rate_hz)
        self._tuned, self._pace = tuned, None
        if self._described.is_set():
            self._backlog.retune(*tuned)
            return
        self.info = msgspec.structs.replace(self.info, **tuned._asdict())
        self._described.set()
        while not (self._iterated.wait(IDLE_S) or self._stop.is_set()):
            pass

    def _time(self, count: int, stated_s: float | None) -> float | None:
        """When samples that have just arrived began, since 1970: by the radio, if it is right."""
        if not (rate_hz := self._tuned.rate_hz):
            return None
        self._pace = self._pace or Pace(rate_hz)
        now_s = time.monotonic()
        ours_s = self._pace.arrive(count, now_s) - now_s + time.time()
        tolerance_s = _CLOCK_ERROR_S + _READINGS_IN_TRANSIT * count / rate_hz
        believed = stated_s is not None and abs(stated_s - ours_s) <= tolerance_s
        return stated_s if believed else ours_s

    def _check_pace(self) -> None:
        """Late samples may be queued or lost, and nothing says which. Reopening settles it."""
        pace = self._pace
        if pace is None or not (pace.behind or pace.too_fast):
            return
        measured = format_number(float(f"{pace.measured_hz:.3g}"), "S/s")
        rates = f"{measured} arrive, not {format_number(pace.rate_hz, 'S/s')}"
        if pace.too_fast:
            raise InputError(f"{self._name}: {rates}: give the rate that the radio has as --rate")
        raise ConnectionError(
            f"samples are late or missing ({rates}); if the link is too slow, lower --rate"
        )
