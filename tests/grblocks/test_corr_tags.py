import math

import pytest

from streamdet.sinks.corr_tags import corr_tags
from streamdet.stream import Detection


def burst(sample):
    return Detection(
        sample=sample,
        template="t",
        score=20,
        match=0.9,
        snr_db=5,
        phase_rad=3.0,
        offset_hz=1e3,
        fraction=0.25,
        amplitude=0.5,
        length=100,
    )


def test_the_phase_follows_the_carrier_to_the_marked_sample():
    tags = corr_tags(burst(500), mark_delay=51, delay=100, template_energy=8, rate_hz=2e5)
    assert {tag.key: (tag.sample, tag.value) for tag in tags} == {
        "corr_start": (599, 16),
        "corr_est": (650, 16),
        "amp_est": (650, 2),
        "time_est": (650, 0.25),
        "phase_est": (650, pytest.approx(3 + math.pi / 2 - math.tau)),
    }


def test_no_tag_stands_before_the_stream():
    assert {tag.sample for tag in corr_tags(burst(0))} == {0}
