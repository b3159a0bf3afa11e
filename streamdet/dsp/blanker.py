"""Removes impulses ahead of a narrow filter, which would smear them into Gaussian-looking noise.

An impulse is a sample far above the *sustained* level around it, so that a strong burst on any
frequency passes untouched: clipping it would splatter it into the wanted channel.
"""

from streamdet.compiled.jit import step
from streamdet.compiled.vector import (
    LANES,
    count_less,
    if_less,
    load,
    minimum,
    power,
    splat,
    store,
    total,
)
from streamdet.stream import Array

_SURE = 20.0  # a Gaussian signal all but never has this many times its mean power
_CUT = 7.0


@step
def blank(x: Array, size: int, spacing: int, scratch: Array) -> None:
    """Zero the impulses, if the block has any. What lasts for 4 · ``spacing`` samples is none."""
    powers, levels = scratch[0], scratch[1]
    for n in range(0, size, LANES):
        store(powers, n, power(load(x, n)))
    cell = 64
    while cell < 4 * spacing:
        cell *= 2
    cells, last = size // cell, size - LANES - 3 * spacing
    for i in range(cells):
        summed = splat(0.0)
        for n in range(i * cell, (i + 1) * cell, LANES):
            at = min(n, last)
            near = minimum(load(powers, at), load(powers, at + spacing))
            far = minimum(load(powers, at + 2 * spacing), load(powers, at + 3 * spacing))
            summed += minimum(near, far)
        # The least of four Gaussian powers averages a quarter of their mean.
        levels[cells + i] = 4 * total(summed) / cell
    impulses = 0
    for i in range(cells):
        before, after = levels[cells + max(i - 1, 0)], levels[cells + min(i + 1, cells - 1)]
        levels[i] = max(before, levels[cells + i], after)
        for n in range(i * cell, (i + 1) * cell, LANES):
            impulses += count_less(_SURE * levels[i], load(powers, n))
    if impulses:
        ratio = _CUT if impulses > size >> 9 else _SURE
        for i in range(cells):
            for n in range(i * cell, (i + 1) * cell, LANES):
                store(x, n, if_less(ratio * levels[i], load(powers, n), 0j, load(x, n)))
