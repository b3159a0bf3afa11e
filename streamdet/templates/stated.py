"""The detector's options that a text template can state, in comments at its head."""

import logging
import re
from pathlib import Path
from typing import Any

from streamdet.sources.waveforms.text import TEXT_SUFFIXES
from streamdet.stream import InputError
from streamdet.units import parse_number

STATED = ("envelope", "max_offset_hz")
_HEAD_CHARACTERS = 1 << 16
# A name may be spelt as its flag. A spreadsheet may quote the line, and pad it with separators.
_LINE = re.compile(
    r'^"?[#%][ \t]*(envelope|max[-_]offset)(?:[-_]hz)?[ \t]*[=:](.*)', re.MULTILINE | re.IGNORECASE
)

log = logging.getLogger("streamdet")


def read_stated(path: Path) -> dict[str, Any]:
    """The keywords that the file states, which for most files is none."""
    if path.suffix.lower() not in TEXT_SUFFIXES:
        return {}
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        found = _LINE.findall(file.read(_HEAD_CHARACTERS))
    lines = {
        name.lower().replace("-", "_"): value.strip().rstrip('",; \t') for name, value in found
    }
    stated: dict[str, Any] = {}
    envelope = lines.get("envelope", "false").lower()
    if envelope not in ("true", "false"):
        # Such as "# Envelope: raised cosine".
        log.warning("%s: its envelope line is neither true nor false, so it is a remark", path)
    if envelope == "true":
        stated["envelope"] = True
    if "max_offset" in lines:
        try:
            stated["max_offset_hz"] = parse_number(lines["max_offset"])
        except InputError as error:
            raise InputError(f"{path}: its max_offset_hz {error}") from None
    return stated


def as_comments(options: dict[str, Any]) -> str:
    """The lines that ``read_stated`` reads."""
    return "".join(f"# {name} = {str(value).lower()}\n" for name, value in options.items())
