"""Feeds one receiver's samples to the narrowing kernel, however they are cut."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from streamdet.compiled.address import pin
from streamdet.compiled.jit import specialise
from streamdet.compiled.vector import to_planes, zeros
from streamdet.detector.narrow.plan import TRANSITION, Narrowing
from streamdet.detector.narrow.select import Selection, select
from streamdet.detector.plan.plan import Plan
from streamdet.detector.stages.condition import make_conditioned
from streamdet.detector.stages.settings import Settings
from streamdet.detector.stages.spare import make_spared
from streamdet.dsp import fft
from streamdet.dsp.framing import IN_PLACE, Framer, Span
from streamdet.dsp.spatial import make_rotation
from streamdet.stream import Array


class Selector:
    """Gives pieces of the working streams, a row for each. The latest two pieces are valid."""

    def __init__(
        self, narrowing: Narrowing, plan: Plan, settings: Settings, is_iq: bool, batch: int
    ) -> None:
        """``plan`` and ``settings`` are those of the working streams, and give g."""
        (size, hop, lead), self._step = narrowing.grid, narrowing.decimation
        self._settings = settings._replace(
            size=size, hop=hop, lead=lead, complex_input=is_iq, twiddles=fft.twiddles(size)
        )
        self._block = make_conditioned(self._settings)
        self._selection = _make_selection(narrowing)
        spared = make_spared(size, plan.model.radial(is_iq).mean_slope)
        self._stages = pin(self._block), make_rotation(1, 0), pin(self._selection), pin(spared)
        self.most = narrowing.longest_piece * self._step  # samples that it can be fed at once
        # A block that has moved inwards begins up to one step further in.
        self._framer = Framer(size + self._step, hop, lead, min(batch, self.most), is_iq, 1)
        outputs = (2 * self.most + 3 * size + IN_PLACE) // self._step
        self._outs = list(np.zeros((2, len(narrowing.centres), 2 * outputs), np.float32))
        self._is_complex = narrowing.is_complex
        self._arguments: Any = pin(self._settings), self._stages
        self._select = specialise(select, (self._framer.idle(), *self._arguments, self._outs[0], 0))
        self.convert = self._framer.convert
        self.reset(0)

    @property
    def nonfinite(self) -> int:
        """How many samples were NaN or infinite."""
        return int(self._block.nonfinite[0])

    @property
    def noise(self) -> float:
        """The noise power in the latest block."""
        return float(self._selection.noise[0])

    @property
    def end(self) -> int:
        """The index after the last sample."""
        return self._framer.end

    def reset(self, start: int) -> None:
        """Begin a stream at this index."""
        self._framer.reset(start)
        self._block.medians[:] = self._block.levels[:] = math.inf

    def feed(self, samples: Array) -> Array:
        """Take the next samples, at ``most`` so many."""
        return self._run(self._framer.feed(samples))

    def drain(self) -> Array:
        """The outputs that are complete."""
        return self._run(self._framer.drain())

    def flush(self) -> Array:
        """All the rest."""
        return self._run(self._framer.flush())

    def _run(self, spans: Iterable[Span]) -> Array:
        self._outs.reverse()
        out, count = self._outs[0], 0
        for span in spans:
            count = self._select(span, *self._arguments, out, count)
        piece = out[:, :count].view(np.complex64)
        return piece if self._is_complex else piece.real


def _make_selection(narrowing: Narrowing) -> Selection:
    size, step, centres = (
        narrowing.grid.size,
        narrowing.decimation,
        np.add(narrowing.centres, narrowing.shift),
    )
    points, taps = size // step, narrowing.taps
    bins = (fft.bin_numbers(points) + points // 2) % points - points // 2
    passed = np.flatnonzero(np.abs(bins) < (narrowing.passes + TRANSITION) * points)
    nearest = np.rint(centres * size).astype(int)
    response = np.fft.fft(np.roll(np.pad(taps, (0, size - len(taps))), -(len(taps) // 2)))
    turns = np.outer(nearest / size - centres, np.arange(0, size, step))
    return Selection(
        decimation=step,
        points=points,
        passed=passed.astype("u4"),
        places=fft.bin_places(size)[(nearest[:, None] + bins[passed]) % size].astype("u4"),
        response=to_planes(response[bins].real / size),
        turns=to_planes(np.exp(math.tau * 1j * turns)),
        frequencies=np.array([round(each * 2**64) % 2**64 for each in centres], np.uint64),
        bins=zeros(2, points),
        output=zeros(2, points),
        noise=np.zeros(1),
    )
