import subprocess
import sys

import numpy as np
import pytest
from scipy.special import ive

from streamdet.kfda.curve import basis
from streamdet.kfda.design import design
from streamdet.kfda.learn import fit_noise, quiet_samples
from streamdet.kfda.noise import NOISES, named_noise
from streamdet.kfda.radial import gain_db, in_scale_units
from streamdet.sources.simulator import qpsk_template, simulate
from streamdet.stream import InputError

TEMPLATE = qpsk_template()
RADII = np.linspace(0.01, 20, 2000)


def loss_db(model, name, is_complex):
    noise = named_noise(name)
    in_units = in_scale_units(noise, is_complex)
    curves = (lambda radii: in_units.score(radii, is_complex)), model.radial(is_complex)
    oracle, ours = (gain_db(curve, TEMPLATE, noise, is_complex) for curve in curves)
    return oracle - ours


def test_the_iq_basis_is_the_bessel_form():
    centres, radii = np.array([0.5, 2, 12]), RADII[:, None]
    expected = np.exp(-((radii - centres) ** 2) / 0.4) * ive(1, radii * centres / 0.2)
    assert basis(RADII, centres, 0.2, True) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("is_complex", [False, True])
def test_the_predicted_gain_is_what_samples_show(is_complex):
    noise, curve = named_noise("mixture"), design(TEMPLATE).radial(is_complex)
    samples = noise.sample(np.random.default_rng(0), 100_000, is_complex) / noise.scale(is_complex)
    moved, null = (x / np.abs(x) * curve(np.abs(x)) for x in (samples + 0.5, samples))
    ratio = ((moved - null).real.mean() / 0.5) ** 2 * samples.var() / null.var()
    assert gain_db(curve, TEMPLATE, noise, is_complex) == pytest.approx(
        10 * np.log10(ratio), abs=0.2
    )


@pytest.mark.parametrize("name", NOISES)
def test_the_default_design_is_near_the_oracle(name):
    model = design(TEMPLATE)
    assert loss_db(model, name, True) < (0.2 if name == "gaussian" else 0.5)
    # A real sample's magnitude tells an impulse from the background less surely.
    assert loss_db(model, name, False) < (1.0 if name == "dense-class-a" else 0.4)


@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize("name", NOISES)
def test_a_design_learned_among_bursts_and_dc_is_near_the_oracle(name, real):
    scene = {"snr_db": 5, "snr_max_db": 40, "period": 5000, "payload": 1000, "dc": 30}
    capture, _ = simulate(noise=name, real=real, samples=100_000, gain_db=-70, **scene)
    capture[5000:9000], capture[20_000] = 0, np.nan
    assert loss_db(design(TEMPLATE, noise=capture), name, not real) < 0.3


def test_a_tone_does_not_hide_the_impulses_from_the_design():
    capture, _ = simulate(noise="dense-class-a", tone_db=40, period=0, samples=100_000)
    capture[777] = 1e30
    assert loss_db(design(TEMPLATE, noise=capture), "dense-class-a", True) < 0.3


def test_noise_of_one_quantiser_step_can_be_learned():
    capture, _ = simulate(noise="class-a", real=True, period=0, samples=100_000)
    assert (
        loss_db(design(TEMPLATE, noise=np.rint(capture).astype(np.int16)), "class-a", False) < 0.3
    )


def test_bursts_do_not_count_as_noise():
    capture, _ = simulate(snr_db=40, period=2000, payload=300, samples=100_000)
    assert fit_noise(quiet_samples(capture)).power == pytest.approx(1, rel=0.05)


@pytest.mark.parametrize("noise", [None, *NOISES])
@pytest.mark.parametrize("template", [np.ones(8), np.eye(9)[4], np.hanning(100_000)])
def test_g_never_expands_and_keeps_its_tail(template, noise):
    model = design(template, noise=noise)
    for curve in (model.radial(False), model.radial(True)):
        values = curve(RADII)
        assert values.min() > 0
        assert (values / RADII).max() == pytest.approx(1, abs=0.03)
        assert curve(np.array([100, 1e30, np.inf])) / values.max() == pytest.approx(0.15, abs=0.01)


def test_short_templates_stay_linear_further_out():
    peaks = [design(np.ones(length)).radial(True)(RADII).argmax() for length in (8, 32, 128)]
    assert peaks[0] > peaks[1] > peaks[2]


@pytest.mark.parametrize("scale", [1e-300, 1e300, np.int8(-128), np.uint16(65535), True])
def test_the_design_ignores_scale_type_and_orientation(scale):
    bits = np.arange(40) % 3 == 0
    model = design((bits * scale)[:, None])
    assert model.radial(True)(RADII) == pytest.approx(design(bits * 1.0).radial(True)(RADII))
    assert np.array_equal(model.template, bits * scale)


def test_the_default_design_imports_nothing_slow():
    code = (
        "import sys, streamdet; streamdet.design([1, -1] * 8);"
        "assert not {'scipy.signal', 'scipy.stats', 'numba', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("template", "options", "message"),
    [
        ([], {}, "0 samples"),
        (np.ones(7), {}, "7 samples"),
        (np.broadcast_to(1.0, 10_000_001), {}, "10,000,001 samples"),
        (np.zeros(16), {}, "all zeros"),
        ([np.nan] * 16, {}, "NaN"),
        (np.ones((8, 8)), {}, "one row"),
        ("preamble.npy", {}, "one row"),
        (TEMPLATE, {"preset": "paper"}, "real templates"),
        (TEMPLATE, {"preset": "best"}, "unknown preset"),
        (TEMPLATE, {"alternate": True}, "need the preset"),
        (TEMPLATE, {"rate_hz": 0}, "positive"),
        (TEMPLATE, {"name": "a\nb"}, "printable"),
        (TEMPLATE, {"noise": np.zeros(10_000)}, "record more"),
        (TEMPLATE, {"noise": np.ones((10_000, 2))}, "one channel"),
    ],
)
def test_bad_input_is_named(template, options, message):
    with pytest.raises(InputError, match=message):
        design(template, **options)
