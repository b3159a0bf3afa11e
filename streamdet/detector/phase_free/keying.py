"""Recognises FSK and on-off keying in a template's samples, and chooses the front for it."""

import math
from typing import NamedTuple

import numpy as np

from streamdet.detector import tuning
from streamdet.detector.options import Options
from streamdet.detector.plan.waveform import main_lobe
from streamdet.kfda.band import occupied_band
from streamdet.stream import Array

MOST_NEIGHBOURS = 8  # on each side: the front keeps one vector of earlier samples


class Front(NamedTuple):
    """Filters the stream to z, and averages z[m + lag] · conj(z[m]). Lag 0 gives the envelope."""

    edge: float  # half the filter's width, in cycles per sample; 0.5 for no filter
    decimation: int  # samples of the stream for each of z
    lag: int
    averaged: int  # products in each output
    neighbours: int  # samples on each side that show whether a large one is an impulse

    @property
    def step(self) -> int:
        """Samples of the stream for each output."""
        return self.decimation * self.averaged

    def taps(self, centre: float) -> Array:
        """What z correlates the stream with, for a band around so many radians per sample."""
        if self.edge >= 0.5:
            return np.ones(1, complex)
        half = math.ceil(0.75 / self.edge)
        times = np.arange(-half, half + 1)
        taps = np.sinc(2 * self.edge * times) * np.kaiser(len(times), 3)
        return taps / taps.sum() * np.exp(-1j * centre * times)


def front_for(template: Array, options: Options) -> Front | None:
    """The front for a template at the stream's rate, or None if it is neither FSK nor on-off."""
    template = template / np.abs(template).max()
    turns = np.angle(template[1:] * template[:-1].conj())
    if _is_on_off(template):
        lobe, lag = main_lobe(np.abs(template)), 0.0
        neighbours = min(MOST_NEIGHBOURS, lobe)
    elif _is_fsk(template, turns):
        lobe, neighbours = main_lobe(turns), MOST_NEIGHBOURS
        lag = min(tuning.PRODUCT_TURN / turns.std(), 2 * lobe)
    else:
        return None
    edge, step = _edge(template, options), max(tuning.FRONT_STEP * lobe, 1)
    most = max(min(step, 0.5 / edge), 1)
    decimation = max(int(lag / math.ceil(lag / most) if lag else most), 1)
    whole_lag = max(int(lag / decimation + 0.25), 1) if lag else 0
    return Front(edge, decimation, whole_lag, max(round(step / decimation), 1), neighbours)


def _edge(template: Array, options: Options) -> float:
    """The whole stream is searched, unless the user has said where the signal is."""
    told = options.bandwidth_hz or options.max_offset_hz or options.has_offset
    if not told or not options.rate_hz:
        return 0.5
    own = max(map(abs, occupied_band(template, tuning.FRONT_BAND)))
    own = options.bandwidth_hz / options.rate_hz / 2 if options.bandwidth_hz else own
    return min(own + options.max_offset_hz / options.rate_hz, 0.5)


def _is_on_off(template: Array) -> bool:
    """Whether it is one carrier, which is mostly either off or at its peak."""
    magnitudes = np.abs(template)
    off, on = np.mean(magnitudes < 0.25), np.mean(magnitudes > 0.7)
    carrier = np.abs(np.fft.fft(template, 2 * len(template))).max() / magnitudes.sum()
    return bool(min(off, on) > 0.1 and off + on > 0.7 and carrier > 0.6)


def _is_fsk(template: Array, turns: Array) -> bool:
    """Whether its envelope is constant, and its frequency dwells at two levels."""
    magnitudes = np.abs(template)
    if magnitudes.std() > 0.15 * magnitudes.mean() or turns.std() * len(turns) < math.tau:
        return False
    levels = (turns - turns.mean()) / turns.std()
    # This is 1 for any two levels, 1.5 for a sinusoid and 1.8 for a chirp's sweep.
    spread = np.mean(levels**4) - np.mean(levels**3) ** 2
    # The frequency of phase-shift keying is a spike of one sample, and of nearly half a turn.
    dwells = np.mean(levels[1:] * levels[:-1]) > 0.3 and np.abs(turns).max() < 0.95 * math.pi
    return bool(spread < 1.65 and dwells)
