"""Chooses the working rate and the channels, and restates the templates and options for them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from streamdet.detector import tuning
from streamdet.detector.options import Options, ShiftedOptions
from streamdet.detector.phase_free.keying import front_for
from streamdet.detector.plan.channels import MOST_CHANNELS, asked_offsets, choose_channels
from streamdet.detector.plan.plan import Grid
from streamdet.detector.plan.threshold import COMMONEST
from streamdet.detector.plan.waveform import has_baseline, refuse_cut, stream_length
from streamdet.dsp.channel import check_bandwidth
from streamdet.dsp.resample import decimate, low_pass
from streamdet.kfda.band import band_of, power_spectrum
from streamdet.kfda.model import Model
from streamdet.stream import Array

# The channel filter, in cycles per working sample, and the working samples that it takes to settle.
PASSES, TRANSITION, MARGIN = 0.4, 0.1, 24
_LEAST_DECIMATION, _MOST_DECIMATION = 4, 4096  # under the first, a second pass saves nothing
_MOST_OUTPUTS = 1 << 20
_CACHED_BLOCK, _LONGEST_CACHED = 1 << 13, 1 << 15
_OFF_CENTRE = 0.1  # of its width: a band that is less so is left where it is
_LONGEST_UNTOLD = 1_000_000  # a longer template would take gigabytes at the stream's rate


@dataclass(frozen=True)
class Narrowing:
    """Working sample m of each channel lies at the stream's index m · ``decimation``."""

    decimation: int
    centres: Sequence[float]  # of the channels, in cycles per sample of the stream
    shift: float  # the middle of the templates' band, which is moved to 0 Hz with each channel
    passes: float  # the filter's edge, in cycles per working sample
    is_complex: bool  # whether the working streams are
    dilution: float  # the noise in the band that records refer to, over that in a working stream
    models: Sequence[Model]
    options: Options  # for one working stream
    band_hz: float | None  # that the signal is known to lie in, before any offset

    @cached_property
    def grid(self) -> Grid:
        """The blocks in which the stream is shaped and filtered."""
        points = 512 if 512 * self.decimation <= _CACHED_BLOCK else 256
        return Grid(*(n * self.decimation for n in (points, points - 2 * MARGIN, MARGIN)))

    @property
    def longest_piece(self) -> int:
        """The most working samples of each channel that are handed on at once."""
        return min(_MOST_OUTPUTS // len(self.centres), _MOST_OUTPUTS // 16)

    @property
    def fill(self) -> float:
        """The share of a working stream's band that the filter passes."""
        return 2 * self.passes + TRANSITION

    @cached_property
    def taps(self) -> Array:
        """The channel filter, at 0 Hz and the stream's rate."""
        return _filter(self.passes, self.decimation)


def choose_narrowing(
    models: Sequence[Model], options: Options, pfa: float, complex_input: bool, channels: int
) -> Narrowing | None:
    """How to narrow a stream of this kind, or None if the detector is to work at its own rate."""
    rate = options.rate_hz or 1.0
    offsets = asked_offsets(options, complex_input)
    is_complex = complex_input or options.has_offset or options.bandwidth_hz is not None
    shortest = min(stream_length(model, options.rate_hz) for model in models)
    is_array = channels > 1 and not options.separate
    if is_array or not _may_narrow(models, options, shortest, complex_input):
        return None
    low, high, main, spread = _widths(models, options)
    stated = options.bandwidth_hz and options.bandwidth_hz / rate / 2
    if options.bandwidth_hz is not None:
        check_bandwidth(options.bandwidth_hz, rate)
    shift = (low + high) / 2 * (is_complex and not stated and not options.raster_hz)
    shift *= abs(shift) > _OFF_CENTRE * (high - low)
    edge = max(high - shift, shift - low) + max(high, -low) * options.most_clock_error
    edge = min(edge, stated or 0.5, (options.raster_hz or rate) / rate / 2)

    # A span with room for two signals is split into channels, unless it is searched without phase.
    reach, parts = options.max_offset_hz / rate, 1
    if 2 * reach > main and (options.has_many_offsets or not _is_keyed(models, complex_input)):
        parts = min(math.ceil(2 * reach / main / tuning.PART_WIDTH), MOST_CHANNELS // len(offsets))
    is_shared = len(offsets) * parts > 1
    most = min(
        PASSES / (edge + reach / parts),
        math.sqrt(tuning.MIDWAY_LOSS) / (math.pi * spread),
        shortest / tuning.WORKING_LENGTH[is_shared],
        COMMONEST / pfa,
        _MOST_DECIMATION,
    )
    if most < _LEAST_DECIMATION:
        return None
    decimation = 1 << int(math.log2(most))
    reach /= parts
    centres = [hz / rate + (2 * k + 1 - parts) * reach for hz in offsets for k in range(parts)]
    working = replace(
        options if has_baseline(_sampled(models[0])) else ShiftedOptions(**vars(options)),
        rate_hz=rate / decimation,
        false_alarms=None,
        pfa=pfa * decimation,
        max_offset_hz=reach * rate,
        offset_hz=0.0,
        raster_hz=None,
        separate=True,
        bandwidth_hz=None,
        holdoff=options.holdoff and options.holdoff // decimation,
    )

    # The filter leaves out the neighbours, and a real stream's mirror image. A span that is split
    # again at the working rate gets filters of its own there.
    band = stated or (edge if len(centres) > 1 or is_complex > complex_input else 0.5)
    passes = min((band + reach) * decimation, PASSES)
    narrowed = decimated(models, options.rate_hz, decimation, passes, shift)
    if len(choose_channels(narrowed, working).centres_hz) > 1:
        given = options.bandwidth_hz and min(options.bandwidth_hz, rate / decimation)
        working, passes, dilution = replace(working, bandwidth_hz=given), PASSES, 1.0
    else:
        dilution = max(min(band + reach, 0.5) * decimation / (passes + TRANSITION / 2), 1.0)
    band_hz = 2 * edge * rate if stated or (options.has_offset and not reach) else None
    return Narrowing(
        decimation, centres, shift, passes, is_complex, dilution, narrowed, working, band_hz
    )


def _may_narrow(
    models: Sequence[Model], options: Options, shortest: int, complex_input: bool
) -> bool:
    """Whether a working rate could serve these templates, if they are oversampled."""
    if options.envelope or any(model.paper for model in models):
        return False
    # One hypothesis is as fast at the stream's rate while its block is cached, and more exact.
    is_searched = options.max_offset_hz or options.has_many_offsets or options.most_clock_error
    least = _LEAST_DECIMATION * tuning.WORKING_LENGTH[1] if is_searched else _LONGEST_CACHED
    if shortest < least or len({has_baseline(_sampled(model)) for model in models}) > 1:
        return False
    # The search without phase spans the whole stream, unless it is told where the signal lies.
    is_told = options.bandwidth_hz or options.max_offset_hz or options.has_offset
    return bool(is_told or shortest > _LONGEST_UNTOLD or not _is_keyed(models, complex_input))


def decimated(
    models: Sequence[Model],
    rate_hz: float | None,
    decimation: int,
    passes: float = PASSES,
    shift: float = 0.0,
) -> list[Model]:
    """The models through the channel filter. One made for another rate comes near this one."""
    out, rate = [], rate_hz or 1.0
    for model in models:
        own_rate = model.rate_hz if model.rate_hz and rate_hz else rate
        exact = decimation * own_rate / rate
        whole, template = max(int(exact + 1e-9), 1), model.template
        taps = _filter(passes, exact) if passes / exact < PASSES else np.ones(1)
        if shift:
            # Filtering around the band and then moving it spares a copy at the stream's rate.
            omega = math.tau * shift * decimation / exact
            taps = taps * np.exp(-1j * omega * (np.arange(len(taps)) - len(taps) // 2))
        template = decimate(template, taps, whole)
        if shift:
            template = template * np.exp(-1j * omega * whole * np.arange(len(template)))
        refuse_cut(model, template)
        out.append(replace(model, template=template, alpha=template, rate_hz=own_rate / whole))
    return out


def _filter(passes: float, decimation: float) -> Array:
    return low_pass(passes / decimation, (passes + TRANSITION) / decimation)


def _widths(models: Sequence[Model], options: Options) -> tuple[float, ...]:
    """Over all templates, in cycles per sample: the band's edges, main width and deviation."""
    rows = []
    for model in models:
        powers = power_spectrum(model.template)
        (low, high), main = band_of(powers, tuning.WHOLE_BAND), band_of(powers, tuning.MAIN_BAND)
        frequencies = np.arange(len(powers)) / len(powers) - 0.5
        powers *= (low <= frequencies) & (frequencies <= high)
        deviation = math.sqrt(np.cov(frequencies, aweights=powers, ddof=0)) + 1 / len(powers)
        ratio = len(model.template) / stream_length(model, options.rate_hz)
        rows.append(np.array([-low, high, main[1] - main[0], deviation]) * ratio)
    return tuple((np.max(rows, axis=0) * [-1, 1, 1, 1]).tolist())


def _is_keyed(models: Sequence[Model], complex_input: bool) -> bool:
    return complex_input and any(front_for(_sampled(model), Options()) for model in models)


def _sampled(model: Model) -> Array:
    """Enough of a template's samples to tell its kind."""
    return model.template[:: len(model.template) // _LONGEST_UNTOLD + 1]
