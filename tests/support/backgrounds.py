"""Streams that hold no burst, in which every detection is a false alarm."""

from functools import partial

import numpy as np

from support.signals import NOISES, noise, ringing_impulses


def ringing(rng, count, is_complex=True):
    values = ringing_impulses(rng, count).astype(np.complex64)
    return values if is_complex else values.real


def tone_and_dc(rng, count, is_complex=True):
    """A tone 30 dB over the noise, at a frequency that oversampled templates cover too."""
    tone = 10**1.5 * np.exp(0.31j * np.arange(count))
    tone = tone + (20 - 7j) if is_complex else np.sqrt(2) * tone.real + 20
    values = noise(rng, count, is_complex=is_complex)
    return values + tone.astype(values.dtype)


def gain_steps(rng, count, is_complex=True):
    """The gain jumps to anywhere within 60 dB, every 20,000 samples on average."""
    edges = np.sort(rng.integers(0, count, count // 20_000))
    gains = 10 ** rng.uniform(0, 3, len(edges) + 1).astype(np.float32)
    return noise(rng, count, is_complex=is_complex) * np.repeat(gains, np.diff([0, *edges, count]))


BACKGROUNDS = {name: partial(noise, name=name) for name in NOISES} | {
    "ringing impulses": ringing,
    "tone and DC": tone_and_dc,
    "gain steps": gain_steps,
}
