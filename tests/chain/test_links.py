"""A streamdet sender and a streamdet receiver."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from itertools import islice

import numpy as np
import pytest
import zmq
from support.chain import (
    LOOK,
    PATIENCE_S,
    command,
    events_of,
    free_endpoint,
    in_background,
    read_until,
    receive,
    records,
    samples_of,
    started,
    tags_of,
)

from streamdet.sinks.base import Feed
from streamdet.sinks.open import open_sink
from streamdet.sources.open import open_source
from streamdet.sources.zeromq_records import RecordSource
from streamdet.stream import Chunk, Gap, InputError, Retune, StreamInfo, Tag
from streamdet.wire.endpoint import Inlet, Outlet, parse_endpoint
from streamdet.wire.receiver import Receiver
from streamdet.wire.sender import Sender

INFO = StreamInfo(rate_hz=1e6, frequency_hz=433e6)
RAMP = np.arange(100_000).astype(np.complex64)


def send(sink, items, info=INFO, complete=True, **feed):
    sink.begin(Feed(info=info, origin=1, **feed))
    for item in items:
        (sink.write_samples if isinstance(item, Chunk) else sink.write_event)(item)
    sink.close(complete)


def carried(items, outlet="", inlet="", info=INFO):
    endpoint = free_endpoint()
    with in_background(send, open_sink(endpoint + outlet, "samples"), items, info):
        return receive(endpoint + inlet)


@pytest.mark.parametrize("kind", ["tcp", "ipc"])
@pytest.mark.parametrize("sender_first", [True, False])
def test_replays_lose_nothing_in_either_start_order(kind, sender_first, tmp_path):
    for _ in range(13):
        endpoint = free_endpoint() if kind == "tcp" else f"ipc://{tmp_path}/s"
        if sender_first:
            with in_background(send, open_sink(endpoint, "samples"), [Chunk(0, RAMP)]):
                _, items = receive(endpoint)
        else:
            with in_background(receive, endpoint) as received:
                send(open_sink(endpoint, "samples"), [Chunk(0, RAMP)])
            _, items = received.result()
        assert np.array_equal(samples_of(items), RAMP)


@pytest.mark.parametrize(
    ("outlet", "inlet"),
    [
        ("?pattern=push", "?pattern=pull"),
        ("?bind=false", "?bind=true"),
        ("?pattern=push&bind=false", "?pattern=pull&bind=true"),
        ("?key=iq", "?key=iq"),
    ],
)
def test_every_mode_carries_the_layout(outlet, inlet):
    info = StreamInfo(is_complex=False, channels=5, rate_hz=48e3, full_scale=0.5)
    samples = RAMP.real.reshape(-1, 5)
    told, items = carried([Chunk(7, samples)], outlet, inlet, info)
    assert (told, items[0].start) == (info, 7)
    assert np.array_equal(samples_of(items), samples)


def test_gaps_retunes_and_times_carry_over():
    events = [
        Gap(sample=10, lost=5),
        Gap(sample=25, lost=None),
        Retune(sample=35, rate_hz=2e6, frequency_hz=434e6),
        Gap(sample=45, lost=3),
    ]
    chunks = [Chunk(0, RAMP[:10], [Tag(0, "rx_time", (100, 0.5))])]
    chunks += [Chunk(start, RAMP[:10]) for start in (15, 25, 35)]
    _, items = carried([item for pair in zip(chunks, events, strict=True) for item in pair])
    assert events_of(items) == events
    times = [(tag.sample, tag.value) for tag in tags_of(items)]
    assert times == [(0, (100, 0.5)), (15, (100, pytest.approx(0.500015, abs=1e-12)))]


def test_a_relay_subscribes_only_once_its_own_receiver_is_there():
    there, onwards = free_endpoint(), free_endpoint()
    with zmq.Context() as context, context.socket(zmq.XPUB) as publisher:
        publisher.bind(there)
        with started("play", there, "--to", onwards + "?subscribers=1") as relay:
            read_until(relay.stderr, "waiting for a receiver")
            assert not publisher.poll(200)
            with closing(Receiver(parse_endpoint(onwards, Inlet))):
                assert publisher.poll(1000 * PATIENCE_S)


def test_a_slow_reader_over_ipc_gets_the_end(tmp_path):
    endpoint = f"ipc://{tmp_path}/s?queue=2"
    chunks = [Chunk(100 * n, RAMP[:100]) for n in range(200)]
    with (
        in_background(send, open_sink(endpoint, "samples"), chunks),
        closing(open_source(endpoint)) as source,
    ):
        time.sleep(0.6)
        assert sum(len(chunk.samples) for chunk in source) == 20_000


def test_a_late_subscriber_learns_the_tuning_and_the_time():
    endpoint, done = free_endpoint(), threading.Event()
    sink = open_sink(endpoint, "samples")
    sink.begin(Feed(info=INFO, live=True, replay=False))
    sink.write_samples(Chunk(0, RAMP[:1000], [Tag(0, "rx_time", (100, 0.0))]))

    def keep_sending():
        start = 1000
        while not done.wait(0.002):
            sink.write_samples(Chunk(start, RAMP[:1000]))
            start += 1000
        sink.close()

    with in_background(keep_sending):
        info, items = receive(endpoint, 3000)
        done.set()
    tag = tags_of(items)[0]
    assert (info, tag.key) == (INFO, "rx_time")
    assert sum(tag.value) == pytest.approx(100 + tag.sample / 1e6, abs=1e-9)


def test_a_live_sender_drops_and_both_ends_count_the_same():
    endpoint = free_endpoint() + "?queue=2"
    sink = open_sink(endpoint, "samples")
    with in_background(open_source, endpoint) as opening:
        sink.begin(Feed(info=INFO, live=True, replay=True))
        for number in range(200):
            sink.write_samples(Chunk(number * len(RAMP), RAMP))
    with in_background(sink.close), closing(opening.result()) as source:
        items = [item if isinstance(item, Gap) else len(item.samples) for item in source]
    lost = sum(item.lost for item in items if isinstance(item, Gap))
    assert lost == sink.dropped > 0
    assert lost + sum(item for item in items if isinstance(item, int)) == 200 * len(RAMP)


def test_a_stalled_subscriber_does_not_starve_another():
    endpoint = free_endpoint()
    sink = open_sink(endpoint + "?queue=4&subscribers=2", "samples")
    with zmq.Context() as context, context.socket(zmq.SUB) as a, context.socket(zmq.SUB) as b:
        for subscriber in (a, b):
            subscriber.hwm, subscriber.rcvtimeo = 1, 20_000
            subscriber.connect(endpoint)
            subscriber.subscribe("")
        sink.begin(Feed(info=INFO, live=True))
        for number in range(200):
            sink.write_samples(Chunk(number * 30_000, RAMP[:30_000]))
            assert len(a.recv()) > 240_000
        assert sink.dropped
        sink.close(False)


def accounts(source):
    """How many samples came, and how many were reported lost."""
    with closing(source):
        sizes = [(0, i.lost) if isinstance(i, Gap) else (len(i.samples), 0) for i in source]
    return tuple(np.sum(sizes, axis=0))


@pytest.mark.parametrize("pattern", ["pub", "push"])
@pytest.mark.parametrize("kind", ["tcp", "ipc"])
def test_a_subscriber_that_is_behind_at_the_end_still_gets_it(kind, pattern, tmp_path):
    address = free_endpoint() if kind == "tcp" else f"ipc://{tmp_path}/s"
    endpoint = f"{address}?queue=2&pattern={pattern}"
    sink = open_sink(endpoint + "&subscribers=2", "samples")
    with ThreadPoolExecutor(3) as pool:
        opening = [pool.submit(open_source, endpoint) for _ in range(2)]
        sink.begin(Feed(info=INFO, live=True, origin=1))
        for number in range(100):
            sink.write_samples(Chunk(number * len(RAMP), RAMP))
        quick, slow = (future.result() for future in opening)
        # PUSH deals its frames out, so each receiver's stream starts somewhere else.
        sent = [100 * len(RAMP) - source._next for source in (quick, slow)]
        closed = pool.submit(sink.close)
        assert sum(accounts(quick)) == sent[0]
        time.sleep(0.5)
        processed, lost = accounts(slow)
        closed.result()
    assert lost > 0 and processed + lost == sent[1]


def test_a_sender_survives_one_subscriber_leaving_as_another_joins(tmp_path):
    endpoint = f"ipc://{tmp_path}/s"
    sender = Sender(parse_endpoint(endpoint, Outlet))
    with zmq.Context() as context:
        for number in range(100):
            with context.socket(zmq.SUB) as subscriber:
                subscriber.subscribe("")
                subscriber.connect(endpoint)
                time.sleep(0.005)  # so that the sender learns of both at once
                while sender.joined <= number:
                    sender.poll(1)
    sender.close(None, complete=False)
    assert sender.joined == 100


def test_a_replay_that_fails_does_not_end_cleanly():
    endpoint = free_endpoint()
    with (
        in_background(send, open_sink(endpoint, "samples"), [Chunk(0, RAMP)], INFO, False),
        pytest.raises(InputError, match="stopped before the stream's end"),
    ):
        receive(endpoint)


def events_from(source, count):
    return list(islice((item for item in source if not isinstance(item, Chunk)), count))


@pytest.mark.parametrize(("next_origin", "lost"), [(1, 3), (2, None)])
def test_missing_records_are_a_gap_whose_length_is_known_within_one_stream(next_origin, lost):
    endpoint = free_endpoint()
    sink = open_sink(endpoint, "events")
    first, last = Gap(sample=5, lost=1, file="a"), Retune(sample=9, rate_hz=1.0, frequency_hz=None)
    with closing(RecordSource(endpoint)) as source:
        sink.begin(Feed(info=INFO, origin=1))
        sink.write_event(first)
        sink._sequence += 2
        sink.begin(Feed(info=INFO, origin=next_origin))
        sink.write_event(last)
        sink.close(False)
        assert events_from(source, 3) == [first, Gap(sample=6, lost=lost), last]


def test_a_detector_that_dies_before_its_first_record_leaves_a_gap():
    endpoint, record = free_endpoint(), Retune(sample=9, rate_hz=1.0, frequency_hz=None)
    with closing(RecordSource(endpoint + "?timeout=300")) as source:
        silent = Sender(parse_endpoint(endpoint, Outlet))
        silent.await_receivers(1)
        silent.close(None, complete=False)
        with in_background(
            partial(send, live=True), open_sink(endpoint, "events"), [record], INFO, False
        ):
            assert events_from(source, 2) == [Gap(sample=0, lost=None), record]


def test_a_sink_that_joins_a_live_chain_late_learns_that_it_missed_records():
    endpoint = free_endpoint()
    sink = open_sink(endpoint, "events")
    early, late = (Retune(sample=sample, rate_hz=1.0, frequency_hz=None) for sample in (3, 9))
    sink.begin(Feed(info=INFO, live=True, replay=False, origin=1))
    sink.write_event(early)
    with closing(RecordSource(endpoint)) as source:
        sink._sender.await_receivers(1)
        sink.write_event(late)
        assert events_from(source, 2) == [Gap(sample=0, lost=9), late]
    sink.close()


@pytest.mark.parametrize("live", [False, True])
def test_a_receiver_that_joins_a_replay_late_counts_what_it_missed(live):
    endpoint = free_endpoint()
    sink = open_sink(endpoint, "samples")
    with in_background(receive, endpoint, 10):
        sink.begin(Feed(info=INFO, origin=1, live=live))
        sink.write_samples(Chunk(500, RAMP[:10]))
    with in_background(receive, endpoint) as received:
        while sink._sender.joined < 2:
            sink._sender.poll(100)
        sink.write_samples(Chunk(510, RAMP[:10]))
        sink.close()
    assert events_of(received.result()[1]) == [Gap(sample=500, lost=10)]


def test_a_receiver_whose_sender_vanishes_ends_its_records_with_a_gap(tmp_path):
    endpoint = free_endpoint()
    sink = open_sink(endpoint, "samples")

    def vanish():
        sink.begin(Feed(info=INFO, origin=1))
        sink.write_samples(Chunk(0, np.zeros(1000, np.complex64)))
        sink._sender.close(None, complete=False)

    with in_background(vanish):
        assert command("detect", endpoint + "?timeout=0", *LOOK, "--to", tmp_path / "a.jsonl") == 1
    [gap] = records((tmp_path / "a.jsonl").read_text())
    assert gap == {"type": "gap", "sample": 1000, "lost": None}


def test_records_are_not_taken_for_samples():
    endpoint = free_endpoint()
    with (
        in_background(send, open_sink(endpoint, "events"), [Gap(sample=5, lost=1)]),
        pytest.raises(InputError, match="read it with `sink`"),
    ):
        receive(endpoint)


def test_curve_admits_only_the_keys_holder(tmp_path, caplog):
    right, wrong = tmp_path / "right.key", tmp_path / "wrong.key"
    assert command("keygen", right) == command("keygen", wrong) == 0
    assert right.stat().st_mode & 0o077 == 0
    endpoint = free_endpoint()
    with in_background(send, open_sink(f"{endpoint}?curve={right}", "samples"), [Chunk(0, RAMP)]):
        for options in (f"?curve={wrong}", ""):
            caplog.clear()
            with closing(Receiver(parse_endpoint(endpoint + options, Inlet))) as stranger:
                for message in stranger:
                    assert message is None
                    if "no handshake" in caplog.text:
                        break
        _, items = receive(f"{endpoint}?curve={right}")
    assert np.array_equal(samples_of(items), RAMP)


def test_binding_spares_a_file_and_a_busy_endpoint(tmp_path):
    precious = tmp_path / "capture"
    precious.write_text("samples")
    with pytest.raises(InputError, match="not a socket"):
        open_sink(f"ipc://{precious}", "samples")
    assert precious.read_text() == "samples"
    for endpoint in (free_endpoint(), f"ipc://{tmp_path}/s"):
        with closing(open_sink(endpoint, "samples")), pytest.raises(InputError, match="in use"):
            open_sink(endpoint, "samples")


def test_a_large_frame_after_small_ones_does_not_stall_the_link():
    endpoint, frames = free_endpoint(), [b"small"] * 11 + [bytes(1 << 20)] + [b"small"] * 3
    with zmq.Context() as context, context.socket(zmq.PUSH) as sender:
        sender.linger = 0
        sender.bind(endpoint)
        with closing(Receiver(parse_endpoint(f"{endpoint}?pattern=pull", Inlet))) as receiver:
            messages, deadline = iter(receiver), time.monotonic() + PATIENCE_S
            for frame in frames:
                sender.send(frame)
                while (message := next(messages)) is None:
                    assert time.monotonic() < deadline
                assert message == frame
