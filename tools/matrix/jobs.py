"""Sections that run `streamdet detect` on a file, on one core, beside what else would do it."""

from functools import partial

from matrix import scenes
from matrix.bench import AVX2, Table
from matrix.captures import cases, recording, tally, write

_HEADINGS = ("MS/s", "corr_est_cc", "Ratio", "Ratio, AVX2", "Found")
_RIVALS = {
    "qdetector": "libraries.qdetector",
    "rtl_433": "libraries.rtl_433",
    "channeliser": "gnu_radio.channelise",
    "NumPy dechirp": "libraries.dechirp",
    "NumPy search": "libraries.gps_search",
    "oaconvolve": "libraries.scipy_correlation",
}


def _compare(bench, scene, capture, rivals=()):
    """The cells under ``_HEADINGS``, and then a text that gives each rival's speed."""
    log, rivals = bench.folder / "found.jsonl", () if bench.arguments.no_rivals else rivals
    runners = [
        bench.runner("ours.command", capture, log=str(log)),
        bench.runner("gnu_radio.correlate", capture),
        *(bench.runner(_RIVALS[name], capture) for name in rivals),
    ]
    if bench.with_avx2:
        runners.append(bench.runner("ours.command", capture, env=AVX2))
    ours, idle, *others = bench.race(*runners)
    avx2 = others.pop().over(idle) if bench.with_avx2 else "–"
    found = tally(scene, log, ours.count) if ours.count else "failed"
    speeds = zip(rivals, others, strict=True)
    instead = "; ".join(f"{name} {speed} ({ours.over(speed)})" for name, speed in speeds)
    return ours, idle, ours.over(idle), avx2, found, instead


def _job(bench, row):
    make, *rivals = row
    scene = make()
    return _compare(bench, scene, write(bench.folder, scene), rivals)


def jobs():
    """Whole jobs"""

    def full_band(*arguments):
        return partial(scenes.full_band, *arguments)

    rows = {
        "Full band, 32 samples": (full_band(32), "qdetector"),
        "Full band, 32 samples, impulses": (full_band(32, "class-a"),),
        "Full band, 128 samples": (full_band(128), "qdetector", "oaconvolve"),
        "Full band, 1,024 samples": (full_band(1024), "qdetector"),
        "Full band, 1,024 samples, impulses": (full_band(1024, "class-a"),),
        "Full band, 16,384 samples": (full_band(16_384), "qdetector"),
        "Full band, 65,536 samples": (full_band(65_536), "qdetector"),
        "Full band, 65,536 samples, impulses": (full_band(65_536, "class-a"),),
        "QPSK packets, 8 samples a symbol": (partial(scenes.qpsk_packets, 8), "qdetector"),
        "QPSK packets, 64 samples a symbol": (partial(scenes.qpsk_packets, 64), "qdetector"),
        "FSK packets": (scenes.fsk, "rtl_433"),
        "Whitening: a 30 dB tone, 128 samples": (full_band(128, "tone"), "qdetector"),
        "Whitening: coloured noise, 1,024 samples": (full_band(1024, "coloured"),),
        "Whitening: coloured noise, 65,536 samples": (full_band(65_536, "coloured"),),
        "A busy channel": (scenes.busy, "qdetector"),
        "A sensor on a dongle": (scenes.sensor_on_a_dongle, "rtl_433", "qdetector"),
        "Cheap FSK": (scenes.cheap_fsk, "rtl_433"),
        "80 channels": (scenes.channels, "channeliser"),
        "LoRa SF7": (partial(scenes.lora, 7, -12), "NumPy dechirp"),
        "LoRa SF12": (partial(scenes.lora, 12, -25), "NumPy dechirp"),
        "32 GPS codes": (scenes.gps, "NumPy search"),
    }
    note = "The last column gives each other program's MS/s, and streamdet's rate over it."
    return Table(note, ("Job", *_HEADINGS, "Other programs"), rows, _job)


def recordings():
    """Recordings"""

    def measure(bench, case):
        scene, capture = recording(bench.folder, case)
        options = f"`{' '.join(capture.flags)}`" if capture.flags else ""
        return options, *_compare(bench, scene, capture)[:-1]

    note = (
        "Each is repeated, as 32-bit floats. Most are nearly all signal. Where a recording's own\n"
        "list of packets is incomplete, real ones count as extra."
    )
    return Table(note, ("Recording", "Options", *_HEADINGS), cases(), measure)


def variations():
    """Formats, templates and antennas"""
    rows = {
        "16-bit integers": partial(scenes.full_band, format="ci16_le"),
        "8-bit integers": partial(scenes.full_band, format="cu8"),
        "Real samples": partial(scenes.full_band, format="rf32_le"),
        "`--envelope`": scenes.on_off,
        "8 templates": partial(scenes.full_band, templates=8),
        "5 antennas": partial(scenes.full_band, antennas=5),
    }
    note = "Each changes one thing in the job with 128 samples. The peer still has one correlator."
    return Table(note, ("Change", *_HEADINGS), rows, lambda bench, make: _job(bench, [make])[:-1])
