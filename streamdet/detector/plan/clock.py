"""The clock rates at which a template is sought, for a transmitter that runs fast or slow."""

import math

import numpy as np

from streamdet.detector import tuning
from streamdet.dsp.resample import resample
from streamdet.stream import Array

MOST_CLOCKS = 129  # for one template
_OVERSAMPLING = 4


def clock_errors(template: Array, most: float) -> Array:
    """Evenly spaced fractions that cover ± ``most``, with 0 among them."""
    if not most:
        return np.zeros(1)
    # Straight lines between the samples themselves would blunt the edges, and hide some loss.
    template = resample(template, _OVERSAMPLING)
    if _loss_db(template, most) <= tuning.CLOCK_LOSS_DB:
        return np.zeros(1)
    # The loss is small at any error that moves the ends by a hundredth of a sample.
    low = high = 0.01 / len(template)
    while _loss_db(template, high) < tuning.CLOCK_LOSS_DB:
        low, high = high, min(2 * high, most)
    from scipy.optimize import brentq  # slow to import, and most runs do not need it

    covered = brentq(lambda e: _loss_db(template, e) - tuning.CLOCK_LOSS_DB, low, high, rtol=1e-3)
    side = math.ceil((most / covered - 1) / 2)
    return np.arange(-side, side + 1) * (2 * most / (2 * side + 1))


def loss_between(template: Array, error: float) -> float:
    """−ln of the match between two clock rates that differ by so much."""
    return _loss_db(resample(template, _OVERSAMPLING), error) * math.log(10) / 20


def _loss_db(template: Array, error: float) -> float:
    """Of the correlation with the same waveform at another clock rate, their centres aligned."""
    index, powers = np.arange(len(template)), np.abs(template) ** 2
    centre = np.average(index, weights=powers)
    fast, slow = (
        np.interp(centre + (index - centre) * (1 + sign * error / 2), index, template)
        for sign in (1, -1)
    )
    match = abs(np.vdot(fast, slow)) / (np.linalg.norm(fast) * np.linalg.norm(slow))
    return -20 * math.log10(match + 1e-30)
