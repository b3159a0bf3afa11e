"""A capture of any length reduced, in one pass, to the columns of a picture.

A column holds the largest value in its stretch, so that one short burst in an hour still shows.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import scipy.fft

from streamdet.detector.detector import Detector
from streamdet.kfda.model import Model
from streamdet.repair.planes import compile_repair
from streamdet.sources.blocks import Follower, blocks, first_channel
from streamdet.stream import Array, Chunk, Detection, Event, InputError, Retune, StreamInfo

COLUMNS = 1024  # at most, and more than half as many are used
_BLOCK = 1 << 17
_PEAKS = 10 * COLUMNS  # drawn from noise, to show how far it lies under the threshold
_USUAL_LENGTH = 10**7  # for a stream that does not say


class Overview:
    """``spectrum`` is (columns, bins) of power; ``peaks`` and ``found`` are scores. 0 is none."""

    def __init__(self, info: StreamInfo, length: int | None) -> None:
        self.info = info
        per_column = (length or _USUAL_LENGTH) // COLUMNS
        self.fft_size = min(max(1 << per_column.bit_length(), 32), 256)
        self.width = self.fft_size  # samples per column
        self.start = self.end = -1
        self.count = 0  # of detections
        self.threshold: float | None = None
        self.best_score = 0.0
        bins = self.fft_size if info.is_complex else self.fft_size // 2 + 1
        self._table = np.zeros((COLUMNS, bins + 2), np.float32)
        self._carriers = np.zeros((COLUMNS, self.fft_size), bool)  # by column and FFT bin
        window = np.hanning(self.fft_size + 1)[:-1]
        self._window = (window / window.sum()).astype(np.float32)

    @property
    def spectrum(self) -> Array:
        power = self._used[:, :-2]
        return np.fft.fftshift(power, axes=1) if self.info.is_complex else power

    @property
    def peaks(self) -> Array:
        return self._used[:, -2]

    @property
    def found(self) -> Array:
        return self._used[:, -1]

    @property
    def carriers(self) -> tuple[Array, Array]:
        """The columns of the detections, and their carrier offsets in cycles per sample."""
        columns, bins = self._carriers.nonzero()
        return columns, np.fft.fftfreq(self.fft_size)[bins]

    @property
    def _used(self) -> Array:
        return self._table[: -(-(self.end - self.start) // self.width)]

    def add_samples(self, chunk: Chunk) -> None:
        """Take the first antenna's next samples."""
        self.start, self.end = chunk.start if self.start < 0 else self.start, chunk.end
        while self.end - self.start > COLUMNS * self.width:
            self._table, self._carriers = _halved(self._table), _halved(self._carriers)
            self.width *= 2
        samples = first_channel(chunk.samples)
        frames = np.pad(samples, (0, -len(samples) % self.fft_size)).reshape(-1, self.fft_size)
        if len(frames) > 1:  # zeros in the last would look like a fall in level
            frames[-1] = samples[-self.fft_size :]
        transform = scipy.fft.fft if self.info.is_complex else scipy.fft.rfft
        with np.errstate(all="ignore"):
            power = abs(transform(frames * self._window, overwrite_x=True)) ** 2
        columns = self._columns(chunk.start + self.fft_size * np.arange(len(frames)))
        edges = np.flatnonzero(np.diff(columns, prepend=-1))
        for column, part in zip(columns[edges], np.split(power, edges[1:]), strict=True):
            row = self._table[column, :-2]
            np.fmax(row, np.nan_to_num(np.fmax.reduce(part), posinf=0), out=row)

    def add_scores(self, peaks: list[Detection], found: list[Detection]) -> None:
        """Take peaks, under the threshold too, and detections."""
        self.count += len(found)
        for place, hits in ((-2, peaks + found), (-1, found)):
            columns = self._columns(np.array([hit.sample for hit in hits], int))
            np.maximum.at(self._table[:, place], columns, [hit.score for hit in hits])
        self.best_score = float(self._table[:, -2].max())
        cycles = np.array([hit.offset_hz or 0.0 for hit in found]) / (self.info.rate_hz or 1)
        self._carriers[columns, np.rint(cycles * self.fft_size).astype(int) % self.fft_size] = True

    def _columns(self, indices: Array) -> Array:
        return np.maximum(indices - self.start, 0) // self.width


def _halved(table: Array) -> Array:
    """Each pair of rows merged into one, which leaves the second half empty."""
    merged = np.maximum(table[::2], table[1::2])
    return np.vstack([merged, np.zeros_like(merged)])


def survey(
    items: Iterable[Chunk | Event],
    info: StreamInfo,
    length: int | None,
    models: Sequence[Model],
    live: bool = False,
    **options: Any,
) -> Overview:
    """Read a stream to its end. With models, detect as ``Detector`` does with these options."""
    overview = Overview(info, length)
    detectors = []
    if models:
        strict = Detector(models, rate_hz=info.rate_hz, **options)
        longest = max(len(model.template) for model in models)
        pfa = max(min(1e-2, 1 / longest, _PEAKS / (length or _USUAL_LENGTH)), strict.pfa)
        lenient: dict[str, Any] = options | {"pfa": pfa, "false_alarms": None, "min_match": 0.0}
        detectors = [Detector(models, rate_hz=info.rate_hz, **lenient), strict]
        overview.threshold = strict.threshold
        # A radio's samples would be lost while the kernels compile.
        for detector in detectors:
            detector.prepare(info.is_complex, info.channels)
        if live:
            compile_repair()
    followers = list(map(Follower, detectors))
    for chunk in blocks((_at_one_rate(item, info) for item in items), _BLOCK):
        overview.add_samples(chunk)
        if models:
            overview.add_scores(*(follower.process(chunk) for follower in followers))
    if overview.start < 0:
        raise InputError("there are no samples to draw: check the capture and --duration")
    if models:
        overview.add_scores(*(detector.flush() for detector in detectors))
    return overview


def _at_one_rate(item: Chunk | Event, info: StreamInfo) -> Chunk | Event:
    if isinstance(item, Retune) and item.rate_hz != info.rate_hz:
        raise InputError(
            f"the sample rate changes at {item.sample:,}: end --duration there, or give --rate"
        )
    return item
