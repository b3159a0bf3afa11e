"""The evidence of a sum of many powers, whose shape need not be whole or small.

scipy is imported late, since that is slow and most runs do not need it.
"""

import math

_SMALLEST = 1e-200  # under this a tail is taken from the density and its slope


def gamma_evidence(statistic: float, shape: float) -> float:
    """−ln P(Gamma(shape) > statistic)."""
    from scipy.special import gammaincc

    if (tail := gammaincc(shape, max(statistic, 0.0))) > _SMALLEST:
        return -math.log(tail)
    log_density = (shape - 1) * math.log(statistic) - statistic - math.lgamma(shape)
    return math.log(1 - (shape - 1) / statistic) - log_density


def gamma_statistic(evidence: float, shape: float) -> float:
    """The inverse of ``gamma_evidence``."""
    from scipy.special import gammainccinv

    return float(gammainccinv(shape, math.exp(-evidence)))


def ratio_evidence(ratio: float, shape: float, other: float) -> float:
    """−ln P(Gamma(shape) / Gamma(other) > ratio): the F-test."""
    from scipy.special import betainc, betaln

    rest = 1 / (1 + ratio)
    if (tail := betainc(other, shape, rest)) > _SMALLEST:
        return -math.log(tail)
    log_density = (other - 1) * math.log(rest) + (shape - 1) * math.log1p(-rest)
    slope = other / rest - (shape - 1) / (1 - rest)
    return math.log(slope) + float(betaln(other, shape)) - log_density
