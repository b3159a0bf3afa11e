"""``streamdet.scan`` and ``streamdet.bursts``: what ``streamdet detect`` does, as iterators."""

import inspect
import os
from collections.abc import Generator, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, Literal, TypeAlias, Unpack

import numpy as np
from numpy.typing import ArrayLike

from streamdet.catalogue.signal import Signal
from streamdet.detector.detector import as_models
from streamdet.detector.options import Options
from streamdet.dsp.framing import layout_of
from streamdet.extract.options import Delivery
from streamdet.flow.detecting import Detecting, Search
from streamdet.flow.inputs import Input, open_input
from streamdet.flow.meter import Meter
from streamdet.flow.models import load_model, with_stated
from streamdet.flow.pump import steps
from streamdet.flow.scan_keywords import ScanKeywords
from streamdet.kfda.model import Model
from streamdet.sinks.base import Feed
from streamdet.sinks.memory import MemorySink
from streamdet.sources.folders import expand
from streamdet.stream import Array, Burst, Chunk, Event, InputError, StreamInfo

Name: TypeAlias = str | os.PathLike[str]
Template: TypeAlias = Name | Model | ArrayLike

_NAMES = (str, os.PathLike)
_CHUNK_SAMPLES = 1 << 18


def scan(
    source: Name | Sequence[Name],
    template: Template | Sequence[Template] | None = None,
    *,
    signal: str | Sequence[str] = (),
    format: str | None = None,
    rate_hz: float | None = None,
    channels: int | None = None,
    frequency_hz: float | None = None,
    start: int | str | None = None,
    duration: int | str | None = None,
    gain_db: float | None = None,
    ppm: float | None = None,
    loop: bool = False,
    realtime: bool = False,
    false_alarms: float | str | None = None,
    pfa: float | None = None,
    max_offset_hz: float = 0.0,
    offset_hz: float | Sequence[float] = 0.0,
    raster_hz: float | None = None,
    separate: bool = False,
    bandwidth_hz: float | None = None,
    clock_error: float | str = 0.0,
    coherence: int | str | None = None,
    envelope: bool = False,
    min_match: float = 0.0,
    holdoff: int | str | None = None,
    polarity: Literal["positive", "negative", "either"] = "either",
    threads: int = 1,
) -> Generator[Event, None, None]:
    """Yield the records of a source as they are found: each a Detection, a Gap or a Retune.

    The detector starts afresh after a gap or a retune, and indices count the lost samples. The
    source is opened when the first record is asked for, and closed when the iterator is.

    Parameters
    ----------
    source
        A file, a folder or a list of them; "-"; or an address such as "rtl_tcp://HOST:PORT".
    template
        Samples, a Model, or the path of a template or of a model; or a list of any of those.
    signal
        In its place or beside it, a name from `streamdet signals`, such as "gps:prn=3"; or a list.
    format
        SigMF datatype of raw samples, such as "cu8" or "cf32_le".
    rate_hz, channels, frequency_hz
        Samples per second, interleaved channels and centre frequency in Hz: of a file that does
        not say, or to set on a radio.
    start, duration
        Where to begin in a file, and how much to read: samples, or a time such as "1.5s".
    gain_db, ppm
        A radio's gain in dB, and its frequency correction in parts per million.
    loop, realtime
        Repeat a file for ever; deliver it at its sample rate.
    false_alarms
        False alarms to allow per hour, or text such as "10/day". The default is 1.
    pfa
        In its place, the chance of a false alarm per sample position.
    max_offset_hz
        Search carrier offsets up to this many Hz either side.
    offset_hz, bandwidth_hz
        The signal's distance from the centre frequency, and the band to keep around it, in Hz.
        Several offsets are as many channels.
    raster_hz
        Search every channel at this spacing, through the offset, that fits in the stream.
    separate
        The stream's channels are separate receivers, not an array.
    clock_error
        Search symbol rates this far either side: a fraction, or text such as "3%" or "20ppm".
    coherence
        The carrier's phase holds only this long: samples, or a time such as "1ms".
    envelope
        Ignore the carrier phase, for on-off signals.
    min_match
        Least normalised correlation to report, 0 to 1.
    holdoff
        Keep only the best peak within these samples or this time. Default: about a template.
    polarity
        Sign of the bursts to report on a real stream.
    threads
        Cores to use.
    """
    keywords = dict(locals())
    search = _take_search(keywords)
    return _records(_names(source), search, keywords)


