"""Everything that is fixed for a stream. The reference and the kernel both start from it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from streamdet.detector import tuning
from streamdet.detector.options import Options
from streamdet.detector.plan import threshold
from streamdet.detector.plan.channels import Channels, choose_channels
from streamdet.detector.plan.clock import MOST_CLOCKS, clock_errors
from streamdet.detector.plan.search import Search, make_search, moved
from streamdet.detector.plan.waveform import (
    Waveform,
    autocorrelation,
    in_filtered_noise,
    make_waveform,
)
from streamdet.detector.tails import statistic_for
from streamdet.dsp.fft import fft_size
from streamdet.kfda.model import Model, by_name
from streamdet.stream import Array, InputError

HISTORY = 16  # blocks in the background; also the whitener's lifetime and a transmission's reach
WHITENER_TAPS = 64
COARSE_BANDS, FINE_BANDS = 64, 256  # of the spectra that start the whitener, and that fit it
_MOST_OUTLINES = 32
_SHORTEST_BLOCK = 2048
_CACHED_BLOCK = 1 << 14  # up to here, less overlap is worth a longer transform
_LARGE_BLOCK = 1 << 18
_POLARITIES = {"either": 0, "positive": 1, "negative": -1}


class Grid(NamedTuple):
    """Block b owns the positions from b · hop on, and reads from ``lead`` samples before them."""

    size: int
    hop: int
    lead: int


@dataclass(frozen=True)
class Plan:
    """The settings, the templates and the thresholds."""

    grid: Grid
    model: Model  # gives g
    waveforms: Sequence[Waveform]
    searches: Sequence[Search]
    offsets: Sequence[float]  # the centre of each radio channel, in radians per sample
    channel: Array  # the channel filter's taps, at 0 Hz; one tap for none
    channels: int  # of an array
    receivers: int  # channels that are scanned separately
    complex_input: bool
    envelope: bool
    is_complex: bool  # whether a burst has a phase, and not just a sign
    whitens: bool
    polarity: int  # +1, −1, or 0 for either
    threshold: float  # the evidence that a detection needs
    log_trials: float  # ln of the independent tests per position, over all hypotheses
    min_match: float
    fill: float  # the share of the band that holds noise: under 1 in a working stream

    @property
    def is_working(self) -> bool:
        """Whether the stream is a narrowed one, whose samples may miss the top of a peak."""
        return self.fill < 1

    @cached_property
    def repairs(self) -> bool:
        """Whether impulses are repaired ahead of the whitener. A working stream's have met g."""
        fewest, share = tuning.REPAIRABLE
        spared = all(w.large >= max(fewest, share * len(w.template)) for w in self.waveforms)
        return self.whitens and spared and not self.is_working

    @cached_property
    def screens(self) -> Array:
        """For each count of live channels, the summed |T|²/variance that makes a candidate."""
        shape, live = 1.0 if self.is_complex else 0.5, np.arange(self.channels + 1)
        needed = [statistic_for(self.threshold, shape * max(n, 1)) / shape for n in live.tolist()]
        way = tuning.SCREEN - tuning.SHORT_SCREEN / math.sqrt(
            max(min(w.large for w in self.waveforms), 4)
        )
        return live + way * np.maximum(needed - live, 0.1)

    @cached_property
    def slack(self) -> int:
        """The most by which a hit lies before the positions that its block owns."""
        size = self.grid.size
        return max(2 * search.slack + size // (search.points or size) for search in self.searches)

    def lift(self, waveform: Waveform) -> float:
        """How far over g's mean power outliers are raised where they may be a strong burst."""
        needed = tuning.LIFT * self.threshold * (1 if self.is_complex else 2)
        return max(1.0, needed / waveform.large) / waveform.depth

    @cached_property
    def channel_gain(self) -> float:
        """The share of white noise that the channel filter passes."""
        return float(np.sum(self.channel**2))

    def channel_on(self, offset: float) -> Array:
        """The channel filter, moved to a frequency."""
        return self.channel * np.exp(
            1j * offset * (np.arange(len(self.channel)) - len(self.channel) // 2)
        )

    @cached_property
    def payload_spectra(self) -> dict[int, Array]:
        """What the whitener must leave alone, at each of its two resolutions."""
        return {bands: self._payload_spectra(bands) for bands in (COARSE_BANDS, FINE_BANDS)}

    def _payload_spectra(self, bands: int) -> Array:
        """For each band that a search covers: the template's power spectrum there, and its outline.

        The outline is the most that a payload's spectrum exceeds its own median by.
        """
        rows, lag = {}, np.fft.fftfreq(bands, 1 / bands).astype(int)
        for number, searches in groupby(self.searches, attrgetter("waveform")):
            waveform = self.waveforms[number]
            values = self.channel_on(self.offsets[0]) if self.envelope else waveform.template
            lags = autocorrelation(values, bands)[lag]
            reach = min(bands / 2, max(len(waveform.template) / 8, 4 * waveform.width))
            lags *= np.maximum(1 - np.abs(lag) / reach, 0)
            if bands == COARSE_BANDS:  # these bands begin at their frequency, not around it
                lags *= np.exp(-1j * np.pi * lag / bands)
            edges = np.round([(s.low, s.high) for s in searches] * np.array(bands / math.tau))
            covered = sorted(
                {band for low, high in edges.astype(int) for band in range(low, high + 1)}
            )
            for band in covered[:: max((len(covered) - 1) // _MOST_OUTLINES, 1)]:
                spectrum = np.roll(np.maximum(np.fft.fft(lags).real, 0), band)
                if not self.complex_input:
                    spectrum += np.roll(spectrum[::-1], bands == FINE_BANDS)
                spectrum /= spectrum.sum()
                typical = math.exp(spectrum @ np.log(spectrum + 1e-30))
                widened = np.max([np.roll(spectrum, k) for k in (-1, 0, 1)], axis=0)
                rows[number, band] = spectrum, np.maximum(widened / typical, 1) ** 2
        return np.array(list(rows.values()))

    @cached_property
    def table(self) -> tuple[Array, float, float, float]:
        """The paper's g less its mean under noise: a table, its start, spacing and scale."""
        paper = self.model.paper
        if not paper:
            return np.zeros(0, np.float32), 0.0, 1.0, 1.0
        width = math.sqrt(paper.kernel_variance)
        low, high = paper.centres.min() - 8 * width, paper.centres.max() + 8 * width
        count = min(int(400 * (high - low) / width), 1 << 18)
        points, spacing = np.linspace(low, high, count, retstep=True)
        values = paper.g(points) - paper.null_mean
        scale = float(np.abs(values).max())
        return (values / scale).astype(np.float32), float(low), float(spacing), scale


def make_waveforms(models: Sequence[Model], options: Options) -> list[Waveform]:
    """Each model's template, as the detector meets it under these options, at each clock rate."""
    # A band that is chosen to fit the templates leaves them as they are.
    channel = np.ones(1) if options.bandwidth_hz is None else choose_channels(models, options).taps
    waveforms = []
    for name, model in by_name(models).items():
        w = replace(make_waveform(model, options, channel), name=name)
        errors = clock_errors(w.template, options.most_clock_error)
        if len(errors) > MOST_CLOCKS:
            raise InputError(
                f"the template {w.name!r} would be sought at {len(errors):,} clock rates, and "
                f"{MOST_CLOCKS} is the most: lower --clock-error, or use a shorter template"
            )
        waveforms += [
            replace(make_waveform(model, options, channel, error), name=w.name) if error else w
            for error in errors.tolist()
        ]
    return waveforms


def _has_phase(options: Options, complex_input: bool) -> bool:
    """Real samples have one too, in a band that is selected."""
    return complex_input or options.bandwidth_hz is not None or options.has_offset


def refuse_misfits(
    models: Sequence[Model], options: Options, complex_input: bool, channels: int
) -> None:
    """Raise InputError if the templates or the options do not suit this kind of stream."""
    has_phase, channels = _has_phase(options, complex_input), 1 if options.separate else channels
    if any(model.paper for model in models) and (
        has_phase or options.envelope or channels > 1 or len(models) > 1
    ):
        raise InputError(
            "the paper's preset is for one template in one channel of real samples: "
            "design the model without it"
        )
    if options.polarity != "either" and ((has_phase and not options.envelope) or channels > 1):
        raise InputError("--polarity is for one channel of real samples: leave it out")
    if has_phase or options.envelope:
        return
    if options.max_offset_hz:
        raise InputError(
            "real samples have no carrier to shift: say where the signal lies with --offset, "
            "or leave out --max-offset"
        )
    for model in models:
        if np.iscomplexobj(model.template):
            raise InputError(
                f"the template {model.name!r} is complex but the stream is real: give a "
                "real template, or the signal's frequency with --offset"
            )


def make_grid(waveforms: Sequence[Waveform], channel: Array) -> Grid:
    """Blocks several templates long, so that little of each is overlap."""
    longest = max(len(waveform.template) for waveform in waveforms)
    # A margin on either side lets the filters settle, and shows what borders on a window.
    side = max(min(len(w.template) // 8, tuning.SHORTEST_SIDE * w.piece) for w in waveforms)
    margin = max(tuning.SHORTEST_SIDE, len(channel) // 2, side)
    # Only a long look before a window shows whether the template's lines were there already.
    lined = [len(w.template) // 2 for w in waveforms if w.has_lines]
    lead = max([margin, WHITENER_TAPS, *lined]) // 16 * 16
    read = lead + longest + margin
    size = block_size(read)
    return Grid(size, (size - read + 1) // 16 * 16, lead)


def block_size(read: int) -> int:
    """For a window and its margins of this many samples. The largest blocks spare memory."""
    roomy = max(min(3 * read, _LARGE_BLOCK), min(4.5 * read, _CACHED_BLOCK))
    return fft_size(max(_SHORTEST_BLOCK, 2 * read, roomy))


def make_plan(
    model: Model,
    waveforms: Sequence[Waveform],
    options: Options,
    complex_input: bool,
    channels: int,
    band: Channels | None = None,
    fill: float = 1.0,
) -> Plan:
    """The plan for a stream of this kind. ``band`` is needed only with several models."""
    radians = math.tau / (options.rate_hz or 1)
    centres_hz, reach_hz, channel = band or choose_channels([model], options, complex_input)
    channels, receivers = (1, channels) if options.separate else (channels, 1)
    is_working = fill < 1
    if not options.envelope and (passed := min(fill, float(channel @ channel))) < 1:
        # A window has no more degrees of freedom than its filtered noise.
        waveforms = [replace(w, dof=min(w.dof, passed * len(w.template))) for w in waveforms]
        waveforms = [in_filtered_noise(w, passed / 2) if is_working else w for w in waveforms]
    grid = make_grid(waveforms, channel)
    coherent = radians * (not options.envelope)
    reach = reach_hz * coherent
    polarity = 1 if options.envelope else _POLARITIES[options.polarity]
    is_complex = _has_phase(options, complex_input) and not options.envelope
    centred = [
        make_search(
            number, waveform, reach, grid.size, is_complex, options.holdoff, is_working, channels
        )
        for number, waveform in enumerate(waveforms)
    ]
    searches = [
        moved(search, number, hz * coherent, grid.size)
        for search in centred
        for number, hz in enumerate(centres_hz)
    ]
    pfa = threshold.false_alarm_probability(options)
    tests, trials = len(centres_hz) * receivers / (2 if polarity else 1), 1.0
    # The higher the threshold, the more peaks count as independent. Two rounds settle that.
    for _ in range(1 + is_working):
        chance = min(pfa / trials, 0.5)
        trials = tests * sum(threshold.trials(w, reach, chance, is_working) for w in waveforms)
    return Plan(
        grid=grid,
        model=model,
        waveforms=waveforms,
        searches=searches,
        offsets=[hz * radians for hz in centres_hz],
        channel=channel,
        channels=channels,
        receivers=receivers,
        complex_input=complex_input,
        envelope=options.envelope,
        is_complex=is_complex,
        whitens=not model.paper and (not options.envelope or (channels == 1 and len(channel) > 1)),
        polarity=polarity,
        threshold=-math.log(min(pfa / trials, 0.5)),
        log_trials=math.log(trials),
        min_match=float(options.min_match),
        fill=fill,
    )
