"""Detections as SigMF: annotations for a capture, and one small recording per burst."""

from bisect import bisect_right
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from streamdet.kfda.band import occupied_band
from streamdet.kfda.model import by_name
from streamdet.output import as_text, atomic_write
from streamdet.sinks.base import Feed, Sink
from streamdet.sinks.recorders import float_type
from streamdet.sinks.records import FileSink, JsonList
from streamdet.sinks.sigmf_metadata import capture_object, core, global_object
from streamdet.sources.containers.sigmf import ANNOTATIONS, DATA, META, is_burst, sibling
from streamdet.sources.formats import encode
from streamdet.sources.layout import Layout
from streamdet.stream import Burst, Detection, Event, InputError, Retune, StreamInfo
from streamdet.units import parse_time, time_at


class _Annotator:
    """Turns a stream's detections into annotations, each a box in time and frequency."""

    def __init__(self, feed: Feed) -> None:
        named = by_name(feed.models).items()
        self._bands = {name: (occupied_band(m.template), m.rate_hz) for name, m in named}
        self._tunings = [(0, feed.info)]

    def mark(self, event: Event) -> None:
        if isinstance(event, Retune):
            before = self._tunings[-1]
            info = msgspec.structs.replace(
                before[1], rate_hz=event.rate_hz, frequency_hz=event.frequency_hz
            )
            self._tunings = [before, (event.sample, info)]

    def info(self, detection: Detection) -> StreamInfo:
        """The stream as it was tuned at this detection."""
        return self._tunings[-1 if detection.sample >= self._tunings[-1][0] else 0][1]

    def annotation(self, detection: Detection, start: int, count: int) -> dict[str, Any]:
        fields = msgspec.to_builtins(detection)
        return core(
            sample_start=start,
            sample_count=count,
            **self._edges(detection),
            label=detection.template,
            generator="streamdet",
        ) | {
            f"streamdet:{key}": value
            for key, value in fields.items()
            if value is not None and key not in ("type", "template", "length")
        }

    def _edges(self, detection: Detection) -> dict[str, float]:
        """The template's band around the carrier, or else the stream's whole band."""
        info = self.info(detection)
        if not info.rate_hz:
            return {}
        edges = np.array([-0.5 if info.is_complex else 0, 0.5]) * info.rate_hz
        if detection.template in self._bands and detection.offset_hz is not None:
            band, rate_hz = self._bands[detection.template]
            around = detection.offset_hz + np.multiply(band, rate_hz or info.rate_hz)
            edges = around.clip(*edges)
        lower, upper = (edges + (info.frequency_hz or 0)).tolist()
        return {"freq_lower_edge": lower, "freq_upper_edge": upper}


class AnnotationSink(FileSink[JsonList]):
    """Metadata with an annotation per detection. Beside the capture, it names that as its data."""

    takes_many = False

    def begin(self, feed: Feed) -> None:
        self._annotator = _Annotator(feed)
        layout: Layout | None = feed.layout
        datatype = float_type(feed.info)
        captures = [capture_object(0, 0, feed.info.frequency_hz, None)]
        data: dict[str, Any] = {"metadata_only": True}
        if layout:
            captures = _captures(layout)
            if layout.datatype.name[1:4] not in ("i24", "i64", "u64", "f16"):
                datatype = layout.datatype
                if layout.path.resolve() == sibling(self.path, DATA).resolve():
                    data = {}
                elif span := _span(layout, self.path.parent):
                    captures[0] |= core(header_bytes=span[0] or None)
                    data = {"dataset": layout.path.name, "trailing_bytes": span[1] or None}
        # Annotations count the samples in the file; detections count the lost ones too.
        self._indices = [capture["core:global_index"] for capture in captures]
        self._starts = [capture["core:sample_start"] for capture in captures]
        description = ANNOTATIONS + as_text(Path(feed.name).name)
        header = global_object(feed.info, datatype, description=description, **data)
        self._document = {"global": header, "captures": captures, "annotations": []}

    def create(self) -> JsonList:
        return JsonList(self.path, self._document, self.overwrite)

    def write_event(self, event: Event) -> None:
        self._annotator.mark(event)
        if isinstance(event, Detection):
            at = max(bisect_right(self._indices, event.sample) - 1, 0)
            start = max(self._starts[at] + event.sample - self._indices[at], 0)
            self.file.add(self._annotator.annotation(event, start, event.length))


