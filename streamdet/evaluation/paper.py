"""The paper's experiment: a Gaussian pulse of known amplitude and sign, with SNR = energy/power."""

import msgspec
import numpy as np

from streamdet.evaluation import statistics as stat
from streamdet.evaluation.roc import NULL_SAMPLES, Roc, Trials
from streamdet.kfda.design import PAPER_KERNEL_VARIANCE
from streamdet.kfda.noise import Noise, named_noise
from streamdet.kfda.paper import PaperKernel, solve
from streamdet.stream import Array

TIMES = np.linspace(-5, 5, 41)
PULSE = np.exp(-(TIMES**2))
# The paper's text gives the first SNR and its caption the second.
SNRS_DB = (10.0, 5.0)
PARZEN_VARIANCES = (5.0, 0.1)
TRIALS = 30_000


class Reproduction(msgspec.Struct, frozen=True):
    """Figure 2 (α and β after alternation, at 10 dB) and Figure 3 (the ROCs)."""

    template: list[float]
    alpha: list[float]
    beta: list[float]
    fisher: float
    rocs: list[Roc]


def noise_at(name: str, snr_db: float) -> Noise:
    """A named noise whose whole power, impulses included, is this far under the pulse's energy."""
    noise = named_noise(name)
    return noise.scaled(np.sqrt(PULSE @ PULSE / 10 ** (snr_db / 10) / noise.power))


def correlator(kernel: PaperKernel, alpha: Array = PULSE) -> stat.Correlator:
    """The paper's statistic, with g read from a table."""
    places = np.linspace(-30, 30, 60_001)
    table = kernel.g(places)

    def g(samples: Array) -> Array:
        return table.take(np.rint((samples + 30) * 1000).astype(np.intp), mode="clip")

    return stat.Correlator(alpha, g, known_phase=True)


def roc(name: str, snr_db: float, seed: int = 0) -> Roc:
    """One panel of Figure 3. K-FDA is designed for Gaussian noise, whatever the noise is."""
    noise = noise_at(name, snr_db)
    kernel = solve(PULSE, noise_at("gaussian", snr_db), PAPER_KERNEL_VARIANCE).kernel
    clip = stat.tuned(stat.clipper, PULSE, noise, is_complex=False)
    statistics: dict[str, stat.Statistic] = {
        "K-FDA": correlator(kernel),
        "oracle": stat.LikelihoodRatio(PULSE, noise),
        "tuned clipper": stat.Correlator(PULSE, stat.along_phase(clip, noise.scale(False)), True),
        "matched filter": stat.Correlator(PULSE, known_phase=True),
        **{f"QMI ({variance:g})": stat.Qmi(PULSE, variance) for variance in PARZEN_VARIANCES},
    }
    stream = noise.sample(np.random.default_rng(seed), NULL_SAMPLES, is_complex=False)
    return Trials(statistics, stream, len(PULSE), TRIALS).roc(PULSE, name, snr_db)


def reproduce(seed: int = 0) -> Reproduction:
    """Both figures, with Figure 3 in both noises at both SNRs."""
    best = solve(PULSE, noise_at("gaussian", SNRS_DB[0]), PAPER_KERNEL_VARIANCE, alternate=True)
    rocs = [roc(name, snr_db, seed) for snr_db in SNRS_DB for name in ("gaussian", "mixture")]
    return Reproduction(
        PULSE.tolist(), best.alpha.tolist(), best.kernel.beta.tolist(), best.fisher, rocs
    )
