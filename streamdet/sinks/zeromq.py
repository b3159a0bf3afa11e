"""Publish samples as gr-zeromq frames, or records as PMT messages."""

import logging
import secrets

import numpy as np
from msgspec.structs import replace

from streamdet.sinks.base import Feed, Product, Sink
from streamdet.sinks.corr_tags import corr_tags
from streamdet.stream import Array, Chunk, Detection, Event, InputError, Retune, StreamInfo, Tag
from streamdet.wire import clock
from streamdet.wire.description import KEY, Description, described_header
from streamdet.wire.endpoint import Outlet, parse_endpoint
from streamdet.wire.messages import Message, encode_message
from streamdet.wire.pmt import UInt64
from streamdet.wire.sender import Sender

log = logging.getLogger("streamdet")


class _Publisher(Sink):
    """What both kinds share: the socket, the description, and the count of what is dropped."""

    unit: str

    def __init__(self, outlet: Outlet) -> None:
        self._outlet = outlet
        self._sender = Sender(outlet)
        self._description = Description(info=StreamInfo())
        self._begun = False

    def await_receivers(self) -> None:
        self._sender.await_receivers(self._outlet.subscribers or 0)

    def _start(self, feed: Feed, origin: int, block: str) -> None:
        self._description = Description(
            info=feed.info, live=feed.live, replay=feed.replay, origin=origin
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
        # Receivers that we have told nothing are left to wait for a sender that works.
        self._sender.close(self._last_message() if self._begun else None, complete)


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
        self._start(feed, feed.origin, settings)

    def write_event(self, event: Event) -> None:
        if isinstance(event, Detection):
            rate_hz = self._description.info.rate_hz
            self._marks += corr_tags(event, mark_delay=self._outlet.mark_delay, rate_hz=rate_hz)
            return
        self._announced_to = None
        description = self._description
        if isinstance(event, Retune):
            info = replace(description.info, rate_hz=event.rate_hz, frequency_hz=event.frequency_hz)
            self._description = replace(description, info=info)
            self._clock.change_rate(event.sample, event.rate_hz)
        elif event.lost is None:
            self._description = replace(description, breaks=description.breaks + 1)
            self._clock.forget()
        else:
            self._next = event.sample + event.lost

    def write_samples(self, chunk: Chunk) -> None:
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
        self._origin = secrets.randbits(31)
        self._sequence = 0
        self._no_samples = None
        if outlet.send == "bursts":
            self.wants, self._no_samples = "bursts", np.empty(0, np.complex64)

    def begin(self, feed: Feed) -> None:
        self._start(feed, self._origin, "Message Source")

    def write_event(self, event: Event) -> None:
        if self.wants == "events" or not isinstance(event, Detection):
            self._publish(self._encode(event, self._no_samples, event.sample))

    def write_burst(self, detection: Detection, chunk: Chunk) -> None:
        self._publish(self._encode(detection, chunk.samples, chunk.start))

    def _publish(self, data: bytes) -> None:
        self._sender.poll()
        self._send(1, data)
        self._sequence += 1

    def _encode(self, event: Event | None, samples: Array | None, start: int) -> bytes:
        return encode_message(Message(event, self._sequence, self._description), samples, start)

    def _last_message(self) -> bytes:
        return self._encode(None, self._no_samples, 0)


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
