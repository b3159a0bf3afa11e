"""The files that are raced on. Each replaces the last, so that one at a time is on disk."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

import streamdet
from matrix.bench import CHECKOUT
from matrix.scenes import Scene
from streamdet.keywords import flag
from streamdet.sources.files import open_file
from streamdet.sources.formats import encode, parse_datatype

RECORDINGS = CHECKOUT.parent / "shared" / "captures"
SAMPLES = 1 << 25  # of a file, over all its antennas


@dataclass(frozen=True)
class Capture:
    path: str
    format: str
    samples: int
    least: int  # enough for a short run
    channels: int
    rate_hz: float
    templates: list[str]  # .npy files
    models: list[str]
    options: dict  # the detector's keywords
    flags: list[str]  # and the same for the command line


def write(folder, scene, samples=SAMPLES):
    """A file that repeats a scene, and its templates and models."""
    datatype, path = parse_datatype(scene.format), Path(folder) / "capture.bin"
    (data, _), (period, channels) = encode(scene.samples, datatype), scene.samples.shape
    samples //= channels
    path.unlink(missing_ok=True)
    with path.open("wb") as file:
        for _ in range(0, samples, period):
            file.write(data)
        file.truncate(samples * channels * datatype.sample_bytes)
    templates = [str(folder / f"template{number}.npy") for number in range(len(scene.templates))]
    models = [template.replace(".npy", ".npz") for template in templates]
    for waveform, template, model in zip(scene.templates, templates, models, strict=True):
        np.save(template, waveform)
        Path(model).unlink(missing_ok=True)
        streamdet.design(waveform, name=Path(model).stem).save(model)
    # A run that found nothing would spend its time on a diagnosis.
    least = int(max(1 << 16, scene.starts[:2].max() + 4 * max(map(len, scene.templates))))
    layout = str(path), scene.format, samples, least, channels, scene.rate_hz
    options = {keyword: value for keyword, value in scene.options.items() if value}
    return Capture(*layout, templates, models, options, _flags(options))


def _flags(options):
    return [
        flag(keyword) if value is True else f"{flag(keyword)}={value}"
        for keyword, values in options.items()
        for value in np.ravel(values).tolist()
    ]


def cases():
    """What is known of each recording that comes with options for finding its packets."""
    read = {path.parent.name: path.read_text() for path in sorted(RECORDINGS.glob("*/case.json"))}
    known = {name: json.loads(text) | {"name": name} for name, text in read.items()}
    if "adsb-preamble" in known:  # eight microseconds are too few for one false alarm an hour
        known["adsb-preamble"].setdefault("must", {"options": "--format cu8 --envelope --pfa 1e-4"})
    return {name: case for name, case in known.items() if "must" in case}


def recording(folder, case):
    """A real recording as a scene, and a file of 32-bit floats that repeats it."""
    home, words = RECORDINGS / case["name"], case["must"]["options"].split()
    stated = {}
    for name in ("--format", "--rate"):
        if name in words:
            at = words.index(name)
            stated[name], words[at : at + 2] = words[at + 1], []
    source = open_file(home / case["file"], format=stated.get("--format"))
    samples = np.concatenate([chunk.samples.copy() for chunk in source])
    scene = Scene(
        samples.reshape(len(samples), -1),
        [np.load(home / "template.npy")],
        np.sort(case["truth"]),
        case["tolerance_samples"],
        case["sample_rate"],
        format="cf32_le" if source.info.is_complex else "rf32_le",
    )
    return scene, replace(write(folder, scene, SAMPLES // 2), flags=words)


def tally(scene, log, count):
    """How many of the bursts in the first ``count`` samples a log holds, and how much else."""
    period, reach = len(scene.samples), scene.tolerance
    # A burst at the very end may be cut short.
    end = count - max(map(len, scene.templates))
    starts = (np.arange(0, count, period)[:, None] + scene.starts).ravel()
    starts = starts[starts < end]
    records = map(json.loads, log.read_text().splitlines())
    hits = sorted(each["sample"] for each in records if each["type"] == "detection")
    found = at = 0
    for start in starts:
        while at < len(hits) and hits[at] < start - reach:
            at += 1
        if at < len(hits) and hits[at] <= start + reach:
            found, at = found + 1, at + 1
    extra = sum(hit < end - reach for hit in hits) - found
    return f"{found:,} of {len(starts):,}" + f", {extra:,} extra" * (extra > 0)
