"""The detector's raw statistic along a whole array, to check it against the method."""

import math

import numpy as np

from streamdet.detector.detector import Detector
from streamdet.dsp.framing import layout_of
from streamdet.kfda.model import Model
from streamdet.stream import Array


def statistic(model: Model, samples: Array) -> Array:
    """``Σ conj(α_k) g(r[n + k])`` for each window, as the detector computes it before normalising.

    For the paper's preset this is β'Kα. Otherwise g acts on the cleaned samples, in units of the
    noise level.
    """
    is_complex, channels = layout_of(samples)
    detector = Detector(model)
    detector.prepare(is_complex, channels)
    trace = np.zeros(max(len(samples) - len(model.alpha) + 1, 0), np.complex64)
    scale = detector.record_statistic(trace).table_scale * math.sqrt(np.mean(abs(model.alpha) ** 2))
    detector.process(samples)
    detector.flush()
    offset = model.paper.null_mean * model.alpha.sum() if model.paper else 0.0
    return (trace if is_complex else trace.real) * scale + offset
