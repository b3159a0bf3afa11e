"""The carrier search that a cut needs, to find the packets that it was compared with."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamdet.stream import Array
from streamdet.templates.carrier import carrier_offset

_PIECES = 8
_COHERENT = 0.75  # the correlation of the whole, against the sum of its pieces' magnitudes
_OTHER_CHANNEL = 100  # cycles over the cut: a packet further off is on another channel
_DRIFT = 0.2  # cycles over the cut, which cost 0.6 dB
_ROOM = 1.5  # later packets may lie further off than those seen

log = logging.getLogger("streamdet")


def carrier_search(cut: Array, others: Sequence[Array], rate_hz: float | None) -> dict[str, Any]:
    """Each of ``others`` holds the cut's part of another packet, and a margin on both sides."""
    if not (others and np.iscomplexobj(cut)):
        return {}
    offsets, shares = np.array(
        [_fit(cut.astype(complex), other.astype(complex)) for other in others]
    ).T
    holds_phase = np.median(shares) > _COHERENT
    is_near = abs(offsets) * len(cut) < _OTHER_CHANNEL
    spread = abs(offsets[is_near & (shares > _COHERENT)]).max(initial=0)
    drifts = spread * len(cut) > _DRIFT
    if not holds_phase:
        log.warning(
            "the packets do not keep the same carrier phase for this long, so some may be "
            "missed: try a shorter --duration"
        )
    if drifts and rate_hz:
        return {"max_offset_hz": float(f"{min(_ROOM * spread, 0.45) * rate_hz:.2g}")}
    if drifts:
        log.warning("the packets' carriers differ: give --rate, so that detect can search them")
    return {}


def _fit(cut: Array, other: Array) -> tuple[float, float]:
    """The carrier offset at the best of a few delays, and how coherent the two are there."""
    delays = np.unique(np.linspace(0, len(other) - len(cut), 9).round().astype(int))
    parts = [other[delay : delay + len(cut)] for delay in delays]
    offsets, matches = np.array([carrier_offset(part, cut) for part in parts]).T
    best = int(matches.argmax())
    products = parts[best] * cut.conj() * np.exp(-2j * np.pi * offsets[best] * np.arange(len(cut)))
    pieces = sum(abs(piece.sum()) for piece in np.array_split(products, _PIECES))
    return offsets[best], abs(products.sum()) / (pieces + 1e-30)
