"""Stage 2: filters out interference, which would otherwise hide bursts and impulses alike from g.

The filter only cuts, so it never boosts a band that the receiver has emptied. It leaves alone what
is shaped like a template, which is most likely the wanted signal's payload. It would smear
impulses, so a block that has any is repaired first.

An array's channels share one filter, fitted to the quietest. What only the louder ones hold comes
from a few directions, and the rotation has dealt with it.
"""

import math

import numpy as np

from streamdet.compiled.address import Record
from streamdet.compiled.jit import inline, step
from streamdet.compiled.late import LateKernel, call_late
from streamdet.compiled.vector import (
    LANES,
    if_less,
    join,
    largest,
    load,
    maximum,
    minimum,
    power,
    root,
    rough_log2,
    splat,
    store,
    total,
    zeros,
)
from streamdet.detector import tuning
from streamdet.detector.plan.plan import COARSE_BANDS, FINE_BANDS, WHITENER_TAPS, Plan
from streamdet.detector.stages.condition import Conditioned
from streamdet.detector.stages.settings import Settings
from streamdet.dsp import fft
from streamdet.dsp.level import noise_power
from streamdet.dsp.planes import clear, energy_of
from streamdet.dsp.whitening import DEEPEST_CUT, levinson, respond
from streamdet.repair.planes import idle_arguments, repair_planes
from streamdet.repair.workspace import Workspace, workspace
from streamdet.stream import Array

# A longer block is filtered in pieces, whose transforms stay in the first-level cache.
_LONGEST_WHOLE, _PIECE = 2048, 1024

FILTER = np.dtype([("active", np.bool_), ("version", np.int64), ("peak", np.float64)], align=True)


class Whitened(Record):
    """The block and its noise, which are those of the stage before unless a filter is active."""

    x: Array
    noise: Array
    quietest: int  # the live channel with the least noise before the filter
    state: Array  # one FILTER; its version counts changes; its peak gain is over its mean
    taps: Array
    lags: Array  # their autocorrelation
    response: Array  # for a block
    piece_response: Array
    piece: Array  # room for one
    bands: Array  # the power in COARSE_BANDS
    coarse: Array  # ``Plan.payload_spectra``, in the FFT's order
    fine: Array
    taper: Array
    room: Array  # for the filtered block
    spectra: Array  # three sets of planes
    repairs: bool
    repair: Array  # the entry of ``late_repair``
    work: Workspace


def late_repair() -> LateKernel:
    """The repair, which takes seconds to compile, and which few jobs need."""
    return LateKernel(repair_planes, idle_arguments)


def make_whitened(plan: Plan, s: Settings, repair: LateKernel) -> Whitened:
    """Room for one thread."""
    size, taps = s.size * s.whitens, np.zeros(WHITENER_TAPS, complex)
    coarse, fine = (
        np.ascontiguousarray(plan.payload_spectra[n][..., fft.bin_numbers(n)], np.float32)
        for n in (COARSE_BANDS, FINE_BANDS)
    )
    taper, room = np.hanning(FINE_BANDS + 2)[1:-1].astype(np.float32), zeros(s.channels, 2, size)
    response = zeros(2, size)
    pieces = response if size <= _LONGEST_WHOLE else zeros(2, _PIECE), zeros(2, _PIECE)
    filter_ = np.zeros(1, FILTER), taps, taps.copy(), response, *pieces, zeros(COARSE_BANDS)
    rest = (
        zeros(3, 2, FINE_BANDS),
        plan.repairs,
        repair.entry,
        workspace(s.complex_input, tuning.REPAIR_ROUNDS),
    )
    return Whitened(room, np.zeros(s.channels), 0, *filter_, coarse, fine, taper, room, *rest)


@inline
def _piece_size(s: Settings) -> int:
    return s.size if s.size <= _LONGEST_WHOLE else _PIECE


