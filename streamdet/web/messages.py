"""What the page is told, as JSON. Bytes travel as base64."""

import msgspec

from streamdet.stream import Detection, StreamInfo


class Stream(msgspec.Struct, frozen=True, kw_only=True):
    """What is being watched. Each new file or tuning is a new part."""

    part: int
    source: str
    info: StreamInfo
    threshold: float


class Message(msgspec.Struct, frozen=True, kw_only=True, tag_field="type"):
    """Something that happened at the indices of one part."""

    part: int


class Row(Message, frozen=True, kw_only=True, tag="row"):
    """One line of the waterfall. It starts where the last one stopped, and holds any gap."""

    start: int
    stop: int
    seconds: float | None
    levels: bytes  # lowest frequency first; see `Spectrum.levels`
    gaps: int
    lost: int | None  # None if any of the gaps is of unknown length


class Mark(msgspec.Struct, frozen=True, array_like=True):
    """A detection's place. In its band's units, the waterfall runs from 0 to 1."""

    sample: int
    length: int
    low: float
    high: float
    score: float


class Scores(Message, frozen=True, kw_only=True, tag="scores"):
    """The highest score between two indices, and the detections there."""

    start: int
    stop: int
    peak: float
    marks: list[Mark]


class Comparison(msgspec.Struct, frozen=True, kw_only=True):
    """A burst and its template as interleaved 8-bit I and Q, on one scale."""

    burst: bytes
    template: bytes
    template_at: float  # where the template starts, in the burst's points
    step: int  # samples to a point
    is_complex: bool


class Listed(Message, frozen=True, kw_only=True, tag="listed"):
    """A line of the table."""

    record: Detection
    info: StreamInfo
    mark: Mark
    levels: bytes  # the burst's own spectrum, which its row may have missed
    comparison: Comparison
