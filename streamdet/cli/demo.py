"""``streamdet demo``."""

import logging
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import msgspec
import numpy as np

from streamdet.cli.options import COUNT
from streamdet.detector.detector import detect
from streamdet.evaluation import packets
from streamdet.evaluation.tally import Tally, matched_filter, tally
from streamdet.flow.supervisor import Process, supervise
from streamdet.kfda.design import design
from streamdet.kfda.model import Model
from streamdet.kfda.noise import named_noise
from streamdet.sources.simulator import Burst, Scene, qpsk_template, simulate
from streamdet.stream import Detection, Event, InputError

log = logging.getLogger("streamdet")

IMPULSES: dict[str, Any] = {
    "noise": "class-a",
    "snr_db": -6,
    "snr_max_db": 18,
    "samples": 2_000_000,
}
JAMMER: dict[str, Any] = {"channels": 5, "jammer": "gaussian", "snr_db": -6, "samples": 400_000}
BAND_DB = 6
PACKETS = 200


def demo(*, seed: Annotated[int, COUNT] = 0) -> None:
    """Run three chains on simulated samples, each block in its own process, over ZeroMQ.

    Parameters
    ----------
    seed
        Of the simulation.
    """
    model = design(qpsk_template(), name="preamble")
    impulses, jammer = IMPULSES | {"seed": seed}, JAMMER | {"seed": seed}
    # All chains run first, so that the blocks' own messages do not break up the report.
    in_impulses = _run_chain(model, impulses, with_blue=False)
    under_a_jammer = _run_chain(model, jammer, with_blue=True)
    repair = _run_repair(seed)
    _report_impulses(model, impulses, in_impulses)
    _report_jammer(model, jammer, under_a_jammer)
    _report_repair(repair)
    print(
        "\nNext: streamdet detect CAPTURE --template FILE\n"
        "No template yet? streamdet template CAPTURE -o FILE cuts one from the capture."
    )


def _report_impulses(model: Model, scene: dict[str, Any], positions: list[int]) -> None:
    samples, bursts = simulate(**scene)
    ours = tally(positions, bursts)
    theirs = matched_filter(samples, model.template, bursts, ours.false_alarms)
    print(
        "\n1. Impulsive noise: source -> K-FDA -> sink\n"
        f"   {len(bursts)} bursts of {len(model.template)} samples; "
        "about one sample in ten is an impulse 30 dB over the background."
    )
    _print_by_level(bursts, {"K-FDA": ours, "matched filter": theirs})
    print(
        "\n   K-FDA ran at its default of one false alarm an hour. The matched filter was given\n"
        "   the lowest threshold with as many false alarms on these very samples."
    )


def _report_jammer(model: Model, scene: dict[str, Any], positions: list[int]) -> None:
    samples, bursts = simulate(**scene)
    print(
        "\n2. A jammed array: source -> BLUE -> K-FDA -> sink\n"
        f"   {len(bursts)} bursts reach {scene['channels']} antennas "
        f"{Scene.jammer_db - scene['snr_db']:g} dB under a jammer from another direction."
    )
    ours = tally(positions, bursts)
    alone = detect(samples[:, 0], model, rate_hz=Scene.rate_hz)
    tallies = {"BLUE + K-FDA": ours, "one antenna": tally([hit.sample for hit in alone], bursts)}
    _print_by_level(bursts, tallies)


def _report_repair(shares: dict[str, float]) -> None:
    print(
        "\n3. Repairing impulses for a decoder: source -> clean -> file\n"
        f"   {PACKETS} QPSK packets of {packets.SYMBOLS} symbols, 14 dB over the background; "
        "15% of the samples\n   are impulses 17 dB over it.\n\n"
        f"   {'ahead of the decoder':20}{'without an error':>20}"
    )
    for name, share in shares.items():
        print(f"   {name:20}{f'{round(share * PACKETS)} of {PACKETS}':>20}")
    print("\n   clean has no settings. Each limiter was given the best of 16, chosen afterwards.")


def _run_repair(seed: int) -> dict[str, float]:
    """The share of packets that each treatment leaves without an error."""
    rng = np.random.default_rng(seed)
    symbols, signal = packets.send(rng, PACKETS)
    received = (signal + named_noise("mixture").sample(rng, len(signal))).astype(np.complex64)
    lines = {
        "source": "play received.cf32 --to ipc://samples",
        "clean": "clean ipc://samples --to repaired.cf32",
    }
    with TemporaryDirectory(prefix="streamdet-") as name:
        received.tofile(Path(name, "received.cf32"))
        _run_blocks(lines, Path(name))
        repaired = np.fromfile(Path(name, "repaired.cf32"), np.complex64)
    return {
        "nothing": packets.survivors(received, symbols),
        **{f"a {kind}": share for kind, share in packets.best_limited(received, symbols).items()},
        "streamdet clean": packets.survivors(repaired, symbols),
    }


def _run_blocks(lines: dict[str, str], folder: Path) -> None:
    log.info("starting %s", " -> ".join(lines))
    if supervise({block: Process(line.split()) for block, line in lines.items()}, folder):
        raise InputError("the demo's chain stopped early: the lines above say why")


def _run_chain(model: Model, scene: dict[str, Any], with_blue: bool) -> list[int]:
    """The positions of the detections that reach the sink."""
    spec = "sim:" + ",".join(f"{key}={value}" for key, value in scene.items())
    lines = {"source": f"play {spec} --to ipc://samples"}
    if with_blue:
        lines["blue"] = "blue ipc://samples --model model.npz --coordinates --to ipc://beam"
    watched = "ipc://beam" if with_blue else "ipc://samples"
    lines["detector"] = f"detect {watched} --model model.npz --to ipc://records"
    lines["sink"] = "sink ipc://records --to records.jsonl"
    with TemporaryDirectory(prefix="streamdet-") as name:
        folder = Path(name)
        model.save(folder / "model.npz")
        _run_blocks(lines, folder)
        records = msgspec.json.Decoder(Event).decode_lines((folder / "records.jsonl").read_bytes())
    return [record.sample for record in records if isinstance(record, Detection)]


def _print_by_level(bursts: list[Burst], tallies: dict[str, Tally]) -> None:
    def row(label: str, cells: list[Any]) -> None:
        print(f"   {label:20}" + "".join(f"{cell:>16}" for cell in cells))

    def found(chosen: Any) -> list[str]:
        return [f"{t.found[chosen].sum()} of {len(t.found[chosen])}" for t in tallies.values()]

    levels = np.array([burst.snr_db for burst in bursts])
    print()
    row("SNR per sample", list(tallies))
    lowest = int(levels.min() // BAND_DB * BAND_DB)
    for low, high in pairwise(range(lowest, int(np.ceil(levels.max())) + BAND_DB, BAND_DB)):
        row(f"{low:+} to {high:+} dB", found((low <= levels) & (levels < high)))
    row("all" if np.ptp(levels) else f"{levels[0]:+g} dB", found(slice(None)))
    row("false alarms", [t.false_alarms for t in tallies.values()])
