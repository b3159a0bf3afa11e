"""The narrowing of a whole array in float64 NumPy: what ``select.py`` compiles."""

import math
from collections import deque

import numpy as np

from streamdet.detector.events import describe
from streamdet.detector.hits import SEARCH
from streamdet.detector.narrow.pipeline import NarrowPipeline
from streamdet.detector.narrow.plan import Narrowing
from streamdet.detector.plan.plan import HISTORY, Plan
from streamdet.detector.reference import front, scan
from streamdet.detector.reference.spare import spare
from streamdet.stream import Array, Detection


def detect(pipeline: NarrowPipeline, samples: Array) -> list[Detection]:
    """What the pipeline gives for one receiver, without a search that ignores phase."""
    plan, table = pipeline.plan, []
    for number, stream in enumerate(working_streams(pipeline.narrowing, plan, samples)):
        for hit in scan.passed(plan, stream):
            hit[SEARCH] += number * len(plan.searches)
            table.append(hit)
    winners = scan.winners(plan, table, pipeline.rules, pipeline.crosstalk)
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
        y = spare(plan, x, noise, is_iq) if noise else x
        rows = []
        for centre in np.add(narrowing.centres, narrowing.shift):
            time = np.arange(len(narrowing.taps)) - len(narrowing.taps) // 2
            taps = narrowing.taps * np.exp(math.tau * 1j * centre * time)
            mixer = np.exp(-math.tau * 1j * centre * (origin + np.arange(size)))
            rows.append(front.convolve(y, taps, len(taps) // 2) * mixer)
        shaped.append(np.array(rows)[:, begin - origin :][:, :hop:step])
    streams = np.concatenate(shaped, axis=1)[:, : len(stream) // step]
    return streams if narrowing.is_complex else streams.real
