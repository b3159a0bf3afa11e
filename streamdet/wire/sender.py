"""The sending end of a link: it waits for a replay's receivers, and never for a live stream's."""

import logging
import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import zmq

from streamdet.wire.endpoint import Outlet, link_name
from streamdet.wire.notes import LastMessage, Note, Readers
from streamdet.wire.sockets import Link

log = logging.getLogger("streamdet")

# A streamdet subscriber takes this topic too, as a promise to hang up once it has read the end.
WILL_HANG_UP = b"\xffstreamdet"
# A live stream needs a long queue, to ride out a pause. A replay is faster with large frames, and
# with a queue short enough to stay in the cache.
LIVE_FRAME_BYTES, REPLAY_FRAME_BYTES = 1 << 18, 1 << 20
REPLAY_QUEUE = 8
POLL_MS = 100
_POLLIN = int(zmq.POLLIN)  # arithmetic on the enum is slow
PARTING_MS = 300  # for a receiver to take the end
LONG_PARTING_MS = 5000  # for one that may be behind, and has not promised to hang up


class _Buffers:
    """Memory that ZeroMQ sends from in place. It is reused: fresh pages cost more than a copy."""

    def __init__(self) -> None:
        self._lent: deque[tuple[bytearray, Any]] = deque()

    def has_room(self, timeout_ms: int) -> bool:
        """Whether fewer than REPLAY_QUEUE frames are unsent, or become so within this time."""
        if len(self._lent) >= REPLAY_QUEUE:
            try:
                self._lent[-REPLAY_QUEUE][1].wait(timeout_ms / 1000)
            except zmq.NotDone:
                return False
        return True

    def frame(self, parts: Sequence[bytes | memoryview]) -> zmq.Frame:
        size = sum(map(len, parts))
        buffer = self._lent.popleft()[0] if self._lent and self._lent[0][1].done else bytearray()
        if len(buffer) < size:
            buffer = bytearray(size)
        view, at = memoryview(buffer), 0
        for part in parts:
            view[at : at + len(part)] = part
            at += len(part)
        frame = zmq.Frame(view[:size], track=True, copy=False)
        self._lent.append((buffer, frame.tracker))
        return frame


