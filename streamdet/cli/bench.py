"""``streamdet bench``."""

import logging
import sys
from contextlib import closing
from typing import Annotated

import msgspec

from streamdet.cli.display import rough_rate
from streamdet.cli.looking import LookingFlags
from streamdet.cli.options import COUNT, NUMBER, POSITIVE, DetectorFlags, FileFlags
from streamdet.evaluation.headroom import Headroom, measure_headroom, opening, simulated_noise
from streamdet.sources.formats import parse_datatype
from streamdet.sources.open import open_source
from streamdet.stream import InputError
from streamdet.units import format_number

log = logging.getLogger("streamdet")

_LIVE_CHUNK_SAMPLES = 1 << 16
_SAFE_HEADROOM = 2


def bench(
    capture: str | None = None,
    /,
    *,
    looking: LookingFlags = LookingFlags(),
    options: DetectorFlags = DetectorFlags(),
    reading: FileFlags = FileFlags(),
    noise: str | None = None,
    chunk: Annotated[int | None, COUNT, POSITIVE] = None,
    seconds: Annotated[float, NUMBER, POSITIVE] = 2.0,
) -> None:
    """Measure the sample rate that this machine sustains, and the headroom at --rate.

    Parameters
    ----------
    capture
        Samples like those of the real stream: busy channels and coloured noise cost more.
    noise
        Without a capture, the simulator's noise to use. The default is gaussian.
    chunk
        Samples per call to the detector. The default is as from a radio; a file gives millions.
    seconds
        How long to measure.
    """
    if capture and noise:
        raise InputError("a capture brings its own noise: leave out one of the two")
    search = looking.search(options.keywords())
    if capture:
        with closing(
            open_source(capture, separate=options.separate, **reading.keywords())
        ) as source:
            samples, info = opening(source), source.info
    else:
        info = parse_datatype(reading.format or "cf32").info(reading.channels or 1, reading.rate_hz)
    detector = search.detector(info)
    if not capture:
        samples = simulated_noise(noise or "gaussian", info)
    chunk = chunk or _LIVE_CHUNK_SAMPLES
    result = measure_headroom(detector, samples, chunk, seconds)
    print(_in_words(result) if sys.stdout.isatty() else msgspec.json.encode(result).decode())
    if result.headroom is not None and result.headroom < _SAFE_HEADROOM:
        log.warning(
            "a live stream needs a headroom of about %d: narrow --max-offset, select the signal "
            "with --bandwidth, or lower the rate",
            _SAFE_HEADROOM,
        )


def _in_words(result: Headroom) -> str:
    text = f"The detector sustains {rough_rate(result.sustained_hz)}"
    if not (result.rate_hz and result.headroom):
        return f"{text}. Give --rate for the headroom."
    return f"{text}: {result.headroom:,.1f} times {format_number(result.rate_hz, 'S/s')}."
