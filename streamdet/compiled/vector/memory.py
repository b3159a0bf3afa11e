"""Arrays of vectors, and loading from and storing to them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from streamdet.compiled.vector.lowering import (
    COMPLEX,
    FLOATS,
    I32,
    LANES,
    REAL,
    lowering,
    packed,
    parts_of,
    shuffled,
)
from streamdet.stream import Array

_PAGE = 1024  # floats


def zeros(*shape: int) -> Array:
    """A float32 array whose rows start on cache lines and may be overrun by one vector."""
    # Places that are whole pages apart compete for one set of the cache. So rows have an odd number
    # of vectors, and long ones, which an FFT reads at several such places, a third of a page more.
    spare = _PAGE // 3 if shape[-1] >= 4 * _PAGE else LANES
    row = ((shape[-1] + spare + LANES - 1) // LANES | 1) * LANES
    size = math.prod(shape[:-1]) * row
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


def _addresses(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """Where the vector at an index lies: one address in a plain array, two in planes."""
    array = context.make_array(signature.args[0])(context, builder, values[0])
    places = [builder.gep(array.data, [values[1]])]
    if signature.args[0].ndim == 2:
        places.append(builder.gep(places[0], [builder.extract_value(array.shape, 1)]))
    return [builder.bitcast(place, FLOATS.as_pointer()) for place in places]


def _holds_vectors(array: Any) -> bool:
    return array.dtype == types.float32 and array.layout == "C" and array.ndim <= 2


@intrinsic
def load(_typing: Any, array: Any, index: Any) -> Any:
    """The vector that starts at this index of a plain array or of planes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        places = _addresses(context, builder, signature, values)
        return packed(builder, [builder.load(place, align=1) for place in places])

    result = COMPLEX if array.ndim == 2 else REAL
    return (result(array, types.intp), generate) if _holds_vectors(array) else None


@intrinsic
def load_pair(_typing: Any, array: Any, index: Any) -> Any:
    """The two floats at this index of a plain array, repeated to fill a vector."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (place,) = _addresses(context, builder, signature, values)
        pair = ir.VectorType(ir.FloatType(), 2)
        two = builder.load(builder.bitcast(place, pair.as_pointer()), align=4)
        return shuffled(builder, two, two, [0, 1] * (LANES // 2))

    is_plain = _holds_vectors(array) and array.ndim == 1
    return (REAL(array, types.intp), generate) if is_plain else None


def _register_lanes(context: Any) -> int:
    features = context.codegen().magic_tuple()[2].split(",")
    return LANES if "+avx512f" in features else 8 if "+avx" in features else 4


@intrinsic
def register_lanes(_typing: Any) -> Any:
    """How many lanes fit in one of the processor's registers: 4, 8 or 16."""

    def generate(context: Any, *_: Any) -> Any:
        return context.get_constant(types.intp, _register_lanes(context))

    return types.intp(), generate


def _storing(lanes: Callable[[Any], int]) -> Any:
    @intrinsic
    def store(_typing: Any, array: Any, index: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
            parts = parts_of(context, builder, value, values[2])
            places = _addresses(context, builder, signature, values)
            for part, place in zip(parts, places, strict=True):
                kept = shuffled(builder, part, part, range(lanes(context)))
                builder.store(kept, builder.bitcast(place, kept.type.as_pointer()), align=1)

        return (types.none(array, types.intp, value), generate) if _holds_vectors(array) else None

    return store


# Write a vector at an index of a plain array or of planes.
store = _storing(lambda _: LANES)
# Write only its first ``register_lanes()``, so that the others are never computed. A loop that
# holds many vectors and advances by that much does not run out of registers on a narrow processor.
store_register = _storing(_register_lanes)


@intrinsic
def split(_typing: Any, a: Any, b: Any) -> Any:
    """The complex vector whose interleaved parts fill ``a`` and then ``b``."""

    def emit(builder: Any, x: list[Any], y: list[Any]) -> list[Any]:
        return [shuffled(builder, x[0], y[0], range(part, 2 * LANES, 2)) for part in (0, 1)]

    return COMPLEX(a, b), lowering(emit)


@intrinsic
def prefetch(_typing: Any, array: Any, index: Any) -> Any:
    """Start fetching a cache line. An index outside the array is harmless."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        place = builder.bitcast(
            _addresses(context, builder, signature, values)[0], cgutils.voidptr_t
        )
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, I32, I32, I32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [place, I32(0), I32(2), I32(1)])

    return types.none(array, types.intp), generate
