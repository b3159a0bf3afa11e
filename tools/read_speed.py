"""Time reading each datatype from the page cache, and writing JSON Lines. Run it on one core.

Every sample is summed or searched, since a mapped file costs nothing until it is touched.
"""

import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numba
import numpy as np

import streamdet
from streamdet.sinks.base import Feed
from streamdet.sinks.files import open_file_sink
from streamdet.sources.files import open_file
from streamdet.sources.formats import encode, parse_datatype
from streamdet.stream import Detection, StreamInfo

SAMPLES = int(float(sys.argv[1])) if len(sys.argv) > 1 else 100_000_000
RECORDS = 100_000


@numba.njit(fastmath=True)
def total(values):
    result = np.float32(0)
    for index in range(len(values)):
        result += values[index]
    return result


def best_cpu_s(work):
    def once():
        began = time.process_time()
        work()
        return time.process_time() - began

    return min(once() for _ in range(5))


def read(path):
    for chunk in open_file(path):
        total(chunk.samples.view(np.float32))


def detect(path, model):
    detector = streamdet.Detector(model)
    for chunk in open_file(path):
        detector.process(chunk.samples)


def write_records(path):
    hit = Detection(
        sample=123456789, template="preamble", score=23.456, match=0.87654, snr_db=3.21,
        phase_rad=1.2345, offset_hz=12.5, fraction=0.123, amplitude=0.0123, length=128,
        time_s=51.44032875,
    )  # fmt: skip
    sink = open_file_sink(str(path), "events", overwrite=True)
    sink.begin(Feed(info=StreamInfo()))
    for _ in range(RECORDS):
        sink.write_event(hit)
    sink.close()


def main():
    noise = np.random.default_rng(0).normal(0, 0.1, 2_000_000).view(complex)
    model = streamdet.design(noise[-128:].conj())
    with tempfile.TemporaryDirectory() as folder:
        for name in ("cf32", "ci16", "cu8"):
            path = Path(folder, f"noise.{name}")
            data, repeats = encode(noise, parse_datatype(name))[0], SAMPLES // len(noise)
            with path.open("wb") as file:
                file.writelines([data] * repeats)
            summed_ns, detected_ns = (
                best_cpu_s(work) * 1e9 / (repeats * len(noise))
                for work in (partial(read, path), partial(detect, path, model))
            )
            print(f"{name:5} ns per sample: {summed_ns:.2f} summed, {detected_ns:.2f} detected")
            path.unlink()
        cost_s = best_cpu_s(partial(write_records, Path(folder, "log.jsonl"))) / RECORDS
        print(f"JSON Lines {cost_s * 1e6:.2f} µs per record, each written at once")


if __name__ == "__main__":
    main()
