"""Run a live chain with a block killed and a subscriber stalled, then overload one.

python tools/soak.py [--seconds 600] [--rate 20e6] [--overload-seconds 120]

Needs psutil, which the test extra brings. Exits with 1 if a check fails.
"""

import argparse
import json
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import psutil

from streamdet import Detector, design
from streamdet.sources.simulator import qpsk_template, simulate

MEMORY_LIMIT_MB = 300
# A search so heavy that a detector is outrun at a rate which costs the other blocks little.
HEAVY_LENGTH, HEAVY_OFFSET = 512, 0.2  # the template's samples; --max-offset over the rate
LAG_GROWTH_LIMIT = 0.1  # seconds a second. An unbounded queue would give 0.5.
FLOWGRAPH = """
[blocks.source]
command = "play"
source = "capture.cf32"
rate = {rate_hz}
loop = true
realtime = true
to = "ipc://{{run}}/a"
status = 0.5

[blocks.relay]
command = "play"
source = "ipc://{{run}}/a"
to = "ipc://{{run}}/b"
restart = true

[blocks.detector]
command = "detect"
source = "ipc://{{run}}/b"
model = "model.npz"
max-offset = {max_offset_hz}
to = "ipc://{{run}}/c"
status = 0.5

[blocks.sink]
command = "sink"
source = "ipc://{{run}}/c"
status = 0.5
"""


class Chain:
    """A running flowgraph, with each block's status reports and memory."""

    def __init__(self, folder: Path, rate_hz: float, max_offset_hz: float = 0) -> None:
        path = folder / "soak.toml"
        path.write_text(FLOWGRAPH.format(rate_hz=rate_hz, max_offset_hz=max_offset_hz))
        line = [sys.executable, "-m", "streamdet", "run", path]
        self._run = subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        self.reports: dict[str, list[dict]] = defaultdict(list)
        self.memory_mb: dict[str, list[float]] = defaultdict(list)
        self._reader = threading.Thread(target=self._read)
        self._reader.start()
        while not self.reports["detector"]:
            self.watch(0.2)
        self.memory_mb.clear()

    def _read(self) -> None:
        for line in self._run.stderr:
            if line.startswith(b"{"):
                report = json.loads(line) | {"when": time.monotonic()}
                self.reports[report["block"]].append(report)
            else:
                print("   ", line.decode().rstrip())

    def blocks(self) -> dict[str, psutil.Process]:
        children = psutil.Process(self._run.pid).children()
        return {child.environ().get("STREAMDET_BLOCK"): child for child in children}

    def watch(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            time.sleep(min(seconds, 1))
            if self._run.poll() is not None:
                sys.exit("the chain has ended early")
            for name, process in self.blocks().items():
                self.memory_mb[name].append(process.memory_info().rss / 1e6)

    def stop(self) -> float:
        """Interrupt it, and return how long it took to end."""
        began = time.monotonic()
        self._run.send_signal(signal.SIGINT)
        self._run.wait()
        self._reader.join()
        return time.monotonic() - began


def check(passed: bool, text: str) -> bool:
    print("ok  " if passed else "FAIL", text)
    return passed


def last_quarters(series: list[float]) -> list[float]:
    """The medians of the third and the fourth: queues fill and empty with every hiccup."""
    return [float(np.median(part)) for part in np.array_split(series, 4)[2:]]


def check_memory(chain: Chain) -> bool:
    results = []
    for name in ("source", "relay", "detector", "sink"):
        series = chain.memory_mb[name]
        third, fourth = last_quarters(series)
        text = f"{name}: peak {max(series):.0f} MB; {third:.0f} then {fourth:.0f} in the last half"
        results.append(check(max(series) < MEMORY_LIMIT_MB and fourth < 1.1 * third, text))
    return all(results)


def soak(folder: Path, rate_hz: float, seconds: float) -> bool:
    chain = Chain(folder, rate_hz)
    chain.watch(0.2 * seconds)
    chain.blocks()["relay"].kill()
    time.sleep(2)
    chain.watch(0.2 * seconds)
    detector = chain.blocks()["detector"]
    detector.suspend()
    chain.watch(min(5, 0.1 * seconds))
    detector.resume()
    chain.watch(0.6 * seconds)
    stopping_s = chain.stop()
    source, seen, sink = (chain.reports[name][-1] for name in ("source", "detector", "sink"))
    account = f"processed {seen['samples']:,} + lost {seen['lost']:,} (gaps: {seen['gaps']})"
    return all(
        [
            check(
                seen["samples"] + seen["lost"] == source["samples"],
                f"{account} against {source['samples']:,} sent",
            ),
            check(
                (sink["detections"], sink["lost"]) == (seen["detections"], seen["lost"]),
                f"the sink has {sink['detections']:,} of {seen['detections']:,} detections",
            ),
            check(stopping_s < 2, f"stopped {stopping_s:.2f} s after SIGINT"),
            check_memory(chain),
        ]
    )


def overload(folder: Path, samples: np.ndarray, seconds: float) -> bool:
    model = design(qpsk_template(HEAVY_LENGTH))
    model.save(folder / "model.npz", overwrite=True)
    detector = Detector(model, rate_hz=1e6, max_offset_hz=HEAVY_OFFSET * 1e6)
    detector.prepare()
    began = time.process_time()
    detector.process(samples)
    rate_hz = 2 * len(samples) / (time.process_time() - began)
    chain = Chain(folder, rate_hz, HEAVY_OFFSET * rate_hz)
    chain.watch(seconds)
    reports = list(chain.reports["detector"])
    chain.stop()
    sent = np.array([(report["position"], report["when"]) for report in chain.reports["source"]])
    lags_s = [report["when"] - np.interp(report["position"], *sent.T) for report in reports]
    third, fourth = last_quarters(lags_s)
    growth = (fourth - third) / (seconds / 4)
    lost = reports[-1]["lost"] / reports[-1]["position"]
    text = (
        f"offered {rate_hz / 1e6:.1f} MS/s, lost {lost:.0%}; lag {third:.2f}, then {fourth:.2f} s"
    )
    return all([check(lost > 0 and growth < LAG_GROWTH_LIMIT, text), check_memory(chain)])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--rate", type=float, default=20e6)
    parser.add_argument("--overload-seconds", type=float, default=120)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        samples, _ = simulate(samples=4_000_000, period=200_000, noise="class-a")
        samples.tofile(folder / "capture.cf32")
        design(qpsk_template(128)).save(folder / "model.npz")
        passed = soak(folder, arguments.rate, arguments.seconds)
        passed &= overload(folder, samples, arguments.overload_seconds)
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
