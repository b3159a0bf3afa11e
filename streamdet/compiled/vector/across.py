"""Operations that combine or rearrange lanes."""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from streamdet.compiled.vector.lowering import (
    COMPLEX,
    I32,
    LANES,
    choose,
    lowering,
    packed,
    parts_of,
    shuffled,
)


def _lane(builder: Any, x: Any, lane: int) -> Any:
    return builder.fpext(builder.extract_element(x, I32(lane)), ir.DoubleType())


def _fold(builder: Any, x: Any, combine: Callable[..., Any], widths: Sequence[int]) -> Any:
    """Combine each lane with those that lie these distances away."""
    for width in widths:
        x = combine(x, shuffled(builder, x, x, [i ^ width for i in range(LANES)]))
    return x


@intrinsic
def total(_typing: Any, x: Any) -> Any:
    """The sum of the lanes, as float64 or complex128."""

    def emit(builder: Any, parts: list[Any]) -> list[Any]:
        if len(parts) == 1:
            return [_lane(builder, _fold(builder, parts[0], builder.fadd, (8, 4, 2, 1)), 0)]
        # The real and imaginary parts share the later steps, in alternate lanes.
        pairs = [i + side for i in range(0, LANES, 2) for side in (0, LANES)]
        even, odd = (shuffled(builder, parts[0], parts[1], [i + k for i in pairs]) for k in (0, 1))
        both = _fold(builder, builder.fadd(even, odd), builder.fadd, (8, 4, 2))
        return [_lane(builder, both, 0), _lane(builder, both, 1)]

    return (types.complex128 if x == COMPLEX else types.float64)(x), lowering(emit)


@intrinsic
def largest(_typing: Any, x: Any) -> Any:
    """The largest lane."""

    def emit(builder: Any, parts: list[Any]) -> list[Any]:
        def larger(a: Any, b: Any) -> Any:
            return choose(builder, [b], [a], [a], [b])[0]

        return [_lane(builder, _fold(builder, parts[0], larger, (8, 4, 2, 1)), 0)]

    return types.float64(x), lowering(emit)


@intrinsic
def lower_median(_typing: Any, x: Any) -> Any:
    """The eighth smallest lane, by a bitonic sorting network."""

    def emit(builder: Any, parts: list[Any]) -> list[Any]:
        value = parts[0]
        for run in (2, 4, 8, 16):
            for distance in (d for d in (8, 4, 2, 1) if d < run):
                other = shuffled(builder, value, value, [i ^ distance for i in range(LANES)])
                (low,) = choose(builder, [value], [other], [value], [other])
                (high,) = choose(builder, [other], [value], [value], [other])
                order = [i + LANES * (bool(i & distance) != bool(i & run)) for i in range(LANES)]
                value = shuffled(builder, low, high, order)
        return [_lane(builder, value, 7)]

    return types.float64(x), lowering(emit)


def _two_way_shuffle(first: Sequence[int], shift: int) -> Any:
    """Two vectors from two: the lanes ``first`` of both, and those ``shift`` further on."""

    @intrinsic
    def shuffle(_typing: Any, a: Any, b: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            pairs = list(zip(*(parts_of(context, builder, a, v) for v in values), strict=True))
            results = [
                packed(builder, [shuffled(builder, x, y, order) for x, y in pairs])
                for order in (first, [lane + shift for lane in first])
            ]
            return context.make_tuple(builder, signature.return_type, results)

        return types.UniTuple(a, 2)(a, b), generate

    return shuffle


# A quarter is a group of four lanes. Shuffles within quarters, or of whole ones, are cheapest.
# The even quarters of a and then of b; and the odd ones.
deal_quarters = _two_way_shuffle([q + i for q in range(0, 2 * LANES, 8) for i in range(4)], 4)
# In each quarter, the even lanes of a and then of b; and the odd ones.
deal_lanes = _two_way_shuffle([q + i for q in range(0, LANES, 4) for i in (0, 2, 16, 18)], 1)
# In each quarter, the first two lanes of a and b in turn; and the last two.
zip_lanes = _two_way_shuffle([q + i for q in range(0, LANES, 4) for i in (0, 16, 1, 17)], 2)
# The even lanes of a and b in turn; and the odd ones.
pair_lanes = _two_way_shuffle([i + side for i in range(0, LANES, 2) for side in (0, LANES)], 1)
