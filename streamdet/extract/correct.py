"""Makes a burst ready for a demodulator: repaired, at 0 Hz, filtered, scaled and retimed."""

import math
from typing import NamedTuple

import msgspec
import numpy as np
import scipy.fft

from streamdet.detector.plan.waveform import at_stream_rate
from streamdet.extract.filtering import Filter, Filtered, taper
from streamdet.extract.options import MOST_SAMPLES, Delivery
from streamdet.extract.symbols import symbols_of
from streamdet.extract.synchronise import Fit, synchronise
from streamdet.kfda.band import occupied_band
from streamdet.kfda.model import Model
from streamdet.repair.cleaner import HOP, Cleaner
from streamdet.stream import Array, Burst, Chunk, Detection, InputError, StreamInfo

# The filter's edges, over that of the band which holds 99% of the template's power.
_PASSES, _STOPS = 1.2, 1.6
# A fit to the template that gives under this share of the detector's amplitude is not believed.
_LEAST_GAIN = 0.6
_MOST_UPSAMPLING = 64
_FEWEST_SAMPLES = 4  # of the template, at the rate of the bursts


class Baseband(NamedTuple):
    """One channel at 0 Hz. The template begins at ``origin``, times ``gain``."""

    samples: Array
    origin: float
    gain: complex
    cycles: float  # per sample: the carrier that was removed

    def scaled(self) -> Array:
        """The samples at the template's own phase and level."""
        return self.samples * complex(1 / self.gain)


class Corrector:
    """For the bursts of one template in one stream. ``bandwidth_hz`` overrides the template's."""

    def __init__(
        self, model: Model, info: StreamInfo, delivery: Delivery, bandwidth_hz: float | None
    ) -> None:
        self._rate_hz = rate_hz = info.rate_hz
        _, template = at_stream_rate(model, rate_hz)
        self._peak = np.abs(template).max()
        self._template = template / self._peak
        self._is_real = not (info.is_complex or np.iscomplexobj(template))
        self._step, self._symbols = 1.0, None
        if delivery.burst_rate_hz or delivery.symbol_rate_hz:
            if not rate_hz:
                raise InputError("--burst-rate and --symbol-rate need the stream's: give --rate")
            wanted = (delivery.symbol_rate_hz or 0) * (delivery.burst_sps or 1)
            self._step = rate_hz / (delivery.burst_rate_hz or wanted)
            if self._step < 1 / _MOST_UPSAMPLING:
                raise InputError(
                    f"bursts can have at most {_MOST_UPSAMPLING} times the stream's rate: lower "
                    "--burst-rate or --burst-sps"
                )
            if delivery.symbol_rate_hz:
                self._symbols = symbols_of(self._template, rate_hz / delivery.symbol_rate_hz)
            if delivery.burst_rate_hz and self._step > len(template) / _FEWEST_SAMPLES:
                raise InputError(
                    f"--burst-rate leaves under {_FEWEST_SAMPLES} samples of the template: give at "
                    f"least {math.ceil(rate_hz * _FEWEST_SAMPLES / len(template))} samples a second"
                )
        edge = _PASSES * max(map(abs, occupied_band(self._template)))
        edge = bandwidth_hz / rate_hz / 2 if bandwidth_hz and rate_hz else edge
        self._passes, self._stops = edge, edge * _STOPS / _PASSES
        if self._step > 1 and not self._symbols:
            # Nothing may alias into the band that is kept.
            self._passes = min(self._passes, 0.45 / self._step)
            self._stops = min(self._stops, 1 / self._step - self._passes)
        # How many samples beyond a burst its filter reads.
        self.reach = int(4 / (self._stops - self._passes)) + 16
        if self._symbols:
            self.reach = max(self.reach, self._symbols.pulse.reach)
        self._band = Filter(self._response, self._stops, self.reach)
        self._smooth_template = Filter(np.ones_like, 0.5, 16)(self._template)
        # The kernels are loaded now, since a live stream could not wait for them.
        self._smooth_template.at(np.zeros(0))
        if self._symbols:
            synchronise(self._smooth_template, self._symbols, Fit(0.0, 1.0, 1j), 0, np.zeros(0))
        self._cleaner, self._beam_cleaner = Cleaner(), Cleaner()
        self._cleaner.prepare(info.is_complex, info.channels)

    def baseband(self, hit: Detection, cut: Chunk) -> Baseband:
        """Repair the samples around a detection, move them to 0 Hz and combine the antennas."""
        repaired = _repair(self._cleaner, cut.samples)
        if hit.channel is not None:
            repaired, cut = repaired[:, hit.channel], Chunk(cut.start, cut.samples[:, hit.channel])
        if self._is_real and repaired.ndim == 1 and abs(math.sin(hit.phase_rad)) > 1e-6:
            # A real template on a carrier was found at another phase, which is turned back.
            turned = _turned(repaired, -hit.phase_rad)
            repaired, cut = turned, Chunk(cut.start, turned)
            hit = msgspec.structs.replace(hit, phase_rad=0.0)
        fitted, amplitude = self._fit(hit, cut.start, repaired), hit.amplitude * self._peak
        if abs(fitted.gain) < _LEAST_GAIN * amplitude:
            # Either the repair took the template's own pulses, or the carrier is not coherent.
            raw = np.where(np.isfinite(cut.samples), cut.samples, 0)
            unrepaired = self._fit(hit, cut.start, raw)
            if _LEAST_GAIN * abs(unrepaired.gain) > abs(fitted.gain):
                return unrepaired
            if repaired.ndim == 1:
                shifted = _shift(repaired, self._cycles(hit), fitted.origin)
                gain = (amplitude or 1) * np.exp(1j * hit.phase_rad)
                return Baseband(shifted, fitted.origin, gain, self._cycles(hit))
        return fitted

    def narrowed(self, baseband: Baseband) -> Filtered:
        """Within the signal's band."""
        return self._band(baseband.scaled())

    def _response(self, frequencies: Array) -> Array:
        return taper(frequencies, self._passes, self._stops) ** 2

    @property
    def spacing(self) -> float:
        """The distance between independent samples of ``narrowed``."""
        return max(0.5 / self._passes, 1.0)

    def correct(self, hit: Detection, baseband: Baseband, before: int, after: int) -> Burst:
        """The burst with this many of the stream's samples on either side of its template."""
        symbols, step, cycles = self._symbols, self._step, baseband.cycles
        clock = 1 + (hit.clock_error or 0)
        first = symbols.first / clock if symbols else 0.0
        lead = round(before * clock / step)
        count = min(math.ceil((hit.length + after - first - 0.5) * clock / step), MOST_SAMPLES)
        offsets, start = np.arange(-lead, count) * step, baseband.origin + first
        if symbols:
            period = symbols.pulse.period
            matched = symbols.pulse.match(baseband.scaled())
            rough = Fit(start, period / clock, complex(symbols.scale))
            sent = int(count * step / period)
            fit, samples = synchronise(matched, symbols, rough, sent, offsets / period)
            start, step = fit.start, step * fit.period / period
            cycles += fit.turn / (2 * np.pi * fit.period)
        else:
            samples = self.narrowed(baseband).at(start + offsets / clock) * self._peak
            step /= clock
        return Burst(
            detection=hit,
            samples=samples.astype(np.complex64),
            start=float(hit.sample + hit.fraction + start - baseband.origin - lead * step),
            lead=lead,
            step=float(step),
            corrected=True,
            rate_hz=self._rate_hz and self._rate_hz / self._step,
            carrier_hz=self._rate_hz and float(cycles * self._rate_hz),
        )

    def _cycles(self, hit: Detection) -> float:
        return (hit.offset_hz or 0) / (self._rate_hz or 1)

    def _fit(self, hit: Detection, start: int, samples: Array) -> Baseband:
        """Fit the carrier and the gain to the template."""
        at, cycles = hit.sample - start, self._cycles(hit)
        origin = at + hit.fraction
        samples = _shift(samples, cycles, origin)
        rows = np.arange(max(at, 0), min(at + hit.length, len(samples)))
        times = (rows - origin) * (1 + (hit.clock_error or 0))
        wanted = self._smooth_template.at(times)
        if samples.ndim > 1:
            # An impulse that a jammer hid shows once the jammer is cancelled.
            samples = _repair(self._beam_cleaner, _combine(samples, rows, wanted))
        # The strongest frequency within the main lobe of the detector's estimate.
        size = scipy.fft.next_fast_len(8 * len(rows))
        lobe = np.abs(scipy.fft.fft(samples[rows] * wanted.conj(), size)[np.arange(-9, 10)])
        peak = 1 + int(lobe[1:-1].argmax())
        low, top, high = lobe[peak - 1 : peak + 2].astype(float)
        between = np.clip((high - low) / (2 * (2 * top - low - high) or 1), -0.5, 0.5)
        more = (peak - 9 + between) / size
        samples = _shift(samples, more, origin)
        gain = np.vdot(wanted, samples[rows]) / np.vdot(wanted, wanted)
        return Baseband(samples, origin, complex(gain) or 1e-30, cycles + more)


