"""The simulator as a source: ``sim:key=value,key=value``."""

from collections.abc import Iterator
from dataclasses import fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args

import msgspec
import numpy as np

from streamdet.dsp.resample import resample
from streamdet.kfda.model import MAX_LENGTH, MIN_LENGTH, Model
from streamdet.output import GrowingFile, atomic_write, check_apart, check_destination
from streamdet.sources.files import files_behind
from streamdet.sources.simulator.render import BLOCK, Simulation
from streamdet.sources.simulator.scene import Scene, qpsk_template
from streamdet.sources.waveforms.read import read_template
from streamdet.stream import Array, Chunk, InputError, Source, StreamInfo
from streamdet.units import format_number, parse_number, parse_samples

_TYPES: dict[str, Any] = {field.name: field.type for field in fields(Scene)}
_TYPES |= {"length": int, "template": str, "truth": str, "save_template": str, "overwrite": bool}
_SPANS = ("samples", "period", "payload", "jammer_period")
# A unit may be left off a key, as it is off the flags.
_KEYS = {key.removesuffix(unit): key for unit in ("_hz", "_db") for key in _TYPES}
_KEYS |= {"angle": "angle_deg", "duration": "samples", "jammer": "jammer"}


class SimulatorSource(Source):
    """Yields a simulation block by block, and logs each burst as its first sample goes out."""

    length: int

    def __init__(self, simulation: Simulation, truth: GrowingFile | None = None) -> None:
        scene = simulation.scene
        self._simulation = simulation
        self.length = scene.samples
        self.info = StreamInfo(
            is_complex=not scene.real,
            channels=scene.channels,
            rate_hz=scene.rate_hz,
            full_scale=scene.clip and scene.clip * 10 ** (scene.gain_db / 20),
        )
        self.description = (
            f"simulating {scene.samples:,} samples of {scene.noise} noise "
            f"at {format_number(scene.rate_hz, 'S/s')}, seed {scene.seed}"
        )
        self._truth = truth

    def __iter__(self) -> Iterator[Chunk]:
        for start in range(0, self.length, BLOCK):
            stop = min(start + BLOCK, self.length)
            if self._truth:
                bursts = self._simulation.truth(start, stop)
                self._truth.append(msgspec.json.Encoder().encode_lines(bursts))
            yield Chunk(start, self._simulation.read(start, stop))

    def close(self) -> None:
        if self._truth:
            self._truth.close()


def open_simulator(spec: str, **flags: float) -> SimulatorSource:
    """Open ``sim:``, followed by any of Scene's fields and the keys that name files.

    ``flags`` are further fields, as the command line gives them.
    """
    pairs = (f"{name.removesuffix('_hz')}={value}" for name, value in flags.items())
    settings = _parse(",".join([spec.removeprefix("sim:"), *pairs]))
    given, length = settings.pop("template", None), settings.pop("length", None)
    truth, saved = settings.pop("truth", None), settings.pop("save_template", None)
    overwrite = settings.pop("overwrite", False)
    scene = Scene(**settings)
    if length is not None and (given or not 0 < length <= MAX_LENGTH):
        raise InputError(f"length (8 to {MAX_LENGTH:,}) is for the simulator's own template only")
    template = (
        _read_template(given, scene.rate_hz)
        if given
        else qpsk_template(length or 128, real=scene.real)
    )
    simulation = Simulation(scene, template)
    if saved and not saved.lower().endswith(".npy"):
        raise InputError("save_template writes a NumPy file: give a name ending in .npy")
    check_apart(files_behind([given] if given else []), filter(None, (truth, saved)))
    for path in filter(None, (truth, saved)):
        check_destination(path, overwrite=True)
        if Path(path).is_file() and not overwrite:
            raise InputError(f"{path} exists: choose another name, or add overwrite=true to sim:")
    if saved:
        with atomic_write(saved, overwrite=overwrite) as file:
            np.save(file, template)
    return SimulatorSource(simulation, GrowingFile(truth, overwrite=overwrite) if truth else None)


def named_files(spec: str, *keys: str) -> list[Path]:
    """The files that these keys of ``sim:`` name."""
    settings = _parse(spec.removeprefix("sim:"))
    return [Path(settings[key]) for key in keys if key in settings]


def _parse(text: str) -> dict[str, Any]:
    texts: dict[str, str] = {}
    for pair in filter(str.strip, text.split(",")):
        written, equals, value = (part.strip() for part in pair.partition("="))
        key = _KEYS.get(written.replace("-", "_"))
        if key is None:
            nearest = get_close_matches(written, _KEYS, 1, 0)[0]
            raise InputError(f"the simulator has no setting {written!r}: did you mean {nearest}?")
        if key in texts or not (value or (_TYPES[key] is bool and not equals)):
            raise InputError(f"give the simulator's {written} once, as {written}=VALUE")
        texts[key] = value or "true"
    rate_hz = parse_number(texts.get("rate_hz", Scene.rate_hz))
    return {key: _convert(key, value, rate_hz) for key, value in texts.items()}


def _convert(key: str, text: str, rate_hz: float) -> Any:
    kind = _TYPES[key]
    value: Any = text
    if key in _SPANS:
        value = parse_samples(text, rate_hz)
    elif key == "jammer_deg":
        value = [parse_number(angle) for angle in text.split("/")]
    elif kind is float or float in get_args(kind):
        value = parse_number(text)
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError:
        choices = " or ".join(get_args(kind)) or {bool: "true or false"}.get(kind, "a whole number")
        raise InputError(f"the simulator's {key} cannot be {text!r}: give {choices}") from None


def _read_template(path: str, rate_hz: float) -> Array:
    """The waveform at the stream's rate, as the detector will look for it."""
    if path.lower().endswith(".npz"):
        model = Model.load(path)
        template, own_rate_hz = model.template, model.rate_hz
    else:
        template, own_rate_hz = read_template(path)
    if not own_rate_hz or own_rate_hz == rate_hz:
        return template
    ratio = rate_hz / own_rate_hz
    if not MIN_LENGTH <= len(template) * ratio <= MAX_LENGTH:
        raise InputError(
            f"{path} would have {len(template) * ratio:,.0f} samples at this rate: "
            f"give rate={own_rate_hz:g}, which is its own"
        )
    return resample(template, ratio)
