"""Symbols to samples. A waveform spans exactly its symbols, at any number of samples for each."""

import math
from typing import Literal, TypeAlias

import numpy as np

from streamdet.stream import Array, InputError

Modulation: TypeAlias = Literal["bpsk", "qpsk", "8psk", "ook", "fsk", "gfsk", "msk", "gmsk"]
Pulse: TypeAlias = Literal["rect", "rrc", "rc", "gaussian"]

_SPAN = 8  # symbols either side that a pulse reaches


def map_bits(bits: Array, modulation: Modulation) -> Array:
    """One symbol per group of bits: 1 is +1 (or on, or the higher tone), and PSK is Gray coded."""
    group = {"qpsk": 2, "8psk": 3}.get(modulation, 1)
    if len(bits) % group:
        raise InputError(f"{modulation} takes {group} bits a symbol, but there are {len(bits)}")
    if modulation == "qpsk":
        return ((2 * bits[::2] - 1) + 1j * (2 * bits[1::2] - 1)) / math.sqrt(2)
    if modulation == "8psk":
        binary = np.bitwise_xor.accumulate(bits.reshape(-1, 3), axis=1)
        return np.exp(0.25j * np.pi * (binary @ [4, 2, 1]))
    return bits.astype(float) if modulation == "ook" else 2.0 * bits - 1


def shape(symbols: Array, sps: float, pulse: Pulse, *, rolloff: float, bt: float) -> Array:
    """The sum of one pulse per symbol, each centred in its symbol's interval."""
    time = (np.arange(round(len(symbols) * sps)) + 0.5) / sps  # in symbols
    current = np.minimum(time.astype(int), len(symbols) - 1)
    if pulse == "rect":
        return symbols[current]
    padded = np.pad(symbols, _SPAN)
    waveform = np.zeros(len(time), symbols.dtype)
    for lag in range(-_SPAN, _SPAN + 1):
        weight = _pulse(time - (current + lag + 0.5), pulse, rolloff, bt)
        waveform += padded[current + lag + _SPAN] * weight
    return waveform


def frequency_modulate(levels: Array, deviation: float) -> Array:
    """Continuous phase from 0, with a level of 1 at ``deviation`` cycles per sample."""
    if not 0 < deviation < 0.5:
        raise InputError("--deviation must be above 0 and below half the sample rate")
    return np.exp(2j * np.pi * deviation * (np.cumsum(levels) - levels))


def _pulse(time: Array, pulse: Pulse, rolloff: float, bt: float) -> Array:
    if pulse == "gaussian":
        from scipy.special import ndtr

        width = math.sqrt(math.log(2)) / (2 * math.pi * bt)
        return ndtr((time + 0.5) / width) - ndtr((time - 0.5) / width)
    # Written with sincs, the raised cosines have no 0/0 to step around.
    edge = rolloff * time
    if pulse == "rc":
        return np.sinc(time) * np.pi / 4 * (np.sinc(edge + 0.5) + np.sinc(edge - 0.5))
    return (1 - rolloff) * np.sinc((1 - rolloff) * time) + rolloff * (
        np.sinc(edge + 0.25) * np.cos(np.pi * (time + 0.25))
        + np.sinc(edge - 0.25) * np.cos(np.pi * (time - 0.25))
    )
