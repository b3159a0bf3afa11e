"""``streamdet grc``."""

import logging
from pathlib import Path

from streamdet.gnuradio.install import companion_folder, install_blocks

log = logging.getLogger("streamdet")


def grc(folder: Path | None = None, /) -> None:
    """Install the detector, cleaner and BLUE blocks for GNU Radio Companion.

    Parameters
    ----------
    folder
        Where to put the definitions. The default is the user's own Companion folder.
    """
    for path in install_blocks(folder or companion_folder()):
        log.info("wrote %s", path)
