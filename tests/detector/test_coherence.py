"""--coherence finds a burst whose phase holds for only a part of the template."""

import json

import numpy as np
import pytest
from scipy.stats import gamma, ncx2
from support import gps
from support.backgrounds import BACKGROUNDS
from support.chain import command
from support.cheap import SYNC, keyed
from support.signals import add, bpsk, noise, oversampled, qpsk, tally
from support.streaming import assert_memory_is_as_stated, in_random_parts

import streamdet
from streamdet.detector.summed import reference
from streamdet.detector.summed.tails import gamma_evidence, ratio_evidence
from streamdet.stream import InputError

PIECE, SLOT = 128, 8000
OPTIONS = {"rate_hz": 1e6, "coherence": PIECE}


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def scrambled(rng, template):
    """With a new phase in each piece, or a new sign if it is real."""
    count = -(-len(template) // PIECE)
    gains = (
        np.exp(2j * np.pi * rng.random(count)) if np.iscomplexobj(template) else bpsk(rng, count)
    )
    return template * np.repeat(gains, PIECE)[: len(template)]


def on_air(rng, bursts, energy_db, background="gaussian"):
    stream = BACKGROUNDS[background](
        rng, SLOT * (len(bursts) + 1), is_complex=np.iscomplexobj(bursts)
    )
    starts = SLOT * np.arange(len(bursts)) + rng.integers(2000, 3000, len(bursts))
    for start, burst in zip(starts, bursts, strict=True):
        stream[start : start + len(burst)] += burst * 10 ** (energy_db / 20) / np.linalg.norm(burst)
    return stream, starts


TEMPLATES = {
    "distinct": lambda rng: qpsk(rng, 8 * PIECE),
    "repeated": lambda rng: np.tile(qpsk(rng, PIECE), 8),
    "oversampled": lambda rng: oversampled(rng, 8 * PIECE + 70),
    "real": lambda rng: bpsk(rng, 8 * PIECE),
    "with a gap": lambda rng: qpsk(rng, 12 * PIECE) * np.repeat([1, 0, 1], 4 * PIECE),
}


@pytest.mark.parametrize("kind", TEMPLATES)
@pytest.mark.parametrize("background", ["gaussian", "class-a"])
@pytest.mark.parametrize("energy_db", [24, 36, 100])
def test_each_burst_is_found_once_with_its_level(rng, kind, background, energy_db):
    template = TEMPLATES[kind](rng)
    stream, starts = on_air(
        rng, [scrambled(rng, template) for _ in range(6)], energy_db, background
    )
    found = streamdet.detect(stream, template, **OPTIONS)
    assert [hit.sample for hit in found] == pytest.approx(starts, abs=1)
    gains = [hit.amplitude * np.linalg.norm(template) for hit in found]
    assert 20 * np.log10(np.median(gains)) == pytest.approx(energy_db, abs=0.7)
    snr_db = energy_db - 10 * np.log10(len(template))
    assert np.median([hit.snr_db for hit in found]) == pytest.approx(snr_db, abs=2.5)


def test_the_phase_is_the_first_pieces(rng):
    template = qpsk(rng, 8 * PIECE)
    burst = template * np.repeat(np.exp(1j * np.r_[2, rng.random(7)]), PIECE)
    stream, _ = on_air(rng, [burst * np.exp(2j * np.pi * 0.01 * np.arange(len(burst)))], 50)
    (hit,) = streamdet.detect(stream, template, max_offset_hz=2e4, **OPTIONS)
    assert hit.phase_rad == pytest.approx(2, abs=0.05)
    assert hit.offset_hz == pytest.approx(1e4, abs=50)
    assert hit.match > 0.98


def test_a_carrier_that_sweeps_is_found_only_in_pieces(rng):
    template, time = qpsk(rng, 32 * PIECE), np.arange(32 * PIECE)
    # Over the template the carrier moves by half of what one piece can resolve.
    cycles = [
        hz / 1e6 * time + time**2 / (4 * PIECE * len(time)) for hz in range(-8000, 8000, 2000)
    ]
    stream, starts = on_air(rng, [template * np.exp(2j * np.pi * each) for each in cycles], 21.5)
    found = streamdet.detect(stream, template, max_offset_hz=12e3, **OPTIONS)
    assert [hit.sample for hit in found] == starts.tolist()
    assert len(streamdet.detect(stream, template, max_offset_hz=12e3, rate_hz=1e6)) < 4


def test_it_combines_with_channels_and_a_clock_error(rng):
    bits, time = rng.integers(0, 2, 128), np.arange(3000)
    bursts = [
        np.pad(scrambled(rng, 2 * keyed(bits, 16 / (1 + error)) - 1), (0, 3000))[:3000]
        * np.exp(2j * np.pi * cycles * time)
        for error, cycles in ((0.01, 0.2), (-0.01, -0.3))
    ]
    stream, starts = on_air(rng, bursts, 45)
    options = {"offset_hz": [2e5, -3e5, 0], "clock_error": "1.5%"}
    found = streamdet.detect(stream, 2 * keyed(bits, 16) - 1, **options, **OPTIONS)
    assert [hit.sample for hit in found] == pytest.approx(starts, abs=4)
    assert [hit.offset_hz for hit in found] == pytest.approx([2e5, -3e5], abs=1)
    assert [hit.clock_error for hit in found] == pytest.approx([0.01, -0.01], abs=0.004)


def test_a_strong_burst_is_not_also_reported_as_a_similar_template(rng):
    template = qpsk(rng, 8 * PIECE)
    similar = np.r_[qpsk(rng, 2 * PIECE), template[2 * PIECE :]]
    stream, _ = on_air(rng, [scrambled(rng, each) for each in (template, similar)], 40)
    found = streamdet.detect(stream, [template, similar], **OPTIONS)
    assert [hit.template for hit in found] == ["template0", "template1"]


@pytest.mark.parametrize("index", [None, 1])
@pytest.mark.parametrize("energy_db", [22, 50])
def test_a_payload_gives_no_record(rng, index, energy_db):
    template, slot = keyed(SYNC, 8, index), 20_000
    stream, starts = noise(rng, 11 * slot), slot * np.arange(1, 11)
    for start in starts:
        packet = keyed(np.r_[SYNC, rng.integers(0, 2, 500)], 8, index)
        stream[start : start + len(packet)] += (
            packet * 10 ** (energy_db / 20) / np.linalg.norm(template)
        )
    found = streamdet.detect(stream, template, rate_hz=1e6, coherence=96)
    assert [hit.sample for hit in found] == pytest.approx(starts, abs=3)


def test_ten_gps_periods_are_within_a_decibel_of_the_textbook_sum(rng):
    count, slot, pfa = 100, 30_000, 1e-10
    bar = 2 * gamma.isf(pfa, 10)
    energies = np.arange(10, 200, 0.1)
    # What the textbook sum needs to find 70%, with no doubt of the carrier or of the noise's level.
    needed = energies[np.argmax(ncx2.sf(bar, 20, 2 * energies) > 0.7)] * 10**0.1
    template, stream = gps.code(1, 10), noise(rng, slot * (count + 1))
    for start in slot * np.arange(count) + 777:
        burst = template * np.repeat(bpsk(rng, 10), gps.PERIOD)
        stream[start : start + len(burst)] += burst * (needed / len(burst)) ** 0.5
    found = streamdet.detect(stream, template, pfa=pfa, coherence=gps.PERIOD)
    # Where the code repeats, noise may move a weak burst by a whole period.
    places = {round((hit.sample - 777) / slot): (hit.sample - 777) % slot for hit in found}
    assert len(places) == len(found) > 0.7 * count
    assert all(min(at, slot - at) % gps.PERIOD == 0 for at in places.values())


def sky(rng, count, levels):
    """Noise and satellites, with the code phase and Doppler of each."""
    truth = {prn: (rng.integers(gps.PERIOD), rng.uniform(-2e3, 2e3)) for prn in levels}
    satellites = (gps.satellite(rng, prn, levels[prn], count, *truth[prn], -0.9) for prn in levels)
    return noise(rng, count) + sum(satellites), truth


def test_a_weak_satellite_is_found_beside_strong_ones_as_one_record(rng):
    stream, truth = sky(rng, 130_000, {1: 38} | dict.fromkeys(range(2, 8), 48))
    models = [streamdet.design(gps.code(prn, 20), name=str(prn)) for prn in range(1, 11)]
    options = {"max_offset_hz": 2.5e3, "coherence": "1ms", "holdoff": 2_000_000}
    found = streamdet.detect(stream, models, rate_hz=gps.RATE, **options)
    assert sorted(int(hit.template) for hit in found) == list(truth)
    for hit in found:
        delay, doppler_hz = truth[int(hit.template)]
        assert hit.sample % gps.PERIOD == pytest.approx(delay, abs=1)
        assert hit.offset_hz == pytest.approx(doppler_hz, abs=150)


def test_a_very_strong_satellite_that_is_not_sought_gives_no_record(rng):
    """The textbook sum takes its cross-correlation for a satellite."""
    stream, _ = sky(rng, 130_000, {2: 60})
    sums = gps.textbook(stream, [1], 40, np.arange(-2500, 2501, 500))
    assert sums.max() / sums.mean() * 40 > gamma.isf(1e-12, 40)
    options = {"rate_hz": gps.RATE, "max_offset_hz": 2.5e3, "coherence": "1ms"}
    assert not streamdet.detect(stream, gps.code(1, 40), **options)


@pytest.mark.parametrize("name", ["gaussian", "dense-class-a", "gain steps"])
@pytest.mark.parametrize("kind", ["repeated", "oversampled"])
def test_false_alarms_are_as_asked(rng, name, kind):
    options = {"pfa": 1e-5, "max_offset_hz": 5e3}
    found = streamdet.detect(
        BACKGROUNDS[name](rng, 4_000_000), TEMPLATES[kind](rng), **options, **OPTIONS
    )
    assert 40 / (4 if name == "gain steps" else 2) < len(found) < 40 * 2


@pytest.mark.parametrize("kind", TEMPLATES)
@pytest.mark.parametrize("background", ["class-a", "tone and DC"])
def test_the_kernel_equals_the_reference(rng, kind, background):
    template = TEMPLATES[kind](rng)
    stream, _ = on_air(rng, [scrambled(rng, template) for _ in range(4)], 28, background)
    reach = {"max_offset_hz": 5e3} if np.iscomplexobj(template) else {}
    made = streamdet.Detector(streamdet.design(template), **reach, **OPTIONS)
    found = made.process(stream) + made.flush()
    assert_alike(found, reference.detect(made.pipeline, stream), 4)


def assert_alike(found, expected, count):
    assert len(found) == count
    assert [hit.sample for hit in found] == [hit.sample for hit in expected]
    for name in ("score", "match", "amplitude"):
        values = [[getattr(hit, name) for hit in each] for each in (found, expected)]
        assert values[0] == pytest.approx(values[1], rel=0.15), name


def test_an_array_cancels_a_jammer_and_gives_each_antennas_gain(rng):
    template, steering = qpsk(rng, 8 * PIECE), np.exp(0.9j * np.arange(3))
    stream = noise(rng, 60_000).reshape(-1, 3) + 30 * noise(rng, 20_000)[:, None]
    stream[9000 : 9000 + len(template)] += np.outer(scrambled(rng, template), steering)
    made = streamdet.Detector(streamdet.design(template), **OPTIONS)
    found = made.process(stream) + made.flush()
    assert [hit.sample for hit in found] == [9000]
    assert_alike(found, reference.detect(made.pipeline, stream), 1)
    gains = np.array(found[0].gains) @ [1, 1j]
    # The part of the burst that lies along the jammer cannot be known.
    gains, steering = gains - gains.mean(), steering - steering.mean()
    assert abs(np.vdot(gains, steering)) > 0.95 * np.linalg.norm(gains) * np.linalg.norm(steering)


@pytest.mark.parametrize("gains", [[1j], [1, 1j], [1.0, 0.7]], ids=str)
def test_a_burst_is_found_in_a_stream_with_no_noise_at_all(rng, gains):
    template = np.repeat(bpsk(rng, 96), 8)
    stream = np.outer(np.pad(template, 1450), gains)
    found = streamdet.detect(stream, template, rate_hz=1e6, coherence=256)
    assert [hit.sample for hit in found] == [1450]


def test_separate_receivers_each_have_their_bursts(rng):
    template = qpsk(rng, 8 * PIECE)
    streams, starts = zip(
        *(on_air(rng, [scrambled(rng, template)], 25) for _ in range(2)), strict=True
    )
    found = streamdet.detect(np.transpose(streams), template, separate=True, **OPTIONS)
    assert sorted((hit.channel, hit.sample) for hit in found) == list(enumerate(np.ravel(starts)))


@pytest.fixture
def long_scene(rng):
    template = np.tile(qpsk(rng, PIECE), 4)
    stream, _ = on_air(rng, [scrambled(rng, template) for _ in range(100)], 23, "class-a")
    stream[123_456] = np.nan
    return stream, streamdet.design(template), OPTIONS | {"max_offset_hz": 4e3}


def test_results_depend_neither_on_how_the_stream_is_cut_nor_on_threads(rng, long_scene):
    stream, model, options = long_scene
    whole = streamdet.detect(stream, model, **options)
    found = in_random_parts(streamdet.Detector(model, **options), stream, rng, 300)
    assert len(whole) == 100
    assert found == whole == streamdet.detect(stream, model, threads=2, **options)


def test_memory_is_as_stated(long_scene):
    stream, model, options = long_scene
    assert_memory_is_as_stated(stream, model, 50_003, **options)


def test_a_span_as_long_as_the_template_changes_nothing(rng):
    template = qpsk(rng, PIECE)
    stream, _ = on_air(rng, [template], 25)
    found = streamdet.detect(stream, template, **OPTIONS)
    assert found and found == streamdet.detect(stream, template, rate_hz=1e6)


def test_the_command_takes_a_time(rng, tmp_path, capsys):
    template = qpsk(rng, 8 * PIECE)
    stream, starts = on_air(rng, [scrambled(rng, template)], 22)
    np.save(tmp_path / "x.npy", stream)
    np.save(tmp_path / "t.npy", template)
    flags = "--template", tmp_path / "t.npy", "--rate", "1M", "--coherence", "128us"
    assert command("detect", tmp_path / "x.npy", *flags) == 0
    assert json.loads(capsys.readouterr().out)["sample"] == starts[0]


def test_the_diagnosis_measures_a_carrier_that_holds_for_one_piece(rng, tmp_path, capsys):
    template = qpsk(rng, 8 * PIECE)
    burst = scrambled(rng, template) * np.exp(2j * np.pi * 0.1 * np.arange(len(template)))
    np.save(tmp_path / "x.npy", on_air(rng, [burst], 40)[0])
    np.save(tmp_path / "t.npy", template)
    flags = "--template", tmp_path / "t.npy", "--rate", "1M", "--coherence", PIECE
    assert command("detect", tmp_path / "x.npy", *flags) == 0
    cause = capsys.readouterr().err
    assert "try --max-offset 150000" in cause
    assert "clock" not in cause


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"coherence": "1ms"}, "sample rate is unknown"),
        ({"coherence": "soon"}, "not a number"),
        ({"coherence": 0}, "give 8 to"),
        ({"coherence": 8}, "1,000 is the most"),
        ({"coherence": 100, "envelope": True}, "leave out"),
        ({"coherence": 100, "polarity": "positive"}, "leave out"),
    ],
)
def test_a_bad_span_is_explained(rng, options, message):
    with pytest.raises(InputError, match=message):
        streamdet.Detector(streamdet.design(qpsk(rng, 10_000)), **options)


def test_evidence_goes_on_smoothly_where_a_probability_underflows():
    for evidence, last in (
        (lambda x: gamma_evidence(x, 20.5), 1000),
        (lambda x: ratio_evidence(x / 1e3, 20.5, 2000), 600),
    ):
        values = np.array([evidence(x) for x in np.linspace(last / 2, last, 200)])
        assert values[0] < 450 and values[-1] > 680
        assert np.abs(np.diff(values, 2)).max() < 0.01


@pytest.mark.parametrize("snr_db", [10, 40])
def test_strong_on_off_packets_are_no_colour_to_an_array(snr_db):
    rng, places = np.random.default_rng(30), 1450 + 4350 * np.arange(6)
    bits, stream = np.r_[[1, 0] * 4, rng.integers(0, 2, 87), 1], noise(rng, (26_100, 2))
    for at in places:
        packet = np.repeat(np.r_[bits, rng.integers(0, 2, 40)], 8)
        add(stream, at, np.outer(packet, [1, 1j]), snr_db)
    found = streamdet.detect(stream, np.repeat(bits, 8), rate_hz=25e4, coherence=256)
    assert tally(found, places) == (6, 0)
