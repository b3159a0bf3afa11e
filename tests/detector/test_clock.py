"""--clock-error finds a transmitter whose symbol rate is off, once, and says by how much."""

import numpy as np
import pytest
from support import frames
from support.backgrounds import BACKGROUNDS
from support.cheap import SYNC, keyed, on_air, packet
from support.reference import by_reference
from support.signals import tally
from support.streaming import assert_memory_is_as_stated, in_random_parts

import streamdet
from streamdet.detector import tuning
from streamdet.detector.clocks.tables import make_tables
from streamdet.detector.plan.clock import clock_errors
from streamdet.dsp.resample import resample
from streamdet.stream import InputError

SEARCH = {"rate_hz": 1e6, "max_offset_hz": 1e4}
ERRORS = np.linspace(-0.03, 0.03, 9)


def bpsk(bits, sps):
    return 2 * keyed(bits, sps) - 1


def scene(snr_db):
    rng = np.random.default_rng(1)
    bits = np.r_[SYNC, rng.integers(0, 2, 50)]
    return on_air(rng, [bpsk(bits, 8 / (1 + error)) for error in ERRORS], snr_db)


@pytest.mark.parametrize(("snr_db", "spacings"), [(0, 1.5), (30, 0.6)])
def test_each_packet_is_found_once_with_its_clock_error(snr_db, spacings):
    stream, starts = scene(snr_db)
    found = streamdet.detect(stream, bpsk(SYNC, 8), clock_error="3%")
    assert [hit.sample for hit in found] == pytest.approx(starts, abs=2)
    within = spacings * np.diff(clock_errors(bpsk(SYNC, 8), 0.03))[0]
    assert within < 0.015
    assert [hit.clock_error for hit in found] == pytest.approx(ERRORS, abs=within)
    assert {hit.template for hit in found} == {found[0].template}


def test_a_record_has_no_clock_error_unless_it_was_searched():
    found = streamdet.detect(scene(10)[0], bpsk(SYNC, 8))
    assert {hit.clock_error for hit in found} == {None}


@pytest.mark.parametrize("index", [None, 0.5, 1])
def test_no_clock_rate_loses_over_half_a_decibel(index):
    searched = [
        keyed(SYNC, 100 / (1 + e), index) for e in clock_errors(keyed(SYNC, 100, index), 0.03)
    ]
    for error in np.linspace(-0.03, 0.03, 41):
        sent = keyed(SYNC, 100 / (1 + error), index)
        spectrum = np.fft.fft(sent, 1 << 14).conj()
        best = max(
            abs(np.fft.ifft(np.fft.fft(each, 1 << 14) * spectrum)).max() / np.linalg.norm(each)
            for each in searched
        )
        assert 20 * np.log10(best / np.linalg.norm(sent)) > -0.5


@pytest.mark.parametrize("options", [{}, SEARCH], ids=["each by itself", "shared"])
def test_the_kernel_equals_the_reference(options):
    stream = scene(3)[0][:20_000]
    made = streamdet.Detector(streamdet.design(bpsk(SYNC, 8)), clock_error=0.03, **options)
    found = made.process(stream) + made.flush()
    expected = by_reference(made, stream)
    assert len(make_tables(made.plan).groups) == bool(options)
    assert len(found) > 3
    for name, within in (("clock_error", 1e-3), ("fraction", 0.2), ("phase_rad", 0.05)):
        values = [
            [getattr(hit, name) + hit.sample * (name == "fraction") for hit in each]
            for each in (found, expected)
        ]
        assert values[0] == pytest.approx(values[1], abs=within), name


def mistuned(rng, template, count, energy_db, background="gaussian"):
    """Bursts at any clock rate and frequency that is searched, with their starts and clocks."""
    slot, errors = 6 * len(template), rng.uniform(-0.03, 0.03, count)
    stream, starts = BACKGROUNDS[background](rng, slot * count), slot * np.arange(count) + slot // 2
    for start, error in zip(starts, errors, strict=True):
        burst = resample(template, 1 / (1 + error))
        cycles = rng.uniform(-0.01, 0.01) * np.arange(len(burst)) + rng.random()
        burst = burst * np.exp(2j * np.pi * cycles) / np.linalg.norm(burst)
        stream[start : start + len(burst)] += burst * 10 ** (energy_db / 20)
    return stream, starts, errors


def weak_packets(count, sps, index, clock_error, cycles, energy_db):
    """A template, whole packets with clocks and carriers up to so far off, and their starts."""
    rng, template = np.random.default_rng(1), keyed(SYNC, sps, index)
    errors, carriers = rng.uniform(-1, 1, (2, count)) * [[clock_error], [cycles]]
    packets = [packet(rng, sps, index, *each) for each in zip(errors, carriers, strict=True)]
    snr_db = energy_db - 10 * np.log10(np.vdot(template, template).real)
    return template, *on_air(rng, packets, snr_db)


def best_scores(found, starts, within):
    """The highest score near each start, or 0 where nothing was found."""
    places, values = np.array([hit.sample for hit in found]), np.array([hit.score for hit in found])
    return np.array([values[abs(places - start) < within].max(initial=0) for start in starts])


