"""Steering by a template: five antennas, bursts at −6 dB, jammers at +30 dB."""

import numpy as np
import pytest
from support.arrays import (
    GEOMETRIES,
    IMPULSES,
    JAMMERS,
    RATE_HZ,
    TEMPLATE,
    qpsk,
    run,
    scene,
    sinr_loss_db,
)

from streamdet import Blue, design, detect

MODEL = design(TEMPLATE)


def loss_db(made, template=MODEL, **options):
    block = Blue(template=template, coordinates=True, rate_hz=RATE_HZ, **options)
    return sinr_loss_db(made, run(block, made.samples))


@pytest.mark.parametrize("jammer", JAMMERS)
@pytest.mark.parametrize("impulse", IMPULSES)
def test_the_beam_is_within_half_a_decibel_of_the_oracle(jammer, impulse):
    geometry = list(GEOMETRIES)[(JAMMERS.index(jammer) + IMPULSES.index(impulse)) % 3]
    assert loss_db(scene(jammer=jammer, impulse=impulse, geometry=geometry)) < 0.5


@pytest.mark.parametrize("seed", range(3))
def test_one_burst_is_enough(seed):
    assert loss_db(scene(seed, bursts=1, spacing=20_000, jammer="tone", impulse="common")) < 0.5


def test_the_beam_is_kept_through_periods_without_a_burst():
    assert loss_db(scene(bursts=3, spacing=40_000), train=8192) < 0.5


def test_carrier_offset_and_several_templates():
    templates = [TEMPLATE, qpsk(np.random.default_rng(0), 200)]
    made = scene(templates=templates, offset_hz=9000)
    assert loss_db(made, templates, max_offset_hz=10_000) < 0.5


@pytest.mark.parametrize("degrees", [(10,), (10, -30), (10, -30, -60, 75)])
def test_denoised_vectors_keep_every_direction_for_the_detector(degrees):
    made, block = scene(degrees=degrees, impulse="common"), Blue(template=MODEL)
    assert made.score(detect(run(block, made.samples), MODEL)) == (40, 0)
    assert block.projection.basis.shape[1] <= len(degrees)


def test_without_a_burst_the_jammer_is_still_cancelled():
    block = Blue(template=MODEL, coordinates=True)
    assert np.mean(np.abs(run(block, scene(snr_db=-99).samples)) ** 2) < 1.5
    assert block.projection is None
