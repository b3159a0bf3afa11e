"""Where a file keeps its samples. Every container is parsed into this, and one reader plays it."""

import math
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple, Protocol, TypeAlias

from streamdet.sources.formats import Datatype
from streamdet.stream import InputError, StreamInfo
from streamdet.units import Time, format_number

Tuning: TypeAlias = tuple[float | None, float | None]  # the sample rate and the centre frequency


class Readable(Protocol):
    """The little that the reader needs of a file."""

    def seek(self, offset: int, /) -> object: ...

    def readinto(self, buffer: Any, /) -> int: ...


class Segment(NamedTuple):
    """A run of sample bytes. None means unchanged from the segment before."""

    offset: int
    size: int  # as the file declares it, which a cut file does not reach
    lost: int | None = 0  # samples missing before it; None if some are, but how many is unknown
    time: Time | None = None  # of its first sample
    rate_hz: float | None = None
    frequency_hz: float | None = None

    def tuning(self, before: Tuning) -> Tuning:
        frequency_hz = before[1] if self.frequency_hz is None else self.frequency_hz
        return self.rate_hz or before[0], frequency_hz


@dataclass(frozen=True, kw_only=True)
class Layout:
    """One stream of samples in a file."""

    path: Path  # the file that holds the samples
    container: str  # its kind, for people
    datatype: Datatype
    segments: Callable[[], Iterable[Segment]]  # walks afresh, so that millions need no memory
    channels: int = 1
    rate_hz: float | None = None
    frequency_hz: float | None = None
    time: Time | None = None  # of the first sample, unless its segment says
    columns: bool = False  # it holds columns of real numbers, which flags may pair as I and Q
    guess_iq: bool = True  # two such columns are I and Q, as nothing says otherwise
    sidecar: Path | None = None  # a second file that describes the first
    unpack: Callable[[], AbstractContextManager[Readable]] | None = None  # if it is compressed


def read_at(file: IO[bytes], offset: int, size: int) -> bytes:
    """These bytes, or fewer at the file's end."""
    file.seek(offset)
    return file.read(size)


def check_tuning(rate_hz: float | None, frequency_hz: float | None, origin: object) -> None:
    """Refuse a rate or a frequency that no recording has."""
    if rate_hz is not None and not 0 < rate_hz < math.inf:
        raise InputError(f"{origin}: the sample rate is {rate_hz:g}; give a positive --rate")
    if frequency_hz is not None and not math.isfinite(frequency_hz):
        raise InputError(f"{origin}: the frequency is {frequency_hz:g}; give --frequency")


def describe(name: object, container: str, datatype: Datatype, info: StreamInfo) -> str:
    """What was understood of a file, in one line."""
    facts = [container, datatype.name]
    if info.channels > 1:
        facts.append(f"{info.channels} channels")
    facts.append(format_number(info.rate_hz, "S/s") if info.rate_hz else "rate unknown (--rate)")
    if info.frequency_hz is not None:
        facts.append(f"tuned to {format_number(info.frequency_hz, 'Hz')}")
    return f"{name}: {', '.join(facts)}"
