"""Fits made from the first vectors of each period: for a given basis, or blindly."""

import logging
from typing import Any, Literal, Protocol

import numpy as np

from streamdet.stream import Array, InputError
from streamdet.subspace.algebra import anchored, live_spectrum
from streamdet.subspace.blind import blind_basis
from streamdet.subspace.moments import finite, robust_covariance
from streamdet.subspace.pursuit import Pursuit
from streamdet.subspace.queue import Queue
from streamdet.subspace.rank import stands_out
from streamdet.subspace.tracking import Fit

log = logging.getLogger("streamdet")

LEAST_PER_DIMENSION = 10  # vectors that a fit needs
REFIT_FACTOR = 16  # stretches of the training length from one regular fit to the next
# Between regular fits. A jammer that keeps moving would otherwise leave no time for the stream.
MOST_EXTRA_FITS = 3


class TooShort(InputError):
    """A stream ended before there was enough of it to fit."""


class Learner(Protocol):
    """Makes one Fit for each period of the stream. Indices count vectors."""

    period: int
    delay: int  # how far past a period's start the stream must be, at most, for its fit
    memory: int

    def reset(self, start: int) -> None:
        """Forget the past."""

    def observe(self, vectors: Array) -> None:
        """See the next vectors."""

    def fit(self, queue: Queue, start: int, final: bool) -> Fit | None:
        """The fit from here to the period's end, or None until more vectors have come."""


def check_enough(count: int, dimension: int) -> None:
    """Refuse to fit a whole stream of so few vectors."""
    if count < LEAST_PER_DIMENSION * dimension:
        raise TooShort(
            f"{count:,} vectors are too few to fit {dimension} dimensions: give at least "
            f"{LEAST_PER_DIMENSION * dimension:,}, or use a saved projection"
        )


def completed(basis: Array, rank: int, covariance: Array) -> Array:
    """An anchored basis of ``rank`` columns, filled up with the first live channels."""
    dimension, found = basis.shape
    if found < rank:
        live = live_spectrum(covariance)[1]
        spare = np.hstack([live @ live.conj().T, 1e-3 * np.eye(dimension)])
        spare = spare if live.size and live.shape[1] < dimension else np.eye(dimension)
        for _ in range(rank - found):
            span = np.linalg.qr(basis)[0]
            rest = spare - span @ (span.conj().T @ spare)
            reach = np.linalg.norm(rest, axis=0)
            basis = np.column_stack([basis, rest[:, np.argmax(reach > 0.3 * reach.max())]])
    return anchored(basis)


class Trainer:
    """``subspace`` is a basis, or the rank of a blind fit."""

    def __init__(
        self,
        subspace: Array | int | Literal["auto"],
        pursuit: Pursuit,
        train: int,
        period: int,
        hop: int,
    ) -> None:
        self._subspace, self._pursuit, self._hop = subspace, pursuit, hop
        self.period, self.delay = period, train
        # A fit glides from the one before it.
        self.memory = 2 * period
        self._reported: int | None = None
        self._last: Fit | None = None

    def reset(self, start: int) -> None:
        self._last = None

    def observe(self, vectors: Array) -> None:
        pass

    def fit(self, queue: Queue, start: int, final: bool) -> Fit | None:
        if queue.end < start + self.delay:
            if not final:
                return None
            if self._last:
                return self._last
        vectors = queue.read(start, start + self.delay)
        check_enough(*vectors.shape)
        self._last = self._fit(vectors)
        return self._last

    def _fit(self, vectors: Array) -> Fit:
        covariance = robust_covariance(vectors)[0]
        if isinstance(self._subspace, np.ndarray):
            return Fit(self._subspace, covariance)
        basis = blind_basis(vectors, self._subspace, self._hop, self._pursuit)
        found = basis.shape[1]
        if self._subspace == "auto":
            self._report(found)
        rank = (found or len(basis)) if self._subspace == "auto" else self._subspace
        return Fit(completed(basis, rank, covariance), covariance, found=found > 0)

    def _report(self, rank: int) -> None:
        if rank == self._reported:
            return
        self._reported = rank
        if rank:
            log.info("rank %d: that many directions are significantly non-Gaussian", rank)
        else:
            log.warning(
                "nothing is significantly non-Gaussian, so the vectors pass unchanged: "
                "for a weak or rare signal, give --template or a longer --train"
            )


class WatchfulTrainer(Trainer):
    """Fits the first period of every REFIT_FACTOR. If that finds no signal, it watches for one.

    A fit made before a signal began would otherwise remove that signal until the next.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.memory *= REFIT_FACTOR
        self._spare_fits = 0
        self._has_signal = False
        self._is_provisional = False  # the signal began within the vectors that were fitted

    def fit(self, queue: Queue, start: int, final: bool) -> Fit | None:
        last = self._last
        if last is None or start % (REFIT_FACTOR * self.period) == 0:
            self._spare_fits, self._is_provisional = MOST_EXTRA_FITS, False
            return super().fit(queue, start, final)
        if not self._is_provisional and (self._has_signal or not self._spare_fits):
            return last
        if queue.end < start + self.delay and not final:
            return None
        vectors = queue.read(start, start + self.delay)
        if len(vectors) < LEAST_PER_DIMENSION * vectors.shape[1]:
            return last
        if self._is_provisional:
            fit = self._fit(vectors)
            self._last = fit if self._has_signal else last
            self._is_provisional, self._has_signal = False, True
        elif last.is_exceeded_by(vectors):
            self._last = self._fit(vectors)
            self._spare_fits, self._is_provisional = self._spare_fits - 1, self._has_signal
        return self._last

    def _fit(self, vectors: Array) -> Fit:
        fit = super()._fit(vectors)
        self._has_signal = fit.found
        if fit.found and self._subspace != "auto":
            usable = finite(vectors)[robust_covariance(vectors)[1]]
            self._has_signal = stands_out(usable @ fit.projection.weights.T)
        return fit
