"""The side of the page that runs in the detector's thread, and so only copies and posts."""

import time
from collections import deque
from collections.abc import Sequence
from functools import partial
from statistics import median

from msgspec.structs import replace

from streamdet.detector.plan.waveform import stream_length
from streamdet.dsp.integers import Integers
from streamdet.extract.history import History
from streamdet.flow.detecting import Detecting
from streamdet.flow.meter import Meter, Reporter
from streamdet.flow.stages import Output, Stage
from streamdet.sinks.base import Sink
from streamdet.stream import Chunk, Detection, Event, Gap, Retune
from streamdet.web.bursts import MOST_SAMPLES, margin_for
from streamdet.web.journal import MOST_LISTED, Journal
from streamdet.web.messages import Stream
from streamdet.web.part import Part
from streamdet.web.sampling import ROW_S, Sampler, Windows

STATUS_S = 0.5
NOISE_READINGS = 9  # their median is shown, so that a strong transmission does not count as noise
MOST_MARKS = 64  # in one ROW_S
LISTED_PER_S = 10
VALUES_PER_LISTING = 16_384  # a longer burst counts as several


class Watched(Stage):
    """Gives exactly the outputs of a detecting stage, and tells the journal about them."""

    def __init__(
        self,
        stage: Detecting,
        source: str,
        journal: Journal,
        meter: Meter,
        sinks: Sequence[Sink] = (),
    ) -> None:
        super().__init__(stage.info)
        self._stage, self._source, self._journal = stage, source, journal
        self._meter, self._reporter, self._sinks = meter, Reporter(meter), sinks
        self._history = History()
        self._sampler: Sampler | None = None  # until the part's first index is known
        self._scored = 0  # the index up to which scores have been posted
        self._margin = 0
        self._noises_dbfs: deque[float] = deque(maxlen=NOISE_READINGS)
        self._unmarked: list[Detection] = []
        self._allowance = float(MOST_LISTED)  # how many detections may be listed now
        self._scored_at = self._reported_at = time.monotonic()
        self._begin_part()

    @property
    def held_from(self) -> int | None:
        return self._stage.held_from

    def prepare_for_live(self) -> None:
        self._stage.prepare_for_live()

    def process(self, chunk: Chunk) -> Sequence[Output]:
        outputs = self._stage.process(chunk)
        samples = chunk.samples.values if isinstance(chunk.samples, Integers) else chunk.samples
        now = time.monotonic()
        self._post_rows(self._sampler_from(chunk.start).take(chunk.start, samples, now))
        self._history.append(Chunk(chunk.start, samples))
        self._observe(outputs)
        self._history.keep_from(self._stage.detector.settled - self._margin)
        return outputs

    def drain(self) -> Sequence[Output]:
        outputs = self._stage.drain()
        self._observe(outputs)
        return outputs

    def flush(self) -> Sequence[Output]:
        outputs = self._stage.flush()
        self._observe(outputs)
        self._history = History()
        return outputs

    def mark(self, event: Event) -> Event:
        if isinstance(event, Retune):
            self.close()
        elif isinstance(event, Gap):
            self._sampler_from(event.sample).note(event)
        marked = self._stage.mark(event)
        if isinstance(event, Retune):
            self.info = replace(self._stage.info, frequency_hz=event.frequency_hz)
            self._begin_part()
        return marked

    def readings(self) -> dict[str, float | None]:
        return self._stage.readings()

    def close(self) -> None:
        """Post what remains of the present part."""
        if self._sampler:
            self._post_rows(self._sampler.finish())
        self._post_scores(time.monotonic())
        self._post_status(time.monotonic())

    def _begin_part(self) -> None:
        before, models = self._journal.stream, self._stage.search.models
        self._journal.stream = stream = Stream(
            part=before.part + 1 if before else 0,
            source=self._source,
            info=self.info,
            threshold=self._stage.detector.threshold,
        )
        self._part = Part(stream, models)
        self._sampler = None
        self._margin = margin_for(max(stream_length(m, self.info.rate_hz) for m in models))

    def _sampler_from(self, start: int) -> Sampler:
        if self._sampler is None:
            self._sampler, self._scored = Sampler(self.info, start, time.monotonic()), start
        return self._sampler

    def _observe(self, outputs: Sequence[Output]) -> None:
        if outputs:
            hits = [output for output in outputs if type(output) is Detection]
            self._unmarked += hits
            for hit in hits:
                if self._allowance < 1:
                    break
                self._post_listed(hit)
        now = time.monotonic()
        if now - self._scored_at >= ROW_S:
            self._post_scores(now)
            if now - self._reported_at >= STATUS_S:
                self._post_status(now)

    def _post_rows(self, rows: Sequence[Windows]) -> None:
        for windows in rows:
            self._journal.post(partial(self._part.row, windows))

    def _post_listed(self, hit: Detection) -> None:
        margin = margin_for(hit.length)
        stop = hit.sample + min(hit.length, MOST_SAMPLES) + margin
        cut = self._history.joined(hit.sample - margin, stop)
        self._allowance -= max(cut.samples.size / VALUES_PER_LISTING, 1)
        self._journal.post(partial(self._part.listed, hit, cut))

    def _post_scores(self, now: float) -> None:
        earned = (now - self._scored_at) * LISTED_PER_S
        self._allowance, self._scored_at = min(self._allowance + earned, MOST_LISTED), now
        detector, hits = self._stage.detector, self._unmarked
        if self._sampler and (hits or detector.settled > self._scored):
            span = range(self._scored, detector.settled)
            marked = hits[:: len(hits) // (MOST_MARKS + 1) + 1]
            self._journal.post(partial(self._part.scores, span, detector.take_peak_score(), marked))
            self._scored, self._unmarked = span.stop, []

    def _post_status(self, now: float) -> None:
        self._reported_at, readings = now, self.readings()
        if (noise_dbfs := readings.get("noise_dbfs")) is not None:
            self._noises_dbfs.append(noise_dbfs)
            readings["noise_dbfs"] = median(self._noises_dbfs)
        self._journal.status = {
            **self._reporter.report(),
            **readings,
            "uncounted_gaps": self._meter.uncounted_gaps,
            "dropped": sum(sink.dropped for sink in self._sinks),
        }
