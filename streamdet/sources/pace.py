"""A radio's count of samples against this machine's clock: when each was taken, and if any is late.

A sample cannot arrive before it is taken, so the samples that arrive soonest fix the time of all.
"""

import math

MAX_DRIFT = 3e-4  # how far the rates of two cheap crystals can differ, as a fraction
LATE_S = 0.1  # a delay beyond this must shrink, or samples are being lost
_WINDOW_S = 1.0  # the least delay within this time stands for the link's
_RECOVERY_S = 0.02  # a delay that shrinks by this much in a window is being caught up
_MEASURE_S = 10.0  # long enough that a buffered start does not look like a higher rate


class Pace:
    """Follows one unbroken count. Times are seconds on any steady clock."""

    def __init__(self, rate_hz: float) -> None:
        self.rate_hz = rate_hz
        self.behind = False  # samples are late, and are not catching up
        self._counted_s = 0.0  # the duration of the samples so far, lost ones included
        self._origin_s = math.inf  # when the first of them was taken
        self._first: tuple[float, float] | None = None  # the first arrival, and the count then
        self._last_s = 0.0
        self._window_end_s = math.inf
        self._least_s = self._least_before_s = math.inf  # delays, in this window and the last

    def lose(self, count: int) -> None:
        """The radio says that it skipped this many samples."""
        self._counted_s += count / self.rate_hz

    def arrive(self, count: int, now_s: float) -> float:
        """Count samples that have just arrived, and return when the first of them was taken."""
        start_s = self._counted_s
        self._counted_s += count / self.rate_hz
        self._first = self._first or (now_s, self._counted_s)
        drifted_s = self._origin_s + MAX_DRIFT * (now_s - self._last_s)
        self._origin_s, self._last_s = min(drifted_s, now_s - self._counted_s), now_s
        self._watch(now_s - self._counted_s - self._origin_s, now_s)
        return self._origin_s + start_s

    @property
    def measured_hz(self) -> float:
        """The rate at which samples have arrived."""
        if self._first is None or self._last_s == self._first[0]:
            return self.rate_hz
        return self.rate_hz * (self._counted_s - self._first[1]) / (self._last_s - self._first[0])

    @property
    def too_fast(self) -> bool:
        """Whether the radio plainly runs at a higher rate than it is thought to."""
        long_enough = self._first is not None and self._last_s - self._first[0] >= _MEASURE_S
        return long_enough and self.measured_hz > 1.1 * self.rate_hz

    def _watch(self, delay_s: float, now_s: float) -> None:
        if delay_s <= LATE_S:
            self._window_end_s = self._least_s = self._least_before_s = math.inf
            return
        self._least_s = min(self._least_s, delay_s)
        if self._window_end_s == math.inf:
            self._window_end_s = now_s + _WINDOW_S
        elif now_s >= self._window_end_s:
            self.behind = self._least_s > self._least_before_s - _RECOVERY_S
            self._least_before_s, self._least_s = self._least_s, math.inf
            self._window_end_s = now_s + _WINDOW_S
