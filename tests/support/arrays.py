"""Scenes for an antenna array, with the truth that scores a beamformer or a detector."""

from dataclasses import dataclass

import numpy as np

from streamdet.kfda.noise import gaussian
from streamdet.sources.simulator import qpsk_template

TEMPLATE = qpsk_template(128)
RATE_HZ = 1e6
# Antenna positions in wavelengths: along the array's face, and along its broadside.
GEOMETRIES = {
    "line": np.arange(5) * 0.5 + 0j,
    "circle": 0.4 * np.exp(2j * np.pi * np.arange(5) / 5),
    "scattered": np.array([0, 0.7 + 0.2j, 1.1 - 0.6j, 2.3 + 0.4j, 2.9 + 1.3j]),
}
JAMMERS = ("gaussian", "tone", "two", "moving", "pulsed", "short pulses")
IMPULSES = ("none", "common", "per antenna", "directional")


def steering(degrees, geometry="line"):
    """Each antenna's gain, one row for each angle from broadside."""
    angles, places = np.radians(degrees)[..., None], GEOMETRIES[geometry]
    return np.exp(2j * np.pi * (places.real * np.sin(angles) + places.imag * np.cos(angles)))


def run(block, samples):
    """A block's whole output."""
    return np.concatenate([block.process(samples), block.flush()])


def qpsk(rng, count):
    return np.exp(0.5j * np.pi * (rng.integers(4, size=count) + 0.5))


def jamming(rng, count, kind, geometry="line"):
    """Interference 30 dB over the noise, from 40° unless it moves."""
    time = np.arange(count)
    if kind == "two":
        second = 31.6 * gaussian(rng, (count, 1), True) * steering(-35, geometry)
        return jamming(rng, count, "tone", geometry) + second
    waveform = np.exp(0.44j * time) if kind == "tone" else gaussian(rng, (count,), True)
    gate = {"pulsed": time % 10_000 >= 7_000, "short pulses": time % 1_000 >= 900, "none": 0}
    degrees = 40 + 30 * time / count if kind == "moving" else 40
    return (31.6 * waveform * gate.get(kind, 1))[:, None] * steering(degrees, geometry)


def impulses(rng, count, kind, geometry="line"):
    """One sample in a hundred, 30 dB over the noise. Directional ones come from anywhere."""
    if kind == "none":
        return np.zeros((count, 1))
    struck = rng.random((count, 5 if kind == "per antenna" else 1)) < 0.01
    if kind == "directional":
        directions = steering(rng.uniform(-90, 90, count), geometry)
        return 31.6 * struck * gaussian(rng, (count, 1), True) * directions
    return 31.6 * struck * gaussian(rng, (count, 5), True)


@dataclass
class Scene:
    samples: np.ndarray
    signal: np.ndarray
    background: np.ndarray  # noise and jamming, without impulses
    starts: np.ndarray
    gains: np.ndarray  # one row for each burst

    def score(self, hits):
        """How many bursts were found, to the sample, and how many other hits there are."""
        found = np.isin(self.starts, [hit.sample for hit in hits]).sum()
        return int(found), len(hits) - int(found)


def scene(
    seed=0,
    *,
    bursts=40,
    spacing=3_000,
    jammer="gaussian",
    impulse="none",
    geometry="line",
    snr_db=-6,
    degrees=(10,),
    templates=(TEMPLATE,),
    offset_hz=0,
):
    """Five antennas in unit noise. Bursts take their directions and templates in turn."""
    rng, count = np.random.default_rng(seed), bursts * spacing
    starts = spacing * np.arange(bursts) + rng.integers(spacing // 2, size=bursts)
    starts[0] = 0
    amplitudes = 10 ** (snr_db / 20) * np.exp(2j * np.pi * rng.random((bursts, 1)))
    gains = amplitudes * steering(np.resize(degrees, bursts), geometry)
    signal = np.zeros((count, 5), complex)
    for number, start in enumerate(starts):
        template = templates[number % len(templates)]
        carrier = np.exp(2j * np.pi * offset_hz / RATE_HZ * np.arange(len(template)))
        signal[start : start + len(template)] = np.outer(template * carrier, gains[number])
    background = gaussian(rng, (count, 5), True) + jamming(rng, count, jammer, geometry)
    samples = signal + background + impulses(rng, count, impulse, geometry)
    return Scene(samples.astype(np.complex64), signal, background, starts, gains)


def sinr_loss_db(scene, output):
    """How far one output channel falls short of weights that know each moment's covariance.

    The weights that the block used are recovered by regression, over stretches in which they are
    constant, and are applied to the signal and to the background apart.
    """
    gains, achieved, best = scene.gains[0], [], []
    for start in range(0, len(output) - 4095, 4096):
        part = slice(start, start + 4096)
        weights = np.linalg.lstsq(scene.samples[part].astype(complex), output[part], rcond=None)[0]
        covariance = scene.background[part].T @ scene.background[part].conj() / 4096
        achieved.append((weights @ covariance @ weights.conj()).real / abs(weights @ gains) ** 2)
        best.append(1 / (gains.conj() @ np.linalg.solve(covariance, gains)).real)
    return 10 * np.log10(np.mean(achieved) / np.mean(best))
