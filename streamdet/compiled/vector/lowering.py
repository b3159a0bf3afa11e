"""The vector types as numba and LLVM see them, and the helpers that emit code for them."""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

LANES = 16

I32 = ir.IntType(32)
FLOATS = ir.VectorType(ir.FloatType(), LANES)
INTS = ir.VectorType(I32, LANES)
_PAIR = ir.LiteralStructType([FLOATS, FLOATS])
FUSE = ("contract",)


class Vector(types.Type):
    def __init__(self, is_complex: bool) -> None:
        self.is_complex = is_complex
        super().__init__("ComplexVector" if is_complex else "RealVector")


@register_model(Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, _PAIR if kind.is_complex else FLOATS)


REAL, COMPLEX = Vector(False), Vector(True)


def _is_complex(kind: Any) -> bool:
    return kind == COMPLEX or isinstance(kind, types.Complex)


def shuffled(builder: Any, a: Any, b: Any, order: Sequence[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.VectorType(I32, len(order))(list(order)))


def parts_of(context: Any, builder: Any, kind: Any, value: Any) -> list[Any]:
    """The one or two real vectors of a vector, or of a scalar repeated in every lane."""
    if _is_complex(kind):
        part = REAL if kind == COMPLEX else kind.underlying_float
        return [
            parts_of(context, builder, part, builder.extract_value(value, i))[0] for i in (0, 1)
        ]
    if kind == REAL:
        return [value]
    scalar = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(FLOATS(ir.Undefined), scalar, I32(0))
    return [shuffled(builder, first, first, [0] * LANES)]


def packed(builder: Any, parts: Sequence[Any]) -> Any:
    return parts[0] if len(parts) == 1 else cgutils.make_anonymous_struct(builder, parts)


def lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Code generator that hands ``emit`` the parts of each operand and joins what it returns."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = zip(signature.args, values, strict=True)
        return packed(builder, emit(builder, *(parts_of(context, builder, *o) for o in operands)))

    return generate


def like(*kinds: Any) -> Vector:
    return COMPLEX if any(map(_is_complex, kinds)) else REAL


def choose(builder: Any, a: list[Any], b: list[Any], yes: list[Any], no: list[Any]) -> list[Any]:
    less = builder.fcmp_ordered("<", a[0], b[0])
    return [builder.select(less, y, n) for y, n in zip(yes, no, strict=True)]
