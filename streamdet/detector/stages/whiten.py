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

FILTER = np.dtype([("active", np.bool_), ("version", np.int64), ("peak", np.float64)], align=True)


class Whitened(Record):
    """The block and its noise, which are those of the stage before unless a filter is active."""

    x: Array
    noise: Array
    quietest: int  # the live channel with the least noise before the filter
    state: Array  # one FILTER; its version counts changes; its peak gain is over its mean
    taps: Array
    lags: Array  # their autocorrelation
    response: Array
    coarse: Array  # ``Plan.payload_spectra``, in the FFT's order
    fine: Array
    taper: Array
    room: Array  # for the filtered block
    spectra: Array  # three sets of planes
    repairs: bool
    repair: Array  # the entry of ``late_repair``
    work: Workspace


def late_repair() -> LateKernel:
    """The repair, which takes half as long to compile as the detector, and which few jobs need."""
    return LateKernel(repair_planes, idle_arguments)


def make_whitened(plan: Plan, s: Settings, repair: LateKernel) -> Whitened:
    """Room for one thread."""
    size, taps = s.size * s.whitens, np.zeros(WHITENER_TAPS, complex)
    coarse, fine = (
        np.ascontiguousarray(plan.payload_spectra[n][..., fft.bin_numbers(n)], np.float32)
        for n in (COARSE_BANDS, FINE_BANDS)
    )
    taper, room = np.hanning(FINE_BANDS + 2)[1:-1].astype(np.float32), zeros(s.channels, 2, size)
    filter_ = np.zeros(1, FILTER), taps, taps.copy(), zeros(2, size)
    rest = zeros(3, 2, FINE_BANDS), plan.repairs, repair.entry, workspace(s.complex_input)
    return Whitened(room, np.zeros(s.channels), 0, *filter_, coarse, fine, taper, room, *rest)


@step
def _excess(spectrum: Array, payloads: Array, out: Array) -> None:
    """A spectrum over what white noise, or a payload like a template, would explain."""
    bands, peaks = payloads.shape[2], splat(1e-30)
    for k in range(0, bands, LANES):
        peaks = maximum(peaks, load(spectrum, k))
    out[:bands] = 1e-8 * largest(peaks)
    for row in range(len(payloads)):
        # Bisect for the median of the spectrum, as the template weighs it.
        high, ratio = largest(peaks), 1e-8
        for _ in range(8):
            ratio = math.sqrt(ratio)
            middle, share = high * ratio, splat(0.0)
            for k in range(0, bands, LANES):
                share += if_less(load(spectrum, k), middle, load(payloads[row, 0], k), 0.0)
            high += (middle - high) * (total(share) >= 0.5)
        for k in range(0, bands, LANES):
            store(out, k, maximum(load(out, k), load(payloads[row, 1], k) * high))
    for k in range(0, bands, LANES):
        store(out, k, maximum(load(spectrum, k) / load(out, k), 1.0))


@step
def has_interference(spectrum: Array, size: int, w: Whitened) -> bool:
    """Whether interference holds a good share of the power in a block's spectrum."""
    bands, excess = w.spectra[0, 0], w.spectra[0, 1]
    # In the FFT's order, every 64th bin lies in the same band.
    a = b = c = d = splat(0.0)
    for k in range(0, size, COARSE_BANDS):
        a, b = a + power(load(spectrum, k)), b + power(load(spectrum, k + LANES))
        c, d = c + power(load(spectrum, k + 2 * LANES)), d + power(load(spectrum, k + 3 * LANES))
    summed = total(a + b + c + d)
    if not largest(maximum(maximum(a, b), maximum(c, d))) > tuning.FLAT * summed / COARSE_BANDS:
        return False
    for k, band in enumerate((a, b, c, d)):
        store(bands, k * LANES, band)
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
    respond(w.taps, 1 + 0j, s.size, s.twiddles, w.response)
    lags = w.lags
    lags[:] = 0j
    for k in range(WHITENER_TAPS):
        tap, later = w.taps[k].conjugate(), w.taps[k:]
        for lag in range(len(later)):
            lags[lag] += later[lag] * tap
    peaks = splat(0.0)
    for k in range(0, s.size, LANES):
        peaks = maximum(peaks, power(load(w.response, k) * s.size))
    w.state[0].peak = largest(peaks) / w.lags[0].real


@step
def _transform(s: Settings, x: Array, room: Array) -> float:
    """Put a channel's spectrum in ``room``. Returns its mean power."""
    energy = splat(0.0)
    for n in range(0, s.size, LANES):
        store(room, n, load(x, n))
        energy += power(load(x, n))
    fft.forward(room, s.size, s.twiddles)
    return total(energy) / s.size


@step
def _filter(s: Settings, c: int, level: float, spare: int, scratch: Array, out: Whitened) -> None:
    """From the spectrum of a channel of this mean power to its filtered samples and their noise."""
    room = out.room[c]
    fft.correlate(room, out.response, room, s.size, s.twiddles)
    if not s.complex_input:
        room[1, :] = 0.0
    # The filter's transient would pass for a strong burst.
    clear(room, 0, WHITENER_TAPS * (spare >= WHITENER_TAPS))
    # The transform's rounding is no noise floor to trust.
    out.noise[c] = max(noise_power(room, s.size, 0j, s.complex_input, scratch), 1e-7 * level)


@inline
def _repair(s: Settings, x: Array, c: int, out: Whitened) -> bool:
    """Repair a channel if its filtered samples show an impulse. Returns whether that changed it."""
    if not out.repairs:
        return False
    room, peaks = out.room[c], splat(0.0)
    for n in range(WHITENER_TAPS, s.size, 2 * LANES):
        peaks = maximum(peaks, maximum(power(load(room, n)), power(load(room, n + LANES))))
    has_impulse = largest(peaks) > tuning.WORTH_REPAIR[int(s.complex_input)] * out.noise[c]
    return has_impulse and call_late(out.repair, (out.work, x, s.size))


@step
def whiten(
    s: Settings, block: Conditioned, expired: bool, refit: bool, spare: int, out: Whitened
) -> None:
    """Keep the filter while the block needs it and it has not ``expired``, or fit a new one.

    The first ``spare`` samples start no window.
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
            level = _transform(s, block.x[c], out.room[c])
            if c == quietest and refit:
                _fit(s, block.x[c], out)
            elif c == quietest and not is_repaired:
                active = has_interference(out.room[c], s.size, out)
            if active:
                _filter(s, c, level, spare, block.scratch, out)
                if is_repaired or not _repair(s, block.x[c], c, out):
                    break
    state.version += refit or active != state.active
    state.active = active
    if active:
        out.x = out.room
