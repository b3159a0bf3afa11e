"""Improve a template by aligning and averaging its occurrences in a capture."""

import heapq
import logging
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from typing import Any

import numpy as np

from streamdet.detector.detector import Detector
from streamdet.kfda.design import design
from streamdet.sources.blocks import Follower
from streamdet.stream import Array, Chunk, Detection
from streamdet.templates.carrier import carrier_offset
from streamdet.templates.cut import Capture

MAX_OCCURRENCES = 200
_PASSES = 5
_FALSE_ALARMS = 0.1  # in the whole capture
_LIKENESS = 0.7
_MARGIN = 32  # samples either side, which take the ringing of a fractional shift

log = logging.getLogger("streamdet")


def refined(template: Array, capture: Capture, **options: Any) -> Array:
    """The average of the best occurrences. ``options`` are the detector's.

    A cleaner template finds more of them, so the search repeats while their number grows.
    """
    count = 1
    for _ in range(_PASSES):
        found = _occurrences(template, capture, options)
        if len(found) <= count:
            break
        envelope = options.get("envelope", False)
        rows = np.array([_aligned(hit, capture, len(template), envelope) for hit in found])
        template, count = _average(np.nan_to_num(rows), template), len(found)
        if count > MAX_OCCURRENCES / 2:
            break
    if count > 1:
        log.info(f"averaged {count} occurrences")
    else:
        log.info(
            "found no other occurrence to average: try --max-offset, or cut only the fixed part"
        )
    return template


def _occurrences(template: Array, capture: Capture, options: dict[str, Any]) -> list[Detection]:
    detector = Detector(
        design(template, rate_hz=capture.info.rate_hz),
        rate_hz=capture.info.rate_hz,
        offset_hz=capture.offset_hz,
        bandwidth_hz=capture.bandwidth_hz,
        pfa=min(_FALSE_ALARMS / capture.length, 1e-6),
        **options,
    )
    hits = islice(_detections(capture, detector), 10 * MAX_OCCURRENCES)
    found = heapq.nlargest(MAX_OCCURRENCES, hits, lambda hit: hit.match)
    # Look-alikes match worse than true occurrences do. The best of all is the cut itself.
    return [hit for hit in found if hit.match >= _LIKENESS * found[:2][-1].match]


def _detections(capture: Capture, detector: Detector) -> Iterator[Detection]:
    follower = Follower(detector)
    with closing(capture.open()) as source:
        for item in source:
            if isinstance(item, Chunk):
                yield from follower.process(item)
    yield from detector.flush()


def _aligned(hit: Detection, capture: Capture, length: int, envelope: bool) -> Array:
    """An occurrence on the template's sample grid."""
    samples = capture.read(hit.sample - _MARGIN, length + 2 * _MARGIN)
    if envelope:
        samples = abs(samples)
    else:
        # A steady carrier or the receiver's DC is no part of a burst, and would sway the phase.
        samples = samples - np.nan_to_num(capture.read(hit.sample - 4 * length, 4 * length)).mean()
    spectrum = np.fft.fft(samples) * np.exp(
        2j * np.pi * np.fft.fftfreq(len(samples)) * hit.fraction
    )
    shifted = np.fft.ifft(spectrum)[_MARGIN:-_MARGIN]
    return shifted if np.iscomplexobj(samples) else shifted.real


def _average(rows: Array, template: Array) -> Array:
    """Maximum-ratio combining. Each row is judged against the rest, not against its own noise."""
    is_complex = np.iscomplexobj(rows)
    if is_complex:
        rows = np.array([_on_carrier(row, template) for row in rows])
    rows = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-30)
    rows = rows * np.exp(-1j * np.angle(rows @ template.conj()))[:, None]
    weights = np.ones(len(rows))
    for _ in range(3 if len(rows) > 2 else 0):
        others = weights @ rows - weights[:, None] * rows
        match = abs(np.sum(rows * others.conj(), axis=1)) / np.linalg.norm(others, axis=1)
        weights = match / np.maximum(1 - match**2, 1e-3)
    average = weights @ rows
    average *= np.vdot(average, template) / np.vdot(average, average)
    return average if is_complex else average.real


def _on_carrier(row: Array, template: Array) -> Array:
    """The row without its carrier offset from the template."""
    offset = carrier_offset(row, template)[0]
    return row * np.exp(-2j * np.pi * offset * np.arange(len(row)))
