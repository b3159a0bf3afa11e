"""Send samples as GNU Radio's UDP Sink does, or each record as one datagram of JSON."""

import logging
import math
import time
from contextlib import suppress
from typing import Annotated, Literal

import msgspec

from streamdet.sinks.base import Feed, Product, Sink
from streamdet.sinks.numbered import numbered_json
from streamdet.sinks.recorders import float_type
from streamdet.sources.formats import encode, parse_datatype
from streamdet.stream import Chunk, Event, Gap, InputError, Retune
from streamdet.wire.address import parse_address, udp_socket
from streamdet.wire.datagrams import BREAK, HEADER_BYTES, NUMBER

_REFUSAL_S = 0.05  # how long we listen for a host to say that its port is closed
_RETRY_S = 1.1  # hosts say so at most once a second
# Nothing holds a sender back, so it keeps to a pace. A replay goes at its rate, with room for a
# radio behind a pipe whose crystal is fast. A live stream only has its bursts spread out.
_REPLAY_SPEED, _LIVE_SPEED = 1.001, 2.0
_RECORDS_PER_S = 5000
_AHEAD_S, _CATCH_UP_S = 0.001, 0.02

log = logging.getLogger("streamdet")


class _SampleOptions(msgspec.Struct):
    header: Literal["none", "sequence"] = "sequence"
    format: str | None = None
    size: Annotated[int, msgspec.Meta(ge=16, le=65_507)] = 1472  # fills an Ethernet frame


class _UdpSink(Sink):
    """The socket, the pace, and the count of what is known not to have arrived."""

    unit: str

    def __init__(self, spec: str, address: tuple[str, int]) -> None:
        self._name = spec.partition("?")[0]
        self._awaits_listener = False
        self._due_s = -math.inf
        self._in_flight = 0  # what the last datagram held
        self._begun = False
        try:
            self._socket, place = udp_socket(*address)
            self._socket.connect(place)
        except OSError as error:
            raise InputError(f"cannot send to {spec} ({error.strerror}): check the host") from None

    def begin(self, feed: Feed) -> None:
        if not self._begun:
            self._awaits_listener = feed.replay
        self._begun = True

    def _send(self, datagram: bytes, count: int, duration_s: float) -> None:
        now_s = time.monotonic()
        if self._due_s > now_s + _AHEAD_S:
            time.sleep(self._due_s - now_s)
        self._due_s = max(self._due_s, now_s - _CATCH_UP_S) + duration_s
        if self._awaits_listener:
            self._send_until_accepted(datagram)
            self._awaits_listener = False
            return
        try:
            self._socket.send(datagram)
            self._in_flight = count
        except OSError as error:
            # A refusal answers the datagram before, and this one has not been sent.
            self._drop(count + self._in_flight * isinstance(error, ConnectionError), error)

    def _send_until_accepted(self, datagram: bytes) -> None:
        """A replay's first datagram is repeated while the host says that nobody listens."""
        waiting = False
        while True:
            try:
                self._socket.send(datagram)
            except OSError as error:
                raise InputError(f"cannot send to {self._name}: {error.strerror}") from None
            if not self._refusal():
                return
            if not waiting:
                log.info("%s: waiting for a program to listen", self._name)
            waiting = True
            time.sleep(_RETRY_S)

    def _refusal(self) -> OSError | None:
        """The host's answer to the last datagram, if it refused it."""
        self._socket.settimeout(_REFUSAL_S)
        try:
            self._socket.recv(1 << 16)
        except TimeoutError:
            return None
        except OSError as error:
            return error
        finally:
            self._socket.settimeout(None)
        return None

    def _check_last(self) -> None:
        if self._in_flight and (error := self._refusal()):
            self._drop(self._in_flight, error)
        self._in_flight = 0

    def _drop(self, count: int, error: OSError) -> None:
        if not self.dropped:
            log.warning("%s: %s; dropping %s", self._name, error.strerror, self.unit)
        self.dropped += count
        self._in_flight = 0

    def close(self, complete: bool = True) -> None:
        with self._socket:
            self._check_last()
        if self.dropped:
            log.warning("%s: %s dropped: %d", self._name, self.unit, self.dropped)


class RecordDatagrams(_UdpSink):
    unit = "records"
    _sequence = 0

    def begin(self, feed: Feed) -> None:
        super().begin(feed)
        self._interval_s = 0 if feed.live else 1 / _RECORDS_PER_S

    def write_event(self, event: Event) -> None:
        self._send(numbered_json(event, self._sequence) + b"\n", 1, self._interval_s)
        self._sequence += 1


