"""What has passed through a block."""

import operator
import time
from collections.abc import Sequence

import numpy as np

from streamdet.stream import Chunk, Detection, Event, Gap

CLIPPING_PROBE = 512  # samples examined per chunk, which keeps the cost negligible
CLIPPING_LEVEL = 0.999  # of full scale, which allows for rounding


class Meter:
    """Running totals."""

    def __init__(self) -> None:
        self.samples = self.detections = self.gaps = self.lost = 0
        self.uncounted_gaps = 0  # those of unknown length
        self.position = 0  # the index after the latest sample
        self.busy_s = 0.0
        self.full_scale: float | None = None
        self.began = time.perf_counter()
        self.probed = self.clipped = 0  # values examined for clipping, and those at full scale

    def count_samples(self, chunk: Chunk) -> None:
        self.samples += len(chunk.samples)
        self.position = chunk.end
        if self.full_scale:
            values = np.ascontiguousarray(chunk.samples[:CLIPPING_PROBE]).view(np.float32)
            self.probed += values.size
            self.clipped += int(np.count_nonzero(abs(values) >= CLIPPING_LEVEL * self.full_scale))

    def count_events(self, events: Sequence[Event]) -> None:
        for event in events:
            if isinstance(event, Detection):
                self.detections += 1
            elif isinstance(event, Gap):
                self.gaps += 1
                self.uncounted_gaps += event.lost is None
                self.lost += event.lost or 0


class Reporter:
    """Reads a meter at intervals. Each display has its own, so none shortens another's interval."""

    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        self._before = self._counts()

    def report(self) -> dict[str, float | None]:
        """The totals, with the rate, load and clipped share since the last call."""
        meter, now = self._meter, self._counts()
        interval_s, samples, busy_s, probed, clipped = map(operator.sub, now, self._before)
        interval_s, self._before = max(interval_s, 1e-9), now
        return {
            "elapsed_s": now[0] - meter.began,
            "samples": meter.samples,
            "position": meter.position,
            "rate_hz": samples / interval_s,
            "load": busy_s / interval_s,
            "detections": meter.detections,
            "gaps": meter.gaps,
            "lost": meter.lost,
            "clipping": clipped / probed if probed else None,
        }

    def _counts(self) -> tuple[float, ...]:
        meter = self._meter
        return time.perf_counter(), meter.samples, meter.busy_s, meter.probed, meter.clipped
