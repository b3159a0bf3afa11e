"""Publish samples as gr-zeromq frames, or records as PMT messages."""

import logging
import secrets
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from streamdet.sinks.base import Feed, Product, Sink
from streamdet.sinks.corr_tags import corr_tags
from streamdet.stream import (
    Array,
    Burst,
    Chunk,
    Detection,
    Event,
    Gap,
    InputError,
    Retune,
    StreamInfo,
    Tag,
)
from streamdet.wire import clock
from streamdet.wire.description import KEY, Description, described_header
from streamdet.wire.endpoint import Outlet, parse_endpoint
from streamdet.wire.messages import Message, encode_message, reach_of
from streamdet.wire.notes import own_note, standing
from streamdet.wire.pmt import UInt64
from streamdet.wire.sender import Sender

log = logging.getLogger("streamdet")


class _Numbering(msgspec.Struct, frozen=True):
    """What a restarted block takes over, so that its receivers see one stream."""

    origin: int
    first: int = 0  # of samples: the stream's first index. Of records: the next one's number
    breaks: int = 0
    reach: int = 0


class _Publisher(Sink):
    """What both kinds share: the socket, the description, and the count of what is dropped."""

    unit: str

    def __init__(self, outlet: Outlet) -> None:
        self._outlet = outlet
        self._sender = Sender(outlet)
        self._description = Description(info=StreamInfo())
        self._begun = False
        self._note = own_note(_Numbering, outlet.address)

    def await_receivers(self) -> None:
        self._sender.await_receivers(self._outlet.subscribers or 0)

    def _start(self, feed: Feed, block: str, **described: Any) -> None:
        self._description = Description(
            info=feed.info, live=feed.live, replay=feed.replay, **described
        )
        if not self._begun:
            pattern = "PULL" if self._outlet.is_pipeline else "SUB"
            binding = "" if self._outlet.bind else ", Bind: Yes"
            key = f", Filter Key: {self._outlet.key}" if self._outlet.key else ""
            settings = f"ZMQ {pattern} {block}{key}{binding}"
            log.info("%s: sending %s (GNU Radio: %s)", self._outlet.address, self.unit, settings)
        self._begun = True
        self._sender.begin(live=feed.live, replay=feed.replay)

    def _send(self, count: int, *parts: bytes | memoryview) -> bool:
        if self._sender.send(*parts):
            return True
        if not self.dropped:
            log.warning("%s: a receiver is behind; dropping %s", self._outlet.address, self.unit)
        self.dropped += count
        return False

    def _last_message(self) -> bytes | None:
        raise NotImplementedError

    def close(self, complete: bool = True) -> None:
        if self.dropped:
            log.warning("%s: %s dropped: %d", self._outlet.address, self.unit, self.dropped)
        self._description = replace(self._description, end="complete" if complete else "failed")
        # Receivers are left to wait if we have told them nothing, or will be restarted.
        ends = self._begun and (complete or not standing().returns)
        self._sender.close(self._last_message() if ends else None, complete)


