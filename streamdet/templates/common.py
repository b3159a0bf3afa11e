"""The part that a capture's packets have in common, from the start of a packet.

Packets are compared by a *trace* that needs no carrier phase: the magnitude for on-off keying,
and otherwise x[n]·conj(x[n − d]), which shows frequency shifts and phase steps alike.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streamdet.stream import Array
from streamdet.templates.band import correlation, rms_bandwidth, smoothed
from streamdet.templates.bursts import Bursts

# Lengths are in *details*: the lag at which a trace's autocorrelation falls to a half, which is
# a third to a half of a symbol.
_HEAD = 32  # packets of one kind agree for at least this long
_SLACK = 24  # how far two packets' starts may lie from where their power rises
_LONGEST = 2000  # of a comparison
_SHORTEST_ROW = 48  # a shorter period is a preamble's, and not a repeated packet's

# Mismatches are mean squares, as a share of that between unrelated traces.
_SAME_KIND = 0.3  # at most, over the head
_MARGIN = 0.06  # the rise that ends the common part
_ROW_CORRELATION = 0.75
_TRIED = 5  # bursts, from the strongest, as the one that the others are compared with
_COMPARED = 40


@dataclass(frozen=True)
class Common:
    """Indices count the samples in which the bursts were found."""

    start: int
    length: int
    packet_length: int
    others: list[int]  # where the same part starts in other packets


def common_start(bursts: Bursts) -> Common:
    """That of the strongest burst which resembles another, or else the strongest burst whole."""
    energy = np.r_[0, np.cumsum(abs(bursts.band.samples) ** 2)][bursts.spans] @ [-1, 1]
    spans = bursts.spans[np.argsort(-energy, kind="stable")[:_COMPARED]]
    tried = []
    for number in range(min(_TRIED, len(spans))):
        tried.append(_compare(bursts, spans[number], np.delete(spans, number, axis=0)))
        if tried[-1].others:
            break
    found, step = tried[-1] if tried[-1].others else tried[0], bursts.band.step
    others = [start * step for start in found.others]
    return Common(found.start * step, found.length * step, found.packet_length * step, others)


class _Tracer:
    """Makes traces, with the lag and the smoothing that suit one burst."""

    def __init__(self, bursts: Bursts, first: int, end: int) -> None:
        self._bursts, self._window = bursts, 1.0
        self._lag = max(1, round(0.2 / rms_bandwidth(bursts.band.samples[first:end])))
        self._lag = min(self._lag, max(1, (end - first) // 8))
        for _ in range(2):
            # Noise narrows the autocorrelation, so it is measured again after smoothing.
            self.detail = max(1, int(np.argmax(correlation(self(first, end)) < 0.5)))
            self._window = self.detail

    def __call__(self, first: int, end: int) -> Array:
        """The trace of these samples, with zeros outside the capture."""
        samples = self._bursts.band.samples
        index = np.arange(first - self._lag, end)
        part = samples.take(index, mode="clip") * ((index >= 0) & (index < len(samples)))
        if self._bursts.is_on_off:
            return smoothed(abs(part[self._lag :]), self._window)
        product = part[self._lag :] * part[: -self._lag].conj()
        return smoothed(product / np.sqrt(abs(product) + 1e-30), self._window)


def _compare(bursts: Bursts, span: Array, rivals: Array) -> Common:
    onset, end = map(int, span)
    tracer, start, others = _Tracer(bursts, onset, end), onset, []
    if row := _repeated_row(tracer(onset, end), tracer.detail):
        lead, period = row
        # The row may begin in silence, or in the tail of a pulse.
        loud = np.clip(bursts.pulses, onset + lead, onset + lead + period)
        loud = loud[loud[:, 1] - loud[:, 0] > tracer.detail]
        if len(loud):
            start, stop = int(loud[0, 0]), int(loud[-1, 1])
            others = list(range(start + period, end - (stop - start) + tracer.detail, period))
            end = stop
    reference = tracer(start, min(end, start + _LONGEST * tracer.detail))
    lengths = []
    for rival in rivals:
        expected = int(rival[0]) + start - onset
        if agreed := _agreement(reference, tracer, expected):
            others.append(agreed[0])
            lengths.append(agreed[1])
    # A low quantile, since repeats of one message agree to their ends.
    length = int(np.quantile(lengths, 0.25, method="lower")) if lengths else end - start
    return Common(start, min(length, end - start), end - start, others)


def _repeated_row(trace: Array, detail: int) -> tuple[int, int] | None:
    """If a burst is one packet over and over: where the first begins, and the period."""
    alike = correlation(trace)[: int(0.55 * len(trace))]
    alike[: int(np.argmax(alike < 0.5)) or len(alike)] = 0
    if not len(alike) or alike.max() < _ROW_CORRELATION:
        return None
    # Multiples of the period do as well as the period.
    first = int(np.argmax(alike > 0.93 * alike.max()))
    period = first + int(alike[first : first + 2 * detail].argmax())
    if period < _SHORTEST_ROW * detail:
        return None
    # Pulse-width coding is much like itself at every whole bit, so a row must do far better.
    if 1 - alike[period] > 0.5 * (1 - alike[: period - 2 * detail].max()):
        return None
    mismatch = abs(trace[period:] - trace[:-period]) ** 2 / (2 * trace.var())
    usual = np.median(smoothed(mismatch, period))
    return int(np.r_[0, np.cumsum(mismatch[: 2 * period] - _limit(usual))].argmax()), period


def _agreement(reference: Array, tracer: _Tracer, expected: int) -> tuple[int, int] | None:
    """Where a packet near ``expected`` starts, and for how long it agrees with the reference."""
    head, slack = min(_HEAD * tracer.detail, len(reference)), _SLACK * tracer.detail
    trace = tracer(expected - slack, expected + slack + len(reference))
    # A few samples for each detail are enough to compare, and to try as starts.
    stride = max(1, tracer.detail // 6)
    rows = sliding_window_view(trace, len(reference))[::stride, ::stride]
    reference, head = reference[::stride], max(1, head // stride)
    # Another strength or carrier multiplies a trace by a constant.
    fit = rows[:, :head].conj() @ reference[:head]
    size = np.linalg.norm(reference[:head]) / (np.linalg.norm(rows[:, :head], axis=1) + 1e-30)
    gains = size * fit / (abs(fit) + 1e-30)
    mismatch = abs(gains[:, None] * rows - reference) ** 2 / (2 * reference.var() + 1e-30)
    usual = mismatch[:, :head].mean(axis=1).min()
    merit = np.cumsum(_limit(usual) - mismatch, axis=1)
    row, last = np.unravel_index(merit.argmax(), merit.shape)
    if usual > _SAME_KIND or last + 1 < 0.8 * head:
        return None
    return expected - slack + int(row) * stride, (int(last) + 1) * stride


def _limit(usual: float) -> float:
    """The mismatch above which traces differ, where noise alone gives ``usual``."""
    return 1.5 * usual + _MARGIN
