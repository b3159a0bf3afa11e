"""What a user may tell the detector. Nothing here is needed: the defaults suit most streams."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from streamdet.stream import InputError
from streamdet.units import parse_fraction, parse_samples

Polarity = Literal["positive", "negative", "either"]

MOST_CLOCK_ERROR = 0.2
SHORTEST_COHERENCE = 8
MOST_HOLDOFF = 1e10
MOST_THREADS = 1024
_NUMBERS = (
    "rate_hz",
    "pfa",
    "max_offset_hz",
    "offset_hz",
    "raster_hz",
    "bandwidth_hz",
    "min_match",
    "holdoff",
    "threads",
)


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keyword arguments of ``Detector`` and ``detect``."""

    rate_hz: float | None = None
    false_alarms: float | str | None = None  # per hour, or text such as "10/day"
    pfa: float | None = None  # per sample position
    max_offset_hz: float = 0.0
    offset_hz: float | Sequence[float] = 0.0
    raster_hz: float | None = None
    separate: bool = False
    bandwidth_hz: float | None = None
    clock_error: float | str = 0.0  # a fraction, or text such as "3%"
    coherence: int | str | None = None  # samples, or a time such as "1ms"
    envelope: bool = False
    min_match: float = 0.0
    holdoff: int | None = None  # samples; the default is just under a template length
    polarity: Polarity = "either"
    threads: int = 1
    has_dc: ClassVar[bool] = True  # whether a template's mean lies on the stream's DC

    @property
    def most_clock_error(self) -> float:
        """``clock_error`` as a fraction."""
        return parse_fraction(self.clock_error)

    @property
    def coherent_samples(self) -> int | None:
        """``coherence`` in samples."""
        span = self.coherence
        return self.in_samples("--coherence", span) if isinstance(span, str) else span

    def in_samples(self, flag: str, span: str) -> int:
        """The value of a flag that takes samples or a time."""
        try:
            return parse_samples(span, self.rate_hz)
        except InputError as error:
            raise InputError(f"{flag}: {error}") from None

    @property
    def offsets_hz(self) -> list[float]:
        """Each ``offset_hz`` once, in order."""
        return np.unique(np.asarray(self.offset_hz, float)).tolist() or [0.0]

    @property
    def has_offset(self) -> bool:
        """Whether the signal is said to lie anywhere but at the stream's centre."""
        return any(self.offsets_hz) or self.raster_hz is not None

    @property
    def has_many_offsets(self) -> bool:
        """Whether several channels are named."""
        return len(self.offsets_hz) > 1 or self.raster_hz is not None

    def __post_init__(self) -> None:
        for name in _NUMBERS:
            value = getattr(self, name)
            if value is not None and np.asarray(value).dtype.kind in "SU":
                raise InputError(f"`{name}` is {value!r}: give a number, such as 2.4e6 for 2.4M")
        if not 0 <= self.most_clock_error <= MOST_CLOCK_ERROR:
            raise InputError(
                f"--clock-error is {self.clock_error}: give 0 to {MOST_CLOCK_ERROR:.0%}, "
                "written like 3% or 20ppm"
            )
        ranges = {
            "--coherence, in samples,": (self.coherent_samples, SHORTEST_COHERENCE, MOST_HOLDOFF),
            "--rate": (self.rate_hz, 1e-6, 1e13),
            "--max-offset": (self.max_offset_hz, 0, self.rate_hz / 2 if self.rate_hz else 1e13),
            "--raster": (self.raster_hz, 1e-6, self.rate_hz or 1e13),
            "--min-match": (self.min_match, 0, 1),
            "--holdoff": (self.holdoff, 0, MOST_HOLDOFF),
            "--threads": (self.threads, 1, MOST_THREADS),
        }
        for flag, (value, low, high) in ranges.items():
            if value is not None and not low <= value <= high:
                raise InputError(f"{flag} is {value:g}: give {low:g} to {high:g}")
        if self.polarity not in ("positive", "negative", "either"):
            raise InputError(f"--polarity is {self.polarity!r}: give positive, negative or either")
        tuned = self.max_offset_hz or self.has_offset or self.bandwidth_hz is not None
        if tuned and not self.rate_hz:
            raise InputError(
                "--offset, --raster, --bandwidth and --max-offset are in hertz: give --rate too"
            )
        if self.raster_hz and len(self.offsets_hz) > 1:
            raise InputError("a raster passes through one frequency: give --offset once at most")
        if self.coherence is not None and (self.envelope or self.polarity != "either"):
            raise InputError(
                "--coherence gives each piece a phase or sign of its own: "
                "leave out --envelope and --polarity"
            )
        if self.envelope and self.has_many_offsets:
            raise InputError("an envelope is taken of one channel: give one --offset, no --raster")
        if self.envelope and self.has_offset and self.bandwidth_hz is None:
            raise InputError("an envelope has no frequency: give --bandwidth with --offset")


class ShiftedOptions(Options):
    """For templates that the detector has itself moved to 0 Hz. Their means are their carriers."""

    has_dc = False
