"""One fixed-point step of projection pursuit, for many index functions at once.

For white y, a unit w and z = wᴴy, Stein's identity makes the mean of

    u = y f(z) − w f′(z)                               (real)
    u = y f(|z|) z*/|z| − w (f(|z|)/|z| + f′(|z|))/2   (complex, circular noise)

vanish along every Gaussian direction, so what remains of it points into the non-Gaussian subspace.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from streamdet.compiled.jit import inline, kernel
from streamdet.compiled.vector import (
    LANES,
    if_less,
    load,
    maximum,
    minimum,
    root,
    splat,
    store,
    zeros,
)
from streamdet.stream import Array
from streamdet.subspace.moments import as_floats

# The families of f(z), each with one parameter p.
CUBE = 0  # z³·exp(−p z²/2)
TANH = 1  # tanh(p z)
SINE = 2  # sin(p z)
COSINE = 3  # cos(p z), for real data only

_GROUP = 16  # tiles that stay in the first-level cache while every function visits them


@dataclass(frozen=True)
class Indices:
    """A set of index functions."""

    families: Array
    parameters: Array

    @classmethod
    def of(cls, parameters: dict[int, Array]) -> "Indices":
        """From the parameters of each family."""
        families = np.repeat(list(parameters), [len(values) for values in parameters.values()])
        return cls(families, np.concatenate(list(parameters.values())).astype(np.float32))

    def __getitem__(self, chosen: Array) -> "Indices":
        return Indices(self.families[chosen], self.parameters[chosen])


class Sample:
    """White vectors, laid out for the kernel: tiles of 16, each ending with their squared norms."""

    def __init__(self, white: Array) -> None:
        self.count, self.dimension = white.shape
        self.is_complex = np.iscomplexobj(white)
        rows = as_floats(white)
        padded = np.zeros((-(-self.count // LANES) * LANES, rows.shape[1] + 1), np.float32)
        padded[: self.count, :-1] = rows
        padded[: self.count, -1] = np.einsum("ij,ij->i", rows, rows)
        self._tiles = zeros(padded.size)[: padded.size]
        tiled = padded.reshape(-1, LANES, padded.shape[1]).swapaxes(1, 2)
        self._tiles.reshape(tiled.shape)[:] = tiled

    def step(self, directions: Array, indices: Indices) -> tuple[Array, Array]:
        """For each unit row w and its index: β = mean(u), and the variance of β, summed."""
        floats = as_floats(directions)
        size = (floats.size + 2 * len(floats)) * LANES
        sums = zeros(size)[:size]
        _sum_terms(self._tiles, floats, indices.families, indices.parameters, self.is_complex, sums)
        means = sums.reshape(len(floats), -1, LANES).sum(axis=2, dtype=float) / self.count
        pull = means[:, :-2].copy().view(complex if self.is_complex else float)
        beta = pull - means[:, -2:-1] * directions
        return beta, (means[:, -1] - np.sum(np.abs(beta) ** 2, axis=1)) / self.count


@inline
def _decay(x: Any) -> Any:
    """exp(−x) for x ≥ 0, by squaring a short series six times."""
    t = minimum(x, 20.0) * (1 / 64)
    value = 1.0 - t * (1.0 - t * (0.5 - t * (1 / 6)))
    for _ in range(6):
        value *= value
    return value


@inline
def _sine_cosine(x: Any) -> Any:
    """By doubling a quarter of the angle twice."""
    turns = x * (0.5 / np.pi)
    # Adding 1.5·2²³ rounds a float32 to a whole number.
    t = (turns - ((turns + 12582912.0) - 12582912.0)) * (np.pi / 2)
    square = t * t
    sine = t * (1.0 - square * (1 / 6 - square * (1 / 120)))
    cosine = 1.0 - square * (0.5 - square * (1 / 24 - square * (1 / 720)))
    for _ in range(2):
        sine, cosine = 2.0 * sine * cosine, cosine * cosine - sine * sine
    return sine, cosine


@inline
def _index(family: int, p: float, z: Any) -> Any:
    """f(z) and f′(z)."""
    if family == CUBE:
        square = z * z
        bell = square * _decay(0.5 * p * square)
        return z * bell, bell * (3.0 - p * square)
    if family == TANH:
        decay = _decay(2 * p * maximum(z, 0.0 - z))
        size = (1.0 - decay) / (1.0 + decay)
        return if_less(z, 0.0, 0.0 - size, size), p * (1.0 - size * size)
    sine, cosine = _sine_cosine(p * z)
    return (sine, p * cosine) if family == SINE else (cosine, -p * sine)


@kernel
def _sum_terms(
    tiles: Array,
    directions: Array,
    families: Array,
    parameters: Array,
    is_complex: bool,
    sums: Array,
) -> None:
    """Per function and lane, the sums of: u's first term, its second term's factor, and ‖u‖²."""
    width = directions.shape[1]
    size = (width + 1) * LANES
    for group in range(0, len(tiles), _GROUP * size):
        for j in range(len(directions)):
            w, out = directions[j], j * (width + 2) * LANES
            slopes = squares = splat(0.0)
            for tile in range(group, min(group + _GROUP * size, len(tiles)), size):
                re = im = splat(0.0)
                for k in range(0, width, 1 + is_complex):
                    a = load(tiles, tile + k * LANES)
                    re += w[k] * a
                    if is_complex:
                        b = load(tiles, tile + (k + 1) * LANES)
                        re += w[k + 1] * b
                        im += w[k] * b - w[k + 1] * a
                z = root(re * re + im * im + 1e-6) if is_complex else re
                value, slope = _index(families[j], parameters[j], z)
                if is_complex:
                    gain = value / z
                    re, im, slope = re * gain, im * gain, 0.5 * (gain + slope)
                else:
                    re = value
                for k in range(0, width, 1 + is_complex):
                    a, place = load(tiles, tile + k * LANES), out + k * LANES
                    if is_complex:
                        b = load(tiles, tile + (k + 1) * LANES)
                        store(sums, place, load(sums, place) + a * re + b * im)
                        store(sums, place + LANES, load(sums, place + LANES) + b * re - a * im)
                    else:
                        store(sums, place, load(sums, place) + a * re)
                norm = load(tiles, tile + width * LANES)
                # The zeros that pad the last tile must add nothing.
                slope = if_less(0.0, norm, slope, 0.0)
                slopes += slope
                squares += norm * value * value + slope * (slope - 2.0 * z * value)
            place = out + width * LANES
            store(sums, place, load(sums, place) + slopes)
            store(sums, place + LANES, load(sums, place + LANES) + squares)
