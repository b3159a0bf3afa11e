"""Templates as NumPy, MATLAB, Octave or a spreadsheet writes them in text.

One column or one row is the samples, real or complex; two are I and Q. Titles may come first.
"""

import csv
import re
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
_COUNTERS = {"", "n", "k", "t", "index", "idx", "sample", "time", "no"}
_IN_PHASE = {"i", "re", "real", "inphase"}
_QUADRATURE = {"q", "im", "imag", "imaginary", "quadrature"}


def read_text(path: Path) -> tuple[Array, float | None]:
    """The samples, and the rate from a "# rate_hz = ..." line or from the name."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES >> 20} MB: too long for a template")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8 (CSV UTF-8)") from error
    header, table = _read_table(text, path)
    rate = _RATE.search(text)
    rate_hz = parse_number(rate[1]) if rate else read_name(path).rate_hz
    return from_columns(_by_header(header, table, path), path), rate_hz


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


def _read_table(text: str, path: Path) -> tuple[list[str], Array]:
    """The last line of words before the numbers, and the numbers."""
    lines = [
        (number, _SPACED_COMPLEX.sub(r"\1", line).replace("+-", "-"))
        for number, whole in enumerate(text.split("\n"), 1)
        if (line := _COMMENT.sub("", whole)).strip(' \t,;"')
    ]
    separator = next((mark for mark in ";\t," if lines and mark in lines[-1][1].strip()), None)
    header: list[str] = []
    rows: list[list[complex]] = []
    for number, line in lines:
        cells = _cells(line, separator)
        values = [_number(cell) for cell in cells]
        if not rows and _is_title(cells, values):
            header = cells
        elif None in values:
            raise InputError(
                f"{path} line {number}: {cells[values.index(None)][:30]!r} is not a number; "
                "write values like -0.5, 1e-3 or 1+2j"
            )
        elif rows and len(values) != len(rows[0]):
            raise InputError(
                f"{path} line {number} has {len(values)} values where earlier lines have "
                f"{len(rows[0])}: give each the same, with a point for decimals"
            )
        elif cells:
            rows.append([value or 0j for value in values])
    if not rows:
        raise InputError(f"{path} holds no numbers: write one sample a line, as UTF-8 text")
    table = np.array(rows)
    if separator == "," and not header and _split_decimals([line for _, line in lines]):
        raise InputError(
            f"{path}: {lines[-1][1].strip()!r} may be a decimal comma or I and Q: "
            "use decimal points, or head the columns I,Q"
        )
    return header, table if table.imag.any() else table.real


def _cells(line: str, separator: str | None) -> list[str]:
    cells = next(csv.reader([line], delimiter=separator)) if separator else [line]
    cells = [cell.translate(_TIDY).strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    # Blanks separate values too: in a plain table, and in MATLAB's "1 0; 0 1".
    words = [word for cell in cells for word in cell.split() or [""]]
    return words if not separator or None not in map(_number, words) else cells


def _number(cell: str) -> complex | None:
    """A comma that separates no cells is a decimal mark."""
    text = cell.replace(",", ".")
    if not re.search(r"\d|nan|inf", text, re.IGNORECASE):
        return None  # Python reads a lone "j" as a number
    try:
        return complex(text[:-1] + "j" if text.endswith("i") else text)
    except ValueError:
        return None


def _is_title(cells: list[str], values: list[complex | None]) -> bool:
    """Words, or the column numbers that pandas writes after an empty corner."""
    if cells[:2] == ["", "0"]:
        return True
    first = next((cell for cell in cells if cell), "")
    starts_as_word = re.match(r"[^\d.+-]", first) is not None and _number(first) is None
    return starts_as_word and None in values


def _split_decimals(lines: list[str]) -> bool:
    """True for "-0,707": whole numbers whose second is never signed, and longer than any first."""
    pairs = [re.fullmatch(r"\s*-?(\d+),(\d+)\s*", line) for line in lines]
    if not all(pairs):
        return False
    whole, decimals = (max(len(pair[side]) for pair in pairs if pair) for side in (1, 2))
    return decimals > whole


def _by_header(header: list[str], table: Array, path: Path) -> Array:
    """Let column names pick I and Q, or drop an index."""
    if len(header) != table.shape[1] or len(header) == 1:
        return table
    names = [re.split(r"[^a-z]", name.lower().replace("-", ""))[0] for name in header]
    in_phase = [column for column, name in enumerate(names) if name in _IN_PHASE]
    quadrature = [column for column, name in enumerate(names) if name in _QUADRATURE]
    if in_phase and quadrature:
        return table[:, in_phase[-1]] + 1j * table[:, quadrature[-1]]
    if any(name.startswith(("phase", "angle")) for name in names):
        raise InputError(f"{path} holds magnitude and phase: save I and Q instead")
    return table[:, 1:] if names[0] in _COUNTERS and _counts(table[:, 0]) else table
