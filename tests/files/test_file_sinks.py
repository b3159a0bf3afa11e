import csv
import json
import subprocess
import sys

import numpy as np
import pytest
import sigmf
import soundfile
from msgspec.structs import replace
from support.captures import chunk, kiwi_wav, play, read, sigmf_pair, signal, stored, wav

from streamdet.cli.options import OutputFlags
from streamdet.cli.streaming import open_session
from streamdet.output import atomic_write
from streamdet.sinks.base import Feed
from streamdet.sinks.files import open_file_sink
from streamdet.sources.files import open_file
from streamdet.stream import Burst, Chunk, Detection, Gap, InputError, Retune, StreamInfo, Tag

X = signal()
FEED = Feed(info=StreamInfo(rate_hz=1000.0, frequency_hz=1e6))
HIT = Detection(
    sample=1200, template="=sync", score=12.5, match=0.9, snr_db=3.0, phase_rad=-1.0,
    offset_hz=None, fraction=0.1, amplitude=2.0, length=64, utc="2020-01-01T00:00:01.200000Z",
)  # fmt: skip


def started(path, product, feed=FEED):
    sink = open_file_sink(str(path), product)
    sink.begin(feed)
    return sink


def validated(path):
    recording = sigmf.fromfile(str(path))
    recording.validate()
    return recording


def test_records_are_readable_before_the_sink_closes(tmp_path):
    sinks = [started(tmp_path / f"x.{kind}", "events") for kind in ("jsonl", "json", "csv")]
    for sink in sinks:
        sink.write_event(HIT)
        sink.write_event(Gap(sample=5, lost=None))
    lines = [json.loads(line) for line in (tmp_path / "x.jsonl").read_text().splitlines()]
    assert lines[0]["score"] == 12.5 and lines[1] == {"type": "gap", "sample": 5, "lost": None}
    assert json.loads((tmp_path / "x.json").read_text()) == lines
    hit, gap = csv.DictReader((tmp_path / "x.csv").read_text().splitlines())
    assert (hit["template"], hit["phase_rad"], gap["type"]) == ("'=sync", "-1.0", "gap")
    for sink in sinks:
        sink.close()


FILL_THE_DISK = """
import resource, sys
from streamdet.sinks.base import Feed
from streamdet.sinks.files import open_file_sink
from streamdet.stream import Detection, StreamInfo
resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
for path in sys.argv[1:]:
    sink = open_file_sink(path, "events")
    sink.begin(Feed(info=StreamInfo()))
    try:
        while True:
            sink.write_event({hit!r})
    except OSError as error:
        print(error.filename)
"""


def test_a_full_disk_leaves_whole_records(tmp_path):
    paths = [tmp_path / f"x.{kind}" for kind in ("jsonl", "csv", "sigmf-meta")]
    command = [sys.executable, "-Bc", FILL_THE_DISK.format(hit=HIT), *paths]
    assert subprocess.check_output(command, text=True).split() == list(map(str, paths))
    assert {json.loads(line)["sample"] for line in paths[0].read_text().splitlines()} == {1200}
    assert {row["lost"] for row in csv.DictReader(paths[1].read_text().splitlines())} == {""}
    assert validated(paths[2]).get_annotations()


def test_nothing_is_overwritten_unasked_and_an_input_never(tmp_path):
    meta = sigmf_pair(tmp_path / "x", b"data")
    with pytest.raises(InputError, match="--overwrite"):
        open_file_sink(str(meta), "events")
    output = OutputFlags(to=(str(meta),), overwrite=True)
    for product in ("events", "samples"):
        with (
            pytest.raises(InputError, match="is an input"),
            open_session(output, product, [tmp_path / "x.sigmf-data"]),
        ):
            pass


def test_a_failed_atomic_write_leaves_the_old_file(tmp_path):
    (path := tmp_path / "x").write_text("old")
    with pytest.raises(ZeroDivisionError), atomic_write(path, overwrite=True) as file:
        file.write(b"new")
        raise ZeroDivisionError
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"


@pytest.mark.parametrize("kind", ["cf32", "cu8", "ci24", "npy", "wav", "sigmf-meta", "sigmf"])
def test_recordings_read_back(tmp_path, kind):
    sink = started(path := tmp_path / f"x.{kind}", "samples")
    sink.write_samples(Chunk(0, X[:1000]))
    if kind != "sigmf":
        assert np.array_equal(read(path), X[:1000])
    sink.write_samples(Chunk(1000, X[1000:]))
    sink.close()
    assert np.array_equal(read(path), X)
    if kind == "npy":
        assert np.array_equal(np.load(path), X)
    elif kind == "wav":
        assert np.array_equal(soundfile.read(path)[0] @ [1, 1j], X)
    elif kind.startswith("sigmf"):
        assert np.array_equal(validated(path).read_samples(), X)


