"""Monte Carlo detection rates, with each threshold set on the noise itself."""

from collections.abc import Mapping, Sequence

import msgspec
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streamdet.evaluation.statistics import Statistic
from streamdet.stream import Array

NULL_SAMPLES = 1 << 22
TARGET_PD = 0.9
# A threshold needs some noise values above it to mean anything.
MIN_EXCEEDANCES = 20
# Eight to a decade, so that 0.1, 0.01 and 0.001 are among them.
ROC_PFAS = [float(f"{10 ** (-step / 8):.3g}") for step in range(32, 0, -1)]


class Roc(msgspec.Struct, frozen=True):
    """Pd against Pfa. None marks a Pfa too small for the number of trials."""

    noise: str
    snr_db: float
    pfa: list[float]
    pd: dict[str, list[float | None]]


class Sweep(msgspec.Struct, frozen=True):
    """Pd against SNR, and the SNR at which Pd reaches ``TARGET_PD``."""

    pfa: float
    snr_db: list[float]
    pd: dict[str, list[float]]
    required_snr_db: dict[str, float | None]


class Trials:
    """Some statistics, one stream of noise, and the windows of it to which signals are added."""

    def __init__(
        self,
        statistics: Mapping[str, Statistic],
        stream: Array,
        length: int,
        count: int,
        pfas: Sequence[float] = ROC_PFAS,
    ) -> None:
        self._statistics = statistics
        self._thresholds = {
            name: _thresholds(statistic.sliding(stream), pfas)
            for name, statistic in statistics.items()
        }
        starts = np.linspace(0, len(stream) - length, count).astype(int)
        self._windows = sliding_window_view(stream, length)[starts]

    def supports(self, name: str, pfa: float) -> bool:
        """Whether this statistic had enough noise trials to set that threshold."""
        return pfa in self._thresholds[name]

    def pd(self, name: str, signal: Array, pfas: Sequence[float]) -> list[float]:
        """The share of the windows, with ``signal`` added, that pass each threshold."""
        values = self._statistics[name].windows(self._windows + signal.astype(self._windows.dtype))
        return [float(np.mean(values > self._thresholds[name][pfa])) for pfa in pfas]

    def roc(self, signal: Array, noise: str, snr_db: float) -> Roc:
        """Every statistic's Pd at each of ``ROC_PFAS``."""
        curves: dict[str, list[float | None]] = {}
        for name in self._statistics:
            pfas = [pfa for pfa in ROC_PFAS if self.supports(name, pfa)]
            curves[name] = [*[None] * (len(ROC_PFAS) - len(pfas)), *self.pd(name, signal, pfas)]
        return Roc(noise, snr_db, ROC_PFAS, curves)


def _thresholds(null: Array, pfas: Sequence[float]) -> dict[float, float]:
    ordered = np.sort(null)
    counts = {pfa: int(pfa * len(null)) for pfa in pfas}
    return {pfa: ordered[-1 - count] for pfa, count in counts.items() if count >= MIN_EXCEEDANCES}


def required_snr_db(snrs_db: Sequence[float], pds: Sequence[float]) -> float | None:
    """Where Pd first rises through ``TARGET_PD``, or None if that is outside the range."""
    first = next((index for index, pd in enumerate(pds) if pd >= TARGET_PD), 0)
    if first == 0:
        return None
    span = slice(first - 1, first + 1)
    return float(np.interp(TARGET_PD, pds[span], snrs_db[span]))
