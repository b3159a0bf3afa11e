"""``streamdet evaluate``."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from cyclopts import Parameter

from streamdet.cli.options import COUNT, NUMBER, POSITIVE, FileFlags, Flags
from streamdet.evaluation import paper, roc_plot
from streamdet.evaluation.comparison import Comparison, compare
from streamdet.evaluation.noise_capture import read_noise
from streamdet.evaluation.picture import check_picture
from streamdet.evaluation.roc import TARGET_PD, Roc
from streamdet.flow.models import load_model
from streamdet.kfda.design import design
from streamdet.kfda.model import Model
from streamdet.kfda.noise import NOISES
from streamdet.output import atomic_write, check_destination
from streamdet.sources.simulator import qpsk_template
from streamdet.stream import InputError

TABLE_PFAS = (0.1, 0.01, 0.001)


@Parameter(name="*", group="Experiment")
@dataclass(frozen=True, kw_only=True)
class Experiment(Flags):
    """What is measured, unless a preset says.

    Parameters
    ----------
    template
        A template file. The default is 128 QPSK samples.
    model
        A model made by `streamdet design`, in place of a template.
    noise
        A capture, or one of gaussian, mixture, class-a, dense-class-a and alpha-stable.
    real
        Make the named noise real instead of complex.
    pfa
        Chance of a false alarm per position, for Pd against SNR.
    snr_db
        SNR per sample for the ROC, in dB. The default is where K-FDA reaches Pd 0.9.
    trials
        Bursts at each SNR. The default is 2,000, and fewer for a long template.
    """

    template: Path | None = None
    model: Path | None = None
    noise: str = "mixture"
    real: bool = False
    pfa: Annotated[float, NUMBER] = 1e-3
    snr_db: Annotated[float | None, NUMBER, Parameter(name="--snr")] = None
    trials: Annotated[int | None, COUNT, POSITIVE] = None


def evaluate(
    template: Annotated[Path | None, Parameter(name="FILE")] = None,
    /,
    *,
    preset: Literal["paper", "blue"] | None = None,
    json: str | None = None,
    plot: Path | None = None,
    overwrite: bool = False,
    seed: Annotated[int, COUNT] = 0,
    experiment: Experiment = Experiment(),
    reading: FileFlags = FileFlags(),
) -> None:
    """Measure detection rates against other detectors.

    Parameters
    ----------
    template
        A template, or a model if its name ends in .npz.
    preset
        Reproduce the K-FDA paper's Figures 2 and 3, or the BLUE slides' subspace experiment.
    json
        Write every curve to this JSON file, or with - to standard output in place of the table.
    plot
        Draw the curves in this .png, .svg or .pdf file.
    overwrite
        Replace files that exist.
    seed
        Of the simulated noise.
    """

    def check_outputs(inputs: Sequence[Path]) -> None:
        if json not in (None, "-"):
            check_destination(str(json), overwrite=overwrite, inputs=inputs)
        if plot:
            check_picture(plot, overwrite=overwrite, inputs=inputs)

    given = [path for path in (template, experiment.template, experiment.model) if path]
    check_outputs(given)
    if plot and json and plot.resolve() == Path(json).resolve():
        raise InputError("--plot and --json name the same file: give each its own")
    if preset and (given or experiment != Experiment() or reading != FileFlags()):
        raise InputError("a preset fixes its own signal and noise: leave out the other settings")
    result: Any
    draw: Callable[..., None]
    if preset == "blue":
        from streamdet.evaluation import subspace, subspace_plot

        result, draw = subspace.run(seed=seed), subspace_plot.draw
        text = result.table()
    elif preset == "paper":
        result, draw = paper.reproduce(seed), roc_plot.plot_reproduction
        text = "\n\n".join(map(_roc_table, result.rocs))
    else:
        model = _model(given, experiment)
        result = _compare(model, experiment, reading, seed, check_outputs)
        text, draw = _comparison_table(result), roc_plot.plot_comparison
    encoded = msgspec.json.encode(result) + b"\n"
    sys.stdout.write(encoded.decode() if json == "-" else text + "\n")
    if json and json != "-":
        with atomic_write(json, overwrite=overwrite) as file:
            file.write(encoded)
    if plot:
        draw(result, plot, overwrite=overwrite)


def _model(given: list[Path], experiment: Experiment) -> Model:
    if len(given) > 1:
        raise InputError("evaluate takes one template or model: leave the other out")
    if not given:
        return design(
            qpsk_template(real=experiment.real), name="BPSK" if experiment.real else "QPSK"
        )
    return Model.load(given[0]) if experiment.model else load_model(given[0])


def _compare(
    model: Model,
    experiment: Experiment,
    reading: FileFlags,
    seed: int,
    check_outputs: Callable[[Sequence[Path]], None],
) -> Comparison:
    settings = experiment.keywords()
    del settings["template"], settings["model"]
    if experiment.noise not in NOISES:
        settings["noise"], paths = read_noise(experiment.noise, **reading.keywords())
        check_outputs(paths)
    elif reading != FileFlags():
        raise InputError("the source flags describe a noise capture: give one with --noise")
    return compare(model, seed=seed, **settings)


def _row(name: str, cells: Sequence[str]) -> str:
    return f"  {name:16}" + "".join(f"{cell:>11}" for cell in cells)


def _roc_table(roc: Roc) -> str:
    lines = [f"Pd in {roc.noise} noise at {roc.snr_db:g} dB"]
    lines.append(_row("", [f"Pfa {pfa:g}" for pfa in TABLE_PFAS]))
    for name, pds in roc.pd.items():
        shown = (pds[roc.pfa.index(pfa)] for pfa in TABLE_PFAS)
        lines.append(_row(name, ["-" if pd is None else f"{pd:.3f}" for pd in shown]))
    return "\n".join(lines)


def _comparison_table(result: Comparison) -> str:
    lines = [
        f"{result.template}: {result.length:,} samples, {result.trials:,} bursts at each SNR\n",
        f"SNR per sample for Pd {TARGET_PD} at Pfa {result.sweep.pfa:g}",
    ]
    for name, snr_db in result.sweep.required_snr_db.items():
        lines.append(_row(name, ["-" if snr_db is None else f"{snr_db:.1f} dB"]))
    return "\n".join([*lines, "", _roc_table(result.roc)])
