"""The plan for templates that are summed in pieces: their hypotheses and their threshold."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from streamdet.compiled.jit import portable
from streamdet.detector import tuning
from streamdet.detector.options import Options
from streamdet.detector.plan import threshold
from streamdet.detector.plan.pieces import Pieces, cut
from streamdet.detector.plan.plan import Grid, Plan
from streamdet.detector.plan.search import make_search, moved
from streamdet.detector.plan.waveform import Waveform
from streamdet.detector.summed.tails import gamma_statistic
from streamdet.dsp.fft import fft_size
from streamdet.stream import Array

OVERLAP = 4  # a segment is this many pieces long, and overlaps the next by one
_SHORTEST_SEGMENT = 512
_RUNS = 16  # a response moves by up to half this share of its bins. More are spare at each edge
_HEAVY = 100  # hypotheses
_LARGEST_DOUBLED = 1 << 18  # samples

HYPOTHESIS = np.dtype(
    [
        ("search", np.int64),
        ("waveform", np.int64),
        ("omega", np.float64),  # radians per sample
        ("first", np.int64),  # the first bin that it uses, of a segment's transform
        ("points", np.int64),  # and how many
        ("turn", np.int64),  # bins of its shift that move the response instead
        ("cell", np.int64),
        ("ripple", np.float64),
    ],
    align=True,
)


@dataclass(frozen=True)
class SummedPlan(Plan):
    """Its searches are as coarse in frequency as one piece allows, and count a segment's bins."""

    pieces: Sequence[Pieces]  # of each waveform
    segment: int  # the points of the transforms that correlate a block with a piece

    @property
    def shape(self) -> float:
        """Of the gamma distribution that noise gives one piece in one channel."""
        return 1.0 if self.is_complex else 0.5

    @cached_property
    def bins(self) -> list[int]:
        """For each search, those of all its distinct pieces together."""
        kinds = [len(set(each.kinds)) for each in self.pieces]
        return [kinds[s.waveform] * (s.points or self.segment) for s in self.searches]

    @property
    def outputs_per_sample(self) -> float:
        """The screen's work, to which its time is nearly proportional."""
        outputs = sum(own * len(s.shifts) for own, s in zip(self.bins, self.searches, strict=True))
        return outputs * self.channels * self.receivers / (self.segment * (1 - 1 / OVERLAP))

    @cached_property
    def hypotheses(self) -> Array:
        """In such an order that those which use the same bins follow each other."""
        size, rows = self.segment, []
        # Each run of bins is picked out of every segment. A few responses are quicker to move.
        responses = sum(len(set(self.pieces[s.waveform].kinds)) for s in self.searches)
        moves_responses = responses * size < self.grid.size * self.channels
        for index, s in enumerate(self.searches):
            points = s.points or size
            step = max(points // _RUNS * moves_responses, 1)
            for shift in s.shifts:
                omega, turn = (
                    s.centre + math.tau * shift / size,
                    (shift + step // 2) % step - step // 2,
                )
                first = (s.band + shift - turn) % size
                rows.append((index, s.waveform, omega, first, points, turn, s.cell, s.ripple))
        return np.sort(np.array(rows, HYPOTHESIS), order=["points", "first", "search"])

    @cached_property
    def bars(self) -> Array:
        """[search, live channels]: the sum of |T|²/variance that makes a candidate."""
        bars = np.zeros((len(self.searches), self.channels + 1))
        for row, search in zip(bars, self.searches, strict=True):
            for live in range(1, self.channels + 1):
                mean = live * len(self.pieces[search.waveform])
                needed = gamma_statistic(self.threshold, self.shape * mean) / self.shape
                row[live] = mean + search.kept * max(needed - mean, 0.1)
        return bars


@portable
def colour_of(mean: float, level: float) -> float:
    """A piece's mean |T|² over that in white noise, in a block whose power after g is ``level``.

    In digital silence the power that counts is a floor, which does not have the burst's colour.
    """
    return max(mean / max(level, tuning.LEAST_POWER), min(mean / level, 1.0)) + 1e-9


def summed(plan: Plan, options: Options) -> SummedPlan:
    """The same plan with its templates in pieces."""
    pieces = [cut(waveform, options.coherent_samples or math.inf) for waveform in plan.waveforms]
    reach = (plan.searches[0].high - plan.searches[0].low) / 2
    pfa, centred, trials = threshold.false_alarm_probability(options), [], 0.0
    segment = fft_size(max(OVERLAP * max(each.length for each in pieces), _SHORTEST_SEGMENT))
    for number, each in enumerate(pieces):
        one = _typical(each)
        centred.append(
            make_search(number, one, reach, segment, plan.is_complex, None, False, plan.channels)
        )
        trials += threshold.trials(one, reach, pfa) * _apart(each, pfa)
    trials *= len(plan.offsets) * plan.receivers
    searches = [
        moved(centred[s.waveform], s.channel, s.centre, segment)._replace(
            cell=max(s.cell, centred[s.waveform].cell), ripple=s.ripple, ridge=None
        )
        for s in plan.searches
    ]
    kept: dict[str, Any] = {field.name: getattr(plan, field.name) for field in fields(plan)}
    kept["searches"], (size, hop, lead) = searches, plan.grid
    # Blocks overlap by a template. A heavy search halves that work, at the price of more delay.
    if sum(len(s.shifts) for s in searches) >= _HEAVY and size < _LARGEST_DOUBLED:
        kept["grid"] = Grid(2 * size, hop + size, lead)
    kept |= {"threshold": -math.log(min(pfa / trials, 0.5)), "log_trials": math.log(trials)}
    return SummedPlan(**kept, pieces=pieces, segment=segment)


def _typical(pieces: Pieces) -> Waveform:
    """A waveform to plan for: one piece long, with the pieces' mean spectrum and mean envelope."""
    alpha = np.fft.fftshift(np.fft.ifft(np.sqrt(pieces.spectrum))) * pieces.length
    envelope = np.sqrt(np.mean(np.abs(pieces.template) ** 2, axis=0))
    return replace(pieces.waveform, alpha=alpha, template=envelope, coupling=0.0)


def _apart(pieces: Pieces, pfa: float) -> float:
    """The share of a threshold's crossings that are separate events.

    Where a template repeats, sums that lie a piece apart have nearly all their terms in common.
    """
    if len(pieces) == 1 or pieces.kinds.any():
        return 1.0
    return (1 - (len(pieces) - 1) / gamma_statistic(-math.log(pfa), len(pieces))) ** 2
