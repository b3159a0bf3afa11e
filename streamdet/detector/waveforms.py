"""The templates as the correlator meets them: at its rate, in its channel, at each frequency."""

import math
from collections.abc import Sequence
from itertools import chain, count
from typing import NamedTuple

import numpy as np

from streamdet.detector.options import Options
from streamdet.detector.threshold import duration
from streamdet.dsp.channel import Channel
from streamdet.dsp.fft import fft_size
from streamdet.dsp.resample import resample
from streamdet.kfda.model import MAX_LENGTH, MIN_LENGTH, Model
from streamdet.stream import Array, InputError

_SCALLOP_DB = 0.35  # lost midway between two frequency hypotheses


class Waveform(NamedTuple):
    """One model's weights and template, both of unit mean power."""

    name: str
    alpha: Array
    template: Array
    scale: float  # the root-mean-square that was divided out
    source_length: int
    large: float  # how many samples carry its energy
    width: int  # of the correlation's main lobe, to half its height

    @property
    def radius(self) -> int:
        """Sidelobes lie within this distance of a peak; a burst that follows at once does not."""
        length = len(self.template)
        return length - min(math.ceil(length / 10), 2 * self.width + 8)

    @property
    def slack(self) -> float:
        """How far a timing estimate may lie from the correlation's peak."""
        return max(0.75, self.width / 2)


def length_in_stream(model: Model, rate_hz: float | None) -> int:
    """The template's length at the stream's sample rate."""
    length = round(
        len(model.template) * (rate_hz / model.rate_hz if rate_hz and model.rate_hz else 1)
    )
    if not MIN_LENGTH <= length <= MAX_LENGTH:
        raise InputError(
            f"at {rate_hz:g} samples a second the template {model.name!r}, made for "
            f"{model.rate_hz:g}, has {length:,} samples, not {MIN_LENGTH} to {MAX_LENGTH:,}: "
            "check both rates"
        )
    return length


def adapt(model: Model, options: Options, channel: Channel | None) -> Waveform:
    """Do to a model's template what is done to the stream."""
    length = length_in_stream(model, options.rate_hz)
    pair = [model.alpha, model.template]
    if length != len(model.template) and options.rate_hz and model.rate_hz:
        pair = [resample(values, options.rate_hz / model.rate_hz) for values in pair]
    if channel:
        whole, pair = _rms(pair[1]), [channel.narrow(values) for values in pair]
        if _rms(pair[1]) < 0.5 * whole:
            raise InputError(
                f"most of the template {model.name!r} lies outside --bandwidth: widen it, and give "
                "the template centred on 0 Hz"
            )
    powers = np.abs(pair[1] / _rms(pair[1])) ** 2
    large = powers.sum() ** 2 / (powers**2).sum()
    if options.envelope:
        magnitude = np.abs(pair[1])
        pair = [magnitude - magnitude.mean()] * 2
        if _rms(pair[1]) < 0.05 * magnitude.mean():
            raise InputError(
                f"the template {model.name!r} has a constant envelope: leave out --envelope, or "
                "write an on-off template as 0 and 1"
            )
    alpha, template = (values / _rms(values) for values in pair)
    return Waveform(model.name, alpha, template, _rms(pair[1]), length, large, _main_lobe(alpha))


def named_apart(waveforms: Sequence[Waveform]) -> list[Waveform]:
    """The same waveforms, with -2, -3 and so on after a name that is already taken."""
    named: dict[str, Waveform] = {}
    for waveform in waveforms:
        names = chain([waveform.name], (f"{waveform.name}-{number}" for number in count(2)))
        name = next(name for name in names if name not in named)
        named[name] = waveform._replace(name=name)
    return list(named.values())


def hypotheses(template: Array, centre: float, reach: float) -> Array:
    """Frequencies, in radians per sample, that leave no part of ``centre ± reach`` far from one."""
    spacing = 2 * math.sqrt(_SCALLOP_DB * math.log(10) / 10) / max(duration(template), 0.5)
    steps = max(1, math.ceil(2 * reach / spacing))
    return centre + reach * (2 * np.arange(steps) + 1 - steps) / steps


def with_derivatives(waveform: Waveform) -> Array:
    """Alpha, the template, and the template's first two derivatives by delay."""
    template = waveform.template
    # Mirrored, the template has no jump at its ends to ring.
    spectrum = np.fft.fft(np.concatenate([template, template[::-1]]))
    by_delay = -2j * np.pi * np.fft.fftfreq(len(spectrum))
    derivatives = np.fft.ifft(spectrum * by_delay ** np.array([[1], [2]]))[:, : len(template)]
    return np.array([waveform.alpha, template, *derivatives])


def _main_lobe(alpha: Array) -> int:
    """The lag at which the autocorrelation of the varying part first falls under a half."""
    spectrum = np.fft.fft(alpha - alpha.mean(), fft_size(2 * len(alpha)))
    lags = np.abs(np.fft.ifft(np.abs(spectrum) ** 2))
    return max(1, int(np.argmax(lags < lags[0] / 2)))


def _rms(values: Array) -> float:
    peak = np.abs(values).max()
    return float(peak * np.sqrt(np.mean(np.abs(values / peak) ** 2))) if peak else 0.0
