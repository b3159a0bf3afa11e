"""The memory in which one block of one channel is repaired."""

from typing import NamedTuple

import numpy as np

from streamdet.compiled.vector import LANES, zeros
from streamdet.repair.tuning import (
    BLOCK,
    CELL,
    HIGH_ORDER,
    ROUNDS,
    SHAPES,
    SPAN,
    TAPER,
    TRAIN_SPACING,
)
from streamdet.stream import Array

# Arrays with an entry per sample hold the block from START to END, between zeros for filters to
# read. Those with an entry per span or per vector are indexed by n // SPAN or n // LANES.
START = SPAN
END = START + BLOCK
WINDOW = CELL + 2 * TAPER
# A cell's impulses are solved for together with those this near to it.
OVERLAP = LANES
# The length of a ringing impulse's shape.
RING = 2 * LANES
# The variance of an impulse so loud that nothing is left of the sample under it.
LOST = np.float32(3e38)


class Workspace(NamedTuple):
    """Nothing in it carries over from one block to the next."""

    is_complex: bool
    rounds: int  # the most
    first: int  # the stream's samples are at [first, end)
    end: int
    cell_count: int  # how many cells reach that far
    sure: float  # which of SURE applies
    rail: float  # the least power of a clipped impulse; infinite if there is none
    least_level: float  # half the square of the quantiser's step
    order: int  # of the model
    floor: float  # white noise added to it, as a share of the power
    density: float  # of impulses; 0 until it is known
    strength: float  # their variance
    samples: Array  # planes: the block as received, and in the end as repaired
    variances: Array  # of the impulse in each sample: 0 for none, up to LOST
    received: Array  # complex: the value of a sample that has an impulse, before its repair
    targets: Array  # complex: the observation that stands for it in the linear estimate
    powers: Array  # of the samples
    errors: Array  # powers of prediction errors
    spikes: Array  # how far a sample stands out from both of its neighbours, as a power
    levels: Array  # per span: the sustained level of ``powers``
    error_levels: Array  # and of ``errors``
    spared: Array  # per vector: the power up to which a pulse here is signal
    found: Array  # indices of sure impulses
    peaks: Array  # indices of the peaks of short pulses
    pairs: Array  # for each distance between like peaks: the sum of their turns, and their number
    examples: Array  # planes for each ringing impulse that is learnt from
    shapes: Array  # planes for each principal component
    eigenvalues: Array
    events: Array  # where each subtracted impulse's shape begins
    amounts: Array  # of each shape in it
    gram: Array
    system: Array
    taper: Array
    windowed: Array  # planes
    cell_lags: Array  # planes for each cell: its own autocorrelation
    lags: Array  # planes: the pooled one
    predictor: Array  # the prediction-error filter
    precision: Array  # Q[n, n − k] / Q[n, n] for k from 0 to order, where Q = covariance⁻¹
    stencil: Array  # planes: all of that row of Q, from n − order to n + order
    sites: Array  # indices of one cell's impulses
    reach: Array  # for each site, the first site within ``order`` samples of it
    factor: Array  # L of L·D·Lᴴ, with entry (j, i) at [j, j − i]
    pivots: Array  # 1 / D
    inverse: Array  # the matrix's inverse, within the band and laid out as ``factor``
    moves: Array  # the right-hand side, and then the solution
    cells: Array  # per cell: the tallies of rounds.py


def workspace(is_complex: bool, rounds: int = ROUNDS) -> Workspace:
    """Allocate for a real or a complex stream."""
    length, sites = END + SPAN, CELL + 2 * OVERLAP
    events = BLOCK // 2 + 1  # no two peaks are neighbours
    taper = zeros(WINDOW)
    rise = np.sin(np.pi / 2 * (np.arange(TAPER) + 0.5) / TAPER)
    shape = np.concatenate([rise, np.ones(CELL), rise[::-1]])
    taper[:WINDOW] = shape / np.linalg.norm(shape)
    return Workspace(
        is_complex=is_complex,
        rounds=rounds,
        first=START,
        end=END,
        cell_count=BLOCK // CELL,
        sure=0.0,
        rail=0.0,
        least_level=0.0,
        order=HIGH_ORDER,
        floor=0.0,
        density=0.0,
        strength=0.0,
        samples=zeros(2, length),
        variances=zeros(length),
        received=np.zeros(length, np.complex64),
        targets=np.zeros(length, np.complex64),
        powers=zeros(length),
        errors=zeros(length),
        spikes=zeros(length),
        levels=zeros(length // SPAN),
        error_levels=zeros(length // SPAN),
        spared=zeros(length // LANES),
        found=np.zeros(BLOCK, np.int64),
        peaks=np.zeros(BLOCK, np.int64),
        pairs=np.zeros((TRAIN_SPACING + 1, 2), complex),
        examples=zeros(events, 2, RING),
        shapes=zeros(SHAPES, 2, RING + 2 * LANES),
        eigenvalues=np.zeros(SHAPES),
        events=np.zeros(events, np.int64),
        amounts=np.zeros((events, SHAPES), complex),
        gram=np.zeros((SHAPES, SHAPES), complex),
        system=np.zeros((SHAPES, SHAPES + 1), complex),
        taper=taper,
        windowed=zeros(2, WINDOW + LANES),
        cell_lags=zeros(BLOCK // CELL, 2, LANES),
        lags=zeros(2, LANES),
        predictor=np.zeros(HIGH_ORDER + 1, complex),
        precision=np.zeros(HIGH_ORDER + 1, complex),
        stencil=zeros(2, 2 * HIGH_ORDER + 1),
        sites=np.zeros(sites, np.int64),
        reach=np.zeros(sites, np.int64),
        factor=np.zeros((sites, HIGH_ORDER + 1), complex),
        pivots=np.zeros(sites),
        inverse=np.zeros((sites, HIGH_ORDER + 1), complex),
        moves=np.zeros(sites, complex),
        cells=np.zeros((BLOCK // CELL, 4)),
    )
