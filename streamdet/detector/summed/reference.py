"""The screen in float64 NumPy, with every piece correlated by itself: the specification."""

from collections import deque

import numpy as np
from scipy.ndimage import maximum_filter1d

from streamdet.detector import hits
from streamdet.detector.events import describe
from streamdet.detector.plan.plan import HISTORY
from streamdet.detector.reference import front
from streamdet.detector.reference.scan import blocks, winners
from streamdet.detector.summed.decision import judge
from streamdet.detector.summed.estimate import Block
from streamdet.detector.summed.pipeline import SummedPipeline
from streamdet.detector.summed.plan import SummedPlan, colour_of
from streamdet.stream import Array, Detection


def detect(pipeline: SummedPipeline, samples: Array) -> list[Detection]:
    """What ``streamdet.detect`` gives, with no long hold-off and no search without phase."""
    plan = pipeline.plan
    passed = [
        hit
        for hit in candidates(plan, samples)
        if hit[hits.EVIDENCE] >= plan.threshold and hit[hits.MATCH] >= plan.min_match
    ]
    table = winners(plan, passed, pipeline.rules, pipeline.crosstalk)
    return describe(plan, pipeline.options.rate_hz, table, 0)


def candidates(plan: SummedPlan, samples: Array) -> list[Array]:
    """Every candidate of a stream as a hit, whatever its evidence."""
    size, found = plan.grid.size, []
    histories: list[deque[float]] = [deque(maxlen=HISTORY) for _ in plan.hypotheses]
    for origin, owned, block in blocks(plan, samples):
        spectrum, peaks = np.fft.fft(block.y) * np.fft.fft(block.whitener, size).conj(), []
        levels = np.mean(np.abs(block.y) ** 2, axis=1) + 1e-9
        pairs = zip(block.x, block.noise, strict=True)
        is_raised = [front.strong_parts(plan, *each).any() for each in pairs]
        for number, (h, history) in enumerate(zip(plan.hypotheses, histories, strict=True)):
            pieces = plan.pieces[h["waveform"]]
            carrier = np.exp(1j * h["omega"] * np.arange(pieces.length))
            responses = np.fft.fft(pieces.alpha * carrier, size).conj()
            powers = np.abs(np.fft.ifft(spectrum[:, None] * responses)) ** 2
            sums = np.sum([np.roll(powers[:, k], -n, 1) for k, n in enumerate(pieces.starts)], 0)
            means = sums[:, : size - len(pieces.waveform.template)].mean(axis=1) / len(pieces)
            own = screened = colours = np.array(list(map(colour_of, means, levels)))
            # A whitener or an array's eigenvectors change, and their colours have no history.
            if plan.channels == 1 and len(block.whitener) == 1:
                history.append(own[0])
                colours = np.array([front.usual(history, h["ripple"])])
                screened = np.minimum(colours, own)
            else:  # a strong burst is no colour
                screened = colours = np.where(is_raised, np.minimum(own, 1), own)
            bar = plan.bars[h["search"], len(block.x)]
            heights = (1 / (bar * screened * block.power)) @ sums
            last = block.end - len(pieces.waveform.template)
            heights[: owned.start] = heights[min(owned.stop, max(last + 1, 0)) :] = 0
            is_peak = heights == maximum_filter1d(heights, 2 * h["cell"] + 1, mode="constant")
            for n in np.flatnonzero(is_peak & (heights > 1)):
                peaks.append([number, n, heights[n], *colours * block.power])
        x, shaped = block.x / block.noise[:, None] ** 0.5, np.fft.ifft(spectrum)
        seen = Block(x, block.noise, shaped, block.whitener, block.vectors, block.end)
        for hit in judge(plan, seen, np.array(peaks)) if peaks else ():
            hit[hits.SAMPLE] += origin
            found.append(hit)
    return found
