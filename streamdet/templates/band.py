"""The band that a signal occupies, and its samples alone. Frequencies are in cycles per sample."""

from dataclasses import dataclass

import numpy as np
from scipy.fft import fft, fftfreq
from scipy.ndimage import median_filter, uniform_filter1d
from scipy.signal import hilbert, oaconvolve

from streamdet.dsp.resample import low_pass
from streamdet.stream import Array

BINS = 256
_OVERSAMPLING = 3
_IMPULSE = 4  # times the median magnitude of its neighbours
_TAIL = 0.005  # of the signal's power, left outside the band on each side


@dataclass(frozen=True)
class Narrowed:
    """A band moved to 0 Hz. Sample m stands for the source's sample m · ``step``."""

    samples: Array
    centre: float
    step: int
    per_independent: float  # samples for each independent sample of noise


def cleaned(samples: Array) -> Array:
    """Complex samples without NaN or impulses. A real stream keeps its positive frequencies."""
    samples = without_impulses(samples)
    # Scaled to a peak of 1, powers cannot overflow.
    samples = samples / (abs(samples).max() or 1)
    return samples if np.iscomplexobj(samples) else hilbert(samples)


def without_impulses(samples: Array) -> Array:
    """Each sample far above its neighbours is cut to their size. NaN and infinity become 0."""
    samples = np.where(np.isfinite(samples), samples, 0)
    size = abs(samples)
    near = median_filter(size, 9)
    is_impulse = (size > _IMPULSE * np.maximum(near, np.median(size))) & (near > 0)
    return samples * np.divide(near, size, out=np.ones_like(size), where=is_impulse)


def spectra(samples: Array) -> Array:
    """A row of powers for each stretch of ``BINS`` samples. The last is filled with zeros."""
    frames = np.pad(samples, (0, -len(samples) % BINS)).reshape(-1, BINS)
    return abs(fft(frames * np.hanning(BINS + 1)[:-1].astype(np.float32))) ** 2


def narrowed(samples: Array, excess: Array) -> Narrowed:
    """The band that holds ``excess``, the power over the noise in each bin of ``spectra``."""
    # The band may wrap around half the sample rate, so it is unrolled about its own middle.
    middle = round(np.angle(excess @ np.exp(2j * np.pi * fftfreq(BINS))) / (2 * np.pi) * BINS)
    candidates = []
    for first in (-BINS // 2, middle - BINS // 2):
        share = np.cumsum(np.roll(excess, -first))
        low, high = np.searchsorted(share, share[-1] * np.array([_TAIL, 1 - _TAIL]))
        candidates.append(((1.2 * (high - low) + 4) / BINS, (first + (low + high) / 2) / BINS))
    width, centre = min(candidates, key=lambda band: band[0])
    if not excess.any() or width > 0.65:
        return Narrowed(samples, 0.0, 1, 1.0)
    step = step_for(width)
    return Narrowed(selected(samples, centre, width, stop=0.75), centre, step, 1 / (width * step))


def step_for(width: float) -> int:
    """Samples of the source for each that ``selected`` keeps of so wide a band."""
    return max(1, int(1 / (_OVERSAMPLING * width)))


def selected(samples: Array, centre: float, width: float, stop: float = 0.7) -> Array:
    """A band, moved to 0 Hz and decimated. The filter stops ``stop`` widths from its centre."""
    taps = low_pass(width / 2, stop * width) if stop * width < 0.5 else np.ones(1)
    # Filtering around the centre and shifting afterwards needs a phasor only for each output.
    taps = taps * np.exp(2j * np.pi * centre * (np.arange(len(taps)) - len(taps) // 2))
    step, samples = step_for(width), np.where(np.isfinite(samples), samples, 0)
    kept = oaconvolve(samples, taps.astype(np.result_type(samples, np.complex64)), "same")[::step]
    return kept * np.exp(-2j * np.pi * centre * step * np.arange(len(kept)))


def smoothed(values: Array, window: float) -> Array:
    """A centred moving average over about this many samples."""
    return uniform_filter1d(values, 2 * int(window / 2) + 1, mode="nearest")


def runs(is_set: Array) -> Array:
    """A row for each stretch of True: its first index, and the one after its last."""
    return np.flatnonzero(np.diff(is_set, prepend=False, append=False)).reshape(-1, 2)


def rms_bandwidth(samples: Array) -> float:
    """The standard deviation of the spectrum, taken as Gaussian, from the correlation at lag 1."""
    near = abs(np.vdot(samples[:-1], samples[1:])) / np.vdot(samples, samples).real
    return float(np.sqrt(-2 * np.log(np.clip(near, 1e-3, 1 - 1e-9))) / (2 * np.pi))


def correlation(values: Array) -> Array:
    """The real autocorrelation of the varying part at each lag, normalised over the overlap."""
    varying = values - values.mean()
    products = np.fft.ifft(abs(np.fft.fft(varying, 2 * len(values))) ** 2)[: len(values)].real
    power = abs(varying) ** 2
    energies = np.cumsum(power)[::-1] * np.cumsum(power[::-1])[::-1]
    return products / np.sqrt(np.maximum(energies, 1e-300))
