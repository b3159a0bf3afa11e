"""Templates from any capture format, from .npy, and from text."""

import math
from contextlib import closing
from pathlib import Path

import numpy as np

from streamdet.kfda.model import MAX_LENGTH
from streamdet.sources.containers import npy
from streamdet.sources.containers.names import read_name
from streamdet.sources.files import UnknownFormat, open_file
from streamdet.sources.waveforms.text import TEXT_SUFFIXES, from_columns, read_text
from streamdet.stream import Array, Chunk, InputError


def read_template(
    path: str | Path, *, format: str | None = None, rate_hz: float | None = None
) -> tuple[Array, float | None]:
    """A template's samples (float32 or complex64), and its sample rate if that is known."""
    path = Path(path)
    suffix = path.suffix.lower()
    if suffix == ".npz":
        raise InputError(f"{path} is no template: give a model as --model, or samples as .npy")
    if suffix in (".mat", ".xlsx", ".xls", ".ods"):
        raise InputError(f"{path} is not a template format: save the samples as .npy or .csv")
    if format is None and suffix in TEXT_SUFFIXES and path.is_file():
        samples, stated_hz = read_text(path)
    elif suffix == ".npy" and path.is_file():
        samples, stated_hz = from_columns(read_array(path), path), read_name(path).rate_hz
    else:
        samples, stated_hz = _read_capture(path, format)
    _check_length(len(samples), path)
    with np.errstate(over="ignore"):
        samples = samples.astype(np.complex64 if np.iscomplexobj(samples) else np.float32)
    return samples, rate_hz or stated_hz


def _check_length(length: int, path: Path) -> None:
    if length == 0:
        raise InputError(f"{path} is empty: a template needs samples")
    if length > MAX_LENGTH:
        raise InputError(
            f"{path} has {length:,} samples, too many for a template: "
            "cut the burst out with 'streamdet template'"
        )


def read_array(path: Path) -> Array:
    """Unlike a capture's, a template's integers are taken as they stand: 0 and 1 mean 0 and 1."""
    shape, fortran, dtype, offset = npy.read_header(path)
    count = math.prod(shape)
    _check_length(count and max(shape, default=1), path)
    if path.stat().st_size < offset + count * dtype.itemsize:
        raise InputError(f"{path} is cut short: save it again")
    values = np.fromfile(path, dtype, count, offset=offset)
    return values.reshape(shape, order="F" if fortran else "C")


def _read_capture(path: Path, format: str | None) -> tuple[Array, float | None]:
    try:
        source = open_file(path, format=format)
    except UnknownFormat as error:
        raise InputError(
            f"{path} does not say what it holds: end the template's name in .npy, .csv, .txt, "
            ".wav, or a sample format such as .cf32"
        ) from error
    with closing(source):
        if source.info.channels != 1:
            raise InputError(f"{path} has {source.info.channels} channels: a template has one")
        pieces, length = [], 0
        for item in source:
            if not isinstance(item, Chunk):
                raise InputError(f"{path} breaks at sample {item.sample}: cut a template before it")
            if length := length + len(item.samples):
                _check_length(source.length or length, path)
                pieces.append(item.samples.copy())
    return np.concatenate(pieces or [np.empty(0)]), source.info.rate_hz
