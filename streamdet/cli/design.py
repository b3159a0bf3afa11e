"""``streamdet design``."""

import logging
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from cyclopts import Parameter

from streamdet.cli.options import NUMBER, POSITIVE, FileFlags
from streamdet.evaluation.design_plot import plot_model
from streamdet.evaluation.noise_capture import read_noise
from streamdet.evaluation.picture import check_picture
from streamdet.keywords import as_flags
from streamdet.kfda import design as kfda
from streamdet.kfda.learn import fit_noise, quiet_samples
from streamdet.kfda.model import Model
from streamdet.kfda.noise import NOISES, Noise, named_noise
from streamdet.kfda.radial import design_curve, gain_db
from streamdet.output import as_text, check_destination
from streamdet.sources.waveforms.read import read_template
from streamdet.stream import InputError
from streamdet.templates.stated import read_stated

log = logging.getLogger("streamdet")


def design(
    template: Path,
    /,
    *,
    output: Annotated[Path, Parameter(name=["--output", "-o"])],
    noise: str | None = None,
    name: str | None = None,
    plot: Path | None = None,
    overwrite: bool = False,
    preset: Annotated[Literal["paper"] | None, Parameter(group="Paper")] = None,
    kernel_variance: Annotated[float | None, NUMBER, POSITIVE, Parameter(group="Paper")] = None,
    alternate: Annotated[bool, Parameter(group="Paper")] = False,
    reading: FileFlags = FileFlags(),
) -> None:
    """Precompute a model from a template.

    The source flags describe the noise capture. Without one, --format and --rate describe the
    template.

    Parameters
    ----------
    template
        The waveform to look for, of 8 to 10,000,000 samples.
    output
        The model, an .npz file.
    noise
        A capture of your own noise to learn from; some bursts in it do no harm. Or one of
        gaussian, mixture, class-a, dense-class-a and alpha-stable.
    name
        What detections call the template. The default is its file's name.
    plot
        Draw the template, α, β and g in this .png, .svg or .pdf file.
    overwrite
        Replace files that exist.
    preset
        The published recipe, for a real template at its received amplitude.
    kernel_variance
        Its σ². The default is 5 times the square of the template's peak.
    alternate
        Optimise α and β in turn, instead of fixing α to the template.
    """
    if plot and plot.resolve() == output.resolve():
        raise InputError("--plot and --output name the same file: give each its own")
    _check_outputs(output, plot, overwrite, [template])
    law, is_complex = None, True
    if noise is None or noise in NOISES:
        if reading != FileFlags(format=reading.format, rate_hz=reading.rate_hz):
            raise InputError("only --format and --rate apply to a template: leave the others out")
        samples, rate_hz = read_template(template, format=reading.format, rate_hz=reading.rate_hz)
        law = named_noise(noise) if noise else None
    else:
        samples, rate_hz = read_template(template)
        capture, paths = read_noise(noise, **reading.keywords())
        _check_outputs(output, plot, overwrite, paths)
        quiet = quiet_samples(capture)
        log.info("learning from %s quiet samples of %s", f"{len(quiet):,}", f"{len(capture):,}")
        law, is_complex = fit_noise(quiet), np.iscomplexobj(quiet)
    if stated := read_stated(template):
        log.warning("a model cannot keep its template's options: give detect %s", as_flags(stated))
    model = kfda.design(
        samples,
        name=as_text(template.stem) if name is None else name,
        rate_hz=rate_hz or reading.rate_hz,
        noise=law,
        preset=preset,
        kernel_variance=kernel_variance,
        alternate=alternate,
    )
    model.save(output, overwrite=overwrite)
    kind = "complex" if np.iscomplexobj(model.template) else "real"
    log.info("wrote %s: %r, %s %s samples", output, model.name, f"{len(samples):,}", kind)
    if law and not preset:
        _report_gain(model, law, is_complex)
    if plot:
        plot_model(model, plot, overwrite=overwrite)


def _check_outputs(output: Path, plot: Path | None, overwrite: bool, inputs: list[Path]) -> None:
    check_destination(output, overwrite=overwrite, inputs=inputs)
    if plot:
        check_picture(plot, overwrite=overwrite, inputs=inputs)


def _report_gain(model: Model, noise: Noise, is_complex: bool) -> None:
    curves = model.radial(is_complex), design_curve(model.template, None, is_complex)
    gains_db = [round(gain_db(g, model.template, noise, is_complex), 1) + 0.0 for g in curves]
    log.info(
        "expected gain over a matched filter in this noise: %.1f dB (the default design: %.1f dB)",
        *gains_db,
    )
