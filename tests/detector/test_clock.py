"""--clock-error finds a transmitter whose symbol rate is off, once, and says by how much."""

import numpy as np
import pytest
from support.cheap import SYNC, keyed, on_air, packet
from support.reference import by_reference

import streamdet
from streamdet.detector.plan.clock import clock_errors
from streamdet.stream import InputError

ERRORS = np.linspace(-0.03, 0.03, 9)


def bpsk(bits, sps):
    return 2 * keyed(bits, sps) - 1


def scene(snr_db):
    rng = np.random.default_rng(1)
    bits = np.r_[SYNC, rng.integers(0, 2, 50)]
    return on_air(rng, [bpsk(bits, 8 / (1 + error)) for error in ERRORS], snr_db)


@pytest.mark.parametrize(("snr_db", "spacings"), [(0, 1.5), (30, 0.6)])
def test_each_packet_is_found_once_with_its_clock_error(snr_db, spacings):
    stream, starts = scene(snr_db)
    found = streamdet.detect(stream, bpsk(SYNC, 8), clock_error="3%")
    assert [hit.sample for hit in found] == pytest.approx(starts, abs=2)
    within = spacings * np.diff(clock_errors(bpsk(SYNC, 8), 0.03))[0]
    assert within < 0.015
    assert [hit.clock_error for hit in found] == pytest.approx(ERRORS, abs=within)
    assert {hit.template for hit in found} == {found[0].template}


def test_a_record_has_no_clock_error_unless_it_was_searched():
    found = streamdet.detect(scene(10)[0], bpsk(SYNC, 8))
    assert {hit.clock_error for hit in found} == {None}


@pytest.mark.parametrize("index", [None, 0.5, 1])
def test_no_clock_rate_loses_over_half_a_decibel(index):
    searched = [
        keyed(SYNC, 100 / (1 + e), index) for e in clock_errors(keyed(SYNC, 100, index), 0.03)
    ]
    for error in np.linspace(-0.03, 0.03, 41):
        sent = keyed(SYNC, 100 / (1 + error), index)
        spectrum = np.fft.fft(sent, 1 << 14).conj()
        best = max(
            abs(np.fft.ifft(np.fft.fft(each, 1 << 14) * spectrum)).max() / np.linalg.norm(each)
            for each in searched
        )
        assert 20 * np.log10(best / np.linalg.norm(sent)) > -0.5


def test_the_kernel_equals_the_reference():
    stream = scene(3)[0][:20_000]
    made = streamdet.Detector(streamdet.design(bpsk(SYNC, 8)), clock_error=0.03)
    found = made.process(stream) + made.flush()
    expected = by_reference(made, stream)
    assert len(found) > 3
    assert [(h.sample, h.clock_error) for h in found] == [
        (h.sample, h.clock_error) for h in expected
    ]


def test_a_corrected_burst_follows_the_clock():
    rng, template = np.random.default_rng(2), keyed(SYNC, 16, 1)
    stream, _ = on_air(rng, [packet(rng, 16, 1, error) for error in (-0.027, 0.022)], 30)
    options = {"clock_error": "3%", "corrected": True, "before": 0, "after": 0}
    bursts = list(streamdet.bursts(stream, template, **options))
    assert len(bursts) == 2
    for burst in bursts:
        assert np.mean(abs(burst.samples[:760] - template[:760]) ** 2) < 0.15


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ("3", "like 3%"),
        ("fast", "not a fraction"),
        ("-1%", "give 0"),
        ("nan", "give 0"),
        ("20%", "clock rates"),
    ],
)
def test_a_bad_clock_error_is_explained(asked, message):
    template = bpsk(np.random.default_rng(1).integers(0, 2, 1000), 4)
    with pytest.raises(InputError, match=message):
        streamdet.Detector(streamdet.design(template), clock_error=asked)
