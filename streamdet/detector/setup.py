"""Works out the plan, the bank and the tables for some waveforms and a kind of stream."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamdet.compiled.vector import LANES, to_planes, zeros
from streamdet.detector import threshold
from streamdet.detector.options import Options
from streamdet.detector.probes import Survey, plan_survey
from streamdet.detector.state import ROW, Bank, Plan, Shared
from streamdet.detector.tails import evidence_for
from streamdet.detector.waveforms import Waveform, with_derivatives
from streamdet.dsp import clips, fft, whitening
from streamdet.dsp.level import SHORTEST_BLOCK
from streamdet.dsp.shaping import fit_curve
from streamdet.kfda.model import Model
from streamdet.stream import Array, InputError

MOST_BANK_BYTES = 1 << 30
_EPOCH_SAMPLES = 65_536
_CACHED_BLOCK = 1 << 14  # up to here, less overlap is worth a longer transform
_ENOUGH_BLOCK = 1 << 19
_ON_OFF = 0.2  # of the template's energy is in its mean
_MOSTLY_DC = 0.9  # and with more than this, it would be lost if the mean were fitted apart
_POLARITIES = {"either": 0, "positive": 1, "negative": -1}
# The paper's g has no natural scale. This one keeps it well above the screen's rounding guard.
TABLE_PEAK = 100.0


class Setup(NamedTuple):
    """What every thread of a detector starts from."""

    plan: Plan
    bank: Bank
    shared: Shared
    survey: Survey
    band: Array  # the templates' power spectrum, for the whitener
    table_scale: float  # the paper's g over its table
    bank_bytes: int


class Grid(NamedTuple):
    """How the stream is cut into blocks, whatever its kind."""

    size: int
    hop: int
    epoch: int


def grid_for(waveforms: Sequence[Waveform]) -> Grid:
    """Blocks several templates long, so that little of each is overlap and most of it is noise."""
    longest = max(len(waveform.template) for waveform in waveforms)
    # A smooth template needs a long block to see enough independent outputs of the correlator.
    widest = min(128 * max(waveform.width for waveform in waveforms), _ENOUGH_BLOCK)
    size = fft.fft_size(max(SHORTEST_BLOCK, 4 * longest, min(6 * longest, _CACHED_BLOCK), widest))
    hop = (size - whitening.TAPS - longest + 1) // LANES * LANES
    return Grid(size, hop, max(2, _EPOCH_SAMPLES // hop))


def make_setup(
    model: Model,
    waveforms: Sequence[Waveform],
    omegas: Sequence[Array],
    options: Options,
    *,
    pfa: float,
    decimation: int,
    holdoff: int | None,
    complex_input: bool,
    channels: int,
) -> Setup:
    """``model`` gives g. ``pfa`` is per source sample, and ``holdoff`` in decimated ones."""
    is_complex = complex_input and not options.envelope
    live = 1 if options.envelope else channels
    polarity = 1 if options.envelope else _POLARITIES[options.polarity]
    longest = max(len(waveform.template) for waveform in waveforms)
    size, hop, epoch = grid_for(waveforms)
    whitens = channels == 1 and not (options.envelope or model.paper)
    # A template's transform also holds the whitener's tail, and the lags that give its spectrum.
    spare = whitening.TAPS if whitens else min(whitening.TAPS, longest)
    check_size = fft.fft_size(longest + max(spare, longest // 8))
    count = sum(map(len, omegas))
    bank_bytes = count * 8 * (size + 12 * check_size)
    if bank_bytes > MOST_BANK_BYTES:
        raise InputError(
            f"{count:,} frequency hypotheses of {longest:,} samples need over "
            f"{MOST_BANK_BYTES >> 30} GiB: lower --max-offset, select a channel with --bandwidth, "
            "or use --envelope"
        )
    trials = sum(threshold.trials(w.alpha, o, pfa) for w, o in zip(waveforms, omegas, strict=True))
    trials /= decimation * (2 if polarity else 1)
    bank = _make_bank(waveforms, omegas, check_size, holdoff)
    bank.rows["log_trials"] = math.log(trials)
    table, table_low, table_spacing, table_scale = _tabulate(model)
    chance = min(pfa / trials, 0.5)
    needed = evidence_for(math.log(chance), 1.0 if is_complex else 0.5)
    plan = Plan(
        size=size,
        hop=hop,
        lead=whitening.TAPS,
        check_size=check_size,
        epoch=epoch if whitens else 0,
        channels=channels,
        complex_input=complex_input,
        envelope=options.envelope,
        is_complex=is_complex,
        polarity=polarity,
        searching=options.max_offset_hz > 0,
        threshold=-math.log10(pfa),
        least_evidence=needed if live == 1 else 0.0,
        min_match=float(options.min_match),
        outlier=5.8 if is_complex else 7.0,
        table_low=table_low,
        table_spacing=table_spacing,
    )
    freedom = min(waveform.large / waveform.width for waveform in waveforms)
    screens = threshold.screen_levels(chance, is_complex, live, freedom)
    shared = Shared(
        fft.twiddles(max(size, clips.TRAINING)),
        fit_curve(model.radial(is_complex)),
        table,
        screens,
    )
    survey = plan_survey(plan, bank, [waveform.alpha for waveform in waveforms], screens[1])
    return Setup(plan, bank, shared, survey, _band(bank, waveforms), table_scale, bank_bytes)


def _make_bank(
    waveforms: Sequence[Waveform],
    omegas: Sequence[Array],
    check_size: int,
    holdoff: int | None,
) -> Bank:
    """The parts that never change. Each thread adds those that follow the whitener."""
    rows = np.zeros(sum(map(len, omegas)), ROW)
    rows["template"] = np.repeat(np.arange(len(omegas)), [len(o) for o in omegas])
    rows["omega"] = np.concatenate(omegas)
    given, tapers = zeros(len(rows), 4, 2, check_size), zeros(len(waveforms), check_size)
    carriers = zeros(len(rows), 2, check_size)
    for number, waveform in enumerate(waveforms):
        length, mine = len(waveform.template), np.flatnonzero(rows["template"] == number)
        radius = min(waveform.radius, length if holdoff is None else holdoff)
        rows["length"][mine], rows["radius"][mine] = length, radius
        rows["cell"][mine] = max(1, min(length // 2, radius))
        rows["large"][mine] = waveform.large
        rows["slack"][mine] = waveform.slack
        tapers[number, :check_size] = _taper(_lags(waveform), check_size)
        kinds, in_mean = with_derivatives(waveform), abs(waveform.alpha.mean()) ** 2
        for index in mine:
            carrier = np.exp(1j * rows["omega"][index] * np.arange(length))
            given[index] = to_planes(kinds * carrier, check_size)
            if in_mean < _MOSTLY_DC:
                # An on-off signal's mean turns with its carrier. Otherwise the mean to fear is DC.
                line = carrier if in_mean > _ON_OFF else np.ones(length)
                carriers[index] = to_planes(line / math.sqrt(length), check_size)
    none = carriers[:0]
    return Bank(rows, given, given[:0], none, carriers, none, none, tapers, tapers[:0])


def _lags(waveform: Waveform) -> float:
    """How much of its autocorrelation gives the outline of a template's spectrum."""
    length = len(waveform.alpha)
    return min(max(length / 8, 4 * (waveform.width - 1), 2), length)


