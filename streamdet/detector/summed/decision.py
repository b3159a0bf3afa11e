"""Judges the screen's peaks. It runs rarely, so the reference and the kernel share it."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from streamdet.detector import hits, tuning
from streamdet.detector.plan.pieces import Pieces
from streamdet.detector.plan.search import Search
from streamdet.detector.plan.waveform import effective_count
from streamdet.detector.rule import doubt
from streamdet.detector.summed.estimate import Block, describe_burst, energy
from streamdet.detector.summed.plan import SummedPlan
from streamdet.detector.summed.tails import gamma_evidence, ratio_evidence
from streamdet.stream import Array

# The columns of a peak. The last is the first of one for each live channel.
HYPOTHESIS, POSITION, HEIGHT, VARIANCES = range(4)
_NEWTON_STEPS = 2


class Top(NamedTuple):
    """The top of a peak."""

    n: int
    fraction: float
    omega: float
    height: float  # the sum of |T|²/variance over pieces and channels


def judge(plan: SummedPlan, block: Block, peaks: Array) -> Iterator[Array]:
    """A hit, whatever its evidence, for each peak that tops its search's others near it."""
    judged: dict[int, list[tuple[int, int]]] = {}  # each peak, and how far it rules out others
    for peak in peaks[np.argsort(-peaks[:, HEIGHT], kind="stable")]:
        hypothesis, n = plan.hypotheses[int(peak[HYPOTHESIS])], int(peak[POSITION])
        index = int(hypothesis["search"])
        search, higher = plan.searches[index], judged.setdefault(index, [])
        if any(abs(n - other) <= reach for other, reach in higher):
            continue
        pieces, deviations = plan.pieces[search.waveform], np.sqrt(peak[VARIANCES:])[:, None]
        top = climb(search, pieces, block, deviations, n, float(hypothesis["omega"]))
        hit = np.zeros(hits.GAINS + 2 * len(block.vectors))
        hit[hits.SAMPLE], hit[hits.FRACTION], hit[hits.OMEGA] = top.n, top.fraction, top.omega
        hit[hits.SEARCH] = index
        hit[[hits.EVIDENCE, hits.IN_PAYLOAD]] = evidence(plan, pieces, block, deviations, top)
        reach, w = search.cell, pieces.waveform
        if hit[hits.EVIDENCE] >= plan.threshold:
            describe_burst(plan, search, block, hit)
            # A lower peak that overlaps a hit would lose to it, unless the hold-off is short.
            reach = w.radius - search.slack if reach >= len(w.template) // 2 else reach
        higher.append((top.n, reach))
        yield hit


