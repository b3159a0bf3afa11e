"""SigMF's rules, as a reader and as a writer, and folders that hold our own results."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest
import sigmf
from support.captures import play, read, sigmf_pair, signal, stored
from support.chain import LOOK, command, records, write_capture

from streamdet.sources.files import open_file
from streamdet.sources.folders import expand
from streamdet.stream import Gap, InputError
from streamdet.units import format_time

X = signal()
DATA = stored(X, "<i2")


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def stamped(*times, **more):
    """A recording at 1 kS/s with a capture for each second's samples."""
    captures = [
        {"sample_start": 1000 * at, "datetime": f"2016-12-31T23:59:{time}Z"}
        | {key: values[at] for key, values in more.items()}
        for at, time in enumerate(times)
    ]
    return open_file(sigmf_pair(Path("x"), DATA, captures, sample_rate=1000))


@pytest.mark.parametrize(
    ("times", "gaps"),
    [
        (("00.000", "01.250", "02.250"), [Gap(sample=1000, lost=250)]),
        (("00.000", "01.001", "01.999"), []),
        (("00", "02", "12"), [Gap(sample=2000, lost=9000)]),
        (("05.000", "03.000"), [Gap(sample=1000, lost=None)]),
        (("05.000", "05.000", "05.000"), []),
        (("59.500", "60.500"), []),
    ],
)
def test_a_jump_in_datetime_is_a_gap(times, gaps):
    samples, events, _ = play(stamped(*times))
    assert np.array_equal(samples, X) and events == gaps


def test_an_index_is_believed_before_a_clock_that_is_a_little_off():
    events = play(
        stamped("00.000", "01.500", "02.900", "09.000", global_index=(0, 1400, 2400, 3400))
    )[1]
    assert events == [Gap(sample=1000, lost=400), Gap(sample=3400, lost=None)]


def test_a_leap_second_is_read():
    (tag,) = play(stamped("60.25"))[2]
    assert format_time(tag.value) == "2017-01-01T00:00:00.250000Z"


def test_a_collection_is_an_array_in_its_own_order(tmp_path):
    for name, samples in (("a", X), ("b", X[::-1])):
        sigmf_pair(Path(name), stored(samples, "<i2"), [{"sample_start": 0, "frequency": 1e6}])
    sigmf.SigMFCollection(["b.sigmf-meta", "a.sigmf-meta"]).tofile("all.sigmf-collection")
    array = np.column_stack([X[::-1], X])
    assert np.array_equal(read("all.sigmf-collection"), array)
    assert expand(["."]) == ["all.sigmf-collection"]
    with tarfile.open("all.sigmf", "w") as tar:
        for path in tmp_path.glob("*.sigmf-*"):
            tar.add(path, path.name if path.stem == "all" else f"{path.stem}/{path.name}")
    assert np.array_equal(read("all.sigmf"), array)

    tuples = {"collection": {"core:streams": [["b", "00"], ["a", "00"]]}}
    Path("all.sigmf-collection").write_text(json.dumps(tuples))
    assert np.array_equal(read("all.sigmf-collection"), array)
    sigmf_pair(Path("a"), DATA, [{"sample_start": 0, "frequency": 2e6}])
    with pytest.raises(InputError, match="differ in frequency"):
        open_file("all.sigmf-collection")


def test_an_extension_is_passed_over_only_if_it_is_optional():
    extension = {"name": "packed", "version": "1.0.0", "optional": True}
    for extensions in ([extension], {"antenna": "optional"}):
        assert np.array_equal(read(sigmf_pair(Path("x"), DATA, extensions=extensions)), X)
    with pytest.raises(InputError, match="extension 'packed'"):
        open_file(sigmf_pair(Path("x"), DATA, extensions=[extension | {"optional": False}]))


def test_dataset_decides_which_file_holds_the_samples():
    Path("other.bin").write_bytes(DATA)
    meta = sigmf_pair(Path("x"), bytes(400), dataset="other.bin")
    assert np.array_equal(read(meta), X)
    with pytest.raises(InputError, match=r"describes other\.bin"):
        open_file("x.sigmf-data")
    with tarfile.open("x.sigmf", "w") as tar:
        for name in ("x.sigmf-meta", "other.bin"):
            tar.add(name, f"x/{name}")
    assert np.array_equal(read("x.sigmf"), X)
    # Version 0.1.0 wrote annotations that name another recording's data.
    Path("other.bin").rename("other.sigmf-data")
    assert np.array_equal(read(sigmf_pair(Path("x"), b"", dataset="other.sigmf-data")), X)


def test_annotations_enclose_the_burst_in_frequency():
    np.save("narrow.npy", np.convolve(np.repeat(X[:64], 16), np.hanning(48)))
    scene = "sim:template=narrow.npy,offset=200k,samples=40k,snr=10"
    assert command("play", scene, "--to", "x.cf32") == 0
    flags = "--template narrow.npy --rate 1M --frequency 100M --offset 200k"
    assert command("detect", "x.cf32", *flags.split(), "--to", "a.sigmf-meta", "--to", "b/") == 0
    for path in (Path("a.sigmf-meta"), *Path("b").glob("*meta")):
        recording = sigmf.fromfile(path)
        recording.validate()
        note = recording.get_annotations()[0]
        assert 100.16e6 < note["core:freq_lower_edge"] < 100.19e6
        assert 100.21e6 < note["core:freq_upper_edge"] < 100.24e6


def test_a_folder_gives_each_burst_once_whatever_results_it_holds(capsys):
    write_capture(Path("x.cf32"), 40_000)
    assert command("play", "x.cf32", "--to", "y.sigmf-meta") == 0
    for capture in ("x.cf32", "y.sigmf-meta"):
        to = (f"found-{capture[0]}.sigmf-meta", f"bursts-{capture[0]}/", f"{capture[0]}.ndjson")
        assert command("detect", capture, *LOOK, *(f"--to={each}" for each in to)) == 0
    Path("z.bin").write_bytes(Path("x.cf32").read_bytes())
    sigmf_pair(Path("z"), b"", datatype="cf32_le", dataset="z.bin")
    Path("z.sigmf-data").unlink()
    capsys.readouterr()
    assert command("detect", ".", *LOOK) == 0
    files = [hit["file"] for hit in records(capsys.readouterr().out)]
    assert files == [name for name in ("x.cf32", "y.sigmf-meta", "z.sigmf-meta") for _ in "12"]
    assert expand(["found-x.sigmf-meta", "x.cf32"]) == ["x.cf32"]
    assert len(expand(["bursts-x"])) == 2
