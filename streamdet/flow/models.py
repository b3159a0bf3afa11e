"""The models that a command was asked to look for."""

from collections.abc import Sequence
from pathlib import Path

from streamdet.kfda.model import Model
from streamdet.output import as_text
from streamdet.stream import InputError


def load_models(models: Sequence[Path], templates: Sequence[Path]) -> list[Model]:
    """Load each model file, and design a model from each template file."""
    if not models and not templates:
        raise InputError("nothing to look for: give --model MODEL or --template FILE")
    return [*map(Model.load, models), *map(_design_from, templates)]


def _design_from(path: Path) -> Model:
    from streamdet.kfda.design import design
    from streamdet.sources.waveforms.read import read_template

    samples, rate_hz = read_template(path)
    try:
        return design(samples, name=as_text(path.stem), rate_hz=rate_hz)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
