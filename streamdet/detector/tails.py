"""Tail probabilities, as *evidence*: a statistic that is Gamma(shape) under noise alone.

The shape is 1 for a complex correlation and ½ for a real one, and adds up over channels.
"""

import math

from streamdet.compiled.jit import inline

MOST_GAIN = 1.5  # by which a light tail can raise a ratio


def log_tail(evidence: float, shape: float) -> float:
    """ln P(Gamma(shape) > evidence), for a whole or half-whole shape."""
    x = min(max(evidence, 1e-9), 600.0)
    if shape % 1:
        order, term = 1.5, 2 * math.sqrt(x / math.pi)
        series = math.exp(x) * math.erfc(math.sqrt(x))
    else:
        order, term, series = 1.0, 1.0, 0.0
    while order <= shape:
        series += term
        term *= x / order
        order += 1
    return math.log(series) - evidence


compiled_log_tail = inline(log_tail)


def evidence_for(log_probability: float, shape: float) -> float:
    """The inverse of ``log_tail``."""
    low, high = 0.0, 2000.0
    for _ in range(40):
        middle = (low + high) / 2
        low, high = (middle, high) if log_tail(middle, shape) > log_probability else (low, middle)
    return low


@inline
def against_reference(ratio: float, freedom: float, excess: float) -> float:
    """A ratio of |correlation|² to its measured variance, made to have the tail of a Gaussian's.

    ``excess`` comes from the correlation's kurtosis, and is positive for a heavy tail.
    """
    bend = ratio * excess
    ratio *= math.log1p(bend) / bend if bend > 1e-9 else min(1 - bend / 2, MOST_GAIN)
    return freedom * math.log1p(ratio / freedom)


@inline
def against_residual(ratio: float, freedom: float, roundness: float) -> float:
    """The same for a variance taken from the window's own residual.

    ``roundness`` is the terms' kurtosis over a Gaussian's. At 1 this is the Beta tail of a
    normalised correlation; terms of equal size, at ½, line up by chance more easily.
    """
    share = ratio / (ratio + freedom)
    return freedom * ((1 - roundness) * share + roundness * math.log1p(ratio / freedom))


@inline
def allow_for_skew(evidence: float, skew: float) -> float:
    """Discount a real correlation that lies in the long tail of a skewed distribution."""
    return evidence / (1 + max(skew, 0.0) * math.sqrt(2 * min(evidence, 30.0)) / 3)
