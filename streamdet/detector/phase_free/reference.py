"""The front and the estimates in float64 NumPy: their specification. Templates go through it."""

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streamdet.compiled.jit import portable
from streamdet.detector import hits, tuning
from streamdet.detector.phase_free.keying import Front
from streamdet.dsp.resample import decimate
from streamdet.stream import Array

PRODUCT, TURN, POWER = range(3)  # the front's outputs: lag as in ``Front``, lag 1 and lag 0
ESTIMATES = 3  # columns after a hit's own: radians per sample, and the signal and noise powers
QUIET_PARTS = 8

PATTERN = np.dtype(
    [
        ("outputs", np.int64),  # its length, after the front
        ("least_match", np.float64),  # of a hit
        ("gain", np.float64),  # the signal's power over its mean product with the weights
        ("mean", np.complex128),  # of the template's outputs
        ("turn", np.complex128),  # what the estimate of the carrier finds in the template itself
    ],
    align=True,
)


def without_impulses(front: Front, x: Array) -> Array:
    """Zero each sample that too few of its neighbours come near in power."""
    powers = np.abs(x) ** 2
    around = sliding_window_view(np.pad(powers, front.neighbours), 2 * front.neighbours + 1)
    peers = (around * tuning.PEER >= powers[:, None]).sum(axis=1) - 1
    return x * (peers >= tuning.PEERS * front.neighbours)


def products(front: Front, x: Array, centre: float = 0.0) -> Array:
    """The three averaged products, as rows, for each whole step of the samples."""
    count, taps = len(x) // front.step * front.averaged, front.taps(centre)
    x = np.pad(x, (0, (front.lag + 1) * front.decimation))
    z = decimate(x, taps, front.decimation)
    each = np.array([z[lag : lag + count] * z[:count].conj() for lag in (front.lag, 1, 0)])
    return each.reshape(3, -1, front.averaged).mean(axis=2)


def as_amplitude(product: Array) -> Array:
    """With the root of its magnitude, which brings it back to the stream's units."""
    return product / np.sqrt(np.abs(product) + 1e-36)


def outputs(front: Front, rows: Array) -> Array:
    """What is searched: the product for FSK, and the envelope for on-off keying."""
    return as_amplitude(rows[PRODUCT]) if front.lag else np.sqrt(rows[POWER].real)


@portable
def nearest(phase: float, lag: int, guess: float) -> float:
    """The frequency nearest a guess that gives a product with this lag this phase."""
    return guess + ((phase - guess * lag + math.pi) % math.tau - math.pi) / lag


@portable
def noise_left(power: float, signal: float, quietest: float) -> float:
    """What the signal leaves of a window's power, or that of the quietest stretch before it."""
    return min(max(power - signal, 0.01 * signal), quietest)


def estimates(sought: Any, rows: Array, hit: Array) -> tuple[float, float, float] | None:
    """The columns that follow a hit's own; None if it matches poorly or is the inverse."""
    front, index, at = sought.front, int(hit[hits.SEARCH]), max(int(hit[hits.SAMPLE]), 0)
    pattern = sought.patterns[index]
    window = rows[:, at : at + pattern["outputs"]]
    weights = np.array([1, 1j]) @ sought.weights[index, :, : window.shape[1]]
    product = np.vdot(weights, window[PRODUCT]) / len(weights)
    # Inverted bits give the same product on another carrier, but with the opposite mean.
    mean = as_amplitude(window[PRODUCT]).mean()
    is_inverse = front.lag and (mean * np.conj(product * pattern["mean"])).real < 0
    if is_inverse or hit[hits.MATCH] <= pattern["least_match"]:
        return None
    turn = window[TURN].sum() if front.lag else window[TURN] @ weights
    omega = nearest(np.angle(turn / pattern["turn"]), front.decimation, sought.centre)
    if front.lag:
        omega = nearest(np.angle(product), front.lag * front.decimation, omega)
    signal, part = abs(product) * pattern["gain"], min(at, sought.looked_back) // QUIET_PARTS
    before = rows[POWER, at - QUIET_PARTS * part : at].real.reshape(QUIET_PARTS, part)
    quietest = before.mean(axis=1).min() if part else math.inf
    return omega, signal, noise_left(window[POWER].real.mean(), signal, quietest)
