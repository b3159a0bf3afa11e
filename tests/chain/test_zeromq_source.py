"""What the ZeroMQ source makes of a foreign sender's frames."""

import numpy as np
import pytest
import zmq
from support.chain import (
    PATIENCE_S,
    events_of,
    frame,
    in_background,
    publishing,
    receive,
    samples_of,
    tags_of,
)

from streamdet.stream import Gap, InputError, Retune, Tag
from streamdet.wire.pmt import UInt64
from streamdet.wire.sockets import MAX_MESSAGE_BYTES

RAMP = np.arange(1000).astype(np.complex64)


def frames(*numbers):
    return [frame(100 * n, RAMP[100 * n : 100 * n + 100]) for n in numbers]


def heard(messages, count, options="", **settings):
    with publishing(messages) as endpoint:
        return receive(endpoint + options, count, **settings)


def test_two_missing_frames_are_one_exact_gap():
    _, items = heard(frames(0, 1, 4, 5), 400)
    assert events_of(items) == [Gap(sample=200, lost=200)]
    assert (items[-1].start, items[-1].samples[0]) == (500, 500)


def test_a_late_subscriber_keeps_the_senders_indices():
    _, items = heard(frames(7, 8), 200)
    assert [item.start for item in items] == [700, 800]


def test_a_restart_is_a_gap_and_indices_go_on(caplog):
    _, items = heard(frames(0, 1, 0, 1, 3), 500)
    assert events_of(items) == [Gap(sample=200, lost=None), Gap(sample=400, lost=100)]
    assert "restarted" in caplog.text


def test_tuning_tags_are_honoured_where_they_stand():
    first = [Tag(0, "rx_rate", 1e6), Tag(0, "rx_freq", 433e6), Tag(3, "mine", 1)]
    later = [Tag(110, "rx_rate", 1e6), Tag(130, "rx_freq", 434e6), Tag(140, "rx_rate", -1.0)]
    info, items = heard([frame(0, RAMP[:100], first), frame(100, RAMP[100:200], later)], 200)
    assert (info.rate_hz, info.frequency_hz) == (1e6, 433e6)
    assert events_of(items) == [Retune(sample=130, rate_hz=1e6, frequency_hz=434e6)]
    assert (items[1].end, items[3].start) == (130, 130)
    assert tags_of(items) == [Tag(3, "mine", 1)]


def test_a_flag_overrides_what_the_stream_first_says():
    messages = [frame(n, RAMP[:100], [Tag(n, "rx_rate", 1e6)]) for n in (0, 100)]
    info, items = heard(messages, 200, rate_hz=2e6)
    assert (info.rate_hz, events_of(items)) == (2e6, [])


def test_malformed_frames_are_counted_and_skipped(caplog):
    nested = frame(100, [])[:11] + (1).to_bytes(8, "little") + bytes(8) + b"\x07" * 5000
    [good] = frames(1)
    bad = [good[:10], good[:-3], nested, np.random.default_rng(1).bytes(800)]
    _, items = heard([*frames(0), *bad, [b"a", b"b", good], *frames(1, 2)], 300)
    assert np.array_equal(samples_of(items), RAMP[:300])
    assert not events_of(items)
    assert caplog.text.count("skipped a message") == 1
    assert "skipped: 5" in caplog.text


def test_zeromq_refuses_an_oversized_message_and_the_stream_goes_on(caplog):
    with zmq.Context() as context, context.socket(zmq.XPUB) as publisher:
        publisher.linger, publisher.rcvtimeo = 0, PATIENCE_S * 1000
        port = publisher.bind_to_random_port("tcp://127.0.0.1")
        with in_background(receive, f"tcp://127.0.0.1:{port}", 200) as received:
            for messages in ([*frames(0), bytes(MAX_MESSAGE_BYTES + 1)], frames(2)):
                while publisher.recv() != b"\x01":  # a subscription to everything
                    pass
                for message in messages:
                    publisher.send(message, copy=False)
    assert events_of(received.result()[1]) == [Gap(sample=100, lost=100)]
    assert "larger than 64 MiB" in caplog.text


def stamped(offset, *stamps, rate=None):
    """A frame with an rx_time, given in microseconds, at each of some indices."""
    tags = [Tag(at, "rx_time", (UInt64(1_700_000_000), time / 1e6)) for at, time in stamps]
    tags += [Tag(offset, "rx_rate", rate)] if rate else []
    return frame(offset, RAMP[offset : offset + 100], tags)


def test_a_jump_in_rx_time_is_an_exact_gap():
    messages = [stamped(0, (0, 0), rate=1e6), stamped(100, (130, 5130)), stamped(300)]
    _, items = heard(messages, 300)
    assert events_of(items) == [Gap(sample=130, lost=5000), Gap(sample=5200, lost=100)]
    assert (items[3].start, items[3].samples[0]) == (5130, 130)
    assert [tag.sample for tag in tags_of(items)] == [0, 5130]


STAMPS = {
    "true": ([(0, (0, 0)), (100, (100, 100), (150, 151))], 1e6, []),
    "stale": ([(0, (0, 7)), (100, (100, 7))], 1e6, []),
    "delayed by a filter": ([(0, (5, 5)), (100,)], 1e6, []),
    "backwards": ([(0, (0, 900)), (100, (120, 0))], 1e6, [120]),
    "clock set": ([(0, (0, 0)), (100, (120, 1e10))], 1e6, [120]),
    "joined late": ([(500,), (600, (620, 9000))], 1e6, [620]),
    "no rate": ([(0, (0, 0), (50, 50)), (100, (100, 100), (150, 900))], None, [50, 150]),
}


@pytest.mark.parametrize("case", STAMPS)
def test_only_a_jump_that_cannot_be_measured_is_a_gap_of_unknown_length(case):
    messages, rate_hz, gaps = STAMPS[case]
    _, items = heard([stamped(*message) for message in messages], 200, rate_hz=rate_hz)
    assert events_of(items) == [Gap(sample=sample, lost=None) for sample in gaps]


def test_an_overflow_is_measured_behind_a_decimator_and_across_a_change_of_rate():
    messages = [stamped(0, (0, 0), rate=4e6), stamped(100, rate=8e6), stamped(200, (200, 175))]
    _, items = heard(messages, 300, rate_hz=1e6)
    retune = Retune(sample=100, rate_hz=2e6, frequency_hz=None)
    assert events_of(items) == [retune, Gap(sample=200, lost=50)]


def test_bare_frames_say_once_that_loss_is_unseen(caplog):
    values = np.arange(12, dtype=np.int16).tobytes()
    info, items = heard([values, values[:5], values], 6, format="ci16_le", channels=2)
    assert (info.channels, samples_of(items).shape) == (2, (6, 2))
    assert events_of(items) == [Gap(sample=3, lost=None)]
    assert caplog.text.count("loss cannot be seen") == 1


@pytest.mark.parametrize("options", ["?key=iq", ""])
def test_keys_are_not_mixed(options):
    zero, one = frames(0, 1)
    _, items = heard([[b"iq", zero], [b"iq2", zero], [b"iq", one]], 200, options)
    assert np.array_equal(samples_of(items), RAMP[:200])


def test_vectors_read_as_one_channel_are_refused():
    with pytest.raises(InputError, match=r"4 times.*--channels"):
        heard([frame(0, RAMP[:100]), frame(25, RAMP[:100])], 200)
