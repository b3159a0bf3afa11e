"""What has passed through a block."""

import time
from collections.abc import Sequence

import numpy as np

from streamdet.stream import Chunk, Detection, Event, Gap

CLIPPING_PROBE = 512  # samples examined per chunk, which keeps the cost negligible
CLIPPING_LEVEL = 0.999  # of full scale, which allows for rounding


class Meter:
    """Running totals, and the rates since the last report."""

    def __init__(self) -> None:
        self.samples = self.detections = self.gaps = self.lost = 0
        self.uncounted_gaps = 0  # those of unknown length
        self.position = 0  # the index after the latest sample
        self.busy_s = 0.0
        self.full_scale: float | None = None
        self.began = self._reported = time.perf_counter()
        self._samples_before, self._busy_before_s = 0, 0.0
        self._probed = self._clipped = 0

    def count_samples(self, chunk: Chunk) -> None:
        self.samples += len(chunk.samples)
        self.position = chunk.end
        if self.full_scale:
            values = np.ascontiguousarray(chunk.samples[:CLIPPING_PROBE]).view(np.float32)
            self._probed += values.size
            self._clipped += int(np.count_nonzero(abs(values) >= CLIPPING_LEVEL * self.full_scale))

    def count_events(self, events: Sequence[Event]) -> None:
        for event in events:
            if isinstance(event, Detection):
                self.detections += 1
            elif isinstance(event, Gap):
                self.gaps += 1
                self.uncounted_gaps += event.lost is None
                self.lost += event.lost or 0

    def report(self) -> dict[str, float | None]:
        """The totals, with the rate, load and clipped share since the last call."""
        now = time.perf_counter()
        interval_s = max(now - self._reported, 1e-9)
        figures = {
            "elapsed_s": now - self.began,
            "samples": self.samples,
            "position": self.position,
            "rate_hz": (self.samples - self._samples_before) / interval_s,
            "load": (self.busy_s - self._busy_before_s) / interval_s,
            "detections": self.detections,
            "gaps": self.gaps,
            "lost": self.lost,
            "clipping": self._clipped / self._probed if self._probed else None,
        }
        self._reported, self._samples_before, self._busy_before_s = now, self.samples, self.busy_s
        self._probed = self._clipped = 0
        return figures
