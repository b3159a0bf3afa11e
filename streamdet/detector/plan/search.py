"""Where a template is sought: its frequencies, and the band that the screen looks at."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamdet.detector import tuning
from streamdet.detector.plan.ridge import Ridge, find_ridge
from streamdet.detector.plan.waveform import Waveform
from streamdet.detector.rule import doubt
from streamdet.dsp import fft
from streamdet.stream import Array

_FEWEST_OUTPUTS = 16  # in a template's length


class Search(NamedTuple):
    """One template at ``centre`` plus each of ``shifts``. Frequencies are in radians per sample."""

    waveform: int
    channel: int  # which of the plan's offsets it lies around
    centre: float
    low: float  # the span in which the decision may place a burst
    high: float
    shifts: range  # in bins of a block's transform
    band: int  # the first bin that the screen uses, before any shift
    points: int  # and how many; 0 for all of them
    kept: float  # the least share of a peak that the screen then sees
    slack: int  # samples by which the decision may move a candidate
    cell: int  # a candidate tops all within this many samples
    apart: int  # bins between two bursts that it can tell from one
    ripple: float  # the ratio by which two blocks' output powers may differ by chance
    ridge: Ridge | None

    @property
    def hypotheses(self) -> Sequence[int]:
        """The shifts that the kernel tries."""
        return self.ridge.bank if self.ridge else self.shifts

    def sorts_bins(self, size: int) -> bool:
        """Whether the screen takes its band out of a block's spectrum, or uses all as it lies."""
        return len(self.shifts) > 1 or self.ridge is not None or 0 < self.points < size // 4


def make_search(
    number: int,
    w: Waveform,
    reach: float,
    size: int,
    is_complex: bool,
    holdoff: int | None,
    is_working: bool,
    channels: int,
) -> Search:
    """The search over ± ``reach``, in blocks of this size."""
    length, scallop = len(w.template), 10 ** (-tuning.SCALLOP_DB / 10)
    step = max(int(2 * math.sqrt(-math.log(scallop)) / w.duration * size / math.tau), 1)
    most = max(math.ceil(reach * size / math.tau / step - 0.5), 0)
    cell = max(min(length // 2, length if holdoff is None else int(holdoff)), 1)
    powers = np.abs(np.fft.fft(w.alpha, size)) ** 2
    fewest = _FEWEST_OUTPUTS * size / (2 * cell)
    # Lines make a peak look broad, and a 0101 preamble's sidelobes would outrank a missed top.
    if w.distinct is not w.template:
        fewest = _narrowest(np.abs(np.fft.fft(w.distinct, size)) ** 2, fewest, scallop)[1]
    band, points, kept = _narrowest(powers, fewest, scallop)
    # Sorting the bins pays only for a narrow band, and loses a real burst's sign. Folding the
    # spectrum does neither, but is made for a quarter of the band.
    if not most and (not is_complex or points > size // 8):
        folded = _narrowest(powers, max(fewest, size // 4), scallop)
        band, points, kept = folded if folded[1] == size // 4 else (0, 0, 1.0)
    if is_working and points in (0, size):
        kept = best_band(powers, size)[2]
    shifts = range(-most * step, most * step + 1, step)
    ridge = find_ridge(w.alpha, size, shifts, w.width) if channels == 1 else None
    # A probe's peaks are dear to follow, so its screen allows for half the worst loss only.
    between = math.exp(-((min(reach, math.pi * step / size) * w.duration) ** 2))
    between = 10 ** (-tuning.RIDGE_LOSS_DB / 20) if ridge else between
    slack = w.width + 1.0 + (2 * reach / abs(w.coupling) if w.coupling else 0)
    slack = max(min(slack, cell / 2), size / (points or size))
    dof = (1.0 if is_complex else 0.5) * powers.sum() ** 2 / (powers**2).sum()
    return Search(
        waveform=number,
        channel=0,
        centre=0.0,
        low=-reach,
        high=reach,
        shifts=shifts,
        band=band,
        points=points,
        kept=kept * between,
        slack=math.ceil(slack),
        cell=cell,
        apart=math.ceil(tuning.RESOLVED * size / length),
        ripple=doubt(dof / 2),
        ridge=ridge,
    )


def moved(search: Search, channel: int, centre: float, size: int) -> Search:
    """A search around 0 Hz, moved to a channel."""
    band = search.band + round(centre * size / math.tau) if search.points else 0
    low, high = centre + search.low, centre + search.high
    return search._replace(channel=channel, band=band % size, centre=centre, low=low, high=high)


def best_band(powers: Array, points: int) -> tuple[int, float, float]:
    """The run of so many bins that holds the most power: its start, and its share of that.

    Last comes the share of a peak that is seen midway between two of its outputs.
    """
    twice = np.concatenate([powers, powers])
    sums = np.concatenate([[0], np.cumsum(twice)])
    start = int(np.argmax(sums[points : points + len(powers)] - sums[: len(powers)]))
    start = start if points < len(powers) else points // 2
    inside = twice[start : start + points]
    midway = abs(inside @ np.exp(1j * np.pi * np.arange(points) / points)) / inside.sum()
    return start, float(inside.sum() / powers.sum()), float(midway**2)


def _narrowest(powers: Array, fewest: float, least: float) -> tuple[int, int, float]:
    """The shortest run of bins that keeps this share of a peak: its start, length and share."""
    points = fft.fft_size(fewest)
    while points < len(powers):
        start, inside, midway = best_band(powers, points)
        if inside * midway >= least:
            return start, points, inside * midway
        points *= 2
    return 0, len(powers), 1.0
