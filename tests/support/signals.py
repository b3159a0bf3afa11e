"""Templates, noise and scoring for detector tests."""

import numpy as np

from streamdet.dsp.resample import low_pass
from streamdet.kfda.noise import named_noise

NOISES = ["gaussian", "mixture", "class-a", "dense-class-a", "alpha-stable"]


def noise(rng, count, name="gaussian", is_complex=True):
    values = named_noise(name).sample(rng, count, is_complex)
    return values.astype(np.complex64 if is_complex else np.float32)


def ringing_impulses(rng, count):
    """Gaussian noise with impulses that a receiver's filter has spread over a few samples."""
    impulses = 100 * noise(rng, count) * (rng.random(count) < 0.005)
    return noise(rng, count) + np.convolve(impulses, low_pass(0.05, 0.3), "same")


def unit(values):
    return values / np.sqrt(np.mean(np.abs(values) ** 2))


def qpsk(rng, length):
    return np.exp(0.5j * np.pi * (rng.integers(0, 4, length) + 0.5))


def bpsk(rng, length):
    return rng.choice([-1.0, 1.0], length)


def oversampled(rng, length, factor=4):
    """QPSK with raised-cosine pulses, cut from a longer transmission."""
    impulses = np.zeros(length + 20 * factor, complex)
    impulses[::factor] = qpsk(rng, len(impulses[::factor]))
    shaped = np.convolve(impulses, low_pass(0.3 / factor, 0.7 / factor), "same")
    return unit(shaped[10 * factor :][:length])


def ofdm(rng, length):
    """Symbols of 52 carriers in 64, each with a prefix of 16."""
    carriers = np.r_[-26:0, 1:27]
    spectra = np.zeros((length // 80 + 1, 64), complex)
    spectra[:, carriers] = qpsk(rng, (len(spectra), 52))
    symbols = np.fft.ifft(spectra)
    return unit(np.hstack([symbols[:, -16:], symbols]).ravel()[:length])


def manchester(rng, length, chip=4):
    bits = rng.integers(0, 2, length // (2 * chip) + 1)
    return unit(np.repeat(np.c_[bits, 1 - bits].ravel(), chip)[:length].astype(float))


def add(stream, at, waveform, snr_db=0.0, phase=None):
    turn = 1 if phase is None else np.exp(1j * phase)
    stream[at : at + len(waveform)] += 10 ** (snr_db / 20) * turn * waveform


def tally(detections, truth, tolerance=1):
    """How many true positions were found, and how many detections are not the first of one."""
    samples = np.array([d.sample for d in detections])
    found = sum(bool((np.abs(samples - at) <= tolerance).any()) for at in truth)
    return found, len(samples) - found
