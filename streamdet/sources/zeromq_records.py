"""Records from a detector that publishes them."""

import logging
from collections.abc import Iterator

import numpy as np

from streamdet.stream import Chunk, Event, Gap, InputError
from streamdet.wire.endpoint import Inlet, parse_endpoint
from streamdet.wire.frames import has_magic
from streamdet.wire.messages import Message, decode_message
from streamdet.wire.pmt import Malformed
from streamdet.wire.receiver import Receiver

log = logging.getLogger("streamdet")


class RecordSource:
    """Yields records, and an empty chunk during a pause. Missing records become a Gap."""

    def __init__(self, spec: str) -> None:
        self._receiver = Receiver(parse_endpoint(spec, Inlet))
        # Until its first record, a detector that dies is not known to be one that may return.
        self._receiver.expects_end = True
        self._last: Message | None = None
        self._sample = 0

    def __iter__(self) -> Iterator[Chunk | Event]:
        for data in self._receiver:
            message = self._decoded(data) if data else None
            if message is None:
                yield Chunk(self._sample, np.empty(0, np.float32))
                continue
            if self._follows_a_loss(message):
                yield Gap(sample=self._sample, lost=None)
            self._last = message
            if message.event:
                self._sample = message.event.sample
                yield message.event
            if self._receiver.is_last(message.description):
                return

    def close(self) -> None:
        self._receiver.close()

    def _decoded(self, data: memoryview) -> Message | None:
        try:
            return decode_message(data)
        except Malformed as error:
            if has_magic(data) and self._last is None:
                raise InputError(
                    f"{self._receiver.address} carries samples: read it with `detect` or `play`"
                ) from error
            self._receiver.skip(error)
            return None

    def _follows_a_loss(self, message: Message) -> bool:
        last, address = self._last, self._receiver.address
        if last and last.description.origin != message.description.origin:
            log.warning("%s: the sender has restarted", address)
            return True
        # A live stream may be joined anywhere, whereas a replay is wanted whole.
        first = message.sequence if message.description.live else 0
        missing = message.sequence - (last.sequence + 1 if last else first)
        if missing:
            log.warning("%s: records lost: %d", address, missing)
        return missing != 0
