"""Sections that keep the input and vary the way in, each yielding the rows of one table."""

import socket
import time
from dataclasses import asdict
from itertools import count as numbers

from matrix.bench import Runner
from matrix.captures import SAMPLES, synthetic
from matrix.files import against_gnu_radio

_AVX2 = "+avx,+avx2,+fma,+bmi,+bmi2,+f16c,+popcnt,+sse4.1,+sse4.2,+ssse3"
_serial = numbers()


def libraries(bench):
    """Other ways to do the job, and the limit"""
    capture = synthetic(bench.folder)
    rows = {
        "reading the mapped file once": ("libraries.memory_pass", SAMPLES, {}),
        "GNU Radio fft_filter_ccc": ("gnu_radio.correlate", SAMPLES, {"block": "fft_filter_ccc"}),
        "GNU Radio corr_est_cc": ("gnu_radio.correlate", SAMPLES // 2, {}),
        "scipy.signal.oaconvolve": ("libraries.scipy_correlation", SAMPLES // 2, {}),
        "liquid-dsp qdetector": ("libraries.qdetector", SAMPLES // 8, {}),
        "literal N² K-FDA in NumPy": ("libraries.literal_kfda", 8192, {}),
    }
    for name, (job, most, settings) in bench.wanted(rows):
        ours, theirs = bench.race(
            bench.runner("ours.detect", capture), bench.runner(job, capture, most=most, **settings)
        )
        yield {"Peer": name, "streamdet": ours, "Peer's rate": theirs, "Ratio": ours.over(theirs)}


def chunks(bench):
    """Python, by the size of the chunks given to Detector.process"""
    capture, sizes = synthetic(bench.folder), (256, 1024, 4096, 65_536, 1_000_000)
    *speeds, peer = bench.race(
        *(bench.runner("ours.python", capture, chunk=size) for size in sizes),
        bench.runner("gnu_radio.correlate", capture, most=SAMPLES // 2),
    )
    for size, speed in zip(sizes, speeds, strict=True):
        yield {
            "Chunk": size,
            "streamdet": speed,
            "Of the largest": f"{speed.rate / speeds[-1].rate:.0%}",
            "Over corr_est_cc": speed.over(peer),
        }


def block(bench):
    """In GNU Radio: file source → block → null sink"""
    rows = {"128": (128, False), "1024": (1024, False), "128, behind Multiply Const": (128, True)}
    for name, (length, gain) in bench.wanted(rows):
        capture = synthetic(bench.folder, length=length)
        ours, theirs, bare = bench.race(
            *(
                bench.runner("gnu_radio.correlate", capture, block=block, gain=gain)
                for block in ("streamdet", "corr_est_cc", "copy")
            )
        )
        yield {
            "Template": name,
            "streamdet": ours,
            "corr_est_cc": theirs,
            "Ratio": ours.over(theirs),
            "A plain copy": bare,
        }


def _endpoint(bench, transport):
    if transport == "ipc":
        return f"ipc://{bench.folder}/{next(_serial)}"
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"tcp://127.0.0.1:{probe.getsockname()[1]}"


def _chain(bench, capture, transport, *jobs):
    """One process per job, on two cores. The last connects to the others and starts the clock."""
    gnuradio = jobs[0].startswith("gnu_radio.")
    workers = [bench.worker(gnuradio=gnuradio, cores=2, role=role) for role in range(len(jobs))]

    def run(count):
        ends = {name: _endpoint(bench, transport) for name in ("samples_at", "records_at")}
        for worker, job in zip(workers, jobs, strict=True):
            # A connection that comes before its listener is tried again only after 0.1 s.
            time.sleep(0.15 if job == jobs[-1] else 0)
            worker.begin(job, asdict(capture), count, **ends)
        results = [worker.result() for worker in workers]
        return max(result.ended_s for result in results) - results[-1].began_s, results[0].found

    return Runner(run, capture.samples)


def chain(bench):
    """Source → detector → sink over ZeroMQ, on two cores"""
    capture = synthetic(bench.folder, samples=2 * SAMPLES)
    for _, transport in bench.wanted({"tcp": "tcp", "ipc": "ipc"}):
        ours, theirs, bare = bench.race(
            _chain(bench, capture, transport, "ours.sink", "ours.play", "ours.relay"),
            _chain(bench, capture, transport, "gnu_radio.push", "gnu_radio.pull"),
            _chain(bench, capture, transport, "libraries.push", "libraries.pull"),
        )
        yield {
            "Transport": transport,
            "streamdet": ours,
            "GNU Radio": theirs,
            "Ratio": ours.over(theirs),
            "Bare pyzmq": bare,
            "Of bare": f"{ours.rate / bare.rate:.0%}",
            "Found": ours.found,
        }


def threads(bench):
    """Two threads on a file"""
    for _, length in bench.wanted({128: 128, 1024: 1024}):
        capture = synthetic(bench.folder, length=length, samples=4 * SAMPLES)
        one, two = bench.race(
            *(
                bench.runner("ours.detect", capture, cores=2, flags=[f"--threads={n}"])
                for n in (1, 2)
            )
        )
        found = f"{one.found} and {two.found}"
        yield {"Template": length, "One": one, "Two": two, "Ratio": two.over(one), "Found": found}


def avx2(bench):
    """Compiled for AVX2 only. GNU Radio still uses all that the processor has."""
    env = (
        ("NUMBA_CPU_NAME", "haswell"),
        ("NUMBA_CPU_FEATURES", _AVX2),
        ("NUMBA_CACHE_DIR", str(bench.folder / "avx2")),
    )
    for _, length in bench.wanted({128: 128, 1024: 1024}):
        capture = synthetic(bench.folder, length=length)
        yield {"Template": length} | against_gnu_radio(bench, capture, env=env)
