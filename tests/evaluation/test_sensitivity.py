"""The streaming detector, a set margin above the SNR at which the oracle reaches Pd 0.9."""

import pytest

import streamdet
from streamdet.evaluation.tally import tally
from streamdet.sources.simulator import qpsk_template, simulate

# For 128 QPSK samples at a Pfa of 1e-6, as tools/sensitivity.py works them out.
ORACLE_DB = {
    "gaussian": -7.87,
    "mixture": -6.86,
    "class-a": -7.38,
    "dense-class-a": -5.18,
    "alpha-stable": -7.30,
}


@pytest.mark.parametrize("learned", [False, True])
@pytest.mark.parametrize("noise", ORACLE_DB)
def test_the_detector_is_within_its_margin_of_the_oracle(noise, learned):
    capture = simulate(noise=noise, seed=1, samples=200_000, snr_db=10)[0] if learned else None
    model = streamdet.design(qpsk_template(), noise=capture)
    snr_db = ORACLE_DB[noise] + (0.5 if learned or noise == "gaussian" else 1)
    samples, bursts = simulate(noise=noise, snr_db=snr_db, period=2500, samples=4_000_000)
    result = tally([hit.sample for hit in streamdet.detect(samples, model, pfa=1e-6)], bursts)
    assert result.found.mean() >= 0.9
    # Four are expected, and chance gives more than 16 once in a million runs.
    assert result.false_alarms <= 16
