"""Files from GNU Radio's own File Meta Sink."""

import os

import numpy as np
import pytest
from support.captures import play, read, signal
from support.peers import run_peer

from streamdet.sources.files import open_file
from streamdet.stream import Gap, Retune

X = signal()
RECORD = """
import sys, numpy, pmt
from gnuradio import blocks, gr
folder = sys.argv[1]
x = numpy.fromfile(f"{folder}/x.cf32", numpy.complex64)

def tag(offset, key, value):
    if key == "rx_time":
        value = pmt.make_tuple(pmt.from_uint64(value[0]), pmt.from_double(value[1]))
    else:
        value = pmt.from_double(value)
    return gr.tag_utils.python_to_tag((offset, pmt.intern(key), value, pmt.PMT_F))

def record(name, source, size, kind, detached=False):
    top = gr.top_block()
    sink = blocks.file_meta_sink(
        size, f"{folder}/{name}", 1000, 1, kind, True, 700, pmt.make_dict(), detached
    )
    top.connect(source, sink)
    top.run()
    sink.close()

tags = [
    tag(0, "rx_time", (1600000000, 0.5)), tag(0, "rx_freq", 1e6), tag(1000, "other", 1.0),
    tag(2000, "rx_freq", 2e6), tag(3000, "rx_time", (1600000003, 0.75)),
]
for name in ("inline.dat", "detached.dat"):
    record(name, blocks.vector_source_c(x, False, 1, tags), 8, blocks.GR_FILE_FLOAT, name[0] == "d")
record("plain.dat", blocks.vector_source_c(x), 8, blocks.GR_FILE_FLOAT)
record("vector.dat", blocks.vector_source_c(x[:5000], False, 4), 32, blocks.GR_FILE_FLOAT)
shorts = (x.view(numpy.float32) * 32768).astype(int).tolist()
record("short.dat", blocks.vector_source_s(shorts, False, 2), 4, blocks.GR_FILE_SHORT)
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("meta")
    X.tofile(folder / "x.cf32")
    run_peer("-c", RECORD, folder)
    return folder


@pytest.mark.parametrize("name", ["inline.dat", "detached.dat", "detached.dat.hdr"])
def test_tags_become_times_retunes_and_gaps(folder, name):
    source = open_file(folder / name)
    samples, events, tags = play(source)
    assert np.array_equal(samples, X)
    assert (source.info.rate_hz, source.info.frequency_hz) == (1000, 1e6)
    assert events == [
        Retune(sample=2000, rate_hz=1e3, frequency_hz=2e6),
        Gap(sample=3000, lost=250),
    ]
    times = [(tag.sample, tag.value) for tag in tags]
    assert times == [(0, (1600000000, 0.5)), (3250, (1600000003, 0.75))]


def test_untagged_vector_and_integer_streams(folder):
    samples, events, tags = play(open_file(folder / "plain.dat"))
    assert np.array_equal(samples, X) and not events and not tags
    assert np.array_equal(read(folder / "vector.dat"), X[:5000].reshape(-1, 4))
    assert np.array_equal(read(folder / "short.dat"), X)


def test_the_last_segment_of_a_killed_sink_is_read(folder, tmp_path):
    data = bytearray((folder / "plain.dat").read_bytes())
    length_at = data.rindex(b"bytes") + len(b"bytes") + 1
    data[length_at : length_at + 8] = bytes(8)
    (tmp_path / "killed.dat").write_bytes(data)
    assert np.array_equal(read(tmp_path / "killed.dat"), X)
    os.truncate(tmp_path / "killed.dat", length_at)
    assert np.array_equal(read(tmp_path / "killed.dat"), X[:4900])
