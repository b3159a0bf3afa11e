"""A small matrix, such as a basis or a covariance, from .npy or from text."""

import logging
from pathlib import Path

from streamdet.sources.waveforms.read import read_array
from streamdet.sources.waveforms.text import TEXT_SUFFIXES, read_table
from streamdet.stream import Array, InputError

log = logging.getLogger("streamdet")


def read_matrix(path: Path) -> Array:
    """The numbers as they stand. In text, a complex entry is written like 1+2j."""
    suffix = path.suffix.lower()
    if suffix not in (".npy", *TEXT_SUFFIXES):
        raise InputError(f"{path} is not a matrix format: save it as .npy, .csv or .txt")
    matrix = read_array(path) if suffix == ".npy" else read_table(path)
    # Nothing in a table shows that a column is missing, or that two columns were meant as I and Q.
    kind = "complex" if matrix.dtype.kind == "c" else "real"
    log.info("%s: %s %s values", path, " × ".join(map(str, matrix.shape)) or 1, kind)
    return matrix
