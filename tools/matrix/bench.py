"""The scratch folder, the workers, and the race that turns timings into rates."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import NamedTuple

from matrix.worker import Worker

CHECKOUT = Path(__file__).resolve().parents[2]
PEER_PYTHON = CHECKOUT / ".venv-gnuradio" / "bin" / "python"
CORES = sorted(os.sched_getaffinity(0))
VOLK_KERNELS = (
    "32fc_x2_multiply_32fc",
    "32fc_magnitude_",
    "32fc_x2_dot_prod_32fc",
    "16i_s32f_conv",
)
SHORT_SHARE = 16  # the run that stands for start-up is this many times shorter


class Runner(NamedTuple):
    run: Callable  # of a number of samples; returns seconds and detections
    count: int


class Speed(NamedTuple):
    rate: float  # millions of samples a second
    found: int | None

    def __str__(self):
        return f"{self.rate:,.0f}" if self.rate >= 100 else f"{self.rate:.3g}"

    def over(self, other):
        ratio = self.rate / other.rate
        return f"{ratio:,.0f}×" if ratio >= 100 else f"{ratio:.2f}×"


class Bench:
    def __init__(self, folder, cleanup, repeats, rows, cpu_time):
        self.folder, self.repeats = folder, repeats
        self._cleanup, self._rows, self._cpu_time = cleanup, rows, cpu_time
        self.env = os.environ | {"OPENBLAS_NUM_THREADS": "1", "VOLK_CONFIGPATH": str(folder)}
        self.worker = cache(self._start_worker)

    def wanted(self, rows):
        """The items of a dict whose names were asked for."""
        return [(name, row) for name, row in rows.items() if re.search(self._rows, str(name))]

    def _start_worker(self, *, gnuradio=False, cores=1, env=(), role=None):
        """``role`` only tells apart workers that are otherwise alike."""
        if gnuradio:
            self._profile_volk()
        python = PEER_PYTHON if gnuradio else sys.executable
        log = self.folder / f"worker-{self.worker.cache_info().currsize}.log"
        worker = Worker(python, CORES[-cores:], self.env | dict(env), log)
        self._cleanup.callback(worker.close)
        return worker

    def _profile_volk(self):
        """Let GNU Radio choose its fastest version of each vector routine that it uses here."""
        if not (volk := self.folder / "volk").exists():
            volk.mkdir()
            for kernel in VOLK_KERNELS:
                command = ["volk_profile", "-u", "-R", kernel, "-v", "4096", "-i", "2000"]
                subprocess.run(
                    [*command, "-p", volk], env=self.env, check=True, capture_output=True
                )

    def runner(self, job, capture, *, most=None, cores=1, env=(), **settings):
        """One job of one worker, on at most so many samples of a capture."""
        worker = self.worker(gnuradio=job.startswith("gnu_radio."), cores=cores, env=env)

        def run(count):
            worker.begin(job, asdict(capture), count, **settings)
            result = worker.result()
            by_cpu = self._cpu_time and cores == 1
            return result.cpu_s if by_cpu else result.ended_s - result.began_s, result.found

        return Runner(run, min(most or capture.samples, capture.samples))

    def race(self, *runners):
        """Each runner's speed: its best long run less its best short one. They take turns."""
        for run, count in runners:
            run(count // SHORT_SHARE)  # compiles, and fills the caches
        rounds = [
            [(run(count // SHORT_SHARE), run(count)) for run, count in runners]
            for _ in range(self.repeats)
        ]
        speeds = []
        for (_, count), results in zip(runners, zip(*rounds, strict=True), strict=True):
            (short_s, _), (long_s, found) = (
                min(runs, key=lambda run: run[0]) for runs in zip(*results, strict=True)
            )
            speeds.append(Speed((count - count // SHORT_SHARE) / (long_s - short_s) / 1e6, found))
        return speeds


@contextmanager
def open_bench(repeats, rows, cpu_time):
    if not PEER_PYTHON.exists():
        sys.exit("the peers are not installed: run .ci/peers")
    with tempfile.TemporaryDirectory(prefix="streamdet-") as folder, ExitStack() as cleanup:
        yield Bench(Path(folder), cleanup, repeats, rows, cpu_time)
