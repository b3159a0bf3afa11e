"""BLUE's speed and memory on one core, each beside its peer in the same run.

Run it as: OPENBLAS_NUM_THREADS=1 taskset -c 0 python tools/benchmark_blue.py
"""

import argparse
import time
import tracemalloc
import warnings

import numpy as np
from sklearn.decomposition import FastICA

import streamdet
from streamdet.evaluation.subspace_data import SIGNALS, beside_noise
from streamdet.kfda.noise import gaussian
from streamdet.sources.simulator import qpsk_template, simulate

CHUNK = 32_768
MODEL = streamdet.design(qpsk_template())


def best_seconds(work, repeats):
    times = []
    for _ in range(repeats):
        began = time.process_time()
        work()
        times.append(time.process_time() - began)
    return min(times)


def rate(process, samples, repeats):
    """Millions of vectors a second, fed in chunks."""

    def feed():
        for start in range(0, len(samples), CHUNK):
            process(samples[start : start + CHUNK])

    return len(samples) / best_seconds(feed, repeats) / 1e6


def projection(repeats):
    print("\n| Rank-1 projection, M vectors/s | streamdet | NumPy | Copy | / NumPy | / copy |")
    print("|---" * 6 + "|")
    rng = np.random.default_rng(0)
    for channels, is_complex in (
        (2, True),
        (5, True),
        (8, True),
        (16, True),
        (64, True),
        (10, False),
    ):
        samples = gaussian(rng, (2**23 // channels, channels), is_complex)
        basis = gaussian(rng, (channels, 1), is_complex)
        block = streamdet.Blue(basis=basis, noise_covariance=np.eye(channels))
        block.prepare(is_complex, channels)
        transposed = np.ascontiguousarray(block.projection.matrix.T, samples.dtype)
        ways = (block.process, lambda x, matrix=transposed: x @ matrix, np.copy)
        ours, numpy, copy = (rate(way, samples, repeats) for way in ways)
        print(
            f"| {channels} {'complex' if is_complex else 'real'} | {ours:.0f} | {numpy:.0f} "
            f"| {copy:.0f} | {ours / numpy:.2f} | {ours / copy:.2f} |"
        )


def routes():
    steering = np.exp(1j * np.pi * np.sin(np.radians(10)) * np.arange(5))
    return {
        "--basis": {"basis": steering},
        "--rank 1": {"rank": 1},
        "--rank auto": {"rank": "auto"},
        "--template": {"template": MODEL},
    }


def streaming(samples, repeats):
    print("\n| Five antennas and a jammer, refits included | M vectors/s |\n|---|---|")
    for name, options in routes().items():
        print(f"| {name} | {rate(streamdet.Blue(**options).process, samples, repeats):.0f} |")


def detection(samples, repeats):
    single = simulate(samples=len(samples))[0]
    one, five = (rate(streamdet.Detector(MODEL).process, x, repeats) for x in (single, samples))
    print(f"\nDetection: {one:.0f} MS/s on one channel, {five:.0f} on five ({one / five:.1f}×)")


def blind_fit(repeats):
    print("\n| Blind fit of 1,000 × 10, ms | streamdet | FastICA, ten starts |\n|---|---|---|")
    for kind in SIGNALS:
        vectors = beside_noise(kind, 1000, np.random.default_rng(0))

        def ours(vectors=vectors):
            block = streamdet.Blue(rank=2)
            block.process(vectors)
            block.flush()

        def theirs(vectors=vectors):
            # Asked for two components, FastICA would keep two by PCA, which finds no subspace.
            for seed in range(10):
                FastICA(random_state=seed, max_iter=100).fit(vectors)

        with warnings.catch_warnings(action="ignore"):
            times = [1e3 * best_seconds(work, repeats) for work in (ours, theirs)]
        print(f"| {kind} | {times[0]:.1f} | {times[1]:.1f} |")


def memory(samples):
    print(f"\n| Peak MB allocated | {len(samples):,} vectors | Ten times as many |\n|---|---|---|")
    for name, options in routes().items():
        peaks = []
        for repeats in (1, 10):
            tracemalloc.start()
            rate(streamdet.Blue(**options).process, samples, repeats)
            peaks.append(tracemalloc.get_traced_memory()[1] / 1e6)
            tracemalloc.stop()
        print(f"| {name} | {peaks[0]:.0f} | {peaks[1]:.0f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5, help="the best of so many runs counts")
    count = parser.parse_args().repeats
    array = simulate(samples=2**21, channels=5, jammer="gaussian", snr_db=3, payload=2000)[0]
    projection(count)
    streaming(array, count)
    detection(array, count)
    blind_fit(count)
    memory(array)
