"""GPS L1 C/A signals, made without streamdet's own modulators, and the textbook search for them."""

from functools import cache

import numpy as np
from scipy import fft

RATE, PERIOD = 2.048e6, 2048
# The two stages of the second register that are added for each of the first satellites.
PHASE_TAPS = [(2, 6), (3, 7), (4, 8), (5, 9), (1, 9), (2, 10), (1, 8), (2, 9), (3, 10), (2, 3)]


@cache
def chips(prn):
    first, second, out = [1] * 10, [1] * 10, []
    for _ in range(1023):
        out.append(
            first[9] ^ second[PHASE_TAPS[prn - 1][0] - 1] ^ second[PHASE_TAPS[prn - 1][1] - 1]
        )
        first = [first[2] ^ first[9], *first[:9]]
        second = [sum(second[tap - 1] for tap in (2, 3, 6, 8, 9, 10)) % 2, *second[:9]]
    return 1.0 - 2 * np.array(out)


def code(prn, periods=1):
    return chips(prn)[np.arange(periods * PERIOD) * 1023 // PERIOD % 1023]


def satellite(rng, prn, db_hz, count, delay=0, doppler_hz=0.0, hz_per_s=0.0, bit_periods=20):
    """Its signal over noise of unit power. A code period starts at ``delay``."""
    time = (np.arange(count) - delay) / RATE
    sent = np.floor(time * (1 + doppler_hz / 1575.42e6) * 1.023e6 + 1e-6).astype(int)
    bits = rng.choice([-1, 1], count // (PERIOD * bit_periods) + 3)[sent // (1023 * bit_periods)]
    cycles = doppler_hz * time + hz_per_s * time**2 / 2 + rng.random()
    level = np.sqrt(10 ** (db_hz / 10) / RATE)
    return level * bits * chips(prn)[sent % 1023] * np.exp(2j * np.pi * cycles)


def textbook(samples, prns, periods, dopplers_hz):
    """[satellite, Doppler, code phase]: circular correlations' powers, summed over periods."""
    rows = samples[: periods * PERIOD].reshape(periods, PERIOD).astype(np.complex64)
    codes = fft.fft([code(prn) for prn in prns]).conj().astype(np.complex64) / PERIOD**0.5
    sums = np.empty((len(prns), len(dopplers_hz), PERIOD), np.float32)
    for column, hz in enumerate(dopplers_hz):
        carrier = np.exp(-2j * np.pi * hz / RATE * np.arange(PERIOD)).astype(np.complex64)
        spectra = fft.fft(rows * carrier)
        for row, each in enumerate(codes):
            sums[row, column] = (np.abs(fft.ifft(spectra * each, overwrite_x=True)) ** 2).sum(
                axis=0
            )
    return sums
