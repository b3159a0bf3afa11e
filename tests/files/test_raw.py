"""Datatypes, names, seeking, pipes, antennas and replay."""

import os
import threading
from itertools import islice

import numpy as np
import pytest
from support.captures import play, read, signal, stored

from streamdet.sources import replay
from streamdet.sources.blocks import blocks
from streamdet.sources.files import open_file
from streamdet.sources.folders import expand
from streamdet.sources.formats import Decoder, encode, parse_datatype
from streamdet.stream import Chunk, Gap, InputError

X = signal()
WIDE = {"f32": "f4", "f64": "f8", "i32": "i4", "u32": "u4", "i16": "i2", "u16": "u2"}
TYPES = {"i8": "i1", "u8": "u1"} | {
    name + order: mark + code
    for name, code in WIDE.items()
    for order, mark in (("_le", "<"), ("_be", ">"))
}


@pytest.fixture
def capture(tmp_path):
    path = tmp_path / "x_1k.cs16"
    path.write_bytes(stored(X, "<i2"))
    return path


@pytest.mark.parametrize("kind", "cr")
@pytest.mark.parametrize("name", TYPES)
def test_every_sigmf_datatype(tmp_path, kind, name):
    samples = X if kind == "c" else X.real
    data = stored(samples, TYPES[name])
    (tmp_path / "x.bin").write_bytes(data)
    got = read(tmp_path / "x.bin", format=kind + name)
    assert got.dtype == samples.dtype and np.array_equal(got, samples)
    assert encode(samples, parse_datatype(kind + name)) == (data, 0)


def test_a_byte_stream_may_be_cut_anywhere():
    decoder, data = Decoder(parse_datatype("ci16_le"), 2), stored(X[:100], "<i2")
    pieces = [decoder.feed(data[at : at + 7]).copy() for at in range(0, len(data), 7)]
    assert np.array_equal(np.concatenate(pieces), X[:100].reshape(-1, 2))


@pytest.mark.parametrize(
    ("name", "datatype", "rate_hz", "frequency_hz"),
    [
        ("g001_433.92M_250k.cu8", "cu8", 250e3, 433.92e6),
        ("G001_868MHZ_1.024MSPS.CS16", "ci16_le", 1.024e6, 868e6),
        ("g001_2.4M.cu8", "cu8", None, 2.4e6),
        ("gqrx_20200102_030405_145800000_1800000_fc.raw", "cf32_le", 1.8e6, 145.8e6),
        ("HackRF-20190802_120000-433_920MHz-2MSps-2MHz.complex16s", "ci8", 2e6, 433.92e6),
        ("x.c32", "ci32_le", None, None),
        ("x.complex32s", "ci16_le", None, None),
        ("dot11n_6.5mbps.cfile", "cf32_le", None, None),
        ("from_100k_to_250k.f32", "rf32_le", None, None),
    ],
)
def test_names(tmp_path, name, datatype, rate_hz, frequency_hz):
    (tmp_path / name).write_bytes(bytes(64))
    source = open_file(tmp_path / name)
    assert (source.info.rate_hz, source.info.frequency_hz) == (rate_hz, frequency_hz)
    assert datatype in source.description


def test_flags_override_the_name(capture):
    source = open_file(capture, format="ri8", rate_hz=5.0, channels=4, frequency_hz=0.0)
    assert (source.info.rate_hz, source.info.frequency_hz) == (5, 0)
    assert play(source)[0].shape == (len(X), 4)


@pytest.mark.parametrize(
    ("name", "flags", "remedy"),
    [
        ("x.bin", {}, "--format"),
        ("x.wav", {}, "no .wav header"),
        ("x.cu8.gz", {"format": "cu8"}, "compressed"),
        ("x.bin", {"format": "cu7"}, "unknown sample format"),
        ("x.cu8", {"channels": 0}, "--channels"),
        ("x.cu8", {"rate_hz": -1.0}, "--rate"),
        ("x.cu8", {"start": 32}, "--start"),
        ("x.sigmf-data", {}, "sigmf-meta is missing"),
        ("x.sigmf", {}, "no SigMF archive"),
    ],
)
def test_refusals_name_the_remedy(tmp_path, name, flags, remedy):
    (tmp_path / name).write_bytes(b"\1" * 64)
    with pytest.raises(InputError, match=remedy):
        open_file(tmp_path / name, **flags)


