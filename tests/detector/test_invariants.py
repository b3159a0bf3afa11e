"""Events depend neither on how the stream is cut, nor on the distant past, nor on threads."""

import numpy as np
import pytest
from support import signals
from support.signals import add, noise

import streamdet
from streamdet.detector.crew import Crew

CASES = {
    "plain": {},
    "real": {},
    "tone": {},
    "array": {},
    "search": {"max_offset_hz": 5e3},
    "envelope": {"envelope": True},
    "hold-off": {"holdoff": 4000},
    "channel": {"offset_hz": 1e5, "bandwidth_hz": 8e4},
    "working rate": {"offset_hz": [-1e5, 1e5], "max_offset_hz": 1e3},
}
NARROW = ("channel", "working rate")


def scene(case, count):
    """A detector's maker, and a stream with bursts of many levels, impulses and a NaN."""
    rng = np.random.default_rng(1)
    kind = {"real": signals.bpsk, "envelope": signals.manchester}.get(case, signals.qpsk)
    template = signals.oversampled(rng, 800, 16) if case in NARROW else kind(rng, 100)
    stream = noise(rng, count * (3 if case == "array" else 1), "class-a", case != "real")
    stream = stream.reshape(count, -1)
    for at in range(0, count - len(template), 1999):
        add(stream, at, template[:, None], rng.uniform(0, 40))
    if case in ("tone", *NARROW):
        turns = np.exp(0.2j * np.pi * np.arange(count))[:, None]
        stream[:] = stream * turns if case in NARROW else stream + 300 * turns
    stream[count // 3] = np.nan
    model = streamdet.design(template)

    def make(**more):
        return streamdet.Detector(model, rate_hz=1e6, pfa=1e-5, **CASES[case], **more)

    return make, stream if case == "array" else stream[:, 0]


def run(detector, pieces, drain=False):
    events, fed = [], 0
    for piece in pieces:
        settled = detector.settled
        new = detector.process(piece) + (detector.drain() if drain else [])
        fed += len(piece)
        assert all(event.sample >= settled for event in new)
        assert not drain or fed - detector.settled <= detector.delay
        events += new
    settled, last = detector.settled, detector.flush()
    assert all(event.sample >= settled for event in last)
    return events + last


@pytest.mark.parametrize("case", CASES)
def test_any_cut_gives_the_same_events(case):
    make, stream = scene(case, 150_000)
    whole = run(make(), [stream])
    assert len(whole) >= 12
    assert [event.sample for event in whole] == sorted(event.sample for event in whole)
    for size in (7, 4096, 20_000):
        assert run(make(), np.split(stream, range(size, len(stream), size))) == whole
    cuts = np.sort(np.random.default_rng(2).integers(0, len(stream), 40))
    assert run(make(), np.split(stream, cuts), drain=True) == whole
    short = stream[:20_000]
    assert run(make(), np.split(short, len(short)), drain=True) == run(make(), [short])


@pytest.mark.parametrize("case", CASES)
def test_the_past_beyond_the_stated_memory_does_not_matter(case):
    make, stream = scene(case, {"channel": 900_000, "working rate": 1_900_000}.get(case, 400_000))
    whole = run(make(), [stream])
    for start in (1, 61_001, 66_000, 123_457):
        late = make(start=start)
        point = start + late.memory
        expected = [event for event in whole if event.sample >= point]
        assert expected
        assert [e for e in run(late, [stream[start:]]) if e.sample >= point] == expected


@pytest.mark.parametrize("case", CASES)
def test_threads_give_the_same_events(case):
    make, stream = scene(case, 1_200_000)
    alone, shared = make(), make(threads=3)
    assert run(shared, np.split(stream, [700_001])) == run(alone, [stream])
    assert shared.nonfinite == alone.nonfinite > 0


@pytest.mark.parametrize(
    ("templates", "options"),
    [
        (1, {"max_offset_hz": 150e3}),
        (3, {"max_offset_hz": 50e3}),
        (3, {"max_offset_hz": 50e3, "clock_error": 0.003}),
        (3, {"max_offset_hz": 50e3, "coherence": 100}),
        (3, {"offset_hz": [-2e5, 0, 2e5], "bandwidth_hz": 1e5, "max_offset_hz": 5e3}),
    ],
    ids=["frequencies", "templates", "clocks", "pieces", "channels"],
)
def test_threads_share_a_wide_search_in_chunks_of_any_size(templates, options, monkeypatch):
    rng, task_counts = np.random.default_rng(2), []
    narrow = "bandwidth_hz" in options
    bank = [
        signals.oversampled(rng, 2048, 32) if narrow else signals.qpsk(rng, 400)
        for _ in range(templates)
    ]
    stream = noise(rng, 500_000, "class-a")
    starts = range(1000, len(stream) - 3000, 7919)
    for at in starts:
        for template in bank[: rng.integers(1, 4)]:  # at the same sample, so that they tie
            add(stream, at, template, rng.uniform(0, 30))
    stream[123_456] = np.nan
    models = [streamdet.design(template) for template in bank]
    alone, shared = (streamdet.Detector(models, rate_hz=1e6, threads=n, **options) for n in (1, 3))
    expected = run(alone, [stream])
    assert len(expected) > 50
    assert templates > 1 or [hit.sample for hit in expected] == list(starts)

    def counting(crew, tasks, original=Crew.run):
        task_counts.append(len(tasks))
        return original(crew, tasks)

    shared.prepare()
    monkeypatch.setattr(Crew, "run", counting)
    found = [hit for at in range(0, 50_000, 10_000) for hit in shared.process(stream[at:][:10_000])]
    found += shared.drain()  # with threads, the latest chunk of a working stream waits for the next
    assert max(task_counts) == 3
    assert found + run(shared, np.split(stream[50_000:], [400_000])) == expected
    assert (shared.nonfinite, shared.best_score) == (1, alone.best_score)


def test_a_refused_chunk_loses_nothing_of_the_small_ones_before_it():
    make, stream = scene("plain", 45_000)
    detector, found = make(), []
    for piece in np.array_split(stream.astype(np.complex64), 9):
        found += detector.process(piece)
    with pytest.raises(streamdet.InputError, match="one layout"):
        detector.process(np.zeros((10, 2)))
    assert found + detector.flush() == run(make(), [stream]) != []


def test_a_burst_is_found_once_at_every_place_in_a_block():
    rng = np.random.default_rng(3)
    template = signals.oversampled(rng, 64, 2)
    # The spacing is odd and the count exceeds a block, so every alignment occurs.
    truth = 1031 * np.arange(2100)
    stream = noise(rng, truth[-1] + 64)
    for at in truth:
        add(stream, at, template, rng.uniform(8, 40))
    assert [d.sample for d in streamdet.detect(stream, template)] == list(truth)


def test_reset_and_flush_both_begin_a_new_stream():
    make, stream = scene("tone", 100_000)
    detector = make()
    first = run(detector, [stream])
    assert detector.settled == len(stream)
    assert run(detector, [stream]) == run(make(start=len(stream)), [stream])
    detector.process(stream[:30_000])
    detector.reset()
    assert run(detector, [stream]) == first
