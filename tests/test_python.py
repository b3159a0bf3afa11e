"""The Python interface: its names, `scan`, `table`, and the words of its errors."""

import inspect
import json
import logging
import subprocess
import sys
from contextlib import closing
from dataclasses import fields
from itertools import islice

import msgspec
import numpy as np
import pandas as pd
import psutil
import pytest
from support.chain import TEMPLATE, command, detections_in, frame, publishing, write_capture

import streamdet
from streamdet.cli.main import application
from streamdet.cli.options import DetectorFlags, SourceFlags
from streamdet.detector.options import Options
from streamdet.flow.scan_keywords import ScanKeywords
from streamdet.keywords import for_caller, naming_flags
from streamdet.subspace.options import Options as BlueOptions


@pytest.fixture(autouse=True)
def as_a_program_sees_it(messages_as_written):
    with naming_flags(False):
        yield


def test_every_name_loads_and_none_before_it_is_used():
    assert all(getattr(streamdet, name) for name in streamdet.__all__)
    code = "import streamdet, sys; print(streamdet.__version__, 'numba' in sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed.split() == [streamdet.__version__, "False"]


@pytest.mark.parametrize(
    ("function", "groups"),
    [(streamdet.scan, (SourceFlags, DetectorFlags, Options)), (streamdet.Blue, (BlueOptions,))],
)
def test_every_option_is_an_explicit_keyword_that_help_explains(function, groups):
    parameters = inspect.signature(function).parameters
    explained = {word.strip(",") for word in inspect.getdoc(function).split()}
    wanted = {field.name for group in groups for field in fields(group)}
    assert wanted <= parameters.keys() & explained
    assert all(parameters[field.name].default == field.default for field in fields(groups[-1]))


def test_bursts_declares_the_keywords_that_it_passes_to_scan():
    parameters = inspect.signature(streamdet.scan).parameters.values()
    wanted = {each.name: each.annotation for each in parameters if each.kind is each.KEYWORD_ONLY}
    assert ScanKeywords.__annotations__ == wanted


def test_scan_gives_the_records_of_the_command(tmp_path):
    write_capture(tmp_path / "a.cf32")
    expected = detections_in(tmp_path / "a.cf32", "--rate", "1M", "--start", "50ms")
    samples, _ = streamdet.read_template(TEMPLATE)
    streamdet.design(samples, name="preamble").save(tmp_path / "model.npz")
    for template in (TEMPLATE, str(tmp_path / "model.npz"), [TEMPLATE]):
        found = streamdet.scan(tmp_path / "a.cf32", template, rate_hz=1e6, start="50ms")
        assert expected and json.loads(msgspec.json.encode(list(found))) == expected


def test_scan_names_the_files_of_a_folder_and_takes_mixed_templates(tmp_path):
    other = np.conj(streamdet.qpsk_template(200))
    write_capture(tmp_path / "a.cf32", samples=20_000)
    write_capture(tmp_path / "b.cf32", samples=20_000, template=other)
    found = [(hit.file, hit.template) for hit in streamdet.scan(tmp_path, [TEMPLATE, other])]
    assert found == [
        (str(tmp_path / "a.cf32"), "preamble"),
        (str(tmp_path / "b.cf32"), "template1"),
    ]


def test_scan_goes_on_after_a_gap_and_closes_its_link():
    samples, (burst,) = streamdet.simulate(samples=20_000, snr_db=3)
    frames = [frame(0, samples), frame(25_000, samples), frame(45_000, 0 * samples)]
    with publishing(frames) as endpoint:
        with closing(streamdet.scan(endpoint, TEMPLATE)) as records:
            first, gap, second = islice(records, 3)
        links = [link for link in psutil.Process().net_connections() if link.raddr]
        port = int(endpoint.rpartition(":")[2])
        assert not [k for k in links if k.raddr.port == port and k.status == "ESTABLISHED"]
    assert (first.sample, second.sample) == (burst.sample, burst.sample + 25_000)
    assert gap == streamdet.Gap(sample=20_000, lost=5000)


def test_scan_refuses_samples_and_says_what_takes_them():
    with pytest.raises(streamdet.InputError, match="use `detect`"):
        streamdet.scan(np.zeros(1000), TEMPLATE)


def test_pandas_takes_the_table_as_it_is():
    samples, truth = streamdet.simulate(samples=60_000, snr_db=3, channels=2)
    hits = streamdet.detect(samples, streamdet.qpsk_template())
    hits[0] = msgspec.structs.replace(hits[0], utc="2026-05-04T03:02:01.000500Z", file="é.cf32")
    rows = pd.DataFrame(streamdet.table([streamdet.Gap(sample=0, lost=None), *hits]))
    assert rows["sample"].tolist() == [burst.sample for burst in truth]
    assert rows["gain_1"].tolist() == [complex(*hit.gains[1]) for hit in hits]
    assert rows["utc"][0] == pd.Timestamp("2026-05-04 03:02:01.0005") and pd.isna(rows["utc"][1])
    assert rows["offset_hz"].isna().all() and rows["file"].tolist() == ["é.cf32", "", ""]
    empty = pd.DataFrame(streamdet.table([]))
    assert empty.empty and list(empty) == [name for name in rows if not name.startswith("gain_")]


@pytest.mark.parametrize("keyword", ["rate_hz", "max_offset_hz", "offset_hz", "threads", "pfa"])
def test_text_in_place_of_a_number_is_named(keyword):
    with pytest.raises(streamdet.InputError, match=f"`{keyword}` is '1M': give a number"):
        streamdet.Detector(streamdet.design(streamdet.qpsk_template()), **{keyword: "1M"})


def test_an_error_names_keywords_in_python_and_flags_on_the_command_line(tmp_path, capsys):
    write_capture(tmp_path / "a.cf32", samples=1000)
    with pytest.raises(streamdet.InputError, match="give `rate_hz`") as raised:
        list(streamdet.scan(tmp_path / "a.cf32", TEMPLATE, start="1ms"))
    assert command("detect", tmp_path / "a.cf32", "--template", TEMPLATE, "--start", "1ms") == 1
    assert "give --rate" in capsys.readouterr().err and "--" not in str(raised.value)


def test_a_warning_names_keywords_too(caplog):
    logging.getLogger("streamdet").warning("%d%% are lost: raise %s", 5, "--max-offset")
    assert caplog.messages == ["5% are lost: raise `max_offset_hz`"]


@pytest.mark.parametrize("command_name", ["detect", "blue"])
def test_each_flag_is_reworded_as_its_own_keyword(command_name):
    arguments = application()[command_name].assemble_argument_collection()
    flags = {a.name: a.field_info.name for a in arguments if a.name.startswith("--") and a.show}
    assert flags["--rate"] == "rate_hz"
    assert {flag: for_caller(flag).strip("`") for flag in flags} == flags


@pytest.mark.parametrize(
    ("message", "reworded"),
    [
        ("as I and Q (or give --channels 2)", "as I and Q (or give `channels=2`)"),
        ("give --train 1,000 to 2,000", "give `train` 1,000 to 2,000"),
        (
            "the file's rate: give --rank M, or --gain.",
            "the file's rate: give `rank=M`, or `gain_db`.",
        ),
        ("a--b.cf32, --old.cf32 and '--rate' are names", None),
        ("make it with `streamdet blue --save-projection`", None),
        ("a virtual environment made with --system-site-packages", None),
    ],
)
def test_only_flags_are_reworded(message, reworded):
    assert for_caller(message) == (reworded or message)
