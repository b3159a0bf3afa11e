"""The front for a stream: what ``reference.py`` does, compiled, and a batch at a time."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from streamdet.compiled.jit import inline, lean_kernel, specialise, step
from streamdet.compiled.vector import (
    LANES,
    conj,
    deal_lanes,
    deal_quarters,
    first_lanes,
    if_less,
    imag,
    join,
    load,
    maximum,
    power,
    prefetch,
    real,
    root,
    splat,
    split,
    store,
    tallied,
    tally,
    to_planes,
    zeros,
)
from streamdet.detector import tuning
from streamdet.detector.phase_free.keying import MOST_NEIGHBOURS, Front
from streamdet.dsp.framing import Span, span_over
from streamdet.dsp.gather import gather, gather_integers
from streamdet.stream import Array

_BATCH = 1 << 18  # samples
_RUN = 1024  # and how many of them go through every step together, within the nearest cache
_SHORT = LANES // 2  # terms in a sum that fits in one register of AVX2
_LARGEST = 1e30  # a power over this would overflow a sum, and counts as not finite

# In ``Buffers.places``: where each is filled to, and where the next output of it begins.
CLEAN_END, CLEAN_NEXT, Z_END, Z_NEXT = range(4)


class Buffers(NamedTuple):
    """All but the powers and the places are planes."""

    raw: Array  # the last vector of samples, and then a run
    powers: Array
    clean: Array  # without impulses; unused if there is no filter
    z: Array
    products: Array
    places: Array


@step
def _read(span: Span, at: int, count: int, raw: Array, powers: Array) -> None:
    if span.bits:
        gather_integers(span, 2 * at, True, raw, LANES, LANES + count)
    else:
        gather(span.floats, 2 * at, 2, True, raw, LANES, LANES + count)
    for n in range(0, LANES + count, LANES):
        store(powers, n, if_less(power(load(raw, n)), _LARGEST, power(load(raw, n)), 0.0))


@inline
def _peers(powers: Array, middle: int, neighbours: int) -> Any:
    least, bits = load(powers, middle) * (1 / tuning.PEER), splat(0.0)
    for k in range(1, neighbours + 1):
        bits = tally(tally(bits, least, load(powers, middle - k)), least, load(powers, middle + k))
    return tallied(bits)


@step
def _blank(b: Buffers, count: int, neighbours: int, upcoming: Array, out: Array, at: int) -> None:
    """Copy the samples that have all their neighbours by now, with zeros for impulses."""
    raw, powers, enough = b.raw, b.powers, tuning.PEERS * neighbours
    for n in range(0, count, LANES):
        prefetch(upcoming, 2 * n)
        prefetch(upcoming, 2 * n + LANES)
        middle = n + LANES - neighbours
        if neighbours == MOST_NEIGHBOURS:  # as a constant, it lets the compiler unroll the loop
            peers = _peers(powers, middle, MOST_NEIGHBOURS)
        else:
            peers = _peers(powers, middle, neighbours)
        kept = if_less(0.0, load(powers, middle), load(raw, middle), 0j)
        store(out, at + n, if_less(peers, enough, splat(0j), kept))
    store(raw, 0, load(raw, count))


@inline
def _dot(a: Array, at: int, b: Array, b_at: int, length: int, is_short: bool) -> Any:
    whole = 0 if is_short else (length - 1) & -LANES
    summed = first_lanes(length - whole, load(a, at + whole) * conj(load(b, b_at + whole)))
    for k in range(0, whole, LANES):
        summed += load(a, at + k) * conj(load(b, b_at + k))
    return first_lanes(_SHORT, summed) if is_short else summed


@inline
def _pair(both: Any) -> Any:
    return both[0] + both[1]


@inline
def _dealt(a: Any, b: Any) -> Any:
    """The even lanes of two vectors in their order, and the odd ones."""
    re, im = split(real(a), real(b)), split(imag(a), imag(b))
    return join(real(re), real(im)), join(imag(re), imag(im))


@inline
def _four_dots(
    a: Array, b: Array, at: Any, strides: Any, j: int, length: int, is_short: bool
) -> Any:
    """Each quarter of the result holds a share of the four sums."""
    i, k, (s, t) = at[0] + j * strides[0], at[1] + j * strides[1], strides
    low = deal_lanes(_dot(a, i, b, k, length, is_short), _dot(a, i + s, b, k + t, length, is_short))
    i, k = i + 2 * s, k + 2 * t
    high = deal_lanes(
        _dot(a, i, b, k, length, is_short), _dot(a, i + s, b, k + t, length, is_short)
    )
    return _pair(deal_lanes(_pair(low), _pair(high)))


@inline
def _all_dots(
    a: Array, b: Array, at: Any, strides: Any, j: int, length: int, is_short: bool
) -> Any:
    value = waiting = splat(0j)
    for half in (j, j + 8):
        low = _four_dots(a, b, at, strides, half, length, is_short)
        high = _four_dots(a, b, at, strides, half + 4, length, is_short)
        waiting, value = value, _pair(deal_quarters(low, high))
    return _pair(deal_quarters(waiting, value))


@step
def _dots(a: Array, b: Array, at: Any, strides: Any, length: int, out: Array, span: range) -> None:
    """Fill a span with Σ a · conj(b) over so many samples, from places that advance by strides."""
    for j in range(0, len(span), LANES):
        if length == strides[0] == strides[1] == 1:
            value = load(a, at[0] + j) * conj(load(b, at[1] + j))
        elif length == strides[0] == strides[1] == 2:
            i, k = at[0] + 2 * j, at[1] + 2 * j
            low = load(a, i) * conj(load(b, k))
            high = load(a, i + LANES) * conj(load(b, k + LANES))
            value = _pair(_dealt(low, high))
        elif length <= _SHORT:  # the compiler then leaves out the other lanes
            value = _all_dots(a, b, at, strides, j, length, True)
        else:
            value = _all_dots(a, b, at, strides, j, length, False)
        store(out, span.start + j, value)


@step
def _slide(
    x: Array, at: int, stride: int, taps: Array, length: int, out: Array, span: range
) -> None:
    """The same for a filter with a stride of 1 or 2, where it is quicker to make every output."""
    for j in range(0, len(span), 2 * LANES // stride):
        a = b = splat(0j)
        for k in range(length):
            tap, n = complex(taps[0, k], -taps[1, k]), at + j * stride + k
            a, b = a + load(x, n) * tap, b + load(x, n + LANES) * tap
        store(out, span.start + j, a if stride == 1 else _dealt(a, b)[0])
        store(out, span.start + j + LANES, b)


@inline
def sum_products(front: Front, z: Array, at: int, lag: int, count: int, out: Array) -> None:
    """So many outputs' sums of z[m + lag] · conj(z[m]), from this place on."""
    _dots(z, z, (at + lag, at), (front.averaged, front.averaged), front.averaged, out, range(count))


