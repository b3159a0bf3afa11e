"""``streamdet keygen``."""

import os
from pathlib import Path

import zmq

from streamdet.output import atomic_write


def keygen(path: Path, /, *, overwrite: bool = False) -> None:
    """Write a secret CURVE key. Copy it to both hosts, and add ?curve=PATH to both endpoints.

    Parameters
    ----------
    path
        The file to write, which only its owner may read.
    overwrite
        Replace it if it exists.
    """
    previous = os.umask(0o077)
    try:
        with atomic_write(path, overwrite=overwrite) as file:
            file.write(zmq.curve_keypair()[1] + b"\n")
    finally:
        os.umask(previous)
