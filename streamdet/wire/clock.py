"""The time of any sample, from a stream's ``rx_time`` tags."""

from collections.abc import Iterable
from typing import Any

from streamdet.stream import Tag
from streamdet.units import Time, advance

KEY = "rx_time"
_LAST_SECOND = 2**37  # keeps a date within four digits of years


def tells_time(tag: Tag) -> bool:
    """Whether this is ``rx_time`` with a usable value: (whole seconds, fraction)."""
    return isinstance(tag.key, str) and tag.key == KEY and _is_time(tag.value)


def _is_time(value: Any) -> bool:
    match value:
        case (int(seconds), float(fraction)):
            return 0 <= seconds < _LAST_SECOND and abs(fraction) < _LAST_SECOND / 2
    return False


class Clock:
    """Each tag times the samples from its own index on; the oldest also times those before it."""

    def __init__(self, rate_hz: float | None) -> None:
        self._rate_hz = rate_hz
        self._marks: list[tuple[int, Time]] = []

    @property
    def is_set(self) -> bool:
        """Whether a tag has told the time."""
        return bool(self._marks)

    def observe(self, tags: Iterable[Tag]) -> None:
        self._marks += ((tag.sample, tag.value) for tag in tags if tells_time(tag))

    def at(self, sample: int, fraction: float = 0.0) -> Time | None:
        """The time of an index, or None if the stream has not told enough."""
        if not self._marks or not self._rate_hz:
            return None
        earlier = (mark for mark in reversed(self._marks) if mark[0] <= sample)
        index, time = next(earlier, self._marks[0])
        time = advance(time, (sample - index + fraction) / self._rate_hz)
        return time if _is_time(time) else None

    def forget_before(self, sample: int) -> None:
        """No earlier index will be asked about."""
        while len(self._marks) > 1 and self._marks[1][0] <= sample:
            del self._marks[0]

    def forget(self) -> None:
        """An unknown number of samples is missing, so indices no longer tell the time."""
        self._marks.clear()

    def change_rate(self, sample: int, rate_hz: float | None) -> None:
        time = self.at(sample)
        self._marks = [(sample, time)] if time else []
        self._rate_hz = rate_hz
