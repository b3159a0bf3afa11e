"""Fits a burst that has one amplitude, and a phase of its own in each piece."""

import math
from typing import NamedTuple

import numpy as np

from streamdet.detector import hits, tuning
from streamdet.detector.plan.search import Search
from streamdet.detector.summed.plan import SummedPlan
from streamdet.stream import Array


class Block(NamedTuple):
    """The live channels of one block. The first axis of each array is the channel."""

    x: Array  # conditioned and whitened, in units of the noise
    noise: Array  # its power, in the stream's units
    shaped: Array  # through g, and through the filter that the templates would need
    whitener: Array
    vectors: Array  # each channel's gain at each antenna, as a column
    end: int


def describe_burst(plan: SummedPlan, search: Search, block: Block, hit: Array) -> None:
    """Fill in a hit's estimates, given its position and frequency."""
    pieces, omega = plan.pieces[search.waveform], float(hit[hits.OMEGA])
    w, length = pieces.waveform, len(pieces.waveform.template)
    template = pieces.filtered(block.whitener, omega)
    x, is_kept, side = _surroundings(plan, search, block, int(hit[hits.SAMPLE]))
    powers, window = np.abs(template) ** 2, pieces.own(x, side)
    sums = (window * template.conj()) @ pieces.carrier(omega)
    energies = (pieces.of(is_kept, side) * powers).sum(axis=(1, 2), dtype=float) + 1e-30

    # The channels share each piece's phase.
    steering = np.linalg.svd(sums, full_matrices=False)[0][:, 0]
    phases = np.exp(1j * np.angle(steering.conj() @ sums))
    gains, beam = sums @ phases.conj() / energies, np.dot(steering.conj(), x)
    explained = abs(np.vdot(steering, gains * energies**0.5)) ** 2
    beam_window, carrier = pieces.own(beam, side), pieces.carrier(-omega)
    fitted = (np.vdot(steering, gains) * phases).astype(np.complex64)[:, None] * template * carrier
    errors = (beam_window - fitted) * pieces.of(is_kept.min(axis=0), side)
    # A burst that fills the block raises the block's level; a mismatch raises the residual.
    whole, noise = energy(beam_window), energy(errors) / pieces.inside.sum() / plan.channel_gain
    noise = min(noise, 1.0)
    # Noise at right angles to a piece's phase adds half its power to the squared magnitude.
    gains *= max(1 - (plan.shape - 0.5) * len(pieces) * noise / (explained + 1e-30), 0.25) ** 0.5
    hit[hits.SNR] = energy(gains) * powers.sum() / (length * noise * plan.channel_gain)
    gains *= phases[0] * np.exp(-1j * omega * pieces.starts[0]) * block.noise**0.5
    hit[hits.GAINS :] = (block.vectors @ gains).astype(complex).view(float)

    unit = float(np.abs(steering) ** 2 @ block.noise)
    errors = pieces.errors(pieces.correlations(beam, side, omega), template)
    hit[hits.MATCH], hit[hits.POWER] = min(explained / whole, 1) ** 0.5, unit * whole / length
    hit[hits.RESIDUAL] = unit * energy(errors) / (pieces.left * len(pieces))
    # A moving sum is about as wide a filter as the template's band.
    moving = np.exp(1j * omega * np.arange(w.piece)) / w.piece**0.5
    for column, beside in ((hits.BEFORE, beam[:side]), (hits.AFTER, beam[-side:])):
        hit[column] = unit * energy(np.convolve(beside, moving)) / side


def energy(values: Array) -> float:
    """Σ|x|², and never quite 0."""
    return float(np.vdot(values, values).real) + 1e-30


def _surroundings(
    plan: SummedPlan, search: Search, block: Block, n: int
) -> tuple[Array, Array, int]:
    """The window at n and its sides, in units of the noise, without impulses, and in its channel.

    Also returns which samples were no impulses, and the length of a side.
    """
    w, margin = plan.waveforms[search.waveform], len(plan.channel) // 2
    length = len(w.template)
    side = max(min(length // 8, tuning.SHORTEST_SIDE * w.piece), tuning.SHORTEST_SIDE, margin)
    begin, end = max(n - side, 0), min(n + length + side, block.end)
    x = np.zeros((len(block.x), length + 2 * side), np.complex64)
    x[:, begin - n + side : end - n + side] = block.x[:, begin:end]
    powers, weights = np.abs(x) ** 2, np.abs(w.template).astype(np.float32) ** 2
    typical = np.exp(np.log(powers[:, side:-side] + np.float32(0.01)) @ weights / length)
    # A real stream holds the burst's mirror image too, which doubles its peak.
    peak = np.maximum(typical - 1, 0) * w.crest * (4 if plan.is_complex > plan.complex_input else 1)
    reach = math.sqrt(tuning.OUTLIER * (2 - plan.complex_input)) + tuning.HEADROOM * np.sqrt(peak)
    is_kept = powers < reach[:, None] ** 2
    x[~is_kept] = 0
    if margin:
        from scipy.signal import fftconvolve  # slow to import, and most runs do not need it

        x = fftconvolve(x, plan.channel_on(plan.offsets[search.channel])[None], "same", axes=1)
    return x, is_kept, side
