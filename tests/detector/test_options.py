"""Each option does what it says, from the command line, and a bad one gets one line."""

import re

import numpy as np
import pytest
from support import signals
from support.chain import command, records
from support.signals import add, bpsk, noise, qpsk

import streamdet
from streamdet.dsp.resample import resample

TRUTH = list(range(3000, 100_000, 7001))


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.fixture
def run(tmp_path, capsys):
    """Runs ``detect`` on arrays: returns the exit code, the records and the lines of stderr."""

    def run(stream, flags="", **templates):
        is_complex = np.iscomplexobj(stream)
        path = tmp_path / ("capture.cf32" if is_complex else "capture.f32")
        stream.astype(np.complex64 if is_complex else np.float32).tofile(path)
        line = ["detect", path, *flags.split()]
        for name, template in templates.items():
            np.save(tmp_path / f"{name}.npy", template)
            line += ["--template", tmp_path / f"{name}.npy"]
        code = command(*line)
        out, err = capsys.readouterr()
        return code, records(out), err.splitlines()

    return run


def scene(rng, waveforms, snr_db=10, is_complex=True):
    """The waveforms in turn, at the places in TRUTH."""
    stream = noise(rng, 110_000, is_complex=is_complex)
    for number, at in enumerate(TRUTH):
        add(stream, at, waveforms[number % len(waveforms)], snr_db)
    return stream


def samples(result):
    assert result[0] == 0
    return [event["sample"] for event in result[1]]


@pytest.mark.parametrize("snr_db", [0, 40])
def test_templates_of_different_lengths_share_a_pass(run, rng, snr_db):
    templates = {"short": qpsk(rng, 64), "middle": signals.ofdm(rng, 333), "long": qpsk(rng, 3000)}
    result = run(scene(rng, list(templates.values()), snr_db), **templates)
    assert samples(result) == TRUTH
    assert [event["template"] for event in result[1]] == (list(templates) * 5)[: len(TRUTH)]


def test_overlapping_bursts_of_two_templates_are_both_found(run, rng):
    one, other = qpsk(rng, 256), qpsk(rng, 200)
    result = run(scene(rng, [one + np.r_[np.zeros(56), other]]), one=one, other=other)
    assert samples(result) == [at + lag for at in TRUTH for lag in (0, 56)]


def test_min_match_rejects_a_look_alike(run, rng):
    template = qpsk(rng, 256)
    stream = scene(rng, [template, np.r_[template[:170], qpsk(rng, 86)]], 20)
    assert samples(run(stream, sync=template)) == TRUTH
    assert samples(run(stream, "--min-match 0.85", sync=template)) == TRUTH[::2]


@pytest.mark.parametrize("span", ["300", "0.3ms --rate 1M"])
def test_holdoff_merges_a_repeated_preamble(run, rng, span):
    template = qpsk(rng, 100)
    stream = scene(rng, [np.tile(template, 4)])
    assert len(samples(run(stream, sync=template))) == 4 * len(TRUTH)
    merged = np.array(samples(run(stream, f"--holdoff {span}", sync=template)))
    assert len(merged) == len(TRUTH)
    assert set(merged - TRUTH) <= {0, 100, 200, 300}


def test_a_short_holdoff_separates_an_echo(run, rng):
    template = qpsk(rng, 256)
    stream = scene(rng, [np.convolve(template, np.r_[1, np.zeros(39), 0.8])])
    assert samples(run(stream, sync=template)) == TRUTH
    both = samples(run(stream, "--holdoff 10", sync=template))
    assert both == [at + lag for at in TRUTH for lag in (0, 40)]


@pytest.mark.parametrize("snr_db", [0, 40])
@pytest.mark.parametrize(
    ("polarity", "expected"),
    [("either", TRUTH), ("positive", TRUTH[::2]), ("negative", TRUTH[1::2])],
)
def test_polarity_restricts_the_sign(run, rng, polarity, expected, snr_db):
    template = bpsk(rng, 128)
    stream = scene(rng, [template, -template], snr_db, is_complex=False)
    assert samples(run(stream, f"--polarity {polarity}", sync=template)) == expected


@pytest.mark.parametrize("snr_db", [5, 18, 50])
def test_envelope_needs_no_carrier_phase(run, rng, snr_db):
    template = signals.manchester(rng, 256)
    hops = [template * np.exp(1j * omega * np.arange(256)) for omega in rng.uniform(0.5, 5.5, 14)]
    assert samples(run(scene(rng, hops, snr_db), "--envelope", sync=template)) == TRUTH


