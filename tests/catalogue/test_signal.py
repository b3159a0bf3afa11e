"""Naming a signal: settings, tuning, the user's own entries, and the commands that take them."""

import json
from pathlib import Path

import numpy as np
import pytest
from support.peers import run_peer
from support.signals import add, noise

import streamdet
from streamdet.catalogue.entry import names
from streamdet.catalogue.signal import Signal
from streamdet.cli.main import execute
from streamdet.flow.detecting import Detecting, Search
from streamdet.stream import InputError, Retune, StreamInfo

BEACON = """
title = "A beacon"
[waveform]
hex = "930B51DE1ACFFC1D"
[iq]
frequency = "433.92M"
bandwidth = "40k"
max-offset = "1k"
[settings.baud]
default = "10k"
sets = "baud"
"""
STARTS = [20_000, 50_000]


@pytest.fixture(autouse=True)
def beacon(tmp_path, monkeypatch):
    """Two bursts 500 Hz above 433.92 MHz, in a capture tuned 60 kHz below that."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "beacon.toml").write_text(BEACON)
    samples = np.random.default_rng(0).normal(size=(80_000, 2)) @ [1, 1j]
    burst = np.repeat([int(bit) * 2 - 1 for bit in f"{0x930B51DE1ACFFC1D:b}"], 25)
    for start in STARTS:
        samples[start : start + len(burst)] += burst
    samples *= np.exp(2j * np.pi * 60.5 / 250 * np.arange(len(samples)))
    samples.astype(np.complex64).tofile("x_433.86M_250k.cf32")


def records(capsys, flags):
    assert execute(["detect", "x_433.86M_250k.cf32", *flags.split()]) == 0
    return [json.loads(line) for line in capsys.readouterr().out.splitlines()]


def test_an_entry_brings_its_template_its_channel_and_its_search(capsys):
    found = records(capsys, "--signal beacon.toml")
    assert np.allclose([hit["sample"] for hit in found], STARTS, rtol=0, atol=2)
    assert np.allclose([hit["offset_hz"] for hit in found], 60_500, rtol=0, atol=30)
    scanned = streamdet.scan("x_433.86M_250k.cf32", signal="beacon.toml")
    assert [hit.sample for hit in scanned] == [hit["sample"] for hit in found]


@pytest.mark.parametrize("flags", [" --offset 0", " --max-offset 0", ":baud=12k"])
def test_the_users_options_prevail_even_at_zero(flags, capsys):
    assert records(capsys, f"--signal beacon.toml{flags}") == []


def test_plot_and_bench_take_a_signal(capsys):
    assert execute(["plot", "x_433.86M_250k.cf32", "--signal", "beacon.toml"]) == 0
    assert "2 detections" in capsys.readouterr().err
    assert execute(["bench", "--signal", "beacon.toml", "--rate", "250k", "--seconds", "0.05"]) == 0


def test_a_saved_template_keeps_the_search_of_its_signal(capsys):
    assert execute(["template", "--signal", "beacon.toml", "--rate", "250k", "-o", "t.csv"]) == 0
    assert len(records(capsys, "--template t.csv --offset 60k")) == 2
    assert records(capsys, "--template t.csv --offset 60k --max-offset 0") == []


def test_a_model_says_which_options_it_drops(capsys):
    assert execute(["template", "--signal", "beacon.toml", "--rate", "250k", "-o", "t.csv"]) == 0
    assert execute(["design", "t.csv", "-o", "m.npz"]) == 0
    assert "give detect --max-offset 1000" in capsys.readouterr().err


def test_the_gnu_radio_block_takes_a_signal():
    code = """
