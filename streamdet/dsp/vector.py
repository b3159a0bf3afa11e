"""Sixteen-lane vectors for numba kernels, real and complex.

LLVM lowers them to whatever the processor has, so one source serves AVX-512, AVX2, NEON and plain
scalar code. They take ``+``, ``-``, ``*`` and ``/`` with each other and with scalars.

Real vectors live in one-dimensional float32 arrays. Complex vectors live in *planes*: a float32
array of shape (2, n), real parts in one row and imaginary parts in the other, so that complex
arithmetic needs no shuffles. Loads and stores are not bounds-checked.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

from streamdet.stream import Array

LANES = 16

_I32 = ir.IntType(32)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTS = ir.VectorType(_I32, LANES)
_PAIR = ir.LiteralStructType([_FLOATS, _FLOATS])
_FUSE = ("contract",)


def zeros(*shape: int) -> Array:
    """A float32 array whose rows start on cache lines and may be overrun by one vector."""
    # An odd number of vectors per row also keeps rows out of each other's cache sets.
    row = ((shape[-1] + 2 * LANES - 1) // LANES | 1) * LANES
    size = int(np.prod(shape[:-1])) * row
    memory = np.zeros(size + LANES, np.float32)
    skip = -memory.ctypes.data % 64 // 4
    return memory[skip : skip + size].reshape(*shape[:-1], row)


def to_planes(values: Array, length: int = 0) -> Array:
    """Planes holding these values (the last axis), padded with zeros to at least ``length``."""
    count = values.shape[-1]
    planes = zeros(*values.shape[:-1], 2, max(count, length))
    planes[..., 0, :count] = values.real
    planes[..., 1, :count] = values.imag
    return planes


class _Vector(types.Type):
    def __init__(self, is_complex: bool) -> None:
        self.is_complex = is_complex
        super().__init__("ComplexVector" if is_complex else "RealVector")


@register_model(_Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vector) -> None:
        super().__init__(manager, kind, _PAIR if kind.is_complex else _FLOATS)


_REAL, _COMPLEX = _Vector(False), _Vector(True)


def _is_complex(kind: Any) -> bool:
    return kind == _COMPLEX or isinstance(kind, types.Complex)


def _shuffle(builder: Any, a: Any, b: Any, order: Sequence[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.VectorType(_I32, len(order))(list(order)))


def _parts(context: Any, builder: Any, kind: Any, value: Any) -> list[Any]:
    """The one or two real vectors of a vector, or of a scalar repeated in every lane."""
    if _is_complex(kind):
        part = _REAL if kind == _COMPLEX else kind.underlying_float
        return [_parts(context, builder, part, builder.extract_value(value, i))[0] for i in (0, 1)]
    if kind == _REAL:
        return [value]
    scalar = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_FLOATS(ir.Undefined), scalar, _I32(0))
    return [_shuffle(builder, first, first, [0] * LANES)]


def _join(builder: Any, parts: Sequence[Any]) -> Any:
    return parts[0] if len(parts) == 1 else cgutils.make_anonymous_struct(builder, parts)


def _lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Code generator that hands ``emit`` the parts of each operand and joins what it returns."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = zip(signature.args, values, strict=True)
        return _join(builder, emit(builder, *(_parts(context, builder, *o) for o in operands)))

    return generate


def _like(*kinds: Any) -> _Vector:
    return _COMPLEX if any(map(_is_complex, kinds)) else _REAL


# Arithmetic.


def _each(name: str) -> Callable[..., Any]:
    def emit(builder: Any, a: list[Any], b: list[Any]) -> list[Any]:
        return [getattr(builder, name)(x, y, flags=_FUSE) for x, y in zip(a, b, strict=True)]

    return emit


def _multiply(builder: Any, a: list[Any], b: list[Any]) -> list[Any]:
    products = [builder.fmul(x, y, flags=_FUSE) for x in a for y in b]
    if len(products) < 4:
        return products
    rr, ri, jr, ji = products
    return [builder.fsub(rr, ji, flags=_FUSE), builder.fadd(ri, jr, flags=_FUSE)]


def _define(function: Any, emit: Callable[..., Any]) -> None:
    @infer_global(function)
    class Typing(AbstractTemplate):
        def generic(self, kinds: Any, _keywords: Any) -> Any:
            return _like(*kinds)(*kinds) if any(isinstance(k, _Vector) for k in kinds) else None

    for operands in ((_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector)):
        lower_builtin(function, *operands)(_lowering(emit))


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
    return _like(x)(x), _lowering(lambda _, parts: parts)


@intrinsic
def lane_numbers(_typing: Any) -> Any:
    """0, 1, ... 15."""
    return _REAL(), _lowering(lambda _: [_FLOATS([float(i) for i in range(LANES)])])


@intrinsic
def join(_typing: Any, re: Any, im: Any) -> Any:
    """The complex vector with these parts."""
    return _COMPLEX(re, im), _lowering(lambda _, a, b: a + b)


@intrinsic
def real(_typing: Any, z: Any) -> Any:
    """The real parts."""
    return _REAL(z), _lowering(lambda _, parts: parts[:1])


@intrinsic
def imag(_typing: Any, z: Any) -> Any:
    """The imaginary parts."""
    return _REAL(z), _lowering(lambda _, parts: parts[1:])


@intrinsic
def conj(_typing: Any, z: Any) -> Any:
    """The complex conjugate."""
    return z(z), _lowering(lambda builder, p: [p[0], builder.fneg(p[1])])


@intrinsic
def power(_typing: Any, z: Any) -> Any:
    """The squared magnitude of a complex vector."""

    def emit(builder: Any, parts: list[Any]) -> list[Any]:
        squares = [builder.fmul(part, part, flags=_FUSE) for part in parts]
        return [builder.fadd(*squares, flags=_FUSE)]

    return _REAL(z), _lowering(emit)


@intrinsic
def add_power(_typing: Any, z: Any, start: Any) -> Any:
    """``start + power(z)``, in two instructions."""

    def emit(builder: Any, parts: list[Any], summed: list[Any]) -> list[Any]:
        for part in parts:
            summed = [builder.fadd(summed[0], builder.fmul(part, part, flags=_FUSE), flags=_FUSE)]
        return summed

    return _REAL(z, start), _lowering(emit)


@intrinsic
def root(_typing: Any, x: Any) -> Any:
    """The square root."""

    def emit(builder: Any, parts: list[Any]) -> list[Any]:
        kind = ir.FunctionType(_FLOATS, [_FLOATS])
        sqrt = cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{LANES}f32")
        return [builder.call(sqrt, parts)]

    return _REAL(x), _lowering(emit)


@intrinsic
def rough_log2(_typing: Any, x: Any) -> Any:
    """The base-2 logarithm within 0.06, read off the bits of a positive float."""

    def emit(builder: Any, parts: list[Any]) -> list[Any]:
        bits = builder.sitofp(builder.bitcast(parts[0], _INTS), _FLOATS)
        return [builder.fsub(builder.fmul(bits, _FLOATS(2.0**-23)), _FLOATS(126.9427))]

    return _REAL(x), _lowering(emit)


@intrinsic
def guess_inverse_root(_typing: Any, x: Any) -> Any:
    """``x ** -0.5`` within 3.5%, read off the bits of a positive float."""

    def emit(builder: Any, parts: list[Any]) -> list[Any]:
        halved = builder.lshr(builder.bitcast(parts[0], _INTS), _INTS(1))
        return [builder.bitcast(builder.sub(_INTS(0x5F37642F), halved), _FLOATS)]

    return _REAL(x), _lowering(emit)


# Comparison.


def _choose(builder: Any, a: list[Any], b: list[Any], yes: list[Any], no: list[Any]) -> list[Any]:
    less = builder.fcmp_ordered("<", a[0], b[0])
    return [builder.select(less, y, n) for y, n in zip(yes, no, strict=True)]


@intrinsic
def if_less(_typing: Any, a: Any, b: Any, yes: Any, no: Any) -> Any:
    """Per lane, ``yes if a < b else no``."""
    return _like(yes)(a, b, yes, no), _lowering(_choose)


@intrinsic
def minimum(_typing: Any, a: Any, b: Any) -> Any:
    """The smaller in each lane."""
    return _REAL(a, b), _lowering(lambda builder, x, y: _choose(builder, x, y, x, y))


@intrinsic
def maximum(_typing: Any, a: Any, b: Any) -> Any:
    """The larger in each lane."""
    return _REAL(a, b), _lowering(lambda builder, x, y: _choose(builder, y, x, x, y))


@intrinsic
def count_less(_typing: Any, a: Any, b: Any) -> Any:
    """In how many lanes ``a < b``."""

    def emit(builder: Any, x: list[Any], y: list[Any]) -> list[Any]:
        bits = builder.bitcast(builder.fcmp_ordered("<", x[0], y[0]), ir.IntType(LANES))
        return [builder.ctpop(builder.zext(bits, ir.IntType(64)))]

    return types.int64(a, b), _lowering(emit)


# Across lanes.


def _fold(builder: Any, x: Any, combine: Callable[..., Any]) -> Any:
    for width in (8, 4, 2, 1):
        x = combine(x, _shuffle(builder, x, x, [i ^ width for i in range(LANES)]))
    return builder.fpext(builder.extract_element(x, _I32(0)), ir.DoubleType())


@intrinsic
def total(_typing: Any, x: Any) -> Any:
    """The sum of the lanes, as float64 or complex128."""
    result = types.complex128 if x == _COMPLEX else types.float64
    return result(x), _lowering(lambda b, parts: [_fold(b, part, b.fadd) for part in parts])


@intrinsic
def largest(_typing: Any, x: Any) -> Any:
    """The largest lane."""

    def emit(builder: Any, parts: list[Any]) -> list[Any]:
        return [_fold(builder, parts[0], lambda a, b: _choose(builder, [b], [a], [a], [b])[0])]

    return types.float64(x), _lowering(emit)


@intrinsic
def lower_median(_typing: Any, x: Any) -> Any:
    """The eighth smallest lane, by a bitonic sorting network."""

    def emit(builder: Any, parts: list[Any]) -> list[Any]:
        value = parts[0]
        for run in (2, 4, 8, 16):
            for distance in (d for d in (8, 4, 2, 1) if d < run):
                other = _shuffle(builder, value, value, [i ^ distance for i in range(LANES)])
                (low,) = _choose(builder, [value], [other], [value], [other])
                (high,) = _choose(builder, [other], [value], [value], [other])
                order = [i + LANES * (bool(i & distance) != bool(i & run)) for i in range(LANES)]
                value = _shuffle(builder, low, high, order)
        return [builder.fpext(builder.extract_element(value, _I32(7)), ir.DoubleType())]

    return types.float64(x), _lowering(emit)


@intrinsic
def running_sum(_typing: Any, x: Any) -> Any:
    """Each lane plus all lanes before it."""

    def emit(builder: Any, parts: list[Any]) -> list[Any]:
        value = parts[0]
        for step in (1, 2, 4, 8):
            earlier = _shuffle(builder, _FLOATS(0.0), value, range(LANES - step, 2 * LANES - step))
            value = builder.fadd(value, earlier)
        return [value]

    return _REAL(x), _lowering(emit)


@intrinsic
def last_lane(_typing: Any, x: Any) -> Any:
    """The last lane, in every lane."""
    return _REAL(x), _lowering(lambda b, p: [_shuffle(b, p[0], p[0], [LANES - 1] * LANES)])


def _two_way_shuffle(first: Sequence[int], shift: int) -> Any:
    """Two vectors from two: the lanes ``first`` of both, and those ``shift`` further on."""

    @intrinsic
    def shuffle(_typing: Any, a: Any, b: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            pairs = list(zip(*(_parts(context, builder, a, v) for v in values), strict=True))
            results = [
                _join(builder, [_shuffle(builder, x, y, order) for x, y in pairs])
                for order in (first, [lane + shift for lane in first])
            ]
            return context.make_tuple(builder, signature.return_type, results)

        return types.containers.UniTuple(a, 2)(a, b), generate

    return shuffle


# A quarter is a group of four lanes. Shuffles within quarters, or of whole ones, are cheapest.
# The even quarters of a and then of b; and the odd ones.
deal_quarters = _two_way_shuffle([q + i for q in range(0, 2 * LANES, 8) for i in range(4)], 4)
# In each quarter, the even lanes of a and then of b; and the odd ones.
deal_lanes = _two_way_shuffle([q + i for q in range(0, LANES, 4) for i in (0, 2, 16, 18)], 1)
# The even lanes of a and b in turn; and the odd ones.
pair_lanes = _two_way_shuffle([i + side for i in range(0, LANES, 2) for side in (0, LANES)], 1)


# Memory.


def _addresses(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """Where the vector at an index lies: one address in a plain array, two in planes."""
    array = context.make_array(signature.args[0])(context, builder, values[0])
    places = [builder.gep(array.data, [values[1]])]
    if signature.args[0].ndim == 2:
        places.append(builder.gep(places[0], [builder.extract_value(array.shape, 1)]))
    return [builder.bitcast(place, _FLOATS.as_pointer()) for place in places]


def _holds_vectors(array: Any) -> bool:
    return array.dtype == types.float32 and array.layout == "C" and array.ndim <= 2


@intrinsic
def load(_typing: Any, array: Any, index: Any) -> Any:
    """The vector that starts at this index of a plain array or of planes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        places = _addresses(context, builder, signature, values)
        return _join(builder, [builder.load(place, align=1) for place in places])

    result = _COMPLEX if array.ndim == 2 else _REAL
    return (result(array, types.intp), generate) if _holds_vectors(array) else None


@intrinsic
def store(_typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Write a vector at this index of a plain array or of planes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        places = _addresses(context, builder, signature, values)
        for part, place in zip(_parts(context, builder, value, values[2]), places, strict=True):
            builder.store(part, place, align=1)

    return (types.none(array, types.intp, value), generate) if _holds_vectors(array) else None


@intrinsic
def split(_typing: Any, a: Any, b: Any) -> Any:
    """The complex vector whose interleaved parts fill ``a`` and then ``b``."""

    def emit(builder: Any, x: list[Any], y: list[Any]) -> list[Any]:
        return [_shuffle(builder, x[0], y[0], range(part, 2 * LANES, 2)) for part in (0, 1)]

    return _COMPLEX(a, b), _lowering(emit)


@intrinsic
def prefetch(_typing: Any, array: Any, index: Any) -> Any:
    """Start fetching a cache line. An index outside the array is harmless."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        place = builder.bitcast(
            _addresses(context, builder, signature, values)[0], cgutils.voidptr_t
        )
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [place, _I32(0), _I32(2), _I32(1)])

    return types.none(array, types.intp), generate
