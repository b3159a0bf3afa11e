"""From a recording to a template, detections and a picture, through the command line."""

import json
import re

import numpy as np
import pytest
import soundfile
from support import sensors
from support.captures import chunk, kiwi_wav, read, sigmf_pair, stored, wav
from support.shared import shared_path

import streamdet
from streamdet.cli.main import execute
from streamdet.dsp.resample import resample
from streamdet.evaluation import capture_plot
from streamdet.evaluation.diagnosis import likely_cause
from streamdet.evaluation.overview import COLUMNS, survey
from streamdet.evaluation.picture import picture
from streamdet.sources.files import open_file
from streamdet.sources.waveforms.read import read_template
from streamdet.stream import Chunk, Gap, StreamInfo
from streamdet.templates.build import Recipe, build
from streamdet.templates.write import write_template
from streamdet.units import parse_number

RATE = 250_000
SYNC = build(Recipe(hex="930B51DE1ACFFC1D67A8F2C4", modulation="qpsk", sps=4, pulse="rrc"))
STARTS = list(range(3000, 60000, 3001))


def capture(snr_db=10, offset_hz=0, waveform=SYNC):
    """Bursts at random phases, on the 8-bit grid."""
    rng = np.random.default_rng(3)
    samples = rng.normal(0, 0.5**0.5, (64000, 2)) @ [1, 1j]
    for start in STARTS:
        gain = 10 ** (snr_db / 20) * np.exp(2j * np.pi * rng.random())
        samples[start : start + len(waveform)] += gain * waveform
    samples *= np.exp(2j * np.pi * offset_hz / RATE * np.arange(len(samples)))
    return (np.round(samples * 6) / 128).astype(np.complex64)


def run(*arguments):
    assert execute(list(map(str, arguments))) == 0


def detected(capsys, *arguments):
    capsys.readouterr()
    run("detect", *arguments)
    return [json.loads(line) for line in capsys.readouterr().out.splitlines()]


def match(a, b):
    return abs(np.vdot(a, b)) / np.linalg.norm(a) / np.linalg.norm(b)


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_every_format_gives_the_same_events_with_no_flags(tmp_path, capsys):
    samples, folder = capture(), tmp_path / "captures"
    folder.mkdir()
    data = stored(samples, "<i2")
    for name, content in {
        "g001_433.92M_250k.CU8": stored(samples, "u1"),
        "gqrx_20200102_030405_145800000_250000_fc.raw": stored(samples, "<f4"),
        "RTL-SDR-20200102_030405-433_920MHz-250KSps-250KHz.complex16s": stored(samples, "i1"),
        "x_250k.sc16": data,
        "kiwi.wav": kiwi_wav(data, RATE),
        "unfinished.wav": wav(chunk(b"data", data, 0), rate=RATE),
    }.items():
        (folder / name).write_bytes(content)
    pairs = samples.view(np.float32).reshape(-1, 2)
    for subtype in ("PCM_U8", "PCM_16", "PCM_24", "FLOAT"):
        soundfile.write(folder / f"{subtype}.wav", pairs, RATE, subtype)
    soundfile.write(folder / "long.wav", pairs, RATE, format="RF64")
    np.save(folder / "x_250k.npy", samples)
    sigmf_pair(folder / "pair", data, sample_rate=RATE)
    run("play", folder / "kiwi.wav", "--to", folder / "archive.sigmf")
    np.save("sync.npy", SYNC)
    by_file = {}
    for record in detected(capsys, folder, "--template", "sync.npy"):
        record.pop("utc", None)
        by_file.setdefault(record.pop("file"), []).append(record)
    first, *others = by_file.values()
    assert [record["sample"] for record in first] == STARTS
    assert others == [first] * 13


@pytest.mark.parametrize("case", ["dcf77-pn", "eloran-master"])
def test_kiwisdr_files_give_the_events_of_their_plain_copies(case, capsys):
    folder = shared_path(f"captures/{case}")
    recording, template = next(folder.glob("*.wav")), ["--template", folder / "template.npy"]
    rate = ["--rate", open_file(recording).info.rate_hz]
    ours = detected(capsys, recording, *template)
    plain = detected(capsys, folder / "samples.ci16", *rate, *template)
    assert len(plain) >= 29 and all(record.pop("utc") for record in ours)
    assert ours == plain


