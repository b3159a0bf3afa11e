"""From samples to detections, for streams that are scanned at their own rate."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streamdet.detector.clocks.fit import ClockFit
from streamdet.detector.compete import Competition, rivalries
from streamdet.detector.crosstalk import Crosstalk
from streamdet.detector.events import describe
from streamdet.detector.hits import GAINS
from streamdet.detector.narrow.plan import Narrowing
from streamdet.detector.options import Options
from streamdet.detector.phase_free.branch import PhaseFreeBranch
from streamdet.detector.plan import threshold
from streamdet.detector.plan.channels import choose_channels
from streamdet.detector.plan.cost import refuse_excess, refuse_long
from streamdet.detector.plan.parts import in_parts
from streamdet.detector.plan.plan import HISTORY, Plan, make_plan, make_waveforms
from streamdet.detector.receivers import Receivers
from streamdet.detector.scanner import WARM_UP, Scanner
from streamdet.kfda.model import Model
from streamdet.stream import Array, Detection, InputError


class Pipeline:
    """It plans when it is made, and takes samples after ``prepare``. ``Detector`` has its terms."""

    decimation = 1  # samples of the user's stream for each that is scanned
    scanner_type = Scanner

    def __init__(
        self,
        models: Sequence[Model],
        options: Options,
        is_complex: bool,
        channels: int,
        narrowing: Narrowing | None = None,
    ) -> None:
        """``narrowing`` is given if the streams are its working streams."""
        self.options, pfa = options, threshold.false_alarm_probability(options)
        refuse_long(models, options, self.decimation)
        band = choose_channels(models, options, is_complex)
        waveforms = make_waveforms(models, options)
        fill = narrowing.fill if narrowing else 1.0
        plan = make_plan(models[0], waveforms, options, is_complex, channels, band, fill)
        self.plan = self._finished(plan)
        self.rules = self._make_rules()
        self.crosstalk = self._make_crosstalk()
        suits = is_complex and channels == 1
        told = replace(options, bandwidth_hz=narrowing.band_hz) if narrowing else options
        self._branch = PhaseFreeBranch(models, self.plan, told, pfa) if suits else None
        self.clock_fit = ClockFit(self.plan, self.rules)
        self._settled, self._slack = -math.inf, self.plan.slack

    @property
    def radius(self) -> int:
        """The least distance within which competition leaves one detection of a template."""
        return int(self.rules["radius"].min())

    @property
    def delay(self) -> int:
        """The most by which ``settled`` trails the input after ``drain``."""
        coherent = self.plan.grid.size + self._slack + self.clock_fit.delay
        coherent += int(self.rules["ahead"].max()) + 1
        return self._branch.delay(coherent) if self._branch else coherent

    @property
    def memory(self) -> int:
        """How far back a detection depends on the stream, without the delay."""
        # The whitener's lifetime begins on a grid, and a hit's rivals lie as far back again.
        coherent = (WARM_UP + 2 * HISTORY) * self.plan.grid.hop
        return self._branch.memory(coherent) if self._branch else coherent

    @property
    def settled(self) -> float:
        """The index before which every detection is out."""
        return self._settled

    @property
    def end(self) -> int:
        """The index after the last sample."""
        return self._receivers.framer.end

    @property
    def nonfinite(self) -> int:
        """How many samples were NaN or infinite."""
        return sum(scanner.nonfinite for scanner in self._receivers.scanners)

    @property
    def noise(self) -> float:
        """The receivers' mean noise power in the latest block."""
        return float(np.mean([scanner.noise for scanner in self._receivers.scanners]))

    def take_best_score(self) -> float:
        """The highest since the last call, over the threshold or not."""
        evidence = max(scanner.take_best_evidence() for scanner in self._receivers.scanners)
        coherent = (evidence - self.plan.log_trials) / math.log(10)
        return max(coherent, self._branch.take_best_score() if self._branch else 0.0)

    def prepare(self, batch: int) -> None:
        """Compile. Small chunks will be collected until they amount to ``batch`` samples."""
        plan = self.plan = self._branch.prepare(self.plan) if self._branch else self.plan
        self._receivers = Receivers(self.scanner_type(plan, self.options.threads), batch)
        Pipeline.reset(self, 0)
        self._competition.prepare()
        self.clock_fit.prepare()
        log_trials = plan.log_trials - math.log(self.decimation)
        for waveform in (each for each in plan.waveforms if not each.clock_error):
            shape = 1.0 if plan.is_complex else 0.5
            threshold.warn_if_short(waveform, shape, plan.threshold, log_trials)

    def reset(self, start: int) -> None:
        """Begin a stream at this index."""
        self._start, self._settled = start, -math.inf
        live = 1 if self.plan.envelope else self.plan.channels
        self._competition = Competition(self.rules, GAINS + 2 * live, self.crosstalk.standing)
        if self._branch:
            self._branch.reset(start)
        self._receivers.reset(start)
        self.clock_fit.reset()

    def feed(self, samples: Array) -> list[Detection]:
        """Take the next samples. Returns the detections that they complete."""
        if self.plan.receivers > 1:
            samples = columns_of(samples, self.plan.receivers).T
        hits = self._receivers.feed(samples)
        if self._branch:
            self._branch.feed(samples)
        return [] if hits is None else self._release(hits, self._frontier)

    def drain(self) -> list[Detection]:
        """The detections that are complete."""
        return self._release(self._receivers.drain(), self._frontier)

    def flush(self) -> list[Detection]:
        """End the stream."""
        return self._release(self._receivers.flush(), math.inf)

    def _finished(self, plan: Plan) -> Plan:
        """The plan that is carried out, unless it would cost too much."""
        refuse_excess(plan, self.options, self.decimation)
        return in_parts(plan)

    def _make_rules(self) -> Array:
        return rivalries(self.plan, self.options.holdoff)

    def _make_crosstalk(self) -> Crosstalk:
        return Crosstalk(self.plan, self.rules)

    @property
    def _frontier(self) -> float:
        """The index before which every hit has been found."""
        return self._receivers.framer.next_block * self.plan.grid.hop - self._slack

    def _release(self, hits: list[Array], frontier: float) -> list[Detection]:
        hits, frontier = self.clock_fit.release(hits, frontier)
        winners = self._competition.release(hits, frontier)
        rate_hz = self.options.rate_hz
        found = [] if winners is None else describe(self.plan, rate_hz, winners, self._start)
        self._settled = frontier - self._competition.delay
        if self._branch:
            found = self._branch.merge(found, winners, self._settled)
            self._settled = self._branch.settled
        return found


def columns_of(samples: Array, count: int) -> Array:
    """A row for each of so many receivers."""
    if len(samples) and np.shape(samples)[1:] != (count,):
        raise InputError(
            f"the stream has {count} channel(s), but these samples have shape {samples.shape}: "
            "keep one layout throughout"
        )
    return np.reshape(samples, (-1, count)).T
