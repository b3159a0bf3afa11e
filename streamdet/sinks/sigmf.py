"""SigMF output: a recording, annotations for a capture, and one small recording per burst."""

import tarfile
from bisect import bisect_right
from pathlib import Path
from typing import Any

import msgspec

from streamdet.output import GrowingFile, atomic_write, check_destination
from streamdet.sinks.base import Feed, Sink
from streamdet.sinks.recorders import Recorder, float_type
from streamdet.sinks.records import FileSink, JsonList
from streamdet.sources.containers.sigmf import DATA, META, sibling
from streamdet.sources.formats import Datatype, encode
from streamdet.sources.layout import Layout
from streamdet.stream import Chunk, Detection, Event, Gap, InputError, Retune, StreamInfo
from streamdet.units import Time, format_time, parse_time, time_at
from streamdet.wire.clock import tells_time

BURSTS = "burst-*.sigmf-*"

_EXTENSION = {"name": "streamdet", "version": "1.0.0", "optional": True}
_LAST_TIME_S = 253402300799  # the end of the year 9999


def _core(**fields: Any) -> dict[str, Any]:
    return {f"core:{key}": value for key, value in fields.items() if value is not None}


def _global(info: StreamInfo, datatype: Datatype, **fields: Any) -> dict[str, Any]:
    return _core(
        version="1.2.0",
        datatype=datatype.name,
        sample_rate=info.rate_hz,
        num_channels=info.channels,
        recorder="streamdet",
        **fields,
    )


def _datetime(time: Time | None) -> str | None:
    return format_time(time) if time and 0 <= time[0] < _LAST_TIME_S else None


def _annotation(detection: Detection, start: int, count: int) -> dict[str, Any]:
    fields = msgspec.to_builtins(detection)
    return _core(
        sample_start=start, sample_count=count, label=detection.template, generator="streamdet"
    ) | {
        f"streamdet:{key}": value
        for key, value in fields.items()
        if value is not None and key not in ("type", "template", "length")
    }


class SigmfRecorder(Recorder):
    """A capture segment opens at each gap and retune. An archive is a pair, packed at the end."""

    def __init__(self, path: Path, overwrite: bool) -> None:
        self._archive = path if path.suffix.lower() == ".sigmf" else None
        if self._archive:
            check_destination(path, overwrite=overwrite)
            # The pair is scratch, and must not displace a recording of the same name.
            path = path.with_name(f"{path.stem}.partial{META}")
        self._meta_path = sibling(path, META)
        check_destination(self._meta_path, overwrite=overwrite)
        super().__init__(sibling(path, DATA), overwrite)
        self._next: int | None = None  # the index that continues the open segment
        self._clock: tuple[int, Time] | None = None

    def begin(self, feed: Feed) -> None:
        super().begin(feed)
        self._frequency_hz, self._next, self._clock = feed.info.frequency_hz, None, None

    def create(self) -> GrowingFile:
        file = super().create()
        document = {"global": _global(self.info, self.datatype), "annotations": [], "captures": []}
        self._captures = JsonList(self._meta_path, document, self.overwrite)
        return file

    def write_event(self, event: Event) -> None:
        if isinstance(event, Retune):
            self._frequency_hz, self._next = event.frequency_hz, None
            if event.rate_hz != self.info.rate_hz:
                super().write_event(event)
        elif isinstance(event, Gap) and event.lost is None:
            self._next = self._clock = None
            super().write_event(event)

    def write_samples(self, chunk: Chunk) -> None:
        if not len(chunk.samples):
            return
        if stamps := [tag for tag in chunk.tags if tells_time(tag)]:
            self._clock = (stamps[0].sample, stamps[0].value)
        if chunk.start != self._next:
            self.opened()
            self._captures.add(
                _core(
                    sample_start=self.count,
                    global_index=chunk.start,
                    frequency=self._frequency_hz,
                    datetime=_datetime(time_at(self._clock, chunk.start, self.info.rate_hz)),
                )
            )
        super().write_samples(chunk)
        self._next = chunk.end

    def close(self, complete: bool = True) -> None:
        super().close(complete)
        if self.file is None:
            return
        self._captures.close()
        if self._archive:
            self._pack(self._archive)

    def _pack(self, archive: Path) -> None:
        pair = (self._meta_path, self.path)
        with (
            atomic_write(archive, overwrite=self.overwrite) as file,
            tarfile.open(fileobj=file, mode="w") as tar,
        ):
            for path in pair:
                tar.add(path, f"{archive.stem}/{archive.stem}{path.suffix}")
        for path in pair:
            path.unlink()


