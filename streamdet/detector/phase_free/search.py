"""Seeks the templates that share a front in what that front makes of the stream."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import msgspec
import numpy as np

from streamdet.detector import hits, tuning
from streamdet.detector.clocks.fit import ClockFit
from streamdet.detector.compete import Competition, rivalries
from streamdet.detector.events import describe
from streamdet.detector.options import Options
from streamdet.detector.phase_free.estimate import estimate, make_sought
from streamdet.detector.phase_free.front import FrontStream
from streamdet.detector.phase_free.keying import Front, front_for
from streamdet.detector.phase_free.merge import in_band
from streamdet.detector.phase_free.pattern import Pattern
from streamdet.detector.phase_free.reference import ESTIMATES, PATTERN
from streamdet.detector.plan.plan import HISTORY, make_plan, make_waveforms
from streamdet.detector.plan.threshold import COMMONEST, RAREST
from streamdet.detector.plan.waveform import at_stream_rate
from streamdet.detector.scanner import WARM_UP, Scanner
from streamdet.dsp.framing import Framer, Span
from streamdet.kfda.model import Model
from streamdet.stream import Array, Detection

_COLUMNS = hits.GAINS + 2 + ESTIMATES


class PhaseFreeSearch:
    """Takes the stream's samples, and gives findings in the stream's indices and units."""

    def __init__(
        self, front: Front, patterns: dict[str, Pattern], options: Options, pfa: float, share: float
    ) -> None:
        """It may cause this share of the false alarms, whose chance is ``pfa`` a sample."""
        self.front, self._patterns, self._rate_hz = front, patterns, options.rate_hz
        centre = math.tau * options.offsets_hz[0] / (options.rate_hz or 1)
        powers = np.abs(np.fft.fft(taps := front.taps(0), 2 * len(taps))) ** 2
        self._noise_gain = float(powers.mean())
        # Outputs for each independent value of the noise.
        colour = max(float(np.mean(powers**2)) / self._noise_gain**2 / front.step, 1.0)
        holdoff = None if options.holdoff is None else options.holdoff // front.step
        self.options = Options(
            pfa=(own_pfa := max(min(pfa * share * front.step, COMMONEST), RAREST)),
            clock_error=options.clock_error,
            min_match=options.min_match,
            holdoff=holdoff,
            polarity="either" if front.lag else "positive",
        )
        self._score_shift = math.log10(own_pfa / pfa)
        models = [pattern.model(name) for name, pattern in patterns.items()]
        waveforms = make_waveforms(models, replace(self.options, envelope=not front.lag))
        plan = make_plan(models[0], waveforms, self.options, front.lag > 0, 1)
        # A tone has become a constant by now, so there is nothing to whiten.
        self.plan = replace(plan, whitens=False)
        self._rules = rivalries(self.plan, holdoff)
        self._clock_fit = ClockFit(self.plan, self._rules)
        self._framer = Framer(*plan.grid, plan.grid.size, front.lag > 0, 1)
        self._scanner: Scanner | None = None
        self._stream, self._threads = (
            FrontStream(front, centre, 3 * plan.grid.size),
            options.threads,
        )
        searched = [plan.waveforms[search.waveform] for search in plan.searches]
        records, weights = (
            np.zeros(len(searched), PATTERN),
            [w.template * w.scale for w in searched],
        )
        for index, w in enumerate(searched):
            # The match alone, with no level of noise to go by, must bear most of a hit out.
            dof = len(w.template) / colour * (1 if front.lag else 0.5)
            least = math.sqrt(-math.expm1(-tuning.BORNE_OUT * plan.threshold / dof))
            p = patterns[w.name]
            records[index] = len(w.template), least, p.power / p.product, p.mean, p.turn
        self.sought = make_sought(front, centre, plan.grid.size // 2, records, weights)
        self.names = [w.name for w in searched]
        # Each search's template in the stream's samples, and what takes its powers to the stream's.
        self._lengths = np.array(
            [round(patterns[w.name].length / (1 + (w.clock_error or 0))) for w in searched]
        )
        self._units = front.step * np.array(
            [patterns[name].power / patterns[name].variance for name in self.names]
        )
        self.reset(0)

    @property
    def delay(self) -> int:
        """The most by which ``settled`` trails the input, in samples."""
        outputs = self.plan.grid.size + self.plan.slack + self._clock_fit.delay
        outputs += self._competition.delay + 2
        return outputs * self.front.step + self._stream.ahead

    @property
    def memory(self) -> int:
        """As the detector's, without the delay."""
        return (WARM_UP + 2 * HISTORY + 1) * self.plan.grid.hop * self.front.step

    def prepare(self) -> None:
        """Compile."""
        self._scanner = Scanner(self.plan, self._threads)
        self._scanner.run(self._framer.idle())
        self._stream.prepare()
        self._clock_fit.prepare()
        self._keep(np.zeros((0, hits.GAINS + 2)))

    def take_best_score(self) -> float:
        """The highest since the last call."""
        evidence = self._scanner.take_best_evidence() if self._scanner else 0.0
        return (
            (evidence - self.plan.log_trials) / math.log(10) + self._score_shift if evidence else 0
        )

    def reset(self, start: int) -> None:
        """Begin a stream at this index."""
        self._start, self.settled = start, -math.inf
        self._stream.reset(start)
        self._clock_fit.reset()
        self._framer.reset(start // self.front.step)
        self._competition = Competition(self._rules, _COLUMNS)
        self._hits: list[Array] = []
        if self._scanner:
            self._scanner.forget()

    def feed(self, samples: Array) -> None:
        """Take the next samples."""
        for outputs in self._stream.feed(samples):
            self._scan(self._framer.feed(outputs))

    def release(self, has_ended: bool) -> Array | None:
        """The winners that are complete, in order. All before ``settled`` are then out."""
        if has_ended:
            self.feed(np.zeros(self._stream.ahead, np.complex64))
        self._scan(self._framer.flush() if has_ended else self._framer.drain())
        scanned = self._framer.next_block * self.plan.grid.hop - self.plan.slack
        frontier = math.inf if has_ended else scanned
        refined, frontier = self._clock_fit.release(self._hits, frontier)
        winners, self._hits = self._competition.release(refined, frontier), []
        self.settled = (frontier - self._competition.delay - 1) * self.front.step
        return winners

    def in_band(self, winners: Array) -> Array:
        """The winners as the merger compares them."""
        searches = winners[:, hits.SEARCH].astype(int)
        positions = (winners[:, hits.SAMPLE] + winners[:, hits.FRACTION]) * self.front.step
        samples, lengths = np.maximum(np.rint(positions), self._start), self._lengths[searches]
        return in_band(winners, self._rules[searches], samples, lengths, self._units[searches])

    def describe(self, winners: Array) -> list[Detection]:
        """The winners in the stream's indices and units."""
        found = describe(self.plan, None, winners[:, :-ESTIMATES], 0)
        columns = winners[:, hits.SAMPLE].tolist(), *winners[:, -ESTIMATES:].T.tolist()
        return list(map(self._restate, found, *columns))

    def _restate(
        self, found: Detection, output: float, omega: float, signal: float, noise: float
    ) -> Detection:
        pattern, noise = self._patterns[found.template], noise / self._noise_gain
        position = (output + found.fraction) * self.front.step
        sample, rate_hz = max(round(position), self._start), self._rate_hz
        fraction = position - round(position)
        return msgspec.structs.replace(
            found,
            sample=sample,
            score=found.score + self._score_shift,
            snr_db=10 * math.log10(signal / max(noise, 1e-12 * signal, 1e-300) + 1e-10),
            phase_rad=0.0,
            offset_hz=((omega / math.tau + 0.5) % 1 - 0.5) * rate_hz if rate_hz else None,
            fraction=fraction,
            amplitude=math.sqrt(signal / pattern.power) / pattern.scale,
            length=round(pattern.length / (1 + (found.clock_error or 0))),
            time_s=(sample + fraction) / rate_hz if rate_hz else None,
        )

    def _scan(self, spans: Iterable[Span]) -> None:
        assert self._scanner
        for span in spans:
            for table in self._scanner.run(span):
                self._keep(table)

    def _keep(self, table: Array) -> None:
        """Add the estimates to the hits that stand, while the front still has their samples."""
        stream, out = self._stream, np.empty((len(table), _COLUMNS))
        if count := estimate(table, self.sought, stream.z, stream.origin, stream.first, out):
            self._hits.append(out[:count])


def make_searches(
    models: Sequence[Model], names: Sequence[str], options: Options, pfa: float
) -> list[PhaseFreeSearch]:
    """A search for each front that the templates need; none if none is FSK or on-off."""
    groups: dict[Front, dict[str, Pattern]] = {}
    for model, name in zip(models, names, strict=True):
        template = at_stream_rate(model, options.rate_hz)[1]
        front = None if options.envelope or model.paper else front_for(template, options)
        if (
            front
            and len(template) >= front.step
            and (pattern := Pattern(model, template, front)).is_telling()
        ):
            groups.setdefault(front, {})[name] = pattern
    share = tuning.PHASE_FREE_SHARE / max(len(groups), 1)
    return [PhaseFreeSearch(*group, options, pfa, share) for group in groups.items()]