def test_a_file_cut_mid_sample_is_read_up_to_the_cut(capture, caplog):
    os.truncate(capture, 4 * 100 + 3)
    assert np.array_equal(read(capture), X[:100])
    assert "cut short" in caplog.text


@pytest.mark.parametrize(("suffix", "dtype"), [("cf32", "<f4"), ("cu8", "u1")])
def test_mapped_windows_join_up_and_keep_absolute_indices(tmp_path, monkeypatch, suffix, dtype):
    monkeypatch.setattr("streamdet.sources.reader._WINDOW_BYTES", 100_000)
    samples, path = signal(200_003), tmp_path / f"x_1k.{suffix}"
    path.write_bytes(stored(samples, dtype))
    source = open_file(path, start="1.001s", duration=190_000, chunk_samples=9973)
    index = 1001
    for chunk in source:
        assert chunk.start == index and chunk.samples.flags.writeable
        assert np.array_equal(chunk.samples, samples[chunk.start : chunk.end])
        index = chunk.end
    assert index == 191_001 and source.length == 190_000


def test_a_named_pipe_waits_for_its_writer_without_blocking(tmp_path, caplog):
    os.mkfifo(path := tmp_path / "pipe.cu8")
    source = open_file(path, start=10)
    assert len(next(iter(source)).samples) == 0
    writer = threading.Thread(target=path.write_bytes, args=(stored(X, "u1") + b"\0",))
    writer.start()
    assert np.array_equal(play(source)[0], X[10:])
    writer.join()
    assert "cut short" in caplog.text


def test_one_file_per_antenna(tmp_path, capture, caplog):
    other = signal(5000, seed=2)
    other.tofile(tmp_path / "y_1k.cf32")
    samples = read(f"{capture},{tmp_path / 'y_1k.cf32'}", chunk_samples=999)
    assert np.array_equal(samples, np.column_stack([X[:5000], other]))
    assert "differ in length" in caplog.text
    other.tofile(tmp_path / "z_2k.cf32")
    with pytest.raises(InputError, match="must agree"):
        open_file([capture, tmp_path / "z_2k.cf32"])


def test_a_folder_gives_each_capture_once(tmp_path):
    for name in ("b.cu8", "a.sigmf-meta", "a.sigmf-data", "notes.txt", ".hidden", "c.bin"):
        (tmp_path / name).touch()
    wanted = [str(tmp_path / name) for name in ("a.sigmf-meta", "b.cu8", "c.bin")]
    assert expand([tmp_path, "-"]) == [*wanted, "-"]


def test_blocks_are_even_and_stop_at_a_break():
    items = [Chunk(0, X[:3]), Chunk(3, X[3:11]), Gap(sample=11, lost=9), Chunk(20, X[20:25])]
    got = list(blocks(items, 4))
    assert [(c.start, c.end) for c in got] == [(0, 4), (4, 8), (8, 11), (20, 24), (24, 25)]
    assert all(np.array_equal(c.samples, X[c.start : c.end]) for c in got)


def test_a_loop_counts_on(capture):
    looped = replay.Looped(lambda: open_file(capture, start=3, duration=10))
    chunks = [(c.start, c.samples.tolist()) for c in islice(looped, 3)]
    assert chunks == [(start, X[3:13].tolist()) for start in (3, 13, 23)]


def test_pacing_follows_the_sample_clock(capture, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(replay.time, "monotonic", lambda: now[0])
    monkeypatch.setattr(replay.time, "sleep", lambda seconds: now.append(now.pop() + seconds))
    arrivals = [(now[0], chunk.end / 1000) for chunk in replay.Paced(open_file(capture))]
    assert np.allclose(*np.transpose(arrivals)) and arrivals[-1][1] == len(X) / 1000
