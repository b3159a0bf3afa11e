"""Tail probabilities. *Evidence* is −ln of the chance that noise does as well, in one test."""

import math

from streamdet.compiled.jit import portable


@portable
def log_tail(statistic: float, shape: float) -> float:
    """ln P(Gamma(shape) > statistic), for a whole or half-whole shape.

    |T|² over its variance is Gamma(1) for a complex correlation T, and half of it is Gamma(½) for a
    real one. Shapes add up over channels.
    """
    x = min(max(statistic, 1e-9), 600.0)
    if shape % 1:
        order, term = 1.5, 2 * math.sqrt(x / math.pi)
        series = math.exp(x) * math.erfc(math.sqrt(x))
    else:
        order, term, series = 1.0, 1.0, 0.0
    while order <= shape:
        series += term
        term *= x / order
        order += 1
    return math.log(series) - max(statistic, 1e-9)


def statistic_for(evidence: float, shape: float) -> float:
    """The statistic that gives this evidence."""
    low, high = 0.0, 2000.0
    for _ in range(40):
        middle = (low + high) / 2
        low, high = (middle, high) if -log_tail(middle, shape) < evidence else (low, middle)
    return low
