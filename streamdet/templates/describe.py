"""The modulation, carrier and symbol rate of one packet, as far as its samples show them."""

from dataclasses import dataclass, replace

import numpy as np

from streamdet.stream import Array
from streamdet.templates.band import (
    cleaned,
    correlation,
    narrowed,
    rms_bandwidth,
    runs,
    smoothed,
    spectra,
)
from streamdet.templates.carrier import carrier_offset
from streamdet.units import format_number

_SHORTEST = 32  # samples
_LINE = 4  # a spectral line's height over the median near it
_FEWEST_SYMBOLS = 8
# By the number of phases: the name, and the least strength of its line.
_PHASES = {1: ("a bare carrier", 0.8), 2: ("BPSK", 0.7), 4: ("QPSK", 0.45)}
ON_OFF = "on-off keying"


@dataclass(frozen=True)
class Description:
    """Frequencies are in cycles per sample. None means that it could not be told."""

    modulation: str | None
    carrier: float
    symbol_rate: float | None = None
    deviation: float | None = None

    def text(
        self, rate_hz: float | None, offset_hz: float = 0, centre_hz: float | None = None
    ) -> str:
        """In words. The samples were ``offset_hz`` from a stream tuned to ``centre_hz``."""

        def frequency(cycles: float) -> str:
            return _rounded(cycles * rate_hz, "Hz") if rate_hz else f"{cycles:.4g} of the rate"

        carrier = float(self.carrier) + offset_hz / (rate_hz or 1)
        parts = [self.modulation or "modulation not recognised"]
        parts.append(f"carrier {'+' if carrier >= 0 else ''}{frequency(carrier)}")
        if rate_hz and centre_hz:
            parts[-1] += f" ({format_number(round(centre_hz + carrier * rate_hz, -2), 'Hz')})"
        if self.symbol_rate:
            baud = f"{_rounded(self.symbol_rate * rate_hz, 'Bd')}, " if rate_hz else ""
            parts.append(f"{baud}{1 / self.symbol_rate:.4g} samples a symbol")
        if self.deviation:
            parts.append(f"deviation {frequency(self.deviation)}")
        return "; ".join(parts)


def describe(packet: Array) -> Description | None:
    """None if there is too little to judge."""
    if len(packet) < _SHORTEST or not (packet := cleaned(packet)).any():
        return None
    powers = spectra(packet)
    spectrum = powers.mean(axis=0)
    noise = np.quantile(spectrum, 0.25) * (1.3 + 6 / np.sqrt(len(powers)))
    excess = np.maximum(spectrum - noise, 0)
    # A signal that fills the band is its own "noise", and then all of the band is kept.
    band = narrowed(packet, excess * (excess.sum() > 0.3 * spectrum.sum()))
    # Noise before and after the packet has a wild frequency.
    loud = np.flatnonzero(abs(band.samples) >= 0.6 * np.quantile(abs(band.samples), 0.75))
    samples = band.samples[loud[0] + 2 : loud[-1] - 1]
    if len(samples) < _SHORTEST:
        return None
    centroid = np.angle(np.vdot(samples[:-1], samples[1:])) / (2 * np.pi)
    # BPSK comes first, since the dips between its symbols look like on-off keying.
    seen = (
        _phase_keyed(samples, centroid, 2)
        or _on_off(samples)
        or _frequency_keyed(samples)
        or _phase_keyed(samples, centroid, 1)
        or _phase_keyed(samples, centroid, 4)
        or Description(None, centroid)
    )
    return replace(
        seen,
        carrier=(band.centre + seen.carrier / band.step + 0.5) % 1 - 0.5,
        symbol_rate=seen.symbol_rate and seen.symbol_rate / band.step,
        deviation=seen.deviation and seen.deviation / band.step,
    )


def _rounded(value: float, unit: str) -> str:
    return format_number(float(f"{value:.4g}"), unit)


def _two_levels(values: Array) -> tuple[float, float, float]:
    """The best two levels, and the share of the variance that they leave unexplained."""
    middle = np.quantile(values, [0.05, 0.95]).mean()
    for _ in range(8):
        is_high = values > middle
        if not 0.08 < is_high.mean() < 0.92:
            return middle, middle, 1.0
        low, high = np.median(values[~is_high]), np.median(values[is_high])
        middle = (low + high) / 2
    return low, high, np.mean((values - np.where(is_high, high, low)) ** 2) / values.var()


def _denoised(values: Array) -> Array:
    """Averaged over a fraction of a symbol, whose length the autocorrelation suggests."""
    result = values
    for _ in range(3):
        result = smoothed(values, 0.7 * np.argmax(correlation(result) < 0.5))
    return result


