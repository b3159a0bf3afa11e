"""A strong packet that is scaled within g's view hides nothing, and loses nothing itself."""

import numpy as np
import pytest
from support import signals
from support.signals import add, noise, qpsk, tally

import streamdet

LENGTH, PERIOD, COUNT = 128, 3001, 100
STARTS = 500 + PERIOD * np.arange(COUNT)


def packets(rng, snr_db):
    """Noise, with a constant-modulus packet of 1,000 samples at each start."""
    stream = noise(rng, PERIOD * (COUNT + 1))
    for at in STARTS:
        add(stream, at, qpsk(rng, 1000), snr_db)
    return stream


@pytest.mark.parametrize("kind", [signals.qpsk, signals.ofdm])
def test_a_packets_preamble_scores_as_a_linear_view_has_it(kind):
    rng = np.random.default_rng(0)
    template, stream = kind(rng, 160), noise(rng, PERIOD * (COUNT + 1))
    for at in STARTS:
        add(stream, at, np.r_[template, kind(rng, 800)], 35, rng.uniform(0, 7))
    found = streamdet.detect(stream, template)
    assert tally(found, STARTS, 0) == (COUNT, 0)
    # A window that is all but 1/SNR template, in about 130 independent samples, scores 450.
    assert np.quantile([event.score for event in found], 0.1) > 350


def test_a_burst_under_a_packet_is_found():
    # Keeping the packet's phase alone would cost the burst 6 dB, and lose it.
    rng = np.random.default_rng(1)
    template, stream = qpsk(rng, LENGTH), packets(rng, 30)
    for at in STARTS:
        add(stream, at + 400, template, 27, rng.uniform(0, 7))
    found, extra = tally(streamdet.detect(stream, template), STARTS + 400)
    assert found >= 98 and extra == 0


@pytest.mark.parametrize(("offset", "snr_db"), [(-LENGTH, -3), (1000, -3), (970, -1), (970, 18)])
def test_a_burst_at_a_packets_end_is_found(offset, snr_db):
    rng = np.random.default_rng(2)
    template, stream = qpsk(rng, LENGTH), packets(rng, 40)
    for at in STARTS:
        add(stream, at + offset, template, snr_db, rng.uniform(0, 7))
    found, extra = tally(streamdet.detect(stream, template), STARTS + offset)
    assert found >= 98 and extra == 0


@pytest.mark.parametrize("envelope", [False, True])
def test_the_chips_of_an_on_off_burst_are_no_packets(envelope):
    rng = np.random.default_rng(3)
    chips, starts = np.repeat(rng.integers(0, 2, 64), 32), 20_011 * np.arange(1, COUNT + 1)
    stream = noise(rng, starts[-1] + 20_000)
    for at in starts:
        add(stream, at, chips, 20)
    found = streamdet.detect(stream, chips if envelope else 2 * chips - 1, envelope=envelope)
    assert tally(found, starts, 4)[0] == COUNT


@pytest.mark.parametrize("kind", [signals.bpsk, signals.ofdm])
def test_a_short_burst_is_found_at_every_level_near_a_packets(kind):
    rng = np.random.default_rng(4)
    template, starts = kind(rng, 70), 500 + PERIOD * np.arange(1000)
    stream = noise(rng, starts[-1] + PERIOD)
    for at in starts:
        add(stream, at, template, rng.uniform(6, 24), rng.uniform(0, 7))
    assert tally(streamdet.detect(stream, template), starts) == (len(starts), 0)