FSK = ("fsk-sync-ci8", "--rate 1M --max-offset 10k", 2)
# FM audio has one sign. Its weakest frame is too faint for a threshold that must cover both.
SATELLITE = ("satellite-sync-real", "--polarity positive", 3)


@pytest.mark.parametrize(
    ("case", "flags", "most_extra", "making"),
    [
        (*FSK, "--hex 0x67686768 --modulation fsk --deviation 19043 --baud 10k --rate 1M"),
        (*FSK, "CAPTURE --rate 1M --start 213848 --duration 3.2ms --no-refine"),
        (*FSK, "CAPTURE --rate 1M --start 213848 --duration 3200 --max-offset 10k"),
        (*SATELLITE, "--hex 930B51DE --baud 9600 --rate 48k"),
        (*SATELLITE, "CAPTURE --start 23046 --duration 160"),
        (*SATELLITE, "CAPTURE --start 219894 --duration 160"),
        ("dcf77-pn", "", 0, "CAPTURE --start 96877 --duration 9514"),
    ],
)
def test_built_and_cut_templates_find_real_bursts(case, flags, most_extra, making, capsys):
    folder = shared_path(f"captures/{case}")
    facts = json.loads((folder / "case.json").read_text())
    path = folder / facts["file"]
    run(
        "template", *(path if word == "CAPTURE" else word for word in making.split()), "-o", "t.csv"
    )
    found = [hit["sample"] for hit in detected(capsys, path, "--template", "t.csv", *flags.split())]
    errors = abs(np.subtract.outer(facts["truth"], found)).min(axis=1)
    assert errors.max() <= facts["tolerance_samples"]
    assert len(found) <= len(facts["truth"]) + most_extra


def test_refining_a_cut_from_a_selected_channel_removes_its_noise():
    capture(snr_db=0, offset_hz=60_000).tofile("x_250k.cf32")
    cut = ["x_250k.cf32", "--start", STARTS[2], "--duration", len(SYNC)]
    cut += ["--offset", "60k", "--bandwidth", "90k"]
    run("template", *cut, "--no-refine", "-o", "rough.npy")
    run("template", *cut, "-o", "fine.npy")
    # The channel keeps 0.4 of the noise, and 19 occurrences leave a nineteenth of that.
    assert 0.8 < match(np.load("rough.npy"), SYNC) < 0.9
    assert match(np.load("fine.npy"), SYNC) > 0.98


def test_without_a_start_the_strongest_burst_is_cut(capsys):
    capture(snr_db=18).tofile("x_250k.cf32")
    run("template", "x_250k.cf32", "-o", "t.wav")
    assert abs(len(read_template("t.wav")[0]) - len(SYNC)) <= 32
    found = [hit["sample"] for hit in detected(capsys, "x_250k.cf32", "--template", "t.wav")]
    assert np.allclose(found, STARTS, rtol=0, atol=16)


def recipe(capsys, path):
    """Cut and detect, with no flag. Returns what `template` said, and the detections' samples."""
    run("template", path, "-o", "t.csv")
    said = capsys.readouterr().err
    return said, [hit["sample"] for hit in detected(capsys, path, "--template", "t.csv")]


def reported(said, pattern):
    return parse_number(re.search(pattern, said)[1])


@pytest.mark.parametrize(
    ("case", "modulation", "samples_a_symbol"),
    [
        ("skylink-ook", "on-off keying", 129.3),
        ("doorbell-fsk", "FSK", 40.12),
        ("enocean-ask", "on-off keying", 40.01),
        ("homematic-fsk", "FSK", 100.08),
    ],
)
def test_the_recipe_finds_each_packet_of_a_real_sensor_once(
    case, modulation, samples_a_symbol, capsys
):
    folder = shared_path(f"captures/{case}")
    facts = json.loads((folder / "case.json").read_text())
    said, found = recipe(capsys, folder / facts["file"])
    assert len(found) == len(facts["truth"])
    # A packet starts where its power does, which is within a symbol of where its bits do.
    assert np.allclose(found, facts["truth"], rtol=0, atol=samples_a_symbol)
    assert f": {modulation};" in said
    assert reported(said, r"([\d.]+) samples a") == pytest.approx(samples_a_symbol, rel=0.005)


