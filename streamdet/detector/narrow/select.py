"""The kernel that shapes a block at the stream's rate, and takes each channel from its spectrum."""

import math
from typing import Any, NamedTuple

import numpy as np

from streamdet.compiled.jit import inline, lean_kernel
from streamdet.compiled.vector import (
    LANES,
    load,
    store,
)
from streamdet.detector.plan.plan import HISTORY
from streamdet.detector.stages.condition import condition
from streamdet.detector.stages.settings import Settings
from streamdet.detector.stages.spare import spare
from streamdet.dsp import fft
from streamdet.dsp.framing import Span
from streamdet.stream import Array


class Selection(NamedTuple):
    """The channels, and room to work. A channel's transform has ``points`` bins."""

    decimation: int
    points: int
    passed: Array  # those of them that the filter does not stop
    places: Array  # [channel]: where these lie in a block's spectrum
    response: Array  # planes: the filter, on those bins
    turns: Array  # [channel] planes: they take off the offset that whole bins leave
    frequencies: Array  # [channel]: in 2⁻⁶⁴ cycles per sample, so that a phase is exact
    bins: Array
    output: Array
    noise: Array  # one power: the latest block's


@inline
def _take(
    s: Settings,
    c: Selection,
    spectrum: Array,
    k: int,
    origin: int,
    unit: float,
    first: int,
    out: Array,
) -> None:
    """Fill ``out`` with channel k of the block at ``origin``, from its ``first`` output on."""
    bins, places, turns, re, im = c.output, c.places[k], c.turns[k], spectrum[0], spectrum[1]
    passed, to_re, to_im = c.passed, c.bins[0], c.bins[1]
    for b in range(len(passed)):
        to_re[passed[b]], to_im[passed[b]] = re[places[b]], im[places[b]]
    fft.correlate(c.bins, c.response, bins, c.points, s.twiddles)
    angle = -math.tau * 2.0**-64 * (c.frequencies[k] * np.uint64(origin))
    phase = complex(math.cos(angle) * unit, math.sin(angle) * unit)
    for m in range(0, c.points, LANES):
        store(bins, m, load(bins, m) * load(turns, m) * phase)
    re, im = bins[0, first:], bins[1, first:]
    for m in range(len(out) // 2):
        out[2 * m], out[2 * m + 1] = re[m], im[m]


@lean_kernel
def select(span: Span, s: Settings, stages: Any, out: Array, at: int) -> int:
    """Fill each channel's row from ``at`` on with working samples, as pairs. Returns the end."""
    block, rotation, c, spared = stages
    every = c.decimation
    earliest, latest = -(-span.start // every) * every, span.end // every * every
    stride_bits = (1 + s.complex_input) * (span.bits or 32)
    for number in range(span.first_block, span.end_block):
        # At the stream's ends a block moves inwards, to be full of real samples.
        origin = max(min(number * s.hop - s.lead, latest - s.size), earliest)
        begin, end = max(number * s.hop, earliest), min((number + 1) * s.hop, latest)
        if begin >= end:
            continue
        owned = range(begin - origin, end - origin)
        condition(s, span, origin, owned, number % HISTORY, rotation, block)
        upcoming = span.floats[(origin + s.size - span.start) * stride_bits >> 5 :]
        unit = c.noise[0] = 0.0
        if block.noise[0] > 0:
            spare(s, block.x[0], block.noise[0], upcoming, spared)
            unit, c.noise[0] = spared.unit * block.unit, spared.noise * block.unit**2
        floats = 2 * (end - begin) // every
        for k in range(len(out)):
            _take(
                s,
                c,
                spared.spectrum,
                k,
                origin,
                unit,
                owned.start // every,
                out[k, at : at + floats],
            )
        at += floats
    return at
