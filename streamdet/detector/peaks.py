"""One event per burst: a detection stands if no better one of its template is within the hold-off.

The rule looks a fixed distance each way and counts suppressed detections too, so it has no memory
beyond that distance, unlike a hold-off that starts at each reported event.
"""

import math
from collections.abc import Sequence
from operator import itemgetter

Hit = list[float]  # starts with its sample, its template's number and its score


class Peaks:
    """Takes hits in order of time, template by template, and lets the winners go once safe."""

    def __init__(self, holdoffs: Sequence[int]) -> None:
        self._holdoffs = holdoffs
        self._rivals: list[list[Hit]] = [[] for _ in holdoffs]  # recent hits, best first
        self._standing: dict[int, Hit] = {}
        self.settled = -math.inf

    def add(self, hits: Sequence[Hit]) -> None:
        """Let each hit meet its rivals."""
        for hit in hits:
            sample, template, score = hit[0], int(hit[1]), hit[2]
            rivals, earliest = self._rivals[template], sample - self._holdoffs[template]
            while rivals and rivals[0][0] < earliest:
                del rivals[0]
            while rivals and rivals[-1][2] < score:
                self._standing.pop(id(rivals.pop()), None)
            if not rivals:
                self._standing[id(hit)] = hit
            rivals.append(hit)

    def release(self, frontier: float) -> list[Hit]:
        """The winners, in order, that no hit at or after the frontier can displace or precede."""
        self.settled = frontier
        if not self._standing:
            return []
        waiting = sorted(self._standing.values(), key=itemgetter(0, 1))
        for count, hit in enumerate(waiting):
            if hit[0] + self._holdoffs[int(hit[1])] >= frontier:
                self.settled = min(hit[0], frontier)
                return waiting[:count]
            del self._standing[id(hit)]
        return waiting
