"""The flags that say what a detector looks for."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from streamdet.catalogue.signal import Signal
from streamdet.cli.options import REPEATED, ModelFlags
from streamdet.flow.detecting import Search
from streamdet.flow.models import load_search


@Parameter(name="*", group="Waveform")
@dataclass(frozen=True, kw_only=True)
class LookingFlags(ModelFlags):
    """What to look for.

    Parameters
    ----------
    signal
        A signal that `streamdet signals` lists, such as ais or lora:sf=9, or a .toml file of your
        own. It brings its templates and their options. Repeat it for several.
    """

    signal: Annotated[tuple[str, ...], REPEATED] = ()

    def search(self, options: dict[str, Any]) -> Search:
        """All of these, with the detector's options as the user gave them."""
        return load_search(self.model, self.template, self.signal, options)

    @property
    def paths(self) -> list[Path]:
        """The files that no output may replace."""
        return [*self.model, *self.template, *(Signal(spec).path for spec in self.signal)]
