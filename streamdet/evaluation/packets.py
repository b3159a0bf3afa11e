"""QPSK packets, an ideal receiver for them, and the limiters that the repair is compared with."""

from collections.abc import Iterator

import numpy as np
from scipy.signal import oaconvolve

from streamdet.stream import Array

SYMBOLS, SPS = 128, 4


def pulse(sps: int = SPS, roll_off: float = 0.35, reach: int = 8) -> Array:
    """A root-raised-cosine pulse of unit energy, over ``reach`` symbols on either side."""
    t = np.arange(-reach * sps, reach * sps + 1) / sps + 1e-9
    skirt = 4 * roll_off * t
    taps = np.sin(np.pi * t * (1 - roll_off)) + skirt * np.cos(np.pi * t * (1 + roll_off))
    taps /= t * (1 - skirt**2)
    return taps / np.linalg.norm(taps)


def send(
    rng: np.random.Generator,
    count: int,
    es_n0_db: float = 14.0,
    gap: int = 512,
    spread_db: float = 0.0,
) -> tuple[Array, Array]:
    """The symbols of each packet, and the stream, for noise of unit power.

    ``gap`` samples follow each packet. Each is stronger by a random part of ``spread_db``.
    """
    symbols = (rng.choice([-1, 1], (count, SYMBOLS, 2)) @ [1, 1j]) / np.sqrt(2)
    gains = 10 ** ((es_n0_db + rng.uniform(0, spread_db, (count, 1))) / 20)
    train = np.zeros((count, SYMBOLS * SPS + gap), complex)
    train[:, : SYMBOLS * SPS : SPS] = symbols * gains
    return symbols, oaconvolve(train.ravel(), pulse(), "same")


def survivors(stream: Array, symbols: Array) -> float:
    """The share of packets without an error, after the matched filter."""
    filtered = oaconvolve(stream, pulse(), "same").reshape(len(symbols), -1)
    received = filtered[:, : SYMBOLS * SPS : SPS]
    right = (received.real * symbols.real > 0) & (received.imag * symbols.imag > 0)
    return float(right.all(axis=1).mean())


def limiters(stream: Array) -> Iterator[tuple[str, Array]]:
    """Blankers and clippers at many thresholds, over the whole stream's median or a local one."""
    sizes = np.abs(stream) + 1e-30
    spans = np.pad(sizes, (0, -len(sizes) % 64), "edge").reshape(-1, 64)
    local = np.repeat(np.median(spans, axis=1), 64)[: len(sizes)]
    for level in (np.median(sizes), local):
        for factor in (1.5, 2, 2.5, 3, 4, 6, 10, 20):
            yield "blanker", stream * (sizes < factor * level)
            yield "clipper", stream * np.minimum(1, factor * level / sizes)


def best_limited(stream: Array, symbols: Array) -> dict[str, float]:
    """The ``survivors`` behind the best blanker, and the best clipper, for these very samples."""
    best = {"blanker": 0.0, "clipper": 0.0}
    for kind, limited in limiters(stream):
        best[kind] = max(best[kind], survivors(limited, symbols))
    return best
