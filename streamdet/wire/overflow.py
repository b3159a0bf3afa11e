"""Loss that GNU Radio marks only with a tag.

A radio's block numbers its items straight on across an overflow, and sends a new ``rx_time``.
What is missing is the difference between that time and the one that the samples account for.
"""

from streamdet.stream import Gap
from streamdet.units import Time, seconds_between

# A decimator rounds each tag's index, so two tags may disagree by one sample with nothing lost.
TOLERANCE_SAMPLES = 1.5
LONGEST_S = 3600.0  # a larger step is a clock being set, which hides how much is missing
# The source of a stamp with which streamdet corrects a radio's drift. Nothing is missing there.
DRIFT_CORRECTION = "streamdet_drift"


class TaggedRate:
    """A stream's rate from its ``rx_rate`` tags, and from the user, who knows of any decimator."""

    def __init__(self, given_hz: float | None) -> None:
        self._given_hz = given_hz
        self._first_hz: float | None = None

    def after(self, tagged_hz: float) -> float:
        """The rate from this tag on. A given rate is scaled as the tags change."""
        self._first_hz = self._first_hz or tagged_hz
        return self._given_hz * (tagged_hz / self._first_hz) if self._given_hz else tagged_hz


class Overflows:
    """Compares each ``rx_time`` with the one before. Indices are the sender's."""

    def __init__(self, joined_late: bool = False) -> None:
        # Whoever missed the first stamp cannot measure the loss that the next one marks.
        self._joined_late = joined_late
        self._stamp: Time | None = None
        self._index = 0  # of the stamp, or of a later change of rate
        self._elapsed_s = 0.0  # from the stamp to that index
        self._fastest_hz = 0.0  # that two stamps have implied, for want of a stated rate

    def is_stale(self, stamp: Time) -> bool:
        """Whether this repeats the last stamp, as a File Meta Source does at each segment."""
        return stamp == self._stamp

    def gap_at(
        self, index: int, stamp: Time, rate_hz: float | None, source: object = None
    ) -> Gap | None:
        """What is missing just before a stamped sample. `rate_hz` is that of the earlier ones."""
        before, count, counted_s = self._stamp, index - self._index, self._elapsed_s
        self._stamp, self._index, self._elapsed_s = stamp, index, 0.0
        if isinstance(source, str) and source == DRIFT_CORRECTION:
            return None
        if before is None:
            return Gap(sample=index, lost=None) if self._joined_late else None
        elapsed_s = seconds_between(before, stamp) - counted_s
        lost = elapsed_s * (rate_hz or self._fastest_hz) - count
        if abs(lost) < TOLERANCE_SAMPLES:
            return None
        if not rate_hz and elapsed_s > 0:
            self._fastest_hz = max(self._fastest_hz, count / elapsed_s)
        measured = rate_hz and 0 < lost < min(LONGEST_S * rate_hz, 2**48)
        return Gap(sample=index, lost=round(lost) if measured else None)

    def leave_rate(self, index: int, rate_hz: float | None) -> None:
        """The samples before this index had this rate, and later ones have another."""
        if rate_hz:
            self._elapsed_s += (index - self._index) / rate_hz
            self._index = index
