"""QPSK packets with root-raised-cosine pulses, and an ideal receiver for them."""

import numpy as np
from scipy.signal import oaconvolve

SYMBOLS, SPS = 128, 4


def pulse(sps=SPS, roll_off=0.35, reach=8):
    """A root-raised-cosine pulse of unit energy."""
    t = np.arange(-reach * sps, reach * sps + 1) / sps + 1e-9
    taps = np.sin(np.pi * t * (1 - roll_off)) + 4 * roll_off * t * np.cos(
        np.pi * t * (1 + roll_off)
    )
    taps /= np.pi * t * (1 - (4 * roll_off * t) ** 2)
    return taps / np.linalg.norm(taps)


def send(rng, count, es_n0_db=14.0, gap=512, spread_db=0.0):
    """The symbols of each packet, and the stream, for noise of unit power."""
    symbols = (rng.choice([-1, 1], (count, SYMBOLS, 2)) @ [1, 1j]) / np.sqrt(2)
    gains = 10 ** ((es_n0_db + rng.uniform(0, spread_db, (count, 1))) / 20)
    train = np.zeros((count, SYMBOLS * SPS + gap), complex)
    train[:, : SYMBOLS * SPS : SPS] = symbols * gains
    return symbols, oaconvolve(train.ravel(), pulse(), "same")


def survivors(stream, symbols):
    """The share of packets without an error, after the matched filter."""
    filtered = oaconvolve(stream, pulse(), "same").reshape(len(symbols), -1)
    received = filtered[:, : SYMBOLS * SPS : SPS]
    right = (received.real * symbols.real > 0) & (received.imag * symbols.imag > 0)
    return float(right.all(axis=1).mean())


def limiters(stream):
    """Blankers and clippers at many thresholds, over the whole stream's median or a local one."""
    sizes = np.abs(stream)
    local = np.repeat(np.median(sizes.reshape(-1, 64), axis=1), 64)
    for level in (np.median(sizes), local):
        for factor in (1.5, 2, 2.5, 3, 4, 6, 10, 20):
            yield "blanker", stream * (sizes < factor * level)
            yield "clipper", stream * np.minimum(1, factor * level / sizes)
