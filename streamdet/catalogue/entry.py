"""An entry's file: what it holds, how it is read, and how its settings are applied."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any, Literal, get_args, get_origin, get_type_hints

import msgspec

from streamdet.keywords import flag, suggest
from streamdet.stream import InputError
from streamdet.templates.build import Recipe
from streamdet.toml_files import read_toml
from streamdet.units import parse_count, parse_number

FOLDER = Path(__file__).with_name("signals")
MOST_VARIANTS = 256

# The keys that say how to search, by the detector's keywords, with their types.
OPTIONS = {
    "offset_hz": float,
    "bandwidth_hz": float,
    "max_offset_hz": float,
    "clock_error": str,
    "coherence": str,
    "envelope": bool,
    "min_match": float,
    "holdoff": str,
}
_HINTS = get_type_hints(Recipe)
_TYPES: dict[str, Any] = {
    **{f.name: (*get_args(_HINTS[f.name]), bool)[0] for f in fields(Recipe)},
    **OPTIONS,
    "duration": str,
    "frequency_hz": list,
}
_NAMES = {flag(name)[2:]: name for name in _TYPES}

Keys = dict[str, Any]  # as the file spells them, such as {"max-offset": "3k"}


class Setting(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What may follow the name, as in lora:sf=9. Its value sets one key, or picks a choice."""

    help: str = ""
    default: str | int | float | None = None  # without one, every choice is sought
    sets: str | None = None
    choices: dict[str, Keys] = {}


class Entry(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One signal. It suits IQ streams if it has ``iq``, and real ones if it has ``audio``."""

    title: str
    waveform: Keys
    source: str = ""
    notes: str = ""
    iq: Keys | None = None
    audio: Keys | None = None
    settings: dict[str, Setting] = {}

    def variants(self, given: Mapping[str, str]) -> Iterator[tuple[dict[str, str], Keys]]:
        """For each template wanted: the settings that tell it apart, and the keys that they set."""
        for name in given.keys() - self.settings.keys():
            raise InputError(f"it has no setting {name!r}: {suggest(name, self.settings)}")
        choices = [_choices(name, each, given.get(name)) for name, each in self.settings.items()]
        if math.prod(map(len, choices)) > MOST_VARIANTS:
            raise InputError(f"its settings make over {MOST_VARIANTS} templates: choose some")
        for picked in itertools.product(*choices):
            shown = {
                name: value
                for name, values, (value, _) in zip(self.settings, choices, picked, strict=True)
                if name in given or len(values) > 1
            }
            yield shown, {key: value for _, keys in picked for key, value in keys.items()}


def names() -> list[str]:
    """The signals that come with streamdet."""
    return sorted(path.stem for path in FOLDER.glob("*.toml"))


def find(name: str) -> Path:
    """The file of a catalogue's name, or a user's own file."""
    if name.lower().endswith(".toml"):
        return Path(name)
    if name.lower() not in names():
        raise InputError(f"no signal is called {name!r}: {suggest(name, names())}")
    return FOLDER / f"{name.lower()}.toml"


def read_entry(path: Path) -> Entry:
    """Read a file, and check every key in it."""
    document = read_toml(path, "a signal's TOML file")
    try:
        entry = msgspec.convert(document, Entry)
        choices = [keys for each in entry.settings.values() for keys in each.choices.values()]
        for keys in (entry.waveform, entry.iq, entry.audio, *choices):
            typed(keys or {})
        if entry.iq is None and entry.audio is None:
            raise InputError("add [iq] or [audio], for the streams that it suits")
        for name, setting in entry.settings.items():
            if bool(setting.sets) == bool(setting.choices):
                raise InputError(f"the setting {name!r} needs either sets or choices")
            if setting.sets and setting.default is None:
                raise InputError(f"the setting {name!r} needs a default")
    except (InputError, msgspec.ValidationError) as error:
        raise InputError(f"{path}: {error}") from None
    return entry


def typed(keys: Keys) -> dict[str, Any]:
    """The same values under the library's keywords, with 2.4M read as a number."""
    values = {}
    for key, value in keys.items():
        name = _NAMES.get(key.replace("_", "-"))
        if name is None:
            raise InputError(f"unknown key {key!r}: {suggest(key, _NAMES)}")
        try:
            values[name] = _converted(value, _TYPES[name])
        except (InputError, msgspec.ValidationError) as error:
            raise InputError(f"{key}: {error}") from None
    return values


def _converted(value: Any, kind: Any) -> Any:
    if kind is list:
        return [parse_number(each) for each in (value if isinstance(value, list) else [value])]
    if kind is float:
        return parse_number(value)
    if kind is int:
        return parse_count(value)
    if get_origin(kind) is Literal and value not in get_args(kind):
        raise InputError(f"{value!r} is unknown: {suggest(str(value), get_args(kind))}")
    # TOML reads 0x0F as 15, which has lost its digits.
    if kind is str and not isinstance(value, str):
        raise InputError("write it in quotes")
    return msgspec.convert(value, kind)


def _choices(name: str, setting: Setting, given: str | None) -> list[tuple[str, Keys]]:
    if given is None and setting.default is None:
        return list(setting.choices.items())
    values = dict.fromkeys(str(setting.default if given is None else given).split("+"))
    if setting.sets:
        return [(value, {setting.sets: value}) for value in values]
    for value in values.keys() - setting.choices.keys():
        raise InputError(f"{name} cannot be {value!r}: choose from {', '.join(setting.choices)}")
    return [(value, setting.choices[value]) for value in values]
