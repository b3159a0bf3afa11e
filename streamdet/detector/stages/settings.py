"""The plan in the form that kernels read. No stage changes any of it."""

import math
from typing import NamedTuple

import numpy as np

from streamdet.compiled.vector import to_planes, zeros
from streamdet.detector.chirps import tables as chirps
from streamdet.detector.clocks.tables import Tables, make_tables
from streamdet.detector.plan.plan import WHITENER_TAPS, Plan
from streamdet.detector.plan.waveform import autocorrelation
from streamdet.dsp import fft
from streamdet.dsp.shaping import fit_curve
from streamdet.stream import Array

ALPHA, DISTINCT, TEMPLATE, SLOPE, CURVATURE, PHASES = range(6)
ALPHA_ENERGY, ENERGY, PEAK = range(3)

WAVEFORM = np.dtype(
    [(name, np.int64) for name in ("length", "width", "piece", "glance")]
    + [(name, np.int64) for name in ("cell", "cells", "long_part")]
    + [(name, np.float64) for name in ("peak", "crest", "centre", "duration", "coupling")]
    + [(name, np.float64) for name in ("large", "dof", "evenness", "share", "lift")]
    + [(name, np.float64) for name in ("piece_gain", "sidelobes")]
    + [(name, np.bool_) for name in ("has_mean", "lost_mean", "is_keyed", "has_lines", "has_gaps")],
    align=True,
)
SEARCH = np.dtype(
    [(name, np.int64) for name in ("waveform", "channel", "first", "count")]
    + [(name, np.int64) for name in ("band", "points", "slack", "cell", "apart")]
    + [(name, np.float64) for name in ("centre", "low", "high", "kept", "ripple")]
    + [("is_sorted", np.bool_), ("has_ridge", np.bool_), ("is_placed", np.bool_)],
    align=True,
)


class Settings(NamedTuple):
    """``Plan``, ``Waveform`` and ``Search`` explain the fields that they share with this."""

    size: int
    hop: int
    lead: int
    channels: int
    complex_input: bool
    envelope: bool
    is_complex: bool
    fill: float
    is_shared: bool  # whether there are several radio channels
    slope: float  # g's mean slope, if so
    whitens: bool
    polarity: int
    threshold: float
    min_match: float
    screens: Array
    waveforms: Array  # of WAVEFORM
    searches: Array  # of SEARCH
    runs: Array  # [search]: whether this thread runs it
    shifts: Array  # of all hypotheses: a search has ``count`` from its ``first`` on
    taps: Array  # [waveform, ALPHA ... PHASES] planes; the last has the template's phases alone
    sizes: Array  # [waveform, ALPHA_ENERGY ... PEAK]
    lags: Array  # [waveform]: alpha's autocorrelation, as far as the whitener reaches
    responses: Array  # [search] planes: alpha's spectrum, as ``correlate.py`` wants it
    clocks: Tables  # for the screen that clock rates share
    chirps: chirps.Tables
    twiddles: Array
    curves: Array  # g for real samples and for IQ
    table: Array  # the paper's g; empty for every other design
    table_low: float
    table_spacing: float
    window_size: int  # of the FFT that filters one window
    margin: int  # half the channel filter's length; 0 for none
    channel_gain: float  # the share of white noise that it passes
    channel_responses: Array  # [channel] planes: for a window, or for an envelope's block


