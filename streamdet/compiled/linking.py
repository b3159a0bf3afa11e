"""Changes to how numba links compiled functions, for which it has no public setting.

As it comes, numba gives each function a copy of all that it calls, optimises the lot and makes
machine code of it. A step five calls deep is so built six times. Here steps are only translated,
and the kernel links, optimises and builds each of them once.
"""

import copy
import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from numba.core.compiler import Compiler

from streamdet.compiled import private

_OBJECTS_PER_COLLECTION = 200_000  # more would only raise the peak of memory


@contextmanager
def _few_collections() -> Iterator[None]:
    """The compiler makes millions of objects. Python would spend seconds seeking their cycles."""
    usual = gc.get_threshold()
    gc.set_threshold(_OBJECTS_PER_COLLECTION, *usual[1:])
    try:
        yield
    finally:
        gc.set_threshold(*usual)


class _Hooked(Compiler):
    """Compiles into a library with one of its methods replaced, and checks that numba calls it."""

    method: str

    def prepare(self, library: Any) -> Callable[[], None]:
        """Set the library up, and return the method's replacement."""
        raise NotImplementedError

    def compile_extra(self, function: Any) -> Any:
        library = self.state.targetctx.codegen().create_library(function.__qualname__)
        replacement, calls = self.prepare(library), []

        def hook() -> None:
            calls.append(self.method)
            replacement()

        private.replace(library, self.method, hook)
        private.replace(self.state, "library", library)
        with _few_collections():
            result = super().compile_extra(function)
        if not calls:
            raise private.UnsupportedNumba(f"does not call {self.method}")
        return result


def _callees(library: Any) -> list[Any]:
    """The libraries that one calls, at any depth. Each comes before those that it calls itself.

    The order matters, since the linker drops a function that nothing has called yet.
    """
    finished: dict[Any, None] = {}

    def visit(caller: Any) -> None:
        for callee in private.get(caller, "_linking_libraries"):
            if callee not in finished:
                visit(callee)
                finished[callee] = None

    visit(library)
    return list(reversed(finished))


def _with_callees(library: Any) -> Any:
    """One LLVM module that holds a step and all that it calls."""
    own_module = private.get(type(library), "_get_module_for_linking")
    module = own_module(library).clone()
    for callee in _callees(library):
        module.link_in(own_module(callee), preserve=True)
    return module


class SelfContained(_Hooked):
    """Gives a kernel its own copy of every step that it needs, hidden from other kernels.

    A kernel that shared another's steps would round differently from its copy in the cache.
    """

    method = "_optimize_final_module"

    def prepare(self, library: Any) -> Callable[[], None]:
        library.enable_object_caching()
        optimise = private.get(library, self.method)

        def optimise_and_hide() -> None:
            optimise()
            for linked in private.get(library, "_final_module").functions:
                if linked.linkage.name == "linkonce_odr" and "streamdet" in linked.name:
                    linked.linkage = "internal"

        return optimise_and_hide


class LinkOnly(_Hooked):
    """Translates a step for LLVM, and leaves all the rest to the kernels that call it."""

    method = "finalize"

    def prepare(self, library: Any) -> Callable[[], None]:
        # Without machine code there is no variable in which to store the step's environment.
        codegen = copy.copy(library.codegen)
        private.replace(codegen, "set_env", lambda *_: None)
        private.replace(library, "_codegen", codegen)
        private.replace(library, "_optimize_functions", lambda _module: None)
        private.replace(library, "_get_module_for_linking", partial(_with_callees, library))
        return lambda: private.replace(library, "_finalized", True)