class SamplePublisher(_Publisher):
    """Samples with their tags, and each detection as the tags of ``corr_est_cc``."""

    wants = "samples"
    unit = "samples"

    def begin(self, feed: Feed) -> None:
        if self._begun:
            raise InputError(f"{self._outlet.address} can carry the samples of only one file")
        info = feed.info
        self._next = 0
        self._marks: list[Tag] = []  # of detections whose samples are yet to come
        self._clock = clock.Clock(info.rate_hz)
        self._announced_to: int | None = None  # how many receivers had joined at the time
        tags = "Yes" if self._outlet.tags else "No (loss and the end cannot be seen)"
        kind = "complex" if info.is_complex else "float"
        settings = f"Source, IO Type: {kind}, Vector Length: {info.channels}, Pass Tags: {tags}"
        self._start(feed, settings, origin=feed.origin)
        if (before := self._note.read()) and before.origin == feed.origin:
            self._description = replace(self._description, start=before.first, breaks=before.breaks)

    def _describe(self, index: int, breaks: int = 0) -> None:
        """Take note of the stream's first index, and of more gaps of unknown length."""
        told = self._description
        if told.start is None or breaks:
            start = index if told.start is None else told.start
            self._description = replace(told, start=start, breaks=told.breaks + breaks)
            self._note.write(_Numbering(told.origin, start, self._description.breaks))

    def write_event(self, event: Event) -> None:
        if isinstance(event, Detection):
            rate_hz = self._description.info.rate_hz
            self._marks += corr_tags(event, mark_delay=self._outlet.mark_delay, rate_hz=rate_hz)
            return
        self._announced_to = None
        self._describe(event.sample, breaks=isinstance(event, Gap) and event.lost is None)
        self._next = reach_of(event)
        description = self._description
        if isinstance(event, Retune):
            info = replace(description.info, rate_hz=event.rate_hz, frequency_hz=event.frequency_hz)
            self._description = replace(description, info=info)
            self._clock.change_rate(event.sample, event.rate_hz)
        elif event.lost is None:
            self._clock.forget()

    def write_samples(self, chunk: Chunk) -> None:
        self._describe(chunk.start)
        self._clock.observe(chunk.tags)
        step = self._sender.frame_bytes // chunk.samples[:1].nbytes
        for at in range(0, len(chunk.samples), step):
            samples = np.ascontiguousarray(chunk.samples[at : at + step])
            start = chunk.start + at
            self._next = start + len(samples)
            self._sender.poll()
            tags = self._tags(chunk, start)
            header = described_header(start, tags, self._description) if self._outlet.tags else b""
            if not self._send(len(samples), header, samples.reshape(-1).view(np.uint8).data):
                self._announced_to = None
        self._clock.forget_before(self._next)

    def _tags(self, chunk: Chunk, start: int) -> list[Tag]:
        tags = [tag for tag in chunk.tags if start <= tag.sample < self._next]
        if self._marks:
            # A mark may fall just before the first sample after a gap.
            due = (mark for mark in self._marks if mark.sample < self._next)
            tags += (replace(mark, sample=max(mark.sample, start)) for mark in due)
            self._marks = [mark for mark in self._marks if mark.sample >= self._next]
        if self._announced_to != self._sender.joined:
            self._announced_to = self._sender.joined
            tags = self._announcement(start, tags) + tags
        return sorted(map(_with_wire_types, tags), key=lambda tag: tag.sample)

    def _announcement(self, start: int, tags: list[Tag]) -> list[Tag]:
        """What UHD sends at the start and after a loss; we also send it when a receiver joins."""
        info = self._description.info
        rate_hz, frequency_hz = info.rate_hz, info.frequency_hz
        values = {
            clock.KEY: self._clock.at(start),
            "rx_rate": None if rate_hz is None else float(rate_hz),
            "rx_freq": None if frequency_hz is None else float(frequency_hz),
        }
        if any(tag.sample == start and clock.tells_time(tag) for tag in tags):
            del values[clock.KEY]
        return [Tag(start, key, value, KEY) for key, value in values.items() if value is not None]

    def _last_message(self) -> bytes | None:
        # GNU Radio ignores a header without items, but only where it expects headers.
        return described_header(self._next, [], self._description) if self._outlet.tags else None


def _with_wire_types(tag: Tag) -> Tag:
    if clock.tells_time(tag):
        return replace(tag, value=(UInt64(tag.value[0]), tag.value[1]))
    return tag


class RecordPublisher(_Publisher):
    """Each record as a dict; or as a PDU, which for a detection holds the burst."""

    unit = "records"

    def __init__(self, outlet: Outlet) -> None:
        super().__init__(outlet)
        before = self._note.read() or _Numbering(secrets.randbits(31))
        self._origin, self._sequence, self._reach = before.origin, before.first, before.reach
        self._keeps_note = standing().returns
        self._no_samples = None
        if outlet.send == "bursts":
            self.wants, self._no_samples = "bursts", np.empty(0, np.complex64)

    def begin(self, feed: Feed) -> None:
        self._start(feed, "Message Source", origin=self._origin, stream=feed.origin)

    def write_event(self, event: Event) -> None:
        if self.wants == "events" or not isinstance(event, Detection):
            self._publish(event, self._no_samples, start=event.sample)

    def write_burst(self, burst: Burst) -> None:
        self._publish(burst.detection, burst.samples, **burst.fields())

    def _publish(self, event: Event, samples: Array | None, **about: Any) -> None:
        data = self._encode(event, samples, **about)
        self._sequence, self._reach = self._sequence + 1, reach_of(event)
        if self._keeps_note:
            self._note.write(_Numbering(self._origin, self._sequence, reach=self._reach))
        self._sender.poll()
        self._send(1, data)

    def _encode(self, event: Event | None, samples: Array | None, **about: Any) -> bytes:
        message = Message(event, self._sequence, self._description, self._reach)
        return encode_message(message, samples, **about)

    def _last_message(self) -> bytes:
        return self._encode(None, self._no_samples)


def open_zeromq_sink(spec: str, product: Product) -> Sink:
    """A command that makes events sends records, unless the endpoint says otherwise."""
    outlet = parse_endpoint(spec, Outlet)
    if product == "samples" and outlet.send not in (None, "samples"):
        raise InputError(f"{spec}: only `detect` has {outlet.send} to send; leave out send=")
    if product == "samples" or outlet.send == "samples":
        return SamplePublisher(outlet)
    if outlet.key:
        raise InputError(f"{spec}: GNU Radio's message blocks have no key; leave out key=")
    return RecordPublisher(outlet)
