"""Stage 6, second part: hits on other frequencies, or of other templates, that one burst causes.

Such a hit stands unless a stronger one could have leaked into it. How much can leak is the peak,
over all delays, of the two templates' cross-ambiguity function at the hits' distance in frequency.
"""

import math
from functools import lru_cache

import numpy as np

from streamdet.detector import tuning
from streamdet.detector.compete import are_alike, loses, omega_between
from streamdet.detector.hits import MATCH, OMEGA, POWER, RESIDUAL, SAMPLE, SEARCH, SNR
from streamdet.detector.plan.plan import Plan
from streamdet.dsp.fft import fft_size
from streamdet.stream import Array


class Crosstalk:
    """Judges the pairs of hits that are not ``are_alike``. Its caches alter no result."""

    def __init__(self, plan: Plan, rules: Array) -> None:
        self._templates, self._rules = [w.template for w in plan.waveforms], rules
        self._size = fft_size(2 * max(map(len, self._templates)))
        self._has_images = plan.complex_input and not plan.envelope
        self._spectrum = lru_cache(None)(self._spectrum_of)
        self._leak = lru_cache(1 << 14)(self._leak_at)

    def stands(self, hit: Array, table: Array) -> bool:
        """Whether no hit in a table, which is in order of time, accounts for this one."""
        r = self._rules[int(hit[SEARCH])]
        begin = table[:, SAMPLE].searchsorted(hit[SAMPLE] - r["behind"])
        end = table[:, SAMPLE].searchsorted(hit[SAMPLE] + r["ahead"], "right")
        rivals = table[begin:end]
        theirs = self._rules[rivals[:, SEARCH].astype(int)]
        energies = rivals[:, POWER] * rivals[:, MATCH] ** 2 * theirs["length"]
        mine = hit[POWER] * hit[MATCH] ** 2 * r["length"]
        is_better = (energies > mine) | ((energies == mine) & (rivals[:, SEARCH] < hit[SEARCH]))
        is_better |= theirs["template"] == r["template"]  # ``loses`` ranks those
        return not any(
            self._accounts_for(hit, rivals[k], r, theirs[k])
            for k in np.flatnonzero(is_better & (theirs["receiver"] == r["receiver"]))
            if not are_alike(hit, rivals[k], r, theirs[k])
        )

    def _accounts_for(self, hit: Array, rival: Array, r: Array, theirs: Array) -> bool:
        delay, explained = hit[SAMPLE] - rival[SAMPLE], rival[POWER] * rival[MATCH] ** 2
        mine, is_same = hit[POWER] * hit[MATCH] ** 2, r["template"] == theirs["template"]
        overlaps = -r["radius"] <= delay <= theirs["radius"]
        # An imbalance of I and Q mirrors a burst faintly about 0 Hz.
        is_mirrored = omega_between(hit[OMEGA], -rival[OMEGA]) <= r["resolution"]
        is_image = self._has_images and is_mirrored and mine < tuning.IMAGE * explained
        if is_same and overlaps and is_image:
            return True
        if not (loses(hit, rival, delay > 0, r) if is_same else overlaps):
            return False
        # Within the rival's band its payload may be anything. Further off it has only sidelobes.
        half_band = math.pi * r["dof"] / r["length"]
        if not overlaps and omega_between(hit[OMEGA], rival[OMEGA]) < half_band:
            return True
        # What a faulty transmitter puts outside the template leaks too, but not a third signal.
        power = max(rival[POWER] - explained / (rival[SNR] + 1e-30), explained)
        power = min(power, explained / tuning.LOOK_ALIKE**2)
        needed = math.sqrt(mine * r["length"]) - tuning.CONFIDENCE * math.sqrt(hit[RESIDUAL])
        pair = int(r["waveform"]), int(theirs["waveform"])
        below = math.floor((hit[OMEGA] - rival[OMEGA]) / math.tau * self._size)

        def leak(any_data: bool) -> float:
            shifts = below % self._size, (below + 1) % self._size
            return max(self._leak(*pair, shift, any_data) for shift in shifts)

        needed /= math.sqrt(power * theirs["length"])
        if leak(True) < needed:
            return False
        # What precedes the rival may repeat the template, as a preamble or a prefix does.
        return bool(leak(False) + overlaps * max(-delay, 0) / r["length"] * leak(True) >= needed)

    def _spectrum_of(self, number: int) -> Array:
        spectrum = np.fft.fft(self._templates[number], self._size)
        return (spectrum / np.linalg.norm(spectrum)).astype(np.complex64)

    def _leak_at(self, mine: int, theirs: int, shift: int, any_data: bool) -> float:
        """The highest normalised correlation with a template so many bins lower.

        With ``any_data``, it is with any waveform that has that template's power spectrum.
        """
        product = np.roll(self._spectrum(mine), shift).conj() * self._spectrum(theirs)
        if any_data:
            return float(np.abs(product).sum())
        return float(np.abs(np.fft.ifft(product, norm="forward")).max())
