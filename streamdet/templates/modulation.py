"""Symbols to samples. A waveform spans exactly its symbols, at any number of samples for each."""

import math
from typing import Literal, TypeAlias

import numpy as np

from streamdet.stream import Array, InputError

Modulation: TypeAlias = Literal[
    "bpsk", "qpsk", "8psk", "ook", "fsk", "gfsk", "msk", "gmsk", "4fsk", "ofdm"
]
Pulse: TypeAlias = Literal["rect", "rrc", "rc", "gaussian"]

BITS_PER_SYMBOL = {"qpsk": 2, "8psk": 3, "4fsk": 2}  # the others have one
_SPAN = 8  # symbols either side that a pulse reaches


def map_bits(bits: Array, modulation: Modulation) -> Array:
    """One symbol per group of bits: 1 is +1 (or on, or the higher tone), and PSK is Gray coded."""
    group = BITS_PER_SYMBOL.get(modulation, 1)
    if len(bits) % group:
        raise InputError(f"{modulation} takes {group} bits a symbol, but there are {len(bits)}")
    if modulation == "qpsk":
        return ((2 * bits[::2] - 1) + 1j * (2 * bits[1::2] - 1)) / math.sqrt(2)
    if modulation == "4fsk":
        return (1 - 2 * bits[::2]) * (1 + 2 * bits[1::2]) / 3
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
    if np.iscomplexobj(levels):
        raise InputError("FSK takes real --symbols: each is a multiple of --deviation")
    if not 0 < deviation < 0.5 / max(1, abs(levels).max()):
        raise InputError("--deviation must be above 0, with every tone below half the sample rate")
    return np.exp(2j * np.pi * deviation * (np.cumsum(levels) - levels))


def ofdm(symbols: Array, sps: float, prefix: float, centre: int, *, null_centre: bool) -> Array:
    """One OFDM symbol of ``sps`` samples, after a cyclic prefix ``prefix`` times as long.

    The symbols fill the subcarriers from the lowest, and number ``centre`` is at 0 Hz.
    """
    if not 0 <= centre < len(symbols):
        raise InputError(f"--centre must be one of the subcarriers, 0 to {len(symbols) - 1}")
    if 2 * max(centre, len(symbols) - centre - 0.5) > sps:
        raise InputError(
            f"{len(symbols)} subcarriers do not fit in {sps:.4g} samples: raise --sps or --rate"
        )
    if prefix < 0:
        raise InputError("--prefix must be 0 or more")
    from scipy.signal import czt

    values = np.where(null_centre & (np.arange(len(symbols)) == centre), 0, symbols)
    time = np.arange(round((1 + prefix) * sps)) / sps - prefix  # in symbols
    # The chirp z-transform sums the subcarriers even where sps is not a whole number.
    summed = czt(values, len(time), np.exp(2j * np.pi / sps), np.exp(2j * np.pi * prefix))
    return summed * np.exp(-2j * np.pi * centre * time) / math.sqrt(len(symbols))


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
