"""Lets kernels and steps share a named tuple by its address.

numba passes a tuple by value, and each array in it as seven words or more. For a step that takes
a few dozen arrays and does little, copying them costs more than the work.
"""

import struct
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast, dataclass_transform

import numpy as np
from numba import typeof, types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    intrinsic,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    typeof_impl,
    unbox,
)

Fields = TypeVar("Fields")

_WORD = struct.calcsize("P")

if TYPE_CHECKING:

    @dataclass_transform()
    class Record:
        """A named tuple whose fields a step may set, through ``pin`` or ``refer``."""

else:
    Record = NamedTuple


class _Reference(types.Type):
    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(f"Reference({target})")


@register_model(_Reference)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Reference) -> None:
        super().__init__(manager, kind, manager.lookup(kind.target).get_value_type().as_pointer())


@infer_getattr
class _Fields(AttributeTemplate):
    key = _Reference

    def generic_resolve(self, kind: _Reference, name: str) -> Any:
        return dict(zip(kind.target.fields, kind.target, strict=True)).get(name)


@lower_getattr_generic(_Reference)
def _field(_context: Any, builder: Any, kind: _Reference, address: Any, name: str) -> Any:
    return builder.load(cgutils.gep_inbounds(builder, address, 0, kind.target.fields.index(name)))


@lower_setattr_generic(_Reference)
def _set_field(_context: Any, builder: Any, signature: Any, values: Any, name: str) -> None:
    index = signature.args[0].target.fields.index(name)
    builder.store(values[1], cgutils.gep_inbounds(builder, values[0], 0, index))


@intrinsic
def refer(_typing: Any, target: Any) -> Any:
    """A copy whose fields can be set. It is for a ``lean_kernel``, and lasts until that returns."""

    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return cgutils.alloca_once_value(builder, values[0])

    return _Reference(target)(target), generate


class _Pinned:
    """A named tuple, and its bytes as a kernel reads them."""

    def __init__(self, fields: Any) -> None:
        self._record, self._bytes = fields, np.frombuffer(_laid_out(fields)[0], np.uint8).copy()
        self._address = self._bytes.ctypes.data

    def __getattr__(self, name: str) -> Any:
        return getattr(self._record, name)


def pin(fields: Fields) -> Fields:
    """A named tuple that kernels take by its address, so that a call converts none of its arrays.

    Python still reads the fields as they were given. What a kernel sets, only kernels see.
    """
    return cast(Fields, _Pinned(fields))


def address_of(pinned: Any) -> int:
    """Where a pinned record lies, for as long as it is kept."""
    return int(pinned._address)


@intrinsic
def pinned_at(_typing: Any, example: Any, address: Any) -> Any:
    """The pinned record at an address. It must be of the example's type."""

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[1], context.get_value_type(example))

    return example(example, types.intp), generate


def _laid_out(value: Any) -> tuple[bytes, int]:
    """A value in numba's layout, which is that of a C structure, and its alignment."""
    if isinstance(value, _Pinned):
        return struct.pack("P", value._address), _WORD
    if isinstance(value, np.ndarray):  # the first two words name its owner, if it has one
        words = 0, 0, value.size, value.itemsize, value.ctypes.data, *value.shape, *value.strides
        return struct.pack(f"{len(words)}n", *words), _WORD
    if isinstance(value, tuple):
        whole, widest = b"", 1
        for part, alignment in map(_laid_out, value):
            whole, widest = whole + bytes(-len(whole) % alignment) + part, max(widest, alignment)
        return whole + bytes(-len(whole) % widest), widest
    number = np.array(value, str(typeof(value)))
    return number.tobytes(), number.dtype.alignment


@typeof_impl.register(_Pinned)
def _type_of(pinned: _Pinned, _context: Any) -> _Reference:
    return _Reference(typeof(pinned._record))


@unbox(_Reference)
def _unbox(kind: _Reference, pinned: Any, c: Any) -> NativeValue:
    number = c.pyapi.object_getattr_string(pinned, "_address")
    address = c.builder.bitcast(c.pyapi.long_as_voidptr(number), c.context.get_value_type(kind))
    c.pyapi.decref(number)
    return NativeValue(address)
