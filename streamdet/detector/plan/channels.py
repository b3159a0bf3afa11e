"""The radio channels that a search covers, and the band that the decision sees of each."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamdet.detector import tuning
from streamdet.detector.options import Options
from streamdet.dsp.channel import NARROWEST, check_bandwidth, check_offset
from streamdet.dsp.resample import low_pass
from streamdet.kfda.band import occupied_band
from streamdet.kfda.model import Model
from streamdet.stream import Array, InputError

MOST_CHANNELS = 1024
_MOST_PARTS = 64  # into which spans are split, over all templates and offsets


class Channels(NamedTuple):
    """Each is searched ``reach_hz`` either side of its centre, and has a background of its own."""

    centres_hz: Sequence[float]
    reach_hz: float
    taps: Array  # symmetric and low-pass; one tap keeps all


def asked_offsets(options: Options, complex_input: bool = True) -> list[float]:
    """The frequencies that ``--offset`` and ``--raster`` name, in order."""
    rate_hz, raster_hz, offsets = options.rate_hz or 1.0, options.raster_hz, options.offsets_hz
    for offset in offsets:
        check_offset(offset, rate_hz)
    count = int(rate_hz / raster_hz) if raster_hz else len(offsets)
    if count > MOST_CHANNELS:
        remedy = f"--raster {math.ceil(rate_hz / MOST_CHANNELS)} or more" if raster_hz else "fewer"
        raise InputError(f"{count:,} channels are over the limit of {MOST_CHANNELS}: give {remedy}")
    if not raster_hz:
        return offsets
    # A real stream's negative frequencies only mirror the others.
    low, high = -rate_hz / 2 * complex_input + raster_hz / 2, (rate_hz - raster_hz) / 2
    first = math.ceil((low - offsets[0]) / raster_hz - 1e-9)
    last = math.floor((high - offsets[0]) / raster_hz + 1e-9)
    if last < first:
        raise InputError(f"no channel of {raster_hz:g} Hz fits in the stream: narrow --raster")
    return [offsets[0] + k * raster_hz for k in range(first, last + 1)]


def choose_channels(
    models: Sequence[Model], options: Options, complex_input: bool = True
) -> Channels:
    """A span that has room for several signals side by side is split into channels.

    Each is a quarter of a signal wide, so that a strong burst's sidelobes hide little beside it.
    """
    offsets, reach_hz = asked_offsets(options, complex_input), options.max_offset_hz
    bandwidth_hz, rate_hz = options.bandwidth_hz, options.rate_hz or 1.0
    if bandwidth_hz is not None:
        check_bandwidth(bandwidth_hz, rate_hz)
    parts = 1
    if reach_hz and not options.envelope:
        width_hz = max(high - low for low, high in _bands(models, rate_hz, tuning.MAIN_BAND))
        most = _MOST_PARTS // (len(asked_offsets(options)) * len(models))
        room = 2 * reach_hz / width_hz
        parts = max(min(1 + 2 * int(2 * room), most), 1) if room > 1 else 1
    reach_hz /= parts
    centres = [hz + (2 * k + 1 - parts) * reach_hz for hz in offsets for k in range(parts)]
    # Neighbours, and a real stream's mirror image, are no part of a burst's window.
    is_shared = options.has_many_offsets or parts > 1 or (options.has_offset and not complex_input)
    if bandwidth_hz is None and is_shared:
        edge_hz = np.abs(_bands(models, rate_hz, tuning.WHOLE_BAND)).max()
        bandwidth_hz = max(min(2 * edge_hz, options.raster_hz or rate_hz), NARROWEST * rate_hz)
    width = 1.0 if bandwidth_hz is None else (bandwidth_hz + 2 * reach_hz) / rate_hz
    taps = low_pass(width / 2, 0.7 * width) if 0.7 * width < 0.5 else np.ones(1)
    return Channels(centres, reach_hz, taps)


def _bands(models: Sequence[Model], rate_hz: float, share: float) -> list[Array]:
    """Each template's edges in hertz."""
    return [np.multiply(occupied_band(m.template, share), m.rate_hz or rate_hz) for m in models]
