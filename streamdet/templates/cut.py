"""Cut a template out of a capture."""

import logging
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

from streamdet.dsp.channel import check_bandwidth, check_offset
from streamdet.dsp.resample import resample
from streamdet.kfda.model import MAX_LENGTH
from streamdet.sources.blocks import first_channel
from streamdet.sources.files import open_file
from streamdet.stream import Array, Chunk, Gap, InputError
from streamdet.templates.band import selected, step_for, without_impulses
from streamdet.templates.bursts import find_bursts
from streamdet.templates.common import common_start
from streamdet.templates.describe import ON_OFF, describe
from streamdet.templates.needs import carrier_search
from streamdet.units import parse_samples

SEARCHED_SAMPLES = 1 << 23  # for packets
_CHECKED_PACKETS = 20  # for their carriers
_SETTLING = 64  # samples, at the channel's rate, for its filters to fill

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
        self._channel = None  # its centre and width, in cycles per sample
        if offset_hz or bandwidth_hz is not None:
            if (rate_hz := self.info.rate_hz) is None:
                raise InputError("--offset and --bandwidth need the sample rate: give --rate")
            check_bandwidth(bandwidth_hz or rate_hz, rate_hz)
            check_offset(offset_hz, rate_hz)
            self._channel = offset_hz / rate_hz, (bandwidth_hz or rate_hz) / rate_hz
        self._limits_impulses = False

    def cut(self, *, may_drop_phase: bool = True) -> tuple[Array, dict[str, Any]]:
        """The samples, and the detector's options that find them in the other packets.

        The cut runs from the start, or else a packet's; for the duration, or else to the end of the
        file or of what the packets have in common.
        """
        start_text, duration = self._span
        count = None if duration is None else parse_samples(duration, self.info.rate_hz)
        if start_text is None:
            return self._cut_packet(count, may_drop_phase)
        start = parse_samples(start_text, self.info.rate_hz)
        samples = self._checked(start, self.length - start if count is None else count)
        self._report(samples)
        return samples, {}

    def _cut_packet(self, count: int | None, may_drop_phase: bool) -> tuple[Array, dict[str, Any]]:
        searched, step = self._raw(0, min(self.length, SEARCHED_SAMPLES)), 1
        if self._channel:
            searched, step = selected(searched, *self._channel), step_for(self._channel[1])
        bursts = find_bursts(searched)
        if bursts is None:
            raise InputError(
                "no burst stands out of the noise: find one with 'streamdet plot', "
                "then give --start and --duration"
            )
        # A burst that was found by its power is no impulse, so its impulses are noise.
        self._limits_impulses = True
        common = common_start(bursts)
        start = common.start * step
        length = min(common.length * step, self.length - start, MAX_LENGTH)
        where = f"--start {start} --duration {length}"
        if common.others:
            log.info(f"compared {1 + len(common.others)} packets, whose common start is at {where}")
        else:
            advice = "; if it carries a payload, cut only its fixed part" * (count is None)
            log.info(f"the strongest burst is at {where}, and no other is like it{advice}")
        samples = self._checked(start, length if count is None else count) - bursts.steady
        packet = self.read(start, min(common.packet_length * step, MAX_LENGTH)) - bursts.steady
        # On-off transmitters seldom keep their phase from pulse to pulse, or their frequency from
        # day to day. But an envelope cannot be sought at an offset without a band.
        is_on_off = self._report(packet) == ON_OFF
        if is_on_off and may_drop_phase and not (self.offset_hz and self.bandwidth_hz is None):
            return samples, {"envelope": True}
        margin, shared = step * bursts.band.step, min(length, len(samples))
        others = [
            self.read(other * step - margin, shared + 2 * margin) - bursts.steady
            for other in common.others[-_CHECKED_PACKETS:]
        ]
        return samples, carrier_search(samples[:shared], others, self.info.rate_hz)

    def _report(self, packet: Array) -> str | None:
        """Say what an IQ packet is, and return its modulation."""
        if not (seen := describe(packet) if np.iscomplexobj(packet) else None):
            return None
        log.info(seen.text(self.info.rate_hz, self.offset_hz, self.info.frequency_hz))
        return seen.modulation

    def _checked(self, start: int, count: int) -> Array:
        if not start < start + count <= self.length:
            raise InputError(
                f"the capture has {self.length:,} samples: keep --start and --duration within it"
            )
        if count > MAX_LENGTH:
            raise InputError(f"{count:,} samples are too many for a template: shorten --duration")
        if any(isinstance(item, Gap) for item in self.open(start=start, duration=count)):
            raise InputError("samples were lost within the cut: choose another --start")
        samples = self.read(start, count)
        if not samples.any() or not np.isfinite(samples).all():
            raise InputError("the cut is all zero or not finite: choose another --start")
        return samples

    def read(self, start: int, count: int) -> Array:
        """The first antenna at 0 Hz and at the file's rate, with zeros where the file has none."""
        if not self._channel:
            return self._raw(start, count)
        step = step_for(self._channel[1])
        lead = _SETTLING * step
        narrow = selected(self._raw(start - lead, count + 2 * lead), *self._channel)
        # At the file's rate, the template suits formats that cannot state another.
        return resample(narrow, step)[lead : lead + count]

    def _raw(self, start: int, count: int) -> Array:
        samples = np.zeros(count, np.complex64 if self.info.is_complex else np.float32)
        first = max(start, 0)
        with closing(self.open(start=first, duration=start + count - first)) as source:
            for item in source:
                if isinstance(item, Chunk):
                    samples[item.start - start : item.end - start] = first_channel(item.samples)
        return without_impulses(samples) if self._limits_impulses else samples
