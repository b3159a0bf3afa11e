"""The streaming detector as users call it."""

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import fields
from typing import Any

import numpy as np

from streamdet.detector.compete import Competition, rivalries
from streamdet.detector.crosstalk import Crosstalk
from streamdet.detector.events import describe
from streamdet.detector.hits import GAINS
from streamdet.detector.options import Options, Polarity
from streamdet.detector.peaks import Peaks
from streamdet.detector.phase_free.branch import PhaseFreeBranch
from streamdet.detector.plan import threshold
from streamdet.detector.plan.channels import asked_offsets, choose_channels
from streamdet.detector.plan.cost import refuse_excess
from streamdet.detector.plan.plan import HISTORY, Plan, make_plan, make_waveforms, refuse_misfits
from streamdet.detector.scanner import WARM_UP, Scanner
from streamdet.detector.separate import SeparateScanner
from streamdet.dsp.framing import Framer, Span, layout_of
from streamdet.dsp.integers import Integers
from streamdet.kfda.design import design
from streamdet.kfda.model import Model
from streamdet.stream import Array, Detection, InputError

MOST_TEMPLATES = 256
LAST_INDEX = 1 << 52  # the kernel hands indices over as float64
_BATCH_SAMPLES = 131_072
_BATCH_SECONDS = 0.05
_TAKEN_AS_THEY_ARE = (np.ndarray, Integers)


