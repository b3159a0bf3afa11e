"""The streaming detector as users call it."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import fields
from typing import Any

import numpy as np

from streamdet.detector.collector import Collector
from streamdet.detector.narrow.pipeline import NarrowPipeline
from streamdet.detector.narrow.plan import choose_narrowing
from streamdet.detector.options import Options, Polarity
from streamdet.detector.passband import as_passband
from streamdet.detector.peaks import Peaks
from streamdet.detector.pipeline import Pipeline
from streamdet.detector.plan import threshold
from streamdet.detector.plan.channels import asked_offsets
from streamdet.detector.plan.plan import Plan, refuse_misfits
from streamdet.detector.summed.pipeline import SummedPipeline, needs_pieces
from streamdet.dsp.framing import layout_of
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
        coherence: int | str | None = None,
        envelope: bool = False,
        min_match: float = 0.0,
        holdoff: int | str | None = None,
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
        coherence
            The carrier's phase holds only this long: samples, or a time such as "1ms".
        envelope
            Ignore the carrier phase, for on-off signals.
        min_match
            Least normalised correlation to report, 0 to 1.
        holdoff
            Keep only the best peak within these samples or this time. Default: about a template.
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
        given = {field.name: keywords[field.name] for field in fields(Options)}
        if isinstance(holdoff, str):
            given["holdoff"] = Options(rate_hz=rate_hz).in_samples("--holdoff", holdoff)
        self.options = Options(**given)
        self.pfa = threshold.false_alarm_probability(self.options)
        self._offsets_hz = np.array(asked_offsets(self.options))
        # Until the samples show otherwise, they are taken for one channel of IQ.
        self._plan_for(self._models, self.options, True, 1)
        self._best_score = self._peak_score = 0.0
        self._end: float
        self._layout: tuple[bool, int] | None = None
        self.reset(start)

    @property
    def plan(self) -> Plan:
        """What is scanned for, at the working rate."""
        return self.pipeline.plan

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
        return self.pipeline.delay + self._holdoff

    @property
    def memory(self) -> int:
        """A detector started this many samples before an index gives the same events from there."""
        return self.pipeline.memory + self.delay

    @property
    def nonfinite(self) -> int:
        """How many samples were NaN or infinite, and counted as zero."""
        return self.pipeline.nonfinite if self._layout else 0

    @property
    def noise_level(self) -> float | None:
        """The root-mean-square of the background between impulses, in the latest block."""
        return (math.sqrt(self.pipeline.noise) or None) if self._layout else None

    @property
    def best_score(self) -> float:
        """The highest score so far, over the threshold or not."""
        if self._layout:
            self._peak_score = max(self._peak_score, self.pipeline.take_best_score())
        return max(self._best_score, self._peak_score)

    def take_peak_score(self) -> float:
        """The highest score since the last call, over the threshold or not."""
        self._best_score = self.best_score
        peak, self._peak_score = self._peak_score, 0.0
        return peak

    def prepare(self, is_complex: bool = True, channels: int = 1) -> None:
        """Fix the kind of samples and compile. The first samples do this otherwise."""
        layout_of(np.zeros((0, channels)))
        is_single = channels == 1 or self.options.separate
        may_shift = is_single and not is_complex
        self._passband = as_passband(self._models, self.options, self.pfa) if may_shift else None
        models, options = self._passband[:2] if self._passband else (self._models, self.options)
        refuse_misfits(models, options, is_complex, channels)
        if self._layout or (is_complex, channels) != (True, 1):
            self._plan_for(models, options, is_complex, channels)
        batch = min(_BATCH_SAMPLES / channels, _BATCH_SECONDS * (self.options.rate_hz or math.inf))
        self.pipeline.prepare(int(batch))
        self._collector = Collector(int(batch), is_complex, channels)
        self._layout = (is_complex, channels)
        self.reset(self._start)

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
        if not self._collector.add(samples):
            self._feed_collected()
            self._feed(samples)
        elif self._collector.is_full:
            self._feed_collected()
        else:
            return []
        return self._release([])

    def drain(self) -> list[Detection]:
        """Return the detections that are complete, without changing any later one."""
        if self._layout is None or self._end != math.inf:
            return []
        self._feed_collected()
        return self._release(self.pipeline.drain())

    def flush(self) -> list[Detection]:
        """End the stream and return the remaining detections. Later samples begin a new one."""
        if self._layout is None or self._end != math.inf:
            return []
        self._feed_collected()
        self._end = self.pipeline.end
        return self._release(self.pipeline.flush())

    def reset(self, start: int = 0) -> None:
        """Forget the past; the next sample has index ``start``. The counters go on."""
        if not 0 <= start <= LAST_INDEX:
            raise InputError(f"a stream cannot start at index {start}: give 0 to {LAST_INDEX}")
        self._start, self._end, self._settled = int(start), math.inf, -math.inf
        self._found: list[Detection] = []  # not yet returned
        self._peaks = Peaks(self._holdoff, self._kind_of)
        if self._layout:
            self._collector.take()
            self.pipeline.reset(self._start)

    def _plan_for(
        self, models: Sequence[Model], options: Options, is_complex: bool, channels: int
    ) -> None:
        self.pipeline: Pipeline
        if needs_pieces(models, options):
            self.pipeline = SummedPipeline(models, options, is_complex, channels)
        elif narrowing := choose_narrowing(models, options, self.pfa, is_complex, channels):
            self.pipeline = NarrowPipeline(models, options, narrowing, is_complex, channels)
        else:
            self.pipeline = Pipeline(models, options, is_complex, channels)
        holdoff = int(options.holdoff or 0)
        self._holdoff = holdoff if holdoff > self.pipeline.radius else 0

    def _kind_of(self, hit: Detection) -> Hashable:
        """A long hold-off applies to each template, receiver and named frequency apart."""
        return hit.template, hit.channel, np.abs(self._offsets_hz - (hit.offset_hz or 0)).argmin()

    def _feed(self, samples: Array) -> None:
        self._found += self.pipeline.feed(samples)

    def _feed_collected(self) -> None:
        if len(samples := self._collector.take()):
            self._feed(samples)

    def _release(self, latest: list[Detection]) -> list[Detection]:
        found, self._found = self._found + latest, []
        self._settled = self.pipeline.settled
        if self._passband:
            found = list(map(self._passband.restate, found))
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
    coherence: int | str | None = None,
    envelope: bool = False,
    min_match: float = 0.0,
    holdoff: int | str | None = None,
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