def test_a_wav_recording_past_4_gb_is_rf64(tmp_path):
    sink = started(path := tmp_path / "x.wav", "samples")
    sink.count = 6 * 10**8
    with path.open("wb") as file:
        file.truncate(file.write(sink.header()) + 8 * sink.count)
    assert soundfile.info(path).frames == open_file(path).length == 6 * 10**8


def test_clipping_is_reported(tmp_path, caplog):
    sink = started(tmp_path / "x.cs8", "samples")
    sink.write_samples(Chunk(0, np.array([2 + 0.5j], np.complex64)))
    sink.close()
    assert "1 values beyond" in caplog.text


def test_a_sigmf_recording_keeps_gaps_retunes_and_times(tmp_path):
    events = [Gap(sample=100, lost=400), Retune(sample=600, rate_hz=1000.0, frequency_hz=2e6)]
    sink = started(path := tmp_path / "x.sigmf-meta", "samples")
    sink.write_samples(Chunk(0, X[:100], [Tag(0, "rx_time", (10**9, 0.25))]))
    for event, start in zip(events, (500, 600), strict=True):
        sink.write_event(event)
        sink.write_samples(Chunk(start, X[:100]))
    sink.close()
    validated(path)
    _, replayed, tags = play(open_file(path))
    assert replayed == events and (tags[1].sample, tags[1].value) == (500, (10**9, 0.75))


@pytest.mark.parametrize("value", [1.5, "noon", (10,), (10, float("nan"))])
def test_a_sigmf_recording_passes_over_an_rx_time_that_is_no_time(tmp_path, value):
    sink = started(path := tmp_path / "x.sigmf-meta", "samples")
    sink.write_samples(Chunk(0, X, [Tag(0, "rx_time", value)]))
    sink.close()
    samples, _, tags = play(open_file(path))
    assert np.array_equal(samples, X) and not tags


@pytest.mark.parametrize("kind", ["raw", "wav", "kiwi", "gapped"])
def test_annotations_point_at_the_captures_own_samples(tmp_path, kind):
    data, index = stored(X, "<i2"), 1200
    if kind == "gapped":
        captures = [{"sample_start": 0, "global_index": 0}, {"sample_start": 9, "global_index": 59}]
        capture, index = sigmf_pair(tmp_path / "x", data, captures), 1150
    else:
        capture = tmp_path / ("x.cs16" if kind == "raw" else "x.wav")
        capture.write_bytes(
            {"raw": data, "wav": wav(chunk(b"data", data)), "kiwi": kiwi_wav(data)}[kind]
        )
    source = open_file(capture)
    feed = Feed(info=source.info, name=str(capture), layout=source.layout)
    sink = started(path := tmp_path / "found.sigmf-meta", "events", feed)
    sink.write_event(HIT)
    sink.close()
    (note,) = validated(path).get_annotations()
    assert (note["core:sample_start"], note["core:sample_count"]) == (index, 64)
    if kind == "gapped":
        assert "core:dataset" not in validated(path).get_global_info()
        (tmp_path / "found.sigmf-data").symlink_to("x.sigmf-data")
    if kind != "kiwi":
        assert np.array_equal(read(path), X)
        assert np.array_equal(validated(path).read_samples(index, 64), X[index : index + 64])


def test_each_burst_is_a_valid_recording(tmp_path):
    sink = started(f"{tmp_path}/bursts/", "events")
    sink.write_burst(Burst(detection=HIT, samples=X[1100:1364], start=1100, lead=100))
    sink.write_burst(Burst(detection=replace(HIT, sample=0), samples=X[:164], start=0, lead=0))
    first, _ = map(validated, sorted((tmp_path / "bursts").glob("*.sigmf-meta")))
    assert np.array_equal(first.read_samples(), X[1100:1364])
    assert first.get_annotations()[0]["core:sample_start"] == 100
    assert first.get_captures()[0]["core:datetime"] == "2020-01-01T00:00:01.100000Z"
    with pytest.raises(InputError, match="--overwrite"):
        open_file_sink(str(tmp_path / "bursts"), "events")
