"""A setting's two names: its flag on the command line, and its keyword in Python.

Messages are written with flags. A Python caller is shown keywords instead.
"""

import difflib
import logging
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

# A keyword is its flag with underscores, and for these also its unit.
_UNITS = {"gain": "_db"} | dict.fromkeys(
    (
        "rate",
        "frequency",
        "offset",
        "max-offset",
        "bandwidth",
        "raster",
        "burst-rate",
        "symbol-rate",
    ),
    "_hz",
)
_FOREIGN = ("system-site-packages",)  # flags of other programs
# Quoted text is a command or the user's own words, and stays. A flag may be followed by its value.
_FLAG = re.compile(
    r"`[^`]*`|(?<!\w)'[^']*'"
    r"|(?<![^\s(])--(?P<name>[a-z][a-z-]*)(?![\w/]|\.\w)(?: (?P<value>-?\d+|[A-Z]+)(?![.,]?\w))?"
)

_on_command_line = False


def flag(keyword: str) -> str:
    """The command line's name for a keyword: --deviation for deviation_hz."""
    return "--" + keyword.removesuffix("_hz").removesuffix("_db").replace("_", "-")


def as_flags(options: dict[str, Any]) -> str:
    """Keywords as a user would type them: "--envelope --max-offset 3000"."""
    return " ".join(_as_flag(name, value) for name, value in options.items())


def _as_flag(name: str, value: Any) -> str:
    if isinstance(value, tuple):
        return " ".join(_as_flag(name, each) for each in value)
    if value is True:
        return flag(name)
    text = f"{100 * value:.6g}%" if name == "clock_error" else f"{value:.10g}"
    return f"{flag(name)} {text}"


def suggest(word: str, known: Collection[str]) -> str:
    """The remedy for a name that is not among the known ones."""
    for close in difflib.get_close_matches(word.lower(), known, 1):
        return f"did you mean {close!r}?"
    return f"choose from {', '.join(known)}" if known else "leave it out"


@contextmanager
def naming_flags(enabled: bool = True) -> Iterator[None]:
    """Within this context, in every thread, messages keep their flags."""
    global _on_command_line
    before, _on_command_line = _on_command_line, enabled
    try:
        yield
    finally:
        _on_command_line = before


def for_caller(message: str) -> str:
    """The message as it is, on the command line; otherwise with `rate_hz` for --rate, and so on."""
    return message if _on_command_line else _FLAG.sub(_as_keyword, message)


def _as_keyword(match: re.Match[str]) -> str:
    name, value = match["name"], match["value"]
    if name is None or name in _FOREIGN:
        return match[0]
    keyword = name.replace("-", "_") + _UNITS.get(name, "")
    return f"`{keyword}={value}`" if value else f"`{keyword}`"


def _reword(record: logging.LogRecord) -> bool:
    if not _on_command_line:
        record.msg, record.args = for_caller(record.getMessage()), ()
    return True


logging.getLogger("streamdet").addFilter(_reword)
