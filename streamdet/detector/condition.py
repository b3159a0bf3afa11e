"""Turns a block of the stream into channels of white, zero-mean noise of a known level."""

import math

from streamdet.compiled.jit import inline, step
from streamdet.compiled.vector import LANES, if_less, join, load, power, root, splat, store
from streamdet.detector.bank import retune
from streamdet.detector.state import Bank, Plan, Shared, Work
from streamdet.dsp import clips, whitening
from streamdet.dsp.framing import Span
from streamdet.dsp.gather import LARGEST, deinterleave, gather, gather_integers, scrub
from streamdet.dsp.level import noise_power, remove_dc
from streamdet.dsp.planes import moments
from streamdet.dsp.spatial import Rotation, decorrelate
from streamdet.stream import Array

_RANGE = 1e12  # float32 transforms keep the noise intact beside a power this many times larger
_FULL_SCALE = 2.0  # the power of the largest complex integer sample


@inline
def read_block(plan: Plan, work: Work, span: Span, origin: int, begin: int, end: int) -> float:
    """Fill ``work.raw`` from ``origin`` on, counting the non-finite samples in a range of it.

    A stream shorter than a block is repeated, which keeps its statistics.
    Returns a power that no sample exceeds.
    """
    width, available = 1 + plan.complex_input, span.end - origin
    if span.bits:  # only whole blocks come as integers
        at = (origin - span.start) * width
        gather_integers(span, at, plan.complex_input, work.raw[0], plan.size)
        return _FULL_SCALE
    if plan.channels > 1 and plan.complex_input and available >= plan.size + LANES:
        at = (origin - span.start) * plan.channels * 2
        summed = deinterleave(span.floats, at, work.raw, plan.size)
        if summed < LARGEST**2:
            return summed
    summed = 0.0
    for c in range(plan.channels):
        x, at = work.raw[c], ((origin - span.start) * plan.channels + c) * width
        energy = 0.0
        for n in range(0, plan.size, available):
            stop = min(n + available, plan.size)
            energy += gather(span.floats, at, plan.channels * width, plan.complex_input, x, n, stop)
        work.memory[0].nonfinite += scrub(x, plan.size, energy, begin, end)
        summed += energy if energy < LARGEST**2 else moments(x, 0, plan.size)[0]
    return summed


@step
def _take_envelope(plan: Plan, work: Work) -> None:
    """Replace channel 0 by the magnitude over all channels."""
    for c in range(plan.channels):
        remove_dc(work.raw[c], plan.size, plan.complex_input, work.scratch)
    for n in range(0, plan.size, LANES):
        summed = splat(0.0)
        for c in range(plan.channels):
            summed += power(load(work.raw[c], n))
        store(work.raw[0], n, join(root(summed), 0.0))


@step
def _centre(x: Array, size: int, most: float, is_complex: bool, scratch: Array) -> float:
    """Remove DC and cut what is too large to compute with. Returns the noise power.

    No sample has more power than ``most``.
    """
    noise = remove_dc(x, size, is_complex, scratch)
    if noise == 0:
        # A few samples in a block of silence: they are all there is to measure.
        noise = moments(x, 0, size)[0] / size
    if noise < 1e-34:
        return 0.0
    if most > _RANGE * noise:
        for n in range(0, size, LANES):
            value = load(x, n)
            cut = value * (math.sqrt(_RANGE * noise) / root(power(value)))
            store(x, n, if_less(_RANGE * noise, power(value), cut, value))
    return noise


@inline
def clean(plan: Plan, work: Work, rotation: Rotation, most: float, as_it_is: bool) -> None:
    """From ``work.raw`` to ``work.clean`` and ``work.noise``. The paper's g takes it as it is."""
    if plan.envelope:
        _take_envelope(plan, work)
    elif plan.channels > 1:
        decorrelate(work.raw, plan.size, rotation, work.clean)
    summed = 0.0
    for c in range(len(work.noise)):
        x = work.clean[c]
        if as_it_is:
            work.noise[c] = max(noise_power(x, plan.size, 0j, plan.is_complex, work.scratch), 1e-30)
        else:
            work.noise[c] = _centre(x, plan.size, most, plan.is_complex, work.scratch)
        summed += work.noise[c]
    work.memory[0].noise = summed / len(work.noise)


@inline
def whiten(
    plan: Plan,
    bank: Bank,
    work: Work,
    shared: Shared,
    whitener: whitening.Whitener,
    block: int,
    spare: int,
) -> None:
    """Apply the whitener, if one helps. It is fitted afresh each epoch, to clips of the last.

    A new stream has no last epoch. Its first blocks stand in, and the fits come quicker.
    """
    memory, x, size = work.memory[0], work.clean[0], plan.size
    seen, phase, per_block = memory.blocks, block % plan.epoch, size // clips.CLIP
    memory.blocks += 1
    for slot in range(min(seen * per_block, clips.CLIPS), clips.CLIPS):
        clips.keep_clip(x, slot % per_block, slot, whitener.kept)
    # The slots are spread evenly over the epoch.
    due = -(-phase * clips.CLIPS // plan.epoch), -(-(phase + 1) * clips.CLIPS // plan.epoch)
    for slot in range(due[0], due[1]):
        clips.keep_clip(x, slot * 5 % per_block, slot, whitener.kept)
    if phase == 0 or (seen < plan.epoch and seen & (seen + 1) == 0):
        was_whitening = memory.whitening
        memory.whitening = whitening.fit(plan.is_complex, shared.curve, shared.twiddles, whitener)
        if memory.whitening or was_whitening:
            retune(plan, bank, work, whitener.taps, shared.twiddles)
    if memory.whitening and work.noise[0] > 0:
        whitening.convolve(x, work.whitening, size, shared.twiddles)
        # The filter's transient would pass for a strong burst, and no window starts in it.
        for n in range(0, min(spare, whitening.TAPS) - LANES + 1, LANES):
            store(x, n, load(x, n + whitening.TAPS))
        whitened = noise_power(x, size, 0j, plan.is_complex, work.scratch)
        work.noise[0] = max(whitened, 1e-9 * work.noise[0])
