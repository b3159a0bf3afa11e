"""Fuzz the parsers of ZeroMQ, UDP and SpyServer data. Anything but a clear refusal is a failure.

pip install atheris
python tools/fuzz_wire.py -max_total_time=60
"""

import io
import logging
import struct
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris
import numpy as np

from streamdet.stream import Gap, InputError, StreamInfo, Tag

PARSERS = ["streamdet.wire", "streamdet.sources.zeromq_frames", "streamdet.sources.spyserver"]

with atheris.instrument_imports(include=PARSERS):
    from streamdet.sources import spyserver
    from streamdet.sources.radio import Samples, Tuning
    from streamdet.sources.zeromq_frames import Unpacker
    from streamdet.wire import pmt
    from streamdet.wire.clock import Clock, tells_time
    from streamdet.wire.datagrams import Reassembler
    from streamdet.wire.description import Description, described_header
    from streamdet.wire.messages import Message, decode_message, encode_message
    from streamdet.wire.overflow import Overflows


def seeds() -> list[bytes]:
    description = Description(info=StreamInfo(rate_hz=1e6), origin=1)
    value = {"a": [1, 2**40, 0.5, 1j], "b": pmt.Pair(None, np.ones(2, np.complex64))}
    tags = [Tag(0, "rx_time", (pmt.UInt64(1), 0.5)), Tag(1, "mine", value)]
    tags.append(Tag(1, "rx_time", (pmt.UInt64(2), 0.25)))
    message = Message(Gap(sample=1, lost=2), 0, description)
    frames = [described_header(0, tags, description) + bytes(16), encode_message(message)]
    numbers = (*range(1, 10), 11, 10, 5000, 5001, 2**33)
    datagrams = [
        b"".join(bytes([8 + size, 0]) + struct.pack(form, n, 8 + size) for n in numbers) + bytes(2)
        for size, form in ((8, "<QQ"), (16, "<QH14x"))
    ]
    device = struct.pack("<12I", 1, 7, 10**7, 9 * 10**6, 8, 1, 21, 24 * 10**6, 2**30, 12, 0, 0)
    sync = struct.pack("<9I", 1, 10, *[10**8] * 7)
    bodies = [(0, device), (1, sync), (101, bytes(8)), (1, sync), (100, bytes(8)), (103, bytes(8))]
    session = b"".join(
        struct.pack("<5I", 2 << 24, kind, 0, n, len(body)) + body
        for n, (kind, body) in enumerate(bodies)
    )
    return [*frames, *datagrams, session]


def parse_datagrams(data: bytes) -> None:
    """Each datagram follows two bytes: its length, and who sends it or whether a pause comes."""
    reassembler, incoming = Reassembler(4, None, lambda cause: None), io.BytesIO(data)
    with suppress(InputError):
        while len(head := incoming.read(2)) == 2 and not reassembler.ended:
            reassembler.feed(incoming.read(head[0]), head[1] & 31)
            if head[1] & 128:
                reassembler.settle()
        reassembler.settle()
    for part in reassembler.parts:
        assert len(part) % 4 == 0 if isinstance(part, bytes) else part is None or 0 < part < 2**48


def parse_spyserver(data: bytes) -> None:
    for tuning in (Tuning(), Tuning(rate_hz=2.5e6, frequency_hz=1e8, gain_db=5)):
        with suppress(InputError, OSError):
            for reading in spyserver.converse(io.BytesIO(data), len, spyserver.Options(), tuning):
                assert not isinstance(reading, Samples) or reading.values.dtype == np.complex64


def parse(data: bytes) -> None:
    parse_datagrams(data)
    parse_spyserver(data)
    with suppress(pmt.Malformed):
        pmt.encode(pmt.decode(data))
    with suppress(pmt.Malformed):
        decode_message(data)
    with suppress(pmt.Malformed):
        piece = Unpacker(None, None).unpack(memoryview(data))
        # Whatever is accepted may be timed and sent on.
        clock = Clock(1e6)
        clock.observe(piece.tags)
        clock.at(0)
        for rate_hz in (1e6, None):
            overflows = Overflows()
            for tag in filter(tells_time, piece.tags):
                overflows.gap_at(tag.sample, tag.value, rate_hz)
        described_header(0, piece.tags, piece.description or Description(info=StreamInfo()))


if __name__ == "__main__":
    logging.disable()
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(seeds()):
            Path(corpus, str(number)).write_bytes(seed)
        atheris.Setup([*sys.argv, corpus], parse)
        atheris.Fuzz()
