"""A detection for the eye: its band on the waterfall, and its samples beside its template."""

import cmath
import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from streamdet.detector.plan.waveform import rate_ratio
from streamdet.dsp.resample import resample
from streamdet.kfda.band import occupied_band
from streamdet.kfda.model import Model, by_name
from streamdet.stream import Array, Chunk, Detection, StreamInfo
from streamdet.web.messages import Comparison, Mark
from streamdet.web.sampling import MOST_BINS

MOST_SAMPLES = 1 << 17  # of a burst; a longer one shows its start
MOST_POINTS = 1024
MARGIN = 1 / 8  # of what is shown, on either side
BAND_SHARE = 0.96  # of a template's power; more would take in sidelobes that the eye cannot see
POINTS_PER_CYCLE = 6  # at the edge of the template's band
LOADING = 1e-7  # of an array's power: keeps its covariance invertible


def margin_for(length: int) -> int:
    """The samples to keep on either side of a burst: to show, and to fill a spectrum's window."""
    return max(int(min(length, MOST_SAMPLES) * MARGIN), MOST_BINS // 2)


class Bursts:
    """Describes the detections of these models in one stream."""

    def __init__(self, models: Sequence[Model], info: StreamInfo) -> None:
        self._models, self._info = by_name(models), info
        self._band = lru_cache(len(models))(self._band_of)
        self._template = lru_cache(16)(self._template_of)

    def mark(self, hit: Detection) -> Mark:
        """Where a detection stands on the waterfall."""
        low, high = (edge + self._cycles(hit) for edge in self._band(hit.template))
        if self._info.is_complex:
            low, high = low + 0.5, high + 0.5
        else:
            low, high = 2 * low, 2 * high
        return Mark(hit.sample, hit.length, low, high, hit.score)

    def compare(self, hit: Detection, cut: Chunk) -> Comparison:
        """Undo the fitted frequency, phase and gain, and average down to the template's band."""
        template = self._template(hit.template, hit.length)
        step = int(1 / (POINTS_PER_CYCLE * max(*map(abs, self._band(hit.template)), 1e-6)))
        step = max(min(step, len(template) // (MOST_POINTS // 4)), 1)
        template = _averaged(template[: MOST_POINTS * step], step)
        margin = int(len(template) * MARGIN)
        before = min((hit.sample - cut.start) // step, margin)
        first = hit.sample - cut.start - before * step
        samples = cut.samples[first:][: (before + len(template) + margin) * step]
        samples = np.where(np.isfinite(samples), samples, 0).reshape(len(samples), -1)
        turns = self._cycles(hit) * (np.arange(len(samples)) - before * step)
        antennas = _averaged(samples * np.exp(-1j * math.tau * turns)[:, None], step)
        burst = antennas @ _weights(hit, antennas[before:], template)
        # A few impulses may leave the scale, or they would flatten all the rest.
        full_scale = max(1.2 * abs(template).max(), 1.5 * np.quantile(abs(burst), 0.8))
        return Comparison(
            burst=_as_bytes(burst / full_scale),
            template=_as_bytes(template / full_scale),
            template_at=before + hit.fraction / step,
            step=step,
            is_complex=self._info.is_complex or np.iscomplexobj(template),
        )

    def _cycles(self, hit: Detection) -> float:
        return (hit.offset_hz or 0) / (self._info.rate_hz or 1)

    def _band_of(self, name: str) -> tuple[float, float]:
        """The template's edges, in cycles per sample of the stream."""
        model = self._models[name]
        is_real = not (self._info.is_complex or np.iscomplexobj(model.template))
        low, high = occupied_band(model.template, BAND_SHARE, one_sided=is_real)
        ratio = rate_ratio(model, self._info.rate_hz)
        return low / ratio, high / ratio

    def _template_of(self, name: str, length: int) -> Array:
        """As much of the template as is ever shown, at the stream's rate."""
        template = self._models[name].template
        ratio = length / len(template)
        start = template[: math.ceil(MOST_SAMPLES / ratio)]
        return start if ratio == 1 else resample(start, ratio)


def _weights(hit: Detection, antennas: Array, template: Array) -> Array:
    """What combines the antennas into the template at unit gain, with the least of all else."""
    count = antennas.shape[1]
    if not hit.gains:
        return np.eye(count)[hit.channel or 0] / (cmath.rect(hit.amplitude, hit.phase_rad) or 1)
    gains = np.array([complex(*gain) for gain in hit.gains])
    rest = antennas[: len(template)] - np.outer(template[: len(antennas)], gains)
    covariance = rest.T @ rest.conj()
    covariance += LOADING * (np.trace(covariance) or 1) * np.eye(count)
    steered = np.linalg.solve(covariance, gains)
    return steered.conj() / (np.vdot(steered, gains) or 1)


def _averaged(samples: Array, step: int) -> Array:
    points = len(samples) // step
    return samples[: points * step].reshape(points, step, *samples.shape[1:]).mean(axis=1)


def _as_bytes(samples: Array) -> bytes:
    return (127 * samples.astype(complex).view(float).clip(-1, 1)).round().astype(np.int8).tobytes()
