"""Figures for docs/wide.md: a busy raster, and the memory of wide searches."""

import resource
import sys
import time

import numpy as np

import streamdet
from streamdet.dsp.resample import low_pass
from streamdet.kfda.noise import named_noise

RATE_HZ, RASTER_HZ, SYMBOL = 2.4e6, 25e3, 200  # samples a symbol: 12,000 baud


def raster(spread_db: float, slots: int = 8) -> None:
    """Twelve of 80 channels are busy at once in class A noise, the weakest with 25 dB of energy."""
    rng, pulse = np.random.default_rng(1), low_pass(0.3 / SYMBOL, 0.7 / SYMBOL)

    def packet(symbols: np.ndarray) -> np.ndarray:
        impulses = np.kron(symbols, np.eye(SYMBOL)[0] * SYMBOL)
        size = 2 * len(impulses)
        shaped = np.fft.ifft(np.fft.fft(impulses, size) * np.fft.fft(pulse, size))
        return shaped[len(pulse) // 2 :][: len(impulses)]

    sync, offsets = 1j ** rng.integers(4, size=64), RASTER_HZ * np.arange(-40, 40)
    template, truth = packet(sync), []
    stream = named_noise("class-a").sample(rng, 150_000 * (slots + 1), True).astype(np.complex64)
    for slot in range(1, slots + 1):
        for hz, db in zip(rng.permutation(offsets), np.linspace(0, spread_db, 12), strict=False):
            burst = packet(np.r_[sync, 1j ** rng.integers(4, size=128)])
            burst *= np.exp(2j * np.pi * hz / RATE_HZ * np.arange(len(burst)))
            at = 150_000 * slot + rng.integers(10_000)
            stream[at : at + len(burst)] += burst * (10 ** (2.5 + db / 10) / len(template)) ** 0.5
            truth.append((at, hz))
    detector = streamdet.Detector(streamdet.design(template), rate_hz=RATE_HZ, offset_hz=offsets)
    detector.prepare()
    began = time.process_time()
    hits = detector.process(stream) + detector.flush()
    speed = len(stream) / (time.process_time() - began) / 1e6
    found = sum(
        any(abs(hit.sample - at) < SYMBOL and abs(hit.offset_hz - hz) < 500 for hit in hits)
        for at, hz in truth
    )
    extra = len(hits) - found
    print(f"{spread_db:g} dB apart: {found} of {len(truth)}, {extra} extra, {speed:.1f} MS/s")


def codes(reach_hz: float) -> None:
    """The peak memory of this process, for 32 codes of 4,000 samples at 4 MS/s."""
    rng = np.random.default_rng(1)
    bank = list(np.repeat(rng.choice([-1.0, 1.0], (32, 1000)), 4, axis=1))
    stream = named_noise("gaussian").sample(rng, 100_000, True)
    streamdet.detect(stream, bank, rate_hz=4e6, max_offset_hz=reach_hz)
    print(f"±{reach_hz:g} Hz: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MiB")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit("usage: wide_figures.py raster SPREAD_DB... | codes MAX_OFFSET_HZ...")
    for value in sys.argv[2:]:
        {"raster": raster, "codes": codes}[sys.argv[1]](float(value))
