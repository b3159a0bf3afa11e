"""Fit a noise model to a capture, leaving out its DC, dropouts and bursts."""

import numpy as np

from streamdet.kfda.noise import Noise, mixture, noise_scale
from streamdet.stream import Array, InputError

MIN_SAMPLES = 2048
MAX_SAMPLES = 1 << 22
_DC_BLOCK = 1024
_LEVEL_BLOCK = 64
# A block whose median |r| is this far over that of the quieter blocks holds a burst.
_BURST_RATIOS = (2.0, 10.0)
_LARGEST = 1e4  # times the median
_BINS = 256
_COLOUR_RATIO = 3.0  # in amplitude


def quiet_samples(capture: Array, *, whiten: bool = True) -> Array:
    """The noise in the first ``MAX_SAMPLES`` of a one-channel capture, with its impulses.

    ``whiten`` also cuts tones and strong colour, as the detector does ahead of g.
    """
    centred = _centred(capture)
    flat = _flattened(centred)
    levels = np.median(np.abs(_blocks(flat, _LEVEL_BLOCK)), axis=1)
    quietest, quiet = np.quantile(levels, [0.05, 0.25])
    # Noise whose own level wanders shows that among its quiet blocks too, and gets more room.
    loud = levels > quiet * np.clip((quiet / quietest) ** 5, *_BURST_RATIOS)
    # A burst's ends fill too little of the neighbouring blocks to move their medians.
    keep = np.convolve(loud, np.ones(3), "same") == 0
    if keep.sum() * _LEVEL_BLOCK < MIN_SAMPLES:
        keep = ~loud
    return _blocks(flat if whiten else centred, _LEVEL_BLOCK)[keep].ravel()


def _centred(capture: Array) -> Array:
    """The capture without DC, non-finite samples and stretches of one value."""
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
    for part in (blocks.real, blocks.imag) if np.iscomplexobj(blocks) else (blocks,):
        part -= np.median(part, axis=1, keepdims=True)
        # Noise of a few quantiser steps has no density and a scale of zero, until it is dithered.
        if 0.02 < np.mean(part == 0) < 1:
            step = np.quantile(np.abs(part[part != 0]), 0.05)
            part += step * np.random.default_rng(0).uniform(-0.5, 0.5, part.shape)
        # A corrupt sample of 1e30 would drown the rest in any transform's rounding.
        limit = _LARGEST * np.median(np.abs(part))
        np.clip(part, -limit, limit, out=part)
    return blocks.ravel()


def _flattened(samples: Array) -> Array:
    """Cut down the bands that stand far over the rest. Nothing is boosted."""
    segments = _blocks(samples, _BINS)
    segments = segments[:: max(len(segments) // 1024, 1)]
    spectrum = np.median(np.abs(np.fft.fft(segments * np.hanning(_BINS))), axis=0)
    floor = np.quantile(spectrum, 0.75)
    if not spectrum.max() > _COLOUR_RATIO * floor > 0:
        return samples
    cut = np.maximum(spectrum / floor, 1)
    cuts = np.interp(np.fft.fftfreq(len(samples)), np.fft.fftfreq(_BINS), cut, period=1)
    flat = np.fft.ifft(np.fft.fft(samples) / cuts)
    return flat if np.iscomplexobj(samples) else flat.real


def fit_noise(samples: Array) -> Noise:
    """The likeliest weights for a fixed ladder of variances, by expectation-maximisation."""
    is_complex = np.iscomplexobj(samples)
    scale = noise_scale(samples)
    radii = np.abs(samples) / scale
    bins = (40 * np.log1p(radii)).astype(int)
    counts = np.bincount(bins)
    radii = np.sqrt(np.bincount(bins, radii**2)[counts > 0] / counts[counts > 0])
    counts = counts[counts > 0]
    variances = 2.0 ** np.arange(-2, 2 * np.log2(max(radii[-1], 2)), 0.5)
    likelihoods = Noise(np.ones_like(variances), variances).components(radii, is_complex)
    weights = np.ones_like(variances)
    for _ in range(1000):
        weights *= (counts / (likelihoods @ weights)) @ likelihoods / len(samples)
    used = weights > 1e-3 / len(samples)
    return mixture(weights[used], variances[used]).scaled(scale)


def _blocks(samples: Array, length: int) -> Array:
    return samples[: len(samples) // length * length].reshape(-1, length)
