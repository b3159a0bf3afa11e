"""SigMF recordings: a pair of files, a collection of pairs, or an archive of either."""

import lzma
import os
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import IO, Annotated, Any, TypeVar

import msgspec

from streamdet.output import as_text
from streamdet.sources.formats import MAX_CHANNELS, parse_datatype
from streamdet.sources.layout import Layout, Segment
from streamdet.stream import InputError
from streamdet.units import Time, parse_time, seconds_between

META, DATA, COLLECTION = ".sigmf-meta", ".sigmf-data", ".sigmf-collection"
ARCHIVES = (".sigmf", ".sigmf.gz", ".sigmf.xz", ".sigmf.zip")
MAX_META_BYTES = 1 << 28
RECORDER = "streamdet"  # our name as a recorder, and that of our extension
ANNOTATIONS = "Detections in "  # how the description of our annotations begins

_BURST = re.compile(r"burst-\d{6,}-at--?\d+\.sigmf-(meta|data)")
_FRACTION = re.compile(r"[.,](\d+)")
_CLOCK_DRIFT = 1e-5  # between the clock that wrote two stamps and the sample clock
_MOST_LOST = 2**48  # a longer pause is not counted, so that indices stay within their limit
_SURE_JUMP_S = 1.0  # in time, where global_index says that nothing is missing
_Count = Annotated[int, msgspec.Meta(ge=0, le=2**62)]
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError)


class _Core(msgspec.Struct, rename="core:{}".format):
    """An object whose keys are in SigMF's core namespace."""


class _Extension(msgspec.Struct):
    name: str = ""
    optional: bool = True


class _Extensible(_Core, kw_only=True):
    # Before SigMF 1.0 this was an object, which is passed over.
    extensions: list[_Extension] | dict[str, Any] | None = None


class _Global(_Extensible):
    datatype: str
    sample_rate: float | None = None
    num_channels: _Count = 1
    offset: _Count = 0
    dataset: str | None = None
    trailing_bytes: _Count = 0
    metadata_only: bool = False
    recorder: Any = None
    description: Any = None


class _Capture(_Core):
    sample_start: _Count = 0
    global_index: _Count | None = None
    header_bytes: _Count = 0
    frequency: float | None = None
    datetime: str | None = None
    rate_hz: float | None = msgspec.field(name="streamdet:sample_rate", default=None)
    after_gap: bool = msgspec.field(name="streamdet:gap", default=False)


class _Meta(msgspec.Struct):
    header: _Global = msgspec.field(name="global")
    captures: list[_Capture] = []

    @property
    def is_annotations(self) -> bool:
        """Whether streamdet wrote this to hold the detections in some capture."""
        header = self.header
        return header.recorder == RECORDER and str(header.description).startswith(ANNOTATIONS)


class _Stream(msgspec.Struct):
    name: str


class _Streams(_Extensible):
    streams: list[_Stream | tuple[str, str]] = []


class _Collection(msgspec.Struct):
    header: _Streams = msgspec.field(name="collection")


_Document = TypeVar("_Document", _Meta, _Collection)


def sibling(path: Path, suffix: str) -> Path:
    """The other file of a pair, in the letter case of this one."""
    return path.with_suffix(suffix.upper() if path.suffix.isupper() else suffix)


def pair(path: Path) -> list[Path]:
    """Both files of the pair that this name belongs to, or just the name if it is no such name."""
    is_paired = path.suffix.lower() in (META, DATA)
    return [sibling(path, META), sibling(path, DATA)] if is_paired else [path]


def is_burst(path: Path) -> bool:
    """Whether this is named as the bursts are that `detect` saves in a folder."""
    return bool(_BURST.fullmatch(path.name))


def companion(path: Path) -> Path:
    """The metadata that marks the gaps and retunes of our raw, NumPy or WAV recording."""
    return Path(f"{path}{META}")


def has_companion(path: Path) -> bool:
    if not os.path.lexists(companion(path)):
        return False
    try:
        meta = read_meta(companion(path))
    except InputError:
        return False
    ours = meta.header.recorder == RECORDER and not meta.is_annotations
    return ours and meta.header.dataset is not None


def read_meta(path: Path) -> _Meta:
    with path.open("rb") as file:
        return _parse(file, path, _Meta)


