"""Keeps each kernel's machine code on disk, and runs it only if it is current and undamaged.

numba's own cache misses a change in a callee's file, runs damaged code, fails the run if it cannot
write, and shares one index between builds, which processes that compile together can mix up.
Here each build is one file: a checksum of its fingerprint and its code, and then the code.
"""

import hashlib
import logging
import pickle
import sys
from functools import partial
from pathlib import Path
from typing import Any

import llvmlite.binding
import numba
import numpy as np
from numba.core import serialize
from numba.core.caching import FunctionCache, NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys

from streamdet import compiled
from streamdet.compiled import private
from streamdet.compiled.fingerprint import Fingerprint, closure_of
from streamdet.output import atomic_write
from streamdet.stream import InputError

log = logging.getLogger("streamdet")

_VERSIONS = sys.version, numba.__version__, llvmlite.__version__, np.__version__
# numba's settings, from the environment, that change the code which it makes.
_SETTINGS = "BOUNDSCHECK", "DEBUGINFO_DEFAULT", "LOOP_VECTORIZE", "OPT", "SLP_VECTORIZE"
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def cache_folder(function: Any) -> Path | None:
    """Where numba would keep this function's code, or None if it can write nowhere."""
    try:
        return Path(FunctionCache(function).cache_path)
    except RuntimeError:
        return None


def _pack(result: Any) -> bytes:
    """A compiled kernel as numba stores it, but quicker to load.

    numba would parse the kernel's whole LLVM bitcode, only to learn the names of its entry points,
    and import the module of every function in it, for constants that few have.
    """
    (name, kind, (machine_code, bitcode)), *rest, environments = private.get(result, "_reduce")()
    entries = result.fndesc.mangled_name, result.fndesc.llvm_cpython_wrapper_name
    names = llvmlite.binding.parse_assembly("".join(f'@"{e}" = global i8 0\n' for e in entries))
    library = name, kind, (machine_code, names.as_bitcode())
    return serialize.dumps((bitcode, library, *rest, [env for env in environments if env.consts]))


def _unpack(code: bytes, context: Any) -> Any:
    bitcode, *parts = pickle.loads(code)
    result = private.get(CompileResult, "_rebuild")(context, *parts)
    # The bitcode is needed only to compile another kernel that calls this one.
    parse = partial(llvmlite.binding.parse_bitcode, bitcode)
    private.replace(result.library, "_get_module_for_linking", parse)
    return result


class KernelCache(NullCache):
    """What a kernel's dispatcher asks before it compiles, and tells afterwards."""

    def __init__(self, dispatcher: Any, folder: Path) -> None:
        self._dispatcher, self._folder = dispatcher, folder

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            stored = self._path(signature, context.codegen()).read_bytes()
        except OSError:
            return None
        checksum, code = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        if checksum != self._checksum(signature, code):
            return None
        # Finished code needs only the runtime. Readying the whole compiler takes far longer.
        rtsys.initialize(context)
        return _unpack(code, context)

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:
            raise TypeError(
                f"{result.fndesc.qualname} uses a pointer or a large global array, so its code "
                "cannot be kept: pass that as an argument"
            )
        code = _pack(result)
        checksum = self._checksum(signature, code)
        if checksum is None:
            return
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            with atomic_write(self._path(signature, result.codegen), overwrite=True) as file:
                file.write(checksum + code)
        except (OSError, InputError) as error:
            log.warning("the compiled code was not kept: %s", error)

    def _path(self, signature: Any, codegen: Any) -> Path:
        """Builds that can be wanted side by side have a file each. An edit reuses the file."""
        function = self._dispatcher.py_func
        settings = [repr(private.get(numba.config, name)) for name in _SETTINGS]
        build = Fingerprint(
            str(signature), closure_of(function), codegen.magic_tuple(), _VERSIONS, settings
        )
        module = Path(function.__code__.co_filename).stem
        return self._folder / f"{module}.{function.__name__}.{build.digest[:16]}.kernel"

    def _checksum(self, signature: Any, code: bytes) -> bytes | None:
        sources = Fingerprint(compiled.SOURCES_HASH, self._dispatcher, signature)
        if not sources.is_reliable:
            return None
        return hashlib.sha256(sources.digest.encode() + code).digest()
