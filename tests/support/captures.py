"""Captures written as other programs write them, and a way to read a source whole."""

import json
import struct

import numpy as np

from streamdet.sources.files import open_file
from streamdet.stream import Chunk


def signal(count=5003, seed=1):
    """IQ on the 8-bit grid, which every datatype holds exactly."""
    steps = np.random.default_rng(seed).integers(-128, 128, (count, 2))
    return (steps / 128).astype(np.float32).view(np.complex64)[:, 0]


def stored(samples, dtype):
    """The bytes of samples in a NumPy type such as "<i2"."""
    values, dtype = np.ascontiguousarray(samples).view(np.float32).astype(float), np.dtype(dtype)
    if dtype.kind != "f":
        values = (values + (dtype.kind == "u")) * 2.0 ** (8 * dtype.itemsize - 1)
    return values.astype(dtype).tobytes()


def chunk(name, body, size=None):
    return name + struct.pack("<I", len(body) if size is None else size) + body


def wav(*chunks, rate=48000):
    """A 16-bit stereo WAV with these chunks after the format."""
    layout = chunk(b"fmt ", struct.pack("<HHIIHH", 1, 2, rate, 4 * rate, 4, 16))
    return chunk(b"RIFF", b"WAVE" + layout + b"".join(chunks))


def kiwi_wav(data, rate=48000):
    pieces = (data[at : at + 2048] for at in range(0, len(data), 2048))
    return wav(*(chunk(b"kiwi", bytes(10)) + chunk(b"data", piece) for piece in pieces), rate=rate)


def sigmf_pair(stem, data, captures=(), **header):
    def core(fields):
        return {f"core:{key}": value for key, value in fields.items()}

    header = core({"datatype": "ci16_le", "version": "1.2.0"} | header)
    meta = {"global": header, "captures": [core(each) for each in captures], "annotations": []}
    stem.with_suffix(".sigmf-data").write_bytes(data)
    stem.with_suffix(".sigmf-meta").write_text(json.dumps(meta))
    return stem.with_suffix(".sigmf-meta")


def play(source):
    """The samples, the gaps and retunes, and the tags."""
    pieces, events, tags = [], [], []
    for item in source:
        if isinstance(item, Chunk):
            pieces.append(item.samples.copy())
            tags += item.tags
        else:
            events.append(item)
    source.close()
    return np.concatenate(pieces or [np.empty(0)]), events, tags


def read(path, **flags):
    return play(open_file(path, **flags))[0]