class Detector:
    """Finds each model's template in a stream, at a stated rate of false alarms."""

    def __init__(
        self,
        models: Model | Sequence[Model],
        *,
        rate_hz: float | None = None,
        false_alarms: float | str | None = None,
        pfa: float | None = None,
        max_offset_hz: float = 0.0,
        offset_hz: float | Sequence[float] = 0.0,
        raster_hz: float | None = None,
        separate: bool = False,
        bandwidth_hz: float | None = None,
        clock_error: float | str = 0.0,
        envelope: bool = False,
        min_match: float = 0.0,
        holdoff: int | None = None,
        polarity: Polarity = "either",
        threads: int = 1,
        start: int = 0,
    ) -> None:
        """With several models, the first one's nonlinearity serves them all.

        Parameters
        ----------
        rate_hz
            Samples per second. Needed for anything in hertz or per hour.
        false_alarms
            False alarms to allow per hour, or text such as "10/day". The default is 1.
        pfa
            In its place, the chance of a false alarm per sample position.
        max_offset_hz
            Search carrier offsets up to this many Hz either side.
        offset_hz, bandwidth_hz
            The signal's distance from the centre frequency, and the band to keep around it, in Hz.
            Several offsets are as many channels.
        raster_hz
            Search every channel at this spacing, through the offset, that fits in the stream.
        separate
            The stream's channels are separate receivers, not an array.
        clock_error
            Search symbol rates this far either side: a fraction, or text such as "3%" or "20ppm".
        envelope
            Ignore the carrier phase, for on-off signals.
        min_match
            Least normalised correlation to report, 0 to 1.
        holdoff
            Report only the best peak within this many samples. The default is nearly a template.
        polarity
            Sign of the bursts to report on a real stream.
        threads
            Cores to use.
        start
            The index of the first sample.
        """
        keywords = locals()
        self._models = [models] if isinstance(models, Model) else list(models)
        if not all(isinstance(model, Model) for model in self._models):
            raise InputError("a Detector takes models: make one with streamdet.design(template)")
        if not 1 <= len(self._models) <= MOST_TEMPLATES:
            raise InputError(f"there are {len(self._models)} templates: give 1 to {MOST_TEMPLATES}")
        self.options = Options(**{field.name: keywords[field.name] for field in fields(Options)})
        self.pfa = threshold.false_alarm_probability(self.options)
        self._waveforms = make_waveforms(self._models, self.options)
        # ``delay`` and ``memory`` change in ``prepare`` only for real samples with an offset.
        self.plan = self._plan_for(True, 1)
        self._set_rivals()
        self._branch = PhaseFreeBranch(self._models, self.plan, self.options, self.pfa)
        self._branches = False  # whether the samples suit it too
        self._holdoff = int(holdoff) if holdoff and holdoff > self._rules["radius"].min() else 0
        self._best_score = self._peak_score = 0.0
        self._end: float
        self._layout: tuple[bool, int] | None = None
        self.reset(start)

    @property
    def threshold(self) -> float:
        """The lowest score of a detection."""
        return -math.log10(self.pfa)

    @property
    def false_alarms_per_hour(self) -> float | None:
        """How many detections noise alone is expected to give. None without a sample rate."""
        return self.pfa * self.options.rate_hz * 3600 if self.options.rate_hz else None

    @property
    def settled(self) -> int:
        """The index before which every detection is out."""
        return int(min(max(self._settled, self._start), self._end))

    @property
    def delay(self) -> int:
        """The most by which ``settled`` trails the input after ``drain``, in samples."""
        coherent = self.plan.grid.size + self._slack + self._competition.delay
        return self._branch.delay(coherent) + self._holdoff

    @property
    def memory(self) -> int:
        """A detector started this many samples before an index gives the same events from there."""
        # The whitener's lifetime begins on a grid, and a hit's rivals lie as far back again.
        return self._branch.memory((WARM_UP + 2 * HISTORY) * self.plan.grid.hop) + self.delay

    @property
    def nonfinite(self) -> int:
        """How many samples were NaN or infinite, and counted as zero."""
        return self._scanner.nonfinite if self._layout else 0

    @property
    def noise_level(self) -> float | None:
        """The root-mean-square of the background between impulses, in the latest block."""
        return (math.sqrt(self._scanner.noise) or None) if self._layout else None

    @property
    def best_score(self) -> float:
        """The highest score so far, over the threshold or not."""
        if self._layout:
            latest = (self._scanner.take_best_evidence() - self.plan.log_trials) / math.log(10)
            phase_free = self._branch.take_best_score() if self._branches else 0.0
            self._peak_score = max(self._peak_score, latest, phase_free)
        return max(self._best_score, self._peak_score)

    def take_peak_score(self) -> float:
        """The highest score since the last call, over the threshold or not."""
        self._best_score = self.best_score
        peak, self._peak_score = self._peak_score, 0.0
        return peak

    def prepare(self, is_complex: bool = True, channels: int = 1) -> None:
        """Fix the kind of samples and compile. The first samples do this otherwise."""
        layout_of(np.zeros((0, channels)))
        refuse_misfits(self._models, self._waveforms, self.options, is_complex, channels)
        plan = self._plan_for(is_complex, channels)
        self._branches = bool(self._branch) and is_complex and channels == 1
        plan = self.plan = self._branch.prepare(plan) if self._branches else plan
        batch = min(_BATCH_SAMPLES / channels, _BATCH_SECONDS * (self.options.rate_hz or math.inf))
        self._framer = Framer(*plan.grid, int(batch), is_complex, channels)
        self._scanner = (SeparateScanner if plan.receivers > 1 else Scanner)(
            plan, self.options.threads
        )
        self._set_rivals()
        self._layout = (is_complex, channels)
        self.reset(self._start)
        self._scanner.run(self._framer.idle())
        self._competition.prepare()
        for waveform in (each for each in self._waveforms if not each.clock_error):
            shape = 1.0 if plan.is_complex else 0.5
            threshold.warn_if_short(waveform, shape, plan.threshold, plan.log_trials)

    def process(self, samples: Array) -> list[Detection]:
        """Take the next samples and return the detections that they complete, in order.

        Small chunks are collected into batches of at most 50 ms; ``drain`` cuts that short.
        """
        if type(samples) not in _TAKEN_AS_THEY_ARE:
            samples = np.asarray(samples)
        if self._layout is None:
            if not math.prod(samples.shape):
                return []
            self.prepare(*layout_of(samples))
        elif self._end != math.inf:
            self.reset(int(self._end))
        spans = self._framer.feed(samples)
        if self._branches:
            self._branch.feed(samples)
        return self._scan(spans) if spans else []

    def drain(self) -> list[Detection]:
        """Return the detections that are complete, without changing any later one."""
        if self._layout is None or self._end != math.inf:
            return []
        return self._scan(self._framer.drain())

    def flush(self) -> list[Detection]:
        """End the stream and return the remaining detections. Later samples begin a new one."""
        if self._layout is None or self._end != math.inf:
            return []
        self._end = self._framer.end
        return self._scan(self._framer.flush())

    def reset(self, start: int = 0) -> None:
        """Forget the past; the next sample has index ``start``. The counters go on."""
        if not 0 <= start <= LAST_INDEX:
            raise InputError(f"a stream cannot start at index {start}: give 0 to {LAST_INDEX}")
        self._start, self._end, self._settled = int(start), math.inf, -math.inf
        live = 1 if self.plan.envelope else self.plan.channels
        self._competition = Competition(self._rules, GAINS + 2 * live, self._crosstalk.stands)
        self._peaks = Peaks(self._holdoff, self._kind_of)
        self._branch.reset(self._start)
        if self._layout:
            self._framer.reset(self._start)
            self._scanner.forget()

    def _plan_for(self, is_complex: bool, channels: int) -> Plan:
        band = choose_channels(self._models, self.options, is_complex)
        plan = make_plan(self._models[0], self._waveforms, self.options, is_complex, channels, band)
        refuse_excess(plan, self.options)
        return plan

    def _set_rivals(self) -> None:
        self._rules, self._slack = rivalries(self.plan, self.options.holdoff), self.plan.slack
        self._crosstalk = Crosstalk(self.plan, self._rules)
        self._offsets_hz = np.array(asked_offsets(self.options))

    def _kind_of(self, hit: Detection) -> Hashable:
        """A long hold-off applies to each template, receiver and named frequency apart."""
        return hit.template, hit.channel, np.abs(self._offsets_hz - (hit.offset_hz or 0)).argmin()

    def _scan(self, spans: Iterable[Span]) -> list[Detection]:
        hits = [table for span in spans for table in self._scanner.run(span)]
        scanned = self._framer.next_block * self.plan.grid.hop - self._slack
        frontier = scanned if self._end == math.inf else math.inf
        winners = self._competition.release(hits, frontier)
        found = (
            []
            if winners is None
            else describe(self.plan, self.options.rate_hz, winners, self._start)
        )
        self._settled = frontier - self._competition.delay
        if self._branches:
            found = self._branch.merge(found, winners, self._settled)
            self._settled = self._branch.settled
        if self._holdoff:
            self._peaks.add(found)
            found, self._settled = self._peaks.release(self._settled), self._peaks.settled
        return found


