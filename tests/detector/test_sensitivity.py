"""What a short template and a frequency search cost, against a matched filter told everything."""

import numpy as np
import pytest
from scipy import optimize, stats
from support import signals
from support.signals import add, noise, qpsk, tally

import streamdet

RATE, SPACING = 1e6, 1531


def matched_snr_db(length, pfa, pd):
    """The SNR per sample at which a matched filter that knows the noise level reaches ``pd``."""
    energy = optimize.brentq(lambda e: stats.ncx2.sf(-2 * np.log(pfa), 2, 2 * e) - pd, 1, 100)
    return 10 * np.log10(energy / length)


def bursts(template, snr_db, count, offset_hz=0.0):
    rng = np.random.default_rng(1)
    truth = SPACING * np.arange(1, count + 1)
    stream = noise(rng, truth[-1] + SPACING)
    for at in truth:
        add(stream, at, template, snr_db, rng.uniform(0, 7))
    return stream * np.exp(2j * np.pi * offset_hz / RATE * np.arange(len(stream))), truth


@pytest.mark.parametrize("seed", range(3))
def test_32_samples_are_within_their_margin_of_a_matched_filter(seed):
    """One standard error of the share found is 0.01."""
    template = qpsk(np.random.default_rng(seed), 32)
    stream, truth = bursts(template, matched_snr_db(32, 1 / (3600 * RATE), 0.9) + 1.5, 1000)
    found, extra = tally(streamdet.detect(stream, template, rate_hz=RATE), truth)
    assert found >= 900
    assert extra == 0


@pytest.mark.parametrize("kind", [qpsk, signals.oversampled])
def test_a_search_loses_at_most_half_a_decibel_anywhere_in_its_span(kind):
    """The reference is the best offset. The noise shifts with the bursts, so chance cancels."""
    template, span_hz = kind(np.random.default_rng(2), 128), 1e4
    model, snr_db = streamdet.design(template), matched_snr_db(128, 1e-10, 0.6)

    def found(offset_hz, more_db):
        stream, truth = bursts(template, snr_db + more_db, 400, offset_hz)
        events = streamdet.detect(stream, model, rate_hz=RATE, max_offset_hz=span_hz)
        return tally(events, truth, 2)[0]

    offsets = np.linspace(-span_hz, span_hz, 15)
    best = max(found(offset, 0) for offset in offsets)
    assert 150 < best < 350
    assert min(found(offset, 0.5) for offset in offsets) >= best


@pytest.mark.parametrize("offset_hz", [-20_000, -13_700, 0, 1234, 19_999])
def test_a_search_reports_each_burst_once_with_its_offset(offset_hz):
    template = signals.oversampled(np.random.default_rng(3), 400)
    stream, truth = bursts(template, 20, 20, 50_000 + offset_hz)
    events = streamdet.detect(stream, template, rate_hz=RATE, offset_hz=5e4, max_offset_hz=2e4)
    assert [event.sample for event in events] == list(truth)
    # The Cramér–Rao standard deviation is 5 Hz.
    assert [e.offset_hz for e in events] == pytest.approx([50_000 + offset_hz] * 20, abs=30)