@pytest.mark.parametrize(
    "conditions",
    [{}, {"seed": 1, "snr_db": 12, "impulses": 0.002, "carrier_hz": -60e3, "spread_hz": 1500}],
    ids=["steady", "drifting in impulses"],
)
@pytest.mark.parametrize(
    ("sensor", "modulation", "baud", "common_symbols"),
    [
        (sensors.pulse_width, "on-off keying", 3000, 72),
        (sensors.pulse_distance_rows, "on-off keying", 4000, 98),
        (sensors.manchester, "on-off keying", 8000, 64),
        (sensors.wide_fsk, "FSK", 17240, 48),
        (sensors.gfsk, "FSK", 9600, 48),
        (sensors.four_level, "4-level FSK", 4800, 40),
        (sensors.bpsk, "BPSK", 20000, 48),
    ],
)
def test_the_recipe_cuts_the_common_start_of_simulated_sensors(
    sensor, modulation, baud, common_symbols, conditions, capsys
):
    samples, starts = sensors.capture(sensor, **conditions)
    samples.tofile("x_250k.cf32")
    said, found = recipe(capsys, "x_250k.cf32")
    symbol = RATE / baud
    assert len(read_template("t.csv")[0]) / symbol == pytest.approx(common_symbols, abs=4)
    assert f": {modulation};" in said
    assert reported(said, r"([\d.]+ k?)Bd") == pytest.approx(baud, rel=0.005)
    carrier_hz, spread_hz = conditions.get("carrier_hz", 31e3), conditions.get("spread_hz", 0)
    assert reported(said, r"carrier (\S+ k?)Hz") == pytest.approx(carrier_hz, abs=spread_hz + 200)
    assert len(found) == len(starts) and np.allclose(found, starts, rtol=0, atol=symbol)


def test_a_format_that_cannot_state_the_envelope_says_so(capsys):
    sensors.capture(sensors.pulse_width)[0].tofile("x_250k.cf32")
    run("template", "x_250k.cf32", "-o", "t.npy")
    assert "give detect --envelope" in capsys.readouterr().err
    assert len(detected(capsys, "x_250k.cf32", "--template", "t.npy", "--envelope")) == 6


def test_a_template_too_short_to_detect_with_is_flagged(capsys):
    run("template", "--barker", 7, "-o", "t.csv")
    assert "--sps" in capsys.readouterr().err


@pytest.mark.parametrize(("length", "warnings"), [(8, 1), (128, 0)])
def test_a_short_cut_gets_one_warning_with_a_flag_of_its_own_command(length, warnings, capsys):
    run("play", "sim:samples=100k,snr=15", "--to", "x.cf32")
    run("template", "x.cf32", "--duration", length, "-o", "t.csv")
    notices = capsys.readouterr().err
    assert "averaged" in notices and "--pfa" not in notices
    assert notices.count("short") == notices.count("longer --duration") == warnings


def test_the_simulator_sends_a_template_saved_as_text(capsys):
    run("template", "--m-sequence", 6, "-o", "t.csv")
    assert (
        len(detected(capsys, "sim:samples=100k,snr=9,template=t.csv", "--template", "t.csv")) == 5
    )


def test_a_template_at_another_rate_is_resampled(tmp_path, capsys):
    capture().tofile("x_250k.cf32")
    write_template(tmp_path / "t.csv", resample(SYNC, 1.6), 1.6 * RATE)
    found = detected(capsys, "x_250k.cf32", "--template", "t.csv")
    assert [hit["sample"] for hit in found] == STARTS


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--start 63990 --duration 100 -o t.npy", "within it"),
        ("--start 0 --duration 100 --barker 13 -o t.npy", "not both"),
        ("--start 0 --duration 100 -o x.cf32 --overwrite", "is an input"),
        ("--start 0 --duration 100 --offset 5k -o t.npy", "--rate"),
        ("--start 0 --duration 100 -o t.mat", "would not say"),
        ("-o t.npy", "no burst stands out"),
    ],
)
def test_a_refused_cut_writes_nothing(tmp_path, flags, cause, capsys):
    (samples := capture(snr_db=-20)).tofile("x.cf32")
    assert execute(["template", "x.cf32", *flags.split()]) == 1
    assert cause in capsys.readouterr().err
    assert len(list(tmp_path.iterdir())) == 1 and np.array_equal(read("x.cf32"), samples)


