"""The scratch folder, the workers, and the race that turns timings into rates."""

import math
import os
import subprocess
import sys
import tempfile
import traceback
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from matrix.worker import Worker

CHECKOUT = Path(__file__).resolve().parents[2]
PEER_PYTHON = CHECKOUT / ".venv-gnuradio" / "bin" / "python"
CORES = sorted(os.sched_getaffinity(0))
HAS_AVX512 = "avx512f" in Path("/proc/cpuinfo").read_text()
AVX2 = (
    ("NUMBA_CPU_NAME", "haswell"),
    ("NUMBA_CPU_FEATURES", "+avx,+avx2,+fma,+bmi,+bmi2,+f16c,+popcnt,+sse4.1,+sse4.2,+ssse3"),
)
VOLK_KERNELS = (
    "32fc_x2_multiply_32fc",
    "32fc_magnitude_",
    "32fc_x2_dot_prod_32fc",
    "16i_s32f_conv",
)
PATIENCE_RUNS = 12  # a runner is not repeated once it has taken as long as this many usual runs
FEWEST_ROUNDS = 2  # but a run that the machine has held up must not be the only one
CLEAR_OF_SPREAD = 10  # a long run lasts this many times as long as the short ones differ


class Table(NamedTuple):
    note: str
    headings: tuple[str, ...]
    rows: dict[str, Any]
    measure: Callable  # of the bench and one of the rows' values; returns that row's other cells


class Runner(NamedTuple):
    name: str
    run: Callable  # of a number of samples; returns seconds
    least: int  # the samples of the short run, which stands for start-up
    most: int


class Speed(NamedTuple):
    rate: float = math.nan  # millions of samples a second; NaN if it could not be measured
    count: int = 0  # the samples of its last run

    def __str__(self):
        return figure(self.rate)

    def over(self, other):
        return figure(self.rate / other.rate, "×")


def figure(value, unit=""):
    """To three digits."""
    if math.isnan(value):
        return "failed"
    return f"{value:,.0f}{unit}" if value >= 99.95 else f"{value:#.3g}{unit}"


class Bench:
    def __init__(self, folder, arguments):
        self.folder, self.arguments, self.failures = folder, arguments, 0
        self.env = os.environ | {"OPENBLAS_NUM_THREADS": "1", "VOLK_CONFIGPATH": str(folder)}
        self.env["PYTHONPATH"] = str(CHECKOUT)
        self.with_avx2, self._workers = HAS_AVX512 and not arguments.no_avx2, {}

    def attempt(self, name, function, *arguments):
        """The function's result, or None if it fails."""
        try:
            return function(*arguments)
        except Exception:
            print(f"{name} failed:\n{traceback.format_exc()}", file=sys.stderr)
            self.failures += 1
            self.close()  # others of a chain may still be waiting for the one that failed
            return None

    def close(self):
        while self._workers:
            self._workers.popitem()[1].close()

    def compile(self):
        """Fill the kernel cache of each build, all at once."""
        builds = [(sys.executable, ()), (PEER_PYTHON, ()), (sys.executable, AVX2)]
        script = CHECKOUT / "tools" / "compile_kernels.py"
        processes = [
            subprocess.Popen([python, script], env=self.env | dict(env), stderr=subprocess.DEVNULL)
            for python, env in builds[: 2 + self.with_avx2]
        ]
        for process in processes:
            process.wait()

    def worker(self, job, cores=1, env=(), role=None):
        """A process that can do this job. ``role`` tells apart those that are otherwise alike."""
        gnuradio = job.startswith("gnu_radio.")
        key = gnuradio, cores, env, role
        if key not in self._workers:
            if gnuradio:
                self._profile_volk()
            python = PEER_PYTHON if gnuradio else sys.executable
            log = self.folder / f"worker-{len(self._workers)}.log"
            self._workers[key] = Worker(python, CORES[-cores:], self.env | dict(env), log)
        return self._workers[key]

    def _profile_volk(self):
        """Let GNU Radio choose its fastest version of each vector routine that it uses here."""
        if not (volk := self.folder / "volk").exists():
            volk.mkdir()
            for kernel in VOLK_KERNELS:
                command = ["volk_profile", "-u", "-R", kernel, "-v", "4096", "-i", "2000"]
                subprocess.run(
                    [*command, "-p", volk], env=self.env, check=True, capture_output=True
                )

    def runner(self, job, capture, *, cores=1, env=(), **settings):
        """One job of one worker, on a capture."""

        def run(count):
            worker = self.worker(job, cores, env)
            worker.begin(job, asdict(capture), count, **settings)
            result = worker.result()
            if result.compiled:  # some code is compiled only when a block first needs it
                return run(count)
            by_cpu = self.arguments.cpu_time and cores == 1
            return result.cpu_s if by_cpu else result.ended_s - result.began_s

        return Runner(job, run, capture.least, capture.samples)

    def race(self, *runners):
        """Each runner's speed, from its best long run less its best short one. They take turns."""
        timings = [_Timing(runner, self.arguments.seconds) for runner in runners]
        for _ in range(self.arguments.repeats):
            for timing in timings:
                if timing.speed is None or timing.speed.count:
                    timing.speed = self.attempt(timing.runner.name, timing.improve) or Speed()
        return [timing.speed for timing in timings]


class _Timing:
    """One runner's times so far."""

    def __init__(self, runner, seconds):
        self.runner, self.speed = runner, None
        self._seconds, self._rounds = seconds, 0
        self._times_s = defaultdict(list)  # by the number of samples

    def improve(self):
        """Run once more, short and long, and return the speed."""
        least, spent_s = self.runner.least, sum(map(sum, self._times_s.values()))
        if self.speed is None:
            self.runner.run(least)  # compiles, and fills the caches
        elif self._rounds >= FEWEST_ROUNDS and spent_s > PATIENCE_RUNS * self._seconds:
            return self.speed
        self._rounds += 1
        for _ in range(2):  # the second shows how much they differ
            self._time(least)
        count = self._run_long(self.speed.count if self.speed else 4 * least)
        extra_s = self._extra_s(count)
        return Speed((count - least) / extra_s / 1e6 if extra_s > 0 else math.nan, count)

    def _run_long(self, count):
        """Run, and lengthen the run until its work stands well clear of its start-up."""
        least, most = self.runner.least, self.runner.most
        # Start-up varies where a virtual machine is slow to hand out fresh memory.
        best_s, worst_s = min(self._times_s[least]), max(self._times_s[least])
        wanted_s = max(self._seconds, best_s, CLEAR_OF_SPREAD * (worst_s - best_s))
        self._time(count := min(count, most))
        while count < most and (extra_s := self._extra_s(count)) < 0.7 * wanted_s:
            growth = min(max(wanted_s / max(extra_s, 1e-9), 2), 16)
            self._time(count := min(round(growth) * count, most))
        return count

    def _time(self, count):
        self._times_s[count].append(self.runner.run(count))

    def _extra_s(self, count):
        return min(self._times_s[count]) - min(self._times_s[self.runner.least])


@contextmanager
def open_bench(arguments):
    if not PEER_PYTHON.exists():
        sys.exit("the peers are not installed: run .ci/peers")
    with (
        tempfile.TemporaryDirectory(prefix="streamdet-") as folder,
        closing(Bench(Path(folder), arguments)) as bench,
    ):
        yield bench