def test_offset_alone_moves_the_template(run, rng):
    template = qpsk(rng, 128)
    stream = scene(rng, [template * np.exp(-0.6j * np.pi * np.arange(128)), template])
    result = run(stream, "--rate 1M --offset -300k", sync=template)
    assert samples(result) == TRUTH[::2]
    assert [event["offset_hz"] for event in result[1]] == pytest.approx([-3e5] * 7, abs=400)


@pytest.mark.parametrize("rate_hz", [0.6e6, 2.048e6, 10e6])
def test_a_model_made_at_another_rate_is_resampled(run, rng, tmp_path, rate_hz):
    template = signals.oversampled(rng, 256)
    streamdet.design(template, rate_hz=1e6).save(tmp_path / "model.npz")
    stream = scene(rng, [resample(template, rate_hz / 1e6)], 20)
    result = run(stream, f"--rate {rate_hz} --model {tmp_path / 'model.npz'}")
    assert samples(result) == TRUTH
    assert min(event["match"] for event in result[1]) > 0.98


def test_the_expected_false_alarms_are_stated(run, rng):
    lines = run(noise(rng, 5000), "--rate 1M --false-alarms 48/day", sync=qpsk(rng, 64))[2]
    assert any(re.search(r"false alarms: 2 \w+ hour", line) for line in lines)


def test_a_template_that_is_too_short_is_told_what_would_work(run, rng):
    template = qpsk(rng, 8)
    stream = scene(rng, [template], 30)
    [warning] = [line for line in run(stream, sync=template)[2] if "too short" in line]
    assert "times as long" in warning
    result = run(stream, warning[warning.index("--pfa") :], sync=template)
    assert set(TRUTH) <= set(samples(result))
    assert not any("too short" in line for line in result[2])


@pytest.mark.parametrize(
    ("is_complex", "flags", "words"),
    [
        (True, "--pfa 0", "out of range"),
        (True, "--pfa 2", "out of range"),
        (True, "--pfa 1e-6 --false-alarms 1/hour --rate 1M", "give one of them"),
        (True, "--false-alarms 1/hour", "--rate"),
        (True, "--false-alarms 1/fortnight --rate 1M", "such as 1/hour"),
        (True, "--min-match 1.5", "--min-match"),
        (True, "--holdoff -1", "--holdoff"),
        (True, "--threads 0", "--threads"),
        (True, "--polarity up", "polarity"),
        (True, "--polarity positive", "real samples"),
        (True, "--max-offset 1k", "--rate"),
        (True, "--max-offset 600k --rate 1M", "--max-offset"),
        (True, "--max-offset -1 --rate 1M", "--max-offset"),
        (True, "--offset 600k --rate 1M", "outside the stream"),
        (True, "--bandwidth 2M --rate 1M", "bandwidth"),
        (True, "--bandwidth 20k --rate 1M", "outside --bandwidth"),
        (True, "--envelope", "constant envelope"),
        (True, "--envelope --offset 1k --rate 1M", "--bandwidth"),
        (False, "", "complex but the stream is real"),
        (False, "--max-offset 1k --rate 1M", "no carrier"),
    ],
)
def test_a_bad_option_gets_one_line(run, rng, is_complex, flags, words):
    code, events, lines = run(noise(rng, 5000, is_complex=is_complex), flags, sync=qpsk(rng, 128))
    assert code != 0
    assert not events
    [line] = [line for line in lines if "capture." not in line]
    assert words in line


@pytest.mark.parametrize("template", [[], np.zeros(64), np.r_[np.ones(63), np.nan], np.ones(7)])
def test_a_bad_template_gets_one_line(run, rng, template):
    code, events, lines = run(noise(rng, 5000), sync=template)
    assert (code != 0, events, len(lines)) == (True, [], 1)


def test_models_of_the_same_name_are_told_apart():
    rng = np.random.default_rng(9)
    templates = [signals.qpsk(rng, 400) for _ in range(3)]
    stream = signals.noise(rng, 9000)
    for template in templates:
        signals.add(stream, 4000, template)
    found = streamdet.detect(stream, [streamdet.design(template) for template in templates])
    assert [hit.template for hit in found] == ["template", "template-2", "template-3"]
