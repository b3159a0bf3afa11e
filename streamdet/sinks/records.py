"""Detections, gaps and retunes as JSON Lines, JSON or CSV. Each is in the file once written."""

import csv
import io
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec

from streamdet.output import GrowingFile, check_destination
from streamdet.sinks.base import Feed, Sink
from streamdet.stream import Detection, Event, Gap, Retune

_encode = msgspec.json.Encoder().encode
_FIELDS = [name for kind in (Detection, Gap, Retune) for name in kind.__struct_fields__]
_COLUMNS = list(dict.fromkeys(["type", "sample", *_FIELDS]))


class StdoutSink(Sink):
    """JSON Lines on standard output."""

    def write_event(self, event: Event) -> None:
        sys.stdout.buffer.write(_encode(event) + b"\n")
        sys.stdout.buffer.flush()


class FileSink(Sink):
    """A sink with one file, which its first stream creates."""

    def __init__(self, path: Path, overwrite: bool) -> None:
        check_destination(path, overwrite=overwrite)
        self.path = path
        self.overwrite = overwrite
        self.feed: Feed | None = None

    def begin(self, feed: Feed) -> None:
        if self.feed is None:
            self.file = self.create(feed)
        self.feed = feed

    def create(self, feed: Feed) -> GrowingFile:
        return GrowingFile(self.path, overwrite=self.overwrite)

    def close(self, complete: bool = True) -> None:
        if self.feed is not None:
            self.file.close()


class JsonList(GrowingFile):
    """A JSON document that ends in a list, and is whole after each item."""

    def __init__(self, path: Path, document: Any, overwrite: bool) -> None:
        head, _, tail = msgspec.json.format(_encode(document)).rpartition(b"[]")
        super().__init__(path, overwrite=overwrite, head=head + b"[", tail=b"\n]" + tail + b"\n")
        self._separator = b"\n"

    def add(self, item: Any) -> None:
        self.append(self._separator + _encode(item))
        self._separator = b",\n"


class JsonLinesSink(FileSink):
    def write_event(self, event: Event) -> None:
        self.file.append(_encode(event) + b"\n")


class JsonSink(FileSink):
    """One JSON list of all the records."""

    file: JsonList

    def create(self, feed: Feed) -> JsonList:
        return JsonList(self.path, [], self.overwrite)

    def write_event(self, event: Event) -> None:
        self.file.add(event)


class CsvSink(FileSink):
    """One row per record; the columns that its type lacks are empty."""

    def create(self, feed: Feed) -> GrowingFile:
        return GrowingFile(self.path, overwrite=self.overwrite, head=_row(_COLUMNS))

    def write_event(self, event: Event) -> None:
        fields = msgspec.to_builtins(event)
        self.file.append(_row(_cell(fields.get(name)) for name in _COLUMNS))


def _row(cells: Iterable[Any]) -> bytes:
    line = io.StringIO()
    csv.writer(line).writerow(cells)
    return line.getvalue().encode()


def _cell(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return _encode(value).decode()
    # A spreadsheet runs text that starts like a formula.
    if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")):
        return f"'{value}"
    return value
