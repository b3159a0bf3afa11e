"""The files that are raced on. Each replaces the last, so that one at a time is on disk."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.signal import lfilter, resample_poly

import streamdet
from matrix.bench import CHECKOUT
from streamdet.kfda.noise import named_noise
from streamdet.sources.files import open_file
from streamdet.sources.formats import encode, parse_datatype

RECORDINGS = CHECKOUT.parent / "shared" / "captures"
RATE_HZ = 2.4e6
SAMPLES = 1 << 25
_TILE = 1 << 21  # a file repeats this many samples, which no processor cache holds
_PERIOD = 1 << 16  # samples per burst
_RMS = 1 / 32  # of the background, which leaves integer formats room for bursts


@dataclass(frozen=True)
class Capture:
    path: str
    format: str
    samples: int
    channels: int
    rate_hz: float
    templates: list[str]  # .npy files
    models: list[str]


def synthetic(
    folder,
    *,
    length=128,
    noise="gaussian",
    format="cf32_le",
    templates=1,
    channels=1,
    kind="psk",
    busy=False,
    lengths_apart=16,
    samples=SAMPLES,
):
    """Noise with bursts well over the threshold, at least so many of their lengths apart.

    If ``busy``, half the time is strong packets.
    """
    rng = np.random.default_rng(0)
    is_complex = parse_datatype(format).is_complex
    waveforms = [_waveform(rng, length, kind if is_complex else "real") for _ in range(templates)]
    tile = np.stack([_noise(rng, noise, is_complex) for _ in range(channels)], axis=1)
    period = 32 * length if busy else max(_PERIOD, lengths_apart * length)
    gain = 30 if busy else (1000 / length) ** 0.5 * (3 if kind == "ook" else 1)
    for number, start in enumerate(range(period // 8, _TILE - period // 2, period)):
        burst = waveforms[number % templates]
        if busy:
            burst = np.concatenate([burst, _waveform(rng, 15 * length, kind)])
        if kind == "narrow":
            burst = burst * np.exp(2j * np.pi * 300e3 / RATE_HZ * np.arange(length))
        tile[start : start + len(burst)] += gain * burst[:, None]
    return _written(folder, _RMS * tile, format, samples, RATE_HZ, waveforms)


def recording(folder, name):
    """A real recording, repeated."""
    case = json.loads((RECORDINGS / name / "case.json").read_text())
    path, rate_hz = RECORDINGS / name / case["file"], case["sample_rate"]
    source = open_file(path, format=None if path.suffix == ".wav" else case["format"])
    tile = np.concatenate([chunk.samples.copy() for chunk in source])
    format = "cf32_le" if source.info.is_complex else "rf32_le"
    template = np.load(RECORDINGS / name / "template.npy")
    return _written(folder, tile[:, None], format, SAMPLES // 4, rate_hz, [template])


def _waveform(rng, length, kind):
    if kind == "narrow":  # 20 kHz wide
        return resample_poly(_waveform(rng, length // 120, "psk"), 120, 1)
    if kind == "oversampled":
        return resample_poly(_waveform(rng, length // 64, "psk"), 64, 1)
    if kind == "ook":
        return np.repeat(rng.permutation(length // 2) % 2, 2).astype(float)
    return rng.choice([1.0, -1.0] if kind == "real" else [1, 1j, -1, -1j], length)


def _noise(rng, name, is_complex):
    if name == "coloured":
        return lfilter([0.3], [1, -0.95], _noise(rng, "gaussian", is_complex))
    if name == "tone":
        return _noise(rng, "gaussian", True) + 30 * np.exp(2j * np.pi * 29 / 256 * np.arange(_TILE))
    return named_noise(name).sample(rng, _TILE, is_complex)


def _written(folder, tile, format, samples, rate_hz, waveforms):
    datatype, path = parse_datatype(format), Path(folder) / "capture.bin"
    data, _ = encode(tile, datatype)
    path.unlink(missing_ok=True)
    with path.open("wb") as file:
        for _ in range(0, samples, len(tile)):
            file.write(data)
        file.truncate(samples * tile.shape[1] * datatype.sample_bytes)
    templates = [str(folder / f"template{number}.npy") for number in range(len(waveforms))]
    models = [template.replace(".npy", ".npz") for template in templates]
    for waveform, template, model in zip(waveforms, templates, models, strict=True):
        np.save(template, waveform)
        Path(model).unlink(missing_ok=True)
        streamdet.design(waveform, name=Path(model).stem).save(model)
    return Capture(str(path), format, samples, tile.shape[1], rate_hz, templates, models)
