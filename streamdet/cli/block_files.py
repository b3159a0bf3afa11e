"""Keep the blocks of a flowgraph from writing each other's files."""

import dataclasses
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from streamdet.output import identity
from streamdet.sinks.base import Product
from streamdet.sinks.open import files_of_destination
from streamdet.sources.files import files_behind, files_made_by
from streamdet.sources.folders import expand
from streamdet.stream import InputError

# Parameters that name a file to write. Every other path is read, as is a source.
_OUTPUTS = ("output", "plot", "json", "save_projection", "path")
_SOURCES = ("source", "capture", "endpoint")


class Ledger:
    """Who reads and who writes each file. A file with a writer can have no other user."""

    def __init__(self, flowgraph: Path) -> None:
        self._readers = {identity(flowgraph): "`run` itself"}
        self._writers: dict[object, str] = {}

    def enter(self, block: str, command: str, arguments: Mapping[str, Any]) -> None:
        """Add a block, given its parsed command line, or refuse it."""
        read, written = (
            {key: path for path in paths if (key := identity(path))}
            for paths in _files(command, arguments)
        )
        for files, others, verb in (
            (written, self._writers, "written"),
            (written, self._readers, "read"),
            (read, self._writers, "written"),
        ):
            for key in filter(others.__contains__, files):
                raise InputError(
                    f"{files[key]} is also {verb} by {others[key]}: give each output a name of "
                    "its own, and join blocks with ipc://"
                )
        self._readers |= dict.fromkeys(read, f"block {block!r}")
        self._writers |= dict.fromkeys(written, f"block {block!r}")


def _files(command: str, arguments: Mapping[str, Any]) -> tuple[list[Path], list[Path]]:
    """The files that a command reads, and those that it writes."""
    sources: list[str | Path] = []
    written: list[Path] = []
    for name, value in _flattened(arguments):
        if name == "to":
            product: Product = "events" if command in ("detect", "sink") else "samples"
            written += files_of_destination(value, product) if value != "-" else []
        elif name in _OUTPUTS and isinstance(value, str | Path):
            written.append(Path(value))
        elif isinstance(value, Path) or (name in _SOURCES and value):
            sources += expand([value])
    return files_behind(sources), written + files_made_by(sources)


def _flattened(arguments: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Each value under its parameter's name, out of groups of flags and repeated flags."""
    for name, value in arguments.items():
        if dataclasses.is_dataclass(value):
            yield from _flattened(vars(value))
        else:
            values = value if isinstance(value, list | tuple) else [value]
            yield from ((name, each) for each in values)
