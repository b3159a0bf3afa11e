"""Run blocks as processes: report one that dies, restart it or stop the rest, and leave none."""

import ctypes
import logging
import math
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from streamdet.wire.endpoint import SCHEMES

log = logging.getLogger("streamdet")

POLL_S = 0.02
RESTART_DELAY_S = 0.5
UNREAD_S = 2.0  # how long blocks may outlive the last one that uses their output
# When stopping, first the sources are asked, so that what they have sent gets through; then all.
SOURCES_FIRST_S, THEN_ALL_S = 0.5, 1.2
_PR_SET_PDEATHSIG = 1


@dataclass(frozen=True)
class Process:
    """A streamdet command line: the command, its source, then the rest."""

    arguments: Sequence[str]
    restarts: float = 0  # how many deaths to forgive; math.inf for all

    def reads(self, other: "Process") -> bool:
        """Whether this one's source is an endpoint that the other sends to."""
        source = self.arguments[1].partition("?")[0] if len(self.arguments) > 1 else ""
        sent = (word.removeprefix("--to=").partition("?")[0] for word in other.arguments[2:])
        return source.startswith(SCHEMES) and source in sent


class _Child:
    def __init__(self, name: str, process: Process, folder: Path | None) -> None:
        self.name, self.process, self._folder = name, process, folder
        self._restarts_left = process.restarts
        self._restart_at = math.inf
        self._start()

    def _start(self) -> None:
        self.popen = subprocess.Popen(
            # -P keeps the flowgraph's folder out of the import path.
            [sys.executable, "-P", "-m", "streamdet", *self.process.arguments],
            cwd=self._folder,
            env=os.environ | {"STREAMDET_BLOCK": self.name},
            # Ctrl-C is for the supervisor, which passes it on in order.
            process_group=0,
            preexec_fn=_bound_to_parent(),
        )

    def check(self) -> bool:
        """Restart the process if that is due. False if it has died for good."""
        code = self.popen.poll()
        if time.monotonic() >= self._restart_at:
            self._restart_at = math.inf
            self._start()
        elif code and self._restart_at == math.inf:
            fate = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
            if self._restarts_left < 1:
                log.error("block %r %s; stopping the chain", self.name, fate)
                return False
            log.warning("block %r %s; restarting it", self.name, fate)
            self._restarts_left -= 1
            self._restart_at = time.monotonic() + RESTART_DELAY_S
        return True


def _bound_to_parent() -> Callable[[], object] | None:
    """On Linux, a block ends even if its supervisor is killed outright."""
    if sys.platform != "linux":
        return None
    return partial(ctypes.CDLL(None).prctl, _PR_SET_PDEATHSIG, int(signal.SIGTERM))


def supervise(processes: Mapping[str, Process], folder: Path | None = None) -> int:
    """Run them all in `folder` until they end, and return an exit code."""
    children: list[_Child] = []
    try:
        children.extend(_Child(name, process, folder) for name, process in processes.items())
        return _watch(children)
    finally:
        _stop(children)


def _watch(children: Sequence[_Child]) -> int:
    last = [a for a in children if not any(b.process.reads(a.process) for b in children)]
    deadline = math.inf
    while time.monotonic() < deadline and not _succeeded(children):
        if not all(child.check() for child in children):
            return 1
        if last and _succeeded(last):
            deadline = min(deadline, time.monotonic() + UNREAD_S)
        time.sleep(POLL_S)
    return 0


def _succeeded(children: Iterable[_Child]) -> bool:
    return all(child.popen.returncode == 0 for child in children)


def _stop(children: Sequence[_Child]) -> None:
    numbers = (signal.SIGINT, signal.SIGTERM)
    handlers = [signal.signal(number, signal.SIG_IGN) for number in numbers]
    sources = [a for a in children if not any(a.process.reads(b.process) for b in children)]
    for targets, patience_s in ((sources, SOURCES_FIRST_S), (children, THEN_ALL_S)):
        for child in targets:
            child.popen.terminate()
        deadline = time.monotonic() + patience_s
        for child in children:
            with suppress(subprocess.TimeoutExpired):
                child.popen.wait(max(deadline - time.monotonic(), 0))
    for child in children:
        child.popen.kill()
        child.popen.wait()
    for number, handler in zip(numbers, handlers, strict=True):
        signal.signal(number, handler)
