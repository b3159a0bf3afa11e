"""Lets a kernel call another that is compiled only when it is first needed."""

import ctypes
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_LOADER, _CODE = range(2)


class LateKernel:
    """A kernel that returns a bool. Other kernels reach it by ``call_late(self.entry, ...)``."""

    def __init__(self, kernel: Any, example: Callable[[], tuple[Any, ...]]) -> None:
        """Every call must have arguments of the same types as ``example`` returns."""
        entry, errors = np.zeros(2, np.uintp), list[BaseException]()

        def load() -> None:
            try:
                if not errors:
                    signature = tuple(map(numba.typeof, example()))
                    kernel.compile(signature)
                    built = kernel.overloads[signature]
                    entry[_CODE] = built.library.get_pointer_to_function(built.fndesc.mangled_name)
            except BaseException as error:  # not even Ctrl-C can pass through the calling kernel
                errors.append(error)

        self.entry, self._errors, self._loader = entry, errors, ctypes.CFUNCTYPE(None)(load)
        entry[_LOADER] = ctypes.cast(self._loader, ctypes.c_void_p).value or 0

    def load(self) -> None:
        """Compile now, for a job that is known to need it."""
        self._loader()
        self.check()

    def check(self) -> None:
        """Raise whatever stopped the compilation, once the calling kernel has returned."""
        if self._errors:
            raise self._errors.pop()


@intrinsic
def call_late(_typing: Any, entry: Any, arguments: Any) -> Any:
    """What a ``LateKernel`` returns for this tuple of arguments; False if it did not compile."""

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        addresses = context.make_array(entry)(context, builder, values[0]).data

        def function_at(index: int, kind: Any) -> Any:
            address = builder.load(cgutils.gep(builder, addresses, index))
            return builder.inttoptr(address, kind.as_pointer())

        kind = context.call_conv.get_function_type(types.boolean, tuple(arguments))
        with builder.if_then(cgutils.is_null(builder, function_at(_CODE, kind))):
            builder.call(function_at(_LOADER, ir.FunctionType(ir.VoidType(), [])), [])
        result = cgutils.alloca_once_value(builder, cgutils.false_bit)
        code, given = function_at(_CODE, kind), cgutils.unpack_tuple(builder, values[1])
        with builder.if_then(cgutils.is_not_null(builder, code)):
            _, returned = context.call_conv.call_function(
                builder, code, types.boolean, tuple(arguments), given
            )
            builder.store(returned, result)
        return builder.load(result)

    return types.boolean(entry, arguments), generate
