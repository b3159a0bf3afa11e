"""Captures of cheap sensors, made without streamdet's own modulators."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

RATE = 250_000


def bits_of(text):
    return [int(bit) for bit in f"{int(text, 16):0{4 * len(text)}b}"]


def coded(bits, zero, one):
    return [chip for bit in bits for chip in (one if bit else zero)]


def held(chips, baud):
    return np.array(chips)[(np.arange(int(len(chips) * RATE / baud)) * baud / RATE).astype(int)]


def on_off(chips, baud, rng, *, restarts):
    """An oscillator that restarts has a new phase in every pulse."""
    level = held(chips, baud)
    pulse = np.cumsum(np.diff(level, prepend=0) > 0)
    return level * np.exp(2j * np.pi * restarts * rng.random(pulse[-1] + 1)[pulse])


def fsk(levels, baud, deviation_hz, blur=0.05):
    frequency = gaussian_filter1d(held(levels, baud).astype(float), blur * RATE / baud)
    return np.exp(2j * np.pi * deviation_hz / RATE * np.cumsum(frequency))


def pulse_width(payload, rng):
    chips = coded(bits_of("A7C3D1") + payload(16), [1, 0, 0], [1, 1, 0])
    return on_off(chips, 3000, rng, restarts=True), [0]


def pulse_distance_rows(payload, rng):
    """Five copies of a row, with hardly a pause between them."""
    row = coded(bits_of("D29B47") + payload(12), [1, 0, 0], [1, 0, 0, 0, 0]) + [1] + [0] * 8
    return on_off(row * 5, 4000, rng, restarts=True), np.arange(5) * len(row) * RATE / 4000


def manchester(payload, rng):
    chips = coded(bits_of("FF2DD4C6") + payload(48), [0, 1], [1, 0])
    return on_off(chips, 8000, rng, restarts=False), [0]


def wide_fsk(payload, rng):
    return fsk(coded(bits_of("AAAA2DD491E7") + payload(64), [-1], [1]), 17240, 45e3), [0]


def gfsk(payload, rng):
    return fsk(coded(bits_of("AAAAD391D391") + payload(96), [-1], [1]), 9600, 4800, 0.27), [0]


def four_level(payload, rng):
    levels = coded(bits_of("1B86E4D25C"), [-1], [1]) + list(rng.choice([-3, -1, 1, 3], 120) / 3)
    return fsk(levels, 4800, 7200, 0.1), [0]


def bpsk(payload, rng):
    chips = coded(bits_of("AA1ACFFC1D63") + payload(128), [-1], [1])
    return gaussian_filter1d(held(chips, 20e3).astype(float), 2), [0]


def capture(sensor, *, seed=0, snr_db=15, carrier_hz=31e3, spread_hz=0, impulses=0, count=6):
    """The samples, and where each packet starts. Strengths vary by 4 dB, and there is DC."""
    rng, pieces, starts = np.random.default_rng(seed), [], []
    for _ in range(count):
        pieces.append(np.zeros(rng.integers(12_000, 20_000)))
        packet, rows = sensor(lambda size: rng.integers(0, 2, size).tolist(), rng)
        starts += [sum(map(len, pieces)) + round(row) for row in rows]
        cycles = (carrier_hz + spread_hz * rng.uniform(-1, 1)) / RATE * np.arange(len(packet))
        gain = 10 ** ((snr_db - 4 * rng.random()) / 20)
        pieces.append(gain * packet * np.exp(2j * np.pi * (cycles + rng.random())))
    samples = np.concatenate([*pieces, np.zeros(15_000)])
    noise = rng.normal(0, 0.5**0.5, (len(samples), 2)) @ [1, 1j]
    noise *= np.where(rng.random(len(samples)) < impulses, 30, 1)
    return (samples + noise + 0.3).astype(np.complex64), starts
