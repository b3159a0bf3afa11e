"""The front for a stream: what ``reference.py`` does, compiled, and a buffer at a time."""

from collections.abc import Iterator

import numpy as np

from streamdet.compiled.jit import kernel, step
from streamdet.detector import tuning
from streamdet.detector.phase_free.keying import Front
from streamdet.stream import Array

_BUFFER = 1 << 16  # samples
_RUN = 512  # and how many of them are cleaned together, within the cache
_LARGEST = 1e30  # a power over this would overflow a sum, and counts as not finite
_REORDERED = {"reassoc", "contract"}  # lets sums use vectors, and still sees NaN


@step
def _clean(
    floats: Array, neighbours: int, powers: Array, peers: Array, re: Array, im: Array
) -> None:
    """Copy samples to ``re`` and ``im`` without impulses, or the neighbours at each end."""
    for n in range(len(floats) // 2):
        power = floats[2 * n] * floats[2 * n] + floats[2 * n + 1] * floats[2 * n + 1]
        powers[n] = power if power < np.float32(_LARGEST) else np.float32(0)
    own, kept = powers[neighbours:], floats[2 * neighbours :]
    for n in range(len(re)):
        peers[n] = -1
    for k in range(2 * neighbours + 1):
        other = powers[k:]
        for n in range(len(re)):
            peers[n] += np.float32(other[n] * np.float32(tuning.PEER) >= own[n])
    enough = np.float32(tuning.PEERS * neighbours)
    for n in range(len(re)):
        stays, real, imaginary = (peers[n] >= enough) & (own[n] > 0), kept[2 * n], kept[2 * n + 1]
        re[n], im[n] = (real if stays else np.float32(0)), (imaginary if stays else np.float32(0))


def _products(floats: Array, front: Front, taps: Array, room: Array, out: Array) -> None:
    """Fill the columns of ``out``, given all the samples that they depend on."""
    re, im, margin = room[0], room[1], 2 * front.neighbours
    count = len(floats) // 2 - margin
    for at in range(0, count, _RUN):
        end = min(at + _RUN, count)
        run = floats[2 * at : 2 * (end + margin)]
        _clean(run, front.neighbours, room[2], room[3], re[at:end], im[at:end])
    count = out.shape[1] * front.averaged
    if taps.shape[1] > 1:
        for m in range(count + max(front.lag, 1)):
            a, b = re[m * front.decimation :], im[m * front.decimation :]
            real = imaginary = np.float32(0)
            for k in range(taps.shape[1]):
                real += a[k] * taps[0, k] - b[k] * taps[1, k]
                imaginary += a[k] * taps[1, k] + b[k] * taps[0, k]
            room[2, m], room[3, m] = real, imaginary
        re, im = room[2], room[3]
    for row, lag in enumerate((front.lag, 1, 0)):
        later_re, later_im, reals, imaginaries = re[lag:], im[lag:], room[4], room[5]
        for m in range(count):
            reals[m] = later_re[m] * re[m] + later_im[m] * im[m]
            imaginaries[m] = later_im[m] * re[m] - later_re[m] * im[m]
        for j in range(out.shape[1]):
            real = imaginary = np.float32(0)
            for k in range(front.averaged):
                index = np.uint64(j * front.averaged + k)
                real, imaginary = real + reals[index], imaginary + imaginaries[index]
            out[row, j] = complex(real / front.averaged, imaginary / front.averaged)


_compiled_products = kernel(_products, fastmath=_REORDERED)


class FrontStream:
    """Output j begins at the stream's index j · step, however the samples arrive."""

    def __init__(self, front: Front, centre: float) -> None:
        taps = front.taps(centre)
        self._front, self._taps = front, np.array([taps.real, taps.imag], np.float32)
        self._behind = len(taps) // 2 + front.neighbours
        # An output reads this many samples beyond its own step.
        self.ahead = self._behind + max(front.lag, 1) * front.decimation
        size = _BUFFER + 2 * (self._behind + self.ahead + front.step)
        self._held, self._room = np.zeros(size, np.complex64), np.zeros((6, size), np.float32)
        self.reset(0)

    def prepare(self) -> None:
        """Compile ahead of the first samples."""
        floats, out = self._held.view(np.float32), np.empty((3, 0), np.complex64)
        _compiled_products(floats, self._front, self._taps, self._room, out)

    def reset(self, start: int) -> None:
        """Begin a stream at this index, with zeros before it."""
        self._count = self._behind + start % self._front.step
        self._held[: self._count] = 0

    def feed(self, samples: Array) -> Iterator[Array]:
        """Take samples, and give the outputs of each buffer that they fill."""
        while len(samples):
            part = samples[: len(self._held) - self._count]
            self._held[self._count : self._count + len(part)] = np.asarray(part).reshape(-1)
            self._count, samples = self._count + len(part), samples[len(part) :]
            if self._count == len(self._held):
                yield self.drain()

    def drain(self) -> Array:
        """The outputs that are complete."""
        margins, step = self._behind + self.ahead, self._front.step
        out = np.empty((3, max(self._count - margins, 0) // step), np.complex64)
        used = out.shape[1] * step
        if used:
            floats = self._held[: used + margins].view(np.float32)
            _compiled_products(floats, self._front, self._taps, self._room, out)
            self._held[: self._count - used] = self._held[used : self._count]
            self._count -= used
        return out