@pytest.mark.parametrize(
    ("samples", "options", "cause"),
    [
        (capture(offset_hz=31_000), {}, r"^a frequency offset of \+3[01],\d\d\d Hz"),
        (capture().conj(), {}, "^I and Q are swapped[^;]*$"),
        (capture(offset_hz=-20_000).conj(), {}, r"swapped.*offset of \+(19|20),"),
        (capture(), {"min_match": 0.999}, "--min-match"),
        (capture(), {"offset_hz": 40e3}, r"offset of [+-]\d{1,2} Hz"),
        (capture(waveform=resample(SYNC, 2)), {}, "2 times the template's sample rate"),
        (capture(snr_db=-60), {}, "no trace"),
        (capture()[:50], {}, "shorter"),
        (0 * capture(), {}, "all zero"),
        (np.frombuffer(stored(capture(), "u1"), np.complex64), {}, "--format"),
    ],
)
def test_the_likely_cause(samples, options, cause):
    samples.tofile("x_250k.cf32")
    models = [streamdet.design(SYNC)]
    assert not streamdet.detect(samples, models, rate_hz=RATE, **options)
    assert re.search(cause, likely_cause(open_file("x_250k.cf32"), models, **options))


def test_the_other_sign_is_named_as_the_cause():
    code = build(Recipe(m_sequence=7))
    samples = np.random.default_rng(5).normal(size=20000).astype(np.float32)
    samples[5000 : 5000 + len(code)] -= 1.5 * code
    samples.tofile("x_250k.rf32")
    models = [streamdet.design(code)]
    assert not streamdet.detect(samples, models, rate_hz=RATE, polarity="positive")
    assert "--polarity" in likely_cause(open_file("x_250k.rf32"), models, polarity="positive")


def test_pulses_without_a_common_phase_need_no_flag():
    pulses = build(Recipe(hex="930B51DE1ACFFC1D", modulation="ook", sps=8))
    phases = np.exp(2j * np.pi * np.random.default_rng(5).random(len(pulses)))
    samples, models = capture(waveform=pulses * phases), [streamdet.design(pulses)]
    assert len(streamdet.detect(samples, models, rate_hz=RATE)) == len(STARTS)
    assert len(streamdet.detect(samples, models, rate_hz=RATE, envelope=True)) == len(STARTS)


@pytest.mark.parametrize("snr_db", [-60, 10])
def test_both_panels_keep_their_size_with_and_without_detections(tmp_path, snr_db):
    models, info = [streamdet.design(SYNC)], StreamInfo(rate_hz=RATE)
    overview = survey([Chunk(0, capture(snr_db))], info, 64000, models)
    with picture(tmp_path / "x.png", capture_plot.INCHES, overwrite=False) as figure:
        capture_plot.draw(figure, overview, "title", "note")
    assert all(axes.get_position().height > 0.2 for axes in figure.axes[:2])


def test_a_picture_of_nothing_found_gives_the_score_and_the_cause(tmp_path, capsys):
    capture().conj().tofile("$x$_250k.cf32")
    np.save("sync.npy", SYNC)
    run("plot", "$x$_250k.cf32", "--template", "sync.npy")
    assert re.search(r"Best score \d.*swapped", capsys.readouterr().err)
    assert (tmp_path / "$x$_250k.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("name", ["sync.npy", "sync.CSV", "sync.wav", "sync.sigmf"])
def test_a_template_of_any_format_can_be_mirrored(tmp_path, name, capsys):
    capture().conj().tofile("x_250k.cf32")
    write_template(tmp_path / name, SYNC, RATE)
    run("template", name, "--start", 0, "--conjugate", "-o", "mirror.csv")
    assert len(detected(capsys, "x_250k.cf32", "--template", "mirror.csv")) == len(STARTS)


def test_short_bursts_show_in_the_overview_of_a_very_long_stream():
    samples, far = capture(offset_hz=50_000), 10**10
    items = [
        Chunk(0, capture(snr_db=-60)),
        Gap(sample=64000, lost=far - 64000),
        Chunk(far, samples),
    ]
    info = StreamInfo(rate_hz=RATE)
    overview = survey(items, info, None, [streamdet.design(SYNC)], offset_hz=50e3)
    assert COLUMNS / 2 < len(overview.spectrum) <= COLUMNS and overview.count == len(STARTS)
    assert overview.found[-1] > overview.threshold > overview.peaks[0] > 0
    columns, cycles = overview.carriers
    assert columns.tolist() == [len(overview.found) - 1]
    assert cycles == pytest.approx([50e3 / RATE], abs=1 / overview.fft_size)
    assert abs(overview.spectrum[-1].argmax() / overview.fft_size - 0.5 - 0.2) < 0.15
