"""What a user may tell the detector. Nothing here is needed: the defaults suit most streams."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keyword arguments of ``Detector`` and ``detect``."""

    rate_hz: float | None = None
    false_alarms: float | str | None = None  # per hour, or text such as "10/day"
    pfa: float | None = None  # per sample position
    max_offset_hz: float = 0.0
    offset_hz: float = 0.0
    bandwidth_hz: float | None = None
    envelope: bool = False
    min_match: float = 0.0
    holdoff: int | None = None  # samples; the default is 0.9 template lengths
    polarity: Literal["positive", "negative", "either"] = "either"
    threads: int = 1