@step
def _excess(spectrum: Array, payloads: Array, out: Array) -> None:
    """A spectrum over what white noise, or a payload like a template, would explain."""
    bands, peaks = payloads.shape[2], splat(1e-30)
    for k in range(0, bands, LANES):
        peaks = maximum(peaks, load(spectrum, k))
    out[:bands] = 1e-8 * largest(peaks)
    for row in range(len(payloads)):
        # Close in on the median of the spectrum, as the template weighs it, by quarters.
        high, ratio = largest(peaks), 1e-8
        for _ in range(4):
            ratio = math.sqrt(math.sqrt(ratio))
            upper, middle, lower = high * ratio, high * ratio**2, high * ratio**3
            a = b = c = splat(0.0)
            for k in range(0, bands, LANES):
                value, weight = load(spectrum, k), load(payloads[row, 0], k)
                a += if_less(value, upper, weight, 0.0)
                b += if_less(value, middle, weight, 0.0)
                c += if_less(value, lower, weight, 0.0)
            high = upper if total(a) >= 0.5 else high
            high = middle if total(b) >= 0.5 else high
            high = lower if total(c) >= 0.5 else high
        for k in range(0, bands, LANES):
            store(out, k, maximum(load(out, k), load(payloads[row, 1], k) * high))
    for k in range(0, bands, LANES):
        store(out, k, maximum(load(spectrum, k) / load(out, k), 1.0))


@inline
def _add_bands(spectrum: Array, size: int, earlier: bool, bands: Array) -> None:
    """Add up a spectrum's power by band. In the FFT's order, every 64th bin lies in the same."""
    a = b = c = d = splat(0.0)
    for k in range(0, size, COARSE_BANDS):
        a, b = a + power(load(spectrum, k)), b + power(load(spectrum, k + LANES))
        c, d = c + power(load(spectrum, k + 2 * LANES)), d + power(load(spectrum, k + 3 * LANES))
    for k, band in enumerate((a, b, c, d)):
        store(bands, k * LANES, band + load(bands, k * LANES) if earlier else band)


@step
def has_interference(spectrum: Array, size: int, w: Whitened) -> bool:
    """Whether interference holds a good share of the power in a block's spectrum."""
    _add_bands(spectrum, size, False, w.bands)
    return _bands_show_interference(w)


@step
def _bands_show_interference(w: Whitened) -> bool:
    bands, excess, sums, peaks = w.bands, w.spectra[0, 1], splat(0.0), splat(0.0)
    for k in range(0, COARSE_BANDS, LANES):
        sums, peaks = sums + load(bands, k), maximum(peaks, load(bands, k))
    summed = total(sums)
    if not largest(peaks) > tuning.FLAT * summed / COARSE_BANDS:
        return False
    _excess(bands, w.coarse, excess)
    cut = cut_inside = inside = splat(0.0)
    for k in range(0, COARSE_BANDS, LANES):
        weight, band = splat(0.0), load(bands, k)
        for row in range(len(w.coarse)):
            weight += load(w.coarse[row, 0], k)
        over = band * (1.0 - minimum(tuning.INTERFERENCE / load(excess, k), 1.0))
        cut, cut_inside, inside = cut + over, cut_inside + over * weight, inside + band * weight
    return max(total(cut) / summed, total(cut_inside) / total(inside)) > tuning.WORTH_WHITENING


