"""The one way kernels are compiled: cached on disk, without the GIL, with fused multiply-add."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parent.parent
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}
_INNER = {**_OPTIONS, "_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


@cache
def _fingerprint(folder: Path) -> str:
    """A hash of the sources that a kernel in this folder can call."""
    paths = sorted({*folder.glob("*.py"), *(_PACKAGE / "dsp").glob("*.py")})
    sources = (path.read_bytes() for path in paths)
    return hashlib.sha256(
        b"".join(text for text in sources if b"numba" in text or b"dsp.jit" in text)
    ).hexdigest()


class _Cache(FunctionCache):
    """numba's cache, made to notice a change in a callee's file and to bear a failed write."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = _fingerprint(Path(function.__code__.co_filename).parent)

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, result)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep the machine code for the next run."""
    compiled = numba.njit(function, no_cfunc_wrapper=True, **_OPTIONS)
    # With nowhere to write, numba raises RuntimeError and each run compiles afresh.
    with suppress(RuntimeError):
        compiled._cache = _Cache(function)
    return compiled


def step(function: Function) -> Function:
    """Compile a function that only kernels call. It cannot allocate, so it counts no references."""
    return numba.njit(function, **_INNER)


def inline(function: Function) -> Function:
    """A step of a few instructions, merged into the loop that calls it."""
    return numba.njit(function, forceinline=True, **_INNER)
