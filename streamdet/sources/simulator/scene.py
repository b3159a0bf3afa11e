"""What is simulated. Levels are in dB over the Gaussian background, whose power is 1."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from streamdet.stream import Array, InputError

MAX_LEVEL_DB = 200
_LIMITS = {
    "seed": (0, 2**63),
    "samples": (1, 2**62),
    "rate_hz": (1e-3, 1e12),
    "channels": (1, 64),
    "period": (0, 2**53),
    "payload": (0, 1_000_000),
    "raster_hz": (1e-3, 1e12),
    "impulse_bandwidth": (0.01, 1),
    "jammer_duty": (0, 1),
    "jammer_period": (1, 2**53),
    "jammer_deg_per_s": (-1e9, 1e9),
    "spacing": (0, 1000),
    "dc": (-1e10, 1e10),
    "compress": (1e-10, 1e10),
    "clip": (1e-10, 1e10),
}


@dataclass(frozen=True, kw_only=True)
class Scene:
    """The settings of a simulation. docs/simulator.md describes each."""

    seed: int = 0
    samples: int = 1_000_000
    rate_hz: float = 1e6
    real: bool = False

    snr_db: float = 0.0  # the burst's mean power per sample and antenna
    snr_max_db: float | None = None  # if given, each burst draws its level up to this
    period: int = 20_000  # one burst, at a random place, in every so many samples; 0 for none
    payload: int = 0  # random samples that follow each burst
    offset_hz: float = 0.0
    raster_hz: float | None = None  # if given, each burst takes a random channel at this spacing

    noise: str = "gaussian"
    impulse_bandwidth: float = 1.0  # as a share of the sample rate
    tone_db: float | None = None
    tone_hz: float | None = None  # the default is 0.11 of the sample rate

    channels: int = 1  # antennas, evenly spaced on a line
    spacing: float = 0.5  # in wavelengths
    angle_deg: float = 10.0  # of the bursts, from broadside
    jammer: Literal["none", "gaussian", "tone", "moving", "pulsed"] = "none"
    jammer_db: float = 30.0
    jammer_deg: tuple[float, ...] = (40.0,)  # one jammer from each direction
    jammer_deg_per_s: float = 10.0  # of a moving jammer
    jammer_period: int = 50_000  # of a pulsed jammer
    jammer_duty: float = 0.3

    compress: float | None = None  # the amplitude at which the receiver's amplifier saturates
    dc: float = 0.0
    clip: float | None = None  # the converter's limit on I and on Q
    gain_db: float = 0.0  # applied last

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            limit = MAX_LEVEL_DB if name.endswith("_db") else 1e12
            low, high = _LIMITS.get(name, (-limit, limit))
            if isinstance(value, int | float) and not low <= value <= high:
                raise InputError(f"the simulator's {name} is {value}: give {low:g} to {high:g}")
        if self.snr_max_db is not None and self.snr_max_db < self.snr_db:
            raise InputError("the simulator's snr_max_db is under its snr_db: swap them")
        if self.real and (self.offset_hz or self.raster_hz):
            raise InputError("a real stream has no carrier: leave offset_hz and raster_hz out")


def qpsk_template(length: int = 128, *, real: bool = False) -> Array:
    """The simulator's own waveform, the same for every seed: QPSK, or ±1 for a real stream."""
    # NumPy guarantees a bit generator's raw output across releases, but not its distributions.
    quadrants = np.random.PCG64(2005).random_raw(length) >> 62
    if real:
        return np.where(quadrants < 2, 1, -1).astype(np.float32)
    return np.exp(0.5j * np.pi * (quadrants + 0.5)).astype(np.complex64)
