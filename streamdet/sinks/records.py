"""Detections, gaps and retunes as JSON Lines, JSON or CSV. Each is in the file once written."""

import csv
import io
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec

from streamdet.output import GrowingFile, check_destination
from streamdet.sinks.base import Sink
from streamdet.stream import Detection, Event, Gap, Retune

_encode = msgspec.json.Encoder().encode
_encode_lines = msgspec.json.Encoder().encode_lines
_FIELDS = [name for kind in (Detection, Gap, Retune) for name in kind.__struct_fields__]
# Programs read columns by position, so those that few runs fill stand after the rest.
_LAST = ("clock_error", "channel")
_COLUMNS = sorted(dict.fromkeys(["type", "sample", *_FIELDS]), key=lambda name: name in _LAST)

File = TypeVar("File", bound=GrowingFile)


class _Batching(Sink):
    """A sink that spends one system call on all the records that come out together."""

    def write_event(self, event: Event) -> None:
        self.write_events([event])


class StdoutSink(_Batching):
    """JSON Lines on standard output."""

    def write_events(self, events: Sequence[Event]) -> None:
        sys.stdout.buffer.write(_encode_lines(events))
        sys.stdout.buffer.flush()


class FileSink(Sink, Generic[File]):
    """A sink with one file, which is created once a stream has started."""

    def __init__(self, path: Path, overwrite: bool) -> None:
        check_destination(path, overwrite=overwrite)
        self.path = path
        self.overwrite = overwrite
        self._file: File | None = None

    @property
    def file(self) -> File:
        self._file = self._file or self.create()
        return self._file

    def create(self) -> File:
        raise NotImplementedError

    def start(self) -> None:
        self._file = self.file

    def close(self, complete: bool = True) -> None:
        if self._file:
            self._file.close()


class JsonList(GrowingFile):
    """A JSON document that ends in a list, and is whole after each item."""

    def __init__(self, path: Path, document: Any, overwrite: bool) -> None:
        head, _, tail = msgspec.json.format(_encode(document)).rpartition(b"[]")
        super().__init__(path, overwrite=overwrite, head=head + b"[", tail=b"\n]" + tail + b"\n")
        self._separator = b"\n"

    def add(self, item: Any) -> None:
        self.append(self._separator + _encode(item))
        self._separator = b",\n"


class JsonLinesSink(_Batching, FileSink[GrowingFile]):
    def create(self) -> GrowingFile:
        return GrowingFile(self.path, overwrite=self.overwrite)

    def write_events(self, events: Sequence[Event]) -> None:
        self.file.append(_encode_lines(events))


class JsonSink(FileSink[JsonList]):
    """One JSON list of all the records."""

    def create(self) -> JsonList:
        return JsonList(self.path, [], self.overwrite)

    def write_event(self, event: Event) -> None:
        self.file.add(event)


class CsvSink(_Batching, FileSink[GrowingFile]):
    """One row per record; the columns that its type lacks are empty."""

    def create(self) -> GrowingFile:
        return GrowingFile(self.path, overwrite=self.overwrite, head=_rows([_COLUMNS]))

    def write_events(self, events: Sequence[Event]) -> None:
        records = msgspec.to_builtins(events)
        self.file.append(
            _rows([_cell(fields.get(name)) for name in _COLUMNS] for fields in records)
        )


def _rows(rows: Iterable[Iterable[Any]]) -> bytes:
    lines = io.StringIO()
    csv.writer(lines).writerows(rows)
    return lines.getvalue().encode()


def _cell(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return _encode(value).decode()
    # A spreadsheet runs text that starts like a formula.
    if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")):
        return f"'{value}"
    return value
