"""Holds a stream's recent samples, and cuts out each detection's burst once it is complete."""

import logging
from collections import deque
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from streamdet.extract.ending import find_end
from streamdet.extract.history import History
from streamdet.extract.options import Delivery
from streamdet.kfda.model import Model, by_name
from streamdet.stream import Burst, Chunk, Detection, StreamInfo

if TYPE_CHECKING:
    from streamdet.extract.correct import Corrector

log = logging.getLogger("streamdet")

# Samples before a burst from which the repair, BLUE and the search for its end learn the noise.
_CONTEXT = 2048
# A transmission has ended after a pause of this many template lengths.
_PAUSE = 2
# While the end is not found, the stretch that is searched grows by this factor.
_GROWTH = 1.5
# A transmission is cut after this many samples, which bounds the wait and the memory.
_LONGEST = 1 << 22


class Cutter:
    """What it returns does not depend on how the stream arrives."""

    def __init__(
        self,
        delivery: Delivery,
        models: Sequence[Model],
        info: StreamInfo,
        bandwidth_hz: float | None = None,
    ) -> None:
        self._delivery, self._rate_hz = delivery, info.rate_hz
        self._before, self._after = delivery.spans(info.rate_hz)
        self._correctors: dict[str, Corrector] = {}
        self._lead = self._before
        if delivery.corrected or self._after is None:
            from streamdet.extract import correct  # slow to import, and raw bursts do without

            for name, model in by_name(models).items():
                self._correctors[name] = correct.Corrector(model, info, delivery, bandwidth_hz)
            self._lead += _CONTEXT + 4 * max(each.reach for each in self._correctors.values())
        self._history = History()
        self._waiting: deque[Detection] = deque()
        self._searched = 0  # samples after the first waiting template that hold no end
        self._end = 0
        self._has_warned = False

    @property
    def held_from(self) -> int | None:
        """The index of the first detection whose burst is still to come."""
        return self._waiting[0].sample if self._waiting else None

    def append(self, chunk: Chunk) -> None:
        """Borrow the next samples until ``cut`` is called."""
        self._history.append(chunk)
        self._end = chunk.end

    def cut(self, found: Sequence[Detection], settled: int, final: bool = False) -> list[Burst]:
        """Take new detections, of which none is left before ``settled``; return complete bursts.

        With ``final`` the stream ends or breaks here, so all are returned.
        """
        self._waiting += found
        bursts = []
        while self._waiting:
            hit = self._waiting[0]
            after = self._after if self._after is not None else self._to_end(hit, settled, final)
            if after is None or not (final or self._stop(hit, after) <= self._end):
                break
            bursts.append(self._burst(hit, after))
            self._waiting.popleft()
            self._searched = 0
        needed = min(settled, self._waiting[0].sample) if self._waiting else settled
        self._history.keep_from(self._end if final else needed - self._lead)
        return bursts

    def _stop(self, hit: Detection, after: int) -> int:
        """The index after the last sample that goes into a burst."""
        reach = self._correctors[hit.template].reach if self._delivery.corrected else 0
        # A slow clock stretches the burst.
        return hit.sample + hit.length + after + reach + (after // 128 if reach else 0)

    def _burst(self, hit: Detection, after: int) -> Burst:
        if self._delivery.corrected:
            corrector = self._correctors[hit.template]
            cut = self._history.joined(hit.sample - self._lead, self._stop(hit, after))
            return corrector.correct(hit, corrector.baseband(hit, cut), self._before, after)
        cut = self._history.joined(hit.sample - self._before, self._stop(hit, after))
        lead = max(hit.sample - cut.start, 0)
        return Burst(
            detection=hit, samples=cut.samples, start=cut.start, lead=lead, rate_hz=self._rate_hz
        )

    def _to_end(self, hit: Detection, settled: int, final: bool) -> int | None:
        """The samples from the template's end to the transmission's; None if not yet known."""
        tail = hit.sample + hit.length
        while True:
            span = min(max(int(self._searched * _GROWTH), 2 * _PAUSE * hit.length), _LONGEST)
            if tail + span > settled and not final:
                return None
            # The next burst of the same template on the same frequency ends this one.
            later = (other.sample - tail for other in self._waiting if self._follows(hit, other))
            limit = min(max(next(later, span), 0), span, max(self._end - tail, 0))
            end = self._find_end(hit, tail + limit)
            if end is not None:
                return min(end, limit)
            if limit < span:
                return limit
            if span == _LONGEST:
                if not self._has_warned:
                    log.warning(
                        "a transmission was cut at %s samples: for more give --after", f"{span:,}"
                    )
                self._has_warned = True
                return span
            self._searched = span

    def _follows(self, hit: Detection, other: Detection) -> bool:
        apart = abs((hit.offset_hz or 0) - (other.offset_hz or 0)) / (self._rate_hz or 1)
        is_near = apart * self._correctors[hit.template].spacing < 0.5
        return (
            (other.template, other.channel) == (hit.template, hit.channel)
            and other.sample > hit.sample
            and is_near
        )

    def _find_end(self, hit: Detection, stop: int) -> int | None:
        corrector = self._correctors[hit.template]
        cut = self._history.joined(hit.sample - self._lead, stop)
        spacing, narrowed = corrector.spacing, corrector.narrowed(corrector.baseband(hit, cut))
        times = np.arange(0, len(cut.samples), spacing)
        start = int(max(hit.sample - cut.start, 0) / spacing)
        length = max(int(hit.length / spacing), 1)
        end = find_end(np.abs(narrowed.at(times)) ** 2, start, length, _PAUSE * length)
        if end is None:
            return None
        # A little more is kept, since weak last symbols can pass for noise.
        return max(round((end + 8) * spacing) + cut.start - hit.sample - hit.length, 0)
