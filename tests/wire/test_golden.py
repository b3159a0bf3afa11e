"""Messages captured from GNU Radio's sockets."""

import json

import numpy as np
from support.shared import shared_path

from streamdet.sources.zeromq_frames import Unpacker
from streamdet.wire import pmt
from streamdet.wire.frames import decode_frame, encode_header

NAMES = {bool: "bool", str: "symbol", int: "int", pmt.UInt64: "uint64", float: "double"}
ELEMENTS = {"u": "u", "i": "s", "f": "f", "c": "c"}


def spelled(value):
    """A value in the notation of expected.json."""
    if value is None:
        return {"type": "null"}
    if isinstance(value, pmt.Pair):
        return {"type": "pair", "car": spelled(value.car), "cdr": spelled(value.cdr)}
    if isinstance(value, dict):
        items = [[spelled(key), spelled(item)] for key, item in value.items()]
        return {"type": "dict", "items_in_wire_order": items}
    if isinstance(value, list | tuple):
        kind = "vector" if isinstance(value, list) else "tuple"
        return {"type": kind, "value": [spelled(item) for item in value]}
    if isinstance(value, np.ndarray):
        kind = f"{ELEMENTS[value.dtype.kind]}{8 * value.real.itemsize}vector"
        return {"type": kind, "value": pairs(value) if np.iscomplexobj(value) else value.tolist()}
    if isinstance(value, complex):
        return {"type": "complex", "value": [value.real, value.imag]}
    return {"type": NAMES[type(value)], "value": value}


def pairs(samples):
    return [[z.real, z.imag] for z in samples.ravel().tolist()]


def golden(prefix):
    folder = shared_path("golden")
    cases = json.loads((folder / "expected.json").read_text())["cases"]
    if prefix in cases:
        return cases[prefix]
    return [
        (case, (folder / case["frames"][-1]).read_bytes())
        for name, case in cases.items()
        if name.startswith(prefix)
    ]


def test_values_decode_and_encode_to_the_same_bytes():
    cases = [(case, bytes.fromhex(case["hex"])) for case in golden("pmt_values")] + golden("msg_")
    assert len(cases) == 32
    for case, data in cases:
        assert spelled(pmt.decode(data)) == case["pmt"]
        assert pmt.encode(pmt.decode(data)) == data


def test_a_pdu_from_3_8_has_its_floats_narrowed():
    [(case, data)] = golden("gr38_")
    assert spelled(pmt.decode(data)) == case["pmt"]


def test_stream_frames_are_recognised_and_decoded():
    cases = golden("stream_")
    assert len(cases) == 7
    for case, data in cases:
        piece = Unpacker(None, case["vlen"]).unpack(memoryview(data))
        assert pairs(piece.samples) == case["samples"]
        assert piece.offset == case.get("offset")
        tags = [
            {"offset": t.sample, "key": spelled(t.key), "value": spelled(t.value)}
            | {"srcid": spelled(t.source)}
            for t in piece.tags
        ]
        assert tags == case.get("tags", [])
        if case["pass_tags"]:
            offset, tags, payload = decode_frame(data)
            assert encode_header(offset, tags) + payload == data