class AnnotationSink(FileSink):
    """Metadata with an annotation per detection. Beside the capture, it names that as its data."""

    file: JsonList

    def begin(self, feed: Feed) -> None:
        if self.feed is not None:
            raise InputError(f"{self.path} can annotate one capture: use .jsonl or .csv for many")
        super().begin(feed)

    def create(self, feed: Feed) -> JsonList:
        layout: Layout | None = feed.layout
        datatype = float_type(feed.info)
        captures = [_core(sample_start=0, global_index=0, frequency=feed.info.frequency_hz)]
        data: dict[str, Any] = {"metadata_only": True}
        if layout:
            captures = _captures(layout)
            if layout.datatype.name[1:4] not in ("i24", "i64", "u64", "f16"):
                datatype = layout.datatype
                if span := _span(layout, self.path.parent):
                    captures[0] |= _core(header_bytes=span[0] or None)
                    data = {"dataset": layout.path.name, "trailing_bytes": span[1] or None}
        # Annotations count the samples in the file; detections count the lost ones too.
        self._indices = [capture["core:global_index"] for capture in captures]
        self._starts = [capture["core:sample_start"] for capture in captures]
        description = f"Detections in {Path(feed.name).name}"
        header = _global(
            feed.info, datatype, description=description, extensions=[_EXTENSION], **data
        )
        document = {"global": header, "captures": captures, "annotations": []}
        return JsonList(self.path, document, self.overwrite)

    def write_event(self, event: Event) -> None:
        if isinstance(event, Detection):
            at = max(bisect_right(self._indices, event.sample) - 1, 0)
            start = max(self._starts[at] + event.sample - self._indices[at], 0)
            self.file.add(_annotation(event, start, event.length))


def _captures(layout: Layout) -> list[dict[str, Any]]:
    """A capture segment for the start of a file, and for each gap and retune in it."""
    captures: list[dict[str, Any]] = []
    frequency_hz, start, lost = layout.frequency_hz, 0, 0
    for segment in layout.segments():
        retuned = segment.frequency_hz not in (None, frequency_hz)
        frequency_hz = segment.frequency_hz if retuned else frequency_hz
        lost += segment.lost or 0
        if not captures or segment.lost != 0 or retuned:
            captures.append(
                _core(
                    sample_start=start,
                    global_index=start + lost,
                    frequency=frequency_hz,
                    datetime=_datetime(segment.time or (None if captures else layout.time)),
                )
            )
        start += segment.size // (layout.datatype.sample_bytes * layout.channels)
    return captures


def _span(layout: Layout, folder: Path) -> tuple[int, int] | None:
    """The bytes before and after the samples, if metadata in this folder can name their file.

    Headers between the samples rule that out, since the sigmf package reads them as samples.
    """
    if layout.unpack or not layout.path.parent.samefile(folder):
        return None
    first = end = next(iter(layout.segments())).offset
    for segment in layout.segments():
        if segment.offset != end:
            return None
        end += segment.size
    return first, max(layout.path.stat().st_size - end, 0)


class BurstSink(Sink):
    """A folder with a SigMF pair per detection, named by its number and its sample index."""

    wants = "bursts"

    def __init__(self, folder: Path, overwrite: bool) -> None:
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder} is a file: name a folder for the bursts")
        if not overwrite and any(folder.glob(BURSTS)):
            raise InputError(f"{folder} holds bursts: choose another folder, or give --overwrite")
        self._folder = folder
        self._overwrite = overwrite
        self._count = 0

    def begin(self, feed: Feed) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        self._tunings = [(0, feed.info)]

    def write_event(self, event: Event) -> None:
        if isinstance(event, Retune):
            before = self._tunings[-1]
            info = msgspec.structs.replace(
                before[1], rate_hz=event.rate_hz, frequency_hz=event.frequency_hz
            )
            self._tunings = [before, (event.sample, info)]

    def write_burst(self, detection: Detection, chunk: Chunk) -> None:
        info = self._tunings[-1 if detection.sample >= self._tunings[-1][0] else 0][1]
        clock = (detection.sample, parse_time(detection.utc)) if detection.utc else None
        capture = _core(
            sample_start=0,
            global_index=chunk.start,
            frequency=info.frequency_hz,
            datetime=_datetime(time_at(clock, chunk.start, info.rate_hz)),
        )
        start = max(detection.sample - chunk.start, 0)
        count = min(detection.length, len(chunk.samples) - start)
        document = {
            "global": _global(info, float_type(info), extensions=[_EXTENSION]),
            "captures": [capture],
            "annotations": [_annotation(detection, start, count)],
        }
        self._count += 1
        stem = self._folder / f"burst-{self._count:06d}-at-{detection.sample}"
        with atomic_write(f"{stem}{DATA}", overwrite=self._overwrite) as file:
            file.write(encode(chunk.samples, float_type(info))[0])
        with atomic_write(f"{stem}{META}", overwrite=self._overwrite) as file:
            file.write(msgspec.json.format(msgspec.json.encode(document)) + b"\n")
