"""Simulated streams, each with what to look for, the options for that, and the right answer.

An *energy* is the template's, in dB over the power of the background between impulses.
"""

from dataclasses import dataclass, field, replace
from itertools import cycle

import numpy as np
from scipy.signal import lfilter, resample_poly

from streamdet.kfda.noise import named_noise
from streamdet.stream import Array
from streamdet.templates.build import Recipe, build
from streamdet.templates.sequences import from_hex

SAMPLES = 1 << 21  # a file repeats about this many, which no processor cache holds
SYNC = from_hex("AAAAAAAA2DD4")
_RMS = 1 / 32  # of the background, which leaves integer formats room for bursts


@dataclass(frozen=True)
class Scene:
    samples: Array  # [sample, antenna]
    templates: list[Array]
    starts: Array  # of the bursts
    tolerance: int  # how far a detection may be from one
    rate_hz: float
    options: dict = field(default_factory=dict)  # the detector's keywords
    format: str = "cf32_le"


class _Air:
    """Noise to which bursts are added."""

    def __init__(self, rate_hz, noise="gaussian", antennas=1, is_complex=True, samples=SAMPLES):
        self.rng, self._rate_hz, self._starts = np.random.default_rng(0), rate_hz, []
        columns = [self._noise(noise, samples, is_complex) for _ in range(antennas)]
        self._samples = np.stack(columns, axis=1)

    def _noise(self, name, samples, is_complex):
        kind = "gaussian" if name in ("coloured", "tone") else name
        white = named_noise(kind).sample(self.rng, samples, is_complex)
        if name == "tone":
            return white + 30 * np.exp(2j * np.pi * 29 / 256 * np.arange(samples))
        return lfilter([0.3], [1, -0.95], white) if name == "coloured" else white

    def slots(self, period):
        """A start in each stretch of this many samples, early enough for 7/8 of one to follow."""
        edges = range(0, len(self._samples) - period + 1, period)
        return [edge + self.rng.integers(period // 16, period // 8) for edge in edges]

    def qpsk(self, symbols):
        return 1j ** self.rng.integers(4, size=symbols)

    def send(self, start, burst, template, energy_db, offset_hz=0.0):
        gain = (10 ** (energy_db / 10) / np.vdot(template, template).real) ** 0.5
        if np.iscomplexobj(self._samples):
            cycles = self.rng.random() + offset_hz / self._rate_hz * np.arange(len(burst))
            burst = burst * np.exp(2j * np.pi * cycles)
        self._samples[start : start + len(burst)] += gain * burst[:, None]
        self._starts.append(start)

    def scene(self, templates, tolerance, **options):
        starts = np.sort(self._starts)
        return Scene(_RMS * self._samples, templates, starts, tolerance, self._rate_hz, options)


def full_band(length=128, noise="gaussian", *, templates=1, antennas=1, format="cf32_le"):
    """One sample a symbol. A burst of 30 dB every 65,536 samples, or every 16 lengths."""
    air = _Air(2.4e6, noise, antennas, is_complex := format[0] == "c")
    bank = [
        air.qpsk(length) if is_complex else air.rng.choice([1.0, -1.0], length)
        for _ in range(templates)
    ]
    for start, template in zip(air.slots(max(1 << 16, 16 * length)), cycle(bank)):
        air.send(start, template, template, 30)
    return replace(air.scene(bank, 1), format=format)


def busy():
    """Half the time is packets, 30 dB over the noise, of which the template is a sixteenth."""
    air = _Air(2.4e6)
    template = air.qpsk(128)
    for start in air.slots(32 * 128):
        air.send(start, np.r_[template, air.qpsk(15 * 128)], template, 51)
    return air.scene([template], 1)


def on_off():
    air = _Air(2.4e6)
    template = np.repeat(air.rng.permutation(64) % 2, 2).astype(float)
    for start in air.slots(1 << 16):
        air.send(start, template, template, 36)
    return air.scene([template], 1, envelope=True)


def qpsk_packets(sps=8, *, noise="gaussian", clock_error=0.0, max_offset_hz=0.0):
    """64 known symbols and 512 random ones, a quarter of the time, at 23 to 55 dB."""
    air = _Air(2.4e6, noise)
    sync = air.qpsk(64)
    template = resample_poly(sync, sps, 1)
    for start, energy_db in zip(air.slots(4 * 576 * sps), cycle((23, 28, 35, 55))):
        packet = resample_poly(np.r_[sync, air.qpsk(512)], sps, 1)
        clock = 1 + clock_error * air.rng.uniform(-1, 1)
        times = np.arange(len(packet))
        packet = np.interp(np.arange(0, len(packet), clock), times, packet)
        air.send(start, packet, template, energy_db, max_offset_hz * air.rng.uniform(-0.95, 0.95))
    return air.scene([template], sps // 2, clock_error=clock_error, max_offset_hz=max_offset_hz)


def _fsk(bits, sps, index):
    levels = (2.0 * bits - 1)[(np.arange(int(len(bits) * sps)) / sps).astype(int)]
    return np.exp(1j * np.pi * index / sps * np.cumsum(levels))


def _fsk_packets(rate_hz, sps, index, payload, period, energies_db, max_offset_hz=0.0, cheap=False):
    """A 48-bit sync word and random bits, as an 8-bit receiver records them."""
    air, template = _Air(rate_hz), _fsk(SYNC, sps, index)
    for start, energy_db in zip(air.slots(period), cycle(energies_db)):
        clock, deviation, carrier = air.rng.uniform(-1, 1, 3) * [0.03 * cheap, 0.25 * cheap, 0.95]
        bits = np.r_[SYNC, air.rng.integers(2, size=payload)]
        packet = _fsk(bits, sps * (1 + clock), index * (1 + deviation))
        air.send(start, packet, template, energy_db, carrier * max_offset_hz)
    scene = air.scene([template], sps, max_offset_hz=max_offset_hz, clock_error=0.03 * cheap)
    return replace(scene, format="cu8")


def fsk():
    """26 samples a bit, on the carrier."""
    return _fsk_packets(1e6, 26, 1, 1000, 70_000, (23, 28, 35, 55))


def cheap_fsk():
    """The clock is up to 3% off, the deviation up to 25%, and the carrier up to 20 kHz."""
    return _fsk_packets(1e6, 26, 1, 200, 30_000, (25, 35, 55), 20e3, cheap=True)


def sensor_on_a_dongle(max_offset_hz=20e3):
    """9,600 baud at 2.4 MS/s, with the carrier up to so far off."""
    return _fsk_packets(2.4e6, 250, 2.3, 100, 120_000, (22, 35, 55), max_offset_hz)


def channels(count=80, at_once=12):
    """12,000 baud packets in channels of 25 kHz and class A noise, at 25 to 65 dB."""
    air, offsets_hz = _Air(2.4e6, "class-a"), 25e3 * (np.arange(count) - count // 2)
    sync = air.qpsk(64)
    template = resample_poly(sync, 200, 1)
    for slot in air.slots(150_000):
        chosen_hz = air.rng.choice(offsets_hz, at_once, replace=False)
        for offset_hz, energy_db in zip(chosen_hz, np.linspace(25, 65, at_once), strict=True):
            packet = resample_poly(np.r_[sync, air.qpsk(128)], 200, 1)
            air.send(slot + air.rng.integers(10_000), packet, template, energy_db, offset_hz)
    return air.scene([template], 100, offset_hz=offsets_hz.tolist())


def lora(spreading, snr_db):
    """125 kHz frames at 1 MS/s, up to 18 kHz off. The template is the whole preamble."""
    template, symbol = build(Recipe(lora=spreading, sync_word="34"), 1e6), 8 << spreading
    air, upchirp = _Air(1e6, samples=max(SAMPLES, 3 * 40 * symbol)), template[:symbol]
    for start in air.slots(40 * symbol):
        payload = [np.roll(upchirp, -8 * k) for k in air.rng.integers(1 << spreading, size=16)]
        energy_db, offset_hz = snr_db + 10 * np.log10(len(template)), air.rng.uniform(-17e3, 17e3)
        air.send(start, np.concatenate([template, *payload]), template, energy_db, offset_hz)
    return air.scene([template], 4, bandwidth_hz=125e3, max_offset_hz=18e3)


def _gold_code(number):
    """A millisecond at 4 MS/s, from the family that GPS uses."""
    registers = {"taps": "10,3", "gold_taps": "10,9,8,6,3,2"}
    return build(Recipe(m_sequence=10, **registers, delay=5 + number, baud=1.023e6), 4e6)


def gps(codes=32):
    """One satellite at 52 dB-Hz, whose code repeats without a pause, among so many codes."""
    air, bank = _Air(4e6, samples=500 * 4000), [_gold_code(number) for number in range(codes)]
    for start in range(1234, 499 * 4000, 4000):
        air.send(start, bank[0], bank[0], 22, 2300)
    return air.scene(bank, 2, max_offset_hz=6e3)


def gps_in_pieces():
    """Ten periods of one code at 42 dB-Hz, with the sign changing at random between them."""
    air, code = _Air(4e6), _gold_code(0)
    template = np.tile(code, 10)
    for start in air.slots(4 * len(template)):
        burst = np.kron(air.rng.choice([1, -1], 10), code)
        air.send(start, burst, template, 22, air.rng.uniform(-5.7e3, 5.7e3))
    return air.scene([template], len(template), max_offset_hz=6e3, coherence=len(code))


def impulses(share):
    """QPSK at 4 samples a symbol and Es/N0 = 14 dB. Impulses are 30 dB over the noise."""
    air = _Air(2.4e6)
    signal = resample_poly(air.qpsk(SAMPLES // 4), 4, 1)
    hits = (air.rng.random(SAMPLES) < share) * named_noise("gaussian").sample(air.rng, SAMPLES)
    air.send(0, signal + hits * (1000 / 10**0.8) ** 0.5, signal[:4], 14)
    return air.scene([signal[:128]], 0)
