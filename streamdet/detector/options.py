"""What a user may tell the detector. Nothing here is needed: the defaults suit most streams."""

from dataclasses import dataclass
from typing import Literal

from streamdet.stream import InputError
from streamdet.units import parse_fraction

Polarity = Literal["positive", "negative", "either"]

MOST_CLOCK_ERROR = 0.2
MOST_HOLDOFF = 1e10
MOST_THREADS = 1024


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keyword arguments of ``Detector`` and ``detect``."""

    rate_hz: float | None = None
    false_alarms: float | str | None = None  # per hour, or text such as "10/day"
    pfa: float | None = None  # per sample position
    max_offset_hz: float = 0.0
    offset_hz: float = 0.0
    bandwidth_hz: float | None = None
    clock_error: float | str = 0.0  # a fraction, or text such as "3%"
    envelope: bool = False
    min_match: float = 0.0
    holdoff: int | None = None  # samples; the default is just under a template length
    polarity: Polarity = "either"
    threads: int = 1

    @property
    def most_clock_error(self) -> float:
        """``clock_error`` as a fraction."""
        return parse_fraction(self.clock_error)

    def __post_init__(self) -> None:
        if not 0 <= self.most_clock_error <= MOST_CLOCK_ERROR:
            raise InputError(
                f"--clock-error is {self.clock_error}: give 0 to {MOST_CLOCK_ERROR:.0%}, "
                "written like 3% or 20ppm"
            )
        ranges = {
            "--rate": (self.rate_hz, 1e-6, 1e13),
            "--max-offset": (self.max_offset_hz, 0, self.rate_hz / 2 if self.rate_hz else 1e13),
            "--min-match": (self.min_match, 0, 1),
            "--holdoff": (self.holdoff, 0, MOST_HOLDOFF),
            "--threads": (self.threads, 1, MOST_THREADS),
        }
        for flag, (value, low, high) in ranges.items():
            if value is not None and not low <= value <= high:
                raise InputError(f"{flag} is {value:g}: give {low:g} to {high:g}")
        if self.polarity not in ("positive", "negative", "either"):
            raise InputError(f"--polarity is {self.polarity!r}: give positive, negative or either")
        tuned = self.max_offset_hz or self.offset_hz or self.bandwidth_hz is not None
        if tuned and not self.rate_hz:
            raise InputError("--offset, --bandwidth and --max-offset are in hertz: give --rate too")
        if self.envelope and self.offset_hz and self.bandwidth_hz is None:
            raise InputError("an envelope has no frequency: give --bandwidth with --offset")