@step
def _fit(s: Settings, x: Array, w: Whitened) -> None:
    """Fit the filter to the excess in a block's spectrum, measured between its impulses."""
    spectrum, segment, ones = w.spectra[0, 0], w.spectra[1], w.spectra[2]
    spectrum[:] = 0.0
    gain = 1 / math.sqrt(energy_of(x, 0, s.size))
    for at in range(0, s.size - FINE_BANDS + 1, max(FINE_BANDS // 2, s.size // 32)):
        logs = splat(0.0)
        for k in range(0, FINE_BANDS, LANES):
            logs += rough_log2(power(load(x, at + k) * gain) + 1e-37)
        ceiling = 4 * tuning.OUTLIER * 2 ** (total(logs) / FINE_BANDS)
        for k in range(0, FINE_BANDS, LANES):
            value = load(x, at + k) * gain
            store(segment, k, if_less(power(value), ceiling, value * load(w.taper, k), 0j))
        fft.forward(segment, len(w.taper), s.twiddles)
        for k in range(0, FINE_BANDS, LANES):
            store(spectrum, k, load(spectrum, k) + power(load(segment, k)))
    _excess(spectrum, w.fine, segment[0])
    for k in range(0, FINE_BANDS, LANES):
        excess = load(segment[0], k)
        # A tone that is only cut to the floor still adds to the tail of the correlation.
        deeper = minimum(excess * root(root(excess)), maximum(excess, DEEPEST_CUT))
        store(segment, k, join(deeper, 0.0))
        store(ones, k, 1 + 0j)
    fft.correlate(segment, ones, segment, len(w.taper), s.twiddles)
    if not s.complex_input:
        segment[1, :] = 0.0
    levinson(segment, w.taps)
    size = _piece_size(s)
    respond(w.taps, 1 + 0j, size, s.twiddles, w.piece_response)
    if size < s.size:
        respond(w.taps, 1 + 0j, s.size, s.twiddles, w.response)
    lags = w.lags
    lags[:] = 0j
    for k in range(WHITENER_TAPS):
        tap, later = w.taps[k].conjugate(), w.taps[k:]
        for lag in range(len(later)):
            lags[lag] += later[lag] * tap
    peaks = splat(0.0)
    for k in range(0, size, LANES):
        peaks = maximum(peaks, power(load(w.piece_response, k) * size))
    w.state[0].peak = largest(peaks) / w.lags[0].real


@step
def _filter(s: Settings, x: Array, unowned: int, room: Array, out: Whitened) -> float:
    """Filter a channel circularly into ``room``, and fill ``out.bands`` from its spectrum.

    Returns the highest power that comes out.
    """
    size, peaks = _piece_size(s), splat(0.0)
    piece, overlap = (room, 0) if size == s.size else (out.piece, WHITENER_TAPS)
    for begin in range(-overlap, s.size - overlap, size - overlap):
        for n in range(0, size, LANES):
            store(piece, n, load(x, (begin + n) & (s.size - 1)))
        fft.forward(piece, size, s.twiddles)
        _add_bands(piece, size, begin > 0, out.bands)
        fft.correlate(piece, out.piece_response, piece, size, s.twiddles)
        if not s.complex_input:
            piece[1, :] = 0.0
        end = min(size, s.size - begin)
        for n in range(overlap, end if overlap else 0, LANES):
            store(room, begin + n, load(piece, n))
        # The block's first outputs are the filter's transient, which would pass for a strong burst.
        for n in range(overlap + WHITENER_TAPS * (begin <= 0), end, 2 * LANES):
            peaks = maximum(peaks, maximum(power(load(piece, n)), power(load(piece, n + LANES))))
    clear(room, 0, WHITENER_TAPS * (unowned >= WHITENER_TAPS))
    return largest(peaks)


@inline
def _noise(s: Settings, room: Array, scratch: Array, bands: Array) -> float:
    """The power of the filtered noise. The transform's rounding is no floor to trust."""
    summed = splat(0.0)
    for k in range(0, COARSE_BANDS, LANES):
        summed += load(bands, k)
    least = 1e-7 * total(summed) / (_piece_size(s) * s.size)
    return max(noise_power(room, s.size, 0j, s.complex_input, scratch), least)


@step
def whiten(
    s: Settings, block: Conditioned, expired: bool, refit: bool, unowned: int, out: Whitened
) -> None:
    """Keep the filter while the block needs it and it has not ``expired``, or fit a new one.

    The first ``unowned`` samples start no window.
    """
    state, quietest = out.state[0], 0
    for c in range(s.channels):
        out.noise[c] = block.noise[c]
        if block.noise[c] > 0 and not 0 < block.noise[quietest] <= block.noise[c]:
            quietest = c
    out.x, out.quietest = block.x, quietest
    active = (refit or (state.active and not expired)) and block.noise[quietest] > 0
    for turn in range(s.channels):
        c = (quietest + turn) % s.channels
        for is_repaired in (False, True):
            if not (active and block.noise[c] > 0):
                break
            x, room = block.x[c], out.room[c]
            if c == quietest and refit:
                _fit(s, x, out)
            peak = _filter(s, x, unowned, room, out)
            if c == quietest and not refit and not is_repaired:
                active = _bands_show_interference(out)
            if not active:
                break
            out.noise[c] = _noise(s, room, block.scratch, out.bands)
            has_impulse = peak > tuning.WORTH_REPAIR[int(s.complex_input)] * out.noise[c]
            may_repair = has_impulse and out.repairs and not is_repaired
            if not (may_repair and call_late(out.repair, (out.work, x, s.size))):
                break
    state.version += refit or active != state.active
    state.active = active
    if active:
        out.x = out.room
