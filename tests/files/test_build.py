"""Built templates, against the properties that define them."""

import re

import numpy as np
import pytest
from lora_phy import LoRaTransmitter
from support.shared import shared_path

from streamdet.cli.main import execute
from streamdet.stream import InputError
from streamdet.templates.build import Recipe, build


def made(rate_hz=None, duration=None, **fields):
    return build(Recipe(**fields), rate_hz, duration)


def cyclic_sidelobes(samples):
    return np.fft.ifft(abs(np.fft.fft(samples)) ** 2)[1:]


@pytest.mark.parametrize("length", [2, 3, 4, 5, 7, 11, 13])
def test_barker_sidelobes_are_at_most_one(length):
    code = made(barker=length)
    assert len(code) == length and abs(np.correlate(code, code, "full")[length:]).max() == 1


@pytest.mark.parametrize("degree", range(2, 17))
def test_m_sequence_sidelobes_are_minus_one(degree):
    code = made(m_sequence=degree)
    assert len(code) == 2**degree - 1 and np.allclose(cyclic_sidelobes(code), -1)


@pytest.mark.parametrize(("length", "root"), [(63, 25), (64, 3), (839, 129)])
def test_zadoff_chu_has_no_cyclic_sidelobes(length, root):
    assert np.allclose(cyclic_sidelobes(made(zadoff_chu=length, root=root)), 0)


def test_a_chirp_sweeps_its_band():
    samples = made(1e6, "1ms", chirp_hz=-2e5)
    frequency_hz = np.diff(np.unwrap(np.angle(samples))) * 1e6 / (2 * np.pi)
    assert np.allclose(frequency_hz, np.linspace(99900, -99700, 999))


def test_bit_order_and_line_coding():
    assert made(hex="0x1F", modulation="ook", lsb_first=True).tolist() == [1, 1, 1, 1, 1, 0, 0, 0]
    assert made(bits="10", manchester=True, sps=2).tolist() == [1, 1, -1, -1, -1, -1, 1, 1]
    assert len(made(48000, bits="1" * 100, baud=7000)) == 686


def test_nrzi_changes_level_at_a_zero_and_differential_coding_at_a_one():
    assert made(bits="01111110", nrzi=True, modulation="ook").tolist() == [1] * 7 + [0]
    assert made(bits="10110", differential=True).tolist() == [1, 1, -1, 1, 1]
    assert made(bits="10", differential=True, manchester=True, invert=True).tolist() == [-1, 1] * 2


def test_four_level_fsk_has_the_tones_of_dmr():
    samples = made(48e3, bits="01 00 10 11", modulation="4fsk", baud=4800, deviation_hz=1944)
    tones_hz = np.angle(samples[1::10] / samples[::10]) * 48e3 / (2 * np.pi)
    assert np.allclose(tones_hz, [1944, 648, -648, -1944])


@pytest.mark.parametrize(("spreading", "rate_hz"), [(7, 125e3), (10, 500e3)])
def test_a_lora_preamble_is_that_of_another_modulator(spreading, rate_hz):
    theirs = LoRaTransmitter(spreading, 125e3, rate_hz, preamble_len=8).modulate(np.zeros(0, "u2"))
    assert np.allclose(made(rate_hz, lora=spreading, sync_word="0x34"), theirs)


def test_an_ofdm_symbol_is_the_inverse_transform_after_its_prefix():
    samples = made(symbols="1, 1j, 5, -1", modulation="ofdm", sps=8, prefix=0.25, null_centre=True)
    assert np.allclose(np.fft.fft(samples[2:]) / 4, [0, -1, 0, 0, 0, 0, 1, 1j])
    assert np.allclose(samples[:2], samples[-2:])


def test_8psk_neighbours_differ_in_one_bit():
    turns = np.angle(made(bits="000 001 011 010 110 111 101 100", modulation="8psk")) / np.pi * 4
    assert np.allclose(turns % 8, range(8))


def test_raised_cosines_are_free_of_intersymbol_interference():
    symbols = made(m_sequence=6)
    assert np.allclose(made(m_sequence=6, sps=5, pulse="rc", rolloff=0.25)[2::5], symbols)
    pulse = made(bits="0" * 8 + "1" + "0" * 8, modulation="ook", sps=5, pulse="rrc")
    matched = np.convolve(made(m_sequence=6, sps=5, pulse="rrc"), pulse / 5, "same")
    assert np.allclose(matched[2::5][8:-8], symbols[8:-8], atol=0.01)


