"""Figures for docs/wide.md: what a frequency search loses, and how well it estimates."""

import numpy as np
from scipy.optimize import brentq
from scipy.signal import resample_poly
from scipy.stats import ncx2

import streamdet
from streamdet.kfda.noise import named_noise

RATE_HZ, REACH_HZ, BURSTS, MARGIN = 1e6, 18e3, 1200, 256


def chirp(chips: int, shift: int = 0) -> np.ndarray:
    sweep = (np.arange(8 * chips) / 8 + shift) % chips / chips - 0.5
    return np.exp(2j * np.pi * np.cumsum(sweep) / 8)


def templates(rng: np.random.Generator) -> dict[str, np.ndarray]:
    down, index = np.tile(chirp(32).conj(), 3)[:576], np.arange(419)
    carriers = np.zeros(1024, complex)
    carriers[index - 209] = np.exp(-1j * np.pi * index * (index + 1) / 419)
    frequencies = np.repeat(rng.choice([-1, 1], 96), 32) * 2.3 / 32
    return {
        "LoRa preamble": np.r_[np.tile(chirp(32), 8), chirp(32, 8), chirp(32, 16), down],
        "one chirp": chirp(256),
        "Zadoff-Chu": np.fft.ifft(carriers),
        "FSK": np.exp(1j * np.pi * np.cumsum(frequencies)),
        "noise-like": resample_poly(named_noise("gaussian").sample(rng, 256, True), 2, 1),
        "noise-like, 16 samples a symbol": resample_poly(1j ** rng.integers(4, size=128), 16, 1),
    }


def delayed(values: np.ndarray, delay: float, derivative: int = 0) -> np.ndarray:
    """With a margin on each side."""
    padded = np.pad(values, MARGIN)
    turns = -2j * np.pi * np.fft.fftfreq(len(padded))
    return np.fft.ifft(np.fft.fft(padded) * turns**derivative * np.exp(turns * delay))


def run(detector: streamdet.Detector, template: np.ndarray, energy: float, count: int) -> tuple:
    """Bursts at any delay and offset. Returns the offsets, and the errors in both; NaN if lost."""
    rng, gap = np.random.default_rng(2), 10 * len(template)
    stream = named_noise("gaussian").sample(rng, gap * (count + 1), True).astype(np.complex64)
    times = gap * np.arange(0.5, count) + rng.uniform(0, len(template), count)
    offsets = rng.uniform(-REACH_HZ, REACH_HZ, count)
    for time, hz in zip(times, offsets, strict=True):
        burst = delayed(template, time % 1) * energy**0.5
        burst *= np.exp(2j * np.pi * (hz / RATE_HZ * np.arange(len(burst)) + rng.random()))
        stream[int(time) - MARGIN :][: len(burst)] += burst
    errors = np.full((count, 2), np.nan)
    detector.reset()
    for hit in detector.process(stream) + detector.flush():
        k = np.abs(times - hit.sample).argmin()
        errors[k] = hit.sample + hit.fraction - times[k], hit.offset_hz - offsets[k]
    return offsets, errors


def report(name: str, template: np.ndarray) -> None:
    template = template / np.linalg.norm(template)
    detector = streamdet.Detector(
        streamdet.design(template), rate_hz=RATE_HZ, max_offset_hz=REACH_HZ
    )
    detector.prepare()

    def needed(share: float) -> float:
        """The energy at which a matched filter that knows delay and offset finds this share."""
        return brentq(lambda e: ncx2.sf(2 * detector.plan.threshold, 2, 2 * e) - share, 1, 200)

    offsets, errors = run(detector, template, needed(0.9), BURSTS)
    quarters = (np.abs(offsets) * 4 / REACH_HZ).astype(int)
    shares = [np.isfinite(errors[quarters == k, 0]).mean() for k in range(4)]
    losses = [10 * np.log10(needed(0.9) / needed(share)) for share in shares]
    whole, slope = delayed(template, 0), delayed(template, 0, 1)
    terms = np.array([slope, 2j * np.pi * np.arange(len(whole)) / RATE_HZ * whole, 1j * whole])
    ratios = []
    for energy in (100, 1000):
        bounds = np.sqrt(np.diag(np.linalg.inv(2 * energy * (terms.conj() @ terms.T).real)))[:2]
        ratios += [np.sqrt(np.nanmean(run(detector, template, energy, 200)[1] ** 2, 0)) / bounds]
    timing, frequency = np.max(ratios, axis=0)
    print(
        f"| {name} | {np.mean(losses):.2f} | {max(losses):.2f} | {timing:.1f} | {frequency:.1f} |"
    )


if __name__ == "__main__":
    for each in templates(np.random.default_rng(1)).items():
        report(*each)
