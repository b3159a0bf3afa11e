"""Samples from gr-zeromq's stream sinks, or from another streamdet block."""

import itertools
import logging
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from msgspec.structs import replace

from streamdet.sources.layout import describe
from streamdet.sources.zeromq_frames import Piece, Unpacker, decoder_for
from streamdet.stream import Array, Chunk, Gap, InputError, Item, Retune, Source, StreamInfo, Tag
from streamdet.wire.clock import tells_time
from streamdet.wire.endpoint import Inlet, parse_endpoint
from streamdet.wire.messages import is_message
from streamdet.wire.notes import standing
from streamdet.wire.overflow import Overflows, TaggedRate
from streamdet.wire.pmt import Malformed
from streamdet.wire.receiver import Receiver

log = logging.getLogger("streamdet")

_TUNING = {"rx_rate": "rate_hz", "rx_freq": "frequency_hz"}  # tag key: StreamInfo field
_BARE = "the frames are bare, so loss cannot be seen; turn on Pass Tags in the sender"


class ZeromqSource(Source):
    """Indices are the sender's, shifted at an overflow and where a restart would take them back."""

    def __init__(self, inlet: Inlet, format: str | None, channels: int | None, flags: Any) -> None:
        """Waits for the first frame, which tells what the stream is."""
        self._unpacker = Unpacker(format, channels)
        self._receiver = Receiver(inlet)
        self._pieces = self._unpacked()
        try:
            self._first = first = next(filter(None, self._pieces))
        except BaseException:
            self.close()
            raise
        told = self._told = first.description
        self.live = told.live if told else not inlet.is_pipeline
        self.replay = told.replay if told else not self.live
        self.origin = told.origin if told else None
        datatype = (decoder_for(told) if told else self._unpacker.decoder).datatype
        info = told.info if told else datatype.info(channels or 1)
        self._announced = _tuning(first, first.offset or 0)
        self.info = replace(info, **dict.fromkeys(_TUNING.values()) | self._announced | flags)
        self._rate = TaggedRate(flags.get("rate_hz"))
        if "rate_hz" in self._announced:
            self._rate.after(self._announced["rate_hz"])
        container = "bare frames" if first.offset is None else "tagged frames"
        self.description = describe(inlet.address, container, datatype, self.info)
        if not (told or format):
            self.description += "; the type is assumed (--format)"
        self._next = first.offset or 0  # the index after the last sample
        if told and told.start is not None and (self.replay or standing().restarted):
            # A radio may be joined anywhere, but this stream was wanted from its start.
            self._next = min(self._next, told.start)
        self._unbroken_from = self._next  # where reading began, so nothing read precedes a stamp
        self._overflows = Overflows(joined_late=self._next > 0)
        self._shift = 0  # our index less the sender's
        self._last_offset = -1
        self._troubles = self._count_troubles()

    def __iter__(self) -> Iterator[Item]:
        for piece in itertools.chain([self._first], self._pieces):
            if piece is None:
                yield Chunk(self._next, np.empty(0, np.float32))
                continue
            self._check_layout(piece)
            if gap := self._gap_before(piece):
                yield gap
            yield from self._cut(piece)
            if piece.description and self._receiver.is_last(piece.description):
                return

    def unread(self) -> Gap | None:
        """What a sender that has gone is known, or feared, to have sent beyond this point."""
        if (self._told and self._told.end) or standing().returns:
            return None  # nothing follows, or the block's next process will report it
        if (last := self._receiver.last_message()) and self._told:
            return self._gap_before(self._unpacker.unpack(last))
        return Gap(sample=self._next, lost=None) if self._receiver.is_deserted() else None

    def close(self) -> None:
        self._receiver.close()

    def _unpacked(self) -> Iterator[Piece | None]:
        hangups = 0
        for data in self._receiver:
            if hangups != self._receiver.hangups:
                # The sender may return with other settings.
                hangups, self._unpacker.tagged = self._receiver.hangups, None
            if data and self._unpacker.tagged is None and is_message(data):
                raise InputError(f"{self._receiver.address} carries records: read it with `sink`")
            try:
                piece = self._unpacker.unpack(data) if data else None
            except Malformed as error:
                self._receiver.skip(error)
                piece = None
            if piece and piece.offset is None:
                self._receiver.say_once("bare", _BARE)
            yield piece

    def _check_layout(self, piece: Piece) -> None:
        channels = piece.samples.shape[1] if piece.samples.ndim > 1 else 1
        if (np.iscomplexobj(piece.samples), channels) != (self.info.is_complex, self.info.channels):
            raise InputError(
                f"{self._receiver.address}: the sender changed its sample type or channel count; "
                "start this block again"
            )

    def _count_troubles(self) -> int:
        return self._receiver.skipped + self._receiver.hangups

    def _gap_before(self, piece: Piece) -> Gap | None:
        """Find the frame's place in the stream, and what is missing before it."""
        expected = self._next
        if piece.offset is None:
            troubles, self._troubles = self._troubles, self._count_troubles()
            return Gap(sample=expected, lost=None) if troubles != self._troubles else None
        before, self._told = self._told, piece.description
        jump = piece.offset + self._shift - expected
        if jump < 0:
            self._check_item_size(piece.offset, expected - self._shift)
        self._last_offset = piece.offset
        restarted = jump < 0 or (before and before.origin) != (self._told and self._told.origin)
        if restarted:
            log.warning("%s: the sender has restarted", self._receiver.address)
            self._shift = max(expected - piece.offset, 0)
            self._overflows = Overflows(joined_late=piece.offset > 0)
            self._unbroken_from = piece.offset + self._shift
        self._next = piece.offset + self._shift
        if restarted or (before and before.breaks) != (self._told and self._told.breaks):
            return Gap(sample=expected, lost=None)
        return Gap(sample=expected, lost=jump) if jump else None

    def _check_item_size(self, offset: int, expected: int) -> None:
        """An index that advances by a whole fraction of what we read is no restart."""
        sent, read = offset - self._last_offset, expected - self._last_offset
        if self._told is None and self._last_offset >= 0 and sent > 0 and read % sent == 0:
            raise InputError(
                f"{self._receiver.address}: the sender's items are {read // sent} times the size "
                "assumed; give its vector length as --channels, and its type as --format"
            )

    def _cut(self, piece: Piece) -> Iterator[Item]:
        """The frame's samples, cut wherever the tuning changes or the time jumps."""
        offset, at = piece.offset or 0, 0
        others = [tag for tag in piece.tags if not _tuning_field(tag)]
        # A streamdet sender has made gaps of the jumps already.
        stamps = {} if piece.description else {t.sample: t for t in others if tells_time(t)}
        tunings = (tag.sample for tag in piece.tags if _tuning_field(tag))
        for sample in sorted({offset, *stamps, *tunings}):
            gap = None
            if stamp := stamps.get(sample):
                if self._overflows.is_stale(stamp.value):
                    others = [tag for tag in others if tag is not stamp]
                else:
                    gap = self._overflows.gap_at(
                        sample, stamp.value, self.info.rate_hz, stamp.source
                    )
            info = self._tuned(piece, sample)
            if gap or info != self.info:
                yield from self._chunk(piece.samples[at : sample - offset], offset + at, others)
                at = sample - offset
            if gap and self._next != self._unbroken_from:
                yield self._pass_over(gap.lost)
            if info != self.info:
                self._overflows.leave_rate(sample, self.info.rate_hz)
                self.info = info
                yield Retune(
                    sample=self._next, rate_hz=info.rate_hz, frequency_hz=info.frequency_hz
                )
        yield from self._chunk(piece.samples[at:], offset + at, others)

    def _pass_over(self, lost: int | None) -> Gap:
        """Number the samples that the sender did not."""
        gap = Gap(sample=self._next, lost=lost)
        self._next += lost or 0
        self._shift += lost or 0
        return gap

    def _tuned(self, piece: Piece, sample: int) -> StreamInfo:
        news = dict(_tuning(piece, sample).items() - self._announced.items())
        self._announced |= news
        if "rate_hz" in news:
            news["rate_hz"] = self._rate.after(news["rate_hz"])
        return replace(self.info, **news) if news else self.info

    def _chunk(self, samples: Array, offset: int, tags: list[Tag]) -> Iterator[Chunk]:
        """`offset` is the sender's index of the first sample, as in the tags."""
        start, self._next = self._next, self._next + len(samples)
        if len(samples):
            inside = (tag for tag in tags if 0 <= tag.sample - offset < len(samples))
            moved = [replace(tag, sample=tag.sample - offset + start) for tag in inside]
            yield Chunk(start, samples, moved)


def _tuning_field(tag: Tag) -> str | None:
    return _TUNING.get(tag.key) if isinstance(tag.key, str) else None


def _tuning(piece: Piece, sample: int) -> dict[str, float]:
    """The usable rate and frequency that a frame states for one of its indices."""
    stated: dict[Any, Any] = {_tuning_field(t): t.value for t in piece.tags if t.sample == sample}
    if piece.description:
        stated = {field: getattr(piece.description.info, field) for field in _TUNING.values()}
    return {
        field: float(value)
        for field, value in stated.items()
        if field and isinstance(value, int | float) and math.isfinite(value)
        if value > 0 or field != "rate_hz"
    }


def open_zeromq(
    spec: str,
    *,
    format: str | None = None,
    rate_hz: float | None = None,
    channels: int | None = None,
    frequency_hz: float | None = None,
) -> ZeromqSource:
    """A rate given here scales those that the stream announces; a frequency holds until one is."""
    given = {"rate_hz": rate_hz, "frequency_hz": frequency_hz}
    flags = {field: value for field, value in given.items() if value is not None}
    return ZeromqSource(parse_endpoint(spec, Inlet), format, channels, flags)
