"""A scene's samples, as a function of their index alone, so any stretch can be made by itself."""

from collections.abc import Callable, Iterator
from typing import Any, ParamSpec, Protocol

import msgspec
import numpy as np

from streamdet.kfda.model import checked_template
from streamdet.kfda.noise import gaussian, named_noise
from streamdet.sources.simulator.scene import Scene, qpsk_template
from streamdet.stream import Array, InputError

BLOCK = 1 << 15
_USABLE_BAND = 0.8  # a receiver's filter takes the rest, at the edges
# Each ingredient has its own generator, so that adding one leaves the others as they were.
_BACKGROUND, _IMPULSES, _BURSTS, _JAMMERS = range(4)


class Burst(msgspec.Struct, frozen=True, tag_field="type", tag="burst"):
    """The truth about one burst, with the meanings of a Detection's fields."""

    sample: int
    length: int
    snr_db: float
    phase_rad: float
    offset_hz: float


class Simulation:
    """The samples and the truth of one scene. ``template`` is at unit mean power."""

    def __init__(self, scene: Scene, template: Array | None = None) -> None:
        self.scene = scene
        self._noise = named_noise(scene.noise)
        waveform = qpsk_template(real=scene.real) if template is None else template
        waveform = checked_template(waveform)
        if scene.real and np.iscomplexobj(waveform):
            raise InputError("a real stream cannot carry a complex template: leave real out")
        waveform = waveform / np.abs(waveform).max()
        self.template = waveform / np.sqrt(np.mean(np.abs(waveform) ** 2))
        self._span = len(waveform) + scene.payload
        if 0 < scene.period < self._span:
            raise InputError(f"the bursts would overlap: give a period of {self._span} or more")

    def read(self, start: int, stop: int) -> Array:
        """The samples from ``start`` up to ``stop``."""
        first = start // BLOCK
        blocks = [self._block(index) for index in range(first, (stop - 1) // BLOCK + 1) or [first]]
        return np.concatenate(blocks)[start - first * BLOCK : stop - first * BLOCK]

    def truth(self, start: int, stop: int) -> list[Burst]:
        """The bursts whose first sample lies from ``start`` up to ``stop``."""
        return [burst for burst, _ in self._bursts(start, stop) if start <= burst.sample < stop]

    def steering(self, angle_deg: float | Array) -> Array:
        """Each antenna's gain, along a last axis, for a wave from this direction."""
        path = np.multiply.outer(np.sin(np.radians(angle_deg)), np.arange(self.scene.channels))
        gains = np.exp(2j * np.pi * self.scene.spacing * path)
        return gains.real if self.scene.real else gains

    def _rng(self, *key: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self.scene.seed, spawn_key=key))

    def _block(self, index: int) -> Array:
        scene, start = self.scene, index * BLOCK
        samples = self._noise_block(index)
        if scene.tone_db is not None:
            cycles = 0.11 if scene.tone_hz is None else scene.tone_hz / scene.rate_hz
            samples += _amplitude(scene.tone_db) * self._tone(start, cycles)[:, None]
        if scene.jammer != "none":
            for number in range(len(scene.jammer_deg)):
                samples += self._jammer(index, number)
        for burst, rng in self._bursts(start, start + BLOCK):
            first, last = max(burst.sample, start), min(burst.sample + self._span, start + BLOCK)
            if first < last:
                piece = self._waveform(burst, rng)[first - burst.sample : last - burst.sample]
                samples[first - start : last - start] += np.outer(
                    piece, self.steering(scene.angle_deg)
                )
        samples = _receive(samples, scene)
        return samples[:, 0] if scene.channels == 1 else samples

    def _noise_block(self, index: int) -> Array:
        scene = self.scene
        white = gaussian(self._rng(_BACKGROUND, index), (BLOCK, scene.channels), not scene.real)
        if len(self._noise.weights) == 1:
            return white
        if scene.impulse_bandwidth == 1:
            return white * np.sqrt(self._variances(index)[0])
        taps = _low_pass(scene.impulse_bandwidth)
        variances, impulses = self._impulses(index)
        before = self._impulses(index - 1)[1] if index else np.zeros_like(impulses)
        joined = np.concatenate([before[1 - len(taps) :], impulses])
        ringing = np.column_stack([np.convolve(column, taps, "valid") for column in joined.T])
        return white * np.sqrt(np.minimum(variances, 1)) + ringing

    def _variances(self, index: int) -> tuple[Array, np.random.Generator]:
        """An impulse strikes every antenna at once."""
        rng = self._rng(_IMPULSES, index)
        return self._noise.draw_variances(rng, (BLOCK, 1)).astype(np.float32), rng

    def _impulses(self, index: int) -> tuple[Array, Array]:
        """Each sample's power, and the part of the noise that exceeds the background."""
        variances, rng = self._variances(index)
        unit = gaussian(rng, (BLOCK, self.scene.channels), not self.scene.real)
        return variances, unit * np.sqrt(np.maximum(variances - 1, 0))

    def _tone(self, start: int, cycles_per_sample: float) -> Array:
        phases = 2 * np.pi * (start * cycles_per_sample % 1 + cycles_per_sample * np.arange(BLOCK))
        return np.sqrt(2) * np.cos(phases) if self.scene.real else np.exp(1j * phases)

    def _jammer(self, index: int, number: int) -> Array:
        scene, start = self.scene, index * BLOCK
        indices = start + np.arange(BLOCK)
        if scene.jammer == "tone":
            waveform = self._tone(start, 0.07 + 0.13 * number)
        else:
            waveform = gaussian(self._rng(_JAMMERS, index, number), (BLOCK,), not scene.real)
        if scene.jammer == "pulsed":
            waveform *= (
                indices % scene.jammer_period >= (1 - scene.jammer_duty) * scene.jammer_period
            )
        turned = scene.jammer_deg_per_s * indices / scene.rate_hz if scene.jammer == "moving" else 0
        gains = self.steering(scene.jammer_deg[number] + turned)
        return _amplitude(scene.jammer_db) * waveform[:, None] * gains

    def _bursts(self, start: int, stop: int) -> Iterator[tuple[Burst, np.random.Generator]]:
        """The burst of each period that touches this stretch, with the payload's generator."""
        scene = self.scene
        if not scene.period:
            return
        for slot in range(start // scene.period, (stop - 1) // scene.period + 1):
            rng = self._rng(_BURSTS, slot)
            # Only the first half of the slack is used, so neighbouring bursts stay apart.
            sample = slot * scene.period + int(rng.integers((scene.period - self._span) // 2 + 1))
            top_db = scene.snr_db if scene.snr_max_db is None else scene.snr_max_db
            snr_db, phase = rng.uniform(scene.snr_db, top_db), rng.uniform(-np.pi, np.pi)
            if scene.real:
                phase = np.pi * (phase > 0)
            offset_hz = scene.offset_hz
            if scene.raster_hz:
                outermost = int(_USABLE_BAND * scene.rate_hz / 2 / scene.raster_hz)
                offset_hz += scene.raster_hz * int(rng.integers(-outermost, outermost + 1))
            if sample + len(self.template) <= scene.samples:
                yield Burst(sample, len(self.template), snr_db, phase, offset_hz), rng

    def _waveform(self, burst: Burst, rng: np.random.Generator) -> Array:
        scene = self.scene
        order, turn = (2, 0.0) if scene.real else (4, 0.5)
        payload = np.exp(2j * np.pi * (rng.integers(order, size=scene.payload) + turn) / order)
        phases = burst.phase_rad + 2 * np.pi * burst.offset_hz / scene.rate_hz * np.arange(
            self._span
        )
        waveform = (
            np.append(self.template, payload) * _amplitude(burst.snr_db) * np.exp(1j * phases)
        )
        return waveform.real if scene.real else waveform


_Settings = ParamSpec("_Settings")


class _Simulate(Protocol[_Settings]):
    def __call__(
        self, template: Array | None = None, *args: _Settings.args, **settings: _Settings.kwargs
    ) -> tuple[Array, list[Burst]]: ...


def _with_keywords_of(_scene: Callable[_Settings, Scene]) -> Callable[[Any], _Simulate[_Settings]]:
    """Tells editors and type checkers which keywords `simulate` takes."""
    return lambda function: function


@_with_keywords_of(Scene)
def simulate(template: Array | None = None, **settings: Any) -> tuple[Array, list[Burst]]:
    """All the samples of a scene, and its bursts. The keywords are the fields of ``Scene``."""
    simulation = Simulation(Scene(**settings), template)
    length = simulation.scene.samples
    return simulation.read(0, length), simulation.truth(0, length)


def _amplitude(level_db: float) -> float:
    return 10 ** (level_db / 20)


def _low_pass(bandwidth: float) -> Array:
    """A windowed sinc of unit energy, so that an impulse keeps its energy as it spreads."""
    reach = round(4 / bandwidth)
    taps = np.sinc(bandwidth * np.arange(-reach, reach + 1)) * np.hanning(2 * reach + 1)
    return (taps / np.linalg.norm(taps)).astype(np.float32)


def _receive(samples: Array, scene: Scene) -> Array:
    """The receiver's flaws, in the order in which a signal meets them."""
    if scene.compress is not None:
        # Rapp's model of a solid-state amplifier, with smoothness 2.
        samples /= (1 + (np.abs(samples).astype(float) / scene.compress) ** 4) ** 0.25
    samples += scene.dc
    if scene.clip is not None:
        parts = samples.view(np.float32)
        np.clip(parts, -scene.clip, scene.clip, out=parts)
    samples *= _amplitude(scene.gain_db)
    return samples
