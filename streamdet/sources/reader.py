"""The one reader of capture files: it plays a Layout in constant memory."""

import logging
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from streamdet.sources.formats import Decoder
from streamdet.sources.layout import Layout, Readable, Segment, Tuning, check_tuning, describe
from streamdet.sources.mapping import map_window
from streamdet.stream import Array, Chunk, Gap, InputError, Item, Retune, Source, Tag
from streamdet.units import Time, parse_samples, time_at

QUIET_S = 2.0  # a file that has not grown for this long is finished

_LARGEST_CHUNK_BYTES = 1 << 25
_WINDOW_BYTES = 1 << 24  # mapped at a time
_SMALLEST_MAP_BYTES = 1 << 16  # below this, a copy is quicker
_CONVERTED_BYTES = 1 << 21  # of float32 at a time, so that its reader finds it in the cache
_POLL_S = 0.05

log = logging.getLogger("streamdet")


@dataclass
class _Progress:
    """How far a file has been played, so that it can go on when the file grows."""

    index: int  # of the next sample
    tuning: Tuning
    told: Tuning  # what the reader of the stream believes
    clock: tuple[int, Time] | None  # a time that no tag has carried yet
    segments: int = 0  # how many have been begun
    is_cut: bool = False  # the last of them ends sooner than it should


