"""Fit a noise model to a capture, leaving out its DC, dropouts and bursts."""

import numpy as np

from streamdet.kfda.noise import Noise, mixture, noise_scale
from streamdet.stream import Array, InputError

MIN_SAMPLES = 2048
MAX_SAMPLES = 1 << 22
_DC_BLOCK = 1024
_LEVEL_BLOCK = 64
# A block whose median |r| is this far over that of the quieter blocks holds a burst.
_BURST_RATIO = 2.0


def quiet_samples(capture: Array) -> Array:
    """The noise in the first ``MAX_SAMPLES`` of a one-channel capture, with its impulses."""
    capture = np.asarray(capture)
    if capture.ndim != 1 or capture.dtype.kind not in "iufc":
        raise InputError("the noise capture must be one channel of real or complex samples")
    capture = capture[:MAX_SAMPLES].astype(complex if np.iscomplexobj(capture) else float)
    short = _blocks(capture[np.isfinite(capture)], _LEVEL_BLOCK)
    blocks = _blocks(short[(short != short[:, :1]).any(axis=1)].ravel(), _DC_BLOCK)
    if blocks.size < MIN_SAMPLES:
        raise InputError(
            f"the noise capture has under {MIN_SAMPLES} finite, varying samples: record more noise"
        )
    blocks -= np.median(blocks.real, axis=1, keepdims=True)
    if np.iscomplexobj(blocks):
        blocks -= 1j * np.median(blocks.imag, axis=1, keepdims=True)
    short = _blocks(blocks.ravel(), _LEVEL_BLOCK)
    levels = np.median(np.abs(short), axis=1)
    if np.quantile(levels, 0.25) == 0:
        raise InputError("the noise is smaller than one quantiser step: record it with more gain")
    loud = levels > _BURST_RATIO * np.quantile(levels, 0.25)
    # A burst's ends fill too little of the neighbouring blocks to move their medians.
    keep = np.convolve(loud, np.ones(3), "same") == 0
    return short[keep if keep.sum() * _LEVEL_BLOCK >= MIN_SAMPLES else ~loud].ravel()


def fit_noise(samples: Array) -> Noise:
    """The likeliest weights for a fixed ladder of variances, by expectation-maximisation."""
    is_complex = np.iscomplexobj(samples)
    scale = noise_scale(samples) or float(np.median(np.abs(samples)))
    radii = np.minimum(np.abs(samples) / scale, 1e6)
    bins = (40 * np.log1p(radii)).astype(int)
    counts = np.bincount(bins)
    radii = np.sqrt(np.bincount(bins, radii**2)[counts > 0] / counts[counts > 0])
    counts = counts[counts > 0]
    variances = 2.0 ** np.arange(-3, 2 * np.log2(max(radii[-1], 2)), 0.5)
    likelihoods = Noise(np.ones_like(variances), variances).components(radii, is_complex)
    weights = np.ones_like(variances)
    for _ in range(1000):
        weights *= (counts / (likelihoods @ weights)) @ likelihoods / len(samples)
    used = weights > 1e-3 / len(samples)
    return mixture(weights[used], variances[used]).scaled(scale)


def _blocks(samples: Array, length: int) -> Array:
    return samples[: len(samples) // length * length].reshape(-1, length)
