"""Projects a stream of vectors, each with the fit of its period and the weights of its hop."""

from collections.abc import Iterator

import numpy as np

from streamdet.compiled.vector import LANES
from streamdet.stream import Array
from streamdet.subspace.multiply import Multiplier, output_rows
from streamdet.subspace.projection import Projection
from streamdet.subspace.queue import Queue
from streamdet.subspace.tracking import Fit
from streamdet.subspace.training import LEAST_PER_DIMENSION, Learner, TooShort

GLIDE_HOPS = 16
# Floats per pass, so that the vectors that tracking has touched are still in the cache.
_PASS_FLOATS = 1 << 21


class FixedProjector:
    """Applies one projection, with no delay and no memory."""

    delay = memory = 0

    def __init__(
        self, projection: Projection | None, dtype: type, width: int, coordinates: bool
    ) -> None:
        self.projection = projection
        self.nonfinite = self.settled = 0
        self._fit: Fit | None = None
        self._dtype, self._width, self._coordinates = dtype, width, coordinates
        self._fixed = self._stages(projection.basis, projection.weights) if projection else []

    @property
    def fewest(self) -> int:
        """How many vectors a stream must have before it ends."""
        return 0

    def take_over(self, earlier: "FixedProjector") -> None:
        """Go on from the counts and the latest fit of a projector that this one replaces."""
        self.projection, self.nonfinite = earlier.projection, earlier.nonfinite
        self._fit = earlier._fit

    def reset(self, start: int) -> None:
        self.settled = start

    def process(self, vectors: Array, final: bool = False) -> Array:
        out = output_rows(len(vectors), self._width, self._dtype)
        if len(vectors):
            self._project(vectors, self._fixed, out)
        self.settled += len(vectors)
        return out

    def _stages(self, basis: Array, weights: Array, hop: int = 0) -> list[Multiplier]:
        """Long vectors go faster by way of their few coordinates."""
        is_complex = self._dtype is np.complex64
        dimension, rank = basis.shape[-2:]
        if self._coordinates:
            matrices = [weights]
        elif dimension * (1 + is_complex) > LANES and 2 * rank < dimension:
            # A Multiplier reads floats in pairs, so a lone real coordinate is sent twice.
            twice = rank == 1 and not is_complex
            matrices = [weights.repeat(1 + twice, -2), basis.repeat(1 + twice, -1) / (1 + twice)]
        else:
            matrices = [basis @ weights]
        return [Multiplier(matrix, is_complex, hop) for matrix in matrices]

    def _project(self, vectors: Array, stages: list[Multiplier], out: Array) -> None:
        if not _chain(vectors, stages, out):
            good = np.isfinite(vectors)
            self.nonfinite += int(np.sum(~good.all(axis=1)))
            if not _chain(np.where(good, vectors, 0), stages, out):
                out[~np.isfinite(out)] = 0  # overflow


def _chain(vectors: Array, stages: list[Multiplier], out: Array) -> bool:
    for stage in stages[:-1]:
        vectors = stage(vectors)
    stages[-1](vectors, out)
    return stages[-1].all_finite


class Projector(FixedProjector):
    """Holds vectors back until their fit is made and their hop is complete."""

    def __init__(
        self, learner: Learner, hop: int, dimension: int, dtype: type, width: int, coordinates: bool
    ) -> None:
        super().__init__(None, dtype, width, coordinates)
        self._learner, self._hop, self._dimension = learner, hop, dimension
        self._pass = max(1, _PASS_FLOATS // (2 * dimension * hop)) * hop
        self.delay, self.memory = max(learner.delay, hop), learner.memory
        self.reset(0)

    @property
    def fewest(self) -> int:
        return 0 if self._fit else LEAST_PER_DIMENSION * self._dimension

    def reset(self, start: int) -> None:
        self._learner.reset(start)
        self._queue = Queue(self._dimension, self._dtype, start)
        self.settled = self._first = self._fit_start = self._fit_end = start

    def process(self, vectors: Array, final: bool = False) -> Array:
        self._learner.observe(vectors)
        self._queue.lend(vectors)
        first = self.settled
        spans = list(self._spans(final))
        out = output_rows(self.settled - first, self._width, self._dtype)
        for start, stop, fit, hops_before in spans:
            piece = self._queue.read(start, stop)
            stages = self._stages(*fit.track(piece, self._hop, hops_before), self._hop)
            self._project(piece, stages, out[start - first : stop - first])
        self._queue.keep(self.settled)
        return out

    def _spans(self, final: bool) -> Iterator[tuple[int, int, Fit, int]]:
        """Runs of whole hops under one fit. Only a stream's first and last hops are shorter."""
        hop, queue = self._hop, self._queue
        while (start := self.settled) < queue.end and (fit := self._fit_at(start, final)):
            stop = min(self._fit_end, queue.end if final else queue.end // hop * hop)
            # A run ends at the queue's seam, so that only the hop across it is copied.
            reach = min(self._pass, queue.seam - start) if start < queue.seam else self._pass
            hops = 1 if start % hop else max(1, reach // hop)
            stop = min(stop, (start // hop + hops) * hop)
            if stop <= start:
                return
            self.settled = stop
            yield start, stop, fit, start // hop - self._fit_start // hop

    def _fit_at(self, start: int, final: bool) -> Fit | None:
        if start < self._fit_end:
            return self._fit
        try:
            fit = self._learner.fit(self._queue, start, final)
        except TooShort:
            # A few vectors between two gaps must not end a stream that has been fitted before.
            if not (fit := self._fit):
                raise
        if fit:
            # A learner short of vectors at the end of the stream hands back its last fit.
            if fit is not self._fit:
                if self._fit and start > self._first:
                    fit.follow(self._fit, min(GLIDE_HOPS, self._learner.period // self._hop))
                self._fit_start = start
            self._fit_end = (start // self._learner.period + 1) * self._learner.period
            self._fit = fit
            self.projection = fit.projection if fit.found else self.projection
        return fit