@inline
def as_amplitude(product: Any) -> Any:
    """As the reference's. The product's own power could overflow."""
    re, im = real(product), imag(product)
    scale = maximum(maximum(re, 0.0 - re), maximum(maximum(im, 0.0 - im), 1e-36))
    unit = product * (1.0 / scale)
    return unit * root(scale / root(power(unit) + 1e-12))


@step
def _filter(front: Front, taps: Array, length: int, b: Buffers) -> None:
    """Move what the filter has all its samples for from ``clean`` to ``z``."""
    places, at = b.places, b.places[CLEAN_NEXT]
    count = max((places[CLEAN_END] - at - length) // front.decimation + 1, 0)
    filled = range(places[Z_END], places[Z_END] + count)
    if front.decimation <= 2:
        _slide(b.clean, at, front.decimation, taps, length, b.z, filled)
    else:
        _dots(b.clean, taps, (at, 0), (front.decimation, 0), length, b.z, filled)
    used = min(at + count * front.decimation, places[CLEAN_END])
    for n in range(0, places[CLEAN_END] - used, LANES):
        store(b.clean, n, load(b.clean, used + n))
    places[CLEAN_NEXT], places[Z_END] = at + count * front.decimation - used, filled.stop
    places[CLEAN_END] -= used


@lean_kernel
def _advance(span: Span, front: Front, taps: Array, length: int, b: Buffers, out: Array) -> int:
    """Take a span's samples. Returns how many outputs they complete, interleaved in ``out``."""
    places, products, done = b.places, b.products, 0
    target, end = (b.clean, CLEAN_END) if length > 1 else (b.z, Z_END)
    for at in range(0, span.end, _RUN):
        count = min(span.end - at, _RUN)
        _read(span, at, count, b.raw, b.powers)
        upcoming = span.floats[(at + count) * (span.bits or 32) >> 4 :]
        _blank(b, count, front.neighbours, upcoming, target, places[end])
        places[end] += count
        if length > 1:
            _filter(front, taps, length, b)
        count = max((places[Z_END] - places[Z_NEXT] - max(front.lag, 1)) // front.averaged, 0)
        sum_products(front, b.z, places[Z_NEXT], front.lag, count, products)
        for n in range(0, count, LANES):
            store(products, n, as_amplitude(load(products, n) * (1 / front.averaged)))
        re, im, filled = products[0], products[1], out[done * (2 if front.lag else 1) :]
        for n in range(count * (front.lag > 0)):
            filled[2 * n], filled[2 * n + 1] = re[n], im[n]
        for n in range(count * (front.lag == 0)):
            filled[n] = re[n]
        places[Z_NEXT], done = places[Z_NEXT] + count * front.averaged, done + count
    return done


class FrontStream:
    """Output j begins at the stream's index j · step, however the samples arrive."""

    def __init__(self, front: Front, centre: float, history: int = 0) -> None:
        """``z`` keeps what so many outputs before the latest batch were made of."""
        taps = front.taps(centre)
        self._front, self._behind, self._kept = front, len(taps) // 2, history * front.averaged
        # An output reads this many samples beyond its own step.
        self.ahead = self._behind + front.neighbours + max(front.lag, 1) * front.decimation
        # Up to 32 outputs are worked out at once, and may read past the samples' end.
        spare = (2 * LANES + 2) * (front.step + 2) + 2 * self.ahead
        self._room = 2 * self._kept + spare
        z = zeros(2, self._room + _BATCH // front.decimation + spare)
        run = zeros(2, _RUN + LANES), zeros(_RUN + LANES), zeros(2, _RUN + spare)
        self._buffers = Buffers(*run, z, zeros(2, _RUN + LANES), np.zeros(4, np.int64))
        self._outputs = np.zeros(_BATCH + LANES, np.complex64 if front.lag else np.float32)
        filter_ = to_planes(taps.conj()), len(taps)
        self._arguments = front, *filter_, self._buffers, self._outputs.view(np.float32)
        self.z = z
        self.reset(0)

    def prepare(self) -> None:
        """Compile. Samples are taken only after this."""
        self._advance = specialise(
            _advance, (span_over(np.zeros(0, np.complex64)), *self._arguments)
        )

    def reset(self, start: int) -> None:
        """Begin a stream at this index, with zeros before it."""
        b, front = self._buffers, self._front
        b.raw[:] = b.clean[:] = b.z[:, : LANES + front.step] = b.places[:] = 0
        # The first samples out of the blanker are those before the stream.
        end = LANES + self._behind + start % front.step - front.neighbours
        b.places[[CLEAN_END, CLEAN_NEXT] if self._behind else [Z_END, Z_NEXT]] = end, LANES
        self.first = self._next = start // front.step

    @property
    def origin(self) -> int:
        """Output j begins at this place in ``z``, plus j times the number averaged."""
        return int(self._buffers.places[Z_NEXT]) - self._next * self._front.averaged

    def feed(self, samples: Array) -> Iterator[Array]:
        """Take samples, and give each batch's outputs. They last until the next is asked for."""
        places = self._buffers.places
        if samples.dtype != np.complex64:
            samples = np.asarray(samples, np.complex64)
        for at in range(0, len(samples), _BATCH):
            if places[Z_END] > self._room:
                dropped = places[Z_NEXT] - self._kept
                self.z[:, : places[Z_END] - dropped] = self.z[:, dropped : places[Z_END]]
                places[Z_END:] -= dropped
            count = self._advance(span_over(samples[at : at + _BATCH]), *self._arguments)
            self._next += count
            yield self._outputs[:count]
