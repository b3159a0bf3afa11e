"""Puts the block definitions where GNU Radio Companion finds them."""

import sys
import sysconfig
from importlib.resources import files
from pathlib import Path

from streamdet.output import atomic_write
from streamdet.stream import InputError

_IMPORTS = "  imports: |-\n"


def companion_folder() -> Path:
    """The user's own block folder. It fails in a Python where the blocks could not run."""
    try:
        from gnuradio.grc.core.Config import Config
    except ImportError:
        raise InputError(
            f"{sys.executable} cannot import GNU Radio: install streamdet in a virtual environment "
            "made from GNU Radio's Python with --system-site-packages, keeping its numpy"
        ) from None
    return Path(Config.hier_block_lib_dir)


def install_blocks(folder: Path) -> list[Path]:
    """Write each definition, in place of an earlier copy, and return the paths."""
    folder.mkdir(parents=True, exist_ok=True)
    # Companion runs flowgraphs in the system's Python, which has to be shown this environment.
    # Escapes keep the path plain text to Python, YAML and Companion's template language alike.
    here = "".join(_escaped(character) for character in sysconfig.get_path("purelib"))
    # It goes ahead of the system's packages, or halves of two versions of one would be mixed.
    shown = f"import site, sys; sys.path.insert(1, '{here}'); site.addsitedir(sys.path[1])"
    preamble = f"{_IMPORTS}    {shown}\n"
    paths = []
    for definition in sorted(files(__package__).joinpath("grc").iterdir(), key=str):
        paths.append(folder / definition.name)
        with atomic_write(paths[-1], overwrite=True) as file:
            file.write(definition.read_text("utf-8").replace(_IMPORTS, preamble).encode())
    return paths


def _escaped(character: str) -> str:
    plain = character.isascii() and (character.isalnum() or character in "/._- ")
    return character if plain else f"\\U{ord(character):08x}"
