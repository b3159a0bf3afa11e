"""One ZeroMQ socket, bound or connected, with CURVE if a key is given."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import zmq
from zmq.utils.monitor import recv_monitor_message

from streamdet.stream import InputError
from streamdet.wire.endpoint import Endpoint
from streamdet.wire.ipc import check_ipc

RECONNECT_MS = 20
KEEPALIVE_S = 5  # so that a host which vanishes is noticed
# ZeroMQ hangs up on a peer that announces a larger message, before it takes any of it in.
MAX_MESSAGE_BYTES = 1 << 26
MAX_SUBSCRIPTION_BYTES = 1 << 16  # all that a sender receives


class Link:
    """A socket with its own context, so that closing it can wait for its queue alone."""

    def __init__(self, endpoint: Endpoint, kind: int, watch: int = 0) -> None:
        self.address = endpoint.address
        self._context = zmq.Context()
        # ZeroMQ's thread would stall on a full queue of watched events.
        self._context.setsockopt(zmq.RCVHWM, 0)
        self._gate: Any = None
        self.socket = self._context.socket(kind)
        self.socket.linger = 0
        self.socket.hwm = endpoint.queue
        self.socket.reconnect_ivl = RECONNECT_MS
        self.socket.ipv6 = "[" in endpoint.address
        self.socket.tcp_keepalive = 1
        self.socket.tcp_keepalive_idle = self.socket.tcp_keepalive_intvl = KEEPALIVE_S
        self.socket.tcp_keepalive_cnt = 3
        # Otherwise a sender that connects keeps a queue, and subscriptions, for an absent peer.
        self.socket.immediate = sends = kind in (zmq.XPUB, zmq.PUSH)
        self.socket.maxmsgsize = MAX_SUBSCRIPTION_BYTES if sends else MAX_MESSAGE_BYTES
        if kind == zmq.XPUB:
            # Report every subscriber's coming and going, and a full queue.
            self.socket.setsockopt(zmq.XPUB_VERBOSER, 1)
            self.socket.setsockopt(zmq.XPUB_NODROP, 1)
        self.monitor = self.socket.get_monitor_socket(watch)
        try:
            if endpoint.curve:
                self._secure(Path(endpoint.curve), endpoint.bind)
            self._attach(endpoint.bind)
        except BaseException:
            self.close()
            raise

    def events(self) -> list[int]:
        """The watched events since the last call."""
        found = []
        while self.monitor.poll(0):
            found.append(int(recv_monitor_message(self.monitor)["event"]))
        return found

    def reconnect(self) -> None:
        """ZeroMQ does this by itself, except after hanging up on a peer that broke its rules."""
        with suppress(zmq.ZMQError):
            self.socket.disconnect(self.address)
        self._attach(bind=False)

    def close(self, linger_ms: int = 0) -> None:
        """Wait this long for the queue to be sent; -1 is for as long as it takes."""
        if self._gate:
            self._gate.stop()
        self.socket.disable_monitor()
        self.monitor.close(0)
        self.socket.close(linger_ms)
        self._context.term()

    def _attach(self, bind: bool) -> None:
        if self.address.startswith("ipc://"):
            check_ipc(self.address, bind)
        try:
            (self.socket.bind if bind else self.socket.connect)(self.address)
        except zmq.ZMQError as error:
            action = "listen on" if bind else "connect to"
            cause = zmq.strerror(error.errno or 0).lower()
            raise InputError(f"cannot {action} {self.address} ({cause}): use another") from error

    def _secure(self, path: Path, is_server: bool) -> None:
        secret = path.read_bytes().strip()
        try:
            public = zmq.curve_public(secret)
        except (ValueError, zmq.ZMQError) as error:
            raise InputError(f"{path} is not a key: make one with `streamdet keygen`") from error
        self.socket.curve_secretkey, self.socket.curve_publickey = secret, public
        if not is_server:
            self.socket.curve_serverkey = public
            return
        from zmq.auth.thread import ThreadAuthenticator

        # CURVE alone would admit any client that knows the public key.
        self._gate = ThreadAuthenticator(self._context)
        self._gate.start()
        self._gate.configure_curve_callback(credentials_provider=_OnlyKey(public))
        self.socket.curve_server = True


class _OnlyKey:
    def __init__(self, public: bytes) -> None:
        self._public = public

    def callback(self, _domain: str, key: bytes) -> bool:
        return key == self._public
