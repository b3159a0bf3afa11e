"""Fisher's discriminant for a signal of unknown phase or sign, in units of the noise scale.

With α = s the statistic's in-phase part has mean β'd under H1 and variance β'Qβ, and the β that
maximises (β'd)²/β'Qβ minimises β'Qβ/2 − β'd. The moments are integrals over radius and phase.
"""

from collections.abc import Callable

import numpy as np

from streamdet.kfda.curve import Curve, basis, tail_shape
from streamdet.kfda.noise import Noise, dimensions, mixture, named_noise, pool
from streamdet.stream import Array

CENTRES = np.arange(1, 25) / 2
KERNEL_VARIANCE = 0.2
# The tail stays above zero so that a burst far over the noise keeps its phase.
TAIL_OF_PEAK = 0.15
# Template energy over noise power at which Pd is 0.9 at a Pfa of 1e-10.
DETECTABLE_ENERGY = 32.0
# The threshold lies about five deviations of H0 above zero and one of H1 under the signal's mean.
H1_WEIGHT = 0.2

_EDGES = np.concatenate([np.arange(0, 14, 0.1), np.geomspace(14, 1e7, 90)])
_RADII = (_EDGES[1:] + _EDGES[:-1]) / 2
_LEVELS = 8
# The default design's noise. Real samples overlap more with impulses, so cutting costs them more.
_IQ_POOL = {"gaussian": 0.58, "dense-class-a": 0.29, "alpha-stable": 0.13}
_REAL_POOL = {"gaussian": 0.6, "dense-class-a": 0.25, "alpha-stable": 0.15}
# Impulses of every strength, of which a quiet capture may hold none.
_UNSEEN = (1e-3, mixture([1, 1, 1], [10, 100, 1000]))


def in_scale_units(noise: Noise, is_complex: bool) -> Noise:
    """The noise as the detector's nonlinearity sees it."""
    return noise.scaled(1 / noise.scale(is_complex))


def design_curve(template: Array, noise: Noise | None, is_complex: bool) -> Curve:
    """The best curve for this noise, or for a pool of Gaussian and impulsive noises."""
    default = _IQ_POOL if is_complex else _REAL_POOL
    parts = [(1.0, noise)] if noise else [(w, named_noise(name)) for name, w in default.items()]
    noise = pool([*((w, in_scale_units(part, is_complex)) for w, part in parts), _UNSEEN])
    ramps = _ramps(is_complex)
    kernels = basis(_RADII, CENTRES, KERNEL_VARIANCE, is_complex)
    features = np.column_stack([kernels @ ramps, tail_shape(_RADII)])
    shift, null, signal = _moments(features, template, noise, is_complex)
    scatter = (1 - H1_WEIGHT) * null + H1_WEIGHT * signal
    tail = 0.0
    for _ in range(4):
        weights = _solve_non_negative(scatter[:-1, :-1], shift[:-1] - tail * scatter[:-1, -1])
        values = features @ np.append(weights, tail)
        tail = TAIL_OF_PEAK * values.max()
    slope = values[0] / _RADII[0]
    return Curve(is_complex, CENTRES, KERNEL_VARIANCE, ramps @ weights / slope, tail / slope)


def gain_db(
    curve: Callable[[Array], Array], template: Array, noise: Noise, is_complex: bool
) -> float:
    """By how much the curve raises the correlator's output SNR over a matched filter's."""
    features = np.column_stack([curve(_RADII), _RADII])
    shift, null, _ = _moments(features, template, in_scale_units(noise, is_complex), is_complex)
    with_curve, linear = shift**2 / np.diag(null)
    return float(10 * np.log10(with_curve / linear))


def _ramps(is_complex: bool) -> Array:
    """Column j is the β of a curve that is linear up to centre j and then falls to zero.

    Only sums of these are allowed, so g is never negative and g/|r| never grows. Left free, the
    criterion favours an expanding g for short templates, whose false alarms have a longer tail.
    """
    linear = CENTRES ** dimensions(is_complex)
    return np.triu(np.outer(linear, np.ones_like(linear)))


def _levels(template: Array) -> tuple[Array, Array]:
    """A few amplitudes that stand for the just-detectable template, and their energy shares."""
    magnitudes = np.abs(template / np.abs(template).max())
    energies = magnitudes**2 / (magnitudes @ magnitudes)
    level = np.ceil(magnitudes * _LEVELS - 0.01).astype(int)
    shares = np.bincount(level, energies)
    used = shares > 0
    powers = np.bincount(level, energies**2)[used] / shares[used]
    return np.sqrt(DETECTABLE_ENERGY * powers), shares[used]


def _moments(
    features: Array, template: Array, noise: Noise, is_complex: bool
) -> tuple[Array, Array, Array]:
    """The mean under H1 and the covariances under H0 and H1, per unit of template energy."""
    cosines = np.cos((np.arange(24) + 0.5) * np.pi / 24) if is_complex else np.array([1.0, -1.0])
    cells = np.diff(_EDGES) * (2 * np.pi * _RADII if is_complex else 2) / len(cosines)
    # The log density is nearly linear in |r|², so a table of it interpolates well.
    log_density = np.log(noise.density(_EDGES, is_complex) + 1e-300)

    def at(amplitude: float) -> tuple[Array, Array]:
        squares = (_RADII**2 + amplitude**2)[:, None] - 2 * amplitude * np.outer(_RADII, cosines)
        mass = np.exp(np.interp(squares, _EDGES**2, log_density)) * cells[:, None]
        mean = (mass @ cosines) @ features
        return mean, (features.T * (mass @ cosines**2)) @ features - np.outer(mean, mean)

    amplitudes, shares = _levels(template)
    means, covariances = zip(*map(at, amplitudes), strict=True)
    return (shares / amplitudes) @ means, at(0.0)[1], np.tensordot(shares, covariances, 1)


def _solve_non_negative(scatter: Array, shift: Array) -> Array:
    """Minimise w'Qw/2 − w'd over w ≥ 0. With Q = A'A and d = A'b, that minimises |Aw − b|."""
    from scipy.optimize import nnls  # slow to import, and a saved model does not need it

    scales = np.sqrt(np.diag(scatter))
    variances, axes = np.linalg.eigh(scatter / np.outer(scales, scales))
    # Neighbouring ramps are nearly the same curve, so Q is singular to within rounding.
    roots = np.sqrt(np.maximum(variances, 0) + 1e-9)
    weights, _ = nnls((axes * roots).T, (shift / scales) @ axes / roots, maxiter=100 * len(shift))
    return weights / scales
