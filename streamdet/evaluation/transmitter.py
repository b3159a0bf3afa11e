"""Measures a transmitter that a search missed: its clock, its carrier and its deviation."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamdet.detector.detector import detect
from streamdet.detector.options import Options
from streamdet.detector.phase_free.keying import front_for
from streamdet.detector.plan.channels import asked_offsets
from streamdet.detector.plan.clock import MOST_CLOCKS, clock_errors
from streamdet.detector.plan.waveform import at_stream_rate
from streamdet.dsp.resample import resample
from streamdet.kfda.band import occupied_band
from streamdet.kfda.model import Model, by_name
from streamdet.sources.blocks import first_channel
from streamdet.stream import Array, Detection, InputError

_CLOCK_REACHES = (0.12, 0.06, 0.03, 0.01, 0.001)
_MOST_SAMPLES = 1 << 19  # of all the templates at all their clock rates
_MOST_CHANNELS = 8  # that advice lists
_ROOM = 1.3  # advice covers this many times what was measured


class Transmitter(NamedTuple):
    """What was measured of the best burst."""

    clock_error: float
    offset_hz: float | None
    deviation_hz: tuple[float, float] | None  # its own and the template's, for FSK


def found_in(samples: Array, models: Sequence[Model], options: dict[str, Any]) -> list[Detection]:
    """The detections, or none if these options do not suit this stream."""
    try:
        return detect(samples, list(models), **options)
    except InputError:
        return []


def measure(
    samples: Array,
    models: Sequence[Model],
    options: dict[str, Any],
    tunings: Sequence[dict[str, Any]],
) -> Transmitter | None:
    """Search a wide range of clock rates, with each of these changes of tuning."""
    rate_hz = options["rate_hz"]
    templates = [at_stream_rate(model, rate_hz)[1] for model in models]
    wide = options | {"clock_error": _widest_clock(templates)}
    found = [hit for tuning in tunings for hit in found_in(samples, models, wide | tuning)]
    if not found:
        return None
    best = max(found, key=lambda hit: hit.score)
    template = dict(zip(by_name(models), templates, strict=True))[best.template]
    has_carrier = rate_hz and np.iscomplexobj(samples) and not options.get("envelope")
    deviation = None
    if has_carrier:
        deviation = _deviations(first_channel(samples), template, best, rate_hz)
    # A fitted clock is never quite right, and an error that needs no search is no cause.
    error = best.clock_error or 0.0
    error *= any(len(clock_errors(each, abs(error))) > 1 for each in templates)
    return Transmitter(error, best.offset_hz if has_carrier else None, deviation)


def busy_channels(
    samples: Array, models: Sequence[Model], options: dict[str, Any], guesses_hz: Sequence[float]
) -> dict[str, Any] | None:
    """The options that cover bursts on several channels, if that is where they are.

    ``guesses_hz`` are possible carriers, the likeliest first.
    """
    rate_hz = options["rate_hz"]
    bands = (occupied_band(at_stream_rate(model, rate_hz)[1]) for model in models)
    width_hz = rate_hz * max(high - low for low, high in bands)
    centres: list[float] = []
    for hz in guesses_hz:
        if len(centres) < _MOST_CHANNELS and all(abs(hz - other) > width_hz for other in centres):
            centres.append(hz)
    if len(centres) < 2:
        return None
    # In one search, what a burst leaks into the other channels is not taken for more bursts.
    trial = {"offset_hz": centres, "max_offset_hz": width_hz / 4, "raster_hz": None}
    carriers: dict[float, list[float]] = defaultdict(list)
    for hz in (hit.offset_hz or 0.0 for hit in found_in(samples, models, options | trial)):
        carriers[min(centres, key=lambda centre: abs(centre - hz))].append(hz)
    if len(carriers) < 2:
        return None
    changes: dict[str, Any] = {
        "offset_hz": tuple(sorted(round((min(each) + max(each)) / 2) for each in carriers.values()))
    }
    if not options.get("max_offset_hz"):
        changes["max_offset_hz"] = float(f"{width_hz / 4:.2g}")
    return changes


def distance_hz(offset_hz: float, options: dict[str, Any]) -> float:
    """From the nearest channel that the options name."""
    return float(np.abs(np.subtract(asked_offsets(Options(**options)), offset_hz)).min())


def remedies(found: Transmitter, options: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Options that may cover the transmitter, the quickest first. None was given already."""
    clock: dict[str, Any] = {}
    if abs(found.clock_error) > Options(**options).most_clock_error:
        clock = {"clock_error": float(f"{_ROOM * abs(found.clock_error):.2g}")}
        yield clock
    if found.offset_hz is not None:
        distance = distance_hz(found.offset_hz, options)
        if distance > options.get("max_offset_hz", 0):
            reach = min(float(f"{_ROOM * distance:.2g}"), options["rate_hz"] / 2)
            # Moving a search that is there already costs no time, and widening it does.
            moved: list[dict[str, Any]] = [{"offset_hz": round(found.offset_hz)}] * bool(
                options.get("max_offset_hz")
            )
            for tuning in (*moved, {"max_offset_hz": reach}):
                yield tuning | clock


def in_words(found: Transmitter) -> str:
    """Such as "a clock 3.2% slow and a frequency offset of +12,000 Hz"."""
    parts = []
    if error := found.clock_error:
        parts.append(f"a clock {100 * abs(error):.2g}% {'fast' if error > 0 else 'slow'}")
    if found.offset_hz is not None:
        parts.append(f"a frequency offset of {found.offset_hz:+,.0f} Hz")
    if found.deviation_hz:
        own, expected = (f"{float(f'{hz:.3g}'):,.0f} Hz" for hz in found.deviation_hz)
        parts.append(f"a deviation of {own} (the template's is {expected})")
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def _widest_clock(templates: Sequence[Array]) -> float:
    """The widest search that takes no more than a moment."""
    if 3 * sum(map(len, templates)) > _MOST_SAMPLES:
        return 0.0
    for reach in _CLOCK_REACHES:
        counts = np.array([len(clock_errors(template, reach)) for template in templates])
        if counts.max() <= MOST_CLOCKS and counts @ list(map(len, templates)) <= _MOST_SAMPLES:
            return reach
    return 0.0


def _deviations(
    samples: Array, template: Array, hit: Detection, rate_hz: float
) -> tuple[float, float] | None:
    """Half the distance between a burst's two tones, and the template's. None unless it is FSK."""
    front = front_for(template, Options())
    burst = samples[hit.sample : hit.sample + hit.length]
    if not front or not front.lag or len(burst) < hit.length:
        return None

    def deviation_hz(values: Array) -> float:
        # The template, at the burst's clock rate, says when each tone is on.
        sent = resample(template, len(values) / len(template))
        expected, products = (x[front.lag :] * x[: -front.lag].conj() for x in (sent, values))
        turns = np.angle(expected * expected.mean().conjugate())
        middle, swing = (turns.max() + turns.min()) / 2, np.ptp(turns) / 2
        high, low = (products[sign * (turns - middle) > 0.7 * swing].sum() for sign in (1, -1))
        return (
            float(np.angle(high * low.conjugate()) % (2 * np.pi))
            / (4 * np.pi * front.lag)
            * rate_hz
        )

    return deviation_hz(burst), deviation_hz(template)
