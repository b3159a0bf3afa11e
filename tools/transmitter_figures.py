"""The figures of docs/transmitters.md.

    python tools/transmitter_figures.py [alarms] [rtl_433] [--captures ../shared/captures]

``alarms`` is the measured false alarms over those asked, for the searches of clock rates and
without carrier phase. ``rtl_433`` is the SNR at which Debian's rtl_433 decodes, and streamdet
detects, 90% of the same packets.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import streamdet
from streamdet.sources.formats import Decoder, encode, parse_datatype
from streamdet.stream import Array

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from support.backgrounds import BACKGROUNDS
from support.cheap import SYNC, keyed, packet

RATE, CU8 = 250_000, parse_datatype("cu8")
NOISE_LEVEL, SIGNAL_LEVEL = 4 / 128, 0.7  # the gain keeps each within this share of full scale
BAND = {"max_offset_hz": 2e3}
MODES: dict[str, tuple[Array, dict[str, Any]]] = {
    "FSK": (keyed(SYNC, 8, 1), {}),
    "on-off": (keyed(SYNC, 8), {}),
    "BPSK, clock": (2 * keyed(SYNC, 8) - 1, {"clock_error": "3%"}),
    "FSK, clock and band": (keyed(SYNC, 8, 1), {"clock_error": "3%", **BAND}),
    "on-off, clock and band": (keyed(SYNC, 8), {"clock_error": "3%", **BAND}),
}


def alarms(rng: np.random.Generator, pfa: float = 3e-6, samples: int = 10_000_000) -> None:
    """Print each background's ratio in each mode, and in brackets the phase-free search's part."""
    print(f"At {pfa:g}: {pfa * samples:.0f} expected in each cell.\n")
    print("| Background |", " | ".join(MODES), "|\n" + "|---" * (len(MODES) + 1) + "|")
    for name, background in BACKGROUNDS.items():
        stream, cells = background(rng, samples), []
        for template, options in MODES.values():
            found = streamdet.detect(stream, template, rate_hz=RATE, pfa=pfa, **options)
            counts = np.array([len(found), sum(hit.phase_rad == 0 for hit in found)])
            cells.append("{:.2f} ({:.2f})".format(*counts / (pfa * samples)))
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


class Sensor(NamedTuple):
    """Packets of unit power while on, and how each program is to look for them."""

    name: str
    samples: Array
    starts: Array
    template: Array
    options: dict[str, Any]
    decoder: list[str]
    packets_a_message: int = 1


def simulated(rng: np.random.Generator, index: float | None, count: int = 40) -> Sensor:
    """10 kbaud, with a clock up to 2% off, a carrier up to 20 kHz off, and phase noise."""
    samples, starts = np.zeros(30_000 * (count + 1), complex), 30_000 * np.arange(1, count + 1)
    for start in starts:
        clock, cycles = rng.uniform(-0.02, 0.02), rng.uniform(-0.08, 0.08)
        burst = packet(rng, 25, index, clock, cycles, 0.3)
        samples[start : start + len(burst)] = burst
    # The flex decoder is asked for no more than the end of the preamble and the sync word.
    kind = "FSK" if index else "OOK"
    flex = f"n=sensor,m={kind}_PCM,s=100,l=100,r=3000,match={{24}}aa2dd4"
    name, options = "FSK" if index else "On-off", {"clock_error": "2%"}
    return Sensor(name, samples, starts, keyed(SYNC, 25, index), options, ["-R", "0", "-X", flex])


def doorbell(folder: Path) -> Sensor:
    """Its own noise is far under what is added."""
    case = json.loads((folder / "case.json").read_text())
    samples = np.array(Decoder(CU8).decode((folder / case["file"]).read_bytes()), complex)
    starts = np.array(case["truth"])
    samples /= np.sqrt(np.mean(np.abs(samples[starts[0] : starts[-1]]) ** 2))
    template, decoder = np.load(folder / "template.npy"), ["-R", "115", "-R", "116"]
    # rtl_433 gives one message for all the repeats, and that counts as all of them.
    return Sensor("Doorbell", samples, starts, template, {}, decoder, len(starts))


def converted(samples: Array, gain: float) -> bytes:
    """As an 8-bit converter gives them."""
    return bytes(encode((gain * samples).astype(np.complex64), CU8)[0])


def decoded(sensor: Sensor, samples: Array, level: float) -> int:
    """The best of rtl_433's two FSK detectors, at a low and a high gain, with a low squelch."""
    counts = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "capture_250k.cu8")
        for gain, way in product((NOISE_LEVEL, 6 * NOISE_LEVEL), ("classic", "minmax")):
            path.write_bytes(converted(samples, min(gain, SIGNAL_LEVEL / level)))
            flags = ["-F", "json", "-Y", way, "-Y", "minlevel=-30", "-r", str(path)]
            run = subprocess.run(
                ["rtl_433", *sensor.decoder, *flags], capture_output=True, check=True
            )
            counts.append(len(run.stdout.splitlines()))
    return max(counts) * sensor.packets_a_message


def detected(sensor: Sensor, samples: Array, level: float) -> int:
    """Within a symbol or so of their places, at the default of one false alarm an hour."""
    samples = Decoder(CU8).decode(converted(samples, min(NOISE_LEVEL, SIGNAL_LEVEL / level)))
    found = streamdet.detect(samples, sensor.template, rate_hz=RATE, **sensor.options)
    return sum(any(abs(hit.sample - start) <= 25 for hit in found) for start in sensor.starts)


def needed_db(sensor: Sensor, noise: Array, count: Callable[[Sensor, Array, float], int]) -> str:
    """The lowest SNR, in steps of 1 dB, from which 90% are had at that and the next two steps."""
    run = 0
    for snr_db in range(-10, 46):
        level = 10 ** (snr_db / 20)
        had = count(sensor, noise + level * sensor.samples, level)
        run = run + 1 if had >= 0.9 * len(sensor.starts) else 0
        if run == 3:
            return f"{snr_db - 2} dB"
    return "never"


def sensors(rng: np.random.Generator, captures: Path) -> Iterator[Sensor]:
    yield from (simulated(rng, None), simulated(rng, 6))
    if (captures / "doorbell-fsk").exists():
        yield doorbell(captures / "doorbell-fsk")


def beside_rtl_433(rng: np.random.Generator, captures: Path) -> None:
    """Print the SNR a sample, over the background between impulses, that each program needs."""
    print("| Sensor | Noise | rtl_433 decodes | streamdet detects |\n|---|---|---|---|")
    for sensor in sensors(rng, captures):
        size = len(sensor.samples)
        gaussian = rng.normal(0, 0.5**0.5, (size, 2)) @ [1, 1j]
        class_a = gaussian * np.sqrt(1 + 1000 * rng.poisson(0.1, size))
        for name, noise in (("Gaussian", gaussian), ("Class A", class_a)):
            cells = [needed_db(sensor, noise, count) for count in (decoded, detected)]
            print(f"| {sensor.name} | {name} |", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help="alarms, rtl_433 or both")
    parser.add_argument("--captures", type=Path, default=Path("../shared/captures"))
    arguments = parser.parse_args()
    parts = arguments.parts or ["alarms", "rtl_433"]
    if unknown := set(parts) - {"alarms", "rtl_433"}:
        parser.error(f"there is no part {unknown.pop()!r}: give alarms or rtl_433")
    if "alarms" in parts:
        alarms(np.random.default_rng(1))
    if "rtl_433" in parts:
        beside_rtl_433(np.random.default_rng(1), arguments.captures)


if __name__ == "__main__":
    main()
