"""The streaming detector as users call it."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from streamdet.detector import threshold
from streamdet.detector.events import Describer
from streamdet.detector.options import Options
from streamdet.detector.peaks import Peaks
from streamdet.detector.scanner import Scanner
from streamdet.detector.setup import Setup, grid_for, make_setup
from streamdet.detector.state import GAINS
from streamdet.detector.waveforms import adapt, hypotheses, length_in_stream, named_apart
from streamdet.dsp.channel import Channel, check_offset
from streamdet.dsp.framing import Framer, Span, layout_of
from streamdet.dsp.integers import Integers
from streamdet.kfda.design import design
from streamdet.kfda.model import Model
from streamdet.stream import Array, Detection, InputError

MOST_TEMPLATES = 256
LAST_INDEX = 1 << 52  # the kernel hands indices over as float64
_BATCH_SAMPLES = 131_072
_BATCH_SECONDS = 0.05
_FEWEST_AFTER_DECIMATION = 32
_TAKEN_AS_THEY_ARE = (np.ndarray, Integers)


class Detector:
    """Finds each model's template in a stream, at a stated rate of false alarms.

    The keywords are the fields of ``Options``, and ``start`` is the first sample's index. With
    several models, the first one's nonlinearity serves them all.
    """

    def __init__(self, models: Model | Sequence[Model], *, start: int = 0, **options: Any) -> None:
        self._models = [models] if isinstance(models, Model) else list(models)
        if not all(isinstance(model, Model) for model in self._models):
            raise InputError("a Detector takes models: make one with streamdet.design(template)")
        if not 1 <= len(self._models) <= MOST_TEMPLATES:
            raise InputError(f"there are {len(self._models)} templates: give 1 to {MOST_TEMPLATES}")
        self.options = Options(**options)
        self.pfa = threshold.false_alarm_probability(self.options)
        self._channel = self._select_channel()
        self._decimation = self._channel.decimation if self._channel else 1
        self._waveforms = named_apart([adapt(m, self.options, self._channel) for m in self._models])
        asked = self.options.holdoff
        self._holdoff = None if asked is None else int(asked) // self._decimation
        self._holdoffs = {
            w.name: w.radius * self._decimation if asked is None else int(asked)
            for w in self._waveforms
        }
        rate_hz, tuned = self.options.rate_hz, self._channel and not self.options.envelope
        shifted = self.options.offset_hz / rate_hz if rate_hz and tuned else 0.0
        self._describer = Describer(self._waveforms, rate_hz, self._decimation, shifted)
        self._grid = grid_for(self._waveforms)
        self._slack = math.ceil(max(waveform.slack for waveform in self._waveforms)) + 1
        self._end: float
        self._best_taken = 0.0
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
        return int(min(max(self._peaks.settled, self._start), self._end))

    @property
    def delay(self) -> int:
        """The most by which ``settled`` trails the input after ``drain``."""
        return self._reach(self._grid.size)

    @property
    def memory(self) -> int:
        """A detector started this many samples before an index gives the same events from there."""
        return self._reach(2 * self._grid.epoch * self._grid.hop + self._grid.size)

    @property
    def nonfinite(self) -> int:
        """How many samples were NaN or infinite, and counted as zero."""
        if self._channel:
            return self._channel.nonfinite
        return int(sum(self._scanner.field("nonfinite"))) if self._layout else 0

    @property
    def noise_level(self) -> float | None:
        """The root-mean-square of the background between impulses, in the latest block."""
        noise = self._scanner.field("noise")[0] if self._layout else 0
        return math.sqrt(noise) if noise else None

    @property
    def best_score(self) -> float:
        """The highest score so far, over the threshold or not."""
        return max(self._best_taken, *self._scanner.field("best_score")) if self._layout else 0.0

    def take_peak_score(self) -> float:
        """The highest score since the last call, over the threshold or not; 0 if none came near."""
        if not self._layout:
            return 0.0
        peak = max(0.0, *self._scanner.field("best_score"))
        self._best_taken = max(self._best_taken, peak)
        for worker in self._scanner._workers:
            worker.memory["best_score"], worker.memory["best_promise"] = -math.inf, 0
        return peak

    def prepare(self, is_complex: bool = True, channels: int = 1) -> None:
        """Fix the kind of samples and compile. The first samples do this otherwise."""
        options, channel = self.options, self._channel
        complex_input = bool(is_complex or channel)
        self._refuse_misfits(complex_input, channels)
        radians = math.tau * self._decimation / (options.rate_hz or 1)
        centre = 0.0 if channel else options.offset_hz * radians
        reach = 0.0 if options.envelope else options.max_offset_hz * radians
        setup = make_setup(
            self._models[0],
            self._waveforms,
            [hypotheses(waveform.template, centre, reach) for waveform in self._waveforms],
            options,
            pfa=self.pfa,
            decimation=self._decimation,
            holdoff=self._holdoff,
            complex_input=complex_input,
            channels=channels,
        )
        plan = setup.plan
        batch = min(_BATCH_SAMPLES / channels, _BATCH_SECONDS * (options.rate_hz or math.inf))
        batch = int(batch / self._decimation)
        self._framer = Framer(plan.size, plan.hop, plan.lead, batch, complex_input, channels)
        self._scanner = Scanner(setup, options.threads)
        if channel:
            channel.prepare(is_complex, channels)
        self._layout = (is_complex, channels)
        self.reset(self._start)
        self._scanner.run(self._framer.idle())
        self._describer.describe(np.zeros((0, GAINS + 2)), 0)
        threshold.warn_if_short(self._scanner.rows, [w.name for w in self._waveforms], plan)

    def record_statistic(self, trace: Array) -> Setup:
        """Have the first template's K-FDA statistic written to ``trace``, index by index."""
        self._scanner.trace = trace
        return self._scanner.setup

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
        if self._channel:
            samples = self._channel.process(samples)
        spans = self._framer.feed(samples)
        return self._scan(spans) if spans else []

    def drain(self) -> list[Detection]:
        """Return the detections that are complete, without changing any later one."""
        if self._layout is None or self._end != math.inf:
            return []
        found = self._scan(self._framer.feed(self._channel.drain())) if self._channel else []
        return found + self._scan(self._framer.drain())

    def flush(self) -> list[Detection]:
        """End the stream and return the remaining detections. Later samples begin a new one."""
        if self._layout is None or self._end != math.inf:
            return []
        found = self._scan(self._framer.feed(self._channel.flush())) if self._channel else []
        found += self._scan(self._framer.flush())
        self._end = self._channel.end if self._channel else self._framer.end
        return found + self._peaks.release(math.inf)

    def reset(self, start: int = 0) -> None:
        """Forget the past; the next sample has index ``start``. The counters go on."""
        if not 0 <= start <= LAST_INDEX:
            raise InputError(f"a stream cannot start at index {start}: give 0 to {LAST_INDEX}")
        self._start, self._end = int(start), math.inf
        self._peaks = Peaks(self._holdoffs)
        if self._channel:
            self._channel.reset(self._start)
        if self._layout:
            self._framer.reset(-(-self._start // self._decimation))
            self._scanner.forget()

    def _reach(self, samples: int) -> int:
        """So many of the correlator's samples in the source's, with all that widens a decision."""
        filtering = self._channel.memory if self._channel else 0
        return (samples + self._slack) * self._decimation + filtering + max(self._holdoffs.values())

    def _scan(self, spans: Iterable[Span]) -> list[Detection]:
        for span in spans:
            for hits in self._scanner.run(span):
                self._peaks.add(self._describer.describe(hits, self._start))
        scanned = self._framer.next_block * self._grid.hop
        return self._peaks.release((scanned - self._slack) * self._decimation)

    def _select_channel(self) -> Channel | None:
        options = self.options
        if not options.rate_hz:
            return None
        check_offset(options.offset_hz, options.rate_hz)
        if options.bandwidth_hz is None:
            return None
        shortest = min(length_in_stream(model, options.rate_hz) for model in self._models)
        room = min(2 * options.max_offset_hz, max(options.rate_hz - options.bandwidth_hz, 0))
        return Channel(
            options.rate_hz,
            options.offset_hz,
            options.bandwidth_hz + (room if options.bandwidth_hz > 0 else 0),
            most_decimation=max(1, shortest // _FEWEST_AFTER_DECIMATION),
        )

    def _refuse_misfits(self, complex_input: bool, channels: int) -> None:
        options, is_complex = self.options, complex_input and not self.options.envelope
        if any(model.paper for model in self._models) and (
            complex_input or options.envelope or channels > 1 or len(self._models) > 1
        ):
            raise InputError(
                "the paper's preset is for one template in one channel of real samples: "
                "design the model without it"
            )
        if options.polarity != "either" and (is_complex or channels > 1):
            raise InputError("--polarity is for one channel of real samples: leave it out")
        if complex_input or options.envelope:
            return
        if options.max_offset_hz or options.offset_hz:
            raise InputError(
                "real samples have no carrier to shift: select the band with --offset and "
                "--bandwidth, or leave out --offset and --max-offset"
            )
        for waveform in self._waveforms:
            if np.iscomplexobj(waveform.template):
                raise InputError(
                    f"the template {waveform.name!r} is complex but the stream is real: give a "
                    "real template, or the signal's band with --offset and --bandwidth"
                )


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


def detect(samples: Array, template: Any, **options: Any) -> list[Detection]:
    """Every detection in a whole array. ``template`` is samples or a model, or a list of them."""
    detector = Detector(as_models(template), **options)
    return detector.process(samples) + detector.flush()
