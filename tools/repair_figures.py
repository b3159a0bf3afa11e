"""The share of QPSK packets without an error: untreated, behind the best limiters, and cleaned.

    python tools/repair_figures.py [--packets 2000] [--captures ../shared/captures]

With --captures, two recordings of real noise are added. Their level is set so that the median
after the matched filter is that of the Gaussian background.
"""

import argparse
from itertools import chain
from pathlib import Path

import numpy as np
from scipy.io import wavfile
from scipy.signal import firwin, lfilter, oaconvolve, resample_poly

from streamdet import Cleaner
from streamdet.evaluation import packets
from streamdet.kfda.noise import gaussian, named_noise


def clean(samples):
    cleaner = Cleaner()
    return np.concatenate([cleaner.process(samples), cleaner.flush()])


def ringing(rng, count):
    """Impulses on one sample in 200, 34 dB over the background, filtered to half the band."""
    hits = 50 * (rng.random(count) < 0.005) * gaussian(rng, (count,), True)
    return gaussian(rng, (count,), True) + lfilter(2 * firwin(31, 0.5), 1, hits)


def background(baseband):
    return np.median(np.abs(oaconvolve(baseband, packets.pulse(), "same"))) / np.sqrt(np.log(2))


def in_iq(noise):
    return lambda rng, signal: (signal + noise(rng, len(signal)), lambda received: received)


def in_audio(recording, cycles):
    """The packets on a carrier in a real stream, at 8 samples a symbol."""

    def scene(_rng, signal):
        carrier = np.exp(2j * np.pi * cycles * np.arange(2 * len(signal)))
        noise = np.resize(recording, len(carrier))

        def to_baseband(received):
            return resample_poly(2 * received * carrier.conj(), 1, 2)

        sent = (resample_poly(signal, 2, 1) * carrier).real
        return sent + noise / background(to_baseband(noise)), to_baseband

    return scene


def scenes(captures):
    for name in ("gaussian", "mixture", "class-a", "alpha-stable"):
        yield name, in_iq(named_noise(name).sample)
    yield "ringing", in_iq(ringing)
    if captures:
        mains = np.fromfile(captures / "noise-lf-mains/residual.cf32", np.complex64)
        yield "mains", in_iq(lambda _, count: np.resize(mains, count) / background(mains))
        rate_hz, reef = wavfile.read(captures / "noise-reef-snaps/Rattle.wav")
        for carrier_hz in (2000, 6000):
            yield f"reef, at {carrier_hz} Hz", in_audio(reef, carrier_hz / rate_hz)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--packets", type=int, default=2000)
    parser.add_argument("--captures", type=Path)
    arguments = parser.parse_args()
    print("| Noise | Es/N0, dB | Untreated | Best clipper | Best blanker | `clean` |")
    print("|---" * 6 + "|")
    for name, scene in scenes(arguments.captures):
        for spread_db, levels in ((0, "14"), (40, "14 to 54")):
            rng = np.random.default_rng(0)
            symbols, signal = packets.send(rng, arguments.packets, spread_db=spread_db)
            received, to_baseband = scene(rng, signal)
            shares = dict.fromkeys(("untreated", "clipper", "blanker", "clean"), 0.0)
            ours = [("untreated", received), ("clean", clean(received))]
            for kind, treated in chain(ours, packets.limiters(received)):
                shares[kind] = max(shares[kind], packets.survivors(to_baseband(treated), symbols))
            print(f"| {name} | {levels} |", *(f"{s:.3f} |" for s in shares.values()), flush=True)


if __name__ == "__main__":
    main()
