"""The local model of signal plus background: a Gaussian autoregressive process.

With prediction-error filter a and error variance σ², the inverse Q of its covariance is banded:
``Q[n, n − k] = Σ_i a[i + k] · conj(a[i]) / σ²``. Interpolating sample n from all the others leaves
the *residual* ``(Q x)[n] / Q[n, n]``, whose variance is ``1 / Q[n, n]``.
"""

import math
from typing import Any

import numpy as np

from streamdet.compiled.jit import inline, step
from streamdet.compiled.vector import (
    LANES,
    conj,
    imag,
    join,
    load,
    power,
    real,
    splat,
    store,
    total,
)
from streamdet.dsp.planes import squared
from streamdet.repair.samples import sample_at, set_sample
from streamdet.repair.tuning import ALIKE, CELL, HIGH_ORDER, TAPER
from streamdet.repair.workspace import END, START, WINDOW
from streamdet.stream import Array


@step
def measure_cell(w: Any, cell: int, white: float) -> None:
    """Take the autocorrelation around a cell, with white noise of this power added."""
    x, windowed, lags = w.samples, w.windowed, w.cell_lags[cell]
    start = min(max(min(START + cell * CELL - TAPER, w.end - WINDOW), w.first), END - WINDOW)
    for n in range(0, WINDOW, LANES):
        store(windowed, n, load(x, start + n) * load(w.taper, n))
    store(lags, 0, splat(0j))
    for lag in range(0, w.order + 1, 2):
        even = odd = splat(0j)
        for n in range(0, WINDOW, LANES):
            earlier = conj(load(windowed, n))
            even += load(windowed, n + lag) * earlier
            odd += load(windowed, n + lag + 1) * earlier
        set_sample(lags, lag, total(even))
        set_sample(lags, lag + 1, total(odd))
    # Rounding to the quantiser's step adds noise of a sixth of its square.
    lags[0, 0] += white + max(w.least_level / 3, 1e-30)


@step
def fit_cell(w: Any, cell: int) -> float:
    """Make this cell's model the current one. Returns the variance of its residuals."""
    store(w.lags, 0, _pooled(w, cell) if w.order == HIGH_ORDER else load(w.cell_lags[cell], 0))
    error, a, order = _levinson_durbin(w), w.predictor, w.order
    gain = 0.0
    for i in range(order + 1):
        gain += squared(a[i])
    for tap in range(0, 2 * order + 1, LANES):
        store(w.stencil, tap, splat(0j))
    for k in range(order + 1):
        entry = 0j
        for i in range(order + 1 - k):
            entry += a[i + k] * a[i].conjugate()
        w.precision[k] = entry = entry * (1 / gain)
        set_sample(w.stencil, order - k, entry)
        set_sample(w.stencil, order + k, entry.conjugate())
    return error / gain


@inline
def _pooled(w: Any, cell: int) -> Any:
    """The mean autocorrelation of the cells that are like this one."""
    own, summed, count = load(w.cell_lags[cell], 0), splat(0j), 0
    for other in range(w.cell_count):
        lags = load(w.cell_lags[other], 0)
        scale = math.sqrt(np.float64(w.cell_lags[cell, 0, 0]) * w.cell_lags[other, 0, 0])
        if total(power((lags - own) * (1 / scale))) <= ALIKE * (w.order + 1):
            summed, count = summed + lags, count + 1
    return summed * (1 / count)


@inline
def _levinson_durbin(w: Any) -> float:
    """Fill in the prediction-error filter, and return the error's variance."""
    lags, a, order = w.lags, w.predictor, w.order
    error = lags[0, 0] * (1 + w.floor)
    a[0] = 1
    for m in range(1, order + 1):
        missed = 0j
        for i in range(m):
            missed += a[i] * sample_at(lags, m - i)
        reflection = missed * (-1 / error)
        for i in range(1, m // 2 + 1):
            low, high = a[i], a[m - i]
            a[i] = low + reflection * high.conjugate()
            a[m - i] = high + reflection * low.conjugate()
        a[m] = reflection
        error *= 1 - squared(reflection)
    return error


@inline
def residual_at(w: Any, n: int) -> complex:
    """The residual of one sample."""
    summed = splat(0j)
    for tap in range(0, 2 * w.order + 1, LANES):
        summed += load(w.samples, n - w.order + tap) * load(w.stencil, tap)
    return total(summed)


@inline
def residuals(w: Any, x: Array, n: int) -> Any:
    """The residuals of a vector of samples from these planes."""
    stencil, order = w.stencil, w.order
    even, odd = load(x, n), splat(0j)
    for k in range(1, order + 1):
        before, after = load(x, n - k), load(x, n + k)
        even += (before + after) * stencil[0, order - k]
        odd += (before - after) * stencil[1, order - k]
    return even + join(0.0 - imag(odd), real(odd))


@inline
def asymmetry_at(w: Any, n: int) -> complex:
    """The prediction of a sample from those before it, less that from those after it.

    An impulse in the sample does not affect this. A step in the signal does.
    """
    difference = 0j
    for k in range(1, w.order + 1):
        difference += w.predictor[k].conjugate() * sample_at(w.samples, n + k)
        difference -= w.predictor[k] * sample_at(w.samples, n - k)
    return difference
