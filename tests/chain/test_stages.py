"""The pump with its stages: what sinks are given, however the stream is cut."""

import numpy as np
import pytest

from streamdet.extract.options import Delivery
from streamdet.flow.detecting import Detecting, Search
from streamdet.flow.meter import Meter
from streamdet.flow.pump import pump
from streamdet.flow.stages import Transform
from streamdet.kfda.design import design
from streamdet.sinks.base import Sink
from streamdet.sources.simulator import qpsk_template
from streamdet.stream import Chunk, Detection, Gap, InputError, Retune, StreamInfo, Tag

INFO = StreamInfo(rate_hz=1e6)
TEMPLATE = qpsk_template(128)
PLACES = [0, 5000, 20_000, 39_872]


class Keeper(Sink):
    def __init__(self, wants):
        self.wants, self.events, self.chunks, self.sent_before = wants, [], [], {}

    def write_event(self, event):
        self.events.append(event)
        self.sent_before[event.sample] = self.chunks[-1].end if self.chunks else 0

    def write_samples(self, chunk):
        self.chunks.append(Chunk(chunk.start, chunk.samples.copy(), chunk.tags))

    def write_burst(self, burst):
        self.chunks.append(Chunk(burst.start, burst.samples))


@pytest.fixture(scope="module")
def samples():
    noise = np.random.default_rng(0).standard_normal(80_000).astype(np.float32).view(np.complex64)
    for place in PLACES:
        noise[place : place + 128] += 3 * TEMPLATE
    return noise


def cut(samples, size, start=0, tags=()):
    """Chunks that share one buffer, as a source's may."""
    buffer = np.empty(size, samples.dtype)
    for at in range(0, len(samples), size):
        piece = samples[at : at + size]
        buffer[: len(piece)] = piece
        own = [tag for tag in tags if 0 <= tag.sample - start - at < size]
        yield Chunk(start + at, buffer[: len(piece)], own)


def detected(items, wants="events", **options):
    sink = Keeper(wants)
    stage = Detecting(Search([design(TEMPLATE)], {}), INFO, [wants], **options)
    pump(items, stage, [sink], Meter(), live=True)
    return sink


@pytest.mark.parametrize("size", [37, 4096, 40_000])
def test_samples_pass_unchanged_and_after_their_detections(samples, size):
    tag = Tag(12_345, "mine", 1)
    sink = detected(cut(samples, size, tags=[tag]), "samples")
    assert np.array_equal(np.concatenate([chunk.samples for chunk in sink.chunks]), samples)
    assert [t for chunk in sink.chunks for t in chunk.tags] == [tag]
    assert list(sink.sent_before) == PLACES
    assert all(sent <= max(place - 1, 0) for place, sent in sink.sent_before.items())


@pytest.mark.parametrize("size", [37, 40_000])
def test_bursts_have_what_there_is_of_their_margin(samples, size):
    sink = detected(cut(samples, size), "bursts", delivery=Delivery(margin=6000))
    for place, burst in zip(PLACES, sink.chunks, strict=True):
        assert burst.start == max(place - 6000, 0)
        assert np.array_equal(burst.samples, samples[burst.start : place + 6128])


def test_no_event_arises_from_a_splice_and_indices_stay_true(samples):
    gap = Gap(sample=5064, lost=1000)
    sink = detected([Chunk(0, samples[:5064]), gap, Chunk(6064, samples[5064:])])
    assert [event.sample for event in sink.events] == [0, 5064, 21_000, 40_872]
    assert sink.events[1] == gap


def test_times_follow_the_tags_and_a_change_of_rate(samples):
    first = Chunk(0, samples[:10_000], [Tag(0, "rx_time", (1_700_000_000, 0.25))])
    retune = Retune(sample=10_000, rate_hz=2e6, frequency_hz=None)
    items = [first, retune, Chunk(10_000, samples[10_000:30_000]), Gap(sample=30_000, lost=None)]
    sink = detected([*items, Chunk(30_000, samples[30_000:])])
    hits = [event for event in sink.events if isinstance(event, Detection)]
    assert [hit.utc and hit.utc[11:] for hit in hits] == [
        *("22:13:20.250000Z", "22:13:20.255000Z", "22:13:20.265000Z", None)
    ]
    assert hits[2].time_s == pytest.approx(0.015, abs=1e-6)


def test_a_failing_source_loses_no_result_in_hand(samples):
    def items():
        yield Chunk(0, samples)
        raise OSError(5, "Input/output error")

    sink = Keeper("events")
    with pytest.raises(InputError, match="Input/output error"):
        pump(items(), Detecting(Search([design(TEMPLATE)], {}), INFO), [sink], Meter())
    assert [event.sample for event in sink.events] == PLACES


class EveryFourth:
    """A block that keeps the indices divisible by four, and holds them until it is flushed."""

    def reset(self, start):
        self.start, self.held = start, []

    def process(self, samples):
        self.held.append(samples.copy())
        return samples[:0]

    def flush(self):
        return np.concatenate(self.held)[-self.start % 4 :: 4]


def test_a_transform_rescales_indices_tags_and_gaps():
    ramp = np.arange(100, dtype=np.float32)
    items = [Chunk(0, ramp[:40], [Tag(8, "a", 1)]), Gap(sample=40, lost=21), Chunk(61, ramp[61:])]
    sink = Keeper("samples")
    pump(items, Transform(EveryFourth(), INFO, 4), [sink], Meter())
    assert [(chunk.start, chunk.samples[0]) for chunk in sink.chunks] == [(0, 0), (16, 64)]
    assert (sink.chunks[0].tags, sink.events) == ([Tag(2, "a", 1)], [Gap(sample=10, lost=6)])
