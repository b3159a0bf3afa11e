"""Corrected bursts, judged by taking the sign of each symbol."""

import numpy as np
import pytest
from scipy.special import erfc
from support.packets import RATE_HZ, Link

import streamdet
from streamdet import InputError
from streamdet.extract.cutter import Cutter
from streamdet.extract.options import Delivery
from streamdet.stream import Chunk, StreamInfo


@pytest.mark.parametrize(
    ("order", "sps", "roll_off", "clock_error", "es_n0_db"),
    [
        (2, 4, 0.35, 0, 5),
        (4, 4, 0.35, 300e-6, 8),
        (4, 2, 0.25, -100e-6, 8),
        (4, 5.3, 0.5, 0, 8),
        (2, 8, None, 0, 5),
    ],
)
def test_signs_are_within_half_a_db_of_theory(order, sps, roll_off, clock_error, es_n0_db):
    link = Link(order=order, sps=sps, roll_off=roll_off, payload=1500)
    sent, stream = link.send(24, es_n0_db, clock_error=clock_error)
    bursts = link.receive(stream, after=round(1500 * sps), min_match=0.4)
    assert len(bursts) == len(sent)
    per_bit = 10 ** ((es_n0_db - 0.5) / 10) / np.log2(order)
    assert link.bit_error_rate(bursts, sent) < erfc(np.sqrt(per_bit)) / 2


def test_the_clock_and_the_carrier_are_reported():
    link = Link(payload=1000)
    sent, stream = link.send(3, 25, clock_error=400e-6, offset_hz=(3210, 3210))
    for burst, symbols in zip(link.receive(stream, after=4000), sent, strict=True):
        assert burst.step == pytest.approx(4 / (1 + 400e-6), abs=1e-4)
        assert burst.carrier_hz == pytest.approx(3210, abs=2)
        assert (burst.rate_hz, burst.lead) == (RATE_HZ / 4, 0)
        assert np.abs(burst.samples - symbols).max() < 0.25


def test_a_wandering_carrier_is_followed():
    link = Link(payload=6000)
    sent, stream = link.send(2, 16)
    stream *= np.exp(2j * np.sin(2 * np.pi * np.arange(len(stream)) / 20_000))
    assert link.bit_error_rate(link.receive(stream, after=24_000), sent) == 0


@pytest.mark.parametrize("es_n0_db", [10, 50])
def test_a_burst_ends_with_its_transmission_by_default(es_n0_db):
    link = Link(payload=700)
    sent, stream = link.send(10, es_n0_db)
    bursts = link.receive(stream)
    assert len(bursts) == 10
    assert all(764 <= len(burst.samples) <= 800 for burst in bursts)
    assert link.bit_error_rate(bursts, sent) < 2e-3


def test_impulses_are_repaired():
    link = Link()
    sent, stream = link.send(20, 16, noise="class-a")
    assert link.bit_error_rate(link.receive(stream, after=512), sent) < 1e-3


def test_an_array_is_combined_against_a_jammer():
    link, rng = Link(), np.random.default_rng(1)
    sent, stream = link.send(8, 60, offset_hz=(0, 0))
    stream = np.outer(stream / 10 ** (48 / 20), np.exp(0.5j * np.arange(4)))
    stream += np.outer(30 * rng.standard_normal(len(stream)), np.exp(-1.1j * np.arange(4)))
    stream += rng.standard_normal((*stream.shape, 2)) @ [0.5**0.5, 0.5**0.5 * 1j]
    bursts = link.receive(stream, after=512, max_offset_hz=0)
    errors = np.array([burst.samples for burst in bursts]) - sent
    # One antenna without the jammer would have 12 dB, and four would have 18.
    assert -10 * np.log10(np.mean(np.abs(errors) ** 2)) > 16.5


def test_a_passband_signal_in_a_real_stream_comes_out_at_0_hz():
    link = Link(sps=16)
    sent, stream = link.send(4, 25, offset_hz=(2e5, 2e5))
    options = {"after": 16 * 128, "offset_hz": 2e5, "bandwidth_hz": 1e5, "max_offset_hz": 0}
    assert link.bit_error_rate(link.receive(stream.real, **options), sent) == 0


@pytest.mark.parametrize("ratio", [1, 0.5, 1.5])
def test_without_a_symbol_rate_the_burst_is_the_template_again(ratio):
    link = Link()
    _, stream = link.send(3, 50)
    options = {"before": 20, "after": 100, "burst_rate_hz": RATE_HZ * ratio, "symbol_rate_hz": None}
    bursts = link.receive(stream, **options)
    assert len(bursts) == 3
    for burst in bursts:
        assert (burst.lead, len(burst.samples)) == (20 * ratio, 376 * ratio)
        aligned = burst.samples[burst.lead :: round(2 * ratio)][:100]
        assert np.abs(aligned - link.template[:200:2]).max() < 0.05


def test_several_samples_a_symbol_include_the_centres():
    link = Link()
    _, stream = link.send(1, 20)
    (one,), (three,) = (link.receive(stream, after=512, burst_sps=n) for n in (1, 3))
    assert three.samples[::3][:192] == pytest.approx(one.samples, abs=0.02)


def test_a_short_pulse_is_not_repaired_away():
    pulse = np.array([0, 0, 0, 0.1, 1, -0.4j, 0.1, 0, 0, 0] + [0] * 20 + [0.1, -0.6, 0.4, 0])
    stream = 0.01 * np.random.default_rng(2).standard_normal((20_000, 2)) @ [1, 1j]
    stream[9000:9034] += 0.5j * pulse
    estimates = {"phase_rad": np.pi / 2, "offset_hz": None, "fraction": 0, "amplitude": 0.5}
    hit = streamdet.Detection(
        sample=9000, length=34, template="template", score=20, match=1, snr_db=20, **estimates
    )
    cutter = Cutter(Delivery(corrected=True, after=0), [streamdet.design(pulse)], StreamInfo())
    cutter.append(Chunk(0, stream.astype(np.complex64)))
    (burst,) = cutter.cut([hit], 20_000, final=True)
    assert burst.samples == pytest.approx(pulse, abs=0.12)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"corrected": False}, "need --corrected"),
        ({"symbol_rate_hz": None, "burst_sps": 2}, "needs the signal's --symbol-rate"),
        ({"symbol_rate_hz": 2e6}, "symbols per second"),
        ({"symbol_rate_hz": 100}, "symbols per second"),
        ({"symbol_rate_hz": -1}, "above 0"),
        ({"burst_sps": 10**6}, "at most 64 times"),
        ({"symbol_rate_hz": None, "burst_rate_hz": 1}, "under 4 samples of the template"),
        ({"burst_sps": 2, "burst_rate_hz": 1e5}, "not both"),
        ({"rate_hz": None, "max_offset_hz": 0}, "give --rate"),
        ({"after": "1min"}, "shorten"),
        ({"before": "end"}, "only --after"),
        ({"before": -5}, "negative"),
        ({"format": "cu8"}, "for a file or a radio"),
    ],
)
def test_what_cannot_be_delivered_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        Link().receive(np.zeros(1000, complex), **options)
