"""Jobs that run streamdet. A ``task`` is "detect", "bursts" (corrected ones) or "clean"."""

from pathlib import Path

import numpy as np

import streamdet
from streamdet.cli.main import execute
from streamdet.sources.formats import Decoder, parse_datatype

# For the packets of ``scenes.qpsk_packets``.
CORRECTED = {"corrected": True, "symbol_rate_hz": 300e3, "after": 512 * 8}
_CORRECTED_FLAGS = ["--corrected", "--symbol-rate=300k", "--after=4096"]


def read(capture, count):
    """The first samples of an IQ capture, in memory."""
    datatype = parse_datatype(capture.format)
    data = np.fromfile(capture.path, np.uint8, count * datatype.sample_bytes)
    return np.asarray(Decoder(datatype).decode(data))


def source_flags(capture, count):
    flags = ["--format", capture.format, "--rate", capture.rate_hz, "--channels", capture.channels]
    return [capture.path, *map(str, flags), "--duration", str(count)]


def search_flags(capture):
    return [*(f"--model={model}" for model in capture.models), *capture.flags]


def _task_flags(capture, task):
    if task == "clean":
        return ["clean"]
    return ["detect", *search_flags(capture), *_CORRECTED_FLAGS * (task == "bursts")]


def _timed(*arguments):
    yield
    if code := execute(list(arguments)):
        raise RuntimeError(f"streamdet ended with code {code}")
    yield


def _new(log):
    Path(log).unlink(missing_ok=True)
    return log


def command(capture, count, task="detect", log=None, threads=1):
    output = [
        f"--to={_new(log)}" if log else "--to=-",
        *["--to-format=cf32_le"] * (task != "detect"),
    ]
    cores = [f"--threads={threads}"] * (task != "clean")
    return _timed(*_task_flags(capture, task), *source_flags(capture, count), *output, *cores)


def python(capture, count, chunk, task="detect", threads=1, log=None):
    samples = read(capture, count)
    models = [streamdet.Model.load(path) for path in capture.models]
    options = capture.options | {"rate_hz": capture.rate_hz, "threads": threads}
    if task == "bursts":
        yield
        yield sum(1 for _ in streamdet.bursts(samples, models, **options, **CORRECTED))
    stage = streamdet.Cleaner() if task == "clean" else streamdet.Detector(models, **options)
    stage.prepare(True, 1)
    found = []
    yield
    for at in range(0, count, chunk):
        results = stage.process(samples[at : at + chunk])
        if log:
            found += results
    results = stage.flush()
    if log:
        Path(log).write_text("\n".join(map(repr, found + results)))
    yield


def play(capture, count, samples_at, results_at, task):
    return _timed("play", *source_flags(capture, count), "--to", samples_at)


def relay(capture, count, samples_at, results_at, task):
    sent = "&send=bursts" * (task == "bursts")
    return _timed(*_task_flags(capture, task), samples_at, f"--to={results_at}?bind=off{sent}")


def sink(capture, count, samples_at, results_at, task):
    return _timed("play" if task == "clean" else "sink", f"{results_at}?bind=on", "--to=-")
