"""The one way kernels are compiled: cached on disk, without the GIL."""

import copy
import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core import event
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.compiler import Compiler
from numba.core.runtime import rtsys

log = logging.getLogger("streamdet")

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy"}
_INNER = {**_OPTIONS, "_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}

_PACKAGE = Path(__file__).parent.parent
_SHARED_SOURCES = [*_PACKAGE.glob("compiled/**/*.py"), *_PACKAGE.glob("dsp/*.py")]

_steps: set[Any] = set()
_uncached: set[Any] = set()


@cache
def _fingerprint(folder: Path) -> bytes:
    """A hash of the sources that a kernel in this folder can use."""
    paths = sorted({*folder.glob("*.py"), *_SHARED_SOURCES})
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).digest()


class _Cache(FunctionCache):
    """numba's cache, with an index of its own for each build of a kernel.

    As it comes it misses a change in a callee's file, fails the run if it cannot read or write,
    and shares one index between builds, which processes that compile at the same time can mix up.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._stamp = _fingerprint(Path(function.__code__.co_filename).parent)

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Finished code needs only the runtime. Readying the whole compiler would import scipy.
        rtsys.initialize(context)
        self._select(signature, context.codegen())
        try:
            return self._load_overload(signature, context)
        except Exception:  # whatever a damaged file raises, compiling again mends it
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        self._select(signature, result.codegen)
        try:
            self._save_overload(signature, result)
        except OSError as error:
            log.warning("the compiled code was not kept: %s", error)

    def _select(self, signature: Any, codegen: Any) -> None:
        # Environments that share a checkout each keep their own builds.
        build = repr((self._index_key(signature, codegen), numba.__version__, np.__version__))
        name = f"{self._impl.filename_base}.{hashlib.sha256(build.encode()).hexdigest()[:16]}"
        self._cache_file = IndexDataCacheFile(self.cache_path, name, self._stamp)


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


class _SelfContained(Compiler):
    """Makes a kernel call its own copies of the steps, as it does when it comes from the cache.

    Otherwise the process that compiles it calls the steps' first builds, which round differently.
    """

    def compile_extra(self, function: Any) -> Any:
        library = self.state.targetctx.codegen().create_library(function.__qualname__)
        library.enable_object_caching()
        optimise = library._optimize_final_module

        def optimise_and_hide() -> None:
            optimise()
            for linked in library._final_module.functions:
                if linked.linkage.name == "linkonce_odr" and "streamdet" in linked.name:
                    linked.linkage = "internal"

        library._optimize_final_module = optimise_and_hide
        self.state.library = library
        return super().compile_extra(function)


class _LinkOnly(Compiler):
    """Optimises a step but makes no machine code of it, since each caller links in its own copy.

    That would otherwise be done again at every level of calls, for all the steps below.
    """

    def compile_extra(self, function: Any) -> Any:
        library = self.state.targetctx.codegen().create_library(function.__qualname__)
        library._finalize_final_module = lambda: setattr(library, "_finalized", True)
        library._codegen = copy.copy(library._codegen)
        library._codegen.set_env = lambda *_: None
        self.state.library = library
        return super().compile_extra(function)


def kernel(function: Function, **options: Any) -> Function:
    """Compile a function that Python calls, and keep the machine code for the next run."""
    compiled = numba.njit(
        function, no_cfunc_wrapper=True, pipeline_class=_SelfContained, **_OPTIONS, **options
    )
    try:
        compiled._cache = _Cache(function)
    except RuntimeError:  # there is no folder to write in, so each run compiles afresh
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
    compiled = numba.njit(function, pipeline_class=_LinkOnly, **_INNER, forceinline=forceinline)
    # As it comes, numba builds a function anew for each value of a literal argument.
    resolve = compiled.get_call_template
    compiled.get_call_template = lambda kinds, keywords: resolve(
        [numba.types.unliteral(kind) for kind in kinds], keywords
    )
    if not forceinline:
        _steps.add(compiled)
    return compiled


def inline(function: Function) -> Function:
    """A step that is merged into its caller, for a few instructions or many arguments."""
    return step(function, forceinline=True)
