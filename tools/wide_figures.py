"""Figures for docs/wide.md: a busy raster, and the memory of wide searches."""

import resource
import sys

import numpy as np
from scipy.signal import fftconvolve

import streamdet
from streamdet.dsp.resample import low_pass
from streamdet.kfda.noise import named_noise

RATE_HZ, RASTER_HZ, SYMBOL = 2.4e6, 25e3, 200  # samples a symbol: 12,000 baud
OFFSETS = RASTER_HZ * np.arange(-40, 40)
SLOT, BUSY = 150_000, 12


def packet(symbols: np.ndarray) -> np.ndarray:
    impulses = np.kron(symbols, np.eye(SYMBOL)[0] * SYMBOL)
    return fftconvolve(impulses, low_pass(0.3 / SYMBOL, 0.7 / SYMBOL), "same")


def band(energies_db: np.ndarray, slots: int) -> tuple[np.ndarray, np.ndarray, list]:
    """In each slot of class A noise, a packet of each energy on a channel of its own."""
    rng = np.random.default_rng(1)
    sync, truth = 1j ** rng.integers(4, size=64), []
    stream = named_noise("class-a").sample(rng, SLOT * (slots + 1), True).astype(np.complex64)
    template = packet(sync)
    for slot in range(1, slots + 1):
        for hz, db in zip(rng.permutation(OFFSETS), energies_db, strict=False):
            burst = packet(np.r_[sync, 1j ** rng.integers(4, size=128)])
            burst *= np.exp(2j * np.pi * hz / RATE_HZ * np.arange(len(burst)))
            at = SLOT * slot + rng.integers(10_000)
            stream[at : at + len(burst)] += burst * 10 ** (db / 20) / np.linalg.norm(template)
            truth.append((at, hz))
    return template, stream, truth


def scores(energies_db: np.ndarray, slots: int) -> tuple[np.ndarray, int]:
    """Each packet's score by slot, 0 if it is lost; and how many other detections there are."""
    template, stream, truth = band(energies_db, slots)
    hits = streamdet.detect(stream, template, rate_hz=RATE_HZ, offset_hz=OFFSETS)
    near = (
        [h.score for h in hits if abs(h.sample - at) < SYMBOL and abs(h.offset_hz - hz) < 500]
        for at, hz in truth
    )
    best = np.array([max(each, default=0) for each in near])
    return best.reshape(slots, -1), len(hits) - np.count_nonzero(best)


def raster(spread_db: float) -> None:
    """Twelve of 80 channels are busy at once. The weakest's loss is measured where it is faint."""
    above = np.linspace(0, spread_db, BUSY)
    found, extra = scores(25 + above, 25)
    among = np.median(scores(np.r_[19, 25 + above[1:]], 60)[0][:, 0])
    alone = [np.median(scores(np.r_[db, np.full(BUSY - 1, -99)], 60)[0][:, 0]) for db in (16, 19)]
    loss = 3 * np.log(alone[1] / among) / np.log(alone[1] / alone[0])
    print(f"| {spread_db:g} dB | {np.count_nonzero(found)} | {extra} | {loss:.1f} dB |")


def false_alarms(pfa: float) -> None:
    """Over all 80 channels, as a share of those asked for."""
    template, stream, _ = band(np.zeros(0), 100)
    hits = streamdet.detect(stream, template, rate_hz=RATE_HZ, offset_hz=OFFSETS, pfa=pfa)
    print(f"{len(hits)} false alarms: {len(hits) / len(stream) / pfa:.2f} of those asked")


def codes(reach_hz: float) -> None:
    """The peak memory of this process, for 32 codes of 4,000 samples at 4 MS/s."""
    rng = np.random.default_rng(1)
    bank = list(np.repeat(rng.choice([-1.0, 1.0], (32, 1000)), 4, axis=1))
    stream = named_noise("gaussian").sample(rng, 100_000, True)
    streamdet.detect(stream, bank, rate_hz=4e6, max_offset_hz=reach_hz)
    print(f"±{reach_hz:g} Hz: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MiB")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(
            "usage: wide_figures.py raster SPREAD_DB... | alarms PFA... | codes MAX_OFFSET_HZ..."
        )
    for value in sys.argv[2:]:
        {"raster": raster, "alarms": false_alarms, "codes": codes}[sys.argv[1]](float(value))
