"""Sections that measure a whole process, from Enter to the prompt."""

import re
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

from matrix import scenes
from matrix.bench import Table, figure
from matrix.captures import SAMPLES, write
from matrix.ours import search_flags, source_flags


def _detect(capture, count, env, looking=None):
    """Seconds, and the peak megabytes of memory that is not a mapped file."""
    arguments = [*source_flags(capture, count), *(looking or search_flags(capture)), "--threads=1"]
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
    if process.returncode:
        raise RuntimeError(f"streamdet ended with code {process.returncode}")
    return time.monotonic() - began_s, peak_kb / 1000


def startup():
    """Start-up"""

    def measure(bench, row):
        is_first, by_template = row
        capture = write(bench.folder, scenes.full_band(), 100_000)
        # An installed package has its bytecode, which a checkout may be forbidden to write.
        env = bench.env | {"PYTHONDONTWRITEBYTECODE": ""}
        env["PYTHONPYCACHEPREFIX"] = str(bench.folder / "bytecode")
        looking = ["--template", capture.templates[0]] if by_template else None
        run = partial(_detect, capture, capture.samples, looking=looking)
        seconds = min(run(env)[0] for _ in range(1 if is_first else bench.arguments.repeats + 2))
        if is_first:
            seconds = run(env | {"NUMBA_CACHE_DIR": str(bench.folder / "empty")})[0]
        return (figure(seconds),)

    rows = {
        "The first run, which compiles": (True, False),
        "With `--model`": (False, False),
        "With `--template`": (False, True),
    }
    note = "From Enter to the prompt, for a file of 100,000 samples."
    return Table(note, ("Run", "Seconds"), rows, measure)


def scaling():
    """Ten times the job"""

    def cost(bench, make, samples=SAMPLES):
        """The time for the whole file, and megabytes."""
        capture = write(bench.folder, make(), samples)
        (speed,) = bench.race(bench.runner("ours.command", capture))
        return samples / speed.rate, _detect(capture, speed.count, bench.env)[1]

    def measure(bench, row):
        (usual_s, usual_mb), (larger_s, larger_mb) = (cost(bench, *job) for job in row)
        return figure(larger_s / usual_s, "×"), f"{usual_mb:.0f}", f"{larger_mb:.0f}"

    def pair(make, keyword, usual):
        return [[partial(make, **{keyword: size})] for size in (usual, 10 * usual)]

    rows = {
        "A stream of 8 million samples": [(scenes.full_band, n * SAMPLES // 4) for n in (1, 10)],
        "A template of 6,000 samples": pair(scenes.full_band, "length", 6000),
        "8 templates": pair(scenes.full_band, "templates", 8),
        "8 channels": pair(partial(scenes.channels, at_once=2), "count", 8),
        "A span of ±20 kHz": pair(scenes.qpsk_packets, "max_offset_hz", 20e3),
    }
    note = "Memory is the whole process's peak, without the pages of the mapped file."
    return Table(note, ("Usual size", "Time at ten times", "MB", "MB at ten times"), rows, measure)
