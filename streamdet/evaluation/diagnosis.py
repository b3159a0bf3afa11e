"""Why nothing was found. Each suspicion is tried on an excerpt, and the detector judges it."""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from streamdet.detector.options import Options
from streamdet.detector.plan.threshold import short_warnings_withheld
from streamdet.detector.plan.waveform import at_stream_rate, rate_ratio
from streamdet.dsp.resample import resample
from streamdet.evaluation.transmitter import (
    Transmitter,
    busy_channels,
    distance_hz,
    found_in,
    in_words,
    measure,
    remedies,
)
from streamdet.keywords import as_flags
from streamdet.kfda.model import MIN_LENGTH, Model
from streamdet.sources.blocks import blocks, first_channel
from streamdet.stream import Array, Source
from streamdet.templates.carrier import carrier_offset

_SCANNED_SAMPLES = 1 << 25
_BLOCK = 1 << 15
_KEPT_BLOCKS = 4
_EXCERPT = 1 << 18  # samples at most, unless one block is more: the trials take 200 bytes for each
_CANDIDATES = 32
_UNTUNED = {"offset_hz": 0.0, "max_offset_hz": 0.0, "raster_hz": None, "bandwidth_hz": None}
_SWAPPED = (
    "I and Q are swapped: "
    "mirror the template with 'streamdet template TEMPLATE --start 0 --conjugate -o NEW'"
)


