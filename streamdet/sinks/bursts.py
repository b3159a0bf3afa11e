"""Bursts on standard output: as JSON Lines with their samples, or as the bare samples."""

import sys
from typing import Any

import msgspec
import numpy as np

from streamdet.sinks.base import Feed, Sink
from streamdet.sinks.recorders import StdoutRecorder
from streamdet.sinks.records import StdoutSink
from streamdet.sources.formats import Datatype
from streamdet.stream import Burst, Chunk, Detection, Event


class BurstLines(Sink):
    """Each detection's record gains its burst. A complex sample is [real, imaginary]."""

    wants = "bursts"

    def write_event(self, event: Event) -> None:
        if not isinstance(event, Detection):
            StdoutSink().write_event(event)

    def write_burst(self, burst: Burst) -> None:
        samples = burst.samples
        if np.iscomplexobj(samples):
            samples = np.stack([samples.real, samples.imag], axis=-1)
        fields = msgspec.to_builtins(burst.detection) | burst.fields()
        sys.stdout.buffer.write(msgspec.json.encode(fields | {"samples": samples.tolist()}) + b"\n")
        sys.stdout.buffer.flush()


class BurstSamples(StdoutRecorder):
    """The samples of one burst after another, with nothing between them."""

    wants: Any = "bursts"

    def __init__(self, datatype: Datatype) -> None:
        super().__init__()
        self._wanted = datatype

    def begin(self, feed: Feed) -> None:
        super().begin(msgspec.structs.replace(feed, datatype=self._wanted, insists=True))

    def write_event(self, event: Event) -> None:
        pass

    def write_burst(self, burst: Burst) -> None:
        self.write_samples(Chunk(0, burst.samples))
