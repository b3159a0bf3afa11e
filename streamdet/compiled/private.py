"""Checked access to the private names of numba.

Python lets a program set an attribute that nothing reads. If numba renamed one that we replace,
kernels would still run, but be compiled at every start or round differently. So that is an error.
"""

from typing import Any

import numba


class UnsupportedNumba(RuntimeError):
    """The installed numba differs from the versions that streamdet is written for."""

    def __init__(self, difference: str) -> None:
        super().__init__(
            f"streamdet cannot work with numba {numba.__version__}, which {difference}: "
            "run `pip install streamdet` again to get a version that it supports"
        )


def get(owner: Any, name: str) -> Any:
    """A private attribute."""
    if not hasattr(owner, name):
        kind = owner if isinstance(owner, type) else type(owner)
        raise UnsupportedNumba(f"has no {kind.__name__}.{name}")
    return getattr(owner, name)


def replace(owner: Any, name: str, value: Any) -> None:
    """Set a private attribute that must exist already."""
    get(owner, name)
    setattr(owner, name, value)
