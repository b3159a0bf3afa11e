"""Packets as a cheap sensor sends them: a sync word and a payload, at its own clock and carrier."""

import numpy as np

SYNC = np.unpackbits(np.frombuffer(bytes.fromhex("aaaaaaaa2dd4"), np.uint8)).astype(int)


def keyed(bits, sps, index=None):
    """On-off keying, or FSK with this modulation index."""
    level = np.asarray(bits)[(np.arange(int(len(bits) * sps)) / sps).astype(int)]
    if index is None:
        return level + 0j
    return np.exp(1j * np.pi * index * np.cumsum(2 * level - 1) / sps)


def packet(rng, sps, index=None, clock_error=0.0, cycles=0.0, wander=0.0, sync=SYNC):
    """The carrier is at ``cycles`` a sample, and its phase walks by ``wander`` radians a symbol."""
    burst = keyed(np.r_[sync, rng.integers(0, 2, 100)], sps / (1 + clock_error), index)
    steps = 2 * np.pi * cycles + wander * rng.normal(size=len(burst)) / sps**0.5
    return burst * np.exp(1j * (np.cumsum(steps) + rng.uniform(0, 2 * np.pi)))


def on_air(rng, packets, snr_db):
    """The packets in unit Gaussian noise, with pauses between them; and where each starts."""
    slot = 5 * max(map(len, packets))
    stream = rng.normal(size=(slot * (len(packets) + 1), 2)) @ [0.5**0.5, 0.5**0.5 * 1j]
    starts = slot * np.arange(1, len(packets) + 1) - rng.integers(0, slot // 4, len(packets))
    for start, burst in zip(starts, packets, strict=True):
        stream[start : start + len(burst)] += burst * 10 ** (snr_db / 20)
    return stream.astype(np.complex64), starts
