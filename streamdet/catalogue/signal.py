"""A signal as the user named it, and what it becomes on a given stream."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamdet.catalogue.entry import OPTIONS, find, read_entry, typed
from streamdet.keywords import as_flags
from streamdet.kfda.design import design
from streamdet.kfda.model import MAX_LENGTH, MIN_LENGTH, Model
from streamdet.output import as_text
from streamdet.stream import Array, InputError, StreamInfo
from streamdet.templates.build import Recipe, build
from streamdet.units import format_number, parse_fraction, parse_samples

_NOT_BUILT = (*OPTIONS, "frequency_hz")
# A channel filter pays only where it leaves out much of the stream.
_WIDEST_CHANNEL = 0.6

log = logging.getLogger("streamdet")


@dataclass(frozen=True)
class Fitted:
    """A signal on one stream: its templates by name, and the detector's keywords."""

    templates: dict[str, Array]
    options: dict[str, Any]


class Signal:
    """NAME or FILE.toml, with any settings after a colon: "lora:sf=9,bw=250k"."""

    def __init__(self, spec: str) -> None:
        name, colon, text = spec.strip().rpartition(":")
        if not colon or text.lower().endswith(".toml"):
            name, text = spec.strip(), ""
        self.path = find(name)
        self.name, self.entry = as_text(self.path.stem), read_entry(self.path)
        with self._named():
            self._variants = list(self.entry.variants(_settings(text)))
            for _, keys in self._variants:
                typed(keys)

    def fit(self, info: StreamInfo, given: dict[str, Any] | None = None) -> Fitted:
        """The templates at the stream's rate. ``given`` are the user's options, which prevail."""
        given = given or {}
        with self._named():
            if not info.rate_hz:
                raise InputError("it needs the stream's sample rate: give --rate")
            for_stream = self.entry.iq if info.is_complex else self.entry.audio
            if for_stream is None:
                raise InputError(
                    "it is for an FM receiver's audio, and this stream is IQ: demodulate it first"
                    if info.is_complex
                    else "it is for IQ samples, and this stream is real: check --format"
                )
            templates, options = {}, []
            for shown, keys in self._variants:
                values = typed(self.entry.waveform) | typed(for_stream) | typed(keys)
                options.append({n: values.pop(n) for n in _NOT_BUILT if n in values})
                label = ",".join(f"{name}={value}" for name, value in shown.items())
                templates[f"{self.name}:{label}" if label else self.name] = _built(values, info)
            if not info.is_complex and given.get("polarity", "either") == "either":
                templates = _without_negatives(templates)
            tuned = [self._tuned(each, given, info, info.rate_hz) for each in _distinct(options)]
            return Fitted(templates, merged(tuned))

    def _tuned(
        self, options: dict[str, Any], given: dict[str, Any], info: StreamInfo, rate_hz: float
    ) -> dict[str, Any]:
        """The entry's options, suited to the stream's rate and tuning."""
        options = dict(options)
        frequencies = options.pop("frequency_hz", [])
        if frequencies and info.frequency_hz and info.is_complex and "offset_hz" not in given:
            options["offset_hz"] = self._offset(frequencies, info.frequency_hz, rate_hz)
        for name in options.keys() & {"holdoff", "coherence"}:
            options[name] = parse_samples(options[name], rate_hz)
        if "clock_error" in options:
            options["clock_error"] = parse_fraction(options["clock_error"])
        if "max_offset_hz" in options:
            options["max_offset_hz"] = min(options["max_offset_hz"], rate_hz / 2)
        if bandwidth_hz := options.pop("bandwidth_hz", None):
            chosen = options | given
            needed = not info.is_complex or (
                chosen.get("envelope") and np.any(chosen.get("offset_hz", 0))
            )
            width_hz = bandwidth_hz + 2 * chosen.get("max_offset_hz", 0)
            if needed or width_hz < _WIDEST_CHANNEL * rate_hz:
                options["bandwidth_hz"] = min(bandwidth_hz, rate_hz)
        return {name: value for name, value in options.items() if name not in given}

    def _offset(
        self, frequencies: list[float], centre_hz: float, rate_hz: float
    ) -> float | tuple[float, ...]:
        """That of each channel which the stream holds."""
        inside = tuple(hz - centre_hz for hz in frequencies if abs(hz - centre_hz) < rate_hz / 2)
        if not inside:
            nearest = min(frequencies, key=lambda hz: abs(hz - centre_hz))
            raise InputError(
                f"it is at {format_number(nearest, 'Hz')}, outside this stream around "
                f"{format_number(centre_hz, 'Hz')}: retune, or say where it is with --offset"
            )
        return inside if len(inside) > 1 else inside[0]

    @contextmanager
    def _named(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"--signal {self.name}: {error}") from None


