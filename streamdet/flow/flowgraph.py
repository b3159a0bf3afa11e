"""Flowgraph files: TOML with one table per block, whose keys are its command's flags."""

import difflib
import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

from streamdet.flow.supervisor import Process
from streamdet.keywords import suggest
from streamdet.stream import InputError
from streamdet.toml_files import read_toml
from streamdet.wire.endpoint import SCHEMES, link_name

MAX_BLOCKS = 64
_OWN_KEYS = ("command", "source", "restart")


def read_flowgraph(
    path: Path, scratch: Path, commands: Collection[str], flags_of: Callable[[str], Collection[str]]
) -> dict[str, Process]:
    """Each block's command line, with `scratch` in place of "{run}"."""

    def in_scratch(word: str) -> str:
        return word.replace("{run}", str(scratch))

    blocks = _read_blocks(path)
    readers = Counter(
        link_name(str(source))
        for block in blocks.values()
        for source in _listed(block.get("source", []))
    )
    processes = {}
    for name, block in blocks.items():
        try:
            _check_keys(block, commands, flags_of)
            words = list(map(in_scratch, _words(block, readers)))
            processes[name] = Process(words, _restarts(block))
        except InputError as error:
            raise InputError(f"{path}, block {name!r}: {error}") from error
    sent = {link for process in processes.values() for link in process.destinations}
    for name, block in blocks.items():
        for source in map(str, _listed(block.get("source", []))):
            if source.startswith("ipc://{run}") and link_name(in_scratch(source)) not in sent:
                raise InputError(f"{path}, block {name!r}: no block sends to {source}")
    return processes


def _read_blocks(path: Path) -> dict[str, dict[str, Any]]:
    document = read_toml(path, "a flowgraph file")
    for key in document.keys() - {"blocks"}:
        raise InputError(
            f"{path}: unknown key {key!r}; did you mean 'blocks', as in [blocks.NAME]?"
        )
    blocks = document.get("blocks")
    if not (isinstance(blocks, dict) and all(isinstance(b, dict) for b in blocks.values())):
        raise InputError(f"{path}: write each block as a table, [blocks.NAME]")
    if not 1 <= len(blocks) <= MAX_BLOCKS:
        raise InputError(f"{path} has {len(blocks)} blocks: give 1 to {MAX_BLOCKS}")
    return blocks


def _check_keys(
    block: dict[str, Any], commands: Collection[str], flags_of: Callable[[str], Collection[str]]
) -> None:
    command = block.get("command")
    if command is None:
        for key in difflib.get_close_matches("command", block, 1):
            raise InputError(f"unknown key {key!r}; did you mean 'command'?")
        raise InputError('it has no command: add one, such as command = "detect"')
    if not isinstance(command, str) or command not in commands:
        raise InputError(f"unknown command {command!r}; {suggest(str(command), commands)}")
    known = [*_OWN_KEYS, *flags_of(command)]
    for key, value in block.items():
        if key.replace("_", "-") not in known:
            raise InputError(f"unknown key {key!r}; {suggest(key, known)}")
        if any(isinstance(item, list | dict) or "\0" in str(item) for item in _listed(value)):
            raise InputError(f"{key} must be text, a number, true, false, or a list of those")


def _words(block: dict[str, Any], readers: Counter[str]) -> Iterator[str]:
    yield block["command"]
    yield from map(str, _listed(block.get("source", [])))
    for key, values in block.items():
        flag = "--" + key.replace("_", "-")
        for value in _listed(values) if key not in _OWN_KEYS else ():
            if value is True:
                yield flag
            elif value is not False:
                yield f"{flag}={_awaiting(str(value), readers) if key == 'to' else value}"


def _awaiting(destination: str, readers: Counter[str]) -> str:
    """Have a sender wait for all the blocks that read it."""
    address, _, query = destination.partition("?")
    count = readers[link_name(address)] if address.startswith(SCHEMES) else 0
    return f"{address}?subscribers={count}&{query}" if count else destination


def _restarts(block: dict[str, Any]) -> float:
    restart = block.get("restart", 0)
    if not isinstance(restart, int) or restart < 0:
        raise InputError("restart must be true, false, or the number of restarts to allow")
    for destination in map(str, _listed(block.get("to", []))):
        if restart and destination != "-" and "://" not in destination:
            raise InputError(f"a restart would replace {destination}: write it from a sink block")
    return math.inf if restart is True else restart


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
