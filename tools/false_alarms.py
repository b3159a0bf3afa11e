"""Measured false alarms over the asked rate, in streams that hold no burst.

    python tools/false_alarms.py [table] [tail]

``table`` crosses backgrounds with templates at 1e-6 per position. ``tail`` is white Gaussian noise
at 1e-9. Drawing noise costs many times more than searching it, so each draw is searched for
several fresh random templates: their correlations with it are all but independent.
"""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

import streamdet
from streamdet.stream import Array

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from support import signals
from support.backgrounds import BACKGROUNDS

DRAW = 4_000_000
Draw = Callable[..., Array]
# How a template is drawn, its length, whether the stream is complex, and the detector's options.
KINDS: dict[str, tuple[Draw, int, bool, dict[str, Any]]] = {
    "QPSK 32": (signals.qpsk, 32, True, {}),
    "QPSK 128": (signals.qpsk, 128, True, {}),
    "search": (signals.qpsk, 128, True, {"rate_hz": 1e6, "max_offset_hz": 5e3}),
    "4× QPSK": (signals.oversampled, 320, True, {}),
    "OFDM": (signals.ofdm, 320, True, {}),
    "on-off": (signals.manchester, 320, True, {}),
    "envelope": (signals.manchester, 320, True, {"envelope": True}),
    "real": (signals.bpsk, 128, False, {}),
}


def count_alarms(rng: np.random.Generator, stream: Array, kind: str, pfa: float, times: int) -> int:
    """The detections of this many fresh templates in one stream."""
    draw, length, _, options = KINDS[kind]
    templates = (draw(rng, length) for _ in range(times))
    return sum(len(streamdet.detect(stream, each, pfa=pfa, **options)) for each in templates)


def table(rng: np.random.Generator, pfa: float = 1e-6, draws: int = 2, times: int = 5) -> None:
    """Print each background's ratio for each kind of template."""
    expected = pfa * DRAW * draws * times
    print(f"At {pfa:g}: {expected:.0f} expected in each cell, so 1 is ±{expected**-0.5:.2f}.\n")
    print("| Background |", " | ".join(KINDS), "|\n" + "|---" * (len(KINDS) + 1) + "|")
    for name, background in BACKGROUNDS.items():
        alarms = dict.fromkeys(KINDS, 0)
        for is_complex in [True, False] * draws:
            stream = background(rng, DRAW, is_complex=is_complex)
            for kind in (kind for kind in KINDS if KINDS[kind][2] == is_complex):
                alarms[kind] += count_alarms(rng, stream, kind, pfa, times)
        ratios = " | ".join(f"{count / expected:.2f}" for count in alarms.values())
        print(f"| {name} | {ratios} |", flush=True)


def tail(rng: np.random.Generator, pfa: float = 1e-9, draws: int = 32, times: int = 40) -> None:
    """Print the ratio far out in the tail, with its exact Poisson interval."""
    length = 4 * DRAW
    alarms = sum(
        count_alarms(rng, signals.noise(rng, length), "QPSK 128", pfa, times) for _ in range(draws)
    )
    expected = pfa * length * draws * times
    low, high = np.nan_to_num(stats.gamma.ppf([0.025, 0.975], [alarms, alarms + 1])) / expected
    print(
        f"At {pfa:g}: {alarms} false alarms in {expected / pfa:.3g} positions, "
        f"{alarms / expected:.2f} times the asked rate (95% interval {low:.2f} to {high:.2f})."
    )


def main() -> None:
    parts = {"table": table, "tail": tail}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help="table, tail or, by default, both")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"there is no part {unknown.pop()!r}: give table or tail")
    for name in arguments.parts or parts:
        parts[name](np.random.default_rng(arguments.seed))


if __name__ == "__main__":
    main()
