"""What leaks between templates, or between frequencies, when each piece has its own phase."""

import numpy as np

from streamdet.detector.crosstalk import Crosstalk
from streamdet.detector.summed.plan import SummedPlan
from streamdet.stream import Array

_COMPARED = 8  # pieces, spread over each template


class PieceCrosstalk(Crosstalk):
    """The leak is that of a piece into a piece, as a root-mean-square over several."""

    def __init__(self, plan: SummedPlan, rules: Array) -> None:
        super().__init__(plan, rules, [each.alpha[0] for each in plan.pieces])
        self._pieces = plan.pieces

    def _leaks(self, mine: int, theirs: int, below: int, needed: float, early: float) -> bool:
        # A signal that repeats without end always precedes its rival, and that tells nothing.
        return any(self._leak(mine, theirs, k % self._size) >= needed for k in (below, below + 1))

    def _spectrum_of(self, number: int) -> Array:
        pieces = self._pieces[number]
        count = _COMPARED if pieces.kinds.any() else 1
        return np.fft.fft(pieces.alpha[np.arange(count) * len(pieces) // count], self._size)

    def _leak_at(self, mine: int, theirs: int, shift: int) -> float:
        products = np.roll(self._spectrum(mine), shift, axis=1).conj() * self._spectrum(theirs)
        return float(np.sqrt(np.mean(np.abs(np.fft.ifft(products)).max(axis=1) ** 2)))
