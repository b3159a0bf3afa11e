"""Seeks the templates that share a front in what that front makes of the stream."""

import math
from collections.abc import Sequence
from dataclasses import replace

import msgspec
import numpy as np

from streamdet.detector import hits, tuning
from streamdet.detector.compete import Competition, rivalries
from streamdet.detector.events import describe
from streamdet.detector.options import Options
from streamdet.detector.phase_free.front import FrontStream
from streamdet.detector.phase_free.keying import Front, front_for
from streamdet.detector.phase_free.merge import Finding, finding
from streamdet.detector.phase_free.reference import POWER, PRODUCT, TURN, as_amplitude, products
from streamdet.detector.plan.plan import HISTORY, make_plan, make_waveforms
from streamdet.detector.plan.threshold import COMMONEST, RAREST
from streamdet.detector.plan.waveform import at_stream_rate, make_waveform
from streamdet.detector.scanner import WARM_UP, Scanner
from streamdet.dsp.framing import Framer
from streamdet.kfda.model import MIN_LENGTH, Model
from streamdet.stream import Array

_ESTIMATES = 3  # columns after a hit's own: radians per sample, and the signal and noise powers
_QUIET_PARTS = 8


class Pattern:
    """What a front makes of a template."""

    def __init__(self, model: Model, template: Array, front: Front) -> None:
        self.scale = float(np.abs(template).max())
        template = template / self.scale
        whole = (len(template) - front.lag * front.decimation) // front.step
        rows = products(front, template)[:, : max(whole, 1)]
        values = as_amplitude(rows[PRODUCT]) if front.lag else np.sqrt(rows[POWER].real)
        centred = values - values.mean()
        self.length, self.power = len(template), float(np.mean(np.abs(template) ** 2))
        self.mean, self.variance = complex(values.mean()), float(centred.var())
        # What the estimates find in the template itself.
        self.turn = complex(rows[TURN].sum() if front.lag else rows[TURN] @ centred)
        self.product = abs(np.vdot(centred, rows[PRODUCT])) / len(values)
        self.values, self._model = centred if front.lag else values, model

    def model(self, name: str) -> Model:
        """With the template's own g: the front has left few impulses for it."""
        return replace(
            self._model, template=self.values, alpha=self.values, name=name, rate_hz=None
        )

    def is_telling(self) -> bool:
        """Whether it has enough symbols to be told from a payload without the carrier's help."""
        if (
            len(self.values) < max(MIN_LENGTH, tuning.ENOUGH_DOF)
            or self.variance < 0.05 * self.power
        ):
            return False
        options = Options(envelope=not np.iscomplexobj(self.values))
        return (
            make_waveform(self.model(self._model.name), options, np.ones(1)).dof
            >= tuning.PHASE_FREE_DOF
        )


