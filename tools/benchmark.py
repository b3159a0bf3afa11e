"""Measure streamdet beside its peers, all in one run, and print docs/performance.md's results.

    .ci/peers && python tools/benchmark.py [--only SECTION ...] [--rows PATTERN]

A row that fails says so and the rest go on. The cause is on standard error, and the exit code is 1.
"""

import argparse
import os
import platform
import re
import sys
import time
from pathlib import Path

from matrix import interfaces, jobs, processes
from matrix.bench import HAS_AVX512, open_bench

SECTIONS = {
    section.__name__: section
    for section in (
        jobs.jobs,
        jobs.recordings,
        jobs.variations,
        interfaces.features,
        interfaces.chain,
        interfaces.threads,
        processes.scaling,
        processes.startup,
    )
}


def hardware():
    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    name = names[0] if names else platform.machine()
    vectors = "with" if HAS_AVX512 else "without"
    cores, load = len(os.sched_getaffinity(0)), os.getloadavg()[0]
    return f"{name}, {vectors} AVX-512, {cores} cores, load {load:.1f}"


def parse_arguments():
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
    parser.add_argument("--repeats", type=int, default=3, help="the best of so many runs counts")
    parser.add_argument("--seconds", type=float, default=0.1, help="how long a run should last")
    parser.add_argument("--no-avx2", action="store_true", help="leave out the build for AVX2")
    parser.add_argument("--no-rivals", action="store_true", help="keep corr_est_cc alone")
    parser.add_argument(
        "--cpu-time",
        action="store_true",
        help="time one-core rows by processor time, for a busy machine",
    )
    return parser.parse_args()


def print_table(bench, title, table, pattern):
    names = [name for name in table.rows if re.search(pattern, name)]
    if names:
        print(f"\n### {title}\n\n{table.note}\n")
        print(f"| {' | '.join(table.headings)} |\n{'|---' * len(table.headings)}|")
    for name in names:
        cells = bench.attempt(name, table.measure, bench, table.rows[name])
        cells = cells or ["failed"] * (len(table.headings) - 1)
        print(f"| {' | '.join(map(str, [name, *cells]))} |", flush=True)


def main():
    arguments, began = parse_arguments(), time.monotonic()
    print(f"## Results\n\n{hardware()}.")
    with open_bench(arguments) as bench:
        if not arguments.only:
            bench.compile()
        for name in arguments.only or SECTIONS:
            print_table(bench, SECTIONS[name].__doc__, SECTIONS[name](), arguments.rows)
            print(f"({name} done after {time.monotonic() - began:.0f} s)", file=sys.stderr)
    sys.exit(bench.failures > 0)


if __name__ == "__main__":
    main()