def bursts(
    source: Name | Sequence[Name] | Array,
    template: Template | Sequence[Template] | None = None,
    *,
    before: int | str | None = None,
    after: int | str | None = None,
    corrected: bool = False,
    burst_rate_hz: float | None = None,
    symbol_rate_hz: float | None = None,
    burst_sps: int | None = None,
    **options: Unpack[ScanKeywords],
) -> Generator[Burst, None, None]:
    """Yield each detection with its samples, as a Burst.

    Parameters
    ----------
    source, template, options
        As for `scan`. The source may also be an array of samples.
    before, after
        How much to deliver on either side of the template: samples, or a time such as "2ms".
        `after` may be "end", for the whole transmission. Both are 256 by default, but 0 and "end"
        for corrected bursts.
    corrected
        Repair each burst, move it to 0 Hz, filter it, and correct its timing, phase and gain.
    burst_rate_hz
        Resample corrected bursts to this rate. The default is the stream's.
    symbol_rate_hz, burst_sps
        Symbols per second, and samples to deliver for each (1 by default). Corrected bursts then
        pass the matched filter, and are fitted to their payload too.
    """
    delivery = Delivery(
        before=before,
        after=after,
        corrected=corrected,
        burst_rate_hz=burst_rate_hz,
        symbol_rate_hz=symbol_rate_hz,
        burst_sps=burst_sps,
    )
    call = inspect.signature(scan).bind(source, template, **options)
    call.apply_defaults()
    search = _take_search(call.arguments)
    if not isinstance(source, np.ndarray):
        return _records(_names(source), search, call.arguments, delivery)
    if unused := options.keys() & call.arguments.keys() - {"rate_hz"}:
        raise InputError(f"`{min(unused)}` is for a file or a radio: leave it out for an array")
    return _bursts_in(source, search, call.arguments["rate_hz"], delivery)


def _take_search(keywords: dict[str, Any]) -> Search:
    """Take what is sought out of the arguments of `scan`, and leave the source's settings."""
    del keywords["source"]
    # The sample rate goes to the source, which tells the detector.
    options = {f.name: keywords.pop(f.name) for f in fields(Options) if f.name != "rate_hz"}
    return _search(keywords.pop("template"), keywords.pop("signal"), options)


def _search(template: Any, signal: str | Sequence[str], options: dict[str, Any]) -> Search:
    # A keyword at its default leaves room for the value that a signal or a template brings.
    options = {
        name: value
        for name, value in options.items()
        if not np.array_equal(value, getattr(Options, name))
    }
    signals = tuple(map(Signal, [signal] if isinstance(signal, str) else signal))
    if template is None:
        if not signals:
            raise InputError("nothing to look for: give `template` or `signal`")
        return Search([], options, signals)
    models = _models(template)
    items = template if isinstance(template, list | tuple) else [template]
    paths = {Path(item) if isinstance(item, _NAMES) else None for item in items}
    return Search(models, with_stated(options, list(paths)), signals)


def _names(source: Any) -> list[str]:
    names = source if isinstance(source, list | tuple) else [source]
    if not names or not all(isinstance(name, _NAMES) for name in names):
        raise InputError("the source must be a path or an address: for samples use `detect`")
    return list(map(os.fspath, names))


def _models(template: Any) -> list[Model]:
    def loaded(item: Any) -> Any:
        return load_model(Path(item)) if isinstance(item, _NAMES) else item

    is_list = isinstance(template, list | tuple)
    return as_models(list(map(loaded, template)) if is_list else loaded(template))


def _records(
    names: list[str], search: Search, settings: dict[str, Any], delivery: Delivery | None = None
) -> Generator[Any, None, None]:
    specs = expand(names)
    if len(specs) > 1 and settings["loop"]:
        raise InputError("--loop repeats one file: give one, or leave it out")
    reading = {"copied": True} if delivery else {"integers": search.takes_integers}
    reading["separate"] = bool(search.options.get("separate"))
    for spec in specs:
        with open_input(spec, **reading, **settings) as source:
            file = spec if len(specs) > 1 or specs != names else None
            yield from _found_in(source, search, delivery, file)


def _bursts_in(
    samples: Array, search: Search, rate_hz: float | None, delivery: Delivery
) -> Generator[Burst, None, None]:
    is_complex, channels = layout_of(samples)
    info = StreamInfo(is_complex=is_complex, channels=channels, rate_hz=rate_hz)
    rows = samples.reshape(-1) if channels == 1 else samples
    chunks = (
        Chunk(at, rows[at : at + _CHUNK_SAMPLES].astype(np.complex64 if is_complex else np.float32))
        for at in range(0, len(rows), _CHUNK_SAMPLES)
    )
    return _found_in(Input(chunks, Feed(info=info)), search, delivery, None)


def _found_in(
    source: Input, search: Search, delivery: Delivery | None, file: str | None
) -> Generator[Any, None, None]:
    found = MemorySink("bursts" if delivery else "events")
    stage = Detecting(search, source.feed.info, [found.wants], delivery=delivery, file=file)
    try:
        for _ in steps(source.items, stage, [found], Meter(), source.feed.live, source.unread):
            yield from found.take()
    except InputError:
        yield from found.take()  # what was found before the source failed
        raise
    yield from found.take()