def models_for(
    signals: Sequence[Signal], others: Sequence[Model], options: dict[str, Any], info: StreamInfo
) -> tuple[list[Model], dict[str, Any]]:
    """The ``others`` and the signals' models, and the user's options with what the signals add."""
    fitted = [signal.fit(info, given_options(options)) for signal in signals]
    added = merged([each.options for each in fitted] + [{} for _ in others])
    models = [
        design(samples, name=name, rate_hz=info.rate_hz)
        for each in fitted
        for name, samples in each.templates.items()
    ]
    if added:
        log.info("%s: using %s", ", ".join(signal.name for signal in signals), as_flags(added))
    return [*others, *models], options | added


def given_options(options: dict[str, Any]) -> dict[str, Any]:
    """Those of the detector's keywords that the user set."""
    return {k: value for k, value in options.items() if value is not None and value is not False}


def merged(options: list[dict[str, Any]]) -> dict[str, Any]:
    """One set of options for templates that share a pass: the most generous of each."""
    for name in ("envelope", "offset_hz"):
        if len({each.get(name) or 0 for each in options}) > 1:
            what = "differ in --envelope" if name == "envelope" else "are on different channels"
            raise InputError(f"the templates {what}, so they cannot share a pass: run each alone")
    result = {name: value for each in options for name, value in each.items()}
    for name, pick, unset in (
        ("max_offset_hz", max, 0),
        ("clock_error", max, 0),
        ("bandwidth_hz", max, np.inf),
        ("coherence", min, np.inf),
        ("min_match", min, 0),
        ("holdoff", min, 0),
    ):
        result[name] = pick((each.get(name, unset) for each in options), default=unset)
        if result[name] == unset:
            del result[name]
    return {name: value for name, value in result.items() if value}


def _settings(text: str) -> dict[str, str]:
    settings: dict[str, str] = {}
    for item in filter(str.strip, text.split(",")):
        name, _, value = (part.strip() for part in item.partition("="))
        if not value or name in settings:
            raise InputError(
                f"cannot read {item!r}: write each setting once, as NAME=VALUE or NAME=ONE+ANOTHER"
            )
        settings[name] = value
    return settings


def _built(values: dict[str, Any], info: StreamInfo) -> Array:
    duration = values.pop("duration", None)
    samples = build(Recipe(**values), info.rate_hz, duration)
    if not MIN_LENGTH <= len(samples) <= MAX_LENGTH:
        raise InputError(
            f"at this rate it has {len(samples):,} samples, and the detector takes {MIN_LENGTH} to "
            f"{MAX_LENGTH:,}: use a {'higher' if len(samples) < MIN_LENGTH else 'lower'} rate"
        )
    return samples


def _distinct(options: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [each for number, each in enumerate(options) if each not in options[:number]]


def _without_negatives(templates: dict[str, Array]) -> dict[str, Array]:
    """Where either sign is reported, a template and its negative are one, with both names."""
    groups: dict[bytes, list[str]] = {}
    for name, samples in templates.items():
        # Adding 0 turns −0 into 0.
        opposite = (-samples + 0.0).tobytes()
        groups.setdefault(opposite if opposite in groups else (samples + 0.0).tobytes(), []).append(
            name
        )
    return {" or ".join(names): templates[names[0]] for names in groups.values()}
