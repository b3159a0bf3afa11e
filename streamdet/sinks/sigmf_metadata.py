"""The objects of a SigMF metadata file. docs/streamdet.sigmf-ext.md defines our own keys."""

from typing import Any

from streamdet.sources.containers.sigmf import RECORDER
from streamdet.sources.formats import Datatype
from streamdet.stream import Chunk, Event, Gap, Retune, StreamInfo
from streamdet.units import Time, format_utc, time_at
from streamdet.wire.clock import tells_time

_EXTENSION = {"name": RECORDER, "version": "1.1.0", "optional": True}


def core(**fields: Any) -> dict[str, Any]:
    """The fields that are not None, in SigMF's core namespace."""
    return {f"core:{key}": value for key, value in fields.items() if value is not None}


def global_object(info: StreamInfo, datatype: Datatype, **fields: Any) -> dict[str, Any]:
    return core(
        version="1.2.0",
        datatype=datatype.name,
        sample_rate=info.rate_hz,
        num_channels=info.channels,
        recorder=RECORDER,
        extensions=[_EXTENSION],
        **fields,
    )


def capture_object(
    start: int,
    index: int,
    frequency_hz: float | None,
    time: Time | None,
    *,
    new_rate_hz: float | None = None,
    after_gap: bool = False,
) -> dict[str, Any]:
    """A capture segment that begins at ``start`` in the file, and at ``index`` in the stream.

    ``after_gap`` marks a loss of unknown length, which the index cannot show.
    """
    ours = {"streamdet:sample_rate": new_rate_hz, "streamdet:gap": after_gap}
    return core(
        sample_start=start, global_index=index, frequency=frequency_hz, datetime=format_utc(time)
    ) | {key: value for key, value in ours.items() if value}


class Segmenter:
    """Follows a stream as it is recorded, and begins a capture segment at each gap and retune."""

    def __init__(self, info: StreamInfo) -> None:
        self._rate_hz = info.rate_hz
        self._rate_changed = self._after_gap = False
        self._frequency_hz = info.frequency_hz
        self._next: int | None = None  # the index that continues the open segment
        self._clock: tuple[int, Time] | None = None

    def mark(self, event: Event) -> None:
        if isinstance(event, Retune):
            if event.rate_hz != self._rate_hz:
                time = time_at(self._clock, event.sample, self._rate_hz)
                self._clock = (event.sample, time) if time else None
                self._rate_hz, self._rate_changed = event.rate_hz, True
            self._frequency_hz, self._next = event.frequency_hz, None
        elif isinstance(event, Gap) and event.lost is None:
            self._next = self._clock = None
            self._after_gap = True

    def begun_by(self, chunk: Chunk, start: int) -> dict[str, Any] | None:
        """The segment that this chunk begins, if any. ``start`` is its place in the file."""
        stamps = [(tag.sample, tag.value) for tag in chunk.tags if tells_time(tag)]
        capture = None
        if chunk.start != self._next:
            time = time_at(stamps[0] if stamps else self._clock, chunk.start, self._rate_hz)
            capture = capture_object(
                start,
                chunk.start,
                self._frequency_hz,
                time,
                new_rate_hz=self._rate_hz if self._rate_changed else None,
                after_gap=self._after_gap,
            )
        self._clock = stamps[-1] if stamps else self._clock
        self._next, self._after_gap = chunk.end, False
        return capture