def as_models(templates: Any) -> list[Model]:
    """Models from a template or a model, or from a list of either."""
    several = isinstance(templates, list | tuple) and any(
        isinstance(item, Model) or np.ndim(item) for item in templates[:1]
    )
    if not several:
        return [templates if isinstance(templates, Model) else design(templates)]
    return [
        item if isinstance(item, Model) else design(item, name=f"template{number}")
        for number, item in enumerate(templates)
    ]


def detect(
    samples: Array,
    template: Any,
    *,
    rate_hz: float | None = None,
    false_alarms: float | str | None = None,
    pfa: float | None = None,
    max_offset_hz: float = 0.0,
    offset_hz: float | Sequence[float] = 0.0,
    raster_hz: float | None = None,
    separate: bool = False,
    bandwidth_hz: float | None = None,
    clock_error: float | str = 0.0,
    envelope: bool = False,
    min_match: float = 0.0,
    holdoff: int | None = None,
    polarity: Polarity = "either",
    threads: int = 1,
    start: int = 0,
) -> list[Detection]:
    """Every detection in a whole array. ``template`` is samples or a model, or a list of them.

    The keywords are those of ``Detector``: rates and frequencies in Hz, lengths in samples.
    """
    keywords = dict(locals())
    del keywords["samples"], keywords["template"]
    detector = Detector(as_models(template), **keywords)
    return detector.process(samples) + detector.flush()
