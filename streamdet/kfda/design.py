"""From a template, and optionally some noise, to a model."""

from dataclasses import replace
from typing import Any

import numpy as np

from streamdet.kfda import paper
from streamdet.kfda.learn import fit_noise, quiet_samples
from streamdet.kfda.model import Model, checked_template
from streamdet.kfda.noise import Noise, mixture, named_noise
from streamdet.kfda.radial import design_curve
from streamdet.stream import Array, InputError

# The paper's settings, for a template whose peak is 1.
PAPER_KERNEL_VARIANCE = 5.0
PAPER_ENERGY_OVER_NOISE = 10.0


def design(
    template: Any,
    *,
    name: str = "template",
    rate_hz: float | None = None,
    noise: Array | Noise | str | None = None,
    preset: str | None = None,
    kernel_variance: float | None = None,
    alternate: bool = False,
) -> Model:
    """Design the detector for a template of 8 to 10,000,000 real or complex samples, at any scale.

    ``noise`` is a capture (which may hold DC and some bursts), a ``Noise`` or a noise's name.
    Without it the design is a compromise that suits Gaussian and impulsive noise alike.

    ``preset="paper"`` is the published recipe. It needs a real template at its received
    amplitude, and takes ``noise`` at its absolute level (by default Gaussian, 10 dB under the
    template's energy). ``kernel_variance`` is its σ² (by default 5 × the template's peak²), and
    ``alternate`` optimises α and β in turn instead of fixing α to the template.
    """
    template = checked_template(template)
    if preset not in (None, "paper"):
        raise InputError(f"unknown preset {preset!r}: the only one is 'paper'")
    if preset is None and (alternate or kernel_variance is not None):
        raise InputError("a kernel variance and alternation need the preset 'paper'")
    if isinstance(noise, str):
        noise = named_noise(noise)
    elif noise is not None and not isinstance(noise, Noise):
        noise = fit_noise(quiet_samples(noise))
    model = Model(
        template=template,
        alpha=template,
        real_curve=design_curve(template, noise, is_complex=False),
        complex_curve=design_curve(template, noise, is_complex=True),
        name=name,
        rate_hz=rate_hz,
    )
    return _with_paper_kernel(model, noise, kernel_variance, alternate) if preset else model


def _with_paper_kernel(
    model: Model, noise: Noise | None, kernel_variance: float | None, alternate: bool
) -> Model:
    if np.iscomplexobj(model.template):
        raise InputError("the paper's recipe is for real templates: leave the preset out for IQ")
    # Solving at unit peak gives the paper's regularisation the same weight at every scale.
    peak = float(np.abs(model.template).max())
    if not 1e-30 < peak < 1e30:
        raise InputError(f"the template's peak is {peak:g}: give it at its received amplitude")
    unit = model.template / peak
    variance = PAPER_KERNEL_VARIANCE if kernel_variance is None else kernel_variance / peak**2
    if not 1e-6 <= variance <= 1e6:
        raise InputError("the kernel variance must be 1e-6 to 1e6 times the template's peak²")
    default_noise = mixture([1], [float(unit @ unit) / PAPER_ENERGY_OVER_NOISE])
    noise = noise.scaled(1 / peak) if noise else default_noise
    with np.errstate(invalid="ignore", divide="ignore"):
        solution = paper.solve(unit, noise, variance, alternate=alternate)
    if not solution.fisher > 0:
        raise InputError("the template vanishes in this noise: give it at its received amplitude")
    kernel = replace(solution.kernel, centres=solution.kernel.centres * peak)
    kernel = replace(kernel, kernel_variance=variance * peak**2)
    return replace(model, alpha=solution.alpha * peak, paper=kernel)
