"""Numbers, spans and times as people write them."""

import math
import re
from datetime import UTC, datetime, timedelta
from typing import TypeAlias

from streamdet.stream import InputError

Time: TypeAlias = tuple[int, float]  # whole seconds since 1970 (UTC) and the fraction, as rx_time

_EXPONENTS = {"k": 3, "m": 6, "g": 9}
_SECONDS = {"ms": 1e-3, "us": 1e-6, "min": 60.0, "s": 1.0, "h": 3600.0}
_PARTS = {"%": 100, "ppm": 1e6}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LEAP_SECOND = re.compile(r"(?<=\d\d:\d\d:)60")
# From 1980 to the year 9999. A device that was never told the date counts from its own start.
_DATES_S = (315532800, 253402300799)


def parse_number(text: str | float) -> float:
    """Read 2.4M, 2.4e6, 250k or 433.92MHz. Case is ignored, so "m" is mega, as in rtl_sdr."""
    digits = str(text).strip().lower().removesuffix("hz").removesuffix("sps").rstrip()
    if digits[-1:] in _EXPONENTS:
        digits = f"{digits[:-1].rstrip()}e{_EXPONENTS[digits[-1]]}"
    try:
        value = float(digits)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"{text!r} is not a number: write it like 2.4M, 2.4e6 or 250k")
    return value


def parse_count(text: str | float) -> int:
    """Read a whole number from 0 up, such as 5 or 64k."""
    value = parse_number(text)
    if value < 0 or not value.is_integer():
        raise InputError(f"{text!r} is not a count: give a whole number, 0 or more")
    return int(value)


def parse_fraction(text: str | float) -> float:
    """Read 3%, 20ppm or 0.03."""
    digits = str(text).strip().lower()
    unit = next((unit for unit in _PARTS if digits.endswith(unit)), "")
    try:
        return float(digits.removesuffix(unit)) / _PARTS.get(unit, 1)
    except ValueError:
        raise InputError(f"{text!r} is not a fraction: write it like 3%, 20ppm or 0.03") from None


def format_number(value: float, unit: str) -> str:
    """Write 2400000 and "S/s" as "2.4 MS/s"."""
    for prefix, size in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if abs(value) >= size:
            return f"{value / size:.9g} {prefix}{unit}"
    return f"{value:.9g} {unit}"


def parse_samples(span: str | float, rate_hz: float | None) -> int:
    """A count of samples, from a bare number (48000, 2M) or a time (1.5s, 20ms, 2min)."""
    text = str(span).strip().lower()
    unit = next((unit for unit in _SECONDS if text.endswith(unit)), "")
    count = parse_number(text.removesuffix(unit))
    if count < 0:
        raise InputError(f"{span} is negative: give samples (48000) or a time (1.5s) from 0 up")
    if not unit:
        if not count.is_integer():
            raise InputError(f"{span} is not a whole number of samples: for seconds write {span}s")
        return int(count)
    if rate_hz is None:
        raise InputError(f"{span} is a time, but the sample rate is unknown: give --rate")
    if math.isinf(count := count * _SECONDS[unit] * rate_hz):
        raise InputError(f"{span} is too many samples to count: give a shorter time")
    return round(count)


def parse_time(text: str) -> Time:
    """Read ISO 8601, as UTC unless it names a zone. Raises ValueError."""
    # Seconds since 1970 have no place for a leap second, so it counts as the second after it.
    text, leap = _LEAP_SECOND.subn("59", text)
    moment = datetime.fromisoformat(text)
    since = moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH
    return since // timedelta(seconds=1) + leap, moment.microsecond / 1e6


def format_time(time: Time) -> str:
    """ISO 8601 in UTC, to the microsecond."""
    moment = _EPOCH + timedelta(seconds=time[0]) + timedelta(seconds=time[1])
    return moment.strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def format_utc(time: Time | None) -> str | None:
    """The same, or None if the time is unknown or is no date."""
    return format_time(time) if time and _DATES_S[0] <= sum(time) < _DATES_S[1] else None


def advance(time: Time, seconds: float) -> Time:
    """A later time. The parts stay apart because one float cannot hold nanoseconds since 1970."""
    whole, fraction = divmod(time[1] + seconds, 1.0)
    return time[0] + int(whole), fraction


def seconds_between(earlier: Time, later: Time) -> float:
    """The difference of two times, without the rounding that their sums would bring."""
    return later[0] - earlier[0] + (later[1] - earlier[1])


def time_at(clock: tuple[int, Time] | None, index: int, rate_hz: float | None) -> Time | None:
    """The time of a sample, from the index and time of another. None if it cannot be known."""
    if clock is None or (clock[0] != index and not rate_hz):
        return None
    return advance(clock[1], (index - clock[0]) / (rate_hz or 1))