class Sender:
    """PUB or PUSH, with a bounded queue."""

    def __init__(self, outlet: Outlet) -> None:
        self._outlet = outlet
        self._link = Link(outlet, zmq.PUSH if outlet.is_pipeline else zmq.XPUB, self._watched)
        self._socket = self._link.socket
        self._key = outlet.key.encode()
        self._receivers = self._promises = 0
        self._lossless = False
        self._has_dropped = False
        self._readers = Note(Readers, link_name(outlet.address))
        self._buffers = _Buffers()
        self.frame_bytes = LIVE_FRAME_BYTES  # the most samples' worth to put in one frame
        self.joined = 0  # receivers so far, whether or not they stayed

    @property
    def _watched(self) -> int:
        peers = zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED
        return peers if self._outlet.is_pipeline else 0

    def begin(self, *, live: bool, replay: bool) -> None:
        """Take up the manner of a stream, and wait for its receivers if it can."""
        outlet = self._outlet
        self._lossless = not live if outlet.lossless is None else outlet.lossless
        wanted = int(replay or self._lossless) if outlet.subscribers is None else outlet.subscribers
        self._lossless &= wanted > 0
        if self._lossless and not live:
            self.frame_bytes = REPLAY_FRAME_BYTES
        if self.joined < wanted:
            self.await_receivers(wanted)

    def await_receivers(self, wanted: int) -> None:
        """Wait until this many are connected, less the blocks of a flowgraph that have finished."""
        self._await(lambda readers: wanted - (readers.finished if readers else 0))

    def _await(self, needed: Callable[[Readers | None], int]) -> None:
        """Wait for so many receivers, and say so if that takes a while."""
        polls = 0
        while self._receivers < (count := needed(self._readers.read())):
            if polls == 1:
                whom = "a receiver" if count == 1 else f"{count} receivers"
                log.info("%s: waiting for %s", self._link.address, whom)
            self.poll(POLL_MS)
            polls += 1

    def send(self, *parts: bytes | memoryview) -> bool:
        """Send these bytes as one message. False if a receiver misses it: its queue is full."""
        is_large = len(parts[-1]) > LIVE_FRAME_BYTES
        # Lowering the socket's own limit would do, but that crashes ZeroMQ if a peer is leaving.
        while is_large and self._lossless and not self._buffers.has_room(POLL_MS):
            self.poll()
        data = self._buffers.frame(parts) if is_large else b"".join(parts)
        if self._lossless:
            # In a flowgraph, that includes a reader that is being restarted.
            self._await(lambda readers: readers.running if readers else 1)
            if self._receivers:
                self._send(data, 0)
            return True
        return self._offer(data)

    def _offer(self, data: Any) -> bool:
        """Send to each receiver that has room, and tell whether all had."""
        try:
            self._send(data, zmq.NOBLOCK)
        except zmq.Again:
            if self._receivers > 1 and not self._outlet.is_pipeline:
                # The others must not go without because one is slow.
                self._socket.setsockopt(zmq.XPUB_NODROP, 0)
                self._send(data, zmq.NOBLOCK)
                self._socket.setsockopt(zmq.XPUB_NODROP, 1)
            self._has_dropped = True
            return False
        return True

    def close(self, last: bytes | None, complete: bool) -> None:
        """Send `last`. After a complete stream, stay until those who need it have read it."""
        linger_ms = 0
        try:
            if last is not None:
                Note(LastMessage, link_name(self._outlet.address)).write(LastMessage(last))
            self._part(last, complete)
            linger_ms = -1 if complete and self._lossless and self._receivers else 0
        finally:
            self._link.close(linger_ms)

    def _part(self, last: bytes | None, complete: bool) -> None:
        pipeline = self._outlet.is_pipeline
        self.poll()
        # PUSH cannot tell who will hang up. Each message goes to one receiver only.
        shared = pipeline and self._receivers > 1
        # Over ipc, a receiver whose queue is full loses what is in transit if we hang up first.
        at_risk = pipeline and (self._has_dropped or self._link.address.startswith("ipc"))
        wait_s = (LONG_PARTING_MS if complete and (shared or at_risk) else PARTING_MS) / 1000
        # Once a subscriber's queue has been full, ZeroMQ passes it over without telling us.
        unsure = shared or (self._has_dropped and not pipeline)
        told = 0  # how many receivers had joined when `last` was queued for all
        began = sent = time.monotonic()
        while self._receivers:
            if last is not None and (unsure or told < self.joined) and self._offer(last):
                sent = time.monotonic() if not told else sent
                told = self.joined
            queued = told or last is None
            awaited = self._promises or (not queued and (self._lossless or pipeline))
            now = time.monotonic()
            if now > sent + wait_s and not (complete and awaited):
                break
            if now > began + LONG_PARTING_MS / 1000:
                log.info("%s: waiting for a receiver to catch up", self._link.address)
                began = math.inf
            self.poll(POLL_MS)

    def poll(self, timeout_ms: int = 0) -> None:
        """Take note of receivers that came or went."""
        if self._outlet.is_pipeline:
            if self._link.monitor.poll(timeout_ms):
                for event in self._link.events():
                    self._count(1 if event == zmq.EVENT_HANDSHAKE_SUCCEEDED else -1)
            return
        if timeout_ms:
            self._socket.poll(timeout_ms)
        while int(self._socket.get(zmq.EVENTS)) & _POLLIN:
            notice = self._socket.recv()
            step = {b"\x01": 1, b"\x00": -1}.get(notice[:1], 0)
            if notice[1:] == WILL_HANG_UP:
                self._promises = max(self._promises + step, 0)
            elif self._key.startswith(notice[1:]):
                self._count(step)

    def _count(self, step: int) -> None:
        self._receivers = max(self._receivers + step, 0)
        self.joined += step > 0

    def _send(self, data: Any, flags: int) -> None:
        if self._key:
            self._socket.send(self._key, flags | zmq.SNDMORE)
        self._socket.send(data, flags)
