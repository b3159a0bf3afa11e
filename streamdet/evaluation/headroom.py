"""How many samples a second a detector sustains on this machine."""

import time

import msgspec
import numpy as np

from streamdet.detector.detector import Detector
from streamdet.kfda.noise import named_noise
from streamdet.sources.blocks import blocks
from streamdet.stream import Array, InputError, Source, StreamInfo

# More than a processor's cache holds, so that samples come from memory as a stream's do.
_MOST_BYTES = 64 << 20


class Headroom(msgspec.Struct, frozen=True, kw_only=True):
    """``headroom`` is the sustained rate over the stream's. Under 1, samples would be lost."""

    sustained_hz: float
    rate_hz: float | None
    headroom: float | None
    samples: int
    detections: int


def simulated_noise(name: str, info: StreamInfo) -> Array:
    """Samples of a named noise, to stand for a stream."""
    count = _MOST_BYTES // 8 // info.channels
    shape = (count,) if info.channels == 1 else (count, info.channels)
    return named_noise(name).sample(np.random.default_rng(0), shape, info.is_complex)


def opening(source: Source) -> Array:
    """The first samples of a source; a short one is repeated, so that each pass has enough."""
    count = _MOST_BYTES // 8 // source.info.channels
    first = next(blocks(source, count), None)
    if first is None:
        raise InputError("the capture is empty: give one with samples, or none")
    repeats = count // len(first.samples)
    return np.tile(first.samples, (repeats, 1)[: first.samples.ndim])


def measure_headroom(detector: Detector, samples: Array, chunk: int, seconds: float) -> Headroom:
    """Feed a prepared detector the samples over and over, in chunks, for about so long."""
    fed = found = 0
    began_s = time.perf_counter()
    while not fed or time.perf_counter() - began_s < seconds:
        piece = samples[fed % len(samples) :][:chunk]
        found += len(detector.process(piece))
        fed += len(piece)
    found += len(detector.flush())
    sustained_hz = fed / (time.perf_counter() - began_s)
    rate_hz = detector.options.rate_hz
    return Headroom(
        sustained_hz=sustained_hz,
        rate_hz=rate_hz,
        headroom=sustained_hz / rate_hz if rate_hz else None,
        samples=fed,
        detections=found,
    )
