"""What one thread's shared screen reads and changes."""

import numpy as np

from streamdet.compiled.address import Record
from streamdet.compiled.vector import LANES, zeros
from streamdet.detector.clocks.tables import MOST_FINE, MOST_PIECES
from streamdet.detector.stages.correlate import Correlated
from streamdet.detector.stages.settings import Settings
from streamdet.detector.stages.shape import Shaped
from streamdet.dsp import fft
from streamdet.stream import Array

RUN = 4 * LANES  # outputs whose bounds are added up together
# Its sample, the output of the highest peak near it, and its own frequency and height.
CANDIDATE = np.dtype(
    [("at", np.int64), ("top", np.int64), ("shift", np.float32), ("height", np.float32)]
)
# The sample at which a peak lies, its best clock rate, and the ends of those that are judged.
PEAK = np.dtype([("at", np.float64), *((n, np.int64) for n in ("clock", "slowest", "fastest"))])


class Room(Record):
    """Its first arrays are those of other stages.

    It has their names for them, and so stands in for their records where it calls their steps.
    """

    spectrum: Array
    channels: Array
    stretches: Array
    history: Array
    boosts: Array
    boost: float
    places: Array
    twiddles: Array
    bins: Array
    outputs: Array  # [kind]: planes, and their powers as a third row
    flat: Array  # the same memory
    offsets: Array  # [clock, piece]: where its outputs begin in that
    bounds: Array  # [clock]
    tops: Array  # by vector: the highest bound at any clock rate
    means: Array  # and the sum of the middle rate's
    floors: Array  # and the least height of a candidate among the clutter there
    fine: Array  # the latest |T|² at each fine frequency
    sums: Array  # the best height of one coarse frequency at each output
    picks: Array  # its clock rate
    tunings: Array  # and its fine frequency
    heights: Array  # the peaks of all coarse frequencies
    shifts: Array
    peaks: Array  # of PEAK
    by_rate: Array  # [output, clock]: its heights
    candidates: Array  # [search] of CANDIDATE
    counts: Array  # [search]: how many
    owned: Array  # the block's first position, and its last
    near_miss: Array  # one number


def make_room(s: Settings, shaped: Shaped, correlated: Correlated) -> Room:
    """It is empty if the plan has no such screen."""
    t = s.clocks
    most = {name: int(t.groups[name].max(initial=0)) for name in ("points", "kinds", "clocks")}
    points, size = most["points"], s.size * bool(len(t.groups))
    # A fast clock's last positions reach beyond a slow one's last piece.
    outputs = zeros(most["kinds"], 3, points + points // 2 + RUN)
    return Room(
        *(shaped.spectrum, shaped.channels, shaped.stretches, correlated.history),
        boosts=correlated.boosts,
        boost=1.0,
        places=fft.bin_places(size) if size else np.zeros(0, np.int32),
        twiddles=s.twiddles,
        bins=zeros(2, points),
        outputs=outputs,
        flat=outputs.reshape(-1),
        offsets=np.zeros((most["clocks"], MOST_PIECES), np.int64),
        bounds=zeros(most["clocks"], points),
        tops=zeros(points // LANES),
        means=zeros(points // LANES + 1),
        floors=zeros(points // LANES),
        fine=zeros(MOST_FINE),
        sums=zeros(points),
        picks=np.zeros(points, np.int32),
        tunings=np.zeros(points, np.int32),
        heights=zeros(points),
        shifts=zeros(points),
        peaks=np.zeros(points, PEAK),
        by_rate=np.zeros((points, most["clocks"]), np.float32),
        candidates=np.zeros(
            (len(t.terms), 2 * size // int(t.groups["cell"].min(initial=s.size)) + 4), CANDIDATE
        ),
        counts=np.zeros(len(t.terms), np.int64),
        owned=np.zeros(2, np.int64),
        near_miss=np.zeros(1),
    )
