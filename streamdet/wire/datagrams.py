"""A stream of samples in UDP datagrams, as GNU Radio's UDP Sink sends them.

A datagram is an optional header and then whole samples. The header is a 64-bit number that counts
from 1; its longer form adds the datagram's size in 16 bits, and is padded to 16 bytes. Both are
little-endian. An empty datagram ends the stream.
"""

import struct
from collections.abc import Callable, Hashable
from itertools import pairwise
from typing import Literal, TypeAlias

from streamdet.stream import InputError

Header: TypeAlias = Literal["none", "sequence", "sequence+size"]
# Samples' bytes; or a count of samples that are missing, which is None if it is not known.
Part: TypeAlias = bytes | int | None

HEADER_BYTES = {"none": 0, "sequence": 8, "sequence+size": 16}
NUMBER = struct.Struct("<Q")
BREAK = 1 << 32  # a jump in the numbers of this much or more is a break of unknown length
OPENING = 8  # datagrams that show a sender's header, and that it is more than a stray
REORDER = 8  # a datagram is lost once this many later ones have come
_NEAR = 1024  # a number further than this from the expected one needs another to confirm it
_MAX_SENDERS = 16  # whose openings are held at once


def _number(datagram: bytes) -> int:
    return int.from_bytes(datagram[:8], "little")


def _states_its_size(datagram: bytes) -> bool:
    return int.from_bytes(datagram[8:10], "little") == len(datagram) >= 16


def guess_header(datagrams: list[bytes]) -> Header:
    """Samples are most unlikely to start one datagram after another with rising small integers."""
    numbers = [_number(datagram) for datagram in datagrams if len(datagram) > 8]
    steps = sum(0 < b - a <= _NEAR and b < 1 << 48 for a, b in pairwise(numbers))
    if not (numbers == [1] or (steps and 2 * steps >= len(numbers) - 1)):
        return "none"
    sized = sum(map(_states_its_size, datagrams))
    return "sequence+size" if 2 * sized > len(numbers) else "sequence"


class Reassembler:
    """Follows one sender at a time, and adds its stream to `parts`. `skip` is told each reject."""

    def __init__(
        self, sample_bytes: int, header: Header | None, skip: Callable[[str], None]
    ) -> None:
        self.parts: list[Part] = []
        self.header: Header | None = None  # the present sender's
        self.ended = False
        self._sample_bytes, self._given_header, self._skip = sample_bytes, header, skip
        self._sender: Hashable = None
        self._openings: dict[Hashable, list[bytes]] = {}  # from other senders
        self._expected: int | None = None  # the next datagram's number
        self._early: dict[int, bytes] = {}  # the samples of others, by number
        self._sizes: set[int] = set()  # of the datagrams so far, until there are two

    def feed(self, datagram: bytes, sender: Hashable) -> None:
        """Raises InputError if the first sender's datagrams cannot be samples of this size."""
        if self.header and sender == self._sender:
            if self._openings:
                self._drop_openings("it came from a second sender")
            self._take(datagram)
        elif datagram:
            if sender not in self._openings and len(self._openings) >= _MAX_SENDERS:
                self._drop_openings("it came from one of too many senders")
            opening = self._openings.setdefault(sender, [])
            opening.append(datagram)
            if len(opening) == OPENING:
                self._follow(sender)
        elif not self.header and sender in self._openings and self._follow(sender):
            self._take(datagram)

    def settle(self) -> None:
        """Nothing has come for a while, so wait no longer for what is missing."""
        if not self.header and self._openings:
            self._follow(max(self._openings, key=lambda sender: len(self._openings[sender])))
        while self._early:
            self._give_up_waiting()

    def _drop_openings(self, cause: str) -> None:
        for opening in self._openings.values():
            for _ in opening:
                self._skip(cause)
        self._openings.clear()

    def _follow(self, sender: Hashable) -> bool:
        """Make this the present sender, if what it has sent can be samples."""
        opening = self._openings.pop(sender)
        header = self._given_header or guess_header(opening)
        faults = [self._fault(datagram, header) for datagram in opening]
        if header == "none" and self.header not in (None, "none"):
            faults = ["it came from a second sender, with no header"] * len(opening)
        if all(faults):
            if not self.header and len(opening) == OPENING:
                raise InputError(f"no datagram can be read, since {faults[0]}")
            for fault in faults:
                self._skip(fault)
            return False
        usable = [datagram for datagram, fault in zip(opening, faults, strict=True) if not fault]
        is_first = not self.header
        if not is_first:
            self.settle()
            self.parts.append(None)
        self._sender, self.header, self._sizes = sender, header, set()
        if header != "none":
            numbers = sorted(map(_number, usable))
            # The lowest that is not a stray.
            self._expected = next(n for n in numbers if n >= numbers[len(numbers) // 2] - _NEAR)
            if is_first and self._expected > 1:
                missed = (self._expected - 1) * (len(usable[0]) - HEADER_BYTES[header])
                self.parts.append(missed // self._sample_bytes if self._expected < BREAK else None)
        for datagram in opening:
            self._take(datagram)
        return True

    def _fault(self, datagram: bytes, header: Header) -> str:
        size = len(datagram) - HEADER_BYTES[header]
        if size <= 0 or size % self._sample_bytes:
            return (
                f"its {len(datagram)} bytes are not {'a header and ' * (header != 'none')}whole "
                f"samples of {self._sample_bytes} (check --format and --channels)"
            )
        if header == "sequence+size" and not _states_its_size(datagram):
            return "its header gives another size"
        return ""

    def _take(self, datagram: bytes) -> None:
        header = self.header or "none"
        if not datagram:
            self.settle()
            self.ended = True
        elif fault := self._fault(datagram, header):
            self._skip(fault)
            if header == "none":  # with a header, the numbers show whether samples went with it
                self.parts.append(None)
        elif header == "none":
            self.parts.append(datagram)
        else:
            self._order(_number(datagram), datagram[HEADER_BYTES[header] :])

    def _order(self, number: int, samples: bytes) -> None:
        if number in self._early:
            self._skip("it came twice")
            return
        self._early[number] = samples
        if number == self._expected:
            self._advance()
        elif len(self._early) >= REORDER:
            self._give_up_waiting()

    def _advance(self) -> None:
        """Pass on those that are next. The stream goes on, so those far from it are strays."""
        expected = self._expected or 0
        while (samples := self._early.pop(expected, None)) is not None:
            self.parts.append(samples)
            if len(self._sizes) < 2:
                self._sizes.add(len(samples))
            expected += 1
        self._expected = expected
        if self._early:
            self._drop_early([n for n in self._early if not 0 < n - expected <= _NEAR])

    def _drop_early(self, numbers: list[int]) -> None:
        for number in numbers:
            del self._early[number]
            self._skip("its number is out of sequence")

    def _give_up_waiting(self) -> None:
        """Go on from the next datagram that has come, after a gap."""
        expected, numbers = self._expected or 0, sorted(self._early)
        near = [n for n in numbers if 0 < n - expected <= _NEAR]
        # A few from just behind are late or repeated, unless the sender has started again.
        again = numbers[0] <= 1 and len(numbers) >= REORDER
        far = [n for n in numbers if again or abs(n - expected) > _NEAR]
        confirmed = [a for a, b in pairwise(far) if b - a <= _NEAR]
        if not (near or confirmed):
            self._drop_early(numbers)
            return
        self._expected = (near or confirmed)[0]
        missing = self._expected - expected
        counted = 0 < missing < BREAK and len(self._sizes) == 1
        self.parts.append(missing * min(self._sizes) // self._sample_bytes if counted else None)
        self._advance()
