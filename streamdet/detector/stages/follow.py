"""Stage 4, second part: tries the whole template along the ridge of each of a probe's peaks.

``plan/ridge.py`` explains the method. The heights that result are as if every frequency of the span
had been tried at every position, but only the peaks are filled in.
"""

import math
from typing import Any

from streamdet.compiled.jit import step
from streamdet.compiled.vector import LANES, load, power, store
from streamdet.detector import tuning
from streamdet.detector.stages.correlate import Correlated, highest, next_candidate, sort_bins
from streamdet.detector.stages.settings import Settings
from streamdet.dsp import fft
from streamdet.dsp.planes import clear, turn
from streamdet.stream import Array


@step
def _along_ridge(s: Settings, index: int, at: float, out: Correlated) -> tuple[float, int]:
    """The highest |T|², and its shift, on the ridge that has no shift at this position."""
    search, bins, output, powers = s.searches[index], out.bins[0], out.output, out.sums[2]
    turn(bins, output, search.ridge_bins, math.tau * at / s.size)
    clear(output, search.ridge_bins, search.ridge_points)
    fft.forward(output, search.ridge_points, s.twiddles)
    fft.correlate(output, s.ridges[index, 1], output, search.ridge_points, s.twiddles)
    for k in range(0, 2 * search.most + 1, LANES):
        store(powers, k, power(load(output, k)))
    best = highest(powers, 0, 0, 2 * search.most + 1)
    return powers[best], best - search.most


@step
def _is_worth_following(search: Any, heights: Array, k: int, points: int, spacing: int) -> bool:
    """A peak a period from the burst's own may be as high by chance, but not twice as high."""
    radius = search.cell // spacing
    top = highest(heights, k, max(k - radius, 0), min(k + radius + 1, points))
    return heights[k] > tuning.PROBE_SHARE * heights[top]


@step
def follow(s: Settings, index: int, spectrum: Array, owned: range, out: Correlated) -> None:
    """Replace the probe's heights and shifts by the whole template's."""
    search, bins, heights, shifts = s.searches[index], out.bins[0], out.sums[0], out.sums[1]
    spacing, everywhere = s.size // search.points, range(search.points)
    sort_bins(spectrum, search.ridge_band, search.ridge_bins, out.places, bins)
    for k in range(0, search.ridge_bins, LANES):
        store(bins, k, load(bins, k) * load(s.ridges[index, 0], k))
    heights[:] = 0.0
    drift = int(2 * search.most * abs(search.slope)) + spacing
    radius = max(min(drift, search.cell // tuning.PROBE_CELLS) // spacing, 1)
    k = next_candidate(out.heights, 0, everywhere, radius)
    while k < search.points:
        is_near = (k * spacing - owned.start + drift) % s.size < len(owned) + 2 * drift
        if is_near and _is_worth_following(search, out.heights, k, search.points, spacing):
            at = k * spacing - search.slope * out.shifts[k]
            height, shift = _along_ridge(s, index, at, out)
            height *= out.weight * search.share
            top = math.floor((at + search.slope * shift) / spacing + 0.5) % search.points
            # As in ``correlate``, a quiet window passes without outranking a louder one.
            height += out.boost > 1 and height * out.boost > 1
            if height > heights[top]:
                heights[top], shifts[top] = height, shift
        k = next_candidate(out.heights, k + radius + 1, everywhere, radius)
    for k in range(0, search.points, LANES):
        store(out.heights, k, load(heights, k))
        store(out.shifts, k, load(shifts, k))
