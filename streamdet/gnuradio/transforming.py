"""A relay for a stage that returns one item for each that it takes, at the same index."""

from collections import deque

from streamdet.gnuradio.relay import Relay
from streamdet.stream import Array


class Transforming(Relay):
    """Writes the stage's results to the one output."""

    def start(self) -> bool:
        self._results: deque[Array] = deque()
        self._end = self.nitems_read(0)  # the index after the last result
        return super().start()

    def accept(self, results: Array) -> None:
        if len(results):
            self._results.append(results)
            self._end += len(results)

    def writable(self) -> int:
        return self._end

    def write(self, _held: Array, _zeros: int, outputs: list[Array]) -> None:
        out = outputs[0]
        while len(out):
            result = self._results.popleft()
            if len(result) > len(out):
                self._results.appendleft(result[len(out) :])
            out[: len(result)] = result[: len(out)]
            out = out[len(result) :]
