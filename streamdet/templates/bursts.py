"""Where a capture's packets are, judged by power alone in the band of the strongest."""

from dataclasses import dataclass

import numpy as np

from streamdet.stream import Array
from streamdet.templates.band import (
    BINS,
    Narrowed,
    cleaned,
    narrowed,
    runs,
    smoothed,
    spectra,
)

# Noise's magnitude varies by 0.52 of its mean, and is taken to stay within six times that.
_NOISE_REACH = 6 * 0.52
_WEAKEST = 0.2  # the magnitude of a packet that is still seen, against the strongest
_PLAIN = 0.7  # the share of a pulse's magnitude that one frequency holds, if it is unmodulated
_LONGEST_SPACE = 12  # pulse lengths: a gap up to this is always within an on-off packet
_SHORTEST_PAUSE = 60  # and one from this on is always between packets
_JUMP = 2.5  # in between, gaps end a packet from the first that is this much longer than the last


@dataclass(frozen=True)
class Bursts:
    """Indices count the band's samples."""

    band: Narrowed
    steady: Array  # the receiver's DC, which was taken out
    spans: Array  # a row for each burst: its first index, and the one after its last
    pulses: Array  # the same for each unbroken stretch of signal
    is_on_off: bool


def find_bursts(samples: Array) -> Bursts | None:
    """None if nothing stands out of the noise."""
    if len(samples) < BINS:
        return None
    steady = _steady_part(samples)
    samples = cleaned(samples - steady)
    band = narrowed(samples, _loudest_spectrum(samples))
    magnitude = abs(band.samples)
    floor = _floor(magnitude, band.per_independent)
    # The least averaging that parts signal from noise keeps the shortest pulses.
    for averaged in (2, 4, 8, 16):
        window = averaged * band.per_independent
        level = smoothed(magnitude, window)
        noise_top = floor * (1 + _NOISE_REACH / np.sqrt(averaged))
        peak = np.quantile(level[level >= level.max() / 2], 0.5)
        if peak > 2 * noise_top - floor:
            break
    else:
        return None
    pulses = _without_spikes(runs(level > max(noise_top, _WEAKEST * peak)), level, window)
    if not len(pulses):
        return None
    gaps = pulses[1:, 0] - pulses[:-1, 1]
    is_on_off = len(pulses) > 3 and _are_plain(band.samples, pulses)
    longest = _longest_space(pulses, gaps) if is_on_off else 4 * window
    ends = np.flatnonzero(gaps > longest)
    spans = np.column_stack([pulses[np.r_[0, ends + 1], 0], pulses[np.r_[ends, -1], 1]])
    return Bursts(band, steady, spans, pulses, is_on_off)


def _steady_part(samples: Array) -> Array:
    """The receiver's DC, from the means of the quietest stretches."""
    blocks = np.nan_to_num(samples[: len(samples) // 64 * 64], posinf=0, neginf=0).reshape(-1, 64)
    spread = abs(blocks - np.median(blocks.real) - 1j * np.median(blocks.imag)).mean(axis=1)
    return blocks[spread <= np.quantile(spread, 0.2)].mean()


def _loudest_spectrum(samples: Array) -> Array:
    """The power over the background, in the stretches with the highest spectral peaks."""
    powers = spectra(samples)
    # A tenth of noise's powers lie under 0.105 of their mean.
    background = np.quantile(powers, 0.1, axis=0) / 0.105 + 1e-6 * powers.mean() + 1e-30
    peaks = (powers / background).max(axis=1)
    loudest = powers[peaks >= peaks.max() / 8]
    return np.maximum(loudest.mean(axis=0) - background * (1 + 5 / np.sqrt(len(loudest))), 0)


def _floor(magnitude: Array, per_independent: float) -> float:
    """The mean magnitude between packets, which may fill most of the capture."""
    level = abs(smoothed(magnitude, 64 * per_independent))  # rounding can take silence below 0
    return float(np.median(level[level <= 1.5 * np.quantile(level, 0.05)]))


def _without_spikes(pulses: Array, level: Array, window: float) -> Array:
    """Noise that crosses the threshold is far shorter than a pulse, and has far less energy."""
    lengths = pulses[:, 1] - pulses[:, 0]
    energies = np.r_[0, np.cumsum(level**2, dtype=float)][pulses] @ [-1, 1]
    if not len(pulses):
        return pulses
    order = np.argsort(energies)
    typical = order[np.searchsorted(np.cumsum(energies[order]), 0.4 * energies.sum())]
    is_spike = (lengths < lengths[typical] / 6) & (energies < energies[typical] / 40)
    return pulses[(lengths > window) & ~is_spike]


def _are_plain(samples: Array, pulses: Array) -> bool:
    """Whether the pulses are a bare carrier, so that they are symbols and not whole packets."""
    shares, weights = [], []
    for start, end in pulses[:: -(-len(pulses) // 500)]:
        pulse = samples[start:end]
        shares.append(abs(np.fft.fft(pulse, 4 * len(pulse))).max() / abs(pulse).sum())
        weights.append(np.vdot(pulse, pulse).real)
    return bool(np.average(np.greater(shares, _PLAIN), weights=weights) > 0.5)


def _longest_space(pulses: Array, gaps: Array) -> float:
    """The longest gap within an on-off packet."""
    pulse = float(np.median(pulses[:, 1] - pulses[:, 0]))
    longest = float(np.median(gaps))
    for gap in np.sort(gaps[gaps > longest]):
        if gap > _SHORTEST_PAUSE * pulse or gap > max(_LONGEST_SPACE * pulse, _JUMP * longest):
            break
        longest = gap
    return min(longest, _SHORTEST_PAUSE * pulse)
