"""Sharpen a non-Gaussian subspace that pursuit has found.

For any function h of the coordinates z = Bᴴy, Stein's identity puts β = E[y h* − ∇h*] in the true
subspace. MIPP weighs each β by its own error alone. Weighing them by their joint covariance V, as
the generalised method of moments does, lets many smooth functions add up to the signal's score
function, sharp edges included. The new subspace is spanned by β V⁻¹ βᴴ B.
"""

import numpy as np

from streamdet.stream import Array
from streamdet.subspace.algebra import adjoint

ROUNDS = 2
_RIDGE = 0.03  # keeps combinations of functions that are mostly sampling noise from counting


def refined(white: Array, directions: Array) -> Array:
    """Better orthonormal directions for centred, white vectors."""
    waves = _waves(directions.shape[1], np.iscomplexobj(white))
    for _ in range(ROUNDS):
        values, gradients = _features(white, (directions @ waves).astype(white.dtype))
        pull = white.T @ values.conj() / len(white)
        linear = adjoint(directions) @ pull
        covariance = values.T @ values.conj() / len(white) - adjoint(linear) @ linear
        beta = pull - gradients
        weighted = np.linalg.solve(covariance + _RIDGE * np.eye(len(covariance)), adjoint(beta))
        # The old directions decide wherever the functions see nothing.
        directions = np.linalg.qr(beta @ weighted @ directions + 1e-9 * directions)[0]
    return directions


def _waves(rank: int, is_complex: bool) -> Array:
    """Wave vectors in the subspace: along each axis and in random directions, of varied lengths."""
    rng = np.random.default_rng(0)
    parts = rng.standard_normal((rank, min(10 * rank, 64), 2))
    waves = np.hstack(
        [np.eye(rank), np.eye(rank), parts @ [1, 1j] if is_complex else parts[..., 0]]
    )
    lengths = 0.6 + 2.6 * (np.arange(waves.shape[1]) * 0.618034 % 1)
    return waves * lengths / np.linalg.norm(waves, axis=0)


def _features(white: Array, waves: Array) -> tuple[Array, Array]:
    """Each centred function of each vector, and each function's mean gradient."""
    z = white @ waves.conj()
    if np.iscomplexobj(z):
        radii = np.abs(z) + np.float32(1e-9)
        gains = np.sin(radii) / radii
        values, gradients = z * gains, waves * np.mean(gains + np.cos(radii), axis=0) / 2
    else:
        sines, cosines = np.sin(z), np.cos(z)
        values = np.hstack([sines, cosines])
        gradients = np.hstack([waves * cosines.mean(axis=0), -waves * sines.mean(axis=0)])
    return values - values.mean(axis=0), gradients