def make_settings(plan: Plan) -> Settings:
    """Lay a plan out for the kernel."""
    size, margin = plan.grid.size, len(plan.channel) // 2
    longest = max(len(w.template) for w in plan.waveforms)
    window_size = fft.fft_size(longest + max(WHITENER_TAPS, 2 * margin))
    filtered_size = size if plan.envelope else window_size
    table, table_low, table_spacing, _ = plan.table
    searches, is_shared = _searches(plan), len(plan.offsets) > 1
    return Settings(
        *plan.grid,
        channels=plan.channels,
        complex_input=plan.complex_input,
        envelope=plan.envelope,
        is_complex=plan.is_complex,
        fill=plan.fill,
        is_shared=is_shared,
        slope=plan.model.radial(plan.complex_input).mean_slope if is_shared else 1.0,
        whitens=plan.whitens,
        polarity=plan.polarity,
        threshold=plan.threshold,
        min_match=plan.min_match,
        screens=plan.screens,
        waveforms=_waveforms(plan),
        searches=searches,
        runs=np.ones(len(searches), bool),
        shifts=np.concatenate([search.hypotheses for search in plan.searches]),
        taps=_taps(plan, longest),
        sizes=np.array([(len(w.alpha), len(w.template), w.peak) for w in plan.waveforms]),
        lags=np.array([_lags(w.alpha) for w in plan.waveforms]),
        responses=_responses(plan),
        clocks=make_tables(plan),
        chirps=chirps.make_tables(plan),
        twiddles=fft.twiddles(max(size, window_size)),
        curves=np.array([fit_curve(plan.model.radial(is_iq)) for is_iq in (False, True)]),
        table=table,
        table_low=table_low,
        table_spacing=table_spacing,
        window_size=window_size,
        margin=margin,
        channel_gain=plan.channel_gain,
        channel_responses=_channel_responses(plan, filtered_size if margin else 0),
    )


def _waveforms(plan: Plan) -> Array:
    records = np.zeros(len(plan.waveforms), WAVEFORM)
    for record, w in zip(records, plan.waveforms, strict=True):
        derived = {"length": len(w.template), "lift": plan.lift(w), "centre": -w.times[0]}
        derived["cells"] = w.piece // w.cell
        for name in WAVEFORM.names or ():
            record[name] = derived[name] if name in derived else getattr(w, name)
    return records


def _searches(plan: Plan) -> Array:
    records, first = np.zeros(len(plan.searches), SEARCH), 0
    for record, search in zip(records, plan.searches, strict=True):
        for name in set(SEARCH.names or ()) & set(search._fields):
            record[name] = getattr(search, name)
        record["first"], record["count"] = first, len(search.hypotheses)
        first += len(search.hypotheses)
        record["is_sorted"] = search.sorts_bins(plan.grid.size)
        if ridge := search.ridge:
            record["has_ridge"], record["is_placed"] = True, not ridge.is_whole
            record["kept"] *= ridge.share
            # Following the ridge leaves little to climb, unless the whole template lies on it.
            near = plan.waveforms[search.waveform].width + plan.grid.size // search.points
            record["slack"] = search.slack if ridge.is_whole else min(search.slack, near)
    return records


def _on_carrier(weights: Array, omega: float) -> Array:
    """With unit energy."""
    return weights * np.exp(1j * omega * np.arange(len(weights))) / np.linalg.norm(weights)


def _taps(plan: Plan, longest: int) -> Array:
    taps = zeros(len(plan.waveforms), PHASES + 1, 2, longest)
    for planes, w in zip(taps, plan.waveforms, strict=True):
        phases = np.exp(1j * np.angle(w.template))
        for plane, values in zip(
            planes, (w.alpha, w.distinct, w.template, *w.derivatives, phases), strict=True
        ):
            plane[:, : len(values)] = values.real, values.imag
    return taps


def _lags(alpha: Array) -> Array:
    return autocorrelation(alpha, WHITENER_TAPS)[:WHITENER_TAPS] / len(alpha)


def _responses(plan: Plan) -> Array:
    """Of unit energy. A search in a band has that band's bins in their natural order."""
    size = plan.grid.size
    counts = [search.points if search.sorts_bins(size) else size for search in plan.searches]
    responses = zeros(len(counts), 2, max(counts))
    for planes, search, count in zip(responses, plan.searches, counts, strict=True):
        if search.ridge:
            continue
        taps = _on_carrier(plan.waveforms[search.waveform].alpha, search.centre)
        if search.sorts_bins(size):
            band = np.fft.fft(taps, size).take(search.band + np.arange(search.points), mode="wrap")
            values = to_planes(band / (np.linalg.norm(band) * math.sqrt(size)))
        else:
            values = fft.response(taps, size)
        planes[:, :count] = values[:, :count]
    return responses


def _channel_responses(plan: Plan, size: int) -> Array:
    responses = zeros(len(plan.offsets), 2, size)
    for planes, offset in zip(responses if size else (), plan.offsets, strict=False):
        padded = np.pad(plan.channel_on(offset), (0, size - len(plan.channel)))
        planes[:] = fft.response(np.roll(padded, -(len(plan.channel) // 2)), size)
    return responses