@pytest.mark.parametrize("index", [None, 0.5, 1])
def test_the_clock_and_the_start_are_fitted_between_the_rates_searched(index):
    template = keyed(SYNC, 16, index)
    stream, starts, errors = mistuned(np.random.default_rng(1), template, 40, 30)
    found = streamdet.detect(stream, template, clock_error=0.03, **SEARCH)
    spacing = np.diff(clock_errors(template, 0.03))[0]
    # The nearest rate alone would be off by 0.29 spacings, and the start by half the stretch.
    assert np.std([hit.clock_error for hit in found] - errors) < 0.17 * spacing
    places = [hit.sample + hit.fraction for hit in found]
    assert np.std(places - starts) < 0.17 * spacing * len(template) / 2


@pytest.mark.parametrize("background", ["gaussian", "class-a", "gain steps"])
def test_the_shared_screen_finds_what_each_rates_own_would(background, monkeypatch):
    rng = np.random.default_rng(1)
    template = bpsk(rng.integers(0, 2, 64), 8)
    stream, starts, _ = mistuned(
        rng, template, 100, 16 if background != "gain steps" else 60, background
    )

    def count():
        found = streamdet.detect(stream, template, clock_error=0.03, **SEARCH)
        return sum(abs(starts - hit.sample).min() <= 4 for hit in found)

    shared = count()
    monkeypatch.setattr(tuning, "PIECES_KEEP", 2.0)
    assert 50 < count() <= shared + 3


@pytest.mark.usefixtures("eager_pieces")
@pytest.mark.parametrize(("index", "clock_error"), [(0.5, 0), (2.3, 0), (1, 0.03), (None, 0.03)])
def test_pieces_place_weak_packets_as_each_hypothesis_would(index, clock_error, monkeypatch):
    template, stream, starts = weak_packets(150, 8, index, clock_error, 0.04, energy_db=16)
    model = streamdet.design(template)

    def count(is_shared):
        made = streamdet.Detector(model, rate_hz=1e6, max_offset_hz=4e4, clock_error=clock_error)
        assert bool(len(make_tables(made.plan).groups)) == is_shared
        found = made.process(stream) + made.flush()
        return sum(abs(starts - hit.sample).min() <= 6 for hit in found)

    shared = count(True)
    monkeypatch.setattr(tuning, "PIECES_KEEP", 2.0)
    # Six of 150 are about 0.15 dB, which only the clock rates may cost.
    assert 75 < count(False) <= shared + (6 if clock_error else 2)


