"""The count of samples against the clock, in simulated time."""

import numpy as np
import pytest
from support.chain import events_of, frame, publishing, receive

from streamdet.sources.backlog import Backlog
from streamdet.sources.pace import Pace
from streamdet.stream import Tag
from streamdet.wire.clock import Clock
from streamdet.wire.pmt import UInt64

RATE_HZ, BUFFER = 2_048_000, 131_072
BUFFER_S = BUFFER / RATE_HZ


def first_alarm_s(arrivals_s):
    pace = Pace(RATE_HZ)
    for now_s in arrivals_s:
        pace.arrive(BUFFER, now_s)
        assert not pace.too_fast
        if pace.behind:
            return now_s
    return None


def on_time(seconds):
    return np.arange(0, seconds, BUFFER_S)


@pytest.mark.parametrize("share", [0.5, 0.75, 0.98])
def test_a_link_that_carries_only_a_share_is_noticed_before_it_is_far_behind(share):
    assert first_alarm_s(on_time(60) / share) * (1 - share) < 1.3


def test_one_silent_loss_is_noticed():
    taken_s = on_time(30)
    assert 10 < first_alarm_s(taken_s[(taken_s < 10) | (taken_s > 10.2)]) < 13


@pytest.mark.parametrize("speed", [1.2, 10])
def test_a_stall_that_is_caught_up_is_no_loss(speed):
    taken_s = on_time(60)
    resumed_s = np.where(taken_s < 10, 0, 12.5 + (taken_s - 10) / speed)
    assert first_alarm_s(np.maximum(taken_s, resumed_s)) is None


@pytest.mark.parametrize("error", [-150e-6, 150e-6])
def test_the_time_follows_the_clock_for_an_hour_of_jitter_and_a_poor_crystal(error):
    taken_s = 1e9 + on_time(3600) * (1 + error)
    jitter_s = np.random.default_rng(0).exponential(0.03, len(taken_s))
    pace, backlog, clock = Pace(RATE_HZ), Backlog(), Clock(RATE_HZ)
    buffer = np.empty((BUFFER, 0), np.complex64)
    errors_s = []
    for began_s, now_s in zip(
        taken_s, np.maximum.accumulate(taken_s + BUFFER_S + jitter_s), strict=True
    ):
        backlog.add(buffer, pace.arrive(BUFFER, now_s), RATE_HZ)
        assert not pace.behind
        chunk = backlog.take(0)
        clock.observe(chunk.tags)
        errors_s.append(sum(clock.at(chunk.start)) - began_s)
    # Uncorrected, the last would be 0.54 s out.
    assert np.abs(errors_s[100:]).max() < 0.03


def test_a_correction_that_has_passed_through_gnu_radio_is_not_taken_for_an_overflow():
    backlog, samples, frames = Backlog(), np.ones(1000, np.complex64), []
    for second in range(3):
        backlog.add(samples, 1.7e9 + 1.03 * second, 1000)
        (tag,) = backlog.take(0).tags
        stamp = Tag(tag.sample, tag.key, (UInt64(tag.value[0]), tag.value[1]), tag.source)
        frames.append(frame(tag.sample, samples, [stamp]))
    with publishing(frames) as endpoint:
        assert events_of(receive(endpoint, 3000, rate_hz=1000)[1]) == []
