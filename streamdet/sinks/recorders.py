"""Samples as a raw file, .npy or WAV. Headers are kept current, so a killed recording reads."""

import logging
import os
import struct
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from streamdet.output import GrowingFile, as_text, check_destination
from streamdet.sinks.base import Feed, Sink
from streamdet.sinks.records import JsonList
from streamdet.sinks.sigmf_metadata import Segmenter, core, global_object
from streamdet.sources.containers import npy, sigmf
from streamdet.sources.containers.names import read_name
from streamdet.sources.containers.note import write_note
from streamdet.sources.formats import Datatype, encode
from streamdet.stream import Chunk, Event, Gap, InputError, Retune, StreamInfo

log = logging.getLogger("streamdet")


def float_type(info: StreamInfo) -> Datatype:
    """The datatype that holds a stream's samples exactly."""
    return Datatype(info.is_complex, "f", 32)


def _chosen_type(feed: Feed, name: object, usual: Datatype, holds: Callable[..., bool]) -> Datatype:
    """The datatype that the feed asks for if this destination `holds` it, or else the usual one."""
    datatype = feed.datatype if feed.datatype and holds(feed.datatype) else usual
    if feed.insists and datatype.name != feed.datatype.name:
        raise InputError(
            f"{name} cannot hold {feed.datatype.name}: change the name, or leave --to-format out"
        )
    if feed.info.is_complex and not datatype.is_complex:
        raise InputError(f"{name} is for real samples, but these are IQ: use .cf32")
    return datatype


def _warn_clipped(name: object, clipped: int) -> None:
    if clipped:
        log.warning(f"{name}: {clipped:,} values beyond ±1 were clipped; use floats")


class StdoutRecorder(Sink):
    """Raw samples on standard output: float32, unless the feed asks for another datatype."""

    wants = "samples"
    _clipped = 0

    def __init__(self) -> None:
        if sys.stdout.isatty():
            raise InputError("will not write samples to a terminal: pipe them, or give --to FILE")

    def begin(self, feed: Feed) -> None:
        self._datatype = _chosen_type(feed, "standard output", float_type(feed.info), bool)

    def write_event(self, event: Event) -> None:
        _warn_unmarked(event, "standard output")

    def write_samples(self, chunk: Chunk) -> None:
        data, clipped = encode(chunk.samples, self._datatype)
        self._clipped += clipped
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()

    def close(self, complete: bool = True) -> None:
        _warn_clipped("standard output", self._clipped)


class Recorder(Sink):
    """Raw samples, of the datatype that the name gives, or else the feed, or else float32.

    The file is created by the first sample, so a command that fails sooner leaves nothing. The
    first gap or retune adds a companion: SigMF metadata that marks each of them.
    """

    wants = "samples"
    always_described = False  # by metadata, even without a gap or retune

    @staticmethod
    def files(path: Path) -> list[Path]:
        """The files that a recording of this name may write: its samples, its metadata, others."""
        return [path, sigmf.companion(path)]

    def __init__(self, path: Path, overwrite: bool) -> None:
        self.path, self.meta_path, *_ = files = self.files(path)
        for each in filter(os.path.lexists, files[1:]):
            check_destination(each, overwrite=overwrite)
        check_destination(self.path, overwrite=overwrite)
        self.overwrite = overwrite
        self.file: GrowingFile | None = None
        self.header_bytes = 0
        self.count = 0  # samples written
        self._metadata: JsonList | None = None
        self._first_capture: dict[str, Any] | None = None
        self._begun = self._started = False
        self._clipped = 0

    def begin(self, feed: Feed) -> None:
        if not self._begun:
            self.adopt(feed)
            self._begun = True
        elif _shape(feed.info) != _shape(self.info):
            raise InputError(
                f"{feed.name} differs in type, channels or rate from what {self.path} holds: "
                "record it apart"
            )
        self._segmenter = Segmenter(feed.info)

    def start(self) -> None:
        self._started = True

    def adopt(self, feed: Feed) -> None:
        """Take the first stream's layout, or refuse it."""
        self.info = feed.info
        named = read_name(self.path).datatype
        holds = (lambda _: False) if named else self.holds
        self.datatype = _chosen_type(feed, self.path, named or float_type(feed.info), holds)

    def holds(self, datatype: Datatype) -> bool:
        """Whether this kind of file can hold samples of a datatype."""
        return True

    def create(self) -> GrowingFile:
        return GrowingFile(self.path, overwrite=self.overwrite, head=self.header())

    def opened(self) -> GrowingFile:
        """The file, created if need be."""
        if self.file is None:
            self.file = self.create()
            self.header_bytes = self.file.size
            if self.always_described:
                self.metadata()
            elif sigmf.has_companion(self.path):
                self.meta_path.unlink()  # it described the recording that this one replaces
        return self.file

    def metadata(self) -> JsonList:
        """The list of capture segments in the metadata file, created if need be."""
        if self._metadata is None:
            is_pair = self.path.suffix.lower() == sigmf.DATA
            dataset = None if is_pair else as_text(self.path.name)
            header = global_object(self.info, self.datatype, dataset=dataset)
            document = {"global": header, "annotations": [], "captures": []}
            self._metadata = JsonList(self.meta_path, document, self.overwrite)
            if self._first_capture:
                self._metadata.add(self._first_capture)
        return self._metadata

    def header(self) -> bytes:
        """What precedes ``count`` samples. Its length never changes."""
        return b""

    def write_event(self, event: Event) -> None:
        self._segmenter.mark(event)

    def write_samples(self, chunk: Chunk) -> None:
        if not len(chunk.samples):
            return
        file = self.opened()
        if capture := self._segmenter.begun_by(chunk, self.count):
            self._mark(capture)
        data, clipped = encode(chunk.samples, self.datatype)
        file.append(data)
        self.count += len(chunk.samples)
        self._clipped += clipped
        if header := self.header():
            file.patch(0, header)

    def _mark(self, capture: dict[str, Any]) -> None:
        if not self.count:
            capture |= core(header_bytes=self.header_bytes or None)
            if not self.always_described and "streamdet:sample_rate" not in capture:
                self._first_capture = capture
                return
        if not self._metadata:
            log.info(f"{self.meta_path} marks the gaps and retunes: keep it with {self.path}")
        self.metadata().add(capture)

    def close(self, complete: bool = True) -> None:
        if self.file or (self._started and complete):
            self.opened().close()
        if self._metadata:
            self._metadata.close()
        _warn_clipped(self.path, self._clipped)


