"""The sending end of a link: it waits for a replay's receivers, and never for a live stream's."""

import logging
import time
from collections import deque
from collections.abc import Sequence
from typing import Any

import zmq

from streamdet.wire.endpoint import Outlet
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
LONG_PARTING_MS = 5000  # for one that is expected to hang up


class _Buffers:
    """Memory that ZeroMQ sends from in place. It is reused: fresh pages cost more than a copy."""

    def __init__(self) -> None:
        self._lent: deque[tuple[bytearray, Any]] = deque()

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
        self._buffers = _Buffers()
        self._queue = outlet.queue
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
            self.frame_bytes, self._queue = REPLAY_FRAME_BYTES, min(outlet.queue, REPLAY_QUEUE)
            self._socket.sndhwm = self._queue
        if self.joined < wanted:
            self.await_receivers(wanted)

    def await_receivers(self, wanted: int) -> None:
        """Wait until this many are connected, and say so if that takes a while."""
        if self._receivers < wanted:
            self.poll(POLL_MS)
        if self._receivers < wanted:
            whom = "a receiver" if wanted == 1 else f"{wanted} receivers"
            log.info("%s: waiting for %s", self._link.address, whom)
        while self._receivers < wanted:
            self.poll(POLL_MS)

    def send(self, *parts: bytes | memoryview) -> bool:
        """Send these bytes as one message. False if a receiver misses it: its queue is full."""
        is_large = len(parts[-1]) > LIVE_FRAME_BYTES
        data = self._buffers.frame(parts) if is_large else b"".join(parts)
        if self._lossless:
            self.await_receivers(1)
            self._send(data, 0)
            return True
        try:
            self._send(data, zmq.NOBLOCK)
        except zmq.Again:
            if self._receivers > 1 and not self._outlet.is_pipeline:
                # The others must not go without because one is slow.
                self._socket.setsockopt(zmq.XPUB_NODROP, 0)
                self._send(data, zmq.NOBLOCK)
                self._socket.setsockopt(zmq.XPUB_NODROP, 1)
            return False
        return True

    def close(self, last: bytes | None, complete: bool) -> None:
        """Send `last`, and see it delivered: however long that takes, if nothing may be lost."""
        patient = complete and self._lossless
        linger_ms = 0
        try:
            self.poll()
            # Over ipc, a receiver whose queue is full loses what is in transit if we hang up first.
            at_risk = self._outlet.is_pipeline and self._link.address.startswith("ipc")
            wait_ms = LONG_PARTING_MS if complete and (self._promises or at_risk) else PARTING_MS
            self._socket.sndtimeo = -1 if patient else wait_ms
            if last is not None and self._receivers:
                self._send(last, 0)
            deadline = time.monotonic() + wait_ms / 1000
            while self._receivers and (time.monotonic() < deadline or (patient and self._promises)):
                self.poll(POLL_MS)
            linger_ms = -1 if patient and self._receivers else 0
        except zmq.Again:
            log.warning("%s: a receiver is too far behind to learn of the end", self._link.address)
        finally:
            self._link.close(linger_ms)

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
        if step > 0:
            self.joined += 1
            # A new connection starts with the limit that the socket had when it was bound.
            self._socket.sndhwm = self._queue

    def _send(self, data: Any, flags: int) -> None:
        if self._key:
            self._socket.send(self._key, flags | zmq.SNDMORE)
        self._socket.send(data, flags)
