"""Samples that arrive as UDP datagrams, bare or with GNU Radio's sequence header."""

import ipaddress
import logging
import select
import socket
import time
from contextlib import suppress
from itertools import groupby
from typing import Any

import msgspec

from streamdet.sources.formats import Decoder, parse_datatype
from streamdet.sources.layout import check_tuning, describe
from streamdet.sources.threaded import IDLE_S, ThreadedSource
from streamdet.stream import InputError, StreamInfo
from streamdet.wire.address import parse_address, udp_socket
from streamdet.wire.datagrams import Header, Reassembler

_MAX_DATAGRAM_BYTES = 1 << 16
_BATCH = 256  # datagrams that are converted together, at most
_GATHER_S = 0.001  # a pause that lets a batch form, since each costs as much as many datagrams
_SETTLE_S = 1.0  # after this much silence, what is held back is passed on
# The system's queue covers the moments when our thread cannot run. macOS refuses too large a one.
_QUEUE_BYTES = (1 << 20, 1 << 22, 1 << 25)
_BARE = "the datagrams are bare, so loss cannot be seen; turn on a sequence header in the sender"

log = logging.getLogger("streamdet")


class _Options(msgspec.Struct):
    header: Header | None = None


class UdpSource(ThreadedSource):
    """It listens from the moment that it is made, since a sender cannot be asked to wait."""

    def __init__(self, spec: str, decoder: Decoder, info: StreamInfo) -> None:
        super().__init__(spec, info)
        address, options = parse_address(spec, _Options)
        self.description = describe(spec, "datagrams", decoder.datatype, info)
        self._decoder = decoder
        decoder.decode(bytes(decoder.frame_bytes))  # compiles the conversion
        self._reassembler = Reassembler(decoder.frame_bytes, options.header, self._skip)
        self._header: Header | None = None  # the latest that was announced
        self._socket = _listen(spec, address)
        self._thread.start()

    def _fill(self) -> None:
        reassembler = self._reassembler
        heard_s = time.monotonic()
        with self._socket:
            while not (self._stop.is_set() or reassembler.ended):
                if select.select([self._socket], [], [], IDLE_S)[0]:
                    heard_s = time.monotonic()
                    count = self._receive()
                else:
                    count = 0
                    if time.monotonic() - heard_s > _SETTLE_S:
                        reassembler.settle()
                self._pass_on()
                if 0 < count < _BATCH // 16:
                    time.sleep(_GATHER_S)

    def _receive(self) -> int:
        """Take the datagrams that are waiting, and return how many there were."""
        for count in range(_BATCH):
            if self._reassembler.ended:
                return count
            try:
                self._reassembler.feed(*self._socket.recvfrom(_MAX_DATAGRAM_BYTES))
            except BlockingIOError:
                return count
            except InputError as error:
                raise InputError(f"{self._name}: {error}") from None
        return _BATCH

    def _pass_on(self) -> None:
        parts: list[Any] = self._reassembler.parts
        if self._header != (header := self._reassembler.header):
            self._header = header
            if header == "none":
                log.warning("%s: %s", self._name, _BARE)
        for are_samples, run in groupby(parts, lambda part: isinstance(part, bytes)):
            if are_samples:
                self._backlog.add(self._decoder.decode(b"".join(run)).copy())
            else:
                for count in run:
                    self._backlog.lose(count)
        parts.clear()


def _listen(spec: str, address: tuple[str, int]) -> socket.socket:
    host, port = address
    try:
        listener, place = udp_socket("0.0.0.0" if host == "*" else host, port)
    except OSError as error:
        raise InputError(f"cannot listen on {spec} ({error.strerror}): check the host") from None
    try:
        if ipaddress.ip_address(place[0]).is_multicast:
            raise OSError(0, "multicast is not supported")
        for size in _QUEUE_BYTES:
            with suppress(OSError):
                listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, size)
        listener.bind(place)
        listener.setblocking(False)
    except OSError as error:
        listener.close()
        raise InputError(
            f"cannot listen on {spec} ({error.strerror}): give a free port, and as the host an "
            "address of this machine, or * for all of them"
        ) from None
    return listener


def open_udp(
    spec: str,
    *,
    format: str | None = None,
    rate_hz: float | None = None,
    channels: int | None = None,
    frequency_hz: float | None = None,
) -> UdpSource:
    """Listen at ``udp://HOST:PORT``. Datagrams say nothing of their type, rate or time."""
    check_tuning(rate_hz, frequency_hz, spec)
    decoder = Decoder(parse_datatype(format or "cf32_le"), channels or 1)
    source = UdpSource(spec, decoder, decoder.datatype.info(channels or 1, rate_hz, frequency_hz))
    if not format:
        source.description = f"{source.description}; the type is assumed (--format)"
    return source
