"""Stage 6, second part: hits on other frequencies, or of other templates, that one burst causes.

Such a hit stands unless a stronger one could have leaked into it. How much can leak is the peak,
over all delays, of the two templates' cross-ambiguity function at the hits' distance in frequency.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import scipy  # loads its FFT on first use, which needs less memory than NumPy's

from streamdet.compiled.jit import lean_kernel, portable
from streamdet.detector import tuning
from streamdet.detector.compete import are_alike, loses, omega_between
from streamdet.detector.hits import MATCH, POWER, RESIDUAL, SAMPLE, SEARCH, SNR
from streamdet.detector.plan.plan import Plan
from streamdet.dsp.fft import fft_size
from streamdet.stream import Array

_CACHED_BINS = 1 << 22


@portable
def leak_needed(hit: Array, rival: Array, r: Any, theirs: Any) -> float:
    """The normalised correlation by which a rival would account for a hit; infinite if none."""
    delay, explained = hit[SAMPLE] - rival[SAMPLE], rival[POWER] * rival[MATCH] ** 2
    mine, is_same = hit[POWER] * hit[MATCH] ** 2, r["template"] == theirs["template"]
    lead = explained * theirs["length"] - mine * r["length"]
    is_better = lead > 0 or (lead == 0 and rival[SEARCH] < hit[SEARCH])
    if r["receiver"] != theirs["receiver"] or are_alike(hit, rival, r, theirs):
        return math.inf
    overlaps = -r["radius"] <= delay <= theirs["radius"]
    # An imbalance of I and Q mirrors a burst faintly about 0 Hz.
    is_mirrored = abs(omega_between(hit, rival, r, theirs, -1)) <= r["resolution"]
    is_image = is_mirrored and abs(delay) <= r["image"] and mine < tuning.IMAGE * explained
    if is_same and is_image:
        return 0.0
    if not (loses(hit, rival, delay > 0, r) if is_same else overlaps and is_better):
        return math.inf
    # Within the rival's band its payload may be anything. Further off it has only sidelobes.
    half_band = math.pi * r["dof"] / r["length"]
    in_payload = min((max(delay, 0) / r["length"]) ** 2, tuning.OUTCLASSED)
    is_in_payload = is_same and mine < in_payload * explained
    if (is_in_payload or not overlaps) and abs(omega_between(hit, rival, r, theirs, 1)) < half_band:
        return 0.0
    needed = math.sqrt(mine * r["length"]) - tuning.CONFIDENCE * math.sqrt(hit[RESIDUAL])
    return float(needed / math.sqrt(explained * theirs["length"]))


@portable
def _unknown(hit: Array, rival: Array, r: Any) -> float:
    """How much of a rival's signal is not its template, as a share of that in amplitude.

    That is what a faulty transmitter adds, and a preamble or prefix in the hit's window.
    """
    explained, early = rival[POWER] * rival[MATCH] ** 2, rival[SAMPLE] - hit[SAMPLE]
    own = hit[POWER] * hit[MATCH] ** 2 * max(1 - abs(early) / r["length"], 0.0)
    fault = (rival[POWER] - own) / explained - 1 - 1 / (rival[SNR] + 1e-30)
    # More than this is a third signal.
    fault = min(max(fault, 0.0), 1 - tuning.LOOK_ALIKE)
    return float(math.sqrt(fault) + (0 < early <= r["radius"]) * early / r["length"])


@lean_kernel
def _suspects(winners: Array, table: Array, rules: Array, out: Array) -> int:
    """Write a row for each winner and rival that may account for it. Returns how many there are.

    It holds the winner's index, the two waveforms, the leak needed, their distance in frequency,
    and ``_unknown``.
    """
    count = begin = 0
    for i in range(len(winners)):
        hit, r = winners[i], rules[int(winners[i, SEARCH])]
        while begin > 0 and table[begin - 1, SAMPLE] >= hit[SAMPLE] - r.behind:
            begin -= 1
        while table[begin, SAMPLE] < hit[SAMPLE] - r.behind:
            begin += 1
        for j in range(begin, len(table)):
            theirs, early = rules[int(table[j, SEARCH])], table[j, SAMPLE] - hit[SAMPLE]
            if early > r.ahead:
                break
            needed = leak_needed(hit, table[j], r, theirs)
            if needed <= 1 and count < len(out):
                row, apart = out[count], omega_between(hit, table[j], r, theirs, 1)
                row[0], row[1], row[2] = i, r.waveform, theirs.waveform
                row[3], row[4], row[5] = needed, apart, _unknown(hit, table[j], r)
            count += needed <= 1
    return count


class Crosstalk:
    """Judges the pairs of hits that are not ``are_alike``. Its caches alter no result."""

    def __init__(
        self, plan: Plan, rules: Array, templates: Sequence[Array] = (), oversampling: int = 1
    ) -> None:
        """``templates`` stand in for the plan's own, at so many times its rate."""
        self._templates = templates or [w.template for w in plan.waveforms]
        self._rules, self._cycle = rules, math.tau * oversampling
        self._size = fft_size(2 * max(map(len, self._templates)))
        self._spectrum = lru_cache(None)(self._spectrum_of)
        self._bounds = lru_cache(max(_CACHED_BINS // self._size, 1))(self._bounds_of)
        self._leak = lru_cache(1 << 14)(self._leak_at)
        self._room = np.zeros((256, 6))

    def standing(self, winners: Array, table: Array) -> Array:
        """The winners that no hit accounts for in their table. Both are in order of time."""
        arguments = winners, table, self._rules
        while (count := _suspects(*arguments, self._room)) > len(self._room):
            self._room = np.zeros((2 * count, 6))
        stands, suspects = np.ones(len(winners), bool), self._room[:count]
        for index, *pair, needed, apart, unknown in suspects[suspects[:, 3].argsort()].tolist():
            if stands[int(index)]:
                below, (mine, theirs) = math.floor(apart / self._cycle * self._size), map(int, pair)
                stands[int(index)] = needed > 0 and not self._leaks(
                    mine, theirs, below, needed, unknown
                )
        return winners[stands]

    def _leaks(self, mine: int, theirs: int, below: int, needed: float, unknown: float) -> bool:
        """Whether so much leaks at a shift between ``below`` and the next bin."""
        bound = self._bounds(mine, theirs)[below % self._size]
        return bool(bound >= needed) and any(
            self._leak(mine, theirs, shift % self._size) + unknown * bound >= needed
            for shift in (below, below + 1)
        )

    def _spectrum_of(self, number: int) -> Array:
        template = self._templates[number]
        unit = template / (np.linalg.norm(template) * math.sqrt(self._size))
        return scipy.fft.fft(unit.astype(np.complex64), self._size)

    def _bounds_of(self, mine: int, theirs: int) -> Array:
        """From each shift to the next, the most that any waveform of that power spectrum leaks."""
        own, other = (scipy.fft.rfft(np.abs(self._spectrum(k))) for k in (mine, theirs))
        bounds = scipy.fft.irfft(own.conj() * other)
        return np.maximum(bounds, np.roll(bounds, -1), dtype=np.float32)

    def _leak_at(self, mine: int, theirs: int, shift: int) -> float:
        """The highest normalised correlation with a template so many bins lower."""
        product = np.roll(self._spectrum(mine), shift).conj() * self._spectrum(theirs)
        return float(np.abs(scipy.fft.ifft(product, norm="forward", overwrite_x=True)).max())
