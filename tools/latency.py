"""Time from a burst's last sample leaving a live source to its record leaving `streamdet sink`.

python tools/latency.py [--seconds 20]
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from streamdet.sinks.base import Feed
from streamdet.sinks.open import open_sink
from streamdet.sources.simulator import simulate
from streamdet.stream import Chunk, StreamInfo

TEMPLATE = Path(__file__).resolve().parents[1] / "flowgraphs" / "preamble.csv"
LENGTH = 128
# Sample rate, samples in a frame, samples between bursts, and the limit for 99% of them.
CASES = ((2.4e6, 2048, 48_000, 0.010), (48e3, 240, 2400, 0.100))


def start(*arguments: str) -> subprocess.Popen[str]:
    line = [sys.executable, "-m", "streamdet", *arguments]
    return subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)


def transmit(endpoint: str, rate_hz: float, frame: int, period: int, seconds: float) -> list[float]:
    """Send paced frames, and return when each left."""
    samples, _ = simulate(samples=frame * period // np.gcd(frame, period) * 4, period=period)
    sink = open_sink(endpoint, "samples")
    sink.begin(Feed(info=StreamInfo(rate_hz=rate_hz), live=True))
    began, sent = time.perf_counter(), []
    for index in range(0, int(seconds * rate_hz), frame):
        time.sleep(max(began + index / rate_hz - time.perf_counter(), 0))
        sent.append(time.perf_counter())
        at = index % len(samples)
        sink.write_samples(Chunk(index, samples[at : at + frame]))
    sink.close()
    return sent


def measure(rate_hz: float, frame: int, period: int, seconds: float) -> np.ndarray:
    """Each burst's latency in seconds, leaving out the first second, in which blocks start."""
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(1) as pool:
        samples, records = f"ipc://{folder}/samples", f"ipc://{folder}/records"
        with (
            start("sink", records) as sink,
            start("detect", samples, f"--template={TEMPLATE}", f"--to={records}"),
        ):
            heard = pool.submit(lambda: [(time.perf_counter(), line) for line in sink.stdout])
            sent = transmit(samples, rate_hz, frame, period, seconds + 1)
            arrivals = [(when, json.loads(line)) for when, line in heard.result()]
    return np.array(
        [
            when - sent[(record["sample"] + LENGTH - 1) // frame]
            for when, record in arrivals
            if record["type"] == "detection" and record["sample"] > rate_hz
        ]
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=20)
    seconds = parser.parse_args().seconds
    passed = True
    for rate_hz, frame, period, limit_s in CASES:
        latencies = measure(rate_hz, frame, period, seconds)
        median, most, worst = 1e3 * np.quantile(latencies, [0.5, 0.99, 1])
        print(
            f"{rate_hz:9.0f} S/s, frames of {frame}: {len(latencies)} bursts, median {median:.1f} "
            f"ms, 99% {most:.1f} ms (limit {1e3 * limit_s:.0f}), worst {worst:.1f} ms"
        )
        passed &= most < 1e3 * limit_s
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
