"""An array whose antennas were recorded apart: one file, or one row of a file, each."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from streamdet.sources.reader import FileSource
from streamdet.stream import Chunk, InputError, Item, Source

log = logging.getLogger("streamdet")


def _holds_samples(item: Item) -> bool:
    return isinstance(item, Chunk) and len(item.samples) > 0


def _warn_uneven(index: int) -> None:
    log.warning(f"the antennas' files differ in length: read up to sample {index:,}")


class AntennaSource(Source):
    """Files played side by side. Times and retunes are the first file's."""

    def __init__(self, parts: Sequence[FileSource], *, as_iq: bool = False) -> None:
        """``as_iq`` joins two real parts into one complex channel."""
        first = parts[0]
        for part in parts[1:]:
            if (part.info.is_complex, part.info.rate_hz) != (
                first.info.is_complex,
                first.info.rate_hz,
            ):
                raise InputError(
                    f"antennas must agree in type and rate, but got {first.description} "
                    f"and {part.description}"
                )
        channels = sum(part.info.channels for part in parts)
        self.info = replace(first.info, channels=channels)
        self.description = f"{first.description}; {channels} channels in all"
        if as_iq:
            self.info = replace(first.info, is_complex=True)
            self.description = f"{first.description}; two rows as I and Q (or give --channels 2)"
        self.paths = [path for part in parts for path in part.paths]
        self.start = first.start
        self.length = min(part.length or 0 for part in parts)
        self._parts = parts
        self._as_iq = as_iq
        dtype = np.complex64 if self.info.is_complex else np.float32
        self._nothing = np.empty((0,) if as_iq else (0, channels), dtype)

    def __iter__(self) -> Iterator[Item]:
        others = [filter(_holds_samples, part) for part in self._parts[1:]]
        held: list[Any] = [Chunk(-1, np.empty(0))] * len(others)
        index = self.start
        for item in self._parts[0]:
            if not isinstance(item, Chunk):
                yield item
                continue
            if not len(item.samples):
                yield Chunk(item.start, self._nothing)
                continue
            index = item.start
            while index < item.end:
                held = [
                    chunk if chunk.end > index else next(rest, None)
                    for chunk, rest in zip(held, others, strict=True)
                ]
                if any(chunk is None for chunk in held):
                    _warn_uneven(index)
                    return
                joined = self._join([item, *held], index)
                yield joined
                index = joined.end
        if any(chunk.end > index for chunk in held) or any(next(rest, None) for rest in others):
            _warn_uneven(index)

    def _join(self, chunks: list[Chunk], index: int) -> Chunk:
        """The samples from an index on that every chunk holds."""
        if any(not chunk.start <= index < chunk.end for chunk in chunks):
            raise InputError(
                f"the antennas' files lose different samples near {index:,}: "
                "select a stretch without gaps with --start and --duration"
            )
        end = min(chunk.end for chunk in chunks)
        samples = np.column_stack(
            [chunk.samples[index - chunk.start : end - chunk.start] for chunk in chunks]
        )
        if self._as_iq:
            samples = samples.view(np.complex64)[:, 0]
        return Chunk(index, samples, [tag for tag in chunks[0].tags if index <= tag.sample < end])