class PhaseFreeSearch:
    """Takes the stream's samples, and gives findings in the stream's indices and units."""

    def __init__(
        self, front: Front, patterns: dict[str, Pattern], options: Options, pfa: float, share: float
    ) -> None:
        """It may cause this share of the false alarms, whose chance is ``pfa`` a sample."""
        self.front, self._patterns, self._rate_hz = front, patterns, options.rate_hz
        self._centre = math.tau * options.offsets_hz[0] / (options.rate_hz or 1)
        self._stream, self._threads = FrontStream(front, self._centre), options.threads
        powers = np.abs(np.fft.fft(taps := front.taps(0), 2 * len(taps))) ** 2
        self._noise_gain = float(powers.mean())
        # Outputs for each independent value of the noise.
        self._colour = max(float(np.mean(powers**2)) / self._noise_gain**2 / front.step, 1.0)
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
        self._framer = Framer(*plan.grid, 0, front.lag > 0, 1)
        self._scanner: Scanner | None = None
        self.reset(0)

    @property
    def delay(self) -> int:
        """The most by which ``settled`` trails the input, in samples."""
        outputs = self.plan.grid.size + self.plan.slack + self._competition.delay + 2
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
        self._framer.reset(start // self.front.step)
        self._competition = Competition(self._rules, hits.GAINS + 2 + _ESTIMATES)
        self._recent = np.zeros((3, 0), np.complex64)  # the front's latest outputs
        self._hits: list[Array] = []
        if self._scanner:
            self._scanner.forget()

    def feed(self, samples: Array) -> None:
        """Take the next samples."""
        for outputs in self._stream.feed(samples):
            self._scan(outputs)

    def release(self, has_ended: bool) -> list[Finding]:
        """The findings that are complete, in order. All before ``settled`` are then out."""
        if has_ended:
            self.feed(np.zeros(self._stream.ahead, np.complex64))
        self._scan(self._stream.drain(), has_ended)
        scanned = self._framer.next_block * self.plan.grid.hop - self.plan.slack
        frontier = math.inf if has_ended else scanned
        winners, self._hits = self._competition.release(self._hits, frontier), []
        self.settled = (frontier - self._competition.delay - 1) * self.front.step
        return [] if winners is None else [self._finding(row) for row in winners]

    def _scan(self, outputs: Array, has_ended: bool = False) -> None:
        assert self._scanner
        self._recent = np.concatenate([self._recent[:, -2 * self.plan.grid.size :], outputs], 1)
        values = as_amplitude(outputs[PRODUCT]) if self.front.lag else np.sqrt(outputs[POWER].real)
        tables = [table for span in self._framer.feed(values) for table in self._scanner.run(span)]
        for spans in (self._framer.drain, self._framer.flush)[: 1 + has_ended]:
            tables += [table for span in spans() for table in self._scanner.run(span)]
        for hit in (hit for table in tables for hit in table):
            if self._stands_out(hit) and (estimates := self._estimate(hit)):
                self._hits.append(np.r_[hit, estimates][None])

    def _stands_out(self, hit: Array) -> bool:
        """Whether the match alone, with no level of noise to go by, bears most of a hit out."""
        length = self._rules[int(hit[hits.SEARCH])]["length"]
        dof = length / self._colour * (1 if self.front.lag else 0.5)
        return bool(
            hit[hits.MATCH] ** 2 > -math.expm1(-tuning.BORNE_OUT * self.plan.threshold / dof)
        )

    def _estimate(self, hit: Array) -> tuple[float, float, float] | None:
        """The columns that follow a hit's own, or None if it is the template's inverse."""
        w = self.plan.waveforms[self.plan.searches[int(hit[hits.SEARCH])].waveform]
        pattern, front = self._patterns[w.name], self.front
        at = int(hit[hits.SAMPLE]) - self._framer.end + self._recent.shape[1]
        window = self._recent[:, max(at, 0) : at + len(w.template)].astype(complex)
        weights = w.template[max(-at, 0) :][: window.shape[1]] * w.scale
        product = np.vdot(weights, window[PRODUCT]) / len(weights)
        # Inverted bits give the same product on another carrier, but with the opposite mean.
        mean = as_amplitude(window[PRODUCT]).mean()
        if front.lag and (mean * np.conj(product * pattern.mean)).real < 0:
            return None
        turn = window[TURN].sum() if front.lag else window[TURN] @ weights
        omega = _nearest(turn * pattern.turn.conjugate(), front.decimation, self._centre)
        if front.lag:
            omega = _nearest(product, front.lag * front.decimation, omega)
        signal = abs(product) / pattern.product * pattern.power
        # The noise is what the signal leaves of the window, or the quietest stretch before it.
        noise = max(window[POWER].real.mean() - signal, 0.01 * signal)
        before = self._recent[POWER, max(at - self.plan.grid.size // 2, 0) : max(at, 0)].real
        for part in np.array_split(before, _QUIET_PARTS) if len(before) >= _QUIET_PARTS else ():
            noise = min(noise, float(part.mean()))
        return omega, signal, noise / self._noise_gain

    def _finding(self, row: Array) -> Finding:
        hit, (omega, signal, noise), step = (
            row[:-_ESTIMATES],
            row[-_ESTIMATES:].tolist(),
            self.front.step,
        )
        (found,) = describe(self.plan, None, hit[None], 0)
        pattern = self._patterns[found.template]
        position = float(hit[hits.SAMPLE] + found.fraction) * step
        sample, rate_hz = max(round(position), self._start), self._rate_hz
        fraction = position - round(position)
        found = msgspec.structs.replace(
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
        rule = self._rules[int(hit[hits.SEARCH])]
        return finding(found, hit, rule, False, step * pattern.power / pattern.variance)


def _nearest(product: complex, lag: int, guess: float) -> float:
    """The frequency nearest a guess that gives a product with this lag its phase."""
    return guess + float(np.angle(product * np.exp(-1j * guess * lag))) / lag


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
