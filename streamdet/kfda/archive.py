"""The versioned .npz files that hold models and projections. Nothing is ever unpickled."""

import io
import zipfile
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

import numpy as np

from streamdet.stream import Array, InputError

MAX_FILE_BYTES = 320 << 20  # room for the longest template and its weights

Content = TypeVar("Content")

# What zipfile and numpy raise for a cut, altered, encrypted or foreign file.
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
    *(KeyError, ValueError, TypeError, MemoryError, OverflowError),
)


def read_archive(
    path: str | Path,
    kind: str,
    newest: int,
    remedy: str,
    build: Callable[[Mapping[str, Array]], Content],
) -> Content:
    """Build from a file whose field ``streamdet_<kind>`` holds a version up to ``newest``."""
    try:
        file = Path(path).open("rb")  # noqa: SIM115
    except OSError as error:
        raise InputError(f"cannot open the {kind} {path}: {error.strerror}") from None
    try:
        with file, zipfile.ZipFile(file) as archive:
            fields = _unpack(archive)
        version = int(fields[f"streamdet_{kind}"].item())
        if version <= newest:
            return build(fields)
    except InputError as error:
        raise InputError(f"{path} is not a valid {kind} ({error}): {remedy}") from None
    except _DAMAGE:
        raise InputError(f"{path} is damaged or is not a streamdet {kind}: {remedy}") from None
    raise InputError(
        f"{path} is a version {version} {kind} and this release reads up to {newest}: "
        f"upgrade streamdet, or {remedy}"
    )


def _unpack(archive: zipfile.ZipFile) -> dict[str, Array]:
    if sum(entry.file_size for entry in archive.infolist()) > MAX_FILE_BYTES:
        raise InputError(f"it unpacks to over {MAX_FILE_BYTES >> 20} MB")
    # Reading a member whole verifies its checksum before any of it is parsed.
    members = {name.removesuffix(".npy"): archive.read(name) for name in archive.namelist()}
    return {
        name: np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)
        for name, data in members.items()
    }
