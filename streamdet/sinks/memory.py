"""A sink for callers in Python, which keeps what it is given until that is taken."""

from collections import deque
from collections.abc import Iterator
from typing import Any, Literal

from streamdet.sinks.base import Sink
from streamdet.stream import Burst, Event


class MemorySink(Sink):
    """Keeps the records, or else the bursts."""

    def __init__(self, wants: Literal["events", "bursts"] = "events") -> None:
        self.wants = wants
        self._kept: deque[Event | Burst] = deque()

    def write_event(self, event: Event) -> None:
        if self.wants == "events":
            self._kept.append(event)

    def write_burst(self, burst: Burst) -> None:
        self._kept.append(burst)

    def take(self) -> Iterator[Any]:
        """All that has been kept, oldest first."""
        while self._kept:
            yield self._kept.popleft()