class SampleDatagrams(_UdpSink):
    """Every datagram but the last is full, as GNU Radio's UDP Source requires.

    A datagram's number follows from the index of its samples, so a receiver counts upstream losses
    too. Samples beside a gap that do not fill their datagram are dropped, and counted at both ends.
    """

    wants = "samples"
    unit = "samples"
    takes_many = False

    def __init__(self, spec: str, address: tuple[str, int], options: _SampleOptions) -> None:
        self._options = options
        self._format = parse_datatype(options.format) if options.format else None
        super().__init__(spec, address)
        self._held = b""  # the samples of a datagram that is not yet full
        self._number = 1  # of that datagram
        self._first: int | None = None  # the index of its first sample
        self._clipped = 0
        self._warned = False

    def begin(self, feed: Feed) -> None:
        info, options = feed.info, self._options
        self._datatype = datatype = self._format or float_type(info)
        if info.is_complex and not datatype.is_complex:
            raise InputError(f"{datatype.name} is for real samples, but these are IQ: use cf32_le")
        if not (info.rate_hz or feed.live):
            raise InputError(f"{self._name} is sent samples at their rate: give --rate")
        self._sample_bytes = datatype.sample_bytes * info.channels
        header_bytes = HEADER_BYTES[options.header]
        self._length = (options.size - header_bytes) // self._sample_bytes
        if not self._length:
            raise InputError(f"{self._name}: one sample is more than size={options.size}: raise it")
        self._speed = _LIVE_SPEED if feed.live else _REPLAY_SPEED
        self._rate_hz = info.rate_hz or math.inf
        super().begin(feed)
        log.info(
            "%s: sending %s (GNU Radio: UDP Source, Header: %s, UDP Packet Data Size: %d)",
            self._name,
            datatype.name,
            "64-bit Sequence Number" if header_bytes else "None",
            header_bytes + self._length * self._sample_bytes,
        )

    def write_event(self, event: Event) -> None:
        if isinstance(event, Retune):
            log.warning(f"{self._name} does not mark the retune at {event.sample:,}, but as a gap")
            self._rate_hz = event.rate_hz or self._rate_hz
        elif self._options.header == "none" and not self._warned:
            self._warned = True
            log.warning("%s: with no header, the receiver cannot see gaps", self._name)
        if self._options.header == "none":
            return
        if isinstance(event, Gap) and event.lost is not None:
            self._first = event.sample if self._first is None else self._first
        elif self._first is not None:
            self._drop_held()
            self._number, self._first = self._number + BREAK, None

    def write_samples(self, chunk: Chunk) -> None:
        samples = chunk.samples
        if self._options.header != "none":
            samples = samples[self._align(chunk) :]
        data, clipped = encode(samples, self._datatype)
        self._clipped += clipped
        waiting, size = self._held + data, self._length * self._sample_bytes
        whole = len(waiting) - len(waiting) % size
        self._held = waiting[whole:]
        for at in range(0, whole, size):
            self._send_samples(waiting[at : at + size])

    def _align(self, chunk: Chunk) -> int:
        """Move on to the first datagram that this chunk can fill. Returns the samples before it."""
        first = chunk.start if self._first is None else self._first
        if chunk.start > first + len(self._held) // self._sample_bytes:
            self._drop_held()
            missed = -((first - chunk.start) // self._length)
            self._number, first = self._number + missed, first + missed * self._length
        self._first = first
        before = min(max(first - chunk.start, 0), len(chunk.samples))
        self.dropped += before
        return before

    def _drop_held(self) -> None:
        self.dropped += len(self._held) // self._sample_bytes
        self._held = b""

    def _send_samples(self, data: bytes) -> None:
        header = NUMBER.pack(self._number) if self._options.header != "none" else b""
        count = len(data) // self._sample_bytes
        self._send(header + data, count, count / self._rate_hz / self._speed)
        self._number += 1
        if self._first is not None:
            self._first += count

    def close(self, complete: bool = True) -> None:
        try:
            if self._held and complete:
                self._send_samples(self._held)
            self._check_last()
            # Three times, as GNU Radio does, since a receiver that misses the end waits for ever.
            for _ in range(3 if complete and self._begun else 0):
                with suppress(OSError):
                    self._socket.send(b"")
        finally:
            super().close(complete)
        if self._clipped:
            log.warning(f"{self._name}: {self._clipped:,} values beyond ±1 were clipped")


def open_udp_sink(spec: str, product: Product) -> Sink:
    """Records from a command that makes events, and otherwise samples."""
    if product == "events":
        if "?" in spec:
            raise InputError(f"{spec}: records are sent as JSON, with no options; leave them out")
        return RecordDatagrams(spec, parse_address(spec, msgspec.Struct)[0])
    return SampleDatagrams(spec, *parse_address(spec, _SampleOptions))
