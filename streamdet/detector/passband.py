"""A real template on a carrier is sought as its complex envelope, at any phase of that carrier.

A path or a filter shifts the phase, which no delay undoes for a signal that is not narrow.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import msgspec
import numpy as np

from streamdet.detector import tuning
from streamdet.detector.options import Options, ShiftedOptions
from streamdet.detector.plan.waveform import rate_ratio
from streamdet.dsp.fft import fft_size
from streamdet.kfda.band import occupied_band
from streamdet.kfda.model import Model
from streamdet.stream import Detection

# A shorter template's band is too uncertain, and its envelope reaches beyond its ends.
_SHORTEST = 32


class Passband(NamedTuple):
    """The search that stands for the user's."""

    models: Sequence[Model]
    options: Options
    carrier: float  # cycles per sample
    has_rate: bool  # whether the user gave one

    def restate(self, found: Detection) -> Detection:
        """One of its detections, in terms of the real template."""
        assert self.options.rate_hz and found.offset_hz is not None
        phase = found.phase_rad + math.tau * self.carrier * found.fraction
        offset_hz = found.offset_hz - self.carrier * self.options.rate_hz
        return msgspec.structs.replace(
            found,
            phase_rad=math.remainder(phase, math.tau),
            offset_hz=offset_hz if self.has_rate else None,
            time_s=found.time_s if self.has_rate else None,
        )


def as_passband(models: Sequence[Model], options: Options, pfa: float) -> Passband | None:
    """For a real stream. None if a template reaches 0 Hz, none needs it, or the options differ."""
    is_told = options.has_offset or options.bandwidth_hz is not None or options.envelope
    if is_told or options.polarity != "either":
        return None
    if any(m.paper or np.iscomplexobj(m.template) or len(m.template) < _SHORTEST for m in models):
        return None
    rate = options.rate_hz or 1.0
    ratios = [1 / rate_ratio(model, options.rate_hz) for model in models]
    bands = np.array([occupied_band(m.template, tuning.WHOLE_BAND, one_sided=True) for m in models])
    low, high = float(min(bands[:, 0] * ratios)), float(max(bands[:, 1] * ratios))
    reach = options.max_offset_hz / rate + high * options.most_clock_error
    if min(low, 0.5 - high) - reach < tuning.CLEAR_OF_MIRROR * (high - low + 2 * reach):
        return None
    if not reach and min(map(_match_in_quadrature, models)) > tuning.DELAY_WILL_DO:
        return None
    carrier = (low + high) / 2
    pairs = zip(models, ratios, strict=True)
    envelopes = [_envelope(model, carrier / ratio, options) for model, ratio in pairs]
    tuned = replace(
        ShiftedOptions(**vars(options)),
        rate_hz=rate,
        false_alarms=None,
        pfa=pfa,
        offset_hz=carrier * rate,
        max_offset_hz=reach * rate,
    )
    return Passband(envelopes, tuned, carrier, options.rate_hz is not None)


def _match_in_quadrature(model: Model) -> float:
    """The best squared match, over all delays, with the same waveform a quarter turn on."""
    size = fft_size(2 * len(model.template))
    powers = np.abs(np.fft.rfft(model.template, size)) ** 2
    return float((np.fft.irfft(1j * powers).max() / np.fft.irfft(powers)[0]) ** 2)


def _envelope(model: Model, carrier: float, options: Options) -> Model:
    """The template's positive frequencies, moved down. Like a burst's, they are half of it."""
    length = len(model.template)
    spectrum = np.fft.rfft(model.template, fft_size(1.1 * length))
    values = np.fft.ifft(spectrum, 2 * (len(spectrum) - 1))[:length]
    values = values * np.exp(-1j * math.tau * carrier * np.arange(length))
    rate_hz = model.rate_hz if options.rate_hz else None
    return replace(model, template=values, alpha=values, rate_hz=rate_hz)
