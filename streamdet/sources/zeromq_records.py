"""Records from a detector that publishes them."""

import logging
from collections.abc import Iterator

import msgspec
import numpy as np
from msgspec.structs import replace

from streamdet.stream import Chunk, Event, Gap, InputError
from streamdet.wire.endpoint import Inlet, parse_endpoint
from streamdet.wire.frames import MAX_INDEX, has_magic
from streamdet.wire.messages import Message, decode_message, reach_of
from streamdet.wire.notes import own_note, standing
from streamdet.wire.pmt import Malformed
from streamdet.wire.receiver import FIRST_POLL_MS, Receiver

log = logging.getLogger("streamdet")


class _Heard(msgspec.Struct, frozen=True):
    """The last record that was passed on."""

    sender: int
    stream: int
    sequence: int
    reach: int  # the first index that it left to later records


class RecordSource:
    """Yields records, and an empty chunk during a pause.

    Missing records become a Gap over the samples between the records on either side of them.
    """

    def __init__(self, spec: str, among_others: str = "") -> None:
        """``among_others`` is this source's name if it takes turns with more of its kind."""
        self._receiver = Receiver(parse_endpoint(spec, Inlet))
        if among_others:
            self._receiver.poll_ms = FIRST_POLL_MS
        # Until its first record, a detector that dies is not known to be one that may return.
        self._receiver.expects_end = True
        self._keeps_note = standing().returns
        self._note = own_note(_Heard, among_others)
        self._last = self._note.read()
        self._ended = False

    @property
    def _reach(self) -> int:
        return self._last.reach if self._last else 0

    def __iter__(self) -> Iterator[Chunk | Event]:
        for data in self._receiver:
            message = self._decoded(data) if data else None
            if message is None:
                yield Chunk(self._reach, np.empty(0, np.float32))
                continue
            told, reach = message.description, message.reach
            for event in self._events(message):
                reach = reach_of(event)
                yield event
            self._ended = message.event is None
            sequence = message.sequence - self._ended  # the end takes no number of its own
            self._last = _Heard(told.origin, told.stream, sequence, min(max(reach, 0), MAX_INDEX))
            if self._keeps_note:
                self._note.write(self._last)
            if self._receiver.is_last(told):
                return

    def unread(self) -> Gap | None:
        """What a sender that has gone is known, or feared, to have sent beyond this point."""
        if self._ended or standing().returns:
            return None  # nothing follows, or the block's next process will report it
        if last := self._receiver.last_message():
            return self._gap_before(decode_message(last))
        return Gap(sample=self._reach, lost=None) if self._receiver.is_deserted() else None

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

    def _events(self, message: Message) -> Iterator[Event]:
        event, reach = message.event, self._reach
        if gap := self._gap_before(message):
            reach = reach_of(gap)
            yield gap
        if isinstance(event, Gap) and event.lost and self._shares_indices(message):
            # A restarted detector may own up to more than we lack.
            start = max(event.sample, reach)
            lost = reach_of(event) - start
            event = replace(event, sample=start, lost=lost) if lost > 0 else None
        if event:
            yield event

    def _shares_indices(self, message: Message) -> bool:
        """Whether this record is about the same stream as the last. 0 stands for unknown."""
        stream = message.description.stream
        return stream != 0 and (self._last is None or self._last.stream == stream)

    def _gap_before(self, message: Message) -> Gap | None:
        last, address, told = self._last, self._receiver.address, message.description
        if last.sender != told.origin if last else self._lost_a_sender():
            log.warning("%s: the sender has restarted", address)
            return Gap(sample=self._reach, lost=None)
        missing = message.sequence - (last.sequence + 1 if last else 0)
        if not missing:
            return None
        log.warning("%s: records lost: %d", address, missing)
        span = (message.event.sample if message.event else message.reach) - self._reach
        known = span > 0 and missing > 0 and self._shares_indices(message)
        file = message.event.file if message.event and known else None
        return Gap(sample=self._reach, lost=span if known else None, file=file)

    def _lost_a_sender(self) -> bool:
        """Whether one died before its first record. Under `run`, its successor reports the gap."""
        return self._receiver.has_changed_sender() and not self._receiver.supervised
