"""A warm process that times what it is told to, so that loading Python is in no measurement.

A job is a generator function of (capture, count, **settings) that yields once when it is set up
and once when its work is done. What lies between is timed.
"""

import importlib
import json
import os
import select
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

from numba.core import event

PATIENCE_S = 75  # enough for a job that has to compile


class Worker:
    def __init__(self, python, cores, env, log):
        self._log = log
        with log.open("wb") as messages:
            self._process = subprocess.Popen(
                [python, "-m", "matrix.worker"],
                cwd=Path(__file__).parents[1],
                env=env,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=messages,
                bufsize=0,  # a reply that waited in a buffer would escape select
                preexec_fn=lambda: os.sched_setaffinity(0, cores),
            )

    def begin(self, job, capture, count, **settings):
        """Start a job, and wait until it is set up."""
        self._process.stdin.write(f"{json.dumps([job, capture, count, settings])}\n".encode())
        self.result()

    def result(self):
        """The job's ``began_s``, ``ended_s`` and ``cpu_s``, and whether it ``compiled``."""
        answered = select.select([self._process.stdout], [], [], PATIENCE_S)[0]
        if not (line := answered and self._process.stdout.readline()):
            messages = self._log.read_text(errors="replace")[-1500:]
            raise RuntimeError(f"the job failed or hangs. Its last messages:\n{messages}")
        return SimpleNamespace(**json.loads(line))

    def close(self):
        self._process.kill()
        self._process.wait()


def _cpu_s():
    """Of this process and of the programs that it has run."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def serve():
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    for line in sys.stdin:
        job, capture, count, settings = json.loads(line)
        module, function = job.split(".")
        function = getattr(importlib.import_module(f"matrix.{module}"), function)
        # The job stays alive until the next, since a sender has to outlast its receiver.
        steps = function(SimpleNamespace(**capture), count, **settings)
        next(steps)
        print("{}", file=replies, flush=True)
        began_s, cpu_s = time.monotonic(), _cpu_s()
        with event.install_recorder("numba:compile") as compilations:
            next(steps)
        reply = {"began_s": began_s, "ended_s": time.monotonic(), "cpu_s": _cpu_s() - cpu_s}
        reply["compiled"] = bool(compilations.buffer)
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    serve()