class FileSource(Source):
    """A capture file, or the stretch of it that ``start`` and ``duration`` select.

    ``follow`` parses the file anew. With it, a file that grows is read until it stops growing.

    If the file is cut while it is mapped, the rest of the chunk in hand turns to zeros before the
    error is raised. Those hold no burst, but must not be recorded: ``copied`` rules them out.
    """

    layout: Layout

    def __init__(
        self,
        layout: Layout,
        *,
        start: str | float = 0,
        duration: str | float | None = None,
        chunk_samples: int | None = None,
        follow: Callable[[], Layout] | None = None,
        copied: bool = False,
    ) -> None:
        check_tuning(layout.rate_hz, layout.frequency_hz, layout.path)
        self.layout, self.datatype = layout, layout.datatype
        self.info = layout.datatype.info(layout.channels, layout.rate_hz, layout.frequency_hz)
        self.paths = [path for path in (layout.path, layout.sidecar) if path]
        self._decoder = Decoder(layout.datatype, layout.channels)
        self._file_bytes = sys.maxsize if layout.unpack else layout.path.stat().st_size
        self.start = parse_samples(start, layout.rate_hz)
        self._stop = sys.maxsize
        if duration is not None:
            self._stop = self.start + parse_samples(duration, layout.rate_hz)
        end = max((index + count for _, index, count in self._placed()), default=0)
        if self.start and self.start >= end:
            raise InputError(f"{layout.path} has {end:,} samples: give a --start before its end")
        self.length = length = min(end, self._stop) - self.start  # lost samples included
        text = describe(layout.path, layout.container, layout.datatype, self.info)
        seconds = f" ({length / layout.rate_hz:.4g} s)" if layout.rate_hz else ""
        self.description = f"{text}, {length:,} samples{seconds}"
        self._chunk_samples, self._as_integers = chunk_samples, False
        self._follow, self._copied = follow, copied or bool(layout.unpack)
        self._buffer = np.empty(0, np.uint8)

    def keep_integers(self) -> None:
        """Yield ``Integers`` in place of arrays, if the type allows."""
        self._as_integers = self.layout.datatype.is_short and self.layout.channels == 1

    def __iter__(self) -> Iterator[Item]:
        layout = self.layout
        tuning = (layout.rate_hz, layout.frequency_hz)
        progress = _Progress(self.start, tuning, tuning, (0, layout.time) if layout.time else None)
        with layout.unpack() if layout.unpack else layout.path.open("rb", buffering=0) as file:
            yield from self._play(file, progress)
            if not layout.unpack:
                yield from self._play_growth(file, progress)
        if progress.is_cut:
            log.warning(f"{layout.path} is cut short: read up to sample {progress.index:,}")

    def _play(self, file: Readable, progress: _Progress) -> Iterator[Item]:
        """All that the layout holds beyond what has been played."""
        resumed = max(progress.segments - 1, 0)
        for number, (segment, index, count) in islice(enumerate(self._placed()), resumed, None):
            if number == progress.segments:
                yield from self._gap_before(segment, index)
                if index >= self._stop:
                    progress.index = self._stop
                    return
                progress.segments += 1
                progress.tuning = segment.tuning(progress.tuning)
                progress.clock = (index, segment.time) if segment.time else progress.clock
            tuning = progress.tuning
            first, last = max(index, progress.index), min(index + count, self._stop)
            if first < last:
                if tuning != progress.told:
                    check_tuning(*tuning, self.layout.path)
                    yield Retune(sample=first, rate_hz=tuning[0], frequency_hz=tuning[1])
                offset = segment.offset + (first - index) * self._decoder.frame_bytes
                stamp = time_at(progress.clock, first, tuning[0])
                tags = (Tag(first, "rx_time", stamp),) if stamp else ()
                yield from self._chunks(file, offset, first, last, tags)
                progress.index, progress.told, progress.clock = last, tuning, None
            is_short = count * self._decoder.frame_bytes < segment.size
            progress.is_cut = is_short and last == index + count
            if is_short and segment.offset + segment.size > self._file_bytes:
                return

    def _play_growth(self, file: Any, progress: _Progress) -> Iterator[Item]:
        """Whatever is added to the file, if it has grown since it was opened."""
        path, deadline = self.layout.path, 0.0
        while progress.index < self._stop:
            size = os.fstat(file.fileno()).st_size
            if size < self._file_bytes:
                raise self._shrank()
            if size > self._file_bytes:
                if not self._follow:
                    log.warning(f"{path} has grown since: read up to sample {progress.index:,}")
                    return
                if not deadline:
                    log.info(f"{path} is still being written: reading on until it stops growing")
                self._parse_again(self._follow, size)
                yield from self._play(file, progress)
                deadline = time.monotonic() + QUIET_S
            elif time.monotonic() >= deadline:
                return
            yield Chunk(progress.index, self._decoder.decode(b""))
            time.sleep(_POLL_S)

    def _parse_again(self, parse: Callable[[], Layout], size: int) -> None:
        """``size`` was taken first, so the new layout covers at least that much."""
        with suppress(InputError):  # the writer may be halfway through a header
            self.layout, self._file_bytes = parse(), size
            return
        time.sleep(_POLL_S)
        self.layout, self._file_bytes = parse(), size

    @property
    def _chunk(self) -> int:
        datatype = self.layout.datatype
        float_bytes = 4 * datatype.parts * self.layout.channels
        in_place = (datatype.is_native or self._as_integers) and not self._copied
        usual_bytes = _WINDOW_BYTES if in_place else _CONVERTED_BYTES
        wanted = self._chunk_samples or usual_bytes // float_bytes
        return min(wanted, _LARGEST_CHUNK_BYTES // float_bytes)

    def _placed(self) -> Iterator[tuple[Segment, int, int]]:
        """Each segment with the index of its first sample and how many the file really holds."""
        index = 0
        for segment in self.layout.segments():
            index += segment.lost or 0
            present = max(min(segment.size, self._file_bytes - segment.offset), 0)
            count = present // self._decoder.frame_bytes
            yield segment, index, count
            index += count

    def _gap_before(self, segment: Segment, index: int) -> Iterator[Gap]:
        if segment.lost is None:
            if self.start < index < self._stop:
                yield Gap(sample=index, lost=None)
            return
        first, last = max(index - segment.lost, self.start), min(index, self._stop)
        if first < last:
            yield Gap(sample=first, lost=last - first)

    def _chunks(
        self, file: Readable, offset: int, first: int, last: int, tags: tuple[Tag, ...]
    ) -> Iterator[Chunk]:
        frame_bytes = self._decoder.frame_bytes
        decode = self._decoder.as_integers if self._as_integers else self._decoder.decode
        size, index = (last - first) * frame_bytes, first
        pieces = self._copies if self._copied or size < _SMALLEST_MAP_BYTES else self._views
        try:
            for piece in pieces(file, offset, offset + size, self._chunk * frame_bytes):
                yield Chunk(index, decode(piece), tags)
                index, tags = index + len(piece) // frame_bytes, ()
        except EOFError:
            raise self._shrank() from None

    def _copies(self, file: Readable, offset: int, end: int, step: int) -> Iterator[Array]:
        """The file's bytes from ``offset`` up to ``end``, ``step`` at a time."""
        if len(self._buffer) < min(step, end - offset):
            self._buffer = np.empty(min(step, end - offset), np.uint8)
        file.seek(offset)
        for at in range(offset, end, step):
            piece = unfilled = self._buffer[: min(step, end - at)]
            while len(unfilled):
                if not (size := file.readinto(unfilled.data)):
                    raise EOFError
                unfilled = unfilled[size:]
            yield piece

    def _views(self, file: Any, offset: int, end: int, step: int) -> Iterator[Array]:
        """The same without a copy."""
        window_bytes = max(_WINDOW_BYTES // step, 1) * step
        for first in range(offset, end, window_bytes):
            try:
                window, data = map_window(file.fileno(), first, min(window_bytes, end - first))
            except ValueError as error:  # it would reach past the file's end
                raise EOFError from error
            for at in range(0, len(data), step):
                yield data[at : at + step]
                if window.failed_in or window.size() < window.end:
                    raise EOFError

    def _shrank(self) -> InputError:
        return InputError(
            f"{self.layout.path} shrank or failed while it was read: "
            "let its writer finish, or copy it again"
        )
