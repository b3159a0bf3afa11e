"""What the detector's kernels read and write. Everything is allocated once, before the stream."""

from typing import NamedTuple

import numpy as np

from streamdet.compiled.vector import LANES, zeros
from streamdet.dsp.level import SCRATCH
from streamdet.stream import Array


class Plan(NamedTuple):
    """The settings, fixed for a stream."""

    size: int  # of a block, and of its FFT
    hop: int
    lead: int  # samples before a block's first position, for the whitener to settle
    check_size: int  # of the FFT that holds one template
    epoch: int  # blocks between fits of the whitener; 0 for no whitening
    channels: int
    complex_input: bool
    envelope: bool
    is_complex: bool  # of the samples that are correlated
    polarity: int  # +1, −1, or 0 for either
    searching: bool  # over several frequencies
    threshold: float
    least_evidence: float  # that one channel must have for the threshold; 0 among several
    min_match: float
    outlier: float  # a power, over the noise's, that Gaussian samples seldom have
    table_low: float
    table_spacing: float


ROW = np.dtype(
    [
        ("template", np.int64),
        ("length", np.int64),
        ("radius", np.int64),  # one peak is kept within this distance
        ("cell", np.int64),  # and one is examined within this one
        ("large", np.float64),  # how many samples carry the template's energy, as it was given
        ("omega", np.float64),  # the frequency hypothesis, radians per sample
        ("log_trials", np.float64),  # ln of the independent tests per position, over all rows
        ("slack", np.float64),  # how far the timing estimate may leave the peak
        # The rest follows the whitener.
        ("tuning", np.int64),  # the latest that the row has caught up with
        ("can_fit", np.bool_),  # whether the taps beyond alpha have too
        ("energy", np.float64),
        ("sum", np.complex128),
        ("centred_energy", np.float64),  # without its carrier
        ("freedom", np.float64),  # independent samples in a window
        ("given_freedom", np.float64),  # the same without the whitener
        ("output_freedom", np.float64),  # and in as long a stretch of the correlator's output
        ("residual_freedom", np.float64),  # and in what is left of a window after the fit
        ("strong", np.int64),  # a window with this many outliers may hold a strong burst
        ("dense", np.bool_),  # whether it is long and filled enough for scaled packets
        ("skew", np.float64),  # Σs³ / energy^1.5
        ("peakiness", np.float64),  # Σ|s|⁴ / energy²
    ],
    align=True,
)

ALPHA, TEMPLATE, SLOPE, CURVATURE = range(4)


class Bank(NamedTuple):
    """One row for each template at each frequency."""

    rows: Array  # of ROW
    given: Array  # [row, ALPHA ... CURVATURE] planes; the last two are derivatives by delay
    taps: Array  # the same, after the whitener
    responses: Array  # [row] planes: alpha's spectrum
    carriers: Array  # [row] planes: the line that a mean is fitted along, of unit energy or none
    centred: Array  # [row] planes: alpha without its part along that line
    slopes: Array  # [row] planes: the unit part of the slope that both lack
    tapers: Array  # [template]: the lag window that smooths its power spectrum
    weights: Array  # [row]: that spectrum, which weighs a residual's


class Shared(NamedTuple):
    """Tables that no kernel changes."""

    twiddles: Array
    curve: Array
    table: Array  # the paper's g; empty for every other design
    screens: Array  # [live channels]: the summed |correlation|² / variance worth examining


MEMORY = np.dtype(
    [
        ("whitening", np.bool_),
        ("tuning", np.int64),  # counts the changes of the whitener
        ("blocks", np.int64),  # since the stream began
        ("nonfinite", np.int64),
        ("noise", np.float64),
        ("best_promise", np.float64),
        ("best_score", np.float64),
    ],
    align=True,
)


VIEW = np.dtype(
    [
        ("mean", np.complex128),  # what it has lost before correlation
        ("level", np.float64),  # its mean power
        ("quietest", np.float64),  # that of its quietest stretch, or 0 if it is far under the mean
        ("boost", np.float64),  # the power of its noise over the mean, beside a strong burst
        ("even", np.bool_),  # whether its level can stand for that of each window
        ("scaled", np.bool_),  # whether it holds packets that are linear but made quiet
        ("whole", np.bool_),  # whether ``shaped`` holds all of it
        ("begin", np.int64),  # ``shaped`` and ``energy`` hold at least this range
        ("end", np.int64),
        ("moments", np.float64, 3),  # over the block; the first is 0 until they are needed
        # The rest is for the latest row.
        ("output_power", np.float64),  # the mean
        ("output_moments", np.float64, 3),
    ],
    align=True,
)

# One channel's share of a burst, in units of the channel's noise: ``unit`` converts to them.
FIT = np.dtype(
    [
        ("gain", np.complex128),
        ("mean", np.complex128),
        ("variance", np.float64),
        ("unit", np.float64),
    ],
    align=True,
)


class Work(NamedTuple):
    """One block on its way through. The first axis of most arrays is the channel."""

    memory: Array  # one MEMORY: all that passes from block to block, bar the whitener's clips
    whitening: Array  # the whitener's response
    row_whitening: Array  # and the same for a transform of ``check_size``
    raw: Array
    clean: Array  # rotated, freed of DC and whitened
    noise: Array  # power; 0 for a dead channel
    shaped: Array  # the view: after a nonlinearity
    views: Array  # of VIEW
    counts: Array  # cumulative outliers, by vector
    counts_left: Array  # the same for one channel, once its packets are scaled
    ceilings: Array  # the limiter's, as powers, by vector
    energy: Array  # cumulative, of the view
    spectrum: Array
    prospects: Array  # [row]: what the survey makes of it; over 1 is worth trying
    output: Array  # of the correlator, for one row
    screen: Array
    cells: Array  # [template, cell]: score, position and row of the best verified peak
    window: Array  # planes of one template's length
    weights: Array
    fits: Array  # of FIT
    scratch: Array


# The columns of a hit. Each channel's gain takes two, real and imaginary, from GAINS on.
SAMPLE, NUMBER, SCORE, MATCH, SNR, OMEGA, FRACTION, GAINS = range(8)


def make_work(plan: Plan, rows: Array) -> Work:
    """Room for one thread."""
    size, live = plan.size, 1 if plan.envelope else plan.channels
    raw, spectrum = zeros(plan.channels, 2, size), zeros(live, 2, size)
    return Work(
        memory=np.zeros(1, MEMORY),
        whitening=zeros(2, size),
        row_whitening=zeros(2, plan.check_size),
        raw=raw,
        clean=raw[:1] if live == 1 else zeros(live, 2, size),
        noise=np.zeros(live),
        shaped=zeros(live, 2, size),
        views=np.zeros(live, VIEW),
        counts=np.zeros((live, size // LANES + 1), np.int32),
        counts_left=np.zeros(size // LANES + 1, np.int32),
        ceilings=zeros(size // LANES),
        energy=zeros(live, size + LANES),
        spectrum=spectrum,
        prospects=np.full(len(rows), np.inf),
        # With one row the spectrum is used once, and sharing its memory spares the cache.
        output=spectrum if len(rows) == 1 else zeros(live, 2, size),
        screen=zeros(size),
        cells=np.zeros((rows["template"].max() + 1, size // rows["cell"].min() + 1, 3)),
        window=zeros(2, 2, plan.check_size),
        weights=zeros(live, plan.check_size),
        fits=np.zeros(live, FIT),
        scratch=zeros(SCRATCH),
    )
