"""What the live page costs at 20 MS/s, with Chromium showing it. Run it on idle Linux.

    .venv-test/bin/python tools/page_cost.py [--rounds 5] [--seconds 8] [--minutes 10]

Speed: runs with and without the page take turns, flat out and then in real time. Memory: one long
run in real time, whose last third is compared with its middle third. The exit code is 1 if flat out
is over 10% slower, or if any memory grows by over 5%.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from statistics import mean, median

import numpy as np
import psutil

from streamdet.sources.simulator import qpsk_template, simulate

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
from support.browser import chromium

RATE_HZ = 20e6
BURSTS_PER_S = 100
CORES = sorted(os.sched_getaffinity(0))
MOST_SLOWDOWN, MOST_GROWTH = 0.10, 0.05


@contextmanager
def detecting(folder, browser, *flags):
    """The process, its status each second, and the page if there is a browser to open it in."""
    line = [sys.executable, "-m", "streamdet", "detect", "capture.cf32", "--template", "burst.npy"]
    line += ["--rate", str(RATE_HZ), "--loop", "--threads", "1", "--status", "1", *flags]
    line += ["--web", "0"] if browser else []
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(line, cwd=folder, **pipes) as process:
        page = browser and browser.new_page(viewport={"width": 1280, "height": 760})
        try:
            # Without a graphics card the browser needs much of a core, so it gets the others.
            os.sched_setaffinity(process.pid, CORES[:1])
            if page:
                page.goto(next(text for text in process.stderr if "live page" in text).split()[-1])
                page.wait_for_selector("#state.live", timeout=300_000)
            statuses = (json.loads(text) for text in process.stderr if text.startswith("{"))
            yield psutil.Process(process.pid), islice(statuses, 2, None), page
        finally:
            if page:
                page.close()
            process.kill()


def one_run(folder, browser, seconds, *flags):
    """MS/s, the detector's load, and the shares of a core that program and browser take."""
    with detecting(folder, browser, *flags) as (process, statuses, _):
        next(statuses)
        browsers = [child for child in psutil.Process().children(True) if child != process]
        for child in (process, *browsers):
            child.cpu_percent()
        taken = list(islice(statuses, seconds))
        rate_hz, load = (mean(status[name] for status in taken) for name in ("rate_hz", "load"))
        browser_cpu = sum(child.cpu_percent() for child in browsers if child.is_running())
        return rate_hz / 1e6, 100 * load, process.cpu_percent(), browser_cpu


def speed(folder, browser, rounds, seconds):
    """Whether the page slows detection by no more than is allowed."""
    print(f"{'medians':24}", *(f"{n:>12}" for n in ("MS/s", "load, %", "program, %", "browser, %")))
    rates = {}
    for pace, flags in (("flat out", ()), ("real time", ("--realtime",))):
        runs = [
            [one_run(folder, viewer, seconds, *flags) for viewer in (None, browser)]
            for _ in range(rounds)
        ]
        medians = np.median(runs, axis=0)
        rates[pace] = medians[:, 0]
        for name, figures in zip(("no page", "page open"), medians, strict=True):
            print(f"{f'{pace}, {name}':24}", *(f"{value:12.1f}" for value in figures), flush=True)
    slowdown = 1 - rates["flat out"][1] / rates["flat out"][0]
    print(f"slowdown, flat out: {slowdown:.1%}\n")
    return slowdown <= MOST_SLOWDOWN


def memory(folder, browser, minutes):
    """Whether the memory of the program and of the page stays flat."""
    names = ("program, MB", "script heap, MB", "renderer, MB", "page nodes")
    print(f"{'s':>6}", *(f"{name:>16}" for name in names))
    with detecting(folder, browser, "--realtime") as (process, statuses, page):
        tools = page.context.new_cdp_session(page)
        tools.send("Performance.enable")
        began, readings = time.monotonic(), []
        for _ in islice(statuses, 0, round(60 * minutes), max(round(2 * minutes), 1)):
            tools.send("HeapProfiler.collectGarbage")
            found = {m["name"]: m["value"] for m in tools.send("Performance.getMetrics")["metrics"]}
            children = psutil.Process().children(recursive=True)
            renderers = [child for child in children if "=renderer" in " ".join(child.cmdline())]
            sizes = (own_bytes(process), found["JSHeapUsedSize"], max(map(own_bytes, renderers)))
            readings.append([*(size / 1e6 for size in sizes), found["Nodes"]])
            cells = (f"{value:16.1f}" for value in readings[-1])
            print(f"{time.monotonic() - began:6.0f}", *cells, flush=True)
    _, middle, last = np.array_split(np.array(readings), 3)
    growth = [median(b) / median(a) - 1 for a, b in zip(middle.T, last.T, strict=True)]
    print("growth", *(f"{value:16.1%}" for value in growth))
    return max(growth) <= MOST_GROWTH


def own_bytes(process):
    """Resident memory without mapped files, of which the capture comes and goes."""
    sizes = process.memory_info()
    return sizes.rss - sizes.shared


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rounds", type=int, default=5, help="of the speed runs; 0 for none")
    parser.add_argument("--seconds", type=int, default=8, help="of each speed run")
    parser.add_argument("--minutes", type=float, default=10, help="of the memory run; 0 for none")
    options = parser.parse_args()
    os.sched_setaffinity(0, CORES[1:] or CORES)
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        template, period = qpsk_template(128), int(RATE_HZ / BURSTS_PER_S)
        samples, _ = simulate(template, samples=int(RATE_HZ), period=period, snr_db=3)
        samples.tofile(Path(folder, "capture.cf32"))
        np.save(Path(folder, "burst.npy"), template)
        fast = not options.rounds or speed(folder, browser, options.rounds, options.seconds)
        flat = not options.minutes or memory(folder, browser, options.minutes)
    return int(not (fast and flat))


if __name__ == "__main__":
    sys.exit(main())