def climb(
    search: Search, pieces: Pieces, block: Block, deviations: Array, n: int, omega: float
) -> Top:
    """Go up to the nearest peak: in frequency, in position, and in frequency again."""
    times = np.arange(pieces.length, dtype=np.float32) - (pieces.length - 1) / 2
    weights, spread = pieces.alpha.conj(), pieces.length**2 / 12
    last = block.end - len(pieces.waveform.template)

    def tuned(n: int, omega: float) -> float:
        products = pieces.of(block.shaped, n) * weights
        for _ in range(_NEWTON_STEPS * (search.high > search.low)):
            carrier = pieces.carrier(omega)
            plain, timed = (products @ each / deviations for each in (carrier, carrier * times))
            # Noise alone gives each term a power of 1, and adds no curvature.
            power = energy(plain)
            step = np.vdot(plain, timed).imag / (max(power - plain.size, power / 4, 1e-30) * spread)
            omega += min(max(step, -(spread**-0.5)), spread**-0.5)
        return min(max(omega, search.low), search.high)

    def heights(omega: float) -> Callable[[int], float]:
        columns = (weights * pieces.carrier(omega))[..., None]

        def height(n: int) -> float:
            sums = (pieces.of(block.shaped, n)[..., None, :] @ columns)[..., 0, 0] / deviations
            return energy(sums)

        return cache(height)

    n = min(n, last)
    omega, first, stride = tuned(n, omega), n, max(search.slack // 2, 1)
    allowed = range(max(n - search.slack, 0), min(n + search.slack, last) + 1)
    height = heights(omega)
    while stride:
        best = max((m for m in (n, n - stride, n + stride) if m in allowed), key=height)
        n, stride = best, stride // 2 if best == n else stride
    fraction = 0.0
    if 0 < n < last and (bend := 2 * height(n) - height(n - 1) - height(n + 1)) > 0:
        fraction = min(max((height(n + 1) - height(n - 1)) / (2 * bend), -0.5), 0.5)
    if n != first:
        omega = tuned(n, omega)
        height = heights(omega)
    return Top(n, fraction, omega, height(n))


def evidence(
    plan: SummedPlan, pieces: Pieces, block: Block, deviations: Array, top: Top
) -> tuple[float, float]:
    """In all, and against clutter alone. Noise is the test only where nothing is louder."""
    w, taps, unit = pieces.waveform, block.whitener, deviations[..., None]
    parts = pieces.correlations(block.shaped, top.n, top.omega) / unit
    burst = pieces.filtered(np.correlate(taps, taps, "full"), top.omega, len(taps) - 1)
    errors, count = pieces.errors(parts, burst), len(parts) * len(pieces)
    distinct = energy(parts.sum(axis=-1))
    # The parts cannot resolve the whitener's notches, and would take them for a lower variance.
    least = 1.0 if len(taps) > 1 else tuning.LEAST_RESIDUAL
    residual = max(energy(errors) / (pieces.left * count), least)
    shape = plan.shape * count / _clumping(errors.reshape(count, -1), plan.shape * count)
    per_term = pieces.left / (1 - pieces.left)  # the residual's degrees of freedom, for each

    # A few parts cannot show whether clutter has one phase, as a payload of real symbols does.
    may_be_flat = w.is_keyed and per_term < tuning.ENOUGH_DOF
    worst = min(shape, count / 2) if may_be_flat else shape
    ratio = distinct / (count * residual * per_term)
    against_clutter = ratio_evidence(ratio, worst, worst * per_term) - tuning.REDUNDANT

    # A payload has the template's lines too, so they count as far as the rest bears them out.
    borne_out = min(top.height, count + (distinct - count) / w.share)
    before, before_dof = _variance_before(pieces, block.shaped, deviations, top)
    level = 1.0
    for power, dof in ((residual, shape * per_term), (before, plan.shape * before_dof)):
        if power > doubt(dof):
            return against_clutter, against_clutter
        level = max(level, power / doubt(dof) ** tuning.FORGIVEN)
    against_noise = gamma_evidence(borne_out / level * shape / count, shape)
    return max(against_noise, against_clutter), against_clutter


def _variance_before(pieces: Pieces, x: Array, deviations: Array, top: Top) -> tuple[float, float]:
    """Of a piece's correlation with the samples before the window; and its degrees of freedom."""
    count = min(top.n // pieces.length, len(pieces))
    if not count:
        return 0.0, 0.0
    rows = x[:, top.n - count * pieces.length : top.n].reshape(len(x), count, -1)
    powers = np.abs(np.fft.fft(rows * pieces.carrier(top.omega))) ** 2 @ pieces.spectrum
    variance = float(np.mean(powers / deviations**2)) / pieces.length
    return variance, powers.size * effective_count(pieces.spectrum)


@cache
def _are_apart(count: int) -> Array:
    """Marks each pair of parts once, but for neighbours, which are not independent."""
    return np.tri(count, k=-2, dtype=bool)


def _clumping(errors: Array, shape: float) -> float:
    """By what ratio the sum has fewer degrees of freedom than noise would give it.

    It has if some pieces are louder, if the residual has one phase, or if it repeats from piece to
    piece, as another satellite's code does. Each column of the errors is a sample of the vector
    whose squared length is summed. With Σ its covariance, that sum has (tr Σ)² / tr Σ² degrees of
    freedom, and the product of two columns has the variance tr Σ².
    """
    columns = np.concatenate([errors.real, errors.imag])
    products = columns.T @ columns
    apart = products[_are_apart(len(products))]
    ratio = 2 * shape * apart.var() / (np.mean(products.diagonal()) ** 2 + 1e-60)
    return min(ratio, 2 * shape) if ratio > doubt(len(apart) / 2) else 1.0
