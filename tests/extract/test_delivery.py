"""How much of each burst is cut, and the ways in which it leaves `detect`."""

import numpy as np
import pytest
import sigmf
from support.chain import command, records
from support.packets import RATE_HZ, Link

import streamdet
from streamdet.extract.options import Delivery
from streamdet.flow.detecting import Detecting, Search
from streamdet.stream import Burst, Chunk, Gap, StreamInfo

LINK = Link(payload=300)
SENT, STREAM = LINK.send(4, 20)
STREAM = STREAM.astype(np.complex64)
OPTIONS = {"max_offset_hz": 5e3, "min_match": 0.7}


def cut(items, template=LINK.template, **delivery):
    search, info = Search([streamdet.design(template)], OPTIONS), StreamInfo(rate_hz=RATE_HZ)
    stage, outputs = Detecting(search, info, ["bursts"], delivery=Delivery(**delivery)), []
    for item in items:
        outputs += stage.process(item) if isinstance(item, Chunk) else stage.interrupt(item)
        outputs += stage.drain()
    return [output for output in [*outputs, *stage.flush()] if isinstance(output, Burst)]


def pieces(stream, size):
    return (Chunk(at, stream[at : at + size]) for at in range(0, len(stream), size))


def test_spans_are_samples_or_times():
    bursts = cut([Chunk(0, STREAM)], before="0.1ms", after=30)
    assert len(bursts) == 4
    for burst in bursts:
        assert (burst.start, burst.lead) == (burst.detection.sample - 100, 100)
        assert np.array_equal(burst.samples, STREAM[burst.start :][: 100 + 256 + 30])


@pytest.mark.parametrize(
    "delivery",
    [{"after": "end"}, {"corrected": True, "symbol_rate_hz": 250e3}, {"corrected": True}],
)
def test_bursts_do_not_depend_on_how_the_stream_arrives(delivery):
    whole, small = (cut(pieces(STREAM, size), **delivery) for size in (10**6, 211))
    assert len(whole) == 4
    for a, b in zip(whole, small, strict=True):
        assert a.start == b.start and np.array_equal(a.samples, b.samples)


def test_the_pauses_of_on_off_keying_do_not_end_it():
    rng = np.random.default_rng(0)
    keyed = np.repeat(np.append(rng.integers(0, 2, 399), 1), 10)
    stream = 0.05 * rng.standard_normal((20_000, 2)) @ [1, 1j]
    stream[5000:9000] += keyed
    bursts = cut([Chunk(0, stream.astype(np.complex64))], keyed[:640], before=0, after="end")
    assert bursts[0].start == 5000
    assert 4000 <= sum(len(burst.samples) for burst in bursts) < 4100


def test_in_continuous_framing_each_burst_ends_where_the_next_begins():
    frames = LINK.waveform(SENT.ravel(), np.arange(-500, 4 * SENT.size) / 4)
    stream = frames + 0.02 * np.random.default_rng(0).standard_normal(len(frames))
    bursts = cut([Chunk(0, stream.astype(np.complex64))], before=0, after="end")
    assert [len(burst.samples) for burst in bursts] == [4 * 364] * 4


def test_an_endless_transmission_is_cut(monkeypatch, caplog):
    monkeypatch.setattr("streamdet.extract.cutter._LONGEST", 5000)
    stream = LINK.waveform(
        np.append(LINK.preamble, LINK.symbols(5000)), np.arange(-500, 20_000) / 4
    )
    stream += 0.02 * np.random.default_rng(0).standard_normal(len(stream))
    (burst,) = cut(pieces(stream.astype(np.complex64), 1000), before=0, after="end")
    assert len(burst.samples) == 256 + 5000
    assert "was cut at 5,000 samples" in caplog.text


def test_nothing_after_a_gap_joins_a_burst():
    end = cut([Chunk(0, STREAM)])[0].detection.sample + 600
    items = [Chunk(0, STREAM[:end]), Gap(sample=end, lost=5), Chunk(end + 5, STREAM[end:])]
    assert len(cut(items, before=0, after=2000)[0].samples) == 600
    first = cut(items, corrected=True, after=2000)[0]
    assert len(first.samples) == 2256 and np.abs(first.samples[700:]).max() < 1e-3


@pytest.fixture
def detect(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    STREAM.tofile("in.cf32")
    np.save("preamble.npy", LINK.template)
    words = "detect in.cf32 --rate 1M --frequency 100M --template preamble.npy --max-offset 5k"
    return lambda more: command(*f"{words} --min-match 0.7 {more}".split())


CORRECTED = "--corrected --symbol-rate 250k --after 1200"


def test_corrected_bursts_as_sigmf(detect, tmp_path):
    assert detect(f"{CORRECTED} --before 40 --to bursts/") == 0
    paths = sorted(tmp_path.glob("bursts/*.sigmf-meta"))
    wanted = streamdet.bursts("in.cf32", "preamble.npy", rate_hz=1e6, **OPTIONS)
    for path, symbols, raw in zip(paths, SENT, wanted, strict=True):
        recording = sigmf.sigmffile.fromfile(path)
        recording.validate()
        assert recording.get_global_field("core:sample_rate") == 250e3
        centre_hz = recording.get_captures()[0]["core:frequency"]
        assert centre_hz == pytest.approx(100e6 + raw.detection.offset_hz, abs=200)
        (annotation,) = recording.get_annotations()
        assert (annotation["core:sample_start"], annotation["core:sample_count"]) == (10, 64)
        assert recording.read_samples()[10:] == pytest.approx(symbols, abs=0.45)


def test_corrected_bursts_on_standard_output(detect, capfdbinary):
    assert detect(CORRECTED) == 0
    lines = records(capfdbinary.readouterr().out.decode())
    samples = np.array([line["samples"] for line in lines]) @ [1, 1j]
    assert samples == pytest.approx(SENT, abs=0.45)
    assert {(line["type"], line["burst_rate_hz"]) for line in lines} == {("detection", 250e3)}
    assert detect(f"{CORRECTED} --to-format cf32") == 0
    assert np.array_equal(np.frombuffer(capfdbinary.readouterr().out, "c8"), samples.ravel())


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--corrected --to hits.csv", "no destination takes bursts"),
        ("--after 1ms --to-format cf32 --to bursts/", "is for standard output"),
        ("--corrected --to-format ri16", "are IQ"),
        ("--symbol-rate 250k --to bursts/", "need --corrected"),
        ("--after soon --to bursts/", "soon"),
    ],
)
def test_refusals_leave_no_file(detect, capsys, tmp_path, words, message):
    assert detect(words) == 1
    assert message in capsys.readouterr().err
    assert {path.name for path in tmp_path.iterdir()} == {"in.cf32", "preamble.npy"}
