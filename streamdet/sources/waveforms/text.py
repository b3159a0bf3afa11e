"""Templates as NumPy, MATLAB, Octave or a spreadsheet writes them in text.

One column or one row is the samples, real or complex; two are I and Q. Titles may come first.
"""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from streamdet.sources.containers.names import read_name
from streamdet.sources.waveforms.cells import Row, number, split
from streamdet.stream import Array, InputError
from streamdet.units import parse_number

TEXT_SUFFIXES = (".txt", ".csv", ".tsv", ".asc", ".text")
MAX_BYTES = 1 << 24

# Digits after a comma or a blank are taken too, so that "48,000" is refused and not read as 48.
_RATE = re.compile(
    r'^"?[#%]\s*rate_hz\s*[=:]\s*([\w.+-]+(?:[, ]\d+)*(?: +(?i:[kmg](?:hz|sps|s)\b|[kmg]"?\s*$))?)',
    re.MULTILINE,
)
_COUNTERS = {"", "n", "k", "t", "index", "idx", "sample", "time", "no"}
_IN_PHASE = {"i", "re", "real", "inphase"}
_QUADRATURE = {"q", "im", "imag", "imaginary", "quadrature"}


def read_text(path: Path) -> tuple[Array, float | None]:
    """The samples, and the rate from a "# rate_hz = ..." line or from the name."""
    text = _text(path)
    samples = from_columns(_read_table(text, path), path)
    if not (rate := _RATE.search(text)):
        return samples, read_name(path).rate_hz
    try:
        return samples, parse_number(rate[1])
    except InputError as error:
        raise InputError(f"{path}: its rate_hz {error}") from None


def read_table(path: Path) -> Array:
    """The numbers in their rows and columns."""
    return _read_table(_text(path), path)


def _text(path: Path) -> str:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES >> 20} MB: too long for a template")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8 (CSV UTF-8)") from error


def from_columns(table: Array, path: Path) -> Array:
    """Samples from a vector, or from two real rows or columns."""
    table = np.atleast_1d(table.squeeze())
    if table.ndim == 1:
        return table
    if table.ndim > 2 or 2 not in table.shape or np.iscomplexobj(table):
        raise InputError(
            f"{path} holds a table of {' × '.join(map(str, table.shape))} values: "
            "keep one column of samples, or two for I and Q"
        )
    in_phase, quadrature = table.T if table.shape[1] == 2 else table
    if _counts(in_phase):
        raise InputError(
            f"{path}: the first column rises evenly, like an index or a time: "
            "remove it, or head the columns I and Q"
        )
    return in_phase + 1j * quadrature


def _counts(column: Array) -> bool:
    steps = np.diff(column.real.astype(float))
    return len(steps) > 2 and steps[0] > 0 and bool(np.allclose(steps, steps[0], 0.02, 0))


def _read_table(text: str, path: Path) -> Array:
    """The numbers below any titles, in the columns that the last title picks."""
    header, rows = split(text, path)
    names = [re.split(r"[^a-z]", name.lower().replace("-", ""))[0] for name in header]
    if any(name.startswith(("phase", "angle")) for name in names[1:]):
        raise InputError(f"{path} holds magnitude and phase: save I and Q instead")
    in_phase = [column for column, name in enumerate(names) if name in _IN_PHASE]
    quadrature = [column for column, name in enumerate(names) if name in _QUADRATURE]
    if in_phase and quadrature:
        _check_width(rows, len(header), path)
        return _numbers(rows, [in_phase[-1], quadrature[-1]], path) @ [1, 1j]
    width = max(1, *(len(row.cells) for row in rows))
    while len(header) >= width > 1 and _holds_remarks(rows, width - 1):
        width -= 1
    table = _numbers(rows, range(width), path)
    is_indexed = len(names) >= width > 1 and names[0] in _COUNTERS and _counts(table[:, 0])
    return table[:, 1:] if is_indexed else table


def _check_width(rows: list[Row], width: int, path: Path) -> None:
    """A number beyond the header means that the cells have shifted, as at a decimal comma."""
    for line, cells in rows:
        if any(number(cell) is not None for cell in cells[width:]):
            raise InputError(
                f"{path} line {line} has {len(cells)} values under {width} headings: "
                "head every column, and use a point for decimals"
            )


def _holds_remarks(rows: list[Row], column: int) -> bool:
    """True for a column of words. A spreadsheet's errors, such as #REF! and n/a, are not words."""
    cells = " ".join(row.cells[column] for row in rows if column < len(row.cells))
    return not re.search(r"[\d#]|\b(n/a|nan?|inf)\b", cells, re.IGNORECASE)


def _numbers(rows: list[Row], columns: Sequence[int], path: Path) -> Array:
    values = []
    for line, cells in rows:
        for column in columns:
            cell = cells[column] if column < len(cells) else ""
            if not cell:
                raise InputError(
                    f"{path} line {line} has no value in column {column + 1}: "
                    "fill every cell, with a point for decimals"
                )
            if (value := number(cell)) is None:
                raise InputError(
                    f"{path} line {line}: {cell[:30]!r} is not a number; "
                    "write values like -0.5, 1e-3 or 1+2j"
                )
            values.append(value)
    table = np.reshape(values, (len(rows), -1))
    return table if table.imag.any() else table.real
