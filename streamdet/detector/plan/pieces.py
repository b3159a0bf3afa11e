"""Cuts a template into pieces, and finds those that are alike."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streamdet.detector import tuning
from streamdet.detector.plan.waveform import Waveform, effective_count
from streamdet.stream import Array, InputError

MOST_PIECES = 1000
_FEWEST_PARTS, _MOST_PARTS = 8, 128


@dataclass(frozen=True)
class Pieces:
    """Each array has a row for each piece. A short one ends in zeros."""

    waveform: Waveform
    starts: Array  # in the template
    inside: Array  # whether each sample is the piece's own

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def length(self) -> int:
        """Of the longest, in samples."""
        return self.inside.shape[1]

    def of(self, values: Array, at: int = 0) -> Array:
        """The rows of a window that begins at this index of the last axis, with 0 beyond it."""
        lacking = max(-at, 0), max(at + self.starts[-1] + self.length - values.shape[-1], 0)
        if any(lacking):
            values, at = np.pad(values, [(0, 0)] * (values.ndim - 1) + [lacking]), max(at, 0)
        if self._is_even:
            return values[..., at : at + self.inside.size].reshape(
                *values.shape[:-1], len(self), -1
            )
        return sliding_window_view(values, self.length, axis=-1)[..., at + self.starts, :]

    def own(self, values: Array, at: int = 0) -> Array:
        """The same with zeros after the end of a short piece."""
        return self.of(values, at) if self._is_even else self.of(values, at) * self.inside

    @cached_property
    def _is_even(self) -> bool:
        """Whether the pieces are of one length, and follow each other from the start."""
        return bool(self.inside.all() and self.starts[-1] == self.inside.size - self.length)

    @cached_property
    def template(self) -> Array:
        """The waveform itself."""
        return self.own(self.waveform.template).astype(np.complex64)

    @cached_property
    def alpha(self) -> Array:
        """K-FDA's weights, of unit energy in each piece."""
        return self._of_unit_energy(self.waveform.alpha)

    @cached_property
    def distinct(self) -> Array:
        """The same for the template less its lines."""
        return self._of_unit_energy(self.waveform.distinct)

    @cached_property
    def spectrum(self) -> Array:
        """The share of the weights' energy in each bin of one piece's transform."""
        return np.mean(np.abs(np.fft.fft(self.alpha)) ** 2, axis=0) / self.length

    @cached_property
    def kinds(self) -> Array:
        """For each piece, the first that is the same but for its phase."""
        return self.alike(tuning.SAME_PIECE)

    def alike(self, least: float) -> Array:
        """For each piece, the best of the earlier kinds that has this squared match; or itself."""
        firsts: list[int] = []
        kinds = np.arange(len(self))
        for number, piece in enumerate(self.alpha):
            matches = np.abs(self.alpha[firsts] @ piece.conj()) ** 2
            if matches.max(initial=0) >= least:
                kinds[number] = firsts[matches.argmax()]
            else:
                firsts.append(number)
        return kinds

    @cached_property
    def part_starts(self) -> Array:
        """Divide each piece into parts of equal energy, over which a residual is summed."""
        powers = np.abs(self.distinct) ** 2
        count = min(map(effective_count, powers + 1e-15)) / (tuning.PART * self.waveform.piece)
        parts = np.arange(min(max(int(count), _FEWEST_PARTS), _MOST_PARTS))
        middles = powers.cumsum(axis=1) - powers / 2
        starts = np.array([row.searchsorted(parts / len(parts)) for row in middles])
        # Each part has a sample at least.
        skipped = np.minimum(
            np.maximum.accumulate(starts - parts, axis=1), self.length - len(parts)
        )
        return parts + skipped + self.length * np.arange(len(self))[:, None]

    def in_parts(self, rows: Array) -> Array:
        """The sum of each part of each row."""
        outer, starts = rows.shape[:-2], self.part_starts
        sums = np.add.reduceat(rows.reshape(*outer, -1), starts.ravel(), axis=-1)
        return sums.reshape(*outer, *starts.shape)

    @cached_property
    def noise_shares(self) -> Array:
        """What each part adds to the variance of its piece's correlation."""
        return self.in_parts(np.abs(self.distinct) ** 2)

    @cached_property
    def left(self) -> float:
        """The share of the noise that is left in a piece's parts after its gain is fitted."""
        return max(1 - float((self.noise_shares**2).sum(axis=1).mean()), 0.1)

    def correlations(self, samples: Array, at: int, omega: float) -> Array:
        """Each part's, of a window with the template less its lines."""
        return self.in_parts(self.of(samples, at) * (self.distinct.conj() * self.carrier(omega)))

    def errors(self, parts: Array, burst: Array) -> Array:
        """What is left of these correlations after a gain is fitted to each piece of a burst."""
        expected = self.in_parts(burst * self.distinct.conj())
        gains = parts.sum(axis=-1, keepdims=True) / (expected.sum(axis=-1, keepdims=True) + 1e-20)
        return parts - gains * expected

    def filtered(self, taps: Array, omega: float, centre: int = 0) -> Array:
        """The template through a filter, as on this carrier. Lag 0 is at index ``centre``."""
        if len(taps) == 1:
            return self.template
        taps = taps * np.exp(-1j * omega * (np.arange(len(taps)) - centre))
        return self.own(np.convolve(self.waveform.template, taps), centre)

    def response(self, number: int, centre: float, size: int, bins: Array) -> Array:
        """These bins of a piece's weights on a carrier, scaled to keep white noise's variance."""
        band = np.fft.fft(self.alpha[number] * self.carrier(-centre), size)[bins]
        return band / (np.linalg.norm(band) * math.sqrt(size) + 1e-30)

    def carrier(self, omega: float) -> Array:
        """exp(−j · omega · n) along one piece."""
        cycles = omega / math.tau * np.arange(self.length)
        angles = (math.tau * (cycles - np.rint(cycles))).astype(np.float32)
        return np.cos(angles) - np.complex64(1j) * np.sin(angles)

    def _of_unit_energy(self, values: Array) -> Array:
        rows = self.own(values)
        return (rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-30)).astype(np.complex64)


def cut(waveform: Waveform, span: float) -> Pieces:
    """Pieces of about so many samples, without those that lie in the template's gaps."""
    length = len(waveform.template)
    span = min(span / (1 + (waveform.clock_error or 0)), length)
    # A span is rounded to whole samples, and a template's period need not be.
    if abs(length / (count := round(length / span)) - span) <= 0.5 + 1 / count:
        span = length / count
    if length / span > MOST_PIECES:
        raise InputError(
            f"--coherence cuts the template {waveform.name!r} into {math.ceil(length / span):,} "
            f"pieces, and {MOST_PIECES:,} is the most: lengthen it, or use a shorter template"
        )
    starts = np.rint(np.arange(0, length - 0.5, span)).astype(int)
    lengths = np.diff(starts, append=length)
    energies = np.add.reduceat(np.abs(waveform.template) ** 2, starts)
    kept = energies >= tuning.EMPTY_PIECE * np.median(energies[energies >= energies.mean() * 0.99])
    return Pieces(waveform, starts[kept], np.arange(lengths[kept].max()) < lengths[kept, None])
