"""Pictures of detection rates."""

from pathlib import Path
from typing import Any

import numpy as np

from streamdet.evaluation.comparison import Comparison
from streamdet.evaluation.paper import TIMES, Reproduction
from streamdet.evaluation.picture import picture
from streamdet.evaluation.roc import Roc

# Curves often coincide, so they differ in dashes as well as in colour.
_DASHES = ("-", "--", ":", "-.")


def plot_comparison(result: Comparison, path: Path, *, overwrite: bool = False) -> None:
    """Pd against SNR, beside the ROC."""
    with picture(path, (12, 4.8), overwrite=overwrite) as figure:
        sweep, roc = figure.subplots(1, 2)
        figure.suptitle(f"{result.template}: {result.length:,} samples")
        _curves(sweep, result.sweep.snr_db, result.sweep.pd)
        sweep.set(title=f"Pfa {result.sweep.pfa:g}", xlabel="SNR per sample (dB)")
        _roc(roc, result.roc)
        roc.legend(loc="center left", bbox_to_anchor=(1, 0.5))


def plot_reproduction(result: Reproduction, path: Path, *, overwrite: bool = False) -> None:
    """The paper's Figure 2 in the left column, and its Figure 3 in the others."""
    with picture(path, (14, 7.5), overwrite=overwrite) as figure:
        (alpha, *upper), (beta, *lower) = figure.subplots(2, 3)
        alpha.plot(TIMES, result.template, color="grey", label="pulse")
        alpha.plot(TIMES, result.alpha, "o", markersize=4, label="α")
        alpha.set(title="Figure 2: α", xlabel="t")
        alpha.legend()
        beta.plot(TIMES, result.beta, "o-", markersize=4, linewidth=1)
        beta.set(title="Figure 2: β", xlabel="t")
        for axes, roc in zip([*upper, *lower], result.rocs, strict=True):
            _roc(axes, roc, "Figure 3: ")
        lower[0].legend()


def _curves(axes: Any, places: list[float], curves: dict[str, Any]) -> None:
    for index, (name, pds) in enumerate(curves.items()):
        axes.plot(places, np.array(pds, float), _DASHES[index % len(_DASHES)], label=name)
    axes.set(ylabel="Pd", ylim=(0, 1.02))


def _roc(axes: Any, roc: Roc, prefix: str = "") -> None:
    _curves(axes, roc.pfa, roc.pd)
    axes.set(title=f"{prefix}{roc.noise} noise, {roc.snr_db:g} dB", xlabel="Pfa", xscale="log")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("")