def dataset_of(meta_path: Path, meta: _Meta | None = None) -> Path:
    """The file of samples that this metadata describes, which is always in the same folder."""
    name = _base_name((meta or read_meta(meta_path)).header.dataset)
    return meta_path.with_name(name) if name else sibling(meta_path, DATA)


def _base_name(name: str | None) -> str:
    return PureWindowsPath((name or "").replace("\0", "")).name


def read_pair(path: Path) -> Layout:
    """Parse a recording, given either of its files."""
    meta_path = sibling(path, META) if path.suffix.lower() != META else path
    if not meta_path.exists():
        raise InputError(f"{meta_path} is missing: put it beside {path.name}, or give --format")
    meta = read_meta(meta_path)
    data_path = dataset_of(meta_path, meta)
    if not data_path.is_file() and sibling(meta_path, DATA).is_file():
        data_path = sibling(meta_path, DATA)  # the pair was renamed, but not its `dataset`
    if path not in (meta_path, data_path) and not data_path.samefile(path):
        raise InputError(f"{meta_path} describes {data_path.name}, not {path.name}: rename one")
    if not data_path.is_file():
        if meta.header.metadata_only:
            raise InputError(f"{meta_path} is metadata only: name the capture that it describes")
        raise InputError(f"{data_path} is missing: put the samples beside {meta_path.name}")
    return _described(data_path, meta_path, meta)


def read_with_companion(path: Path) -> Layout:
    layout = _described(path, companion(path), read_meta(companion(path)))
    return replace(layout, container=f"as {as_text(companion(path).name)} describes it")


def _described(path: Path, meta_path: Path, meta: _Meta) -> Layout:
    return replace(_layout(meta, path, 0, path.stat().st_size), sidecar=meta_path)


def collection_members(path: Path) -> list[Path]:
    """The metadata files of a collection's streams, in its order."""
    with path.open("rb") as file:
        return [path.with_name(name) for name in _stream_names(file, path)]


def _stream_names(file: IO[bytes], path: Path) -> list[str]:
    header = _parse(file, path, _Collection).header
    _check_extensions(header, path)
    if not 1 <= len(header.streams) <= MAX_CHANNELS:
        raise InputError(
            f"{path} lists {len(header.streams)} streams: list 1 to {MAX_CHANNELS} in core:streams"
        )
    names = (each.name if isinstance(each, _Stream) else each[0] for each in header.streams)
    return [_base_name(name).removesuffix(META) + META for name in names]


def read_archive(path: Path) -> list[Layout]:
    """Parse an archive in place. A plain tar is mapped; a compressed one is unpacked as read."""
    with _open_archive(path) as (archive, members):
        return [
            _read_member(path, archive, members, n) for n in _recordings(path, archive, members)
        ]


def _recordings(path: Path, archive: Any, members: dict[str, Any]) -> list[str]:
    """The metadata of an archive's one recording, or of its collection's streams."""
    # macOS adds a ._NAME for each file.
    visible = [name for name in members if "/._" not in f"/{name}"]
    metas = [name for name in visible if name.endswith(META)]
    collections = [name for name in visible if name.endswith(COLLECTION)]
    if len(metas) > 1 and len(collections) == 1:
        by_name = {PurePosixPath(name).name: name for name in metas}
        wanted = _stream_names(_open_member(archive, collections[0]), path)
        for name in set(wanted) - by_name.keys():
            raise InputError(f"{path} lacks {name}, which its collection lists: copy it again")
        return [by_name[name] for name in wanted]
    if len(metas) != 1:
        raise InputError(
            f"{path} holds {len(metas)} recordings and no collection: "
            "unpack it and name a .sigmf-meta file"
        )
    return metas


def _read_member(path: Path, archive: Any, members: dict[str, Any], name: str) -> Layout:
    meta = _parse(_open_member(archive, name), path, _Meta)
    named = name[: name.rfind("/") + 1] + _base_name(meta.header.dataset)
    data_name = named if named in members else name.removesuffix(META) + DATA
    if (member := members.get(data_name)) is None:
        raise InputError(f"{path} holds {name} without its samples: name the capture itself")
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
def _unpack(path: Path, name: str) -> Iterator[Any]:
    with _open_archive(path) as (archive, _):
        yield _open_member(archive, name)


