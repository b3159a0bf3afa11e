"""Open a capture as users have it: tell its kind, and let flags override what it says."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from streamdet.output import STDIN
from streamdet.sources.antennas import AntennaSource
from streamdet.sources.containers import audio, file_meta, npy, sdriq, sigmf, wav
from streamdet.sources.containers.names import read_name
from streamdet.sources.formats import Datatype, parse_datatype
from streamdet.sources.layout import Layout, Segment
from streamdet.sources.open import is_file
from streamdet.sources.pipe import PipeSource
from streamdet.sources.reader import FileSource
from streamdet.stream import InputError, Source
from streamdet.wire.options import split_options

# As a --format, these leave the datatype to the header.
_CONTAINERS = ("wav", "npy", "sigmf", "sdriq", "flac", "ogg")
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".zip", ".7z", ".mp3")
_ANTENNAS_CHUNK = 1 << 19  # samples, of all the antennas together
_GIVE_FORMAT = "give --format (cu8, ci8, ci16_le, cf32_le, rf32_le, ...)"


class UnknownFormat(InputError):
    """Neither a header nor the name tells the datatype."""


def open_file(
    path: str | Path | Sequence[str | Path],
    *,
    format: str | None = None,
    rate_hz: float | None = None,
    channels: int | None = None,
    frequency_hz: float | None = None,
    start: str | float = 0,
    duration: str | float | None = None,
    chunk_samples: int | None = None,
    follow: bool = False,
    copied: bool = False,
    separate: bool = False,
) -> Source:
    """Open a file, a named pipe, "-", or one file per antenna (a list, or "a.cf32,b.cf32").

    ``start`` and ``duration`` are samples, or times such as "1.5s"; indices stay the file's own.
    FileSource explains ``follow`` and ``copied``. With ``separate``, two bare columns are two
    receivers, and not I and Q.
    """
    datatype = None if format is None or format.lower() in _CONTAINERS else parse_datatype(format)
    paths = antenna_paths(path)
    if len(paths) == 1 and (path == "-" or paths[0].is_fifo() or paths[0].is_char_device()):
        named = read_name(paths[0])
        if (datatype := datatype or named.datatype) is None:
            raise UnknownFormat(f"a pipe does not say what its samples are: {_GIVE_FORMAT}")
        info = datatype.info(
            _first(channels, 1),
            _first(rate_hz, named.rate_hz),
            _first(frequency_hz, named.frequency_hz),
        )
        pipe = None if path == "-" else paths[0]
        return PipeSource(pipe, datatype, info, start=start, duration=duration)

    layouts = [layout for path in paths for layout in _read_layouts(path, datatype)]
    several = len(layouts) > 1
    if several:
        chunk_samples = (
            min(chunk_samples or _ANTENNAS_CHUNK, 4 * _ANTENNAS_CHUNK) // len(layouts) + 1
        )

    def flagged(layout: Layout) -> Layout:
        layout = replace(layout, guess_iq=False) if separate else layout
        return _tuned(
            _typed(layout, datatype, None if several else channels), rate_hz, frequency_hz
        )

    def parse_again(number: int) -> Layout:
        return flagged([each for path in paths for each in _read_layouts(path, datatype)][number])

    parts = [
        FileSource(
            flagged(layout),
            start=start,
            duration=duration,
            chunk_samples=chunk_samples,
            follow=partial(parse_again, number) if follow else None,
            copied=copied or several,
        )
        for number, layout in enumerate(layouts)
    ]
    if not several:
        return parts[0]
    two_rows = len(paths) == 1 and len(layouts) == 2 and layouts[0].columns
    source = AntennaSource(parts, as_iq=two_rows and channels != 2 and not separate)
    if channels not in (None, source.info.channels):
        raise InputError(f"{path} has {source.info.channels} channels: leave --channels out")
    return source


def _first(*values: Any) -> Any:
    """The first value that is known."""
    return next((value for value in values if value is not None), None)


def antenna_paths(spec: str | Path | Sequence[str | Path]) -> list[Path]:
    """The files that a source names: one, or several joined by commas."""
    if not isinstance(spec, str | Path):
        return [Path(name) for name in spec]
    # Unlike Path.exists, this bears a list that is too long to be one file's name.
    if "," in str(spec) and not os.path.lexists(spec):
        return [Path(name) for name in str(spec).split(",")]
    return [Path(spec)]


def files_behind(specs: Iterable[str | Path]) -> list[Path]:
    """Every file that reading these sources may open, named or not. Some may not exist."""
    files: list[Path] = []
    for spec in map(str, specs):
        if spec.startswith("sim:"):
            from streamdet.sources.simulator.source import named_files

            files += files_behind(named_files(spec, "template"))
        elif not is_file(spec) or "://" in spec:
            key = split_options(spec.partition("?")[2]).get("curve")
            files += [Path(key)] if key else []
        else:
            for path in [STDIN] if spec == "-" else map(_completed, antenna_paths(spec)):
                files += (*sigmf.pair(path), *file_meta.pair(path), sigmf.companion(path))
                with suppress(InputError, OSError):  # which opening the source reports
                    if path.suffix.lower() == sigmf.META and path.is_file():
                        files.append(sigmf.dataset_of(path))
                    elif path.suffix.lower() == sigmf.COLLECTION and path.is_file():
                        files += files_behind(sigmf.collection_members(path))
    return files


def files_made_by(specs: Iterable[str | Path]) -> list[Path]:
    """The files that these sources write: only the simulator does."""
    simulations = [spec for spec in map(str, specs) if spec.startswith("sim:")]
    if not simulations:
        return []
    from streamdet.sources.simulator.source import named_files

    return [path for spec in simulations for path in named_files(spec, "truth", "save_template")]


def _completed(path: Path) -> Path:
    """A SigMF recording may be named without its extension."""
    meta = Path(f"{path}{sigmf.META}")
    return meta if not path.exists() and meta.exists() else path


def _read_layouts(path: Path, datatype: Datatype | None) -> list[Layout]:
    """A header decides before a name does, so that header bytes never become samples."""
    path = _completed(path)
    if not path.is_file():
        cause = "is not a regular file" if path.exists() else "does not exist"
        raise InputError(f"{path} {cause}: check its name")
    name = path.name.lower()
    if name.endswith(sigmf.ARCHIVES):
        return sigmf.read_archive(path)
    if name.endswith(sigmf.COLLECTION):
        return _read_collection(path)
    if sigmf.has_companion(path):
        return [sigmf.read_with_companion(path)]
    if name.endswith(sigmf.META) or (
        name.endswith(sigmf.DATA) and (not datatype or sigmf.sibling(path, sigmf.META).exists())
    ):
        return [sigmf.read_pair(path)]
    with path.open("rb") as file:
        head = file.read(12)
    if head.startswith(wav.MAGICS) and head[8:12] == b"WAVE":
        return [wav.read_layout(path)]
    if head.startswith(npy.MAGIC):
        return npy.read_layouts(path)
    if head.startswith(audio.MAGICS) or name.endswith(audio.SUFFIXES):
        return [audio.read_layout(path)]
    if name.endswith(sdriq.SUFFIX) and (not datatype or sdriq.read_header(path)):
        return [sdriq.read_layout(path)]
    if layout := file_meta.find_layout(path):
        return [layout]
    return [_raw_layout(path, datatype)]


def _read_collection(path: Path) -> list[Layout]:
    """A collection's streams are the antennas of an array."""
    layouts = [sigmf.read_pair(member) for member in sigmf.collection_members(path)]
    if len({layout.frequency_hz for layout in layouts} - {None}) > 1:
        raise InputError(
            f"the streams of {path} differ in frequency, so they are no array: "
            "name their .sigmf-meta files"
        )
    return layouts


