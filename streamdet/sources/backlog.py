"""The bounded queue between a radio's thread and its reader. It numbers samples and counts loss."""

import math
import threading
from collections import deque

import numpy as np

from streamdet.stream import Array, Chunk, Gap, Item, Retune, Tag
from streamdet.wire.overflow import DRIFT_CORRECTION

LIMIT_BYTES = 64 << 20
_ITEM_BYTES = 512  # Python's own share, which bounds a backlog of tiny chunks too
_MERGE_BYTES = 2 << 20
# A radio's crystal drifts from the clock, so the time is stated anew when it is this far out.
_TIME_ERROR_S = 0.02


def _cost(item: Item) -> int:
    return _ITEM_BYTES + (item.samples.nbytes if isinstance(item, Chunk) else 0)


class Backlog:
    """One thread adds and never waits; another takes. Consecutive losses become one gap."""

    def __init__(self) -> None:
        self._items: deque[Item] = deque()
        self._changed = threading.Condition()
        self._bytes = 0
        self._next = 0  # index of the next sample, or of the loss that is still growing
        self._lost: int | None = 0
        self._shedding = False
        self._stamp: tuple[int, float] | None = None  # the last index whose time was stated

    def add(self, samples: Array, time_s: float | None = None, rate_hz: float = math.inf) -> None:
        """Queue samples, the first of them taken at ``time_s`` since 1970, or count them lost."""
        # Shedding down to half gives a slow reader long runs, rather than a gap every chunk.
        self._shedding = self._bytes >= (LIMIT_BYTES // 2 if self._shedding else LIMIT_BYTES)
        if self._shedding:
            self.lose(len(samples))
            return
        self.report_loss()
        self._put(Chunk(self._next, samples, self._time_tags(time_s, rate_hz)))
        self._next += len(samples)

    def lose(self, count: int | None) -> None:
        """Note missing samples; None if nobody knows how many."""
        self._lost = None if count is None or self._lost is None else self._lost + count

    def report_loss(self) -> None:
        """Queue the gap for the samples lost so far, if any."""
        if self._lost != 0:
            self._put(Gap(sample=self._next, lost=self._lost))
            self._next += self._lost or 0
            self._lost = 0
            self._stamp = None

    def retune(self, rate_hz: float | None, frequency_hz: float | None) -> None:
        """Record that the next samples are taken with these settings."""
        self.report_loss()
        self._put(Retune(sample=self._next, rate_hz=rate_hz, frequency_hz=frequency_hz))
        self._stamp = None

    def take(self, timeout_s: float) -> Item | None:
        """The oldest item. Waiting chunks are joined, so that a reader who is behind catches up."""
        with self._changed:
            if not self._changed.wait_for(lambda: self._items, timeout_s):
                return None
            first = self._pop()
            if not isinstance(first, Chunk):
                return first
            parts, floor = [first.samples], self._bytes + _cost(first) - _MERGE_BYTES
            while self._items and self._bytes > floor:
                following = self._items[0]
                if not isinstance(following, Chunk) or following.tags:
                    break
                parts.append(following.samples)
                self._pop()
        return first if len(parts) == 1 else Chunk(first.start, np.concatenate(parts), first.tags)

    def _time_tags(self, time_s: float | None, rate_hz: float) -> list[Tag]:
        """The next sample's ``rx_time``: after a break, or to correct drift, once a second."""
        if time_s is None:
            return []
        source = DRIFT_CORRECTION if self._stamp else False
        if self._stamp:
            elapsed_s = (self._next - self._stamp[0]) / rate_hz
            if elapsed_s < 1 or abs(self._stamp[1] + elapsed_s - time_s) < _TIME_ERROR_S:
                return []
        self._stamp = (self._next, time_s)
        return [Tag(self._next, "rx_time", (int(time_s), time_s % 1), source)]

    def _put(self, item: Item) -> None:
        with self._changed:
            self._items.append(item)
            self._bytes += _cost(item)
            self._changed.notify()

    def _pop(self) -> Item:
        item = self._items.popleft()
        self._bytes -= _cost(item)
        return item
