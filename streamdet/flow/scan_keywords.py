"""The keywords of ``scan``, for editors and type checkers, where a function passes them on."""

from collections.abc import Sequence
from typing import Literal, TypedDict


class ScanKeywords(TypedDict, total=False):
    """`scan` explains each."""

    signal: str | Sequence[str]
    format: str | None
    rate_hz: float | None
    channels: int | None
    frequency_hz: float | None
    start: int | str | None
    duration: int | str | None
    gain_db: float | None
    ppm: float | None
    loop: bool
    realtime: bool
    false_alarms: float | str | None
    pfa: float | None
    max_offset_hz: float
    offset_hz: float | Sequence[float]
    raster_hz: float | None
    separate: bool
    bandwidth_hz: float | None
    clock_error: float | str
    coherence: int | str | None
    envelope: bool
    min_match: float
    holdoff: int | str | None
    polarity: Literal["positive", "negative", "either"]
    threads: int
