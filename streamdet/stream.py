"""The few types that every layer shares.

Samples are complex64 or float32, shaped ``(n,)`` for one channel and ``(n, channels)`` for more.
Every index is absolute: it counts from the stream's first sample, lost samples included.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import msgspec
from numpy.typing import NDArray

from streamdet.keywords import for_caller

Array: TypeAlias = NDArray[Any]


class InputError(ValueError):
    """Something the user can fix. The message is one line naming the cause and the remedy."""

    def __str__(self) -> str:
        return for_caller(super().__str__())


class StreamInfo(msgspec.Struct, frozen=True, kw_only=True):
    """What a stream's samples are. None means unknown."""

    is_complex: bool = True
    channels: int = 1
    rate_hz: float | None = None
    frequency_hz: float | None = None
    full_scale: float | None = None  # where the converter clips, for integer formats


class Tag(msgspec.Struct, frozen=True):
    """A GNU Radio stream tag. ``rx_time`` holds (whole seconds, fraction) since 1970, UTC."""

    sample: int
    key: Any
    value: Any
    source: Any = False


class Chunk(msgspec.Struct, frozen=True):
    """Consecutive samples. The array is valid only until the source's next item: copy to keep."""

    start: int
    samples: Array
    tags: Sequence[Tag] = ()

    @property
    def end(self) -> int:
        """The index after the last sample."""
        return self.start + len(self.samples)


class Record(
    msgspec.Struct, frozen=True, kw_only=True, tag_field="type", omit_defaults=True, gc=False
):
    """One line of a detection log."""

    file: str | None = None


class Detection(Record, frozen=True, kw_only=True, gc=False, tag="detection"):
    """One burst: ``amplitude · template(n − sample − fraction) · exp(j·phase(n))``."""

    sample: int  # index of the template's first sample
    template: str
    score: float  # −log10 of the chance that noise does as well at one position
    match: float  # normalised correlation, 0 to 1
    snr_db: float  # per sample, over the background between impulses
    phase_rad: float  # carrier phase at the template's first sample
    offset_hz: float | None  # carrier offset; None without a sample rate
    fraction: float  # timing within the sample, −0.5 to 0.5
    amplitude: float  # relative to the template as it was given
    length: int  # of the template, in the stream's samples
    time_s: float | None = None  # since the stream's first sample
    utc: str | None = None  # ISO 8601, where the source gives the time
    gains: tuple[tuple[float, float], ...] | None = None  # per antenna: real, imaginary
    clock_error: float | None = None  # a fraction, positive when fast; None unless searched
    channel: int | None = None  # of the source, from 0, where several are separate receivers


class Gap(Record, frozen=True, kw_only=True, tag="gap"):
    """Samples were lost: the first missing index, and how many (None if unknown)."""

    sample: int
    lost: int | None

    @property
    def end(self) -> int:
        """The index of the next sample."""
        return self.sample + (self.lost or 0)


class Retune(Record, frozen=True, kw_only=True, tag="retune"):
    """The centre frequency or the sample rate changed at this index."""

    sample: int
    rate_hz: float | None
    frequency_hz: float | None


class Burst(msgspec.Struct, frozen=True, kw_only=True, eq=False):
    """A detection with its samples. Sample m lies at the stream's index ``start + m · step``."""

    detection: Detection
    samples: Array
    start: float  # a whole number unless corrected
    lead: int  # how many samples precede the template, or its first symbol
    step: float = 1.0  # if corrected, it follows the transmitter's clock
    rate_hz: float | None = None  # of these samples
    corrected: bool = False
    carrier_hz: float | None = None  # if corrected: the offset that was moved to 0 Hz

    def fields(self) -> dict[str, Any]:
        """What a message with the samples adds to the detection's record."""
        fields = {"start": max(round(self.start), 0), "lead": self.lead}
        if not self.corrected:
            return fields
        rates = {"burst_rate_hz": self.rate_hz, "carrier_hz": self.carrier_hz}
        return fields | {"step": self.step} | {k: v for k, v in rates.items() if v is not None}


Event: TypeAlias = Detection | Gap | Retune
Item: TypeAlias = Chunk | Gap | Retune


class Source:
    """Where samples come from. A subclass sets `info`, yields items, and overrides what it knows.

    Chunks follow on from each other unless a Gap stands between them. A live source yields an
    empty chunk at least every 0.1 s while it waits, so that its reader can report and stop.
    """

    info: StreamInfo
    live = False  # True if samples are lost when the reader is slow
    replay = True  # it can wait for its readers before it starts
    description: str | None = None  # what was understood of it, in one line
    start = 0  # the first index
    length: int | None = None  # in samples, where the end is known
    origin: int | None = None  # sources with the same one share their indices
    paths: Sequence[Path] = ()  # every file that is read
    datatype: Any = None  # in which a file or a pipe holds its samples
    layout: Any = None  # of a single file: where its samples lie

    def __iter__(self) -> Iterator[Item]:
        raise NotImplementedError

    def unread(self) -> Gap | None:
        """What is lost if reading stops here."""
        return None

    def close(self) -> None:
        """Let go of whatever is held open between items."""


class Block(Protocol):
    """The life cycle of every streaming stage. Results never depend on how the input is cut."""

    @property
    def settled(self) -> int:
        """The index before which every result is out."""

    @property
    def memory(self) -> int:
        """A block started this many samples before an index gives the same results from there."""

    def process(self, samples: Array) -> Any:
        """Take the next samples and return the results that they complete."""

    def drain(self) -> Any:
        """Return whatever is complete, without ending the stream or changing later results."""

    def flush(self) -> Any:
        """End the stream and return the remaining results."""

    def reset(self, start: int = 0) -> None:
        """Forget the past; the next sample has index ``start``."""
