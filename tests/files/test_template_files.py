"""Templates as they come out of NumPy, MATLAB and spreadsheets."""

import numpy as np
import pytest
from support.captures import signal

from streamdet.sources.waveforms.read import read_template
from streamdet.stream import InputError
from streamdet.templates.stated import read_stated
from streamdet.templates.write import write_template

IQ = [0.5 + 1j, -0.25 - 2j, 1 + 0j, -1 + 0.5j]
REAL = [0.5, -0.25, 1, -1]


def from_text(tmp_path, text):
    (tmp_path / "t.CSV").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_template(tmp_path / "t.CSV")[0]


@pytest.mark.parametrize(
    ("text", "samples"),
    [
        ("0.5\n-0.25\n1\n-1", REAL),
        ("\ufeff0.5\r\n-0.25\r\n\r\n1\r\n-1\r\n", REAL),
        ("0.5\r-0.25\r1\r-1\r", REAL),
        ("0.5,-0.25,1,-1,\n", REAL),
        ("   5.0e-01  -2.5e-01   1.0e+00  -1.0e+00\n", REAL),
        ("[0.5, -0.25, 1, -1]", REAL),
        (",0\n0,0.5\n1,-0.25\n2,1\n3,-1\n", REAL),
        ("time (s),value\n0,0.5\n0.1,-0.25\n0.2,1\n0.3,-1\n", REAL),
        ('My sync word\n""\nvalue\n0.5\n-0.25\n1\n-1\n""\n', REAL),
        ("value,note\n0.5,checked\n-0.25,\n1\n-1,last\n", REAL),
        ("0.5,1\n-0.25,-2\n1,0\n-1,0.5\n", IQ),
        ("0.5 -0.25 1 -1\n1 -2 0 0.5\n", IQ),
        ("My sync word of 2020\n\nI;Q\n0,5;1\n-0,25;-2\n1;0\n-1;0,5\n;\n", IQ),
        ('"I","Q"\n"0,5","1"\n"-0,25","-2"\n"1","0"\n"-1","0,5"\n', IQ),
        ("n\tImag\tReal\n0\t1\t0.5\n1\t-2\t−0.25\n2\t0\t1\n3\t0.5\t-1\n", IQ),
        ("I,Q,note\n0.5,1,first\n-0.25,-2\n1,0\n-1,0.5,last\n", IQ),
        ("0.5+1i,-0.25-2i,1+0i,-1+0.5i\n", IQ),
        ("% made by MATLAB\n 0.5 + 1.0i\n-0.25 - 2.0i\n 1.0 + 0.0i\n-1.0 + 0.5i\n", IQ),
        ("# name: t\n (0.5,1)\n (-0.25,-2)\n (1,0)\n (-1,0.5)\n", IQ),
        (" (5e-01+1e+00j)\n (-2.5e-01+-2e+00j)\n (1+0j)\n (-1+5e-01j)\n", IQ),
    ],
)
def test_text(tmp_path, text, samples):
    got = from_text(tmp_path, text)
    assert got.tolist() == samples and np.iscomplexobj(got) == (samples is IQ)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no numbers"),
        ("1\n2\nthree\n", "line 3: 'three'"),
        ("1\n#REF!\n1\n", "line 2"),
        ("I,Q\nn/a,1\n2,3\n4,5\n", "line 2"),
        ("0.5\n(0.25)\n1\n", "line 2"),
        ("1.2.3\n1\n", "line 1"),
        ("1,2\n3\n4,5\n", "line 2 has no value in column 2"),
        ("I,Q\n1,\n-1,\n1,\n", "line 2 has no value in column 2"),
        ("I,Q\n,0\n1,1\n-1,1\n", "line 2 has no value in column 1"),
        ("# rate_hz = 48,000\n1\n-1\n", "t.CSV: its rate_hz '48,000' is not a number"),
        ("# rate_hz = 48 000\n1\n-1\n", "'48 000' is not a number"),
        ("# rate_hz = 48 kS/s\n1\n-1\n", "'48 kS' is not a number"),
        ('value\n""\n1\n-1\n', "line 2 has no value"),
        ('1\n""\n-1\n', "line 2 has no value"),
        ("I,Q\n1,1\n0,5,1\n1,-1\n", "line 3 has 3 values under 2"),
        ("value\nabout 0.5\n1\n-1\n", "line 2: .* title or a sample"),
        ("value\n0,707\n-0,707\n0,25\n", "decimal comma"),
        ("a,b\n1,#REF!\n-1,#REF!\n", "line 2"),
        ("1,2\n,3\n4,5\n", "line 2"),
        ("1,2,3\n4,5,6\n7,8,9\n", "3 × 3"),
        ("0,1\n1,-1\n2,1\n3,1\n", "index"),
        ("0,707\n-0,707\n0,25\n", "decimal comma"),
        ("magnitude,phase\n1,0\n1,3.14\n1,0\n", "magnitude and phase"),
        ("1\n2\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_unclear_text_names_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        from_text(tmp_path, text)


@pytest.mark.parametrize(
    "line",
    [
        "# rate_hz = 48 kHz",
        "% rate_hz: 48 k",
        "# rate_hz = 48000 Hz, measured",
        "# rate_hz = 48000 given",
        "# rate_hz = 48000 m-sequence",
        "# rate_hz = 48000 k=7",
        "# rate_hz = 4.8e+04,",
        '"# rate_hz = 48000.0",',
    ],
)
def test_the_rate_is_read_with_its_unit(tmp_path, line):
    (tmp_path / "t.csv").write_text(f"{line}\nI,Q\n1,1\n-1,1\n")
    assert read_template(tmp_path / "t.csv")[1] == 48000


@pytest.mark.parametrize("kind", ["csv", "sigmf", "sigmf-meta", "wav", "npy", "cf32"])
def test_what_is_written_reads_back(tmp_path, kind):
    write_template(tmp_path / f"t.{kind}", signal(83), 48000.0)
    samples, rate_hz = read_template(tmp_path / f"t.{kind}")
    assert np.array_equal(samples, signal(83))
    assert rate_hz == (None if kind in ("npy", "cf32") else 48000)


def test_integers_in_an_array_are_not_scaled(tmp_path):
    np.save(tmp_path / "t.npy", np.array([[1, 0, 0, 1]], np.uint8))
    assert read_template(tmp_path / "t.npy")[0].tolist() == [1, 0, 0, 1]


@pytest.mark.parametrize(
    ("name", "size", "cause"),
    [("t.cf32", 0, "empty"), ("t.cu8", 21 * 10**6, "too many"), ("t.bin", 8, "template's name")],
)
def test_unusable_files(tmp_path, name, size, cause):
    (tmp_path / name).write_bytes(bytes(size))
    with pytest.raises(InputError, match=cause):
        read_template(tmp_path / name)


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ("# max_offset_hz = 3k", {"max_offset_hz": 3000}),
        ("# max-offset = 3 kHz", {"max_offset_hz": 3000}),
        ('"% Max_Offset: 3000",,', {"max_offset_hz": 3000}),
        ("# envelope = TRUE;", {"envelope": True}),
        ("# envelope = false", {}),
    ],
)
def test_a_comment_states_an_option(tmp_path, line, options):
    assert list(from_text(tmp_path, f"{line}\r\n0.5\r\n-0.25\r\n1\r\n-1\r\n")) == REAL
    assert read_stated(tmp_path / "t.CSV") == options


def test_a_remark_on_the_envelope_leaves_the_template_readable(tmp_path, caplog):
    (tmp_path / "t.txt").write_text("% Envelope: raised cosine\n0.5\n-0.25\n")
    assert read_stated(tmp_path / "t.txt") == {}
    assert "neither true nor false" in caplog.text
