"""Find the captures among the files of a folder, or of a shell's *, each of them once."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from streamdet.sources.containers import sigmf
from streamdet.stream import InputError

_NO_SAMPLES = (
    *(".hdr", ".json", ".jsonl", ".ndjson", ".csv", ".txt", ".md", ".toml"),
    *(".png", ".npz", ".log"),
)


def expand(specs: Iterable[str | Path]) -> list[str]:
    """Replace each folder by the captures in and below it, in name order; the rest stays."""
    named = list(map(str, specs))
    found: list[str] = []
    for spec in named:
        if not (os.path.lexists(spec) and Path(spec).is_dir()):
            found.append(spec)
        elif captures := [str(path) for path in _captures_in(Path(spec))]:
            found += captures
        else:
            raise InputError(f"the folder {spec} holds no captures: name a file or another folder")
    if len(named) == 1 and found == named:
        return found
    captures = _each_once(found)
    # Saved bursts are copies from a capture, so they are read only by name or on their own.
    given = set(named)
    whole = [spec for spec in captures if spec in given or not sigmf.is_burst(Path(spec))]
    return whole or captures


def _captures_in(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.rglob("*")):
        hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        if path.is_file() and not hidden and path.suffix.lower() not in _NO_SAMPLES:
            yield path


def _each_once(specs: list[str]) -> list[str]:
    """Leave out the files that another stands for, and metadata that only annotates."""
    paths = set(map(Path, specs))
    covered: set[Path] = set()
    for path in paths:
        with suppress(InputError, OSError):  # which opening the file reports
            if path.suffix.lower() == sigmf.COLLECTION:
                for member in sigmf.collection_members(path):
                    covered |= {member, sigmf.dataset_of(member)}
            elif path.suffix.lower() == sigmf.META:
                covered.add(sigmf.sibling(path, sigmf.DATA))
                covered.add(_repeated(path, paths))
    return [spec for spec in specs if Path(spec) not in covered] or specs


def _repeated(meta_path: Path, paths: set[Path]) -> Path:
    """Which of a metadata file and its dataset to leave out."""
    meta = sigmf.read_meta(meta_path)
    dataset = sigmf.dataset_of(meta_path, meta)
    if meta.header.metadata_only and not dataset.is_file():
        return meta_path
    # Our own metadata adds nothing to its dataset: a recording finds its companion by itself.
    ours = meta.is_annotations or meta_path == sigmf.companion(dataset)
    if meta.header.recorder == sigmf.RECORDER and ours and dataset in paths:
        is_pair = dataset == sigmf.sibling(meta_path, sigmf.DATA)
        return dataset if is_pair else meta_path
    return dataset
