"""The figures of docs/transmitters.md.

    python tools/transmitter_figures.py [PART]... [--captures ../shared/captures]

``alarms``   The measured false alarms over those asked, in each kind of search.
``losses``   What the searches of clock rates and without phase cost a coherent burst.
``gps``      The sensitivity and the speed, beside the textbook search in NumPy.
``rtl_433``  The SNR at which Debian's rtl_433 decodes, and streamdet detects, 90% of the packets.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
from scipy.optimize import brentq
from scipy.stats import gamma, ncx2

import streamdet
from streamdet.catalogue.signal import Signal, models_for
from streamdet.detector.plan.clock import clock_errors
from streamdet.dsp.resample import resample
from streamdet.sources.formats import Decoder, encode, parse_datatype
from streamdet.stream import Array, StreamInfo

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from support import gps
from support.backgrounds import BACKGROUNDS
from support.cheap import SYNC, keyed, packet
from support.signals import noise

RATE, CU8 = 250_000, parse_datatype("cu8")
NOISE_LEVEL, SIGNAL_LEVEL = 4 / 128, 0.7  # the gain keeps each within this share of full scale
BRANCH = "streamdet.detector.phase_free.branch"
BAND = {"max_offset_hz": 2e3}
MODES: dict[str, tuple[Array, dict[str, Any]]] = {
    "FSK": (keyed(SYNC, 8, 1), {}),
    "on-off": (keyed(SYNC, 8), {}),
    "BPSK, clock": (2 * keyed(SYNC, 8) - 1, {"clock_error": "3%"}),
    "FSK, clock and band": (keyed(SYNC, 8, 1), {"clock_error": "3%", **BAND}),
    "on-off, clock and band": (keyed(SYNC, 8), {"clock_error": "3%", **BAND}),
    "pieces": (np.repeat(gps.chips(1)[:256], 4), {"coherence": 128, **BAND}),
    "repeated pieces": (np.tile(gps.chips(1)[:127], 10), {"coherence": 127, **BAND}),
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


def needed_db(
    sensor: Sensor, background: Array, count: Callable[[Sensor, Array, float], int]
) -> str:
    """The lowest SNR, in steps of 1 dB, from which 90% are had at that and the next two steps."""
    run = 0
    for snr_db in range(-10, 46):
        level = 10 ** (snr_db / 20)
        had = count(sensor, background + level * sensor.samples, level)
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
        for name, background in (("Gaussian", gaussian), ("Class A", class_a)):
            cells = [needed_db(sensor, background, count) for count in (decoded, detected)]
            print(f"| {sensor.name} | {name} |", " | ".join(cells), "|", flush=True)


def level_for(share: float, found: Callable[[float], float], levels: Array) -> float:
    """The level at which this share of the bursts is found, between those that are tried."""
    return float(np.interp(share, np.maximum.accumulate([found(each) for each in levels]), levels))


def share_found(
    background: Array, bursts: list[Array], template: Array, within: int, **options: Any
) -> Callable[[float], float]:
    """For an energy in dB, the share of these bursts that is found, always in the same noise."""
    slot, sent = len(background) // len(bursts), np.zeros_like(background)
    starts = slot * np.arange(len(bursts)) + slot // 3
    for start, burst in zip(starts, bursts, strict=True):
        sent[start : start + len(burst)] = burst / np.linalg.norm(burst)
    model = streamdet.design(template)

    def found(energy_db: float) -> float:
        hits = streamdet.detect(
            background + sent * np.float32(10 ** (energy_db / 20)), model, **options
        )
        places = np.array([-slot, *(hit.sample for hit in hits)])
        return float(np.mean(np.abs(places - starts[:, None]).min(axis=1) <= within))

    return found


def losses(rng: np.random.Generator, count: int = 800, sps: int = 8) -> None:
    """Print the energy at which half of the coherent 48-bit sync words are found."""
    print("| Keying | Coherent alone | By default | Clock, on a searched rate | Clock, midway |")
    print("|---" * 5 + "|")
    levels, background = np.arange(13, 15.1, 0.5), noise(rng, 8000 * count)
    phases = np.exp(2j * np.pi * rng.random(count))
    for name, index in (("On-off", None), ("MSK", 0.5), ("FSK, index 1", 1)):
        template = keyed(SYNC, sps, index)
        rates = clock_errors(template, 0.03)
        searched = {"clock_error": 0.03}
        cases = [(0.0, {}, False), (0.0, {}, True), (0.0, searched, True)]
        cases.append((float(np.diff(rates)[0] / 2), searched, True))
        cells = []
        for error, options, is_phase_free in cases:
            bursts = list(phases[:, None] * resample(template, 1 / (1 + error)))
            found = share_found(background, bursts, template, sps, rate_hz=RATE, **options)
            with (
                nullcontext()
                if is_phase_free
                else patch(f"{BRANCH}.make_searches", return_value=[])
            ):
                cells.append(f"{level_for(0.5, found, levels):.2f} dB")
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


def beside_the_textbook(rng: np.random.Generator, count: int = 300, pfa: float = 1e-10) -> None:
    """Print what ten periods of a GPS code need, and the speed of a search for every satellite."""
    template, to_db_hz = gps.code(1, 10), 20.0  # the template lasts a hundredth of a second
    bursts = [template * np.repeat(rng.choice([1, -1], 10), gps.PERIOD) for _ in range(count)]
    bar, background = 2 * gamma.isf(pfa, 10), noise(rng, 50_000 * count)
    found = share_found(background, bursts, template, gps.PERIOD, pfa=pfa, coherence=gps.PERIOD)
    ideal = brentq(lambda db: ncx2.sf(bar, 20, 2 * 10 ** (db / 10)) - 0.9, 10, 30) + to_db_hz
    ours = level_for(0.9, found, np.arange(16, 19.1, 0.5)) + to_db_hz
    print(f"90% at {pfa:g}: the textbook sum needs {ideal:.1f} dB-Hz, and streamdet {ours:.1f}")

    sky = background[: int(gps.RATE)].copy()
    for prn in range(1, 10):
        place = rng.integers(gps.PERIOD), rng.uniform(-5e3, 5e3)
        sky += gps.satellite(rng, prn, 38 if prn == 1 else 48, len(sky), *place)
    models, options = models_for(
        [Signal("gps")], [], {}, StreamInfo(is_complex=True, rate_hz=gps.RATE)
    )
    detector = streamdet.Detector(models, rate_hz=gps.RATE, **options)
    detector.prepare()
    began = time.process_time()
    hits = detector.process(sky) + detector.flush()
    middle = time.process_time()
    # The textbook's time does not depend on the codes, so eight stand in for all 32.
    for at in range(0, len(sky), 20 * gps.PERIOD):
        gps.textbook(sky[at:], [*range(1, 9)] * 4, 20, np.arange(-6000, 6001, 500))
    ended = time.process_time()
    print("Found:", *(hit.template for hit in hits))
    print(
        f"One second of 32 satellites: {middle - began:.1f} s, and {ended - middle:.1f} s in NumPy"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help="the default is all of them")
    parser.add_argument("--captures", type=Path, default=Path("../shared/captures"))
    arguments = parser.parse_args()
    parts: dict[str, Callable[[np.random.Generator], None]] = {
        "alarms": alarms,
        "losses": losses,
        "gps": beside_the_textbook,
        "rtl_433": partial(beside_rtl_433, captures=arguments.captures),
    }
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"there is no part {unknown.pop()!r}: give {', '.join(parts)}")
    for name in arguments.parts or parts:
        parts[name](np.random.default_rng(1))


if __name__ == "__main__":
    main()