@pytest.mark.parametrize(
    ("index", "sps", "energy_db"),
    [(1, 26, 15.5), (None, 16, 17), (0.5, 26, 17)],
    ids=["fsk", "on-off", "msk"],
)
def test_pieces_lose_under_a_tenth_of_a_decibel(index, sps, energy_db, monkeypatch):
    most = 0.32 / sps
    template, stream, starts = weak_packets(600, sps, index, 0, most, energy_db)

    def count(is_shared):
        made = streamdet.Detector(
            streamdet.design(template), rate_hz=1, max_offset_hz=most, pfa=3e-10
        )
        assert bool(len(make_tables(made.plan).groups)) == is_shared
        return tally(made.process(stream) + made.flush(), starts, 3 * sps // 4)[0]

    shared = count(True)
    monkeypatch.setattr(tuning, "PIECES_KEEP", 2.0)
    assert 400 < count(False) <= shared + 8


@pytest.mark.parametrize(("name", "index"), [("PIECES_BAND", None), ("WORTH_KEEPING", 1)])
def test_cruder_pieces_place_fewer_weak_packets(name, index, monkeypatch):
    template, stream, starts = weak_packets(600, 16, index, 0.03, 0.02, energy_db=17)

    def count():
        found = streamdet.detect(stream, template, rate_hz=1e6, max_offset_hz=2e4, clock_error=0.03)
        return tally(found, starts, 12)[0]

    usual = count()
    monkeypatch.setattr(tuning, name, 0.0)
    assert 400 < count() < usual - 5


def test_pieces_seldom_pass_over_a_weak_packets_best_clock_rate(monkeypatch):
    template, stream, starts = weak_packets(2000, 16, 0.5, 0.03, 0.02, energy_db=17)

    def scores():
        found = streamdet.detect(stream, template, rate_hz=1e6, max_offset_hz=2e4, clock_error=0.03)
        return best_scores(found, starts, 12)

    shared = scores()
    monkeypatch.setattr(tuning, "PIECES_KEEP", 2.0)
    # Without IN_DOUBT, over 2% of the packets score lower than each rate's own screen makes them.
    assert 0 < np.mean(shared < 0.95 * scores()) < 0.016


def test_pieces_pass_over_neither_of_two_bursts_that_overlap():
    rng, lag = np.random.default_rng(1), 100
    sender = frames.Transmitter(rng, "fsk 1", 128, 8)

    def burst(cycles):
        sent = sender.gain(35) * sender.packet(0)[: sender.length - 2]
        return sent * np.exp(2j * np.pi * cycles * np.arange(len(sent)))

    pairs = [
        np.pad(burst(cycles), (0, lag)) + np.pad(burst(cycles + 0.008), (lag, 0))
        for cycles in rng.uniform(-0.02, 0.02, 50)
    ]
    stream, starts = frames.on_air(rng, pairs, 8 * sender.length)
    found = streamdet.detect(
        stream, sender.template, rate_hz=1e6, max_offset_hz=3e4, clock_error=0.01
    )
    assert tally(found, np.sort(np.r_[starts, starts + lag]), 4)[0] >= 98


@pytest.fixture
def eager_pieces(monkeypatch):
    """Use pieces also for a search that is too small for them to save time."""
    monkeypatch.setattr("streamdet.detector.clocks.tables.LEAST_GAIN", 2)


def test_a_small_search_is_not_screened_by_pieces():
    template = frames.Transmitter(np.random.default_rng(1), "gmsk", 64, 26).template
    made = streamdet.Detector(streamdet.design(template), rate_hz=1e6, max_offset_hz=4e3)
    assert not len(make_tables(made.plan).groups)


@pytest.mark.usefixtures("eager_pieces")
@pytest.mark.parametrize(("modulation", "max_offset_hz"), [("gmsk", 4e3), ("bpsk", 2e4)])
def test_strong_bursts_in_the_block_are_no_noise_in_a_weak_ones_pieces(modulation, max_offset_hz):
    rng = np.random.default_rng(1)
    sender = frames.Transmitter(rng, modulation, 64, 26)
    bursts = [gain * sender.packet(0) for gain in sender.gain([35, 19] * 40)]
    stream, starts = frames.on_air(rng, bursts, sender.length)
    model = streamdet.design(sender.template)
    made = streamdet.Detector(model, rate_hz=1e6, max_offset_hz=max_offset_hz)
    assert len(make_tables(made.plan).groups)
    assert tally(made.process(stream) + made.flush(), starts, sender.tolerance) == (len(starts), 0)


@pytest.mark.usefixtures("eager_pieces")
@pytest.mark.parametrize(
    ("template", "cycles", "background"),
    [
        (keyed([0, 1, *[0] * 8, 1, 1, 1, 0, 0, 0], 8), 2, "class-a"),
        (np.repeat(1j ** np.random.default_rng(6).integers(4, size=16), 4), 12, "gaussian"),
    ],
    ids=["clutter", "colour"],
)
def test_a_bursts_own_power_is_neither_clutter_nor_colour(
    template, cycles, background, monkeypatch
):
    rng = np.random.default_rng(1)
    gains = 10 ** (rng.uniform(22, 55, 100) / 20) / np.linalg.norm(template)
    stream, starts = frames.on_air(rng, gains[:, None] * template, 8 * len(template), background)
    options = {"rate_hz": len(template), "max_offset_hz": cycles, "pfa": 1e-9}

    def scores(is_shared):
        made = streamdet.Detector(streamdet.design(template), **options)
        assert bool(len(make_tables(made.plan).groups)) == is_shared
        return best_scores(made.process(stream) + made.flush(), starts, 4)

    shared = scores(True)
    monkeypatch.setattr(tuning, "PIECES_KEEP", 2.0)
    plain = scores(False)
    assert shared[plain > 0].all()
    assert np.mean(shared < 0.8 * plain) < 0.1


@pytest.mark.parametrize("template", [bpsk(SYNC, 8), keyed(SYNC, 8, 1)], ids=["bpsk", "fsk"])
def test_results_depend_neither_on_how_the_stream_is_cut_nor_on_threads(template):
    rng, options = np.random.default_rng(1), {"clock_error": 0.03, **SEARCH}
    stream, starts, _ = mistuned(rng, template, 200, 25)
    whole = streamdet.detect(stream, template, **options)
    model = streamdet.design(template)
    found = in_random_parts(streamdet.Detector(model, **options), stream, rng, 300)
    assert len(whole) == len(starts)
    assert found == whole == streamdet.detect(stream, template, threads=2, **options)
    assert_memory_is_as_stated(stream, model, 10_001, **options)


def test_a_corrected_burst_follows_the_clock():
    rng, template = np.random.default_rng(2), keyed(SYNC, 16, 1)
    stream, _ = on_air(rng, [packet(rng, 16, 1, error) for error in (-0.027, 0.022)], 30)
    options = {"clock_error": "3%", "corrected": True, "before": 0, "after": 0}
    bursts = list(streamdet.bursts(stream, template, **options))
    assert len(bursts) == 2
    for burst in bursts:
        assert np.mean(abs(burst.samples[:760] - template[:760]) ** 2) < 0.15


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ("3", "like 3%"),
        ("fast", "not a fraction"),
        ("-1%", "give 0"),
        ("nan", "give 0"),
        ("20%", "clock rates"),
    ],
)
def test_a_bad_clock_error_is_explained(asked, message):
    template = bpsk(np.random.default_rng(1).integers(0, 2, 1000), 4)
    with pytest.raises(InputError, match=message):
        streamdet.Detector(streamdet.design(template), clock_error=asked)
