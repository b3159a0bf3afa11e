"""Puts together the projector that the options ask for, once the stream's layout is known."""

import numpy as np

from streamdet.dsp.framing import MOST_CHANNELS
from streamdet.kfda.noise import gaussian
from streamdet.stream import Array, InputError
from streamdet.subspace.blind import blind_basis
from streamdet.subspace.options import MOST_TRAINING_VALUES, Options
from streamdet.subspace.projection import Projection
from streamdet.subspace.projector import FixedProjector, Projector
from streamdet.subspace.training import (
    LEAST_PER_DIMENSION,
    REFIT_FACTOR,
    Learner,
    Trainer,
    WatchfulTrainer,
)


def make_projector(options: Options, is_complex: bool, channels: int) -> FixedProjector:
    """A projector for this stream, with its kernels compiled."""
    dimension = _dimension(options, channels)
    dtype = np.complex64 if is_complex else np.float32
    rank = options.fixed_rank
    width = rank if rank and options.coordinates else dimension
    fixed = options.projection
    if options.noise_covariance is not None:
        fixed = Projection.from_covariance(options.basis, options.noise_covariance)
    given = fixed.matrix if fixed else options.basis
    if given is not None:
        _check_fits(given, is_complex, dimension)
    if rank and rank > dimension:
        parts = "samples of a frame" if options.frame else "channels"
        raise InputError(f"rank {rank} is above the {dimension} {parts}: give 1 to {dimension}")
    # A radio must not wait for the compiler, so a small fit runs every kernel now.
    trial = gaussian(np.random.default_rng(0), (2 * dimension + 32, dimension), is_complex)
    blind_basis(trial, 1, len(trial))
    if fixed:
        return FixedProjector(fixed, dtype, width, options.coordinates)
    _check_train(options.train, dimension)
    hop = min(4096 * -(-dimension // 8), options.train)
    learner = _learner(options, hop, is_complex, channels)
    return Projector(learner, hop, dimension, dtype, width, options.coordinates)


def _learner(options: Options, hop: int, is_complex: bool, channels: int) -> Learner:
    whole_hops = -(-options.train // hop) * hop
    if options.template is None:
        subspace = options.rank or options.basis
        if options.rank and not options.refit:
            return WatchfulTrainer(subspace, options.pursuit, options.train, whole_hops, hop)
        period = -(-(options.refit or REFIT_FACTOR * options.train) // hop) * hop
        return Trainer(subspace, options.pursuit, options.train, period, hop)
    from streamdet.subspace.steering import Steerer

    return Steerer(
        options.template,
        options.fixed_rank,
        whole_hops,
        (is_complex, channels),
        options.rate_hz,
        options.max_offset_hz,
    )


def _dimension(options: Options, channels: int) -> int:
    if options.frame and channels > 1:
        raise InputError(f"--frame cuts up one channel and the stream has {channels}: leave it out")
    if not options.frame and not 2 <= channels <= MOST_CHANNELS:
        raise InputError(
            f"BLUE needs vectors of 2 to {MOST_CHANNELS} channels and the stream has {channels}: "
            "give --channels C for an array, or --frame L to cut one channel into frames"
        )
    return options.frame or channels


def _check_fits(matrix: Array, is_complex: bool, dimension: int) -> None:
    if len(matrix) != dimension:
        raise InputError(
            f"the subspace is for vectors of {len(matrix)} and the stream's have {dimension}: "
            "check --channels or --frame, and give one row for each"
        )
    if np.iscomplexobj(matrix) and not is_complex:
        raise InputError("the subspace is complex and the stream is real: give a real one")


def _check_train(train: int, dimension: int) -> None:
    least, most = LEAST_PER_DIMENSION * dimension, MOST_TRAINING_VALUES // dimension
    if not least <= train <= most:
        raise InputError(
            f"cannot fit {dimension} dimensions from {train:,} vectors: "
            f"give --train {least:,} to {most:,}"
        )