def _taper(reach: float, size: int) -> Array:
    """A lag window, flat for half its reach."""
    lag = np.abs(np.fft.fftfreq(size, 1 / size))
    return (1 + np.cos(np.pi * np.clip(2 * lag / reach - 1, 0, 1))) / 2


def _band(bank: Bank, waveforms: Sequence[Waveform]) -> Array:
    """The rows' mean smoothed power spectrum, at the whitener's resolution and in its order."""
    bins = clips.BINS
    lag = np.fft.fftfreq(bins, 1 / bins).astype(int)
    lags = np.zeros(bins, complex)
    for number, waveform in enumerate(waveforms):
        size = fft.fft_size(len(waveform.alpha) + bins)
        own = np.fft.ifft(np.abs(np.fft.fft(waveform.alpha, size)) ** 2)[lag] / len(waveform.alpha)
        omegas = bank.rows["omega"][bank.rows["template"] == number]
        shifts = np.exp(1j * np.outer(omegas, lag)).mean(axis=0)
        lags += own * shifts * np.maximum(1 - np.abs(lag) / min(_lags(waveform), bins / 2), 0)
    return np.maximum(fft.response(lags, bins)[0, :bins], 0)


def _tabulate(model: Model) -> tuple[Array, float, float, float]:
    """The paper's g less its mean under noise: the table, its start, its spacing and its scale."""
    if not model.paper:
        return np.zeros(0, np.float32), 0.0, 1.0, 1.0
    width = math.sqrt(model.paper.kernel_variance)
    low, high = model.paper.centres.min() - 8 * width, model.paper.centres.max() + 8 * width
    points, spacing = np.linspace(
        low, high, min(int(400 * (high - low) / width), 1 << 18), retstep=True
    )
    values = model.paper.g(points) - model.paper.null_mean
    scale = float(np.abs(values).max()) / TABLE_PEAK
    return (values / scale).astype(np.float32), float(low), float(spacing), scale
