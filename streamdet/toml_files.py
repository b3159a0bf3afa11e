"""Reads the TOML files that users write: flowgraphs, and signals of their own."""

import tomllib
from pathlib import Path
from typing import Any

from streamdet.stream import InputError

MAX_BYTES = 1 << 20


def read_toml(path: Path, kind: str) -> dict[str, Any]:
    """A file's tables. ``kind`` says what it should be, as in "a flowgraph file"."""
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES >> 20} MiB: give {kind}")
    try:
        return tomllib.loads(data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}") from error