def _raw_layout(path: Path, datatype: Datatype | None) -> Layout:
    suffix = path.suffix.lower()
    if suffix in _COMPRESSED:
        raise InputError(f"{path} is compressed: unpack it, or pipe its raw samples to '-'")
    if (datatype := datatype or read_name(path).datatype) is None:
        cause = "does not say what it holds"
        if suffix[1:] in _CONTAINERS:
            cause = f"has no {suffix} header that streamdet knows; if it holds raw samples"
        raise UnknownFormat(f"{path} {cause}: {_GIVE_FORMAT}")
    whole = [Segment(0, path.stat().st_size)]
    return Layout(path=path, container="raw", datatype=datatype, segments=whole.copy)


def _typed(layout: Layout, datatype: Datatype | None, channels: int | None) -> Layout:
    """Apply --format and --channels. Two bare columns are I and Q unless those say otherwise."""
    numbers = layout.channels * layout.datatype.parts
    pairs = _first(channels, 1 if layout.guess_iq else 0)
    if datatype is None and layout.columns and numbers == 2 * pairs:
        datatype = replace(layout.datatype, is_complex=True)
        if channels is None:
            note = "with two columns as I and Q (or give --channels 2)"
            layout = replace(layout, container=f"{layout.container} {note}")
    elif datatype is None and layout.columns and numbers == channels:
        datatype = replace(layout.datatype, is_complex=False)
    datatype = datatype or layout.datatype
    implied = max(numbers // datatype.parts, 1) if layout.columns else layout.channels
    return replace(layout, datatype=datatype, channels=_first(channels, implied))


def _tuned(layout: Layout, rate_hz: float | None, frequency_hz: float | None) -> Layout:
    """Flags come first, for the whole file; then the header; then the name."""
    named = read_name(layout.path)
    flags = {"rate_hz": rate_hz, "frequency_hz": frequency_hz}
    overridden: dict[str, Any] = {key: None for key, value in flags.items() if value is not None}
    return replace(
        layout,
        rate_hz=_first(rate_hz, layout.rate_hz, named.rate_hz),
        frequency_hz=_first(frequency_hz, layout.frequency_hz, named.frequency_hz),
        time=layout.time or named.time,
        segments=lambda: (segment._replace(**overridden) for segment in layout.segments()),
    )
