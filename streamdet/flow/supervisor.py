"""Run blocks as processes: report one that dies, restart it or stop the rest, and leave none."""

import logging
import math
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Any

from streamdet.flow.lifeline import Lifeline
from streamdet.wire.endpoint import SCHEMES, link_name
from streamdet.wire.ipc import has_ipc, over_tcp
from streamdet.wire.notes import BLOCK_VARIABLE, FOLDER_VARIABLE, Note, Readers, Standing

log = logging.getLogger("streamdet")

POLL_S = 0.02
RESTART_DELAY_S = 0.5
UNREAD_S = 2.0  # how long blocks may outlive the last one that uses their output
# When stopping, blocks are asked in the order of the flow, so that what each has sent gets through.
# These are the times by which the sources' readers are asked, all are asked, and all are killed.
READERS_AT_S, ALL_AT_S, KILL_AT_S = 0.5, 0.9, 1.7


@dataclass(frozen=True)
class Process:
    """A streamdet command line: the command, its sources, then the rest."""

    arguments: Sequence[str]
    restarts: float = 0  # how many deaths to forgive; math.inf for all

    @property
    def sources(self) -> list[str]:
        """The endpoints that it reads. Only `sink` can have several."""
        words = takewhile(lambda word: not word.startswith("--"), self.arguments[1:])
        return [link_name(word) for word in words if word.startswith(SCHEMES)]

    @property
    def destinations(self) -> list[str]:
        words = self.arguments
        joined = [word.removeprefix("--to=") for word in words if word.startswith("--to=")]
        return [*map(link_name, joined + [b for a, b in pairwise(words) if a == "--to"])]

    def reads(self, other: "Process") -> bool:
        """Whether the other sends to one of this one's sources."""
        return not set(self.sources).isdisjoint(other.destinations)


class _Child:
    def __init__(self, name: str, process: Process, folder: Path | None, notes: Path) -> None:
        self.name, self.process, self._folder, self._notes = name, process, folder, notes
        self.standing = Note(Standing, name, notes)
        self._restarts_left = process.restarts
        self._restart_at = math.inf
        self._start(restarted=False)

    def _start(self, restarted: bool) -> None:
        self.standing.write(Standing(restarted, returns=self._restarts_left >= 1))
        place = {BLOCK_VARIABLE: self.name, FOLDER_VARIABLE: str(self._notes)}
        self.lifeline = Lifeline()
        self.popen = subprocess.Popen(
            # -P keeps the flowgraph's folder out of the import path.
            [sys.executable, "-P", "-m", "streamdet", *self.process.arguments],
            cwd=self._folder,
            env=os.environ | place | self.lifeline.environment,
            **_own_process_group(),
        )

    def check(self) -> bool:
        """Restart the process if that is due. False if it has died for good."""
        code = self.popen.poll()
        if time.monotonic() >= self._restart_at:
            self._restart_at = math.inf
            self.lifeline.cut()
            self._start(restarted=True)
        elif code and self._restart_at == math.inf:
            fate = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
            if self._restarts_left < 1:
                log.error("block %r %s; stopping the chain", self.name, fate)
                return False
            log.warning("block %r %s; restarting it", self.name, fate)
            self._restarts_left -= 1
            self._restart_at = time.monotonic() + RESTART_DELAY_S
        return True


def _own_process_group() -> dict[str, Any]:
    """Ctrl-C is for the supervisor, which passes it on in order."""
    if sys.platform == "win32":
        return {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    return {"process_group": 0}


def _with_usable_links(processes: Mapping[str, Process]) -> Mapping[str, Process]:
    if has_ipc():
        return processes
    lines = over_tcp([list(process.arguments) for process in processes.values()])
    pairs = zip(processes.items(), lines, strict=True)
    return {name: Process(line, process.restarts) for (name, process), line in pairs}


def supervise(processes: Mapping[str, Process], folder: Path | None = None) -> int:
    """Run them all in `folder` until they end, and return an exit code."""
    processes = _with_usable_links(processes)
    children: list[_Child] = []
    with tempfile.TemporaryDirectory(prefix="streamdet-notes-") as name:
        notes = Path(name)
        try:
            _count_readers(processes, (), notes)
            children.extend(_Child(*named, folder, notes) for named in processes.items())
            return _watch(children, notes)
        finally:
            _stop(children)


def _count_readers(processes: Mapping[str, Process], finished: Container[str], notes: Path) -> None:
    """Tell each link's sender how many blocks it still has to wait for."""
    done: dict[str, list[bool]] = defaultdict(list)
    sent = {link for process in processes.values() for link in process.destinations}
    for name, process in processes.items():
        for link in sent.intersection(process.sources):
            done[link].append(name in finished)
    for link, flags in done.items():
        Note(Readers, link, notes).write(Readers(flags.count(False), flags.count(True)))


def _watch(children: Sequence[_Child], notes: Path) -> int:
    processes = {child.name: child.process for child in children}
    wanted = {child.name for child in children if _is_wanted(child.process, processes.values())}
    finished: set[str] = set()
    deadline = math.inf
    while time.monotonic() < deadline and len(finished) < len(children):
        if not all(child.check() for child in children):
            return 1
        if (now := {child.name for child in children if child.popen.returncode == 0}) != finished:
            finished = now
            _count_readers(processes, finished, notes)
        if wanted and wanted <= finished:
            deadline = min(deadline, time.monotonic() + UNREAD_S)
        time.sleep(POLL_S)
    return 0


def _is_wanted(process: Process, processes: Iterable[Process]) -> bool:
    """Whether a block does more than feed others: it ends a chain, or has an output of its own."""
    writes = not all(destination.startswith(SCHEMES) for destination in process.destinations)
    return writes or not any(other.reads(process) for other in processes)


def _ranks(children: Sequence[_Child]) -> Iterator[list[_Child]]:
    """The sources, then their readers, and so on."""
    rest = list(children)
    while rest:
        first = [a for a in rest if not any(a.process.reads(b.process) for b in rest)] or rest
        yield first
        rest = [child for child in rest if child not in first]


def _stop(children: Sequence[_Child]) -> None:
    numbers = (signal.SIGINT, signal.SIGTERM)
    handlers = [signal.signal(number, signal.SIG_IGN) for number in numbers]
    for child in children:
        child.standing.write(Standing(returns=False))
    began, ranks = time.monotonic(), list(_ranks(children))
    step_s = (ALL_AT_S - READERS_AT_S) / max(len(ranks) - 2, 1)
    for number, rank in enumerate(ranks):
        for child in rank:
            child.lifeline.cut()
        deadline = began + (KILL_AT_S if rank is ranks[-1] else READERS_AT_S + number * step_s)
        for child in children:
            with suppress(subprocess.TimeoutExpired):
                child.popen.wait(max(deadline - time.monotonic(), 0))
    for child in children:
        child.popen.kill()
        child.popen.wait()
    for number, handler in zip(numbers, handlers, strict=True):
        signal.signal(number, handler)
