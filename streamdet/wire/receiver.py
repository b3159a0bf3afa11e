"""The receiving end of a link: it skips what is malformed, and tells an end from a death."""

import logging
import math
import time
from collections.abc import Iterator

import zmq

from streamdet.stream import InputError
from streamdet.wire.description import Description
from streamdet.wire.endpoint import Inlet, link_name
from streamdet.wire.notes import LastMessage, Note, Readers
from streamdet.wire.sender import POLL_MS, REPLAY_FRAME_BYTES, REPLAY_QUEUE, WILL_HANG_UP
from streamdet.wire.sockets import MAX_MESSAGE_BYTES, Link

log = logging.getLogger("streamdet")

FIRST_POLL_MS = 2  # a pause this short already lets the reader finish what it holds
REPLAY_TIMEOUT_S = 10.0  # for a replay's sender to return; a live stream's may take any time
PATIENCE_S = 2.0  # before saying that nothing has come
RETRY_S = 0.5  # ZeroMQ tries to reconnect well within this, if it is going to
_NOBLOCK = int(zmq.NOBLOCK)
_WATCHED = zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED | zmq.EVENT_CONNECT_RETRIED


class Receiver:
    """SUB or PULL, with a bounded queue."""

    def __init__(self, inlet: Inlet) -> None:
        self._inlet = inlet
        self.address = inlet.address
        kind = zmq.PULL if inlet.is_pipeline else zmq.SUB
        self._link = Link(inlet, kind, _WATCHED)
        self._key = inlet.key.encode() or None
        if not inlet.is_pipeline:
            self._link.socket.subscribe(inlet.key)
            self._link.socket.subscribe(WILL_HANG_UP)
        self.expects_end = False  # the sender is a replay, which says when it is over
        self.poll_ms = POLL_MS  # how long a pause may keep the reader waiting
        self.hangups = self.skipped = 0
        self._senders, self._received, self._queue = 0, 0, inlet.queue
        self._alone_since: float | None = None
        self._retrying = True  # ZeroMQ will find a sender that returns
        self._last_message = Note(LastMessage, link_name(inlet.address))
        # Then `run` restarts a sender that dies, or stops the chain.
        self.supervised = Note(Readers, link_name(inlet.address)).read() is not None
        self._opened = time.monotonic()
        self._said: set[str] = set()
        # glibc keeps freed memory up to twice the largest block that it has freed. Without this it
        # hands each frame's pages back to the system, and faults them in again for the next.
        bytes(REPLAY_QUEUE * REPLAY_FRAME_BYTES)

    def __iter__(self) -> Iterator[memoryview | None]:
        """Each message without its key, and None whenever there is a pause."""
        socket = self._link.socket
        timeout_ms = FIRST_POLL_MS
        missed_end = None
        while True:
            try:
                frame = socket.recv(_NOBLOCK, copy=False)
            except zmq.Again:
                if not socket.poll(timeout_ms):
                    timeout_ms = self.poll_ms
                    if missed_end:  # and the queue has stayed empty since the sender went
                        yield missed_end
                    self._check_senders()
                    missed_end = None if self._senders or missed_end else self.last_message()
                    yield None
                continue
            timeout_ms, self._opened, missed_end = FIRST_POLL_MS, math.inf, None
            parts = [frame, *socket.recv_multipart(copy=False)] if frame.more else [frame]
            self._received += 1
            if self._received < REPLAY_QUEUE and len(parts[-1]) > REPLAY_FRAME_BYTES // 2:
                self._shorten_queue()
            if len(parts) > 2:
                self.skip("it has more parts than a key and a frame")
            elif len(parts) == 1 or self._is_our_key(parts[0].bytes):
                yield parts[-1].buffer

    def _shorten_queue(self) -> None:
        """Hold fewer frames if they are large, since ZeroMQ counts messages and not bytes.

        This is safe only among the first few. ZeroMQ takes those that were read under the old
        limit to be still in the queue, and delivers no more if they fill the new one.
        """
        # It crashes on this if another peer is leaving.
        if self._queue > REPLAY_QUEUE and not (self._inlet.bind and self.has_changed_sender()):
            self._link.socket.rcvhwm = self._queue = REPLAY_QUEUE

    def last_message(self) -> memoryview | None:
        """In a flowgraph, the end of the stream if it has been sent, whether or not it came."""
        note = self._last_message.read()
        return memoryview(note.data) if note else None

    def is_deserted(self) -> bool:
        """Whether there has been a sender, and none is left."""
        self._count_senders()
        return self._alone_since is not None

    def has_changed_sender(self) -> bool:
        """Whether more than one has connected, at once or in turn."""
        self._count_senders()
        return self._senders + self.hangups > 1

    def skip(self, cause: object) -> None:
        """Count a malformed message. Only the first is explained."""
        self.skipped += 1
        self.say_once("skip", f"skipped a message because {cause}; more like it are only counted")

    def say_once(self, topic: str, text: str) -> None:
        if topic not in self._said:
            self._said.add(topic)
            log.warning("%s: %s", self.address, text)

    def is_last(self, description: Description) -> bool:
        """Whether a message ends the stream. Raises if it says that a replay was cut short."""
        self.expects_end = not description.live
        if description.end == "failed":
            if self.expects_end:
                raise InputError(f"{self.address}: the sender stopped before the stream's end")
            self.say_once("failed", "the sender failed")
        return description.end == "complete"

    def close(self) -> None:
        if self.skipped:
            log.warning("%s: malformed messages skipped: %d", self.address, self.skipped)
        self._link.close()

    def _is_our_key(self, key: bytes) -> bool:
        """ZeroMQ matches by prefix, and two streams must not be mixed."""
        if self._key is None:
            self._key = key
        if key != self._key and not self._inlet.key:
            self.say_once("key", f"reading key {self._key!r}, not {key!r}; choose with ?key=")
        return key == self._key

    def _count_senders(self) -> None:
        for event in self._link.events():
            if event == zmq.EVENT_CONNECT_RETRIED:
                self._retrying = True
            elif event == zmq.EVENT_HANDSHAKE_SUCCEEDED:
                self._senders, self._alone_since = self._senders + 1, None
            elif self._senders:
                self._senders -= 1
                self.hangups += 1
                self._alone_since = None if self._senders else time.monotonic()
                self._retrying = self._inlet.bind
            else:
                self.say_once("refused", "no handshake; check that pattern= and curve= match")

    def _check_senders(self) -> None:
        now, hangups = time.monotonic(), self.hangups
        self._count_senders()
        if self.hangups > hangups and not self.last_message():
            log.warning("%s: the sender is gone; waiting for it to return", self.address)
        if now - self._opened > PATIENCE_S and not self._senders:
            self.say_once("waiting", "waiting for a sender")
        if self._alone_since is None:
            return
        if not self._retrying and now - self._alone_since > RETRY_S:
            self.skip(f"it is larger than {MAX_MESSAGE_BYTES >> 20} MiB, or breaks ZeroMQ's rules")
            self._link.reconnect()
            self._retrying = True
        limit_s = self._inlet.timeout
        if limit_s is None:
            limit_s = REPLAY_TIMEOUT_S if self.expects_end and not self.supervised else math.inf
        if now - self._alone_since >= limit_s and not self.last_message():
            raise InputError(f"{self.address}: the sender died before the stream's end")
