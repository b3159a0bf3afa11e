"""Fuzz the frame, PMT and message parsers. Anything but Malformed is a failure.

pip install atheris
python tools/fuzz_wire.py -max_total_time=60
"""

import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris
import numpy as np

from streamdet.stream import Gap, StreamInfo, Tag

with atheris.instrument_imports(include=["streamdet.wire", "streamdet.sources.zeromq_frames"]):
    from streamdet.sources.zeromq_frames import Unpacker
    from streamdet.wire import pmt
    from streamdet.wire.clock import Clock
    from streamdet.wire.description import Description, described_header
    from streamdet.wire.messages import Message, decode_message, encode_message


def seeds() -> list[bytes]:
    description = Description(info=StreamInfo(rate_hz=1e6), origin=1)
    value = {"a": [1, 2**40, 0.5, 1j], "b": pmt.Pair(None, np.ones(2, np.complex64))}
    tags = [Tag(0, "rx_time", (pmt.UInt64(1), 0.5)), Tag(1, "mine", value)]
    message = Message(Gap(sample=1, lost=2), 0, description)
    return [described_header(0, tags, description) + bytes(16), encode_message(message)]


def parse(data: bytes) -> None:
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
        described_header(0, piece.tags, piece.description or Description(info=StreamInfo()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(seeds()):
            Path(corpus, str(number)).write_bytes(seed)
        atheris.Setup([*sys.argv, corpus], parse)
        atheris.Fuzz()
