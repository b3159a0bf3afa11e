"""The one way a picture is drawn and saved: with no display, in the format its name gives."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from streamdet.output import atomic_write, check_destination
from streamdet.stream import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
# Without math parsing, a dollar sign in a user's file name stays a dollar sign.
_STYLE: Any = {"text.parse_math": False, "axes.grid": True, "grid.alpha": 0.3, "legend.fontsize": 9}


def check_picture(path: Path, *, overwrite: bool, inputs: Iterable[str | Path] = ()) -> None:
    """Refuse a path that ``picture`` would refuse. Call it before any long work."""
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path} is not a picture's name: end it in {', '.join(SUFFIXES)}")
    check_destination(path, overwrite=overwrite, inputs=inputs)


@contextmanager
def picture(path: Path, inches: tuple[float, float], *, overwrite: bool) -> Iterator["Figure"]:
    """An empty figure, which is saved when the block ends."""
    import matplotlib
    from matplotlib.figure import Figure

    check_picture(path, overwrite=overwrite)
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcParams.update(_STYLE)
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(inches, dpi=110, layout="constrained")
        yield figure
        with atomic_write(path, overwrite=overwrite) as file:
            figure.savefig(file, format=path.suffix[1:].lower())