def _parse(file: IO[bytes], path: Path, kind: type[_Document]) -> _Document:
    text = file.read(MAX_META_BYTES + 1)
    if len(text) > MAX_META_BYTES:
        raise InputError(f"{path} has over {MAX_META_BYTES >> 20} MB of metadata: split it")
    try:
        return msgspec.json.decode(text.decode("utf-8-sig"), type=kind, strict=False)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid SigMF metadata: {error}") from error


def _check_extensions(header: _Extensible, path: Path) -> None:
    for extension in header.extensions if isinstance(header.extensions, list) else ():
        if not extension.optional and extension.name != RECORDER:
            raise InputError(
                f"{path} needs the SigMF extension {extension.name!r}, which streamdet lacks: if "
                'that does not change what the samples mean, set its "optional" to true'
            )


def _layout(meta: _Meta, path: Path, offset: int, size: int) -> Layout:
    header = meta.header
    _check_extensions(header, path)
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
        rate_hz=segments[0].rate_hz or header.sample_rate,
        frequency_hz=segments[0].frequency_hz,
        segments=partial(iter, segments),
    )


def _segments(meta: _Meta, frame_bytes: int, offset: int, end: int) -> Iterator[Segment]:
    """One segment per capture. A jump in global_index or in time is a loss."""
    captures = sorted(meta.captures, key=lambda capture: capture.sample_start) or [_Capture()]
    # Writers disagree on whether sample_start counts from core:offset or from zero.
    origin = meta.header.offset if captures[0].sample_start >= meta.header.offset else 0
    if captures[0].sample_start > origin:
        captures.insert(0, _Capture(sample_start=origin, frequency=captures[0].frequency))
    lead = None if captures[0].global_index is not None else 0  # global_index − sample_start
    stamps = _Stamps(meta.header.sample_rate)
    for capture, following in zip(captures, [*captures[1:], None], strict=True):
        offset += capture.header_bytes
        size = max(end - offset, 0)
        if following:
            size = min(size, (following.sample_start - capture.sample_start) * frame_bytes)
        lost: int | None = 0
        if capture.global_index is not None:
            ahead = capture.global_index - capture.sample_start
            lost = 0 if lead is None else ahead - lead if ahead >= lead else None
            lead = ahead
        time, lost = stamps.check(capture, None if capture.after_gap else lost)
        if capture.global_index is None and lead is not None:
            lead += lost or 0
        yield Segment(offset, size, lost, time, capture.rate_hz, capture.frequency)
        offset += size
        stamps.count(size // (frame_bytes or 1))


class _Stamps:
    """Compares each capture's datetime with the time that the samples before it account for."""

    def __init__(self, rate_hz: float | None) -> None:
        self._rate_hz = rate_hz
        self._last: tuple[Time, float] | None = None  # a stamp, and the step of its last digit
        self._since_s = 0.0

    def count(self, samples: int | None) -> None:
        if samples is not None and self._rate_hz and self._rate_hz > 0:
            self._since_s += samples / self._rate_hz
        elif samples != 0:
            self._last = None

    def check(self, capture: _Capture, lost: int | None) -> tuple[Time | None, int | None]:
        """A capture's time, and the loss before it, given the loss that its index shows."""
        self.count(lost)
        rate_hz, self._rate_hz = self._rate_hz, capture.rate_hz or self._rate_hz
        if not capture.datetime:
            return None, lost
        time, fraction = parse_time(capture.datetime), _FRACTION.search(capture.datetime)
        step_s = 10.0 ** -min(len(fraction[1]) if fraction else 0, 6)
        if self._last and rate_hz and lost == 0:
            before, step_before_s = self._last
            if time == before:
                return None, 0  # some writers repeat the recording's start in every capture
            late_s = seconds_between(before, time) - self._since_s
            doubt_s = max(step_s, step_before_s) + 1 / rate_hz + _CLOCK_DRIFT * self._since_s
            if capture.global_index is not None:
                lost = None if abs(late_s) > doubt_s + _SURE_JUMP_S else 0
            elif abs(late_s) > doubt_s:
                lost = round(late_s * rate_hz) if 0 < late_s * rate_hz < _MOST_LOST else None
        self._last, self._since_s = (time, step_s), 0.0
        return time, lost
