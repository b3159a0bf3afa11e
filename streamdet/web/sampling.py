"""Copies a few windows of the stream for each row of the waterfall, whatever its rate."""

import math
from dataclasses import dataclass, field

from streamdet.stream import Array, Gap, StreamInfo

ROW_S = 0.05
MOST_BINS, FEWEST_BINS = 512, 64
MOST_WINDOWS = 32  # in a row, over all antennas
MOST_ROWS_IN_CHUNK = 64
# The pace of the stream is measured this often, in seconds or in rows.
PACE_S, PACE_ROWS = 1.0, 100
# A radio that delivers in large blocks can seem this much faster than its rate for a while.
FASTEST_REAL_TIME = 3.0


def bins_for(rate_hz: float | None) -> int:
    """The length of a window: a power of two, and no longer than a row if possible."""
    row_samples = rate_hz * ROW_S if rate_hz else MOST_BINS
    return 1 << int(math.log2(min(max(row_samples, FEWEST_BINS), MOST_BINS)))


@dataclass
class Windows:
    """The samples of one row. Joined, the pieces are whole windows."""

    start: int
    stop: int = 0
    pieces: list[Array] = field(default_factory=list)
    gaps: int = 0
    lost: int | None = 0


class Sampler:
    """A row spans ROW_S of the stream, or of the clock if the stream outruns real time."""

    def __init__(self, info: StreamInfo, start: int, now: float) -> None:
        self._rate_hz, self._bins = info.rate_hz, bins_for(info.rate_hz)
        self._most_windows = max(MOST_WINDOWS // info.channels, 1)
        self._row_samples = (info.rate_hz or 0) * ROW_S
        self._row = Windows(start, start)
        self._windows = 0  # whole ones in the row
        self._window: list[Array] = []
        self._missing = self._bins  # of that window
        self._skip = 0  # samples before the next one is wanted
        self._paced_at, self._rows_since, self._samples_since = now, 0, 0

    def take(self, start: int, samples: Array, now: float) -> list[Windows]:
        """Take the next samples, and return the rows that they complete."""
        if now - self._paced_at >= PACE_S or self._rows_since >= PACE_ROWS:
            self._measure_pace(now)
        size = len(samples)
        self._samples_since += size
        row_samples = int(max(self._row_samples, size / MOST_ROWS_IN_CHUNK, self._bins))
        windows = min(row_samples // self._bins, self._most_windows)
        between = row_samples // windows - self._bins
        rows, at = [], self._skip
        while at < size:
            piece = samples[at : at + self._missing].copy()
            self._window.append(piece)
            self._missing -= len(piece)
            at += len(piece)
            if not self._missing:
                self._row.pieces += self._window
                self._window, self._missing = [], self._bins
                self._windows += 1
                if self._windows >= windows:
                    rows.append(self._end_row(start + at))
                at += between
        self._skip, self._row.stop = at - size, start + size
        return rows

    def note(self, gap: Gap) -> None:
        """Count a gap in the current row. No window spans it."""
        row = self._row
        row.gaps += 1
        row.lost = None if row.lost is None or gap.lost is None else row.lost + gap.lost
        self._window, self._missing = [], self._bins

    def finish(self) -> list[Windows]:
        """The last row, unless it is empty. Even without a window it may hold a detection."""
        row = self._row
        return [self._end_row(row.stop)] if row.stop > row.start or row.gaps else []

    def _end_row(self, stop: int) -> Windows:
        row, self._row = self._row, Windows(stop, stop)
        row.stop, self._windows = stop, 0
        self._rows_since += 1
        return row

    def _measure_pace(self, now: float) -> None:
        pace_hz = self._samples_since / max(now - self._paced_at, 1e-6)
        if self._rate_hz and pace_hz < FASTEST_REAL_TIME * self._rate_hz:
            pace_hz = self._rate_hz
        self._row_samples = pace_hz * ROW_S
        self._skip = min(self._skip, int(self._row_samples))
        self._paced_at, self._rows_since, self._samples_since = now, 0, 0
