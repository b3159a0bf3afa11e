"""Measure streamdet beside its peers, all in one run, and print Markdown tables.

    .ci/peers && python tools/benchmark.py [--only SECTION ...]

Each table varies one thing around a base case: a 128-sample template, a cf32 file of Gaussian
noise with bursts, default settings, one core. Only ratios within one run mean anything.
"""

import argparse
import os
import platform
import re
import sys
import time
from pathlib import Path

from matrix import files, interfaces, processes
from matrix.bench import open_bench

SECTIONS = {
    section.__name__: section
    for section in (
        files.lengths,
        files.noises,
        files.formats,
        files.recordings,
        files.options,
        files.search,
        interfaces.libraries,
        interfaces.chunks,
        interfaces.block,
        interfaces.chain,
        interfaces.threads,
        interfaces.avx2,
        processes.startup,
        processes.memory,
    )
}


def hardware():
    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    name = names[0] if names else platform.machine()
    return f"{name}, {len(os.sched_getaffinity(0))} cores, load {os.getloadavg()[0]:.1f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--only",
        nargs="+",
        action="extend",
        choices=SECTIONS,
        metavar="SECTION",
        help=", ".join(SECTIONS),
    )
    parser.add_argument("--rows", default="", help="only the rows whose name matches this pattern")
    parser.add_argument("--repeats", type=int, default=3, help="the best of so many counts")
    parser.add_argument(
        "--cpu-time",
        action="store_true",
        help="time one-core rows by processor time, for a busy machine",
    )
    arguments = parser.parse_args()
    began = time.monotonic()
    print(f"{hardware()}. Rates are in millions of samples a second, start-up subtracted.")
    with open_bench(arguments.repeats, arguments.rows, arguments.cpu_time) as bench:
        for name in arguments.only or SECTIONS:
            print(f"\n### {SECTIONS[name].__doc__}\n")
            for number, row in enumerate(SECTIONS[name](bench)):
                if number == 0:
                    print(f"| {' | '.join(row)} |\n{'|---' * len(row)}|")
                print(f"| {' | '.join(map(str, row.values()))} |", flush=True)
    print(f"\nThe run took {time.monotonic() - began:.0f} s.", file=sys.stderr)


if __name__ == "__main__":
    main()
