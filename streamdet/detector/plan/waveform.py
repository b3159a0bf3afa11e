"""A model's template as the detector meets it, and what the decision needs to know of it."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from streamdet.compiled.vector import LANES
from streamdet.detector import tuning
from streamdet.detector.options import Options
from streamdet.dsp.fft import fft_size
from streamdet.dsp.resample import resample
from streamdet.kfda.model import MAX_LENGTH, MIN_LENGTH, Model
from streamdet.stream import Array, InputError

_MOST_LINES = 8
_FEWEST_PIECES = 8


@dataclass(frozen=True)
class Waveform:
    """One template at the stream's rate, centred on 0 Hz."""

    name: str
    alpha: Array  # K-FDA's weights, of unit mean power
    template: Array  # of unit mean power
    distinct: Array  # the template less its lines: what a payload does not share
    scale: float  # the root-mean-square that was divided out
    depth: float  # the share of a burst's power that varies as the template does
    large: float  # how many samples carry its energy
    width: int  # of the correlation's main lobe, to half its height
    piece: int  # samples over which a residual is summed to measure its variance
    evenness: float  # the part of that variance for which all samples weigh alike
    dof: float  # the degrees of freedom of that measurement
    coupling: float  # radians per sample of carrier offset that mimic one sample of delay
    lost_mean: bool  # whether its own mean was taken off, so that a burst brings one
    has_mean: bool  # whether it can be told from a constant, so that a mean may be fitted
    piece_gain: float = 1.0  # undoes what the pieces miss of a filtered noise's variance
    clock_error: float | None = None  # of the transmitter that it stands for, if that is searched

    @cached_property
    def radius(self) -> int:
        """Sidelobes lie within this distance of a peak; a burst that follows at once does not."""
        length = len(self.template)
        return length - min(math.ceil(length / 10), 2 * self.width + 8)

    @cached_property
    def cell(self) -> int:
        """The pieces slide by this many samples, and are a whole number of times as long."""
        return _cell(self.piece)

    @cached_property
    def long_part(self) -> int:
        """The cells in each of the parts over which a match must be spread evenly."""
        return max(-(-len(self.template) // (tuning.PARTS * LANES)) * LANES // self.cell, 1)

    @cached_property
    def glance(self) -> int:
        """The step between the vectors of a window from which its levels are taken."""
        powers = np.abs(self.template) ** 2
        sums = np.add.reduceat([powers, powers**2], range(0, len(powers), LANES), axis=1)
        for step in range(int(self.large / tuning.GLANCE), 1, -1):
            # Some steps fall between the pulses of a periodic template.
            energy, squares = sums[:, ::step].sum(axis=1)
            if 2 * step * energy > len(powers) and energy**2 >= tuning.GLANCE * squares:
                return step * LANES
        return LANES

    @cached_property
    def has_lines(self) -> bool:
        """Whether it holds steady sinusoids, as a payload would."""
        return self.distinct is not self.template

    @cached_property
    def sidelobes(self) -> float:
        """The mean squared match with itself, from beyond the main lobe to half its length away."""
        length = len(self.template)
        own = autocorrelation(self.template, length // 2 + 1) / length
        return float(np.mean(np.abs(own[min(2 * self.width, length // 2) : length // 2 + 1]) ** 2))

    @cached_property
    def peak(self) -> float:
        """The largest power of a sample."""
        return float(np.abs(self.template).max() ** 2)

    @cached_property
    def crest(self) -> float:
        """The peak over the geometric mean of the powers, each weighted by itself."""
        powers = np.abs(self.template) ** 2
        return self.peak / math.exp(np.average(np.log(powers + 1e-30), weights=powers))

    @cached_property
    def share(self) -> float:
        """Of its energy that lies outside its lines."""
        return float(np.mean(np.abs(self.distinct) ** 2))

    @cached_property
    def has_gaps(self) -> bool:
        """Whether its envelope is far from constant."""
        return self.large <= 0.8 * len(self.template)

    @cached_property
    def is_keyed(self) -> bool:
        """Whether its kind of signal may carry one real number a symbol, as BPSK and FSK do."""
        return abs(np.mean(self.template**2)) > 0.5 or not self.has_gaps

    @cached_property
    def duration(self) -> float:
        """The root-mean-square spread of its energy in time, in samples."""
        return max(math.sqrt(np.average(self.times**2, weights=abs(self.template) ** 2)), 0.5)

    @cached_property
    def mirrored(self) -> tuple[float, int]:
        """Its best squared match with its own conjugate, and the delay that gives it."""
        size, length = fft_size(2 * len(self.template)), len(self.template)
        own, mirror = np.fft.fft([self.template, self.template.conj()], size)
        matches = np.abs(np.fft.ifft(own * mirror.conj())) ** 2 / length**2
        return min(float(matches.max()), 1.0), (int(matches.argmax()) + length) % size - length

    @cached_property
    def times(self) -> Array:
        """Each sample's index, counted from the centre of the energy."""
        index = np.arange(len(self.template))
        return index - np.average(index, weights=np.abs(self.template) ** 2)

    @cached_property
    def derivatives(self) -> Array:
        """The template's first two derivatives by delay."""
        # Mirrored, the template has no jump at its ends to ring.
        spectrum = np.fft.fft(np.concatenate([self.template, self.template[::-1]]))
        by_delay = -2j * np.pi * np.fft.fftfreq(len(spectrum))
        length = len(self.template)
        both = np.array(
            [np.fft.ifft(spectrum * by_delay**order)[:length].copy() for order in (1, 2)]
        )
        return both if np.iscomplexobj(self.template) else both.real


def stream_length(model: Model, rate_hz: float | None) -> int:
    """How many samples a model's template has at the stream's rate."""
    length = round(len(model.template) * rate_ratio(model, rate_hz))
    if not MIN_LENGTH <= length <= MAX_LENGTH:
        raise InputError(
            f"at {rate_hz:g} samples a second the template {model.name!r}, made for "
            f"{model.rate_hz:g}, has {length:,} samples, not {MIN_LENGTH} to {MAX_LENGTH:,}: "
            "check both rates"
        )
    return length


def rate_ratio(model: Model, rate_hz: float | None) -> float:
    """The stream's samples for each of the template's."""
    return rate_hz / model.rate_hz if rate_hz and model.rate_hz else 1


def at_stream_rate(model: Model, rate_hz: float | None, clock_error: float = 0.0) -> list[Array]:
    """A model's weights and template, resampled for another rate or a clock that is so fast."""
    pair = [model.alpha, model.template]
    if stream_length(model, rate_hz) == len(model.template) and not clock_error:
        return pair
    return [resample(each, rate_ratio(model, rate_hz) / (1 + clock_error)) for each in pair]


def refuse_cut(model: Model, filtered: Array) -> None:
    """Raise InputError if a channel filter has left little of a model's template."""
    if _rms(filtered) < 0.5 * _rms(model.template):
        raise InputError(
            f"most of the template {model.name!r} lies outside --bandwidth: widen it, and give "
            "the template centred on 0 Hz"
        )


def make_waveform(
    model: Model, options: Options, channel: Array, clock_error: float = 0.0
) -> Waveform:
    """Do to a model's template what is done to the stream. ``channel`` is the channel filter."""
    pair = at_stream_rate(model, options.rate_hz, clock_error)
    pair = [_filtered(values, channel) for values in pair]
    if len(channel) > 1:
        refuse_cut(model, pair[1])
    powers = np.abs(pair[1] / _rms(pair[1])) ** 2
    depth, lost_mean = 1.0, options.envelope
    if options.envelope:
        magnitude = np.abs(pair[1])
        depth = 1 - (magnitude.mean() / _rms(magnitude)) ** 2
        pair = [magnitude - magnitude.mean()] * 2
        if _rms(pair[1]) < 0.05 * magnitude.mean():
            raise InputError(
                f"the template {model.name!r} has a constant envelope: leave out --envelope, or "
                "write an on-off template as 0 and 1"
            )
    elif options.has_dc and has_baseline(pair[1]) and not model.paper:
        pair, lost_mean = [values - values.mean() for values in pair], True
        powers = np.abs(pair[1] / _rms(pair[1])) ** 2
    alpha, template = (values / _rms(values) for values in pair)
    is_filled = 4 * effective_count(np.abs(template) ** 2) > len(template)
    distinct = _without_lines(template) if is_filled else template
    (piece, evenness, dof), width = _pieces(distinct), main_lobe(alpha)
    return Waveform(
        name=model.name,
        alpha=alpha,
        template=template,
        distinct=distinct,
        scale=_rms(pair[1]),
        depth=depth,
        lost_mean=lost_mean,
        large=effective_count(powers),
        width=width,
        piece=piece,
        evenness=evenness,
        dof=dof,
        coupling=_coupling(template, width),
        has_mean=abs(template.mean()) ** 2 < 0.9,
        clock_error=clock_error if options.most_clock_error else None,
    )


def in_filtered_noise(w: Waveform, edge: float) -> Waveform:
    """The waveform, for noise that reaches only so many cycles per sample either side.

    Short pieces also look beyond the template's band, and find no noise there.
    """
    lags = np.arange(1 - len(w.distinct), len(w.distinct))
    own = autocorrelation(w.distinct, len(w.distinct) - 1)
    shared = own[lags].real * np.sinc(2 * edge * lags)
    seen = shared @ np.maximum(1 - np.abs(lags) / w.piece, 0)
    return replace(w, piece_gain=float(shared.sum() / seen))


def _filtered(values: Array, taps: Array) -> Array:
    """A waveform through a symmetric filter, cut to its own length."""
    if len(taps) == 1:
        return values
    size = fft_size(len(values) + len(taps))
    out = np.fft.ifft(np.fft.fft(values, size) * np.fft.fft(taps, size))
    out = out[len(taps) // 2 :][: len(values)]
    return out if np.iscomplexobj(values) else out.real


def has_baseline(template: Array) -> bool:
    """Whether its mean is a level that it rides on, which the stream loses with its DC.

    An on-off signal has a large mean too, but rests at zero. A bare tone has nothing else.
    """
    template = template / _rms(template)
    resting = np.mean(np.abs(template) < 0.25)
    return 0.5 < abs(template.mean()) ** 2 < 0.99 and bool(resting < 0.1)


def _without_lines(template: Array) -> Array:
    """Take out the steady sinusoids: an on-off carrier, FSK's tones, a 0101 preamble."""
    rest, index = template.astype(complex), np.arange(len(template))
    size, best = _padded(len(template)), template
    for _ in range(_MOST_LINES):
        spectrum = np.fft.fft(rest, size)
        top = int(np.argmax(np.abs(spectrum)))
        line = spectrum[top] / len(index) * np.exp(2j * np.pi * top / len(spectrum) * index)
        rest = rest - line
        left, share = np.mean(np.abs(rest) ** 2), abs(line[0]) ** 2
        if left < 0.1 or share < 0.03:
            break
        dof = len(index) / _correlation_length(rest)
        if share * dof > (tuning.LINE + math.log(dof)) * (left + share):
            best = rest
    return best if np.iscomplexobj(template) or best is template else best.real


def _padded(length: int) -> int:
    """A transform that places a line finely, or for a long template spares memory."""
    return fft_size(length * (8 if length < 1 << 16 else 2))


def _correlation_length(values: Array) -> float:
    """Samples per degree of freedom: the sum of the squared autocorrelation over its main part."""
    lags = np.abs(autocorrelation(values, len(values))) ** 2
    sums = 2 * np.cumsum(lags[: len(values)] / lags[0]) - 1
    # Later lags hold only the sidelobes of this one realisation.
    beyond = np.arange(len(values)) >= 3 * sums
    reach = int(np.argmax(beyond)) if beyond.any() else len(values) - 1
    return max(float(sums[reach] / (1 + 2 * reach / len(values) * beyond.any())), 1.0)


def _cell(piece: int) -> int:
    return 1 << max(piece // tuning.CELLS, 1).bit_length() - 1


def _pieces(distinct: Array) -> tuple[int, float, float]:
    """The length of the sliding pieces of a residual, their evenness and degrees of freedom."""
    powers, span = np.abs(distinct) ** 2, _correlation_length(distinct)
    piece = min(tuning.PIECE * span, 1.5 * effective_count(powers) / _FEWEST_PIECES)
    cell = _cell(int(piece + 0.25))
    piece = round(piece / cell) * cell if cell > 1 else max(int(piece + 0.25), 1)
    # Where samples are independent, those under the template's gaps tell of the clutter too.
    evenness = 0.5 * (piece == 1 and span < 2)
    powers = powers * (1 - evenness) + powers.mean() * evenness
    # Sliding sums weigh the lags by a triangle.
    pairs, triangle = autocorrelation(powers, piece).real[:piece], 1 - np.arange(piece) / piece
    return piece, evenness, float(powers.sum() ** 2 / (2 * pairs @ triangle**2 - pairs[0]))


def _coupling(template: Array, width: int) -> float:
    """For a chirp, the carrier offset that undoes a delay of one sample. Otherwise 0."""
    lag, size = 2 * width, _padded(len(template))
    # The ambiguity function at a delay that would otherwise ruin the match.
    matches = np.abs(np.fft.fft(template[lag:] * template[:-lag].conj(), size)) / len(template)
    top = int(np.argmax(matches))
    is_ridge = np.iscomplexobj(template) and matches[top] > 0.8 > 0.5 > matches[0]
    return float(2 * np.pi * np.fft.fftfreq(size)[top] / lag) if is_ridge else 0.0


def main_lobe(alpha: Array) -> int:
    """The lag at which the autocorrelation of the varying part first falls under a half."""
    lags = np.abs(autocorrelation(alpha - alpha.mean(), len(alpha)))
    return max(1, int(np.argmax(lags < lags[0] / 2)))


def autocorrelation(values: Array, reach: int) -> Array:
    """Indexed by lag, which may be negative. It holds up to this many either way."""
    return np.fft.ifft(np.abs(np.fft.fft(values, fft_size(len(values) + reach))) ** 2)


def effective_count(powers: Array) -> float:
    """How many equal powers would add up and vary as these do."""
    return float(powers.sum() ** 2 / (powers**2).sum())


def _rms(values: Array) -> float:
    peak = np.abs(values).max()
    return float(peak * np.sqrt(np.mean(np.abs(values / peak) ** 2))) if peak else 0.0
