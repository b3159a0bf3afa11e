"""Properties of the frame and PMT parsers, and of endpoints."""

import struct
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from streamdet.sources.zeromq_frames import Unpacker
from streamdet.stream import Gap, InputError, StreamInfo, Tag
from streamdet.wire import pmt
from streamdet.wire.description import ALIGNMENT, Description, described_header
from streamdet.wire.endpoint import Inlet, Outlet, parse_endpoint
from streamdet.wire.frames import MAGIC, decode_frame, encode_header
from streamdet.wire.messages import Message, decode_message, encode_message

seeded = settings(derandomize=True, deadline=None, database=None)
DTYPES = ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8", "c8", "c16"]
scalars = st.one_of(
    st.none(),
    st.booleans(),
    st.text(max_size=8),
    st.integers(-(2**63), 2**63 - 1),
    st.integers(0, 2**64 - 1).map(pmt.UInt64),
    st.floats(),
    st.complex_numbers(),
    arrays(st.sampled_from(DTYPES), st.integers(0, 3)),
)
values = st.recursive(
    scalars,
    lambda inner: st.one_of(
        st.lists(inner, max_size=3),
        st.lists(inner, max_size=3).map(tuple),
        st.dictionaries(st.text(max_size=4), inner, min_size=1, max_size=3),
        st.builds(pmt.Pair, scalars, inner),
    ),
    max_leaves=8,
)
tags = st.lists(st.builds(Tag, st.integers(0, 2**62), st.text(max_size=4), values), max_size=3)
DESCRIPTION = Description(info=StreamInfo(rate_hz=1e6), origin=7)


@seeded
@given(values)
def test_a_value_survives_and_no_prefix_of_it_is_accepted(value):
    data = pmt.encode(value)
    assert repr(pmt.decode(data)) == repr(value)
    assert pmt.encode(pmt.decode(data)) == data
    for length in range(len(data)):
        with pytest.raises(pmt.Malformed):
            pmt.decode(data[:length])


@seeded
@given(st.integers(0, 2**62), tags, st.binary(max_size=40))
def test_a_frame_survives_with_its_items_aligned(offset, tags, payload):
    frame = decode_frame(encode_header(offset, tags) + payload)
    assert (frame.offset, repr(frame.tags), frame.payload) == (offset, repr(tags), payload)
    assert len(described_header(offset, tags, DESCRIPTION)) % ALIGNMENT == 0


@settings(seeded, max_examples=300)
@given(st.data())
def test_damage_raises_nothing_but_malformed(data):
    frame = described_header(5, [Tag(5, "a", {"b": (1, 2.0)})], DESCRIPTION) + bytes(16)
    message = encode_message(Message(Gap(sample=1, lost=2), 0, DESCRIPTION))
    for whole, parse in ((frame, Unpacker(None, None).unpack), (message, decode_message)):
        at = data.draw(st.integers(0, len(whole)))
        damaged = whole[:at] + data.draw(st.binary(max_size=4)) + whole[at + 1 :]
        with suppress(pmt.Malformed):
            assert parse(memoryview(damaged))


@pytest.mark.parametrize(
    "data",
    [
        b"\x07" * 100_000,
        b"\x0c\x00\x00\x00\x01" * 100_000,
        b"\x08\xff\xff\xff\xff" + b"\x06" * 200_000,
        b"\x0a\x0b\xff\xff\xff\xff\x01\x00",
    ],
    ids=["pairs", "tuples", "many values", "long vector"],
)
def test_limits(data):
    with pytest.raises(pmt.Malformed):
        pmt.decode(data)
    with pytest.raises(pmt.Malformed):
        decode_frame(MAGIC + struct.pack("<QQQ", 0, 2**64 - 1, 0) + data)


def test_a_long_dict_is_not_deep_and_an_old_one_is_read():
    long = {str(number): number for number in range(1000)}
    assert pmt.decode(pmt.encode(long)) == long
    old = pmt.Pair(pmt.Pair("a", 1), pmt.Pair(pmt.Pair("b", 2), None))
    assert pmt.decode(pmt.encode(old)) == {"a": 1, "b": 2}


def test_bare_samples_that_begin_like_a_header_stay_samples():
    unpacker = Unpacker(None, None)
    unpacker.unpack(memoryview(bytes(64)))
    data = MAGIC + np.random.default_rng(0).bytes(61)
    assert unpacker.unpack(memoryview(data)).samples.tobytes() == data


def test_endpoints_default_to_loopback():
    outlet = parse_endpoint("tcp://:5555?tags=off&pattern=push", Outlet)
    assert (outlet.address, outlet.bind, outlet.tags) == ("tcp://127.0.0.1:5555", True, False)
    assert parse_endpoint("ipc://a?bind", Inlet).bind


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ("tcp://127.0.0.1", "not an endpoint"),
        ("tcp://127.0.0.1:70000", "not an endpoint"),
        ("tcp://:1?patern=push", "did you mean 'pattern'"),
        ("tcp://:1?queue=0", "queue"),
        ("tcp://:1?pattern=push&key=a", "only PUB/SUB"),
    ],
)
def test_bad_endpoints(spec, words):
    with pytest.raises(InputError, match=words):
        parse_endpoint(spec, Outlet)
