"""Text split into titles and rows of cells, and a cell read as a number."""

import csv
import re
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from streamdet.stream import InputError

_COMMENT = re.compile(r"[#%](?![A-Z/0]+[!?]|N/A).*")  # but not a spreadsheet's #REF! or #N/A
# MATLAB shows "1 - 2i", and NumPy once wrote "1+-2j".
_SPACED_COMPLEX = re.compile(r"(?<=[\d.]) *([+-]) +(?=[\d.]+(?:[eE][+-]?\d+)?[ij])")
_TIDY = str.maketrans({"−": "-"} | dict.fromkeys("\"'()[]", ""))
_ACCOUNTING = re.compile(r"\([\d.]+\)")  # a negative number to a spreadsheet, but not to Python


class Row(NamedTuple):
    line: int  # from 1
    cells: list[str]


def split(text: str, path: Path) -> tuple[list[str], list[Row]]:
    """The last title's cells, if there is a title, and the rows below it."""
    lines = [
        (line, _SPACED_COMPLEX.sub(r"\1", kept).replace("+-", "-"))
        for line, whole in enumerate(text.split("\n"), 1)
        # A lone "" is how a CSV writer tells an empty cell from an empty line.
        if (kept := _COMMENT.sub("", whole)).strip(' \t,;"[]') or kept == '""'
    ]
    # Titles may hold any punctuation, so the later half of the lines tells the separator.
    typical = "".join(kept.strip() for _, kept in lines[len(lines) // 2 :])
    separator = next((mark for mark in ";\t," if mark in typical), None)
    rows = [Row(line, _cells(kept, separator)) for line, kept in lines]
    filled = [row for row in rows if row.cells]
    titles = list(takewhile(lambda row: _is_title(row.cells, len(filled[-1].cells)), filled))
    if len(titles) > 1 and titles[-1].cells == ["", "0"] and len(titles[-2].cells) == 2:
        titles.pop()  # under two headings this is a row with an empty cell, and not pandas' title
    if len(titles) == len(filled):
        raise InputError(f"{path} holds no numbers: write one sample a line, as UTF-8 text")
    above, header = titles[-1] if titles else Row(0, [])
    body = [kept for line, kept in lines if line > above]
    if separator == "," and len(header) < 2 and _split_decimals(body):
        raise InputError(
            f"{path}: {lines[-1][1].strip()!r} may be a decimal comma or I and Q: "
            "use decimal points, or head the columns I,Q"
        )
    if header and re.fullmatch(r"-?\d+[.,]\d+", header[-1]):
        raise InputError(
            f"{path} line {above}: {' '.join(header)[:40]!r} may be a title or a "
            "sample: start a title with #, or leave only the number"
        )
    return header, [row for row in rows if above < row.line <= filled[-1].line]


def number(cell: str) -> complex | None:
    """The cell's value, if it has one. A comma that separates no cells is a decimal mark."""
    text = cell.replace(",", ".")
    if "(" in text or not re.search(r"\d|nan|inf", text, re.IGNORECASE):
        return None  # Python reads a lone "j" as a number
    try:
        return complex(text[:-1] + "j" if text.endswith("i") else text)
    except ValueError:
        return None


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


def _is_title(cells: list[str], width: int) -> bool:
    """Words that are no damaged row of numbers, or the column numbers that pandas writes."""
    if cells[:2] == ["", "0"]:
        return True
    first = next((cell for cell in cells if cell), "")
    if re.match(r"[\d.+#-]|\(\d|n/a$", first.lower()) or number(first) is not None:
        return False
    return len(cells) != width or all(number(cell) is None for cell in cells)


def _split_decimals(lines: list[str]) -> bool:
    """True for "-0,707": whole numbers whose second is never signed, and longer than any first."""
    pairs = [re.fullmatch(r"\s*-?(\d+),(\d+)\s*", line) for line in lines]
    if not all(pairs):
        return False
    whole, decimals = (max(len(pair[side]) for pair in pairs if pair) for side in (1, 2))
    return decimals > whole
