"""A long hold-off: a detection stands if no better one of its kind is within the hold-off.

The rule looks a fixed distance each way and counts suppressed detections too, so it has no memory
beyond that distance, unlike a hold-off that starts at each reported event.
"""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from operator import attrgetter

from streamdet.stream import Detection

_ORDER = attrgetter("sample", "template")


class Peaks:
    """Takes detections in order of time, and lets winners go once safe."""

    def __init__(self, holdoff: int, kind: Callable[[Detection], Hashable]) -> None:
        """Detections are rivals if they are of the same ``kind``."""
        self._holdoff, self._kind = holdoff, kind
        # The recent detections that no later one beats, so the best comes first.
        self._rivals: dict[Hashable, deque[Detection]] = defaultdict(deque)
        self._standing: dict[int, Detection] = {}
        self.settled = -math.inf

    def add(self, detections: Sequence[Detection]) -> None:
        """Let each detection meet its rivals."""
        for new in detections:
            rivals, earliest = self._rivals[self._kind(new)], new.sample - self._holdoff
            while rivals and rivals[0].sample < earliest:
                rivals.popleft()
            while rivals and rivals[-1].score < new.score:
                self._standing.pop(id(rivals.pop()), None)
            if not rivals:
                self._standing[id(new)] = new
            rivals.append(new)

    def release(self, frontier: float) -> list[Detection]:
        """The winners, in order, that nothing at or after the frontier can displace or precede."""
        self.settled = frontier
        waiting = sorted(self._standing.values(), key=_ORDER)
        count = 0
        for winner in waiting:
            if winner.sample + self._holdoff >= frontier:
                self.settled = min(winner.sample, frontier)
                break
            count += 1
        self._standing = {id(winner): winner for winner in waiting[count:]}
        return waiting[:count]
