"""The one way kernels are compiled: cached on disk, without the GIL."""

import logging
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import numba
from numba.core import event
from numba.extending import register_jitable

from streamdet.compiled import private
from streamdet.compiled.cache import KernelCache, cache_folder
from streamdet.compiled.linking import LinkOnly, SelfContained

log = logging.getLogger("streamdet")

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy"}
_INNER = {**_OPTIONS, "_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}

_steps: set[Any] = set()
_uncached: set[Any] = set()


@cache
def _announce() -> None:
    # As a warning it also reaches a program that has not set up logging, and would seem to hang.
    log.warning(
        "compiling for this processor, which takes up to half a minute; %s",
        "to keep the result, set NUMBA_CACHE_DIR to a folder you can write"
        if _uncached
        else "later runs start at once",
    )


class _Announcer(event.Listener):
    """Explains the wait. A kernel that calls no ``step`` compiles too quickly to need that."""

    def on_start(self, compilation: Any) -> None:
        if compilation.data["dispatcher"] in _steps:
            _announce()

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _Announcer())


def kernel(function: Function, **options: Any) -> Function:
    """Compile a function that Python calls, and keep the machine code for the next run."""
    compiled = numba.njit(
        function, no_cfunc_wrapper=True, pipeline_class=SelfContained, **_OPTIONS, **options
    )
    if folder := cache_folder(function):
        private.replace(compiled, "_cache", KernelCache(compiled, folder))
    else:
        _uncached.add(compiled)
    return compiled


def lean_kernel(function: Function) -> Function:
    """A kernel that allocates nothing, and so need not count references to its many arrays."""
    return kernel(function, _nrt=False)


def specialise(compiled: Any, arguments: tuple[Any, ...]) -> Callable[..., Any]:
    """A kernel's machine code for arguments of these types, to call without checking them."""
    return compiled.compile(tuple(map(numba.typeof, arguments)))


def step(function: Function, forceinline: bool = False) -> Function:
    """Compile a function that only kernels call. It cannot allocate, so it counts no references."""
    compiled = numba.njit(function, pipeline_class=LinkOnly, **_INNER, forceinline=forceinline)
    # As it comes, numba builds a function anew for each value of a literal argument.
    resolve = private.get(compiled, "get_call_template")
    compiled.get_call_template = lambda kinds, keywords: resolve(
        [numba.types.unliteral(kind) for kind in kinds], keywords
    )
    if not forceinline:
        _steps.add(compiled)
    return compiled


def portable(function: Function) -> Function:
    """A plain function of numbers, which Python runs as it is and kernels compile."""
    return register_jitable(error_model="numpy", pipeline_class=LinkOnly)(function)


def inline(function: Function) -> Function:
    """A step that is merged into its caller, for a few instructions or many arguments."""
    return step(function, forceinline=True)
