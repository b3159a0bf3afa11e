"""Templates as NumPy, MATLAB, Octave or a spreadsheet writes them in text.

One column or one row is the samples, real or complex; two are I and Q. Titles may come first.
"""

import csv
import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

import numpy as np

from streamdet.sources.containers.names import read_name
from streamdet.stream import Array, InputError
from streamdet.units import parse_number

TEXT_SUFFIXES = (".txt", ".csv", ".tsv", ".asc", ".text")
MAX_BYTES = 1 << 24

_RATE = re.compile(r"^[#%]\s*rate_hz\s*[=:]\s*([\w.+]+)", re.MULTILINE)
_COMMENT = re.compile(r"[#%](?![A-Z/0]+[!?]|N/A).*")  # but not a spreadsheet's #REF! or #N/A
# MATLAB shows "1 - 2i", and NumPy once wrote "1+-2j".
_SPACED_COMPLEX = re.compile(r"(?<=[\d.]) *([+-]) +(?=[\d.]+(?:[eE][+-]?\d+)?[ij])")
_TIDY = str.maketrans({"−": "-"} | dict.fromkeys("\"'()[]", ""))
_ACCOUNTING = re.compile(r"\([\d.]+\)")  # a negative number to a spreadsheet, but not to Python
_COUNTERS = {"", "n", "k", "t", "index", "idx", "sample", "time", "no"}
_IN_PHASE = {"i", "re", "real", "inphase"}
_QUADRATURE = {"q", "im", "imag", "imaginary", "quadrature"}


def read_text(path: Path) -> tuple[Array, float | None]:
    """The samples, and the rate from a "# rate_hz = ..." line or from the name."""
    text = _text(path)
    table = _read_table(text, path)
    rate = _RATE.search(text)
    rate_hz = parse_number(rate[1]) if rate else read_name(path).rate_hz
    return from_columns(table, path), rate_hz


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
    lines = [
        (number, _SPACED_COMPLEX.sub(r"\1", line).replace("+-", "-"))
        for number, whole in enumerate(text.split("\n"), 1)
        if (line := _COMMENT.sub("", whole)).strip(' \t,;"[]')
    ]
    # Titles may hold any punctuation, so the later half of the lines tells the separator.
    typical = "".join(line.strip() for _, line in lines[len(lines) // 2 :])
    separator = next((mark for mark in ";\t," if mark in typical), None)
    rows = [(number, _cells(line, separator)) for number, line in lines]
    titles = list(takewhile(lambda row: _is_title(row[1], len(rows[-1][1])), rows))
    if len(titles) == len(rows):
        raise InputError(f"{path} holds no numbers: write one sample a line, as UTF-8 text")
    header = titles[-1][1] if titles else []
    if separator == "," and not header and _split_decimals([line for _, line in lines]):
        raise InputError(
            f"{path}: {lines[-1][1].strip()!r} may be a decimal comma or I and Q: "
            "use decimal points, or head the columns I,Q"
        )
    names = [re.split(r"[^a-z]", name.lower().replace("-", ""))[0] for name in header]
    if any(name.startswith(("phase", "angle")) for name in names[1:]):
        raise InputError(f"{path} holds magnitude and phase: save I and Q instead")
    rows = rows[len(titles) :]
    in_phase = [column for column, name in enumerate(names) if name in _IN_PHASE]
    quadrature = [column for column, name in enumerate(names) if name in _QUADRATURE]
    if in_phase and quadrature:
        return _numbers(rows, [in_phase[-1], quadrature[-1]], path) @ [1, 1j]
    table = _numbers(rows, range(max(len(cells) for _, cells in rows)), path)
    is_indexed = len(names) == table.shape[1] > 1 and names[0] in _COUNTERS and _counts(table[:, 0])
    return table[:, 1:] if is_indexed else table


def _numbers(rows: list[tuple[int, list[str]]], columns: Sequence[int], path: Path) -> Array:
    values = []
    for number, cells in rows:
        if len(cells) <= max(columns[0], columns[-1]):
            raise InputError(
                f"{path} line {number} has {len(cells)} values, fewer than other lines: "
                "give each the same, with a point for decimals"
            )
        for column in columns:
            if (value := _number(cells[column])) is None:
                raise InputError(
                    f"{path} line {number}: {cells[column][:30]!r} is not a number; "
                    "write values like -0.5, 1e-3 or 1+2j"
                )
            values.append(value)
    table = np.reshape(values, (len(rows), -1))
    return table if table.imag.any() else table.real


def _cells(line: str, separator: str | None) -> list[str]:
    cells = (
        next(csv.reader([line], delimiter=separator))
        if separator and '"' in line
        else line.split(separator or "\n")
    )
    cells = [cell if _ACCOUNTING.search(cell) else cell.translate(_TIDY).strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells if separator else " ".join(cells).split()


def _number(cell: str) -> complex | None:
    """A comma that separates no cells is a decimal mark."""
    text = cell.replace(",", ".")
    if "(" in text or not re.search(r"\d|nan|inf", text, re.IGNORECASE):
        return None  # Python reads a lone "j" as a number
    try:
        return complex(text[:-1] + "j" if text.endswith("i") else text)
    except ValueError:
        return None


def _is_title(cells: list[str], width: int) -> bool:
    """Words that are no damaged row of numbers, or the column numbers that pandas writes."""
    if cells[:2] == ["", "0"]:
        return True
    first = next((cell for cell in cells if cell), "")
    if re.match(r"[\d.+#-]|\(\d|n/a$", first.lower()) or _number(first) is not None:
        return False
    return len(cells) != width or all(_number(cell) is None for cell in cells)


def _split_decimals(lines: list[str]) -> bool:
    """True for "-0,707": whole numbers whose second is never signed, and longer than any first."""
    pairs = [re.fullmatch(r"\s*-?(\d+),(\d+)\s*", line) for line in lines]
    if not all(pairs):
        return False
    whole, decimals = (max(len(pair[side]) for pair in pairs if pair) for side in (1, 2))
    return decimals > whole