def _repair(cleaner: Cleaner, samples: Array) -> Array:
    # The repair learns from each of its blocks, so the last one is made a full one.
    cleaner.reset(-len(samples) % HOP)
    return np.concatenate([cleaner.process(samples), cleaner.flush()])


def _turned(samples: Array, angle: float) -> Array:
    """Real samples, with the phase of every frequency in them advanced."""
    size = scipy.fft.next_fast_len(2 * len(samples), real=True)
    spectrum = scipy.fft.rfft(samples, size) * np.exp(1j * angle)
    return scipy.fft.irfft(spectrum, size)[: len(samples)].astype(np.float32)


def _shift(samples: Array, cycles: float, origin: float) -> Array:
    """Move this frequency to zero, keeping the phase at ``origin``."""
    # Two short runs of exponentials give all the others as their products, which is far quicker.
    side = math.isqrt(len(samples)) + 1
    times = np.arange(side) * [[side], [1]] - [[origin], [0]]
    coarse, fine = np.exp(-2j * np.pi * cycles * times).astype(np.complex64)
    return (samples.T * (coarse[:, None] * fine).ravel()[: len(samples)]).T


def _combine(samples: Array, rows: Array, wanted: Array) -> Array:
    """BLUE: the weights ``Q⁻¹ a`` for the template's gains a, and Q of all else up to its end."""
    noise = samples[: rows[-1] + 1].astype(complex)
    gains = wanted.conj() @ noise[rows] / np.vdot(wanted, wanted)
    noise[rows] -= np.outer(wanted, gains)
    covariance = noise.T @ noise.conj()
    loading = 1e-7 * (np.trace(covariance).real + np.vdot(gains, gains).real) + 1e-300
    weights = np.linalg.solve(covariance + loading * np.eye(len(gains)), gains)
    # The result has the gain of the strongest antenna.
    weights *= np.abs(gains).max() / (np.vdot(weights, gains).real or 1)
    return samples @ weights.conj().astype(np.complex64)
