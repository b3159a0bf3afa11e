"""The streaming BLUE block."""

from collections.abc import Iterable, Sequence
from dataclasses import fields, replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from streamdet.dsp.framing import layout_of
from streamdet.kfda.model import Model
from streamdet.stream import Array, InputError
from streamdet.subspace.assembly import make_projector
from streamdet.subspace.options import Options
from streamdet.subspace.projection import Projection
from streamdet.subspace.projector import FixedProjector
from streamdet.subspace.pursuit import Pursuit
from streamdet.subspace.training import check_enough


class Blue:
    """Denoises a stream of vectors by the best linear unbiased projection onto their signal.

    Each vector that goes in comes out, in order, at most ``delay`` samples later. The stream's type
    and channel count come from the first samples, or from ``prepare``. NaN and infinity count as
    zero. Give a rank, a template, a basis or a projection.

    Parameters
    ----------
    rank
        Dimension of the signal subspace, or "auto". Alone, it asks for a blind fit.
    template
        Samples or a Model, or a list of them, whose bursts show the subspace.
    basis, noise_covariance
        The subspace as a (channels, rank) matrix; and with it, the noise's covariance to use in
        place of the data's own.
    projection
        An earlier fit, to apply as it is.
    pursuit
        The blind method.
    frame
        Cut one channel into vectors of this many samples.
    coordinates
        Return each vector's coordinates in the subspace, not the denoised vector.
    train, refit
        Vectors in each fit, and between fits (by default 16 times as many, and sooner when a first
        signal appears).
    rate_hz, max_offset_hz
        Samples per second; and the Hz either side over which to search for the template.
    start
        Index of the first sample.
    """

    def __init__(
        self,
        *,
        rank: int | Literal["auto"] | None = None,
        template: ArrayLike | Model | Sequence[ArrayLike | Model] | None = None,
        basis: ArrayLike | None = None,
        noise_covariance: ArrayLike | None = None,
        projection: Projection | None = None,
        pursuit: Pursuit = "mipp",
        frame: int | None = None,
        coordinates: bool = False,
        train: int = Options.train,
        refit: int | None = None,
        rate_hz: float | None = None,
        max_offset_hz: float = 0.0,
        start: int = 0,
    ) -> None:
        given = locals()
        self.options = Options(**{field.name: given[field.name] for field in fields(Options)})
        self._frame = self.options.frame or 1
        self._projector: FixedProjector | None = None
        self.reset(start)

    def prepare(self, is_complex: bool, channels: int) -> None:
        """Check the options against the stream, and compile. It sets ``output_channels``."""
        self._projector = make_projector(self.options, is_complex, channels)
        self._layout = (is_complex, channels)
        self._dtype = np.complex64 if is_complex else np.float32
        rank = self.options.fixed_rank if self.options.coordinates else None
        self.output_channels = rank or channels
        self.reset(self._start)

    @property
    def decimation(self) -> int:
        """Input samples per output sample: 1, unless frames are reduced to coordinates."""
        return self._frame if self.options.coordinates else 1

    @property
    def delay(self) -> int:
        """The most samples by which the output trails the input."""
        return (self._prepared().delay + 1) * self._frame - 1

    @property
    def memory(self) -> int:
        """A block started this many samples before an index gives the same output from there."""
        return (self._prepared().memory + 1) * self._frame - 1

    @property
    def shortest(self) -> int:
        """The fewest samples after which the stream can be flushed: 0 once there is a fit."""
        return self._prepared().fewest * self._frame

    @property
    def training(self) -> int:
        """How many samples a full fit takes."""
        return self.options.train * self._frame

    @property
    def settled(self) -> int:
        """The index of the first input sample whose output is still to come."""
        done = self._projector.settled * self._frame if self._projector else 0
        return min(max(done, self._start), self._end)

    @property
    def projection(self) -> Projection | None:
        """The latest fit that found a signal, to save and to use again."""
        return self._projector.projection if self._projector else None

    @property
    def nonfinite(self) -> int:
        """How many vectors held NaN or infinity."""
        return self._projector.nonfinite if self._projector else 0

    def reset(self, start: int = 0) -> None:
        """Forget the past; the next sample has index ``start``."""
        self._start = self._end = start
        # Frames lie on a grid of absolute indices, and zeros fill up the first and the last.
        self._unframed: Array = np.zeros(start % self._frame, np.float32)
        if self._projector:
            self._projector.reset(start // self._frame)

    def change_rate(self, rate_hz: float | None) -> None:
        """Later samples have this rate. Call it between streams, after ``flush``."""
        if rate_hz == self.options.rate_hz:
            return
        options = replace(self.options, rate_hz=rate_hz)
        if self._projector and options.template is not None:
            # Only the search for the template depends on the rate.
            projector = make_projector(options, *self._layout)
            projector.take_over(self._projector)
            self._projector = projector
            self.reset(self._end)
        self.options = options

    def prime(self, stretches: Iterable[tuple[int, Array]]) -> None:
        """Make a first fit from several stretches, each a first index and its samples.

        A stream too short for a fit of its own then uses this one. Call it before ``process``.
        """
        projector, frame, parts = self._prepared(), self._frame, []
        for start, samples in stretches:
            aligned = self._checked(samples)[-start % frame :]
            parts.append(aligned[: len(aligned) // frame * frame])
        pooled = np.concatenate(parts)[: self.training]
        check_enough(len(pooled) // frame, frame * pooled.shape[1])
        nonfinite = projector.nonfinite
        self.reset()
        self.process(pooled)
        self.flush()
        projector.nonfinite = nonfinite

    def process(self, samples: Array) -> Array:
        """Take (n, channels) samples, or (n,) with ``frame``, and return what they complete."""
        samples = np.asarray(samples)
        if not self._projector and len(samples):
            self.prepare(*layout_of(samples))
        return self._run(self._checked(samples), final=False) if len(samples) else self.drain()

    def drain(self) -> Array:
        """Nothing: ``process`` returns every vector as soon as it can."""
        if not self._projector:
            return np.zeros(0, np.float32)
        return self._shaped(np.zeros((0, self.output_channels), self._dtype))

    def flush(self) -> Array:
        """End the stream and return the rest. A stream too short to fit raises InputError."""
        if self._end == self._start:
            return self.drain()
        rest = self._run(np.zeros((0, self._layout[1]), self._dtype), final=True)
        self.reset(self._end)
        return rest

    def _prepared(self) -> FixedProjector:
        if not self._projector:
            raise InputError("the stream's layout is not known yet: call prepare() or process()")
        return self._projector

    def _checked(self, samples: Array) -> Array:
        is_complex, channels = layout_of(samples)
        if is_complex > self._layout[0] or channels != self._layout[1]:
            raise InputError(
                f"these samples are {samples.dtype} with shape {samples.shape}, unlike the "
                "stream's: keep one layout throughout"
            )
        with np.errstate(over="ignore"):
            return np.ascontiguousarray(samples, self._dtype).reshape(-1, channels)

    def _run(self, samples: Array, final: bool) -> Array:
        projector = self._prepared()
        self._end += len(samples)
        if self._frame == 1:
            return self._shaped(projector.process(samples, final))
        first = projector.settled * self._frame
        out = projector.process(self._framed(samples[:, 0], final), final)
        if self.options.coordinates:
            return self._shaped(out[first < self._start :])
        return out.ravel()[max(self._start - first, 0) : self._end - first]

    def _framed(self, samples: Array, final: bool) -> Array:
        if final:
            samples = np.zeros(-len(self._unframed) % self._frame, self._dtype)
        if len(self._unframed):
            samples = np.concatenate([self._unframed, samples])
        whole = len(samples) // self._frame * self._frame
        self._unframed = samples[whole:].copy()
        return samples[:whole].reshape(-1, self._frame)

    def _shaped(self, vectors: Array) -> Array:
        return vectors[:, 0] if self.output_channels == 1 else vectors
