"""BLUE as a GNU Radio block: one vector out for each vector in, at the same index."""

import logging
import os
from typing import Any

import numpy as np

from streamdet.gnuradio.relay import RelayBlock, item_type
from streamdet.gnuradio.transforming import Transforming
from streamdet.stream import Array, InputError
from streamdet.subspace.block import Blue
from streamdet.subspace.projection import Projection

log = logging.getLogger("streamdet")


class BlueBlock(RelayBlock):
    """Denoises vectors of ``channels`` items. ``options`` are ``Blue``'s, but for ``frame``.

    ``projection`` may be the path of a saved one.
    """

    def __init__(self, channels: int, *, is_complex: bool = True, **options: Any) -> None:
        if options.get("frame"):
            raise InputError("to denoise frames, put Stream to Vector ahead of the block")
        if isinstance(path := options.get("projection"), str | os.PathLike):
            options["projection"] = Projection.load(os.fspath(path))
        blue = Blue(**options)
        blue.prepare(is_complex, channels)
        self.output_channels: int = blue.output_channels
        output = item_type(is_complex, blue.output_channels)
        super().__init__(
            _Denoiser("streamdet_blue", blue, item_type(is_complex, channels), [output])
        )


class _Denoiser(Transforming):
    def start(self) -> bool:
        (item,) = self.in_sig()
        self._latest = np.zeros(0, item)
        return super().start()

    def feed(self, samples: Array) -> None:
        # Until there is a fit, keep what a stream too short for one would have to give back.
        if fewest := self.stage.shortest:
            self._latest = np.concatenate([self._latest, samples[-fewest:]])[-fewest:]
        super().feed(samples)

    def change_rate(self, rate_hz: float) -> None:
        self.stage.change_rate(rate_hz)

    def can_break(self) -> bool:
        # The few vectors before an early gap are fitted together with those after it.
        return bool(self.fed - self.stage.settled >= self.stage.shortest)

    def finish(self) -> None:
        try:
            super().finish()
        except InputError as error:
            # An exception would leave the flowgraph hanging, and a hole would shift every tag.
            count, (item,) = self.fed - self._end, self.out_sig()
            log.error("%s; the last %d vectors pass as they came", error, count)
            antennas = self._latest[-count:].reshape(count, -1)[:, : self.stage.output_channels]
            self.accept(antennas.reshape(count, *item.shape))
