"""Whole packets, a sync word and a random payload, as imperfect transmitters send them."""

import numpy as np
from scipy.signal import oaconvolve, resample

from support import signals
from support.backgrounds import BACKGROUNDS

MODULATIONS = ["fsk 0.7", "fsk 1", "fsk 3", "gmsk", "bpsk", "qpsk", "on-off", "ofdm"]
_FINE = 8  # steps in a sample, so that a packet may begin between two


class Transmitter:
    """One modulation with one sync word: its symbols, or how many random ones.

    For OFDM a "symbol" is ``sps`` samples, which only scales the lengths.

    Unless ``is_perfect``, each packet has its own fraction of a sample of delay, a clock that slips
    up to a tenth of a symbol over the sync word, a carrier that turns up to a twentieth of a cycle
    there, a slight echo, and an amplitude that droops.
    """

    def __init__(self, rng, modulation, sync=64, sps=8, is_perfect=False):
        self.rng, self.modulation, self.sps, self.is_perfect = rng, modulation, sps, is_perfect
        self.sync = self.symbols(sync) if np.isscalar(sync) else sync
        bare = self._sample(self._modulate(self.sync), 0, 1)
        self.template, self._scale = signals.unit(bare), np.mean(np.abs(bare) ** 2) ** -0.5
        self.length, self.tolerance = len(self.template), max(sps // 2, 1)

    def symbols(self, count):
        if self.modulation == "ofdm":
            return signals.ofdm(self.rng, count * self.sps)
        return (signals.qpsk if self.modulation == "qpsk" else signals.bpsk)(self.rng, count)

    def packet(self, payload=300, has_sync=True):
        """Samples of about unit mean power, at a random phase."""
        return self.send(
            np.r_[self.sync if has_sync else [], self.symbols(payload) if payload else []]
        )

    def send(self, symbols):
        delay, slip, turn, echo, droop = self.rng.uniform(-1, 1, 5) * (not self.is_perfect)
        slip *= 0.1 * (1 if self.modulation == "ofdm" else self.sps) / self.length
        values = self._sample(self._modulate(symbols), 0.25 * delay, 1 + slip)
        values[1:] += 0.05j * echo * values[:-1]
        time = np.arange(len(values)) / self.length
        values *= self._scale * (1 + 0.1 * abs(droop) * np.exp(-time))
        return values * np.exp(2j * np.pi * (self.rng.random() + 0.05 * turn * time))

    def gain(self, energy_db):
        """That gives the sync word this energy over the noise's variance."""
        return np.sqrt(10 ** (np.asarray(energy_db) / 10) / self.length)

    def _modulate(self, symbols):
        """At ``_FINE`` steps a sample."""
        steps = _FINE * self.sps
        if self.modulation == "ofdm":
            return np.roll(resample(symbols, _FINE * len(symbols)), _FINE // 2)
        levels = np.repeat(symbols, steps)
        if self.modulation == "on-off":
            return levels + 1 + 0j
        if self.modulation in ("bpsk", "qpsk"):
            return levels + 0j
        index = 0.5 if self.modulation == "gmsk" else float(self.modulation.split()[1])
        if self.modulation == "gmsk":
            bell = np.exp(-0.5 * np.linspace(-4, 4, 2 * steps + 1) ** 2)  # BT 0.5
            levels = oaconvolve(levels, bell / bell.sum(), "same")
        return np.exp(1j * np.pi * index * np.cumsum(levels) / steps)

    @staticmethod
    def _sample(fine, delay, speed):
        places = (np.arange(int(len(fine) / _FINE / speed)) * speed + 0.5 - delay) * _FINE
        return np.interp(places, np.arange(len(fine)), fine)


def on_air(rng, packets, gap, background="gaussian", is_complex=True):
    """Noise with these packets in it, ``gap`` to twice that apart; and where each begins."""
    lengths = np.array([len(packet) for packet in packets])
    ends = np.cumsum(lengths + rng.integers(gap, 2 * gap, len(packets)))
    stream = BACKGROUNDS[background](rng, ends[-1] + gap, is_complex=is_complex)
    for end, packet in zip(ends, packets, strict=True):
        stream[end - len(packet) : end] += packet if is_complex else packet.real
    return stream, ends - lengths