class PipeRecorder(Recorder):
    """Raw samples into a named pipe or a device, beside which no metadata belongs."""

    def write_event(self, event: Event) -> None:
        _warn_unmarked(event, self.path)

    def _mark(self, capture: dict[str, Any]) -> None:
        pass


class NpyRecorder(Recorder):
    def holds(self, datatype: Datatype) -> bool:
        return False

    def header(self) -> bytes:
        shape = (self.count,) if self.info.channels == 1 else (self.count, self.info.channels)
        descr = "<c8" if self.info.is_complex else "<f4"
        text = repr({"descr": descr, "fortran_order": False, "shape": shape})
        if self.info.channels == 2 and not self.info.is_complex:
            text += f" # {write_note(self.info, with_rate=False)}"
        text = text.ljust(117) + "\n"
        return npy.MAGIC + struct.pack("<BBH", 1, 0, len(text)) + text.encode()


class WavRecorder(Recorder):
    """WAV with I left and Q right, which becomes RF64 at 4 GB."""

    def adopt(self, feed: Feed) -> None:
        rate_hz = feed.info.rate_hz
        if rate_hz is None or not 1 <= rate_hz < 2**32 - 1:
            raise InputError(f"{self.path} needs a sample rate of 1 Hz to 4 GHz: give --rate")
        super().adopt(feed)

    def holds(self, datatype: Datatype) -> bool:
        is_wav_type = datatype.name[1:] in ("u8", "i16_le", "i24_le", "i32_le", "f32_le", "f64_le")
        return is_wav_type and datatype.is_complex == self.info.is_complex

    def header(self) -> bytes:
        columns = self.info.channels * self.datatype.parts
        bits, code = self.datatype.bits, 3 if self.datatype.kind == "f" else 1  # float, or PCM
        rate_hz, frame_bytes, most = round(self.info.rate_hz or 0), bits // 8 * columns, 0xFFFFFFFF
        data_bytes = self.count * frame_bytes
        comment = self._comment()
        riff_bytes = data_bytes + 72 + len(comment)
        is_long = riff_bytes >= most
        bytes_per_s = min(rate_hz * frame_bytes, most)
        return b"".join(
            [
                struct.pack(
                    "<4sI4s", b"RF64" if is_long else b"RIFF", min(riff_bytes, most), b"WAVE"
                ),
                b"ds64" if is_long else b"JUNK",
                struct.pack("<IQQQI", 28, riff_bytes, data_bytes, self.count, 0),
                struct.pack(
                    "<4sIHHIIHH",
                    b"fmt ",
                    16,
                    code,
                    columns,
                    rate_hz,
                    bytes_per_s,
                    frame_bytes,
                    bits,
                ),
                comment,
                struct.pack("<4sI", b"data", most if is_long else data_bytes),
            ]
        )

    def _comment(self) -> bytes:
        """A LIST chunk with the note, which has the exact rate. It keeps the samples aligned."""
        text = write_note(self.info, with_rate=True).encode().ljust(52, b"\0")
        return struct.pack("<4sI8sI", b"LIST", 12 + len(text), b"INFOICMT", len(text)) + text


def _shape(info: StreamInfo) -> tuple[bool, int, float | None]:
    return info.is_complex, info.channels, info.rate_hz


def _warn_unmarked(event: Event, name: object) -> None:
    if isinstance(event, Gap):
        lost = "an unknown number of" if event.lost is None else f"{event.lost:,}"
        log.warning(f"{name} does not mark the loss of {lost} samples at {event.sample:,}")
    elif isinstance(event, Retune):
        log.warning(f"{name} does not mark the change of rate or frequency at {event.sample:,}")
