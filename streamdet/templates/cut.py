"""Cut a template out of a capture."""

import logging
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

from streamdet.dsp.channel import Channel
from streamdet.dsp.resample import resample
from streamdet.sources.blocks import first_channel
from streamdet.sources.files import open_file
from streamdet.sources.waveforms.read import MAX_SAMPLES
from streamdet.stream import Array, Chunk, Gap, InputError
from streamdet.units import parse_samples

SEARCHED_SAMPLES = 1 << 23  # for the strongest burst
_BLOCK = 16  # samples, at the channel's rate, whose median power ignores an impulse
_SETTLING = 64  # samples, at the channel's rate, for its filters to fill
_LONGEST_DIP = 3  # blocks

log = logging.getLogger("streamdet")


class Capture:
    """One channel of a file that can be read anywhere. ``reading`` is open_file's keywords."""

    def __init__(
        self,
        path: str,
        reading: dict[str, Any],
        offset_hz: float = 0.0,
        bandwidth_hz: float | None = None,
    ) -> None:
        self._span = reading.get("start"), reading.get("duration")
        whole: dict[str, Any] = reading | {"start": 0, "duration": None}
        self.open = partial(open_file, path, **whole)
        with closing(self.open()) as source:
            if source.length is None:
                raise InputError("cannot cut from a pipe: record it with 'streamdet play' first")
            log.info(source.description)
            self.info, self.length, self.paths = source.info, source.length, source.paths
        self.offset_hz, self.bandwidth_hz = offset_hz, bandwidth_hz

    def cut(self) -> Array:
        """From the start, or the strongest burst's; for the duration, or else to its end."""
        start_text, duration = self._span
        if start_text is None:
            start, count = self._strongest_burst()
            advice = "" if duration else "; if it carries a payload, cut only its fixed part"
            log.info(f"the strongest burst is at --start {start} --duration {count}{advice}")
        else:
            start = parse_samples(start_text, self.info.rate_hz)
            count = self.length - start
        if duration is not None:
            count = parse_samples(duration, self.info.rate_hz)
        if not start < start + count <= self.length:
            raise InputError(
                f"the capture has {self.length:,} samples: keep --start and --duration within it"
            )
        if count > MAX_SAMPLES:
            raise InputError(f"{count:,} samples are too many for a template: shorten --duration")
        if any(isinstance(item, Gap) for item in self.open(start=start, duration=count)):
            raise InputError("samples were lost within the cut: choose another --start")
        samples = self.read(start, count)
        if not samples.any() or not np.isfinite(samples).all():
            raise InputError("the cut is all zero or not finite: choose another --start")
        return samples

    def read(self, start: int, count: int) -> Array:
        """The first antenna at 0 Hz and at the file's rate, with zeros where the file has none."""
        channel = self._channel()
        if channel is None:
            return self._raw(start, count)
        lead = _SETTLING * channel.decimation
        narrow = _through(channel, self._raw(start - lead, count + 2 * lead))
        # At the file's rate, the template suits formats that cannot state another.
        return resample(narrow, channel.decimation)[lead : lead + count]

    def _strongest_burst(self) -> tuple[int, int]:
        """The start and the length of the loudest stretch, by power alone."""
        samples, step = self._raw(0, min(self.length, SEARCHED_SAMPLES)), _BLOCK
        if channel := self._channel():
            samples = _through(channel, samples)
            step *= channel.decimation
        blocks = np.nan_to_num(samples[: len(samples) // _BLOCK * _BLOCK]).reshape(-1, _BLOCK)
        level = np.median(abs(blocks - blocks.mean()), axis=1) if len(blocks) else np.zeros(1)
        peak, floor = int(level.argmax()), np.quantile(level, 0.2)
        if level[peak] <= 3 * floor:
            raise InputError(
                "no burst stands out of the noise: find one with 'streamdet plot', "
                "then give --start and --duration"
            )
        # A short dip, as between the pulses of an on-off signal, does not end a burst.
        loud = np.flatnonzero(level > max(2 * floor, level[peak] / 3))
        runs = np.split(loud, np.flatnonzero(np.diff(loud) > _LONGEST_DIP) + 1)
        run = next(run for run in runs if peak in run)
        return int(run[0]) * step, int(run[-1] + 1 - run[0]) * step

    def _channel(self) -> Channel | None:
        if not self.offset_hz and self.bandwidth_hz is None:
            return None
        if self.info.rate_hz is None:
            raise InputError("--offset and --bandwidth need the sample rate: give --rate")
        return Channel(self.info.rate_hz, self.offset_hz, self.bandwidth_hz or self.info.rate_hz)

    def _raw(self, start: int, count: int) -> Array:
        samples = np.zeros(count, np.complex64 if self.info.is_complex else np.float32)
        first = max(start, 0)
        with closing(self.open(start=first, duration=start + count - first)) as source:
            for item in source:
                if isinstance(item, Chunk):
                    samples[item.start - start : item.end - start] = first_channel(item.samples)
        return samples


def _through(channel: Channel, samples: Array) -> Array:
    return np.concatenate([channel.process(samples).copy(), channel.flush()])
