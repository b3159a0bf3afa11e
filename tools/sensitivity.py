"""The SNR per sample at which the streaming Detector reaches Pd 0.9, beside reference detectors.

    python tools/sensitivity.py [noises] [real] [short] [payload] [captures] [interference]

The references are told the noise level and the burst's position, and their thresholds are exact.
"""

import argparse
import logging
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy import optimize, signal, special

import streamdet
from streamdet.evaluation import statistics as stat
from streamdet.evaluation.noise_capture import read_noise
from streamdet.evaluation.roc import TARGET_PD
from streamdet.kfda.noise import NOISES, Noise, mixture, named_noise
from streamdet.kfda.radial import in_scale_units
from streamdet.sources.simulator import qpsk_template
from streamdet.stream import Array

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from support.frames import MODULATIONS, Transmitter, on_air
from support.signals import tally

BURSTS = 2000  # one standard error of the result is about 0.05 dB
SPACING = 2503
PACKETS = 400  # and here about 0.15 dB
CAPTURES = Path(__file__).resolve().parents[2] / "shared" / "captures"
RECORDINGS = {
    "noise-lf-mains": ("residual.cf32", 12_001.145),
    "noise-reef-snaps": ("Rattle.wav", 16_000.0),
}


class Bursts:
    """Evenly spaced copies of a template, at random phases, in one stream of noise."""

    def __init__(self, template: Array, noise: Array, first: int = SPACING // 2) -> None:
        self.noise = noise
        self.starts = np.arange(first, len(noise) - len(template), SPACING)
        self._places = np.add.outer(self.starts, np.arange(len(template)))
        turns = np.exp(2j * np.pi * np.random.default_rng(first).random(len(self.starts)))
        self._copies = np.outer(turns if np.iscomplexobj(noise) else np.sign(turns.real), template)

    def windows(self, snr_db: float) -> Array:
        return self.noise[self._places] + 10 ** (snr_db / 20) * self._copies

    def found(self, snr_db: float, model: streamdet.Model, **options: float) -> float:
        """The share of the bursts that the Detector reports within two samples."""
        stream = self.noise.copy()
        stream[self._places] = self.windows(snr_db)
        hits = np.array([hit.sample for hit in streamdet.detect(stream, model, **options)], int)
        return np.isin(self.starts, np.add.outer(hits, np.arange(-2, 3))).mean()

    def passed(self, snr_db: float, correlator: stat.Correlator, threshold: float) -> float:
        return np.mean(correlator.windows(self.windows(snr_db)) > threshold)


def required_db(pd: Callable[..., float], *arguments: object, **options: float) -> float:
    """The lowest SNR at which ``pd(snr_db, ...)`` reaches the target, to 0.02 dB."""

    def shortfall(snr_db: float) -> float:
        return pd(snr_db, *arguments, **options) - TARGET_PD

    for snr_db in range(-25, 90, 5):
        if shortfall(snr_db) >= 0:
            return optimize.bisect(shortfall, snr_db - 5, snr_db, xtol=0.02)
    return np.inf


def solve_threshold(tail: Callable[[float], float], pfa: float, low: float, high: float) -> float:
    return optimize.brentq(lambda threshold: tail(threshold) - pfa, low, high)


def shaped_threshold(g: Callable, noise: Noise, length: int, is_complex: bool, pfa: float) -> float:
    """For |Σ α_k* g(n_k)| with |α_k| = 1, by inverting the sum's characteristic function."""
    edges = np.concatenate([np.arange(0, 30, 0.01), np.geomspace(30, 1e7, 1500)])
    radii = (edges[1:] + edges[:-1]) / 2
    mass = noise.density(radii, is_complex) * np.diff(edges) * (radii if is_complex else 1)
    mass, values = mass / mass.sum(), g(radii)
    rms = np.sqrt(length * mass @ values**2)
    step = 0.005 / rms
    omegas = (np.arange(3000) + 0.5) * step
    transform = ((special.j0 if is_complex else np.cos)(np.outer(omegas, values)) @ mass) ** length
    # Only the departure from a Gaussian is integrated, which keeps the far tail accurate.
    departure = transform - np.exp(-((omegas * rms) ** 2) / (4 if is_complex else 2))

    def tail(t: float) -> float:
        waves = (
            t * special.j1(t * omegas) if is_complex else 2 / np.pi * np.sin(t * omegas) / omegas
        )
        return gaussian_tail(t / rms, is_complex) - step * waves @ departure

    return solve_threshold(tail, pfa, rms, 8 * rms)


def linear_threshold(noise: Noise, length: int, is_complex: bool, pfa: float) -> float:
    """For a matched filter, whose output is a Gaussian mixture too. ``length`` is a power of 2."""
    for _ in range(length.bit_length() - 1):
        weights = np.outer(noise.weights, noise.weights).ravel()
        variances = np.add.outer(noise.variances, noise.variances).ravel()
        bins = (40 * np.log(variances / variances.min())).astype(int)
        shares, sums = np.bincount(bins, weights), np.bincount(bins, weights * variances)
        noise = mixture(shares[shares > 1e-20], sums[shares > 1e-20] / shares[shares > 1e-20])
    rms = np.sqrt(noise.variances)
    return solve_threshold(
        lambda t: noise.weights @ gaussian_tail(t / rms, is_complex), pfa, 1, 1e9
    )


def gaussian_tail(ratio: Array | float, is_complex: bool) -> Array:
    return np.exp(-(ratio**2)) if is_complex else special.erfc(ratio / np.sqrt(2))


def row(name: str, cells: list) -> None:
    texts = [cell if isinstance(cell, str) else f"{cell:.2f}" for cell in cells]
    print(f"{name:18}" + "".join(f"{text:>10}" for text in texts), flush=True)


def in_each_noise(is_complex: bool) -> None:
    pfa, template = 1e-6, qpsk_template(real=not is_complex)
    print(f"\n128 {'QPSK' if is_complex else 'real ±1'} samples, Pfa {pfa:g}")
    row("", ["oracle", "default", "learned", "clipper", "blanker", "matched"])
    for name in NOISES:
        noise, rng = named_noise(name), np.random.default_rng(0)
        bursts = Bursts(template, noise.sample(rng, BURSTS * SPACING, is_complex))
        models = [
            streamdet.design(template, noise=capture)
            for capture in (None, noise.sample(rng, 200_000, is_complex))
        ]
        ours = [required_db(bursts.found, model, pfa=pfa) for model in models]
        in_units, others = in_scale_units(noise, is_complex), []
        for radial in (
            lambda radii, in_units=in_units: in_units.score(radii, is_complex),
            stat.tuned(stat.clipper, template, noise, is_complex),
            stat.tuned(stat.blanker, template, noise, is_complex),
        ):
            g = stat.along_phase(radial, noise.scale(is_complex))
            threshold = shaped_threshold(g, noise, len(template), is_complex, pfa)
            others.append(required_db(bursts.passed, stat.Correlator(template, g), threshold))
        threshold = linear_threshold(noise, len(template), is_complex, pfa)
        matched = required_db(bursts.passed, stat.Correlator(template), threshold)
        row(name, [others[0], *ours, *others[1:], matched])


def short_templates() -> None:
    print("\nShort QPSK templates in Gaussian noise, 1 false alarm an hour at 1 MS/s")
    row("", ["default", "matched", "loss"])
    noise = named_noise("gaussian")
    stream = noise.sample(np.random.default_rng(0), BURSTS * SPACING)
    for length in (8, 16, 32):
        template = qpsk_template(length)
        bursts = Bursts(template, stream)
        ours = required_db(bursts.found, streamdet.design(template), rate_hz=1e6)
        threshold = linear_threshold(noise, length, True, 1 / 3600e6)
        matched = required_db(bursts.passed, stat.Correlator(template), threshold)
        row(f"{length} samples", [ours, matched, ours - matched])


def packets_need_db(modulation: str, noise: str, payload: int, gap: int) -> float:
    """The energy that a sync word needs before a payload, with packets 1 to 2 ``gap`` apart."""
    rng = np.random.default_rng(0)
    sender = Transmitter(rng, modulation, sync=48, sps=8)
    packets = [sender.packet(payload) for _ in range(PACKETS)]
    background, starts = on_air(rng, [0 * packet for packet in packets], gap, noise)
    signals, model = np.zeros_like(background), streamdet.design(sender.template)
    for start, packet in zip(starts, packets, strict=True):
        signals[start : start + len(packet)] = packet

    def found(snr_db: float) -> float:
        hits = streamdet.detect(background + 10 ** (snr_db / 20) * signals, model, rate_hz=1e6)
        return tally(hits, starts, sender.tolerance)[0] / PACKETS

    return required_db(found) + 10 * np.log10(sender.length)


def with_payloads() -> None:
    print("\nEnergy of a sync word of 48 symbols at 8 samples each, alone and before 500 more")
    print("1 false alarm an hour at 1 MS/s; Gaussian noise, then class A")
    print("Packets fill 37% of the time, and 85% on the busy channel")
    row("", ["alone", "payload", "busy"] * 2)
    for modulation in MODULATIONS:
        cells = [
            packets_need_db(modulation, noise, payload, gap)
            for noise in ("gaussian", "class-a")
            for payload, gap in ((0, 5000), (500, 5000), (500, 500))
        ]
        row(modulation, cells)


def in_recordings() -> None:
    print("\n256 samples (64 symbols) in recorded noise; SNR over the recording's median power")
    row("", ["default", "learned", "matched", "gain", "false"])
    for name, (file, rate_hz) in RECORDINGS.items():
        noise = read_noise(str(CAPTURES / name / file))[0]
        noise = (noise - noise.mean()) / np.median(np.abs(noise - noise.mean()))
        template = signal.resample_poly(qpsk_template(64, real=not np.iscomplexobj(noise)), 4, 1)
        template /= np.sqrt(np.mean(np.abs(template) ** 2))
        passes = [Bursts(template, noise, first) for first in range(0, SPACING, 83)]

        def mean(snr_db: float, method: Callable, *rest: object, passes=passes, **options) -> float:
            return np.mean([method(bursts, snr_db, *rest, **options) for bursts in passes])

        models = [streamdet.design(template), streamdet.design(template, noise=noise)]
        ours = [required_db(mean, Bursts.found, model, rate_hz=rate_hz) for model in models]
        correlator = stat.Correlator(template)
        matched = required_db(mean, Bursts.passed, correlator, correlator.sliding(noise).max())
        false = len(streamdet.detect(noise, models[0], rate_hz=rate_hz))
        row(name, [*ours, matched, matched - ours[0], str(false)])


def with_interference() -> None:
    print("\n128 QPSK samples, 1 false alarm an hour at 1 MS/s; impulses at 40 dB on 1%")
    row("", ["without", "with"])
    rng, count, template = np.random.default_rng(0), PACKETS * SPACING, qpsk_template()
    white, sizes = named_noise("gaussian").sample(rng, 2 * count).reshape(2, count)
    impulses, model = 100 * sizes * (rng.random(count) < 0.01), streamdet.design(template)
    for name, background in {
        "white": white,
        "tone at 20 dB": white + 10 * np.exp(0.3j * np.arange(count)),
        "pole at 0.9": signal.lfilter([1], [1, -0.9], white),
    }.items():
        streams = (Bursts(template, background + impulses * hit) for hit in (0, 1))
        row(name, [required_db(bursts.found, model, rate_hz=1e6) for bursts in streams])


PARTS = {
    "noises": lambda: in_each_noise(is_complex=True),
    "real": lambda: in_each_noise(is_complex=False),
    "short": short_templates,
    "payload": with_payloads,
    "captures": in_recordings,
    "interference": with_interference,
}

if __name__ == "__main__":
    # The warning about short templates would repeat at every step of each search.
    logging.getLogger("streamdet").setLevel(logging.ERROR)
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; the default is all")
    for part in parser.parse_args().parts or PARTS:
        PARTS.get(part, lambda: parser.error(f"the parts are {', '.join(PARTS)}"))()
