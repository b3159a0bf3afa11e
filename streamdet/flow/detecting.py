"""The detector as a stage: it adds time and file to each event, and keeps samples if asked."""

import math
import os
import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from streamdet.catalogue.signal import Signal, models_for
from streamdet.detector.detector import Detector
from streamdet.dsp.framing import MOST_CHANNELS
from streamdet.extract.cutter import Cutter
from streamdet.extract.history import History
from streamdet.extract.options import Delivery
from streamdet.flow.stages import Output, Stage
from streamdet.kfda.model import Model
from streamdet.output import as_text
from streamdet.repair.planes import compile_repair
from streamdet.stream import Chunk, Detection, Event, Gap, InputError, Retune, StreamInfo
from streamdet.units import format_utc
from streamdet.wire.clock import Clock


def cores() -> int:
    """How many this process may use."""
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@dataclass(frozen=True)
class Search:
    """What to look for, and every detector option but the sample rate."""

    models: Sequence[Model]
    options: dict[str, Any]
    signals: Sequence[Signal] = ()  # they become models and options once the stream is known

    def on(self, info: StreamInfo) -> "Search":
        """The same search with its signals made into models and options for this stream."""
        if not self.signals:
            return self
        models, options = models_for(self.signals, self.models, self.options, info)
        return Search(models, options)

    @property
    def takes_integers(self) -> bool:
        """Whether the detector reads a file's integers as they are. A channel filter does not."""
        return self.options.get("bandwidth_hz") is None and not self.signals

    def detector(self, info: StreamInfo) -> Detector:
        """A detector for this stream, compiled and ready."""
        if info.channels > MOST_CHANNELS:
            raise InputError(
                f"there are {info.channels} channels, and the detector takes at most "
                f"{MOST_CHANNELS}: check --channels, or reduce them with `blue --coordinates`"
            )
        search = self.on(info)
        detector = Detector(search.models, rate_hz=info.rate_hz, **search.options)
        detector.prepare(info.is_complex, info.channels)
        return detector


class Detecting(Stage):
    """`wanted` holds each sink's `wants`. Events name `file`; `delivery` shapes the bursts."""

    def __init__(
        self,
        search: Search,
        info: StreamInfo,
        wanted: Collection[str] = (),
        *,
        delivery: Delivery | None = None,
        file: str | None = None,
    ) -> None:
        super().__init__(info)
        self._asked, self.search = search, search.on(info)
        self._file = file and as_text(file)
        self._history = History() if "samples" in wanted else None
        self._delivery = (delivery or Delivery()) if "bursts" in wanted else None
        self._cutter = self._new_cutter()
        self._clock = Clock(info.rate_hz)
        self._time_shift_s = 0.0  # what changes of rate add to index / rate
        self._running = False
        self._passed = self._end = 0  # the indices after the last sample out, and the last in
        self._nonfinite_before = 0
        self.detector = self.search.detector(self.info)

    @property
    def nonfinite(self) -> int:
        """How many samples were NaN or infinite."""
        return self._nonfinite_before + self.detector.nonfinite

    @property
    def held_from(self) -> int | None:
        if not self._running:
            return None
        waiting = self._cutter.held_from if self._cutter else None
        return self.detector.settled if waiting is None else waiting

    def prepare_for_live(self) -> None:
        compile_repair()

    def process(self, chunk: Chunk) -> Sequence[Output]:
        if not self._running:
            self.detector.reset(chunk.start)
            self._running, self._passed = True, chunk.start
        self._end = chunk.end
        self._clock.observe(chunk.tags)
        if self._history:
            self._history.append(chunk)
        if self._cutter:
            self._cutter.append(chunk)
        return self._outputs(self.detector.process(chunk.samples))

    def drain(self) -> Sequence[Output]:
        return self._outputs(self.detector.drain()) if self._running else []

    def flush(self) -> Sequence[Output]:
        if not self._running:
            return []
        outputs = self._outputs(self.detector.flush(), final=True)
        self._running = False
        return outputs

    def mark(self, event: Event) -> Event:
        if isinstance(event, Gap) and event.lost is None:
            self._clock.forget()
        elif isinstance(event, Retune) and self._needs_new_detector(event):
            if self.info.rate_hz and event.rate_hz:
                self._time_shift_s += event.sample * (1 / self.info.rate_hz - 1 / event.rate_hz)
            self._clock.change_rate(event.sample, event.rate_hz)
            self.info = replace(self.info, rate_hz=event.rate_hz)
            self.search = self._asked.on(replace(self.info, frequency_hz=event.frequency_hz))
            self._nonfinite_before = self.nonfinite
            self.detector = self.search.detector(self.info)
            self._cutter = self._new_cutter()
        return replace(event, file=self._file)

    def _new_cutter(self) -> Cutter | None:
        if not self._delivery:
            return None
        bandwidth_hz = self.search.options.get("bandwidth_hz")
        return Cutter(self._delivery, self.search.models, self.info, bandwidth_hz)

    def _needs_new_detector(self, event: Retune) -> bool:
        """A signal's channel follows the centre frequency, and not only the rate."""
        return event.rate_hz != self.info.rate_hz or bool(self._asked.signals)

    def readings(self) -> dict[str, float | None]:
        level = self.detector.noise_level
        return {
            "noise_dbfs": 20 * math.log10(level) if level else None,
            "nonfinite": self.nonfinite,
        }

    def _outputs(self, found: list[Detection], final: bool = False) -> list[Output]:
        bare = not (self._file or self._time_shift_s or self._clock.is_set)
        detections = found if bare else list(map(self._labelled, found))
        outputs: list[Output] = [*detections]
        settled = self.detector.settled
        self._clock.forget_before(settled)
        if self._history:
            # A detection's first tag stands one sample before it.
            keep = self._end if final else settled - 1
            if keep > self._passed:
                outputs += self._history.pieces(self._passed, keep)
                self._passed = keep
            self._history.keep_from(keep)
        if self._cutter:
            outputs += self._cutter.cut(detections, settled, final)
        return outputs

    def _labelled(self, hit: Detection) -> Detection:
        time = self._clock.at(hit.sample, hit.fraction)
        time_s = None if hit.time_s is None else hit.time_s + self._time_shift_s
        return replace(hit, file=self._file, time_s=time_s, utc=format_utc(time))
