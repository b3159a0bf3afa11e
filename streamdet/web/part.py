"""Turns what the detector's thread has copied into messages. It runs in the server's thread."""

from collections.abc import Sequence

import numpy as np

from streamdet.dsp.integers import Integers
from streamdet.kfda.model import Model
from streamdet.stream import Array, Chunk, Detection
from streamdet.web.bursts import Bursts
from streamdet.web.messages import Listed, Row, Scores, Stream
from streamdet.web.sampling import Windows
from streamdet.web.spectrum import Spectrum


class Part:
    """One file, or one tuning of a radio."""

    def __init__(self, stream: Stream, models: Sequence[Model]) -> None:
        self._number, self._info = stream.part, stream.info
        self._spectrum, self._bursts = Spectrum(stream.info), Bursts(models, stream.info)

    def row(self, windows: Windows) -> Row:
        rate_hz, pieces = self._info.rate_hz, windows.pieces
        return Row(
            part=self._number,
            start=windows.start,
            stop=windows.stop,
            seconds=(windows.stop - windows.start) / rate_hz if rate_hz else None,
            levels=self._spectrum.levels(_as_floats(np.concatenate(pieces))) if pieces else b"",
            gaps=windows.gaps,
            lost=windows.lost,
        )

    def scores(self, span: range, peak: float, hits: Sequence[Detection]) -> Scores:
        marks = list(map(self._bursts.mark, hits))
        return Scores(part=self._number, start=span.start, stop=span.stop, peak=peak, marks=marks)

    def listed(self, hit: Detection, cut: Chunk) -> Listed:
        cut = Chunk(cut.start, _as_floats(cut.samples))
        return Listed(
            part=self._number,
            record=hit,
            info=self._info,
            mark=self._bursts.mark(hit),
            levels=self._spectrum.burst_levels(cut, hit),
            comparison=self._bursts.compare(hit, cut),
        )


def _as_floats(samples: Array) -> Array:
    return np.asarray(Integers(samples)) if samples.dtype.kind in "iu" else samples
