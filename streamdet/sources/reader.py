"""The one reader of capture files: it plays a Layout in constant memory."""

import logging
import mmap
import os
import sys
from collections.abc import Iterator
from functools import cached_property
from typing import IO

import numpy as np

from streamdet.sources.formats import Decoder
from streamdet.sources.layout import Layout, Segment, check_tuning, describe
from streamdet.stream import Array, Chunk, Gap, InputError, Item, Retune, Tag
from streamdet.units import parse_samples, time_at

_LARGEST_CHUNK_BYTES = 1 << 25
_WINDOW_BYTES = 1 << 24  # mapped at a time
_SMALLEST_MAP_BYTES = 1 << 16  # below this, a copy is quicker
_CONVERTED_BYTES = 1 << 21  # of float32 at a time, so that its reader finds it in the cache

log = logging.getLogger("streamdet")


class FileSource:
    """A capture file, or the stretch of it that ``start`` and ``duration`` select."""

    live = False

    def __init__(
        self,
        layout: Layout,
        *,
        start: str | float = 0,
        duration: str | float | None = None,
        chunk_samples: int | None = None,
    ) -> None:
        check_tuning(layout.rate_hz, layout.frequency_hz, layout.path)
        self.layout = layout
        self.info = layout.datatype.info(layout.channels, layout.rate_hz, layout.frequency_hz)
        self.paths = [path for path in (layout.path, layout.sidecar) if path]
        self._decoder = Decoder(layout.datatype, layout.channels)
        self._file_bytes = sys.maxsize if layout.unpack else layout.path.stat().st_size
        self.start = parse_samples(start, layout.rate_hz)
        self._stop = sys.maxsize
        if duration is not None:
            self._stop = self.start + parse_samples(duration, layout.rate_hz)
        if self.start and self.start >= self._file_end:
            raise InputError(
                f"{layout.path} has {self._file_end:,} samples: give a --start before its end"
            )
        self._chunk_samples, self._as_integers = chunk_samples, False

    def keep_integers(self) -> None:
        """Yield ``Integers`` in place of arrays, if the type allows."""
        self._as_integers = self.layout.datatype.is_short and self.layout.channels == 1

    @property
    def length(self) -> int:
        """How many indices are played, lost samples included."""
        return min(self._file_end, self._stop) - self.start

    @property
    def description(self) -> str:
        layout = self.layout
        text = describe(layout.path, layout.container, layout.datatype, self.info)
        seconds = f" ({self.length / layout.rate_hz:.4g} s)" if layout.rate_hz else ""
        return f"{text}, {self.length:,} samples{seconds}"

    def __iter__(self) -> Iterator[Item]:
        layout = self.layout
        told = tuning = (layout.rate_hz, layout.frequency_hz)
        clock = (0, layout.time) if layout.time else None  # a time that no tag has carried yet
        with layout.unpack() if layout.unpack else layout.path.open("rb") as file:
            for segment, index, count in self._placed():
                yield from self._gap_before(segment, index)
                if index >= self._stop:
                    return
                tuning = _retuned(tuning, segment)
                clock = (index, segment.time) if segment.time else clock
                first, last = max(index, self.start), min(index + count, self._stop)
                if first < last:
                    if tuning != told:
                        check_tuning(*tuning, layout.path)
                        yield Retune(sample=first, rate_hz=tuning[0], frequency_hz=tuning[1])
                    offset = segment.offset + (first - index) * self._decoder.frame_bytes
                    time = time_at(clock, first, tuning[0])
                    tags = (Tag(first, "rx_time", time),) if time else ()
                    yield from self._chunks(file, offset, first, last, tags)
                    told, clock = tuning, None
                if count * self._decoder.frame_bytes < segment.size and last == index + count:
                    log.warning(f"{layout.path} is cut short: read up to sample {last:,}")

    def close(self) -> None:
        """Nothing to do: the file is open only while it is iterated."""

    @property
    def _chunk(self) -> int:
        datatype = self.layout.datatype
        float_bytes = 4 * datatype.parts * self.layout.channels
        usual_bytes = _WINDOW_BYTES if datatype.is_native or self._as_integers else _CONVERTED_BYTES
        wanted = self._chunk_samples or usual_bytes // float_bytes
        return min(wanted, _LARGEST_CHUNK_BYTES // float_bytes)

    @cached_property
    def _file_end(self) -> int:
        return max((index + count for _, index, count in self._placed()), default=0)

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
        self, file: IO[bytes], offset: int, first: int, last: int, tags: tuple[Tag, ...]
    ) -> Iterator[Chunk]:
        frame_bytes = self._decoder.frame_bytes
        decode = self._decoder.as_integers if self._as_integers else self._decoder.decode
        per_window = max(_WINDOW_BYTES // frame_bytes // self._chunk, 1) * self._chunk
        step = self._chunk * frame_bytes
        for index in range(first, last, per_window):
            size = min(per_window, last - index) * frame_bytes
            window = self._window(file, offset + (index - first) * frame_bytes, size)
            for at in range(0, size, step):
                yield Chunk(index + at // frame_bytes, decode(window[at : at + step]), tags)
                tags = ()

    def _window(self, file: IO[bytes], offset: int, size: int) -> Array:
        """The bytes, mapped where that pays. The map goes when the last view of it does."""
        if self.layout.unpack or size < _SMALLEST_MAP_BYTES:
            file.seek(offset)
            if len(data := file.read(size)) == size:
                return np.frombuffer(bytearray(data), np.uint8)
        elif os.fstat(file.fileno()).st_size >= offset + size:
            skip = offset % mmap.ALLOCATIONGRANULARITY
            # A private map is writable, so kernels need no second build for read-only arrays.
            # Populating it ahead is slower than the system's own faults, which map in bulk.
            pages = mmap.mmap(
                file.fileno(), skip + size, access=mmap.ACCESS_COPY, offset=offset - skip
            )
            return np.frombuffer(pages, np.uint8, size, skip)
        raise InputError(f"{self.layout.path} shrank while it was read: let its writer finish")


def _retuned(
    tuning: tuple[float | None, float | None], segment: Segment
) -> tuple[float | None, float | None]:
    frequency_hz = tuning[1] if segment.frequency_hz is None else segment.frequency_hz
    return segment.rate_hz or tuning[0], frequency_hz