@short_warnings_withheld()
def likely_cause(
    source: Source, models: Sequence[Model], *, passed: bool = False, **options: Any
) -> str:
    """One line with the cause and its remedy. ``options`` are those the detector was given.

    ``passed`` says that a score was over the threshold.
    """
    options = options | {"rate_hz": options.get("rate_hz") or source.info.rate_hz, "threads": 1}
    span = Options(rate_hz=options["rate_hz"], coherence=options.get("coherence")).coherent_samples
    if span:
        models = [_first_pieces(model, span, len(models), options["rate_hz"]) for model in models]
    templates = [at_stream_rate(model, options["rate_hz"])[1] for model in models]
    longest = max(map(len, templates))
    samples = _loudest(source, max(_BLOCK, min(8 * longest, _EXCERPT // 2), 3 * longest))
    if len(samples) < min(map(len, templates)):
        return "the capture is shorter than the template"
    if np.mean(~(abs(samples) < 1e12)) > 0.01:
        return "many samples are huge or not finite, so they may not be floats: check --format"
    samples = np.nan_to_num(samples, posinf=0, neginf=0)
    if not samples.any():
        return "the samples are all zero"
    coherent = [template[:span] for template in templates]
    for cause, trial, changes in _suspicions(samples, models, coherent, options):
        if found_in(trial, models, options | changes):
            return cause
    if passed:
        return (
            "something matches the template in part, but was rejected as a look-alike, or by "
            "--min-match: check the template's bits, symbol rate and modulation"
        )
    return (
        "no trace of the template at any frequency offset, with I and Q either way round: "
        "the signal is absent or too weak, or --format, --rate or the template is wrong"
    )


def _first_pieces(model: Model, span: int, models: int, rate_hz: float | None) -> Model:
    """As many of a template's pieces as keep the trials short, with so many models."""
    kept = max(
        round(max(_EXCERPT // (models * span), 1) * span / rate_ratio(model, rate_hz)), MIN_LENGTH
    )
    return replace(model, template=model.template[:kept], alpha=model.alpha[:kept])


def _loudest(source: Source, size: int) -> Array:
    """The few blocks with the most signal, joined in order."""
    kept: list[tuple[float, int, Array]] = []
    most = min(max(_EXCERPT // size, 1), _KEPT_BLOCKS)
    for number, block in enumerate(islice(blocks(source, size), _SCANNED_SAMPLES // size)):
        with np.errstate(all="ignore"):
            level = float(np.nan_to_num(abs(block.samples[::31]).sum(), nan=np.inf))
        if len(kept) < most or level > kept[0][0]:
            keep = heapq.heappush if len(kept) < most else heapq.heapreplace
            keep(kept, (level, number, block.samples.copy()))
    kept.sort(key=lambda entry: entry[1])
    return np.concatenate([samples for _, _, samples in kept] or [np.empty(0)])


def _suspicions(
    samples: Array, models: Sequence[Model], templates: list[Array], options: dict[str, Any]
) -> Iterator[tuple[str, Array, dict[str, Any]]]:
    """Causes, each with the samples and the options that would undo it."""
    if options.get("min_match"):
        yield "--min-match rejects every candidate: lower it", samples, {"min_match": 0.0}
    if options.get("polarity", "either") != "either":
        yield "the bursts have the other sign: change --polarity", samples, {"polarity": "either"}
    fits = _ranked_fits(samples, templates) if np.iscomplexobj(samples) else {}
    carriers = _carriers(fits) if fits else []
    rate_hz, tunings = options["rate_hz"] or 0.0, [dict[str, Any]()]
    # An estimate of the carrier is good to a cycle or so over the template.
    doubt_hz = rate_hz / max(map(len, templates))
    if carriers and rate_hz:
        likeliest = {"offset_hz": dict(carriers)[False] * rate_hz, "max_offset_hz": doubt_hz}
        tunings.append(likeliest | {"raster_hz": None})
        if any(np.any(options.get(name)) for name in _UNTUNED):
            tunings.append(_UNTUNED)
    transmitter = measure(samples, models, options, tunings)
    if transmitter and transmitter.offset_hz is not None:
        clock = next(remedies(transmitter._replace(offset_hz=None), options), {})
        guesses_hz = [transmitter.offset_hz, *(offset * rate_hz for offset, _ in fits[False])]
        if changes := busy_channels(samples, models, options | clock, guesses_hz):
            cause = f"there are bursts on {len(changes['offset_hz'])} channels"
            yield f"{cause}: try {as_flags(changes | clock)}", samples, changes | clock
    # A mere offset is measured better below, where I and Q are tried either way round.
    if transmitter and (transmitter.clock_error or transmitter.deviation_hz):
        yield from _mistunings(transmitter, samples, options)
    if carriers:
        centred = {"offset_hz": 0.0, "max_offset_hz": doubt_hz / 8, "raster_hz": None}
        for swapped, offset in carriers:
            turn = np.exp(-2j * np.pi * offset * np.arange(len(samples))).astype(np.complex64)
            trial = ((samples.conj() if swapped else samples).T * turn).T
            # A mirrored template meets the capture as it is, at the mirrored offset.
            offset = -offset if swapped else offset
            causes = [_SWAPPED] if swapped else []
            beyond = distance_hz(offset * rate_hz, options)
            is_off = abs(offset) * max(map(len, templates)) > 0.25 or np.any(
                options.get("offset_hz")
            )
            if is_off and beyond >= options.get("max_offset_hz", 0):
                causes.append(_off_centre(offset, options["rate_hz"]))
            if causes:
                yield "; and ".join(causes), trial, centred
        if transmitter:
            yield from _mistunings(transmitter, samples, options)
        yield _SWAPPED, samples.conj(), {"offset_hz": np.negative(options.get("offset_hz", 0.0))}
        if not options.get("envelope") and all(
            abs(t).std() > 0.3 * abs(t).mean() for t in templates
        ):
            yield "only the envelope matches: add --envelope", samples, {"envelope": True}
    for factor in (2.0, 0.5):
        cause = f"the capture has {factor:g} times the template's sample rate: check --rate"
        if samples.ndim == 1:
            yield cause, resample(samples, 1 / factor), {}


def _mistunings(
    transmitter: Transmitter, samples: Array, options: dict[str, Any]
) -> Iterator[tuple[str, Array, dict[str, Any]]]:
    for changes in remedies(transmitter, options):
        yield f"{in_words(transmitter)}: try {as_flags(changes)}", samples, changes


def _off_centre(offset: float, rate_hz: float | None) -> str:
    if rate_hz is None:
        return (
            f"a frequency offset of {offset:+.3g} of the sample rate: give --rate and --max-offset"
        )
    hz = offset * rate_hz
    return (
        f"a frequency offset of {hz:+,.0f} Hz: "
        f"try --max-offset {float(f'{1.5 * abs(hz):.2g}'):.10g}, or --offset {hz:.0f}"
    )


def _ranked_fits(samples: Array, templates: list[Array]) -> dict[bool, list[tuple[float, float]]]:
    """By whether I and Q are swapped: each likely place's offset and match, the best first."""
    antenna = first_channel(samples)
    antenna = antenna - antenna.mean()
    return {
        swapped: sorted(
            (fit for template in templates for fit in _fits(trial, template)),
            key=lambda fit: -fit[1],
        )
        for swapped, trial in ((False, antenna), (True, antenna.conj()))
    }


def _carriers(fits: dict[bool, list[tuple[float, float]]]) -> list[tuple[bool, float]]:
    """The best carrier offset with I and Q as they are and swapped, the likelier first."""
    best = {swapped: next(iter(ranked), (0.0, 0.0)) for swapped, ranked in fits.items()}
    order = (True, False) if best[True][1] > 1.05 * best[False][1] else (False, True)
    return [(swapped, best[swapped][0]) for swapped in order]


def _fits(samples: Array, template: Array) -> Iterator[tuple[float, float]]:
    """Offset and match at the likeliest places, which a lag product finds whatever the offset."""
    length = len(template)
    if len(samples) < length:
        return
    echo = abs(np.fft.ifft(abs(np.fft.fft(template, 2 * length)) ** 2))[: length // 4 + 1]
    lag = max(int(np.argmax(echo < 0.5 * echo[0])), 1) if echo.min() < 0.5 * echo[0] else len(echo)
    # The root of each product keeps an impulse from outweighing a burst.
    products = samples[lag:] * samples[:-lag].conj()
    products /= np.sqrt(abs(products)) + 1e-30
    pattern = template[lag:] * template[:-lag].conj()
    size = 1 << (len(products) - 1).bit_length()
    spectrum = np.fft.fft(products, size) * np.fft.fft(pattern - pattern.mean(), size).conj()
    strength = abs(np.fft.ifft(spectrum))[: len(samples) - length + 1]
    for _ in range(_CANDIDATES):
        at = int(strength.argmax())
        strength[max(at - lag, 0) : at + lag + 1] = 0
        yield carrier_offset(samples[at : at + length], template)
