"""A small matrix, such as a basis or a covariance, from .npy or from text."""

from pathlib import Path

from streamdet.stream import Array, InputError
from streamdet.templates.read import read_array
from streamdet.templates.text import TEXT_SUFFIXES, read_table


def read_matrix(path: Path) -> Array:
    """The numbers as they stand. In text, a complex entry is written like 1+2j."""
    suffix = path.suffix.lower()
    if suffix == ".npy":
        return read_array(path)
    if suffix in TEXT_SUFFIXES:
        return read_table(path)
    raise InputError(f"{path} is not a matrix format: save it as .npy, .csv or .txt")
