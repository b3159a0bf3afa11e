"""Jobs that run streamdet."""

from pathlib import Path

import numpy as np

import streamdet
from streamdet.cli.main import execute


def source_flags(capture, count):
    flags = ["--format", capture.format, "--rate", capture.rate_hz, "--channels", capture.channels]
    return [capture.path, *map(str, flags), "--duration", str(count)]


def model_flags(capture):
    return [f"--model={model}" for model in capture.models]


def detection_log(capture):
    return Path(capture.path).with_name("found.jsonl")


def _logged(capture, arguments):
    log = detection_log(capture)
    log.unlink(missing_ok=True)
    yield
    assert execute([*arguments, "--to", str(log)]) == 0
    records = log.read_bytes()
    assert b'"gap"' not in records
    yield records.count(b"\n")


def detect(capture, count, flags=()):
    return _logged(
        capture, ["detect", *source_flags(capture, count), *model_flags(capture), *flags]
    )


def python(capture, count, chunk):
    samples = np.fromfile(capture.path, np.complex64, count)
    detector = streamdet.Detector(streamdet.Model.load(capture.models[0]), rate_hz=capture.rate_hz)
    detector.prepare()
    yield
    found = sum(len(detector.process(samples[at : at + chunk])) for at in range(0, count, chunk))
    yield found + len(detector.flush())


def play(capture, count, samples_at, records_at):
    yield
    assert execute(["play", *source_flags(capture, count), "--to", samples_at]) == 0
    yield


def relay(capture, count, samples_at, records_at):
    yield
    assert not execute(["detect", samples_at, *model_flags(capture), f"--to={records_at}?bind=off"])
    yield


def sink(capture, count, samples_at, records_at):
    return _logged(capture, ["sink", f"{records_at}?bind=on"])
