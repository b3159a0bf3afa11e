"""Finds where a transmission ends, from its power."""

import numpy as np

from streamdet.stream import Array

# The threshold is at least this share of the burst's power, so that echoes do not prolong it.
_LEAST_THRESHOLD = 0.1
_CLIP = 4.0  # times the burst's power: no one sample counts for more


def find_end(powers: Array, start: int, length: int, pause: int) -> int | None:
    """The index after a transmission's last sample, or None if it may go on.

    The template has ``length`` of the ``powers`` from ``start`` on. The end is where the sum of the
    power over a threshold peaks, once that peak has stood for ``pause`` samples.
    """
    burst = powers[start : start + length].mean()
    clipped = np.minimum(powers, _CLIP * burst)
    # An earlier transmission may fill part of what precedes this one.
    before = [part.mean() for part in np.array_split(clipped[:start], 4) if len(part) >= 8]
    noise = min([*before, burst / 2] if before else [burst / 4])
    threshold = max(np.sqrt(noise * burst), _LEAST_THRESHOLD * burst)
    sums = np.cumsum(np.append(0, clipped[start + length :] - threshold))
    indices = np.arange(len(sums))
    peaks = np.maximum.accumulate(np.where(sums >= np.maximum.accumulate(sums), indices, 0))
    ended = np.flatnonzero(indices - peaks >= pause)
    return start + length + int(peaks[ended[0]]) if len(ended) else None
