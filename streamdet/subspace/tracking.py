"""BLUE's weights, hop by hop, as the interference changes between fits of the subspace."""

from typing import Any

import numpy as np

from streamdet.stream import Array
from streamdet.subspace.algebra import (
    adjoint,
    inverse_power,
    spectrum,
    unbiased_weights,
    whitener,
)
from streamdet.subspace.moments import robust_covariances
from streamdet.subspace.projection import Projection

_ALIGNED = 0.95  # squared cosine beyond which a direction counts as the signal's


def _stride(count: int) -> int:
    """A quarter of many vectors is enough to show a change."""
    return 4 if count > 1024 else 1


def _spread(rank: int, counts: Any) -> Any:
    """A white covariance's eigenvalues lie within (1 ± this)²: Marchenko–Pastur, with a margin."""
    return (np.sqrt(rank) + 3) / np.sqrt(counts)


class Fit:
    """A signal subspace and the covariance that it was found in.

    Each hop's covariance is compared with the fit's, and only a change beyond its sampling error is
    acted on. A steady scene thus keeps the accuracy of the long training stretch, while a jammer
    that moves or switches on is nulled in the very hop in which it does so.
    """

    def __init__(self, basis: Array, covariance: Array, *, found: bool = True) -> None:
        self.basis, self._covariance = basis, covariance
        self.found = found  # False for a stand-in, used when there was nothing to steer by
        # Silence says nothing of the noise, so white noise stands in until the hops correct it.
        self._whitener = whitener(covariance + np.eye(len(basis)) * (not covariance.any()))
        self._white_span = np.linalg.qr(self._whitener @ basis)[0]
        self._precision = adjoint(self._whitener) @ self._whitener
        self.projection = Projection(basis, unbiased_weights(basis, self._precision))
        self._earlier, self._glide_hops = basis, 1

    def follow(self, earlier: "Fit", hops: int) -> None:
        """If the earlier fit saw the same signal, glide from its basis rather than jump."""
        if earlier.found and earlier.basis.shape == self.basis.shape:
            span = np.linalg.qr(self._whitener @ earlier.basis)[0]
            overlap = np.linalg.svd(adjoint(span) @ self._white_span, compute_uv=False)
            turn = np.linalg.norm(earlier.basis - self.basis, axis=0)
            # Unit columns more than a right angle apart would nearly cancel on the way.
            if overlap.min() ** 2 > _ALIGNED and turn.max() < 1.4:
                self._earlier, self._glide_hops = earlier.basis, hops

    def is_exceeded_by(self, vectors: Array) -> bool:
        """Whether these vectors have more power in some direction than those that were fitted."""
        [covariance], kept = robust_covariances(vectors, len(vectors), _stride(len(vectors)))
        # Whitened by the new covariance, the old one is small wherever the power has risen.
        white = whitener(covariance)
        values = np.linalg.eigvalsh(white @ self._covariance @ adjoint(white))
        spread = _spread(len(white), max(kept.sum(), 1) / 2)  # both covariances are estimates
        return bool((values < max(1 - spread, 0) ** 2).any())

    def track(self, vectors: Array, hop: int, hops_before: int) -> tuple[Array, Array]:
        """The basis and the weights for each hop of vectors that start this far into the fit."""
        hops = hops_before + np.arange(-(-len(vectors) // hop))
        remaining = np.maximum(1 - (hops + 1) / self._glide_hops, 0)[:, None, None]
        bases = self.basis + remaining * (self._earlier - self.basis)
        if self.basis.shape[1] == len(self.basis):
            return bases, np.linalg.inv(bases)
        return bases, unbiased_weights(bases, self._precisions(vectors, hop))

    def _precisions(self, vectors: Array, hop: int) -> Array:
        covariances, kept = robust_covariances(vectors, hop, _stride(hop))
        white = self._whitener @ covariances @ adjoint(self._whitener)
        rank, counts = len(self._whitener), np.maximum(kept.sum(axis=1), 1)
        spread = _spread(rank, counts)
        low, high = np.maximum(1 - spread, 0) ** 2, (1 + spread) ** 2
        changed = np.linalg.norm(white - np.eye(rank), axis=(1, 2)) > 1 - low
        changed &= spread < 1
        precisions = np.repeat(self._precision[None], len(white), axis=0)
        if changed.any():
            values, axes = spectrum(white[changed])
            alignment = np.sum(np.abs(adjoint(self._white_span) @ axes) ** 2, axis=1)
            # A strong burst is no change of the noise. Counted as one, it would cancel itself.
            # Nor is a pause in the signal, which without noise would look like a dead channel.
            steady = (low[changed, None] < values) & (values < high[changed, None])
            values = np.where(steady | (alignment > _ALIGNED), 1, values)
            precisions[changed] = inverse_power(values, adjoint(self._whitener) @ axes)
        return precisions
