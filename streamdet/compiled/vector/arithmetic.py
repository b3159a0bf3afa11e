"""Operations that work lane by lane."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, type_callable

from streamdet.compiled.vector.lowering import (
    COMPLEX,
    FLOATS,
    FUSE,
    INTS,
    LANES,
    REAL,
    Vector,
    choose,
    like,
    lowering,
    packed,
    parts_of,
)


def _each(name: str) -> Callable[..., Any]:
    def emit(builder: Any, a: list[Any], b: list[Any]) -> list[Any]:
        return [getattr(builder, name)(x, y, flags=FUSE) for x, y in zip(a, b, strict=True)]

    return emit


def _multiply(builder: Any, a: list[Any], b: list[Any]) -> list[Any]:
    products = [builder.fmul(x, y, flags=FUSE) for x in a for y in b]
    if len(products) < 4:
        return products
    rr, ri, jr, ji = products
    return [builder.fsub(rr, ji, flags=FUSE), builder.fadd(ri, jr, flags=FUSE)]


def _define(function: Any, emit: Callable[..., Any]) -> None:
    @type_callable(function)
    def typing(_context: Any) -> Callable[..., Any]:
        return lambda a, b: like(a, b) if isinstance(a, Vector) or isinstance(b, Vector) else None

    for operands in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(function, *operands)(lowering(emit))


for _name, _emit in [
    ("add", _each("fadd")),
    ("sub", _each("fsub")),
    ("truediv", _each("fdiv")),
    ("mul", _multiply),
]:
    _define(getattr(operator, _name), _emit)
    _define(getattr(operator, "i" + _name), _emit)


@intrinsic
def splat(_typing: Any, x: Any) -> Any:
    """A real or complex scalar in every lane."""
    return like(x)(x), lowering(lambda _, parts: parts)


@intrinsic
def lane_numbers(_typing: Any) -> Any:
    """0, 1, ... 15."""
    return REAL(), lowering(lambda _: [FLOATS([float(i) for i in range(LANES)])])


@intrinsic
def join(_typing: Any, re: Any, im: Any) -> Any:
    """The complex vector with these parts."""
    return COMPLEX(re, im), lowering(lambda _, a, b: a + b)


@intrinsic
def real(_typing: Any, z: Any) -> Any:
    """The real parts."""
    return REAL(z), lowering(lambda _, parts: parts[:1])


@intrinsic
def imag(_typing: Any, z: Any) -> Any:
    """The imaginary parts."""
    return REAL(z), lowering(lambda _, parts: parts[1:])


@intrinsic
def conj(_typing: Any, z: Any) -> Any:
    """The complex conjugate."""
    return z(z), lowering(lambda builder, p: [p[0], builder.fneg(p[1])])


@intrinsic
def power(_typing: Any, z: Any) -> Any:
    """The squared magnitude of a complex vector."""

    def emit(builder: Any, parts: list[Any]) -> list[Any]:
        squares = [builder.fmul(part, part, flags=FUSE) for part in parts]
        return [builder.fadd(*squares, flags=FUSE)]

    return REAL(z), lowering(emit)


@intrinsic
def root(_typing: Any, x: Any) -> Any:
    """The square root."""

    def emit(builder: Any, parts: list[Any]) -> list[Any]:
        kind = ir.FunctionType(FLOATS, [FLOATS])
        sqrt = cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{LANES}f32")
        return [builder.call(sqrt, parts)]

    return REAL(x), lowering(emit)


@intrinsic
def rough_log2(_typing: Any, x: Any) -> Any:
    """The base-2 logarithm within 0.06, read off the bits of a positive float."""

    def emit(builder: Any, parts: list[Any]) -> list[Any]:
        bits = builder.sitofp(builder.bitcast(parts[0], INTS), FLOATS)
        return [builder.fsub(builder.fmul(bits, FLOATS(2.0**-23)), FLOATS(126.9427))]

    return REAL(x), lowering(emit)


@intrinsic
def guess_inverse_root(_typing: Any, x: Any) -> Any:
    """``x ** -0.5`` within 3.5%, read off the bits of a positive float."""

    def emit(builder: Any, parts: list[Any]) -> list[Any]:
        halved = builder.lshr(builder.bitcast(parts[0], INTS), INTS(1))
        return [builder.bitcast(builder.sub(INTS(0x5F37642F), halved), FLOATS)]

    return REAL(x), lowering(emit)


@intrinsic
def if_less(_typing: Any, a: Any, b: Any, yes: Any, no: Any) -> Any:
    """Per lane, ``yes if a < b else no``."""
    return like(yes)(a, b, yes, no), lowering(choose)


@intrinsic
def first_lanes(_typing: Any, count: Any, values: Any) -> Any:
    """So many lanes of a vector, with zeros in the others."""

    def generate(context: Any, builder: Any, _signature: Any, given: Any) -> Any:
        # Integer instructions make the mask, and leave the vector units to the arithmetic.
        none, one, most = map(given[0].type, (0, 1, LANES))
        shift = builder.select(builder.icmp_signed("<", given[0], most), given[0], most)
        shift = builder.select(builder.icmp_signed("<", shift, none), none, shift)
        bits = builder.trunc(builder.sub(builder.shl(one, shift), one), ir.IntType(LANES))
        mask = builder.bitcast(bits, ir.VectorType(ir.IntType(1), LANES))
        parts = parts_of(context, builder, values, given[1])
        return packed(builder, [builder.select(mask, part, FLOATS(0.0)) for part in parts])

    return like(values)(types.intp, values), generate


@intrinsic
def minimum(_typing: Any, a: Any, b: Any) -> Any:
    """The smaller in each lane."""
    return REAL(a, b), lowering(lambda builder, x, y: choose(builder, x, y, x, y))


@intrinsic
def maximum(_typing: Any, a: Any, b: Any) -> Any:
    """The larger in each lane."""
    return REAL(a, b), lowering(lambda builder, x, y: choose(builder, y, x, x, y))


@intrinsic
def tally(_typing: Any, counts: Any, a: Any, b: Any) -> Any:
    """Add 1 where ``a <= b``, to integers that start as ``splat(0.0)``. Floats take a step more."""

    def emit(builder: Any, so_far: list[Any], x: list[Any], y: list[Any]) -> list[Any]:
        minus_one = builder.sext(builder.fcmp_ordered("<=", x[0], y[0]), INTS)
        return [builder.bitcast(builder.sub(builder.bitcast(so_far[0], INTS), minus_one), FLOATS)]

    return REAL(counts, a, b), lowering(emit)


@intrinsic
def tallied(_typing: Any, counts: Any) -> Any:
    """The counts of ``tally`` as floats."""
    return REAL(counts), lowering(lambda b, p: [b.sitofp(b.bitcast(p[0], INTS), FLOATS)])


@intrinsic
def less_bits(_typing: Any, a: Any, b: Any) -> Any:
    """An integer whose bit i says whether ``a < b`` in lane i."""
    return types.int64(a, b), lowering(lambda builder, x, y: [_less_bits(builder, x, y)])


def _less_bits(builder: Any, x: list[Any], y: list[Any]) -> Any:
    bits = builder.bitcast(builder.fcmp_ordered("<", x[0], y[0]), ir.IntType(LANES))
    return builder.zext(bits, ir.IntType(64))


@intrinsic
def lowest_bit(_typing: Any, bits: Any) -> Any:
    """The position of an integer's lowest set bit, or 64 if it has none."""

    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], ir.IntType(1)(0))

    return types.int64(types.int64), generate


@intrinsic
def count_less(_typing: Any, a: Any, b: Any) -> Any:
    """In how many lanes ``a < b``."""
    return types.int64(a, b), lowering(
        lambda builder, x, y: [builder.ctpop(_less_bits(builder, x, y))]
    )
