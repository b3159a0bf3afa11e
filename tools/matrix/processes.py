"""Sections that measure a whole process, from Enter to the prompt."""

import re
import subprocess
import sys
import time
from pathlib import Path

from matrix.captures import SAMPLES, synthetic
from matrix.ours import model_flags, source_flags


def _detect(capture, env, looking=None):
    """Seconds, and the peak megabytes of memory that is not a mapped file."""
    arguments = [*source_flags(capture, capture.samples), *(looking or model_flags(capture))]
    began_s, peak_kb = time.monotonic(), 0
    with subprocess.Popen(
        [sys.executable, "-m", "streamdet", "detect", *arguments],
        env=env,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    ) as process:
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak_kb = max([peak_kb, *map(int, re.findall(r"RssAnon:\s*(\d+)", status))])
            time.sleep(0.005)
    assert process.returncode == 0
    return time.monotonic() - began_s, peak_kb / 1000


def startup(bench):
    """Seconds from Enter to the prompt, for a file of 100,000 samples"""
    capture = synthetic(bench.folder, samples=100_000)
    empty_cache = bench.env | {"NUMBA_CACHE_DIR": str(bench.folder / "cold")}
    rows = {
        "the first run, which compiles": (empty_cache, None, 1),
        "with --model": (bench.env, None, bench.repeats + 1),
        "with --template": (bench.env, ["--template", capture.templates[0]], bench.repeats + 1),
    }
    for name, (env, looking, runs) in bench.wanted(rows):
        seconds = min(_detect(capture, env, looking)[0] for _ in range(runs))
        yield {"Run": name, "Seconds": f"{seconds:.2f}"}


def memory(bench):
    """Peak memory, mapped file pages aside"""
    for samples in (SAMPLES // 2, 5 * SAMPLES):
        capture = synthetic(bench.folder, samples=samples)
        megabytes = min(_detect(capture, bench.env)[1] for _ in range(2))
        yield {"Samples": f"{samples:,}", "MB": f"{megabytes:.0f}"}