def _on_off(samples: Array) -> Description | None:
    level = _denoised(abs(samples))
    low, high, unexplained = _two_levels(level)
    if unexplained > 0.2 or low > 0.45 * high:
        return None
    is_on = level > (low + high) / 2
    # Pulses need not share a phase, so only products within a pulse are summed.
    lag = max(1, int(np.median(np.diff(runs(is_on)))) // 3)
    inside = is_on[lag:] & is_on[:-lag]
    products = (samples[lag:] * samples[:-lag].conj())[inside]
    if abs(products.sum()) <= 0.7 * abs(products).sum():
        return None
    coarse = np.angle(np.vdot(samples[:-1], samples[1:]))
    carrier = (coarse + np.angle(products.sum() * np.exp(-1j * coarse * lag)) / lag) / (2 * np.pi)
    if len(runs(is_on)) < 3:
        return Description("a bare carrier", carrier)
    return Description(ON_OFF, carrier, _clock(level, is_on)[0])


def _frequency_keyed(samples: Array) -> Description | None:
    if abs(samples).std() > 0.3 * abs(samples).mean():
        return None
    frequency = _denoised(np.angle(samples[1:] * samples[:-1].conj()) / (2 * np.pi))
    lag = max(2, int(np.argmax(correlation(frequency) < 0.5)) // 2)
    slopes = frequency[lag:] - frequency[:-lag]
    if abs(np.mean(np.sign(slopes))) > 0.45:
        return Description("chirps", float(np.quantile(frequency, [0.02, 0.98]).mean()))
    low, high, _ = _two_levels(frequency)
    rate, first_edge = _clock(frequency, frequency > (low + high) / 2)
    if not rate or low == high:
        return None
    # Between symbols the frequency is on its way, so it is judged at their middles.
    tones = np.interp(
        np.arange(first_edge + 0.5 / rate, len(frequency), 1 / rate),
        np.arange(len(frequency)),
        frequency,
    )
    low, high, unexplained = _two_levels(tones)
    centre, distances = (low + high) / 2, abs(tones - (low + high) / 2)
    inner, outer, within = _two_levels(distances)
    if unexplained > 0.1 and within < 0.25 and 2.2 < outer / max(inner, 1e-12) < 4.5:
        # Medians lean towards whichever tone is the more frequent, and the outer tones do not.
        is_outer = distances > (inner + outer) / 2
        low, high, _ = _two_levels(tones[is_outer])
        return Description("4-level FSK", (low + high) / 2, rate, (high - low) / 2)
    return Description("FSK", centre, rate, (high - low) / 2) if unexplained < 0.18 else None


def _phase_keyed(samples: Array, centroid: float, order: int) -> Description | None:
    """With this many phases, the samples to that power have a line, and to a lower one none."""
    name, least = _PHASES[order]
    time, power = np.arange(len(samples)), abs(samples) ** 2
    phase = np.angle(samples) - 2 * np.pi * centroid * time
    *lower, (offset, strength) = (
        carrier_offset(power * np.exp(1j * each * phase), power)
        for each in _PHASES
        if each <= order
    )
    if strength < max(least, 4 / np.sqrt(len(samples))):
        return None
    if any(other > 0.7 * strength for _, other in lower):
        return None
    if abs(samples).std() > (0.3 if order == 1 else 0.5) * abs(samples).mean():
        return None
    carrier = centroid + offset / order
    steps = abs(np.diff(samples * np.exp(-2j * np.pi * carrier * time))) ** 2
    rate = _line(steps, rms_bandwidth(samples) / 3, 0.5)[0] if order > 1 else None
    return Description(name, carrier, rate)


def _clock(levels: Array, is_high: Array) -> tuple[float | None, float]:
    """The rate of the grid on which a keyed level changes, and the time of one change."""
    edges = np.flatnonzero(np.diff(is_high))
    if len(edges) < _FEWEST_SYMBOLS:
        return None, 0.0
    # A transmitter may stretch its pulses and shorten its gaps, so the two are measured apart.
    lengths = np.diff(edges)
    shortest = sorted(np.quantile(each, 0.15) for each in (lengths[::2], lengths[1::2]))
    symbol = np.mean(shortest) if shortest[1] < 1.6 * shortest[0] else shortest[0]
    # Crossings of the middle mark the grid best, but with over two levels they lie off it.
    for marks in (np.diff(is_high).astype(float), np.diff(levels) ** 2):
        rate, time = _line(marks, 0.4 / symbol, 1.4 / symbol)
        if rate:
            return rate, time + 0.5
    return None, 0.0


def _line(values: Array, lowest: float, highest: float) -> tuple[float | None, float]:
    """The lowest strong spectral line in a range, and the time of its first crest."""
    size = 8 * len(values)
    first = max(int(lowest * size), 8 * _FEWEST_SYMBOLS)
    spectrum = np.fft.rfft(values - values.mean(), size)[first : int(highest * size)]
    heights = abs(spectrum)
    if not len(heights) or heights.max() <= _LINE * np.median(heights):
        return None, 0.0
    peak = int(np.argmax(heights > 0.7 * heights.max()))
    peak += int(heights[peak : peak + 16].argmax())
    rate = (first + peak) / size
    return rate, float(-np.angle(spectrum[peak]) / (2 * np.pi) % 1 / rate)
