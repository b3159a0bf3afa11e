"""What the page is told about streams whose truth is known."""

import base64
import json
from contextlib import closing

import numpy as np
import pytest

import streamdet
from streamdet.dsp.integers import Integers
from streamdet.flow.detecting import Detecting, Search
from streamdet.flow.meter import Meter
from streamdet.flow.pump import pump
from streamdet.flow.stages import Stage
from streamdet.sources.simulator import qpsk_template, simulate
from streamdet.stream import Chunk, Gap, Retune, StreamInfo
from streamdet.web.journal import MOST_LISTED, Journal
from streamdet.web.sampling import MOST_BINS, MOST_WINDOWS, ROW_S, Sampler
from streamdet.web.watching import Watched

INFO = StreamInfo(rate_hz=1e6)
TEMPLATE = qpsk_template(128)


def watch(items, info=INFO, models=None, **options):
    """The update that a page opened at the end would get, with its messages by type."""
    journal, meter = Journal(), Meter()
    stage = Detecting(Search(models or [streamdet.design(TEMPLATE)], options), info)
    with closing(Watched(stage, "test", journal, meter)) as watched:
        pump(items, watched, [], meter, tick=journal.catch_up)
    update = json.loads(journal.update("", 0))
    for kind in ("row", "scores", "listed"):
        update[kind] = [message for message in update["messages"] if message["type"] == kind]
    return update


def chunks(samples, size=30_001, start=0):
    return [Chunk(start + at, samples[at : at + size]) for at in range(0, len(samples), size)]


def decoded(text, dtype=np.uint8):
    return np.frombuffer(base64.b64decode(text), dtype).astype(float)


def mismatch(listed):
    """The power of burst − template over the template's, as the page would draw them."""
    comparison = listed["comparison"]
    burst, template = (decoded(comparison[k], np.int8).view(complex) for k in ("burst", "template"))
    burst = np.interp(
        comparison["template_at"] + np.arange(len(template)), range(len(burst)), burst
    )
    return np.sum(abs(burst - template) ** 2) / np.sum(abs(template) ** 2)


@pytest.mark.parametrize(("real", "share"), [(False, 0.7), (True, 0.4)])
def test_a_tone_stands_at_its_frequency_in_rows_that_follow_on(real, share):
    samples, _ = simulate(samples=500_000, period=0, real=real, tone_db=10, tone_hz=200e3)
    models = [streamdet.design(qpsk_template(128, real=real))]
    rows = watch(chunks(samples), StreamInfo(rate_hz=1e6, is_complex=not real), models)["row"]
    assert [row["start"] for row in rows[1:]] == [row["stop"] for row in rows[:-1]]
    assert (rows[0]["start"], rows[-1]["stop"]) == (0, 500_000)
    assert np.allclose([row["seconds"] for row in rows[1:-1]], ROW_S, rtol=0.01)
    for row in rows[:-1]:
        levels = decoded(row["levels"])
        assert levels.argmax() / len(levels) == pytest.approx(share, abs=0.005)


@pytest.mark.parametrize(
    ("scene", "options"),
    [
        ({"offset_hz": -3000}, {"max_offset_hz": 5000}),
        ({"gain_db": -60}, {}),
        ({"channels": 4, "jammer": "gaussian", "jammer_db": 40}, {}),
    ],
)
def test_a_burst_is_drawn_on_its_template(scene, options):
    samples, truth = simulate(TEMPLATE, samples=100_000, snr_db=15, **scene)
    info = StreamInfo(rate_hz=1e6, channels=scene.get("channels", 1))
    listed = watch(chunks(samples), info, **options)["listed"]
    assert [line["record"]["sample"] for line in listed] == [burst.sample for burst in truth]
    assert max(map(mismatch, listed)) < 2 * 10**-1.5  # twice the noise


def test_integers_are_shown_as_their_floats_are():
    samples, _ = simulate(TEMPLATE, samples=100_000, snr_db=15)
    integers = Integers((samples.view(np.float32) * 8 + 128).astype(np.uint8).reshape(-1, 2))
    as_read, as_floats = watch(chunks(integers)), watch(chunks(np.asarray(integers)))
    assert as_read["row"] == as_floats["row"]
    assert as_read["listed"] and max(map(mismatch, as_read["listed"])) < 0.1


def test_namesakes_at_another_rate_each_get_their_own_template_and_band():
    time = np.arange(400)
    sweeps = [np.exp(2j * np.pi * (centre + 5e-5 * time) * time) for centre in (-0.2, 0.2)]
    samples, _ = simulate(samples=50_000, period=0)
    for at, centre in ((10_000, -0.2), (30_000, 0.2)):
        half = np.arange(800) / 2
        samples[at : at + 800] += 10 * np.exp(2j * np.pi * (centre + 5e-5 * half) * half)
    models = [streamdet.design(sweep, name="sweep", rate_hz=5e5) for sweep in sweeps]
    listed = watch(chunks(samples), models=models)["listed"]
    assert [line["record"]["template"] for line in listed] == ["sweep", "sweep-2"]
    bands = [line["mark"][2:4] for line in listed]
    assert np.allclose(bands, [[0.4, 0.42], [0.6, 0.62]], atol=0.005)
    assert max(map(mismatch, listed)) < 0.05


def test_gaps_retunes_and_bad_samples_are_shown():
    samples, _ = simulate(TEMPLATE, samples=120_000, snr_db=10)
    samples[::1000] = np.nan
    samples[500::1000] = np.inf
    update = watch(
        [
            *chunks(samples),
            Gap(sample=120_000, lost=700),
            Gap(sample=120_700, lost=300),
            *chunks(samples, start=121_000),
            Retune(sample=241_000, rate_hz=2e6, frequency_hz=433e6),
            *chunks(samples, start=241_000),
            Gap(sample=361_000, lost=None),
        ]
    )
    gaps = [(row["part"], row["gaps"], row["lost"]) for row in update["row"] if row["gaps"]]
    assert gaps == [(0, 2, 1000), (1, 1, None)]
    tuning = update["stream"]["info"]
    assert (tuning["rate_hz"], tuning["frequency_hz"]) == (2e6, 433e6)
    assert (update["status"]["lost"], update["status"]["nonfinite"]) == (1000, 720)
    assert len(update["listed"]) == 18


def test_a_flood_of_detections_is_counted_in_full_and_listed_in_part():
    samples, truth = simulate(TEMPLATE, samples=1_000_000, snr_db=5, period=1000)
    update = watch(chunks(samples))
    assert update["status"]["detections"] == len(truth)
    assert len(update["listed"]) == MOST_LISTED


@pytest.mark.parametrize("rate_hz", [None, 8e3, 20e6])
def test_the_copying_does_not_grow_with_the_pace_of_the_stream(rate_hz):
    sampler, chunk = Sampler(StreamInfo(rate_hz=rate_hz), 0, 0.0), np.zeros(100_000, np.complex64)
    rows = []
    for number in range(10_000):  # 200 MS/s for five seconds, of which the last three count
        taken = sampler.take(number * len(chunk), chunk, number / 2000)
        rows += taken if number >= 4000 else []
    assert len(rows) == pytest.approx(3 / ROW_S, abs=2)
    assert {sum(map(len, row.pieces)) for row in rows} <= {
        MOST_WINDOWS * n for n in (256, MOST_BINS)
    }


def test_all_that_detecting_does_differently_from_a_stage_is_passed_through():
    changed = {name for name in vars(Stage).keys() & vars(Detecting) if name[0] != "_"}
    assert "process" in changed and changed <= vars(Watched).keys()
