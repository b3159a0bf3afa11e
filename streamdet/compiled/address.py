"""Lets steps share a named tuple by its address.

numba passes a tuple by value, and each array in it as seven words or more. For a step that takes
a few dozen arrays and does little, copying them costs more than the work.
"""

from typing import TYPE_CHECKING, Any, NamedTuple, dataclass_transform

from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    infer_getattr,
    intrinsic,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
)

if TYPE_CHECKING:

    @dataclass_transform()
    class Record:
        """A named tuple whose fields a step may set, once ``refer`` has given it an address."""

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


@intrinsic
def copy_of(_typing: Any, reference: Any) -> Any:
    """The named tuple behind a reference, to hand to another kernel."""

    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.load(values[0])

    return reference.target(reference), generate
