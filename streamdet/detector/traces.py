"""The paper's statistic along a whole array, to check the streamed form against the method."""

import numpy as np

from streamdet.compiled.jit import kernel
from streamdet.compiled.vector import to_planes
from streamdet.detector.options import Options
from streamdet.detector.plan.plan import make_plan, make_waveforms
from streamdet.dsp.fir import Fir
from streamdet.dsp.shaping import look_up
from streamdet.kfda.model import Model
from streamdet.stream import Array, InputError


@kernel
def _look_up(x: Array, size: int, table: Array, low: float, spacing: float) -> None:
    look_up(x, size, table, low, spacing, x)


def statistic(model: Model, samples: Array) -> Array:
    """β'Kα for each window of real samples, by the detector's own table of g and its FFT."""
    if not model.paper:
        raise InputError("only the paper's preset has a statistic on the samples as they are")
    options = Options()
    table, low, spacing, scale = make_plan(
        model, make_waveforms([model], options), options, False, 1
    ).table
    planes, correlator = to_planes(samples), Fir(model.alpha)
    _look_up(planes, len(samples), table, low, spacing)
    out = np.concatenate([correlator.process(planes[0, : len(samples)]), correlator.flush()])
    windows = len(samples) - len(model.alpha) + 1
    return out.real[:windows] * scale + model.paper.null_mean * model.alpha.sum()
