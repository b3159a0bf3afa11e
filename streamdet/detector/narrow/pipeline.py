"""From samples to detections, by way of the working streams."""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from streamdet.detector.crosstalk import Crosstalk
from streamdet.detector.hits import MATCH, SNR
from streamdet.detector.narrow.plan import PASSES, Narrowing, decimated
from streamdet.detector.narrow.selector import Selector
from streamdet.detector.options import Options
from streamdet.detector.pipeline import Pipeline, columns_of
from streamdet.detector.plan.plan import HISTORY
from streamdet.detector.plan.waveform import at_stream_rate, stream_length
from streamdet.kfda.model import Model
from streamdet.stream import Array, Detection


class NarrowPipeline(Pipeline):
    """Each channel of each receiver is one of the base class's receivers.

    All that users see is in the stream's own indices and units.
    """

    def __init__(
        self,
        models: Sequence[Model],
        options: Options,
        narrowing: Narrowing,
        is_complex: bool,
        receivers: int,
    ) -> None:
        self.narrowing, self.decimation = narrowing, narrowing.decimation
        self._rate_hz, self._is_iq, self._inputs = options.rate_hz, is_complex, receivers
        self._min_match, self._models = options.min_match, models
        layout = narrowing.is_complex, len(narrowing.centres) * receivers
        super().__init__(narrowing.models, narrowing.options, *layout, narrowing)
        self._lengths = {
            name: stream_length(model, options.rate_hz)
            for name, model in zip(self._names, models, strict=True)
        }

    @property
    def _names(self) -> list[str]:
        return list(dict.fromkeys(w.name for w in self.plan.waveforms))

    def _make_rules(self) -> Array:
        """Hits on different channels of one receiver compete."""
        rules, centres = super()._make_rules(), self.narrowing.centres
        rules["receiver"], channel = np.divmod(rules["receiver"], len(centres))
        rules["period"] = math.tau * self.decimation
        rules["centre"] = rules["period"] * np.take(centres, channel)
        return rules

    def _make_crosstalk(self) -> Crosstalk:
        """What leaks between channels shows only at a rate that spans them all."""
        if len(self.narrowing.centres) == 1:
            return super()._make_crosstalk()
        span = np.ptp(self.narrowing.centres) + 2 * PASSES / self.decimation
        step, rate = 1 << max(int(math.log2(PASSES / span)), 0), self._rate_hz or 1.0
        moved = decimated(self._models, self._rate_hz, step, PASSES, self.narrowing.shift)
        wide = dict(zip(self._names, moved, strict=True))
        templates = [at_stream_rate(wide[w.name], rate / step)[1] for w in self.plan.waveforms]
        return Crosstalk(self.plan, self.rules, templates, self.decimation // step)

    @property
    def radius(self) -> int:
        """As the base class's."""
        return (super().radius + 1) * self.decimation

    @property
    def delay(self) -> int:
        """As the base class's."""
        return (super().delay + 2) * self.decimation + self.narrowing.grid.size

    @property
    def memory(self) -> int:
        """As the base class's. The median and the noise level each have a history here too."""
        return super().memory * self.decimation + (2 * HISTORY + 2) * self.narrowing.grid.hop

    @property
    def settled(self) -> float:
        """The index before which every detection is out."""
        return (super().settled - 1) * self.decimation

    @property
    def end(self) -> int:
        """The index after the last sample."""
        return self._selectors[0].end

    @property
    def nonfinite(self) -> int:
        """How many samples were NaN or infinite."""
        return sum(selector.nonfinite for selector in self._selectors)

    @property
    def noise(self) -> float:
        """The receivers' mean noise power in the latest block."""
        return float(np.mean([selector.noise for selector in self._selectors]))

    def take_best_score(self) -> float:
        """The highest since the last call, over the threshold or not."""
        score = super().take_best_score()
        return score and score + math.log10(self.decimation)

    def prepare(self, batch: int) -> None:
        """Compile. Small chunks will be collected until they amount to ``batch`` samples."""
        super().prepare(self.narrowing.longest_piece)
        settings = self._receivers.scanners[0].settings
        self._selectors = [
            Selector(self.narrowing, self.plan, settings, self._is_iq, batch)
            for _ in range(self._inputs)
        ]

    def reset(self, start: int) -> None:
        """Begin a stream at this index."""
        super().reset(-(-start // self.decimation))
        self._first_sample = start
        self._unscanned: Array | None = None
        self._unreleased: tuple[list[Array], float] | None = None
        self._waiting: list[Detection] = []
        for selector in self._selectors:
            selector.reset(start)

    def feed(self, samples: Array) -> list[Detection]:
        """Take the next samples. Returns the detections that they complete.

        With threads those may come two calls later, or from ``drain``.
        """
        given = columns_of(samples, self._inputs) if self._inputs > 1 else (samples,)
        # Samples that are refused must not break off the work on earlier ones.
        columns = list(map(self._selectors[0].convert, given))
        most, found = self._selectors[0].most, []
        for at in range(0, len(samples), most):
            found += self._advance(Selector.feed, [each[at : at + most] for each in columns])
            if self.options.threads == 1:
                found += self._catch_up()
        return found

    def drain(self) -> list[Detection]:
        """The detections that are complete."""
        return self._advance(Selector.drain) + self._catch_up()

    def flush(self) -> list[Detection]:
        """End the stream."""
        return self._advance(Selector.flush) + self._catch_up() + super().flush()

    def _advance(
        self, method: Callable[..., Array], *arguments: Sequence[Array]
    ) -> list[Detection]:
        """Select a piece, while the one before is scanned and the one before that is released."""
        select = partial(self._select, method, *arguments)
        # The longest come first, so that the threads end together.
        tasks: list[Callable[[], Any]] = [self._scan, select, self._finish]
        self._unreleased, self._unscanned, found = self._receivers.scanners[0].crew.run(tasks)
        return found

    def _catch_up(self) -> list[Detection]:
        found = self._finish()
        self._unreleased, self._unscanned = self._scan(), None
        found += self._finish()
        self._unreleased = None
        return found

    def _select(self, method: Callable[..., Array], *arguments: Sequence[Array]) -> Array | None:
        """A column for each channel of each receiver, if there are any samples."""
        pieces = list(map(method, self._selectors, *arguments))
        rows = pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
        return (rows.T if len(rows) > 1 else rows[0]) if rows.size else None

    def _scan(self) -> tuple[list[Array], float] | None:
        if self._unscanned is None:
            return None
        hits = (self._receivers.feed(self._unscanned) or []) + self._receivers.drain()
        return hits, self._frontier

    def _finish(self) -> list[Detection]:
        """Release the latest hits. The search without phase then takes the piece after theirs."""
        found = self._release(*self._unreleased) if self._unreleased else []
        if self._branch and self._unscanned is not None:
            self._branch.feed(self._unscanned)
        return found

    def _release(self, hits: list[Array], frontier: float) -> list[Detection]:
        if self._min_match:
            hits = [t[self._diluted(t[:, MATCH], t[:, SNR]) >= self._min_match] for t in hits]
        # Detections that share a working sample are put in order by their own.
        self._waiting += map(self.in_stream_units, super()._release(hits, frontier))
        self._waiting.sort(key=attrgetter("sample"))
        count = bisect_left(self._waiting, self.settled, key=attrgetter("sample"))
        found, self._waiting = self._waiting[:count], self._waiting[count:]
        return found

    def _diluted(self, match: Array | float, snr: Array | float) -> Array:
        """The match with the noise that the channel filter has left out."""
        return match / np.sqrt(1 + match**2 * (self.narrowing.dilution - 1) / (snr + 1e-30))

    def in_stream_units(self, found: Detection) -> Detection:
        step, rate_hz, centres = self.decimation, self._rate_hz, self.narrowing.centres
        receiver, channel = divmod(found.channel or 0, len(centres))
        whole = round(found.fraction * step)
        sample, fraction = found.sample * step + whole, found.fraction * step - whole
        own = (found.offset_hz or 0.0) / (rate_hz or 1.0)
        mixed = round((centres[channel] + self.narrowing.shift) * 2**64) * sample % 2**64 / 2**64
        cycles = own * whole + self.narrowing.shift * fraction + mixed
        sample = max(sample, self._first_sample)
        return msgspec.structs.replace(
            found,
            sample=sample,
            score=found.score + math.log10(step),
            match=float(self._diluted(found.match, 10 ** (found.snr_db / 10))),
            snr_db=found.snr_db - 10 * math.log10(self.narrowing.dilution),
            phase_rad=math.remainder(found.phase_rad + math.tau * cycles, math.tau),
            offset_hz=((own + centres[channel] + 0.5) % 1 - 0.5) * rate_hz if rate_hz else None,
            fraction=fraction,
            length=round(self._lengths[found.template] / (1 + (found.clock_error or 0))),
            time_s=(sample + fraction) / rate_hz if rate_hz else None,
            channel=receiver if self._inputs > 1 else None,
        )
