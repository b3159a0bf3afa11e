"""When nothing is found, the diagnosis measures the transmitter, and its advice works."""

import re

import numpy as np
import pytest
from support.chain import command, records
from support.cheap import SYNC, keyed, on_air, packet

CODE = np.random.default_rng(7).integers(0, 2, 96)


@pytest.fixture
def run(tmp_path, capsys):
    def run(stream, template, flags):
        stream.tofile(capture := tmp_path / "capture_250k.cf32")
        np.save(tmp_path / "sync.npy", template)
        command("detect", capture, "--template", tmp_path / "sync.npy", *flags.split())
        out, err = capsys.readouterr()
        return [r for r in records(out) if r["type"] == "detection"], " ".join(err.split())

    return run


def number(pattern, text):
    return float(re.search(pattern, text)[1].replace(",", ""))


@pytest.mark.parametrize(
    "given", ["", "--clock-error 1%", "--max-offset 2k", "--clock-error 8% --max-offset 2k"]
)
@pytest.mark.parametrize("index", [None, 2])
def test_the_transmitter_is_measured_and_the_advice_finds_it(run, index, given):
    rng, template = np.random.default_rng(1), keyed(CODE, 10, index)
    packets = [packet(rng, 10, index and 1.2 * index, -0.05, 0.33, 0.3, CODE) for _ in range(4)]
    stream, starts = on_air(rng, packets, 8)
    found, said = run(stream, template, given)
    assert not found
    assert number(r"clock ([\d.]+)% slow", said) == pytest.approx(5, abs=0.5)
    assert number(r"offset of ([+\d,]+) Hz", said) == pytest.approx(82_500, abs=2500)
    if index:
        assert number(r"deviation of ([\d,]+) Hz", said) == pytest.approx(28_500, rel=0.06)
        assert number(r"template's is ([\d,]+) Hz", said) == pytest.approx(25_000, rel=0.03)
    advice = re.search(r"try ((?:--[a-z-]+ [\d.%]+ ?)+)", said)[1].split()
    assert ("--clock-error" in advice) == ("8%" not in given)
    assert ("--offset" in advice) == ("2k" in given)
    assert "--max-offset" not in advice
    flags = given.split() + advice
    flags = dict(zip(flags[::2], flags[1::2], strict=True))
    found, _ = run(stream, template, " ".join(map(" ".join, flags.items())))
    assert [hit["sample"] for hit in found] == pytest.approx(starts, abs=4)


def test_a_phase_keyed_transmitter_off_in_clock_and_carrier(run):
    rng = np.random.default_rng(1)
    burst = 2 * keyed(CODE, 8 / 1.04) - 1
    stream, _ = on_air(rng, [burst * np.exp(0.3j * np.arange(len(burst)))] * 4, 10)
    found, said = run(stream, 2 * keyed(CODE, 8) - 1, "")
    assert not found
    assert re.search(r"clock (3.[89]|4(.[12])?)% fast.*try --max-offset \d+ --clock-error", said)


def test_a_score_over_the_threshold_is_not_called_no_trace(run):
    """The burst is too weak to be in the excerpt, which takes the loudest parts."""
    rng, template = np.random.default_rng(1), 2 * keyed(SYNC, 8) - 1
    stream, _ = on_air(rng, [template] + [0 * template] * 200, -3)
    stream[100_000:] *= 2
    found, said = run(stream, template, "--min-match 0.95")
    assert not found
    assert "no trace" not in said and "--min-match" in said


def test_a_transmitter_beside_the_named_channels_is_found(run):
    rng = np.random.default_rng(1)
    stream, _ = on_air(rng, [packet(rng, 10, 1, cycles=0.2, sync=CODE) for _ in range(3)], 8)
    found, said = run(stream, keyed(CODE, 10, 1), "--offset -60k --offset -90k --max-offset 1k")
    assert not found
    assert number(r"try --offset (\d+)", said) == pytest.approx(50_000, abs=1000)


@pytest.mark.parametrize("given", ["", "--max-offset 2k"])
def test_the_advice_covers_bursts_on_two_channels(run, given):
    rng = np.random.default_rng(1)
    packets = [packet(rng, 20, 0.5, cycles=cycles, sync=CODE) for cycles in (-0.1, 0.16) * 3]
    stream, starts = on_air(rng, packets, 8)
    found, said = run(stream, keyed(CODE, 20, 0.5), "--offset 90k " + given)
    assert not found
    advice = re.search(r"2 channels: try (.*)", said)[1]
    found, _ = run(stream, keyed(CODE, 20, 0.5), f"{given} {advice}")
    assert [hit["sample"] for hit in found] == pytest.approx(starts, abs=4)