from gnuradio import blocks, gr
from streamdet.gnuradio.detector import DetectorBlock
block = DetectorBlock(signal="beacon.toml", rate_hz=250e3, offset_hz=60e3, max_offset_hz=0)
top, sink = gr.top_block(), blocks.vector_sink_c()
top.connect(blocks.file_source(8, "x_433.86M_250k.cf32"), block, sink)
top.run()
print(sum(str(tag.key) == "corr_start" for tag in sink.tags()))
"""
    assert run_peer("-c", code).split()[-1] == str(len(STARTS))


def test_the_channel_follows_a_retune():
    info = StreamInfo(rate_hz=250e3, frequency_hz=433.86e6)
    stage = Detecting(Search([], {}, [Signal("beacon.toml")]), info)
    stage.mark(Retune(sample=0, rate_hz=250e3, frequency_hz=433.95e6))
    assert stage.detector.options.offset_hz == -30e3


def test_every_channel_in_the_stream_is_sought():
    rng, fitted = (
        np.random.default_rng(1),
        Signal("ais").fit(StreamInfo(rate_hz=250e3, frequency_hz=162.01e6)),
    )
    template, stream = next(iter(fitted.templates.values())), noise(rng, 100_000)
    for at, hz in ((20_000, -35e3), (20_100, 15e3)):
        add(stream, at, template * np.exp(2j * np.pi * hz / 250e3 * np.arange(len(template))), 10)
    found = streamdet.detect(stream, template, rate_hz=250e3, **fitted.options)
    assert [(hit.sample, round(hit.offset_hz, -2)) for hit in found] == [
        (20_000, -35e3),
        (20_100, 15e3),
    ]


def test_several_values_give_a_template_each():
    fitted = Signal("gps:prn=3+17").fit(StreamInfo(rate_hz=2.4e6))
    assert {name: len(each) for name, each in fitted.templates.items()} == {
        "gps:prn=3": 48_000,
        "gps:prn=17": 48_000,
    }


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--signal adbs", "did you mean 'adsb'"),
        ("--signal gps:sat=3", "no setting 'sat'"),
        ("--signal gps:prn=33", "choose from 1, 2"),
        ("--signal gps:3", "NAME=VALUE"),
        ("--signal ccsds:baud=fast", "not a number"),
        ("--signal ccsds:baud=0.1", "a template has"),
        ("--signal ccsds:baud=0.5", "lower rate"),
        ("--signal ais", "outside this stream"),
        ("--signal wifi", "too few"),
        ("--signal audio.toml", "audio"),
        ("--signal beacon.toml --signal ccsds", "different channels"),
        ("--signal beacon.toml --to beacon.toml --overwrite", "beacon.toml"),
        ("--signal absent.toml", "absent.toml"),
    ],
)
def test_what_cannot_be_sought_is_refused(flags, cause, capsys):
    Path("audio.toml").write_text('title = "Audio alone"\n[waveform]\nbarker = 13\n[audio]\n')
    assert execute(["detect", "x_433.86M_250k.cf32", *flags.split()]) == 1
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("max-offset", "max-ofset", "did you mean 'max-offset'"),
        ('"930B51DE1ACFFC1D"', "0x930B", "in quotes"),
        ("[iq]", "", r"add \[iq\]"),
        ("[iq]", "[IQ]", "unknown field"),
        ("[iq]", 'modulation = "qam"\n[iq]', "'qam' is unknown: choose from bpsk, qpsk"),
        ("[iq]", 'modulation = "GMSK"\n[iq]', "did you mean 'gmsk'"),
        ("[iq]", "bt = 0.3\n[iq]", "applies only to"),
        ("[iq]", "[iq", "line 5"),
        ('default = "10k"', "", "needs a default"),
    ],
)
def test_a_mistake_in_an_entry_is_named(old, new, cause, tmp_path):
    (tmp_path / "beacon.toml").write_text(BEACON.replace(old, new))
    with pytest.raises(InputError, match=cause):
        Signal("beacon.toml").fit(StreamInfo(rate_hz=250e3))


def test_the_list_has_every_entry_and_a_printed_entry_can_be_used(tmp_path, capsys):
    assert execute(["signals"]) == 0
    assert [
        line[:8].strip() for line in capsys.readouterr().out.splitlines() if line[0] != " "
    ] == (names())
    assert execute(["signals", "dmr"]) == 0
    (tmp_path / "mine.toml").write_text(capsys.readouterr().out)
    assert len(Signal("mine.toml").fit(StreamInfo(rate_hz=48e3)).templates) == 4


def test_the_command_names_both_channels(tmp_path, caplog):
    np.save(tmp_path / "x.npy", noise(np.random.default_rng(2), 20_000))
    flags = ["--rate", "250k", "--frequency", "162M", "--signal", "ais"]
    assert execute(["detect", str(tmp_path / "x.npy"), *flags]) == 0
    assert "--offset -25000 --offset 25000" in caplog.text
