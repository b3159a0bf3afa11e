"""The narrowing of a whole array in float64 NumPy: what ``select.py`` compiles."""

import math
from collections import deque

import numpy as np
from scipy.ndimage import maximum_filter1d

from streamdet.detector import tuning
from streamdet.detector.events import describe
from streamdet.detector.hits import SEARCH
from streamdet.detector.narrow.pipeline import NarrowPipeline
from streamdet.detector.narrow.plan import Narrowing
from streamdet.detector.plan.plan import HISTORY, Plan
from streamdet.detector.reference import front, scan
from streamdet.detector.rule import strong_share
from streamdet.dsp.shaping import STRETCH
from streamdet.stream import Array, Detection


def detect(pipeline: NarrowPipeline, samples: Array) -> list[Detection]:
    """What the pipeline gives for one receiver, without a search that ignores phase."""
    plan, table = pipeline.plan, []
    for number, stream in enumerate(working_streams(pipeline.narrowing, plan, samples)):
        for hit in scan.passed(plan, stream):
            hit[SEARCH] += number * len(plan.searches)
            table.append(hit)
    winners = scan.winners(table, pipeline.rules, pipeline.crosstalk)
    return list(map(pipeline.in_stream_units, describe(plan, pipeline.options.rate_hz, winners, 0)))


def working_streams(narrowing: Narrowing, plan: Plan, samples: Array) -> Array:
    """A row for each channel. ``plan`` gives g."""
    (size, hop, lead), step = narrowing.grid, narrowing.decimation
    stream = np.nan_to_num(samples.astype(complex), posinf=0, neginf=0)
    is_iq, shaped = np.iscomplexobj(samples), []
    medians: deque[complex] = deque(maxlen=HISTORY)
    levels: deque[float] = deque(maxlen=HISTORY)
    for begin in range(0, len(stream), hop):
        origin = max(min(begin - lead, (len(stream) - size) // step * step), 0)
        x, _ = front.remove_dc(np.resize(stream[origin : origin + size], size), medians)
        noise = front.steady_noise(x, levels, is_iq)
        y = without_impulses(plan, x, noise, is_iq) if noise else x
        rows = []
        for centre in narrowing.centres:
            time = np.arange(len(narrowing.taps)) - len(narrowing.taps) // 2
            taps = narrowing.taps * np.exp(math.tau * 1j * centre * time)
            mixer = np.exp(-math.tau * 1j * centre * (origin + np.arange(size)))
            rows.append(front.convolve(y, taps, len(taps) // 2) * mixer)
        shaped.append(np.array(rows)[:, begin - origin :][:, :hop:step])
    streams = np.concatenate(shaped, axis=1)[:, : len(stream) // step]
    return streams if narrowing.is_complex else streams.real


def without_impulses(plan: Plan, x: Array, noise: float, is_iq: bool) -> Array:
    """A block through g, which spares the strong narrowband signals in it.

    g would distort those, and spread them over the other channels. So they are estimated from the
    spectrum, subtracted before g, and added back after it.
    """
    levels = _local_levels(x, noise)
    y = _through_g(plan, x, noise, levels, is_iq)
    for _ in range(tuning.SPARING_ROUNDS):
        spectrum = np.fft.fft(y)
        powers = np.abs(spectrum) ** 2
        is_strong = powers > tuning.STRONG_BIN * front.noise_power(spectrum)
        is_faint = powers @ is_strong < tuning.WORTH_SPARING * (powers @ ~is_strong)
        if is_faint and np.all(levels == noise):
            break
        strong = np.fft.ifft(spectrum * is_strong)
        strong.imag *= is_iq
        before, noise = levels.max(), front.noise_power(x - strong) or noise
        levels = np.full(len(x), noise)
        y = strong + _through_g(plan, x - strong, noise, levels, is_iq)
        if noise > tuning.SPARING_PROGRESS * before or not has_impulses(x - strong, noise):
            break
    return y


def has_impulses(x: Array, noise: float) -> bool:
    """Whether it has more outliers than Gaussian noise does."""
    return bool(np.mean(np.abs(x) ** 2 > tuning.OUTLIER * noise) > 1 / tuning.IMPULSE)


def _local_levels(x: Array, noise: float) -> Array:
    """The noise power; or in and beside a stretch that outliers crowd, their geometric mean."""
    powers = (np.abs(x) ** 2).reshape(-1, STRETCH)
    is_outlier = powers > tuning.OUTLIER * noise
    typical = np.exp(np.average(np.log(powers + 1e-300), axis=1, weights=is_outlier + 1e-30))
    is_crowded = is_outlier.mean(axis=1) > strong_share(front.fewest_outliers(x / noise**0.5))
    return np.repeat(maximum_filter1d(np.where(is_crowded, typical, noise), 3), STRETCH)


def _through_g(plan: Plan, x: Array, noise: float, levels: Array, is_iq: bool) -> Array:
    """Scaled so that a weak signal keeps its amplitude, though the impulses take its samples."""
    outliers = (np.abs(x) ** 2 > tuning.OUTLIER * noise).reshape(16, -1).mean(axis=1)
    kept = plan.model.radial(is_iq).mean_slope * (1 - min(front.quantile(outliers, 0.25), 0.5))
    return levels**0.5 * front.g(plan, x, levels, is_iq) / np.where(levels > noise, 1, kept)