def test_gmsk_turns_a_quarter_cycle_per_symbol_and_is_narrower_than_msk():
    smooth, sharp = (made(hex="00FF5A", modulation=kind, sps=8) for kind in ("gmsk", "msk"))
    assert np.angle(smooth[100] / smooth[92]) == pytest.approx(np.pi / 2)
    assert abs(np.diff(smooth, 3)).max() < 0.5 * abs(np.diff(sharp, 3)).max()


@pytest.mark.parametrize(
    ("case", "rate_hz", "fields"),
    [
        ("satellite-sync-real", 48e3, {"hex": "930B51DE", "baud": 9600}),
        (
            "ert-meter-ook",
            None,
            {"bits": f"{0x1F2A60:b}", "modulation": "ook", "manchester": True, "sps": 78},
        ),
        (
            "fsk-sync-ci8",
            1e6,
            {"hex": "67686768", "modulation": "fsk", "sps": 100, "deviation_hz": 19043},
        ),
    ],
)
def test_independent_templates_are_reproduced(case, rate_hz, fields):
    theirs, ours = np.load(shared_path(f"captures/{case}/template.npy")), made(rate_hz, **fields)
    assert abs(np.vdot(theirs, ours)) > 0.99 * np.linalg.norm(theirs) * np.linalg.norm(ours)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({}, "one of"),
        ({"bits": "102"}, "only 0 and 1"),
        ({"barker": 6}, "no Barker"),
        ({"m_sequence": 4, "taps": "4,2"}, "primitive"),
        ({"zadoff_chu": 63, "root": 21}, "factor"),
        ({"bits": "101", "modulation": "qpsk"}, "2 bits"),
        ({"bits": "10", "modulation": "fsk"}, "--deviation"),
        ({"bits": "10", "baud": 5.0}, "--rate"),
        ({"bits": "10", "sps": 1e12}, "a template has"),
        ({"symbols": "1,x"}, "write numbers"),
        ({"lora": 13}, "5 to 12"),
        ({"bits": "10", "nrzi": True, "differential": True}, "give one"),
    ],
)
def test_impossible_recipes(fields, cause):
    with pytest.raises(InputError, match=cause):
        made(**fields)


@pytest.mark.parametrize(
    ("flags", "misfit"),
    [
        ("--barker 13 --root 1", "--root"),
        ("--barker 13 --taps 3", "--taps"),
        ("--barker 13 --rolloff 0.35", "--rolloff"),
        ("--barker 13 --bt 0.3", "--bt"),
        ("--barker 13 --duration 20", "--duration"),
        ("--barker 13 --fm-audio", "--fm-audio"),
        ("--barker 13 --sync-word 34", "--sync-word"),
        ("--barker 13 --prefix 0.25", "--prefix"),
        ("--barker 13 --format cu8", "--format"),
        ("--barker 13 --channels 2", "--channels"),
        ("--barker 13 --frequency 1M", "--frequency"),
        ("--barker 13 --offset 0", "--offset"),
        ("--barker 13 --no-refine", "--no-refine"),
        ("--hex 2D --modulation qpsk --nrzi", "--nrzi"),
        ("--zadoff-chu 63 --modulation bpsk", "--modulation"),
        ("--chirp 1k --rate 8k --duration 99 --sps 4", "--sps"),
        ("--chirp 1k --rate 8k --duration 99 --manchester", "--manchester"),
        ("--lora 7 --rate 1M --pulse rrc", "--pulse"),
        ("--signal ble --rate 4M --bt 0.3", "--bt"),
        ("t.txt --channels 2", "--channels"),
        ("t.txt --duration 5", "--duration"),
        ("x.cf32 --no-refine --min-match 0.5", "--min-match"),
        ("x.cf32 --envelope --max-offset 1k", "--max-offset"),
    ],
)
def test_a_flag_that_would_change_nothing_is_refused(flags, misfit, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.savetxt("t.txt", np.ones(20))
    np.ones(2000, np.complex64).tofile("x.cf32")
    assert execute(["template", *flags.split(), "-o", "out.csv"]) == 1
    assert re.search(f"{misfit} (applies only|does not apply)", capsys.readouterr().err)
    assert not (tmp_path / "out.csv").exists()