def _captures(layout: Layout) -> list[dict[str, Any]]:
    """A capture segment for the start of a file, and for each gap and retune in it."""
    captures: list[dict[str, Any]] = []
    tuning, start, lost = (layout.rate_hz, layout.frequency_hz), 0, 0
    new_rate_hz = None
    for segment in layout.segments():
        before, tuning = tuning, segment.tuning(tuning)
        new_rate_hz = tuning[0] if tuning[0] != before[0] else new_rate_hz
        lost += segment.lost or 0
        if not captures or segment.lost != 0 or tuning != before:
            captures.append(
                capture_object(
                    start,
                    start + lost,
                    tuning[1],
                    segment.time or (None if captures else layout.time),
                    new_rate_hz=new_rate_hz,
                    after_gap=segment.lost is None,
                )
            )
        start += segment.size // (layout.datatype.sample_bytes * layout.channels)
    return captures


def _span(layout: Layout, folder: Path) -> tuple[int, int] | None:
    """The bytes before and after the samples, if metadata in this folder can name their file.

    Headers between the samples rule that out, since the sigmf package reads them as samples.
    SigMF also forbids naming a .sigmf-data file, which belongs to its own metadata.
    """
    name = layout.path.name
    if layout.unpack or not layout.path.parent.samefile(folder):
        return None
    if name.lower().endswith(DATA) or as_text(name) != name:
        return None
    first = end = next(iter(layout.segments())).offset
    for segment in layout.segments():
        if segment.offset != end:
            return None
        end += segment.size
    return first, max(layout.path.stat().st_size - end, 0)


def bursts_in(folder: Path) -> list[Path]:
    """The files that a BurstSink has left in a folder."""
    return list(filter(is_burst, folder.glob("burst-*")))


class BurstSink(Sink):
    """A folder with a SigMF pair per detection, named by its number and its sample index."""

    wants = "bursts"

    def __init__(self, folder: Path, overwrite: bool) -> None:
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder} is a file: name a folder for the bursts")
        if not overwrite and bursts_in(folder):
            raise InputError(f"{folder} holds bursts: choose another folder, or give --overwrite")
        self._folder = folder
        self._overwrite = overwrite
        self._count = 0
        self._started = False

    def begin(self, feed: Feed) -> None:
        self._annotator = _Annotator(feed)

    def start(self) -> None:
        if not self._started:
            self._started = True
            self._folder.mkdir(parents=True, exist_ok=True)
            for path in bursts_in(self._folder) if self._overwrite else ():
                path.unlink()

    def write_event(self, event: Event) -> None:
        self._annotator.mark(event)

    def write_burst(self, burst: Burst) -> None:
        self.start()
        detection, index = burst.detection, burst.fields()["start"]
        info = self._annotator.info(detection)
        clock = (detection.sample, parse_time(detection.utc)) if detection.utc else None
        time = time_at(clock, index, info.rate_hz)
        count = min(round(detection.length / burst.step), len(burst.samples) - burst.lead)
        annotation = self._annotator.annotation(detection, burst.lead, count)
        if burst.corrected:
            centre_hz = info.frequency_hz and info.frequency_hz + (burst.carrier_hz or 0)
            info = StreamInfo(rate_hz=burst.rate_hz, frequency_hz=centre_hz)
            annotation = {key: value for key, value in annotation.items() if "_edge" not in key}
        document = {
            "global": global_object(info, float_type(info)),
            "captures": [capture_object(0, index, info.frequency_hz, time)],
            "annotations": [annotation],
        }
        self._count += 1
        stem = self._folder / f"burst-{self._count:06d}-at-{detection.sample}"
        with atomic_write(f"{stem}{DATA}") as file:
            file.write(encode(burst.samples, float_type(info))[0])
        with atomic_write(f"{stem}{META}") as file:
            file.write(msgspec.json.format(msgspec.json.encode(document)) + b"\n")
