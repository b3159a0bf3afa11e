"""Two changes to how numba links compiled functions, for which it has no public setting."""

import copy
from collections.abc import Callable
from typing import Any

from numba.core.compiler import Compiler

from streamdet.compiled import private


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
        result = super().compile_extra(function)
        if not calls:
            raise private.UnsupportedNumba(f"does not call {self.method}")
        return result


class SelfContained(_Hooked):
    """Makes a kernel call its own copies of the steps, as it does when it comes from the cache.

    Otherwise the process that compiles it calls the steps' first builds, which round differently.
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
    """Optimises a step but makes no machine code of it, since each caller links in its own copy.

    That would otherwise be done again at every level of calls, for all the steps below.
    """

    method = "_finalize_final_module"

    def prepare(self, library: Any) -> Callable[[], None]:
        # Without machine code there is no variable in which to store the step's environment.
        codegen = copy.copy(library.codegen)
        private.replace(codegen, "set_env", lambda *_: None)
        private.replace(library, "_codegen", codegen)
        return lambda: private.replace(library, "_finalized", True)
