"""The speed of `clean` on one core beside an idle corr_est_cc, both from a file, and its memory.

    python tools/benchmark_clean.py

Each figure is the best of several runs over up to 67 million samples, less a short run.
The stream is continuous QPSK at 4 samples a symbol and Es/N0 = 14 dB.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from streamdet.evaluation import packets
from streamdet.kfda.noise import gaussian, named_noise

PEER = Path(__file__).resolve().parent.parent / ".venv-gnuradio/bin/python"
CORR_EST = """
import sys
from gnuradio import blocks, digital, gr
graph, correlator = gr.top_block(), digital.corr_est_cc([1, 1j, -1, 1] * 32, 1, 0, 1e20)
graph.connect(blocks.file_source(8, sys.argv[1]), correlator, blocks.null_sink(8))
graph.run()
"""
RUNS = 5


def cost(command):
    """The least wall-clock and processor seconds of some runs, and the peak memory in MB."""
    runs = []
    for _ in range(RUNS):
        began = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        peak_kb = 0
        # The peak that wait4 reports would include this process's own, which a child inherits.
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak_kb = next(map(int, re.findall(r"VmHWM:\s*(\d+)", status)), peak_kb)
            time.sleep(0.005)
        if ended[1]:
            sys.exit(f"this failed: {command}")
        runs.append((time.perf_counter() - began, ended[2].ru_utime + ended[2].ru_stime, peak_kb))
    return np.min(runs, axis=0) / [1, 1, 1024]


def main():
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    rng = np.random.default_rng(0)
    signal = packets.send(rng, 1024, gap=0)[1]
    quiet = signal + gaussian(rng, signal.shape, True)
    hits = 1000**0.5 * (rng.random(len(signal)) < 0.01) * gaussian(rng, signal.shape, True)
    dense = signal + named_noise("class-a").sample(rng, len(signal))
    ours = [sys.executable, "-m", "streamdet", "clean", "--to", "-"]
    print(
        "| Job | MS/s | Per processor second | MB, short run | MB, long run |\n" + "|---" * 5 + "|"
    )
    for name, command, samples, repeats in (
        ("corr_est_cc, idle", [PEER, "-c", CORR_EST], quiet, 128),
        ("clean, no impulses", ours, quiet, 128),
        ("clean, impulses on 1%", ours, quiet + hits, 128),
        ("clean, class A (10%)", ours, dense, 32),
    ):
        with tempfile.TemporaryDirectory() as folder:
            path, costs = Path(folder, "samples.cf32"), []
            for count in (1, repeats):
                with path.open("wb") as file:
                    for _ in range(count):
                        samples.astype(np.complex64).tofile(file)
                costs.append(cost([*command, path]))
        wall, processor = (repeats - 1) * len(samples) / 1e6 / (costs[1] - costs[0])[:2]
        print(f"| {name} | {wall:.0f} | {processor:.0f} | {costs[0][2]:.0f} | {costs[1][2]:.0f} |")


if __name__ == "__main__":
    main()
