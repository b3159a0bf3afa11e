"""Files that shrink or grow while they are read."""

import os
import subprocess
import sys
from contextlib import nullcontext
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from support.captures import play, signal
from support.chain import LOOK, command, started, write_capture

from streamdet.flow import cluster
from streamdet.flow.inputs import open_input
from streamdet.sinks.base import Feed
from streamdet.sinks.files import open_file_sink
from streamdet.sources import reader
from streamdet.sources.files import open_file
from streamdet.stream import Chunk, Gap, InputError, StreamInfo

X = signal(100_000)

CUT_UNDER_THE_DETECTOR = """
import os, sys, numpy, streamdet
from streamdet.sources.files import open_file
from streamdet.sources.simulator import qpsk_template
from streamdet.stream import InputError
path, other = sys.argv[1:]
detector = streamdet.Detector(streamdet.design(qpsk_template()), threads=2)
innocent = iter(open_file(other))
held = next(innocent).samples
found = []
try:
    for chunk in open_file(path):
        os.truncate(path, 8 * 100_000)
        found += detector.process(chunk.samples)
except InputError as error:
    print(len(found), error)
assert numpy.array_equal(held, numpy.fromfile(other, "c8")) and not list(innocent)
"""


def test_a_file_cut_under_the_detector_is_an_error_and_no_crash(tmp_path):
    write_capture(path := tmp_path / "x.cf32", 1_000_000)
    X.tofile(other := tmp_path / "y.cf32")
    out = subprocess.check_output([sys.executable, "-c", CUT_UNDER_THE_DETECTOR, path, other])
    # Five bursts lie before the cut, and the zeros that replace the rest hold none.
    assert int(out.split()[0]) <= 5 and b"x.cf32 shrank" in out


def test_a_fault_in_someone_elses_map_still_ends_the_process(tmp_path):
    X.tofile(path := tmp_path / "x.cf32")
    code = """if True:
        import os, sys, numpy
        from streamdet.sources.files import open_file
        held = next(iter(open_file(sys.argv[1])))
        theirs = numpy.memmap(sys.argv[1])
        os.truncate(sys.argv[1], 0)
        theirs.sum()"""
    assert subprocess.run([sys.executable, "-c", code, path], timeout=300).returncode < 0


def test_samples_that_are_passed_on_are_never_made_up(tmp_path):
    np.tile(X, 10).tofile(path := tmp_path / "x.cf32")
    with started("play", path, "--to", "-", text=False) as process:
        data = process.stdout.read(8)
        os.truncate(path, 1000)
        data += process.stdout.read()
        assert process.wait() == 1 and b"shrank" in process.stderr.read()
    assert 0 < len(data) < 10 * X.nbytes and np.tile(X, 10).tobytes().startswith(data)


@pytest.fixture
def impatient(monkeypatch):
    """A file is finished if one look finds it unchanged."""
    monkeypatch.setattr(reader, "QUIET_S", 0)
    monkeypatch.setattr(reader, "_POLL_S", 0)


def follow(spec, grow):
    """The samples and events of a source, calling ``grow`` whenever it has delivered samples."""
    pieces, events = [], []
    with open_input(spec) as source:
        for item in source.items:
            if not isinstance(item, Chunk):
                events.append(item)
            elif len(item.samples):
                pieces.append(item.samples.copy())
                grow()
    return np.concatenate(pieces), events


@pytest.mark.parametrize("kind", ["cf32", "wav", "npy", "sigmf-meta"])
def test_a_recording_is_followed_until_it_stops_growing(tmp_path, impatient, kind, caplog):
    sink = open_file_sink(path := f"{tmp_path}/x.{kind}", "samples")
    sink.begin(Feed(info=StreamInfo(rate_hz=1000.0)))
    chunks = [Chunk(0, X[:9000]), Chunk(9000, X[9000:9100]), Chunk(9150, X[9100:])]
    sink.write_samples(chunks.pop(0))
    samples, events = follow(path, lambda: chunks and sink.write_samples(chunks.pop(0)))
    assert np.array_equal(samples, X) and events == [Gap(sample=9100, lost=50)]
    assert "cut short" not in caplog.text


def test_antennas_are_followed_although_they_grow_by_parts_of_samples(tmp_path, impatient, caplog):
    paths = [tmp_path / "a.cf32", tmp_path / "b.cf32"]
    pieces = [X.tobytes()[at : at + 100_001] for at in range(0, X.nbytes, 100_001)]

    def grow():
        for path in paths if pieces else ():
            with path.open("ab") as file:
                file.write(pieces[0])
        del pieces[:1]

    grow()
    samples, _ = follow(",".join(map(str, paths)), grow)
    assert np.array_equal(samples, np.column_stack([X, X])) and "WARNING" not in caplog.text


def test_a_cluster_says_that_it_read_a_growing_file_in_part(tmp_path, monkeypatch, caplog):
    X.tofile(path := tmp_path / "x.cf32")

    def submit(job, share, pure):
        np.tile(X, 2).tofile(path)
        return SimpleNamespace(result=partial(job, share))

    monkeypatch.setattr(cluster, "connect", lambda _: nullcontext(SimpleNamespace(submit=submit)))
    assert command("detect", path, *LOOK, "--cluster", 1) == 0
    assert "has grown" in caplog.text


def test_a_reader_that_wants_one_length_is_told_of_growth(tmp_path, caplog):
    X[:100].tofile(path := tmp_path / "x.cf32")
    source = open_file(path)
    X.tofile(path)
    assert len(play(source)[0]) == source.length == 100 and "has grown" in caplog.text
    source = open_file(path)
    X[:100].tofile(path)
    with pytest.raises(InputError, match="shrank"):
        play(source)
