"""The experiment of Sugiyama and others' slides: how well each pursuit finds a subspace.

A second part measures what that is worth: the error left after denoising in coloured noise.
"""

from collections.abc import Callable
from functools import partial

import msgspec
import numpy as np

from streamdet.evaluation.subspace_data import RANK, SIGNALS, beside_noise, in_coloured_noise
from streamdet.stream import Array
from streamdet.subspace.algebra import whitener
from streamdet.subspace.block import Blue
from streamdet.subspace.projection import Projection
from streamdet.subspace.pursuit import mipp, pursue

PURSUITS: dict[str, Callable[[Array, int], Array]] = {
    "PP kurtosis": partial(pursue, method="kurtosis"),
    "PP log cosh": partial(pursue, method="logcosh"),
    "MIPP": mipp,
    "MIPP, refined": pursue,
}
SUBSPACE_VECTORS = 1_000
DENOISING_VECTORS = 10_000

Errors = dict[str, dict[str, list[float]]]  # data set → method → one error per trial


class Results(msgspec.Struct, frozen=True):
    """Every trial's errors."""

    subspace: Errors  # ‖(I − P)P̂‖²_F of the index space
    denoising: Errors  # mean squared error per vector

    def table(self) -> str:
        """The medians."""
        return "\n\n".join(
            [
                _table(f"Subspace error, {SUBSPACE_VECTORS:,} vectors", self.subspace),
                _table(f"Denoising error, {DENOISING_VECTORS:,} vectors", self.denoising),
            ]
        )


def run(trials: int = 100, seed: int = 0) -> Results:
    """Both parts, on each data set."""
    rng = np.random.default_rng(seed)
    return Results(
        {k: _by_method([subspace_errors(k, rng) for _ in range(trials)]) for k in SIGNALS},
        {k: _by_method([denoising_errors(k, rng) for _ in range(trials)]) for k in SIGNALS},
    )


def subspace_errors(kind: str, rng: np.random.Generator) -> dict[str, float]:
    """One trial of each pursuit, after plain whitening as in the slides."""
    vectors = beside_noise(kind, SUBSPACE_VECTORS, rng)
    vectors -= vectors.mean(axis=0)
    whitening = whitener(vectors.T @ vectors / len(vectors))
    errors = {}
    for name, method in PURSUITS.items():
        index_space = whitening.T @ method(vectors @ whitening.T, RANK)
        errors[name] = float(np.sum(np.linalg.qr(index_space)[0][RANK:] ** 2))
    return errors


def denoising_errors(kind: str, rng: np.random.Generator) -> dict[str, float]:
    """One trial of the streaming block, beside simpler projections and the oracle."""
    noisy, clean, basis, noise = in_coloured_noise(kind, DENOISING_VECTORS, rng)
    block = Blue(rank=RANK)
    blind = np.concatenate([block.process(noisy), block.flush()])
    assert block.projection
    covariance = noisy.T @ noisy / len(noisy)
    principal = np.linalg.eigh(covariance)[1][:, -RANK:]
    mistaken = Projection.from_covariance(block.projection.weights, covariance)
    estimates: dict[str, Array] = {
        "None": noisy,
        "PCA": noisy @ principal @ principal.T,
        "Orthogonal, true S": noisy @ basis @ basis.T,
        "Index space as S": noisy @ mistaken.matrix.T,
        "Blind BLUE": blind,
        "Oracle BLUE": noisy @ Projection.from_covariance(basis, noise).matrix.T,
    }
    return {name: float(np.sum((x - clean) ** 2) / len(x)) for name, x in estimates.items()}


def _by_method(trials: list[dict[str, float]]) -> dict[str, list[float]]:
    return {method: [trial[method] for trial in trials] for method in trials[0]}


def _table(title: str, errors: Errors) -> str:
    lines = [f"{title:<34}" + "".join(f"{kind:>16}" for kind in errors)]
    for method in next(iter(errors.values())):
        medians = (np.median(trials[method]) for trials in errors.values())
        lines.append(f"  {method:<32}" + "".join(f"{median:>#16.3g}" for median in medians))
    return "\n".join(lines)
