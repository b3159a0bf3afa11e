"""SigMF recordings: a pair of files, or an archive of one."""

import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Annotated, Any

import msgspec

from streamdet.sources.formats import parse_datatype
from streamdet.sources.layout import Layout, Segment
from streamdet.stream import InputError
from streamdet.units import parse_time

META, DATA = ".sigmf-meta", ".sigmf-data"
ARCHIVES = (".sigmf", ".sigmf.gz", ".sigmf.xz", ".sigmf.zip")
MAX_META_BYTES = 1 << 28

_Count = Annotated[int, msgspec.Meta(ge=0, le=2**62)]
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError)


class _Core(msgspec.Struct, rename="core:{}".format):
    """An object whose keys are in SigMF's core namespace."""


class _Global(_Core):
    datatype: str
    sample_rate: float | None = None
    num_channels: _Count = 1
    offset: _Count = 0
    dataset: str | None = None
    trailing_bytes: _Count = 0


class _Capture(_Core):
    sample_start: _Count = 0
    global_index: _Count | None = None
    header_bytes: _Count = 0
    frequency: float | None = None
    datetime: str | None = None


class _Meta(msgspec.Struct):
    header: _Global = msgspec.field(name="global")
    captures: list[_Capture] = []


def sibling(path: Path, suffix: str) -> Path:
    """The other file of a pair, in the letter case of this one."""
    return path.with_suffix(suffix.upper() if path.suffix.isupper() else suffix)


def pair(path: Path) -> list[Path]:
    """Both files of the pair that this name belongs to, or just the name if it is no such name."""
    is_paired = path.suffix.lower() in (META, DATA)
    return [sibling(path, META), sibling(path, DATA)] if is_paired else [path]


def read_pair(path: Path) -> Layout:
    """Parse a recording, given either of its files."""
    meta_path = sibling(path, META) if path.suffix.lower() != META else path
    if not meta_path.exists():
        raise InputError(f"{meta_path} is missing: put it beside {path.name}, or give --format")
    with meta_path.open("rb") as file:
        meta = _parse(file, meta_path)
    data_path = path if path != meta_path else sibling(path, DATA)
    if meta.header.dataset and path == meta_path:
        data_path = path.with_name(Path(meta.header.dataset).name or data_path.name)
    if not data_path.is_file():
        raise InputError(f"{data_path} is missing: put the samples beside {meta_path.name}")
    return replace(_layout(meta, data_path, 0, data_path.stat().st_size), sidecar=meta_path)


def read_archive(path: Path) -> Layout:
    """Parse an archive in place. A plain tar is mapped; a compressed one is unpacked as read."""
    with _open_archive(path) as (archive, members):
        names = [name for name in members if name.endswith(META) and "/._" not in f"/{name}"]
        data_name = names[0].removesuffix(META) + DATA if len(names) == 1 else ""
        if data_name not in members:
            raise InputError(
                f"{path} holds {len(names)} descriptions, not one recording with its samples: "
                "unpack it and name a .sigmf-meta file"
            )
        meta = _parse(_open_member(archive, names[0]), path)
        member = members[data_name]
    if isinstance(member, zipfile.ZipInfo):
        size = member.file_size
    elif path.suffix.lower() == ".sigmf" and not member.issparse() and _is_plain_tar(path):
        return _layout(meta, path, member.offset_data, member.size)
    else:
        size = member.size
    return replace(_layout(meta, path, 0, size), unpack=partial(_unpack, path, data_name))


def _is_plain_tar(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(262).endswith(b"ustar")


@contextmanager
def _open_archive(path: Path) -> Iterator[tuple[Any, dict[Any, Any]]]:
    """The archive and its files by name."""
    try:
        if path.suffix.lower() == ".zip":
            with zipfile.ZipFile(path) as zipped:
                yield zipped, {member.filename: member for member in zipped.infolist()}
        else:
            with tarfile.open(path) as tar:
                yield tar, {member.name: member for member in tar if member.isfile()}
    except _DAMAGE as error:
        raise InputError(f"{path} is cut short or is no SigMF archive: copy it again") from error


def _open_member(archive: Any, name: str) -> IO[bytes]:
    if not isinstance(archive, zipfile.ZipFile):
        return archive.extractfile(name)
    try:
        return archive.open(name)
    except RuntimeError as error:
        raise InputError(
            f"{archive.filename} is encrypted, or compressed by an unusual method: unpack it"
        ) from error


@contextmanager
def _unpack(path: Path, name: str) -> Iterator[IO[bytes]]:
    with _open_archive(path) as (archive, _):
        yield _open_member(archive, name)


def _parse(file: IO[bytes], path: Path) -> _Meta:
    text = file.read(MAX_META_BYTES + 1)
    if len(text) > MAX_META_BYTES:
        raise InputError(f"{path} has over {MAX_META_BYTES >> 20} MB of metadata: split it")
    try:
        return msgspec.json.decode(text.decode("utf-8-sig"), type=_Meta, strict=False)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid SigMF metadata: {error}") from error


def _layout(meta: _Meta, path: Path, offset: int, size: int) -> Layout:
    header = meta.header
    try:
        datatype = parse_datatype(header.datatype)
        frame_bytes = datatype.sample_bytes * header.num_channels
        segments = list(_segments(meta, frame_bytes, offset, offset + size - header.trailing_bytes))
    except ValueError as error:
        raise InputError(f"{path}: in its SigMF metadata, {error}") from error
    return Layout(
        path=path,
        container="SigMF",
        datatype=datatype,
        channels=header.num_channels,
        rate_hz=header.sample_rate,
        frequency_hz=segments[0].frequency_hz,
        segments=partial(iter, segments),
    )


def _segments(meta: _Meta, frame_bytes: int, offset: int, end: int) -> Iterator[Segment]:
    """One segment per capture. A jump in global_index beyond the samples between is a loss."""
    captures = sorted(meta.captures, key=lambda capture: capture.sample_start) or [_Capture()]
    # Writers disagree on whether sample_start counts from core:offset or from zero.
    origin = meta.header.offset if captures[0].sample_start >= meta.header.offset else 0
    if captures[0].sample_start > origin:
        captures.insert(0, _Capture(sample_start=origin, frequency=captures[0].frequency))
    lead = None if captures[0].global_index is not None else 0  # global_index − sample_start
    for capture, following in zip(captures, [*captures[1:], None], strict=True):
        offset += capture.header_bytes
        size = max(end - offset, 0)
        if following:
            size = min(size, (following.sample_start - capture.sample_start) * frame_bytes)
        jump = 0
        if capture.global_index is not None:
            ahead = capture.global_index - capture.sample_start
            jump, lead = 0 if lead is None else ahead - lead, ahead
        time = parse_time(capture.datetime) if capture.datetime else None
        yield Segment(offset, size, jump if jump >= 0 else None, time, None, capture.frequency)
        offset += size
