"""PSK packets, an ideal receiver for them, and the limiters that the repair is compared with."""

from dataclasses import dataclass

import numpy as np
from scipy.signal import oaconvolve

import streamdet
from streamdet.kfda.noise import named_noise

SYMBOLS, SPS = 128, 4
RATE_HZ = 1e6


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


@dataclass
class Link:
    """PSK packets with a preamble of 64 symbols, each with its own timing, phase and carrier."""

    order: int = 4
    sps: float = SPS
    roll_off: float | None = 0.35  # None for rectangles
    payload: int = SYMBOLS

    def __post_init__(self):
        self.rng = np.random.default_rng(0)
        self.preamble = self.symbols(64)
        # The template starts at the first symbol's centre, or at the first rectangle's edge.
        self.template = self.waveform(self.preamble, np.arange(round(64 * self.sps)) / self.sps)

    def symbols(self, *shape):
        signs = self.rng.choice([-1, 1], (*shape, 2))
        return signs[..., 0] + 0j if self.order == 2 else signs @ [1, 1j] / np.sqrt(2)

    def waveform(self, symbols, times):
        """At these times, in symbols, with unit energy in each."""
        padded, nearest = np.pad(symbols, 1), np.floor(times + 1e-9).astype(int)
        if self.roll_off is None:
            return padded.take(nearest + 1, mode="clip") / np.sqrt(self.sps)
        fine = pulse(256, self.roll_off) * np.sqrt(256 / self.sps)
        return sum(
            padded.take(k + 1, mode="clip") * np.interp(times - k, np.linspace(-8, 8, 4097), fine)
            for k in nearest + np.arange(-7, 9)[:, None]
        )

    def send(self, count, es_n0_db, clock_error=0.0, offset_hz=(-5e3, 5e3), noise="gaussian"):
        """Each packet's symbols, and a stream in noise of unit power."""
        sent = np.hstack([np.tile(self.preamble, (count, 1)), self.symbols(count, self.payload)])
        n, slots = np.arange(round((sent.shape[1] + 400) * self.sps) + 2000), []
        for symbols in sent:
            times = (n - self.rng.uniform(1000, 1500)) / self.sps * (1 + clock_error)
            turns = self.rng.random() + n * self.rng.uniform(*offset_hz) / RATE_HZ
            slots.append(self.waveform(symbols, times) * np.exp(2j * np.pi * turns))
        stream = np.concatenate(slots) * 10 ** (es_n0_db / 20)
        return sent, stream + named_noise(noise).sample(self.rng, len(stream))

    def receive(self, stream, **options):
        """Corrected bursts, with one sample a symbol."""
        usual = {"rate_hz": RATE_HZ, "max_offset_hz": 5e3, "symbol_rate_hz": RATE_HZ / self.sps}
        usual |= {"corrected": True, "min_match": 0.5}
        return list(streamdet.bursts(stream, self.template, **usual | options))

    def bit_error_rate(self, bursts, sent):
        received = np.array([burst.samples[64 : sent.shape[1]] for burst in bursts])
        wrong = received.astype(complex).view(float) * sent[:, 64:].copy().view(float) < 0
        return wrong.sum() / (received.size * np.log2(self.order))
