"""K-FDA beside other detectors, on the user's template and noise, at an unknown phase or sign."""

import logging
from dataclasses import replace

import msgspec
import numpy as np

from streamdet.evaluation import statistics as stat
from streamdet.evaluation.roc import (
    MIN_EXCEEDANCES,
    NULL_SAMPLES,
    ROC_PFAS,
    Roc,
    Sweep,
    Trials,
    required_snr_db,
)
from streamdet.kfda.learn import fit_noise, quiet_samples
from streamdet.kfda.model import Model
from streamdet.kfda.noise import Noise, named_noise, noise_scale
from streamdet.kfda.radial import design_curve, in_scale_units
from streamdet.stream import Array, InputError

log = logging.getLogger("streamdet")

MAX_TRIAL_SAMPLES = 20_000_000
_MAX_ENERGY_DB = 70


class Comparison(msgspec.Struct, frozen=True):
    """SNR is the template's mean power per sample over the background between impulses."""

    template: str
    length: int
    trials: int
    roc: Roc
    sweep: Sweep


def compare(
    model: Model,
    noise: str | Array = "mixture",
    *,
    pfa: float = 1e-3,
    snr_db: float | None = None,
    trials: int | None = None,
    real: bool = False,
    seed: int = 0,
) -> Comparison:
    """Measure Pd against SNR at ``pfa``, and the ROC at ``snr_db``.

    ``noise`` is a noise's name (complex unless ``real``) or a capture. The ROC's default SNR is
    the one at which K-FDA reaches Pd 0.9.
    """
    length = len(model.template)
    trials = trials or int(np.clip(1_000_000 // length, 50, 2000))
    if trials * length > MAX_TRIAL_SAMPLES:
        raise InputError(f"too many trials: give at most {MAX_TRIAL_SAMPLES // length:,}")
    if snr_db is not None and abs(snr_db) > 100:
        raise InputError(f"the SNR is {snr_db:g} dB: give -100 to 100")
    if model.paper:
        raise InputError("this model has the paper's preset: evaluate that with --preset paper")
    stream, law = _noise(noise, real, seed)
    _check(model, stream, pfa)
    unit = model.template / np.abs(model.template).max()
    unit = unit / np.sqrt(np.mean(np.abs(unit) ** 2))
    statistics = _statistics(replace(model, template=unit), law, np.iscomplexobj(stream))
    runs = Trials(statistics, stream, length, trials, [*ROC_PFAS, pfa])
    names = [name for name in statistics if runs.supports(name, pfa)]
    if "QMI" not in names:
        log.info("QMI costs N² a trial, too much for this template at this Pfa: it is left out")
    sweep = _sweep(runs, names, unit, pfa)
    if snr_db is None:
        snr_db = round(sweep.required_snr_db["K-FDA"] or float(np.median(sweep.snr_db)), 1)
    label = noise if isinstance(noise, str) else "captured"
    roc = runs.roc(unit * 10 ** (snr_db / 20), label, snr_db)
    return Comparison(model.name, length, trials, roc, sweep)


def _noise(noise: str | Array, real: bool, seed: int) -> tuple[Array, Noise]:
    """Samples whose background has unit power, and their distribution."""
    if isinstance(noise, str):
        law = named_noise(noise)
        return law.sample(np.random.default_rng(seed), NULL_SAMPLES, not real), law
    samples = quiet_samples(noise, whiten=False)
    samples = samples / noise_scale(samples)
    single = samples.astype(np.complex64 if np.iscomplexobj(samples) else np.float32)
    return single, fit_noise(samples)


def _check(model: Model, stream: Array, pfa: float) -> None:
    if np.iscomplexobj(model.template) and not np.iscomplexobj(stream):
        raise InputError("real noise cannot carry a complex template: use complex noise")
    if len(stream) < 10 * len(model.template):
        raise InputError("the noise capture is under ten templates long: record more noise")
    least = 1.05 * MIN_EXCEEDANCES / (len(stream) - len(model.template))
    if not float(f"{least:.2g}") <= pfa <= 0.5:
        raise InputError(f"{len(stream):,} samples of noise allow a Pfa from {least:.2g} to 0.5")


def _statistics(model: Model, law: Noise, is_complex: bool) -> dict[str, stat.Statistic]:
    template, scale = model.template, law.scale(is_complex)
    alpha = template.astype(np.complex64 if is_complex else np.float32)
    in_units = in_scale_units(law, is_complex)
    radials: dict[str, stat.Radial] = {
        "K-FDA": model.radial(is_complex),
        "K-FDA, learned": design_curve(template, law, is_complex),
        "oracle": lambda radii: in_units.score(radii, is_complex),
        "tuned clipper": stat.tuned(stat.clipper, template, law, is_complex),
        "tuned blanker": stat.tuned(stat.blanker, template, law, is_complex),
    }
    statistics: dict[str, stat.Statistic] = {
        name: stat.Correlator(alpha, stat.along_phase(radial, scale))
        for name, radial in radials.items()
    }
    statistics["matched filter"] = stat.Correlator(alpha)
    if len(template) <= stat.QMI_MAX_LENGTH:
        statistics["QMI"] = stat.Qmi(alpha, parzen_variance=scale**2 / 2)
    return statistics


def _sweep(runs: Trials, names: list[str], unit: Array, pfa: float) -> Sweep:
    """Raise the SNR in steps of 1 dB until each detector has found nearly every burst."""
    lowest_db = -round(10 * np.log10(len(unit)))
    snrs_db: list[float] = []
    pds: dict[str, list[float]] = {name: [] for name in names}
    for snr_db in range(lowest_db, lowest_db + _MAX_ENERGY_DB):
        snrs_db.append(float(snr_db))
        for name, curve in pds.items():
            curve += runs.pd(name, unit * 10 ** (snr_db / 20), [pfa])
        if all(max(curve) > 0.99 for curve in pds.values()):
            break
    required = {name: required_snr_db(snrs_db, curve) for name, curve in pds.items()}
    return Sweep(pfa, snrs_db, pds, required)
