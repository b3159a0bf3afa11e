"""A hash of everything that goes into a kernel's machine code.

It is taken from the objects in memory, which are what numba compiles: the kernel's bytecode, the
value of each constant that it names, and so on through every function that it calls. So it does
not matter which folder they come from, what else is imported, or what is on the disk by now.
"""

import hashlib
import sys
from collections.abc import Iterator
from enum import Enum, EnumMeta
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba import types
from numba.extending import is_jitted

# What these hold is fixed by their versions, which are in the name of a cache file.
_LIBRARIES = {"llvmlite", "numba", "numpy", *sys.stdlib_module_names}
_PLAIN = (type(None), int, float, complex, str, bytes, slice, np.generic, np.dtype, Enum)

_first_seen: dict[FunctionType, str] = {}


class Fingerprint:
    """The hash of some values, and of all that the functions among them use."""

    def __init__(self, *values: Any) -> None:
        # False once a constant has been reassigned. Steps that were compiled before then keep the
        # old value, so the hash no longer says what a kernel would be made of.
        self.is_reliable = True
        self._functions: dict[FunctionType, str] = {}
        self.digest = _hash(self._describe(values))

    def _describe(self, value: Any) -> Any:
        """Nested lists and strings whose ``repr`` is the same in every process."""
        if isinstance(value, _PLAIN):
            return f"{type(value).__name__} {value!r}"
        if isinstance(value, np.ndarray):
            return [repr(value.dtype), value.shape, value.strides, _hash(value.tobytes())]
        if isinstance(value, tuple | list):
            return [self._describe(type(value)), *map(self._describe, value)]
        if isinstance(value, frozenset):
            return sorted(map(repr, value))
        if isinstance(value, CodeType):
            arguments = value.co_argcount, value.co_kwonlyargcount, value.co_varnames
            names = value.co_names, value.co_freevars
            flow = value.co_code, value.co_exceptiontable
            return [arguments, names, flow, self._describe(value.co_consts)]
        if isinstance(value, types.Type):
            return self._numba_type(value)
        if isinstance(value, type):
            members: list[Any] = list(value) if isinstance(value, EnumMeta) else []
            defaults = list(getattr(value, "_field_defaults", {}).values())
            layout = getattr(value, "_fields", ()), [*map(self._describe, members + defaults)]
            return [value.__module__, value.__qualname__, layout]
        if is_jitted(value):
            return [sorted(value.targetoptions.items()), self._describe(value.py_func)]
        function = getattr(value, "__wrapped__", value)  # as an intrinsic wraps its definition
        if isinstance(function, FunctionType) and not _is_library(function.__module__):
            return self._function(function)
        return [type(value).__name__, getattr(value, "__name__", "")]

    def _numba_type(self, kind: Any) -> Any:
        # The name of a named tuple's type leaves out its fields, whose order the code depends on.
        if isinstance(kind, types.BaseTuple):
            named = getattr(kind, "instance_class", None)
            return [self._describe(named), *map(self._numba_type, kind)]
        return self._describe(kind.dispatcher) if isinstance(kind, types.Dispatcher) else str(kind)

    def _function(self, function: FunctionType) -> str:
        if function not in self._functions:
            self._functions[function] = function.__qualname__  # what a recursive call sees
            parts = function.__code__, function.__defaults__, closure_of(function)
            used = [(name, self._describe(value)) for name, value in _globals_of(function)]
            digest = self._functions[function] = _hash([self._describe(parts), used])
            self.is_reliable &= _first_seen.setdefault(function, digest) == digest
        return self._functions[function]


def closure_of(function: Any) -> list[Any]:
    """The values that a nested function takes from the function around it."""
    return [cell.cell_contents for cell in function.__closure__ or ()]


def _globals_of(function: FunctionType) -> Iterator[tuple[str, Any]]:
    """The global values that a function names, directly or as ``module.name``."""
    if function.__module__.startswith(f"{__package__}."):
        return  # this package is hashed whole
    names = sorted(_names_in(function.__code__))
    enclosed = dict(zip(function.__code__.co_freevars, closure_of(function), strict=True))
    pending = [("", name, function.__globals__.get(name)) for name in names]
    pending += [("", name, value) for name, value in enclosed.items()]
    opened = set()
    for prefix, name, value in pending:
        if not isinstance(value, ModuleType) or _is_library(value.__name__):
            if value is not None:
                yield prefix + name, value
        elif (name, value) not in opened:
            opened.add((name, value))
            pending += [(f"{prefix}{name}.", inner, vars(value).get(inner)) for inner in names]


def _names_in(code: CodeType) -> set[str]:
    nested = (_names_in(inner) for inner in code.co_consts if isinstance(inner, CodeType))
    return set(code.co_names).union(*nested)


def _is_library(module: str) -> bool:
    return module.partition(".")[0] in _LIBRARIES


def _hash(description: Any) -> str:
    data = description if isinstance(description, bytes) else repr(description).encode()
    return hashlib.sha256(data).hexdigest()
