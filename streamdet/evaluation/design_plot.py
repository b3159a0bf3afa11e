"""A picture of a model: its template, α, β and g."""

from pathlib import Path
from typing import Any

import numpy as np

from streamdet.evaluation.picture import picture
from streamdet.kfda.model import Model
from streamdet.kfda.paper import PaperKernel
from streamdet.stream import Array


def plot_model(model: Model, path: Path, *, overwrite: bool = False) -> None:
    """Draw the four panels."""
    with picture(path, (11, 6.5), overwrite=overwrite) as figure:
        (template, alpha), (beta, g) = figure.subplots(2, 2)
        figure.suptitle(f"{model.name}: {len(model.template):,} samples")
        _waveform(template, model.template, "Template")
        _waveform(alpha, model.alpha, "α, the correlator's weights")
        if model.paper:
            _paper_kernel(beta, g, model.paper)
        else:
            _curves(beta, g, model)
        beta.set_title("β, the weight of each kernel")
        g.set_title("g, applied to every sample")


def _waveform(axes: Any, samples: Array, title: str) -> None:
    axes.plot(samples.real, linewidth=1, label="I")
    if np.iscomplexobj(samples):
        axes.plot(samples.imag, linewidth=1, label="Q")
        axes.legend(loc="upper right")
    axes.set(title=title, xlabel="sample")


def _paper_kernel(beta: Any, g: Any, kernel: PaperKernel) -> None:
    beta.plot(kernel.centres, kernel.beta, "o", markersize=4)
    beta.set_xlabel("centre")
    reach = np.abs(kernel.centres).max() + 5 * np.sqrt(kernel.kernel_variance)
    values = np.linspace(-reach, reach, 400)
    g.plot(values, kernel.g(values))
    g.set_xlabel("sample value")


def _curves(beta: Any, g: Any, model: Model) -> None:
    radii = np.linspace(0, 12, 400)
    for is_complex in (True,) if np.iscomplexobj(model.template) else (True, False):
        curve = model.radial(is_complex)
        label = "on an IQ stream" if is_complex else "on a real stream"
        beta.plot(curve.centres, curve.beta, "o-", markersize=4, linewidth=1, label=label)
        g.plot(radii, curve(radii), label=label)
    g.set_ylim(0, 1.2 * g.get_ylim()[1])
    g.plot(radii, radii, ":", color="grey", label="matched filter")
    g.set(xlabel="|r|, in noise scales", ylabel="|g|")
    beta.set_xlabel("centre, in noise scales")
    beta.legend()
    g.legend()
