"""Putting a stream together from datagrams, with no socket."""

import struct

import numpy as np
import pytest

from streamdet.stream import InputError
from streamdet.wire.datagrams import BREAK, Reassembler


def body(number):
    """Two samples of 8 bytes."""
    return np.full(2, number + 0.5j, np.complex64).tobytes()


def numbered(*numbers, sender="a"):
    return [(struct.pack("<Q", number) + body(number % BREAK), sender) for number in numbers]


def heard(datagrams, header=None):
    """The stream, with each datagram's samples as their value; and the causes of the skips."""
    skipped = []
    reassembler = Reassembler(8, header, skipped.append)
    for datagram, sender in datagrams:
        reassembler.feed(datagram, sender)
    reassembler.settle()
    parts = [
        int(np.frombuffer(part, np.complex64)[0].real) if isinstance(part, bytes) else ("gap", part)
        for part in reassembler.parts
    ]
    return parts, skipped


TEN = list(range(1, 11))


@pytest.mark.parametrize(
    ("numbers", "parts", "skips"),
    [
        ([1], [1], 0),
        ([*TEN, 14, 15], [*TEN, ("gap", 6), 14, 15], 0),
        ([*TEN, 12, 13, 11, 14], [*TEN, 11, 12, 13, 14], 0),
        ([2, 1, *TEN[2:]], TEN, 0),
        ([*TEN, 9, 10, 11, 13, 13, 12, 9, 10], [*TEN, 11, 12, 13], 5),
        ([*TEN, 2**63, 11], [*TEN, 11], 1),
        ([*TEN, 100_011, 100_012], [*TEN, ("gap", 200_000), 100_011, 100_012], 0),
        ([*TEN, BREAK + 11, BREAK + 12], [*TEN, ("gap", None), 11, 12], 0),
        ([*TEN, *TEN], [*TEN, ("gap", None), *TEN], 0),
        ([501, 502, 503], [("gap", 1000), 501, 502, 503], 0),
    ],
    ids=[
        "one",
        "lost",
        "reordered",
        "swapped-start",
        "repeated",
        "wild",
        "long-loss",
        "break",
        "restart",
        "late",
    ],
)
def test_numbers_decide_the_order_and_count_the_loss(numbers, parts, skips):
    found, skipped = heard(numbered(*numbers))
    assert (found, len(skipped)) == (parts, skips)


def test_under_random_loss_and_reordering_every_sample_is_delivered_or_counted():
    rng = np.random.default_rng(0)
    sent = np.arange(11, 5000)
    kept = sent[rng.random(len(sent)) > 0.3]
    arrived = kept[np.argsort(kept + rng.uniform(0, 6, len(kept)))]
    parts, skipped = heard(numbered(*TEN, *arrived.tolist(), 5000))
    number = 1
    for part in parts:
        assert isinstance(part, tuple) or part == number
        number += part[1] // 2 if isinstance(part, tuple) else 1
    assert (number, skipped) == (5001, [])
    assert [part for part in parts if isinstance(part, int)] == [*TEN, *kept, 5000]


def test_another_sender_is_ignored_until_the_first_has_stopped():
    stray = [(bytes(24), "x"), (b"", "x"), *[(bytes(24), "y")] * 8]
    parts, skipped = heard([*numbered(*TEN), *stray, *numbered(11), *numbered(*TEN, sender="b")])
    assert (parts, len(skipped)) == ([*TEN, 11, ("gap", None), *TEN], 9)


def test_a_cut_datagram_is_skipped_and_leaves_a_gap():
    (cut, _), *rest = numbered(11, 12)
    parts, skipped = heard([*numbered(*TEN), (cut[:-3], "a"), (b"\1", "a"), *rest])
    assert (parts, len(skipped)) == ([*TEN, ("gap", 2), 12], 2)
    bare = [(body(number), "a") for number in TEN]
    assert heard([*bare, (b"abc", "a"), bare[0]])[0] == [*TEN, ("gap", None), 1]


def test_silence_is_not_taken_for_a_header_and_a_given_header_is_obeyed():
    assert heard([(bytes(24), "a")] * 10) == ([0] * 10, [])
    assert heard(numbered(*TEN), "none")[0] == [0] * 10


def test_datagrams_of_another_type_are_an_error():
    with pytest.raises(InputError, match=r"1470 bytes.*--format"):
        heard([(bytes(1470), "a")] * 8)
