"""Sections that keep the job and vary the way in."""

import socket
import time
from dataclasses import asdict
from functools import partial
from itertools import count as numbers

from matrix import scenes
from matrix.bench import Runner, Table, figure
from matrix.captures import SAMPLES, write

CHUNKS = (256, 4096, 65_536, 1_000_000)
_LIVE_CHUNK_S = 0.05
_OUR_CHAIN = ("ours.sink", "ours.play", "ours.relay")
_serial = numbers()


def _endpoint(bench, transport):
    if transport == "ipc":
        return f"ipc://{bench.folder}/{next(_serial)}"
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"tcp://127.0.0.1:{probe.getsockname()[1]}"


def _chain(bench, capture, jobs, transport="tcp", task="detect"):
    """One process per job, on two cores. The last connects to the others and starts the clock."""

    def run(count):
        workers = [bench.worker(job, cores=2, role=role) for role, job in enumerate(jobs)]
        ends = {name: _endpoint(bench, transport) for name in ("samples_at", "results_at")}
        for worker, job in zip(workers, jobs, strict=True):
            # A connection that comes before its listener is tried again only after 0.1 s.
            time.sleep(0.1 if job == jobs[-1] else 0)
            worker.begin(job, asdict(capture), count, task=task, **ends)
        results = [worker.result() for worker in reversed(workers)]
        return max(result.ended_s for result in results) - results[0].began_s

    return Runner(jobs[-1], run, capture.least, capture.samples)


def features():
    """Each feature, by each way in"""

    def measure(bench, row):
        make, task = row
        capture, sizes = write(bench.folder, make()), CHUNKS[-1:] if task == "bursts" else CHUNKS
        runners = [bench.runner("ours.python", capture, chunk=size, task=task) for size in sizes]
        *python, command, chain, block = bench.race(
            *runners,
            bench.runner("ours.command", capture, task=task),
            _chain(bench, capture, _OUR_CHAIN, task=task),
            bench.runner("gnu_radio.block", capture, task=task),
        )
        if task == "bursts":  # ``streamdet.bursts`` takes a whole array
            return "–", "–", "–", *python, "–", command, chain, block
        return *python, figure(100 * python[1].rate / python[-1].rate, "%"), command, chain, block

    packets = partial(scenes.qpsk_packets, 8)
    rows = {
        "One template": (scenes.full_band, "detect"),
        "`--max-offset 20k`": (partial(packets, max_offset_hz=20e3), "detect"),
        "`--clock-error 1%`": (partial(packets, clock_error=0.01), "detect"),
        "8 channels": (partial(scenes.channels, 8, 2), "detect"),
        "FSK without phase": (scenes.fsk, "detect"),
        "`--coherence`, 10 pieces": (scenes.gps_in_pieces, "detect"),
        "`--corrected`": (packets, "bursts"),
        "`clean`, no impulses": (partial(scenes.impulses, 0), "clean"),
        "`clean`, 1% impulses": (partial(scenes.impulses, 0.01), "clean"),
    }
    note = (
        "In MS/s. The numbered columns are Python, by the samples given to each `process` call.\n"
        "ZeroMQ is `play`, the job and a receiver, over TCP on two cores. GNU Radio is file\n"
        "source, block and null sink."
    )
    sizes = (f"{size:,}" for size in CHUNKS)
    headings = ("Feature", *sizes, "4,096 of the largest", "Command", "ZeroMQ", "GNU Radio")
    return Table(note, headings, rows, measure)


def chain():
    """A ZeroMQ chain"""

    def measure(bench, transport):
        capture = write(bench.folder, scenes.full_band(), 2 * SAMPLES)
        ours, theirs, bare = bench.race(
            _chain(bench, capture, _OUR_CHAIN, transport),
            _chain(bench, capture, ("gnu_radio.push", "gnu_radio.pull"), transport),
            _chain(bench, capture, ("libraries.push", "libraries.pull"), transport),
        )
        return ours, theirs, ours.over(theirs), bare

    note = "Source, detector and sink on two cores, in MS/s. Bare pyzmq only moves the samples."
    headings = ("Transport", "streamdet", "GNU Radio", "Ratio", "Bare pyzmq")
    return Table(note, headings, {"tcp": "tcp", "ipc": "ipc"}, measure)


def threads():
    """Two threads"""

    def measure(bench, row):
        make, is_live = row
        capture = write(bench.folder, make(), SAMPLES if is_live else 4 * SAMPLES)
        logs = [bench.folder / f"threads{count}.jsonl" for count in (1, 2)]
        live = {"chunk": round(_LIVE_CHUNK_S * capture.rate_hz)} if is_live else {}
        job = "ours.python" if is_live else "ours.command"
        runners = [
            bench.runner(job, capture, cores=2, threads=count, log=str(log), **live)
            for count, log in enumerate(logs, 1)
        ]
        one, two = bench.race(*runners)
        if not (one.count and two.count):
            return None
        for runner in runners:
            runner.run(min(one.count, two.count))
        return (
            one,
            two,
            two.over(one),
            "yes" if len({log.read_text() for log in logs}) == 1 else "no",
        )

    rows = {
        "A file, 128 samples": (scenes.full_band, False),
        "Live: a sensor on a dongle": (scenes.sensor_on_a_dongle, True),
        "Live: the same, ±200 kHz": (partial(scenes.sensor_on_a_dongle, 200e3), True),
        "Live: cheap FSK": (scenes.cheap_fsk, True),
        "Live: 80 channels": (scenes.channels, True),
        "Live: LoRa SF7": (partial(scenes.lora, 7, -12), True),
        "Live: 32 GPS codes": (scenes.gps, True),
    }
    note = "In MS/s. A live stream comes in chunks of 50 ms."
    return Table(note, ("Job", "One", "Two", "Ratio", "Same records"), rows, measure)
