"""Resampling and low-pass design against exact tones."""

import numpy as np
import pytest

from streamdet.dsp.resample import low_pass, resample


def tone(cycles_per_sample, times):
    return np.exp(2j * np.pi * cycles_per_sample * times)


@pytest.mark.parametrize("ratio", [0.1, 2 / 3, 1, 1.0001, 2.4, 10])
def test_a_tone_keeps_its_frequency_phase_and_level(ratio):
    frequency = 0.35 * min(ratio, 1)
    out = resample(tone(frequency, np.arange(1000)), ratio)
    assert len(out) == round(1000 * ratio)
    middle = np.arange(len(out) // 4, 3 * len(out) // 4)
    np.testing.assert_allclose(out[middle], tone(frequency, middle / ratio), atol=2e-3)


def test_a_tone_beyond_the_new_band_does_not_fold_back():
    assert np.max(abs(resample(tone(0.2, np.arange(1000)), 0.25)[50:-50])) < 1e-3


def test_a_real_constant_stays_so_up_to_its_ends():
    out = resample(np.ones(31), 1.7)
    assert np.isrealobj(out)
    np.testing.assert_allclose(out, 1, atol=2e-3)


@pytest.mark.parametrize(("passes", "stops"), [(0.001, 0.0014), (0.1, 0.14), (0.3, 0.45)])
def test_low_pass_meets_its_band_edges(passes, stops):
    taps = low_pass(passes, stops)
    assert len(taps) % 2 == 1
    np.testing.assert_allclose(taps, taps[::-1])
    gain, frequencies = abs(np.fft.rfft(taps, 1 << 18)), np.fft.rfftfreq(1 << 18)
    assert np.max(abs(gain[frequencies <= passes] - 1)) < 1e-3
    assert np.max(gain[frequencies >= stops]) < 1e-3
