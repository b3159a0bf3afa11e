"""The one interface of every sink."""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import msgspec

from streamdet.stream import Burst, Chunk, Event, StreamInfo

# What a command makes: `detect` and `sink` make events, `play` and `blue` samples.
Product: TypeAlias = Literal["events", "samples"]


class Feed(msgspec.Struct, frozen=True, kw_only=True):
    """The stream that a sink is about to be given."""

    info: StreamInfo
    name: str = ""  # the source, as the user gave it
    live: bool = False  # the source cannot wait for a slow sink
    replay: bool = True  # the source can wait for a sink to be ready before it starts
    origin: int = 0  # streams with the same origin share their indices
    layout: Any = None  # of a file: where its samples lie
    datatype: Any = None  # in which to write samples, where a destination can hold it
    insists: bool = False  # a destination that cannot is an error
    models: Sequence[Any] = ()  # that are looked for, if their carriers are known


class Sink:
    """Takes events, and samples or bursts if it `wants` them. Override what is needed.

    A constructor checks its destination. No file is touched before `start`, since the source may
    yet fail.
    """

    wants: Literal["events", "samples", "bursts"] = "events"
    dropped = 0  # samples or records that a live stream could not wait to deliver
    abandoned = False  # the reader of its pipe has left, so it is given nothing more
    takes_many = True  # streams, one after another

    def await_receivers(self) -> None:
        """Wait for the receivers that the user has said to expect."""

    def begin(self, feed: Feed) -> None:
        """A stream starts. A command that reads many files calls this for each."""

    def start(self) -> None:
        """The source has delivered, or has ended well, so earlier results may now be replaced."""

    def write_event(self, event: Event) -> None:
        """Take a record. A Detection precedes its samples; a Gap or Retune stands in its place."""

    def write_events(self, events: Sequence[Event]) -> None:
        """Take records that came out together. Override it to write them at once."""
        for event in events:
            self.write_event(event)

    def write_samples(self, chunk: Chunk) -> None:
        """Take the next samples, which are valid only during the call."""

    def write_burst(self, burst: Burst) -> None:
        """Take a detection's samples, as many of those asked for as the stream holds."""

    def close(self, complete: bool = True) -> None:
        """Finish the output, with or without a `begin`. `complete` is False after a failure."""
