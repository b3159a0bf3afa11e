"""The figures of docs/arrays.md: detection, steering and false alarms on five antennas."""

import argparse
import sys
from pathlib import Path

import numpy as np

import streamdet
from streamdet.kfda.noise import gaussian

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from support import arrays

MODEL = streamdet.design(arrays.TEMPLATE)


def table(title, cell):
    """One Markdown row for each jammer, and one column for each kind of impulse."""
    print(f"\n{title}\n\n| Jammer \\ impulses | {' | '.join(arrays.IMPULSES)} |")
    print("|---" * (len(arrays.IMPULSES) + 1) + "|")
    for jammer in ("none", *arrays.JAMMERS):
        cells = (cell(jammer=jammer, impulse=impulse) for impulse in arrays.IMPULSES)
        print(f"| {jammer} | {' | '.join(cells)} |", flush=True)


def scenes(bursts, **kinds):
    for seed, geometry in enumerate(arrays.GEOMETRIES):
        yield arrays.scene(seed, bursts=bursts, geometry=geometry, **kinds)


def found(**kinds):
    scores = [
        scene.score(streamdet.detect(scene.samples, MODEL, rate_hz=arrays.RATE_HZ))
        for scene in scenes(100, **kinds)
    ]
    hits, extra = np.sum(scores, axis=0)
    return f"{hits}" + (f" (+{extra})" if extra else "")


def steering_loss(**kinds):
    losses = [
        arrays.sinr_loss_db(
            scene, arrays.run(streamdet.Blue(template=MODEL, coordinates=True), scene.samples)
        )
        for scene in scenes(60, **kinds)
    ]
    return f"{max(losses):.2f}"


def false_alarms(jammer, impulse, count=1_000_000, pfa=1e-4):
    rng = np.random.default_rng(0)
    samples = gaussian(rng, (count, 5), True) + arrays.jamming(rng, count, jammer)
    samples += arrays.impulses(rng, count, impulse)
    return f"{len(streamdet.detect(samples, MODEL, pfa=pfa)) / (pfa * count):.2f}"


TABLES = {
    "found": ("Found of 300 bursts at −6 dB, over three geometries (+ extra hits)", found),
    "steering": ("Steered BLUE's SINR under the oracle's in dB, worst geometry", steering_loss),
    "alarms": ("False alarms over the rate asked for, at --pfa 1e-4", false_alarms),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=TABLES)
    only = parser.parse_args().only
    for name in [only] if only else TABLES:
        table(*TABLES[name])
