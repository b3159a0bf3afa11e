"""The subspace experiment's picture: each data set, with its subspace and denoising errors."""

from pathlib import Path
from typing import Any

import numpy as np

from streamdet.evaluation.picture import picture
from streamdet.evaluation.subspace import DENOISING_VECTORS, SUBSPACE_VECTORS, Results
from streamdet.evaluation.subspace_data import SIGNALS

_HIGHLIGHTED = ("MIPP, refined", "Blind BLUE")


def draw(results: Results, path: Path, *, overwrite: bool = False) -> None:
    """One column for each data set."""
    with picture(path, (11, 8), overwrite=overwrite) as figure:
        grid = figure.subplots(3, len(SIGNALS), sharex="row", sharey="row", height_ratios=[5, 2, 4])
        for (kind, signal), (cloud, subspace, denoising) in zip(
            SIGNALS.items(), grid.T, strict=True
        ):
            points = signal(SUBSPACE_VECTORS, np.random.default_rng(0))
            cloud.plot(*points.T, ".", markersize=2)
            cloud.set(title=kind, xlim=(-4, 4), ylim=(-4, 4), aspect="equal")
            cloud.set_xlabel("the two signal coordinates")
            _boxes(
                subspace, results.subspace[kind], f"subspace error, {SUBSPACE_VECTORS:,} vectors"
            )
            _boxes(
                denoising, results.denoising[kind], f"squared error, {DENOISING_VECTORS:,} vectors"
            )


def _boxes(axes: Any, errors: dict[str, list[float]], label: str) -> None:
    """Each method's median, quartiles and range."""
    for row, (method, values) in enumerate(errors.items()):
        least, lower, median, upper, most = np.percentile(values, [0, 25, 50, 75, 100])
        colour = "C1" if method in _HIGHLIGHTED else "C0"
        axes.plot([least, most], [-row, -row], color=colour, linewidth=1)
        axes.plot([lower, upper], [-row, -row], color=colour, linewidth=9, solid_capstyle="butt")
        axes.plot(median, -row, "|", color="black", markersize=12)
    axes.set_yticks(-np.arange(len(errors)), list(errors))
    axes.set(xscale="log", xlabel=label, ylim=(0.5 - len(errors), 0.5))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("")
