"""Windows of samples as the colours of a row of the waterfall."""

from collections import deque

import numpy as np

from streamdet.stream import Array, Chunk, Detection, StreamInfo
from streamdet.web.sampling import bins_for

# Colours 0 to 255 span these levels, in dB over the background. page/rows.js has the palette.
LOWEST_DB, HIGHEST_DB = -4.0, 60.0
BACKGROUND_ROWS = 200
_SILENCE = 1e-20


class Spectrum:
    """The background is the lower quartile across frequency, then across the recent rows."""

    def __init__(self, info: StreamInfo) -> None:
        self.bins, self._is_complex = bins_for(info.rate_hz), info.is_complex
        self._taper = np.hanning(self.bins + 1)[:-1, None].astype(np.float32)
        self._quartiles: deque[float] = deque(maxlen=BACKGROUND_ROWS)
        self._background_db = 0.0

    def levels(self, windows: Array, *, is_background: bool = True) -> bytes:
        """Each frequency's highest level in any window and channel, so that short bursts show."""
        windows = windows.reshape(len(windows) // self.bins, self.bins, -1)
        with np.errstate(all="ignore"):
            sizes = np.abs(np.fft.fft(windows * self._taper, axis=1))
        peaks = np.fmax.reduce(sizes, axis=(0, 2), initial=_SILENCE)  # fmax passes over NaN
        peaks = np.fft.fftshift(peaks) if self._is_complex else peaks[: self.bins // 2]
        decibels = 20 * np.log10(np.minimum(peaks, 1 / _SILENCE))
        quartile = np.sort(decibels)[len(decibels) // 4]
        if is_background and peaks.max() > _SILENCE:
            self._quartiles.append(float(quartile))
            self._background_db = sorted(self._quartiles)[len(self._quartiles) // 4]
        share = (decibels - self._background_db - LOWEST_DB) / (HIGHEST_DB - LOWEST_DB)
        return (255 * share.clip(0, 1)).astype(np.uint8).tobytes()

    def burst_levels(self, cut: Chunk, hit: Detection) -> bytes:
        """The levels of one window, centred on a burst or filled by its start. Empty if unknown."""
        spare = len(cut.samples) - self.bins
        if spare < 0 or not self._quartiles:
            return b""
        first = hit.sample - cut.start - max(self.bins - hit.length, 0) // 2
        first = min(max(first, 0), spare)
        return self.levels(cut.samples[first : first + self.bins], is_background=False)
