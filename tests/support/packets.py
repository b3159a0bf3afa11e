"""PSK packets as a radio link delivers them, and their corrected bursts."""

from dataclasses import dataclass

import numpy as np

import streamdet
from streamdet.evaluation.packets import SPS, SYMBOLS, pulse
from streamdet.kfda.noise import named_noise

RATE_HZ = 1e6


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
