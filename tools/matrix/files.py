"""Sections that run `streamdet detect` on a file, each yielding the rows of one table."""

import json
import math

import numpy as np

from matrix.captures import RECORDINGS, SAMPLES, recording, synthetic
from matrix.ours import detection_log

CORR_EST_LONGEST = 16_384  # it crashes on longer templates


def against_gnu_radio(bench, capture, flags=(), env=(), **peer):
    """The columns that compare the command line with a flowgraph that does the same job."""
    too_long = len(np.load(capture.templates[0])) > CORR_EST_LONGEST
    block = "fft_filter_ccc" if too_long else "corr_est_cc"
    most = SAMPLES // 2 // len(capture.templates) // capture.channels
    ours, theirs = bench.race(
        bench.runner("ours.detect", capture, env=env, flags=flags),
        bench.runner("gnu_radio.correlate", capture, most=most, block=block, **peer),
    )
    peer = f"{theirs} (fft_filter_ccc)" if too_long else theirs
    return {"streamdet": ours, "corr_est_cc": peer, "Ratio": ours.over(theirs), "Found": ours.found}


def _table(bench, heading, rows):
    for name, settings in bench.wanted(rows):
        yield {heading: name} | against_gnu_radio(bench, synthetic(bench.folder, **settings))


def lengths(bench):
    """Template length"""
    sizes = (16, 32, 83, 128, 671, 1024, 4096, 16_384, 65_536)
    return _table(bench, "Samples", {size: {"length": size} for size in sizes})


def noises(bench):
    """Noise and interference"""
    rows = {
        "class A impulses": {"noise": "class-a"},
        "class A impulses, 1,000-sample template": {"noise": "class-a", "length": 1000},
        "alpha-stable": {"noise": "alpha-stable"},
        "coloured": {"noise": "coloured"},
        "coloured, 1,000-sample template": {"noise": "coloured", "length": 1000},
        "coloured, 16,384-sample template": {"noise": "coloured", "length": 16_384},
        "a 30 dB tone": {"noise": "tone"},
        "busy: half full of 30 dB packets": {"busy": True, "samples": SAMPLES // 2},
        "a quarter full of 16,384-sample bursts": {"length": 16_384, "lengths_apart": 4},
        "a quarter full of 65,536-sample bursts": {"length": 65_536, "lengths_apart": 4},
    }
    return _table(bench, "Input", rows)


def formats(bench):
    """Sample format"""
    names = ("cf32_le", "ci16_le", "cu8", "rf32_le")
    return _table(bench, "Format", {name: {"format": name} for name in names})


def recordings(bench):
    """Recordings, repeated. GNU Radio searches no frequencies."""
    rows = {
        "wifi-lltf": "",
        "dcf77-pn": "",
        "eloran-master": "--min-match 0.8",
        "fsk-sync-ci8": "--max-offset 10k",
        "satellite-sync-real": "--polarity positive",
        "ert-meter-ook": "--envelope",
        "adsb-preamble": "--envelope --pfa 1e-4",
    }
    for name, flags in bench.wanted(rows if RECORDINGS.exists() else {}):
        capture, envelope = recording(bench.folder, name), "--envelope" in flags
        columns = against_gnu_radio(bench, capture, flags.split(), envelope=envelope)
        peer = {"envelope": envelope, "threshold": _median_burst(capture, envelope)}
        (tagging,) = bench.race(
            bench.runner("gnu_radio.correlate", capture, most=SAMPLES // 8, **peer)
        )
        yield {"Recording": name, "Options": flags} | columns | {"corr_est_cc, tagging": tagging}


def _median_burst(capture, envelope):
    """The threshold at which corr_est_cc passes about half the bursts of the last detection log."""
    template = np.load(capture.templates[0])
    samples = np.memmap(capture.path, np.float32 if capture.format[0] == "r" else np.complex64, "r")
    heights = []
    for line in detection_log(capture).read_text().splitlines()[1:100]:
        window = samples[json.loads(line)["sample"] :][: len(template)]
        heights.append(abs(np.vdot(template, abs(window) if envelope else window)))
    return 0.9 * float(np.median(heights) / np.vdot(template, template).real) ** 2


def options(bench):
    """Templates, antennas, envelope and channel. GNU Radio has one correlator for each."""
    channel = ["--offset", "300k", "--bandwidth", "30k"]
    rows = {
        "1 template, 1 antenna": ({}, [], {}),
        "8 templates": ({"templates": 8, "samples": SAMPLES // 2}, [], {}),
        "5 antennas": ({"channels": 5, "samples": SAMPLES // 4}, [], {}),
        "envelope": ({"kind": "ook"}, ["--envelope"], {"envelope": True}),
        "20 kHz channel": (
            {"kind": "narrow", "length": 7680, "lengths_apart": 8},
            channel,
            {"decimation": 60},
        ),
    }
    for name, (settings, flags, peer) in bench.wanted(rows):
        capture = synthetic(bench.folder, **settings)
        yield {"Case": name} | against_gnu_radio(bench, capture, flags, **peer)


def _count(template, reach):
    """The frequencies that a plain grid needs to lose at most 0.35 dB over ± ``reach``."""
    powers, time = np.abs(template) ** 2, np.arange(len(template))
    duration = math.sqrt(np.cov(time, aweights=powers, ddof=0))
    return max(1, math.ceil(reach * duration / math.sqrt(0.035 * math.log(10))))


def _reach(template, count):
    """The widest search, in radians per sample, that takes this many."""
    return max(reach for reach in np.geomspace(1e-6, 3, 2000) if _count(template, reach) <= count)


def _against_liquid(bench, capture, reach):
    """The columns for a search of ``reach`` radians per sample either way."""
    count = _count(np.load(capture.templates[0]), reach)
    flags = [f"--max-offset={reach / math.tau * capture.rate_hz}"]
    most = max(4 * SAMPLES // count, SAMPLES // 8)
    one, ours, theirs = bench.race(
        bench.runner("ours.detect", capture),
        bench.runner("ours.detect", capture, most=most, flags=flags),
        bench.runner("libraries.qdetector", capture, most=SAMPLES // 64, reach=reach),
    )
    return {
        "Hypotheses": count,
        "streamdet": ours,
        "Cost over one hypothesis": one.over(ours),
        "qdetector": theirs,
        "Ratio": ours.over(theirs),
    }


def search(bench):
    """Frequency search, against liquid-dsp over the same span"""
    cases = [(128, "psk", 9), (1024, "psk", 9), (1024, "psk", 65), (16_384, "psk", 65)]
    cases += [(16_384, "oversampled", count) for count in (9, 65, 257)]
    for _, (length, kind, count) in bench.wanted({str(case): case for case in cases}):
        capture = synthetic(bench.folder, length=length, kind=kind)
        reach = _reach(np.load(capture.templates[0]), count)
        name = length if kind == "psk" else f"{length}, 64 to a symbol"
        yield {"Template": name} | _against_liquid(bench, capture, reach)
    for name, reach_hz in bench.wanted({"fsk-sync-ci8": 10e3} if RECORDINGS.exists() else {}):
        capture = recording(bench.folder, name)
        reach = math.tau * reach_hz / capture.rate_hz
        yield {"Template": f"the {name} recording"} | _against_liquid(bench, capture, reach)
