"""What a command was asked to look for: models, template files and signals by name."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from streamdet.catalogue.signal import Signal, given_options, merged
from streamdet.flow.detecting import Search
from streamdet.keywords import as_flags
from streamdet.kfda.design import design
from streamdet.kfda.model import Model
from streamdet.output import as_text
from streamdet.sources.waveforms.read import read_template
from streamdet.stream import InputError
from streamdet.templates.stated import read_stated

log = logging.getLogger("streamdet")


def load_search(
    models: Sequence[Path],
    templates: Sequence[Path],
    signals: Sequence[str],
    options: dict[str, Any],
) -> Search:
    """A search for all of these. ``options`` prevail over those that the others bring."""
    if not (models or templates or signals):
        raise InputError(
            "nothing to look for: give --template FILE, --model MODEL or --signal NAME"
        )
    loaded = load_models(models, templates)
    options = with_stated(options, [*models, *templates])
    return Search(loaded, options, tuple(map(Signal, signals)))


def with_stated(options: dict[str, Any], paths: Sequence[Path | None]) -> dict[str, Any]:
    """The options, and those that the template files state. None stands for an array."""
    given = given_options(options)
    stated = [read_stated(path) if path else {} for path in paths]
    added = merged([{k: v for k, v in each.items() if k not in given} for each in stated])
    if added:
        log.info("the template asks for %s", as_flags(added))
    return options | added


def load_models(models: Sequence[Path], templates: Sequence[Path]) -> list[Model]:
    """Load each model file, and design a model from each template file."""
    return [*map(Model.load, models), *map(_design_from, templates)]


def load_model(path: Path) -> Model:
    """From a model file if the name ends in .npz, and otherwise from a template file."""
    return Model.load(path) if path.suffix.lower() == ".npz" else _design_from(path)


def _design_from(path: Path) -> Model:
    samples, rate_hz = read_template(path)
    try:
        return design(samples, name=as_text(path.stem), rate_hz=rate_hz)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
