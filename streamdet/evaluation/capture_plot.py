"""Draw a capture: its spectrogram, and below it the scores or, without a template, the level."""

import textwrap
from typing import Any

import numpy as np

from streamdet.evaluation.overview import Overview
from streamdet.stream import Array

INCHES = (11.5, 5.6)  # wide enough for a pixel per column
_RANGE_DB = 70
_FOUND, _PEAK = "tab:red", "0.45"


def draw(figure: Any, overview: Overview, title: str, note: str = "") -> None:
    """Fill a matplotlib figure."""
    upper, lower = figure.subplots(2, sharex=True, height_ratios=(3, 2))
    rate_hz = overview.info.rate_hz
    scale = rate_hz or 1.0
    edges = (overview.start + overview.width * np.arange(len(overview.peaks) + 1)) / scale
    centres = (edges[:-1] + edges[1:]) / 2
    band = _spectrogram(figure, upper, overview, edges)
    if overview.threshold is None:
        with np.errstate(divide="ignore"):
            lower.plot(centres, 10 * np.log10(overview.spectrum.sum(axis=1) / 1.5), linewidth=0.8)
        lower.set_ylabel("Peak level (dB)")
    else:
        _scores(lower, overview, overview.threshold, centres)
        marks = centres[overview.found > 0]
        place = {"transform": upper.get_xaxis_transform(), "color": _FOUND}
        upper.plot(marks, np.full(len(marks), 0.97), "v", markersize=5, **place)
        columns, cycles = overview.carriers
        if cycles.any():
            upper.plot(centres[columns], cycles * band, "wo", markerfacecolor="none", markersize=8)
    lower.set_xlim(edges[0], overview.end / scale)
    lower.set_xlabel("Time (s)" if rate_hz else "Sample")
    lower.ticklabel_format(axis="x", style="plain", useOffset=False)
    if rate_hz:
        top = upper.secondary_xaxis("top", functions=(lambda s: s * scale, lambda n: n / scale))
        top.xaxis.set_major_formatter("{x:.0f}")
        top.set_xlabel("Sample")
    figure.suptitle("\n".join([title, *textwrap.wrap(note, 130)]), fontsize=11)


def _spectrogram(figure: Any, axes: Any, overview: Overview, edges: Array) -> float:
    """Returns the sample rate, in the unit of the frequency axis."""
    info, power = overview.info, overview.spectrum
    level_db = 10 * np.ma.log10(power.T)
    seen = level_db.compressed() if power.any() else np.zeros(1)
    high = seen.max()
    low = min(max(np.quantile(seen, 0.2), high - _RANGE_DB), high - 10)
    band, unit = 1.0, "cycles/sample"
    if info.rate_hz:
        size, unit = (1e6, "MHz") if info.rate_hz >= 2e6 else (1e3, "kHz")
        band = info.rate_hz / size
    # Each row is centred on its bin.
    bottom = ((-0.5 if info.is_complex else 0) - 0.5 / overview.fft_size) * band
    top = bottom + band * power.shape[1] / overview.fft_size
    image = axes.imshow(
        level_db.filled(low),
        origin="lower",
        aspect="auto",
        interpolation="nearest",
        extent=(edges[0], edges[-1], bottom, top),
        vmin=low,
        vmax=high,
    )
    axes.grid(False)
    axes.set_ylim(bottom, top)
    axes.set_ylabel(f"{'Offset' if info.is_complex else 'Frequency'} ({unit})")
    figure.colorbar(image, ax=axes, pad=0.01, label="dBFS")
    return band


def _scores(axes: Any, overview: Overview, threshold: float, centres: Array) -> None:
    """Linear up to about the threshold and logarithmic above, where scores reach thousands."""
    peaks, found = overview.peaks, overview.found
    other = peaks > found
    axes.plot(centres[other], peaks[other], ".", markersize=2.5, color=_PEAK, label="other peak")
    axes.vlines(centres[found > 0], 0, found[found > 0], color=_FOUND, linewidth=0.6, alpha=0.5)
    axes.plot(
        centres[found > 0], found[found > 0], "v", markersize=5, color=_FOUND, label="detection"
    )
    axes.axhline(threshold, color="black", linestyle="--", linewidth=1, label="threshold")
    top = 1.6 * max(overview.best_score, threshold)
    axes.set_yscale("symlog", linthresh=10)
    axes.set_yticks([tick for tick in (0, 5, 10, 30, 100, 300, 1e3, 1e4, 1e5) if tick < top])
    axes.yaxis.set_major_formatter("{x:g}")
    axes.set(ylim=(0, top), ylabel="Score")
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False, borderpad=0)
