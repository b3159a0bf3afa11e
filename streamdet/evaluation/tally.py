"""Score detections against a simulation's truth, and a matched filter at equal false alarms."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.signal import oaconvolve

from streamdet.sources.simulator import Burst
from streamdet.stream import Array

TOLERANCE = 2  # samples between a burst and a detection of it


class Tally(NamedTuple):
    """Whether each burst was found, and how many detections belong to none."""

    found: Array
    false_alarms: int


def tally(positions: Sequence[int], bursts: Sequence[Burst]) -> Tally:
    """A second detection of one burst counts as a false alarm."""
    starts = [burst.sample for burst in bursts]
    found = np.isin(starts, np.add.outer(positions, np.arange(-TOLERANCE, TOLERANCE + 1)))
    return Tally(found, len(positions) - int(found.sum()))


def matched_filter(
    samples: Array, template: Array, bursts: Sequence[Burst], false_alarms: int
) -> Tally:
    """The matched filter with the lowest threshold that gives this many false alarms.

    That flatters it: the threshold is set after the fact, and no burst's sidelobes count.
    """
    output = np.abs(oaconvolve(samples, template[::-1].conj())[len(template) - 1 :])

    def around(position: int, reach: int) -> slice:
        return slice(max(position - reach, 0), position + reach + 1)

    heights = np.array([output[around(burst.sample, TOLERANCE)].max() for burst in bursts])
    for burst in bursts:
        output[around(burst.sample, len(template))] = 0
    for _ in range(false_alarms):
        output[around(int(output.argmax()), len(template))] = 0
    return Tally(heights > output.max(), false_alarms)
