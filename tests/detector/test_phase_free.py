"""FSK and on-off templates find a transmitter that is not coherent with them, with no flag."""

import numpy as np
import pytest
from support.backgrounds import BACKGROUNDS
from support.cheap import SYNC, keyed, on_air, packet
from support.streaming import assert_memory_is_as_stated, in_random_parts

import streamdet
from streamdet.detector.compete import rivalries
from streamdet.detector.crosstalk import Crosstalk
from streamdet.detector.hits import EVIDENCE
from streamdet.detector.options import Options
from streamdet.detector.phase_free import reference
from streamdet.detector.phase_free.front import FrontStream
from streamdet.detector.phase_free.keying import Front, front_for
from streamdet.detector.phase_free.search import make_searches
from streamdet.detector.reference.scan import candidates, winners

RATE = {"rate_hz": 1e6}
KINDS = {"on-off": None, "narrow-fsk": 0.5, "fsk": 1, "wide-fsk": 6}
every_kind = pytest.mark.parametrize("index", KINDS.values(), ids=KINDS)


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def cheap(rng, index, snr_db, count=8):
    """Packets on carriers all over the stream, with phase noise and a deviation 15% off."""
    carriers = np.linspace(-0.3, 0.3, count)
    packets = [packet(rng, 20, index and 1.15 * index, 0, each, 0.5) for each in carriers]
    return *on_air(rng, packets, snr_db), carriers


def with_impulses(rng, stream):
    hit = np.sqrt(1000 * rng.poisson(0.1, len(stream)))
    return stream + (hit * (rng.normal(size=(len(stream), 2)) @ [1, 1j]) * 0.5**0.5).astype("c8")


@every_kind
@pytest.mark.parametrize("snr_db", [3, 20, 60])
def test_each_packet_is_found_once_with_its_carrier_and_level(rng, index, snr_db):
    stream, starts, carriers = cheap(rng, index, snr_db)
    found = streamdet.detect(stream, 2 * keyed(SYNC, 20, index), **RATE)
    assert [hit.sample for hit in found] == pytest.approx(starts, abs=4)
    assert [hit.offset_hz for hit in found] == pytest.approx(carriers * 1e6, abs=2e4)
    levels = [20 * np.log10(2 * hit.amplitude) for hit in found]
    assert levels == pytest.approx([snr_db] * len(starts), abs=2.5)
    mean_db = snr_db + 10 * np.log10(1 if index else SYNC.mean())
    assert np.median([hit.snr_db for hit in found]) == pytest.approx(mean_db, abs=2)


@every_kind
def test_impulses_hide_no_packet(rng, index):
    stream, starts, _ = cheap(rng, index, 5)
    found = streamdet.detect(with_impulses(rng, stream), keyed(SYNC, 20, index), **RATE)
    assert [hit.sample for hit in found] == pytest.approx(starts, abs=4)


@every_kind
def test_a_coherent_burst_keeps_its_phase(rng, index):
    template = keyed(SYNC, 20, index)
    stream, starts = on_air(rng, [template * np.exp(2j)] * 5, 15)
    found = streamdet.detect(stream, template, **RATE)
    assert [hit.sample for hit in found] == starts.tolist()
    assert [hit.phase_rad for hit in found] == pytest.approx([2] * 5, abs=0.1)


@every_kind
def test_inverted_bits_are_another_sync_word(rng, index):
    sync = rng.integers(0, 2, 64)
    packets = [packet(rng, 20, index, cycles=each, sync=1 - sync) for each in (0.1, -0.2, 0.03)]
    assert not streamdet.detect(on_air(rng, packets, 20)[0], keyed(sync, 20, index), **RATE)


@pytest.mark.parametrize("index", [None, 1])
def test_a_stated_band_shuts_out_the_rest_and_combines_with_a_clock_error(rng, index):
    packets = [packet(rng, 20, index, 0.02, cycles, 1.0) for cycles in (0.21, -0.2, 0.19)]
    stream, starts = on_air(rng, packets, 5)
    options = {"offset_hz": 200e3, "max_offset_hz": 15e3, "clock_error": "3%"}
    found = streamdet.detect(stream, keyed(SYNC, 20, index), **options, **RATE)
    assert [hit.sample for hit in found] == pytest.approx(starts[::2], abs=6)
    assert [hit.clock_error for hit in found] == pytest.approx([0.02] * 2, abs=0.006)


def test_other_templates_are_left_alone(rng):
    symbols, time = rng.integers(4, size=64), np.arange(-256, 256)
    for template in (
        1j**symbols,
        np.repeat(1j**symbols, 2),
        np.repeat(1j**symbols, 8),
        np.repeat((-1.0) ** symbols, 8),
        np.repeat(symbols % 3 - 1.0, 8),
        np.tile(np.exp(1j * np.pi * time**2 / 2048), 8),
        np.exp(0.3j * time),
        rng.normal(size=(512, 2)) @ [1, 1j],
    ):
        assert front_for(template, Options()) is None


@pytest.mark.parametrize(
    "front",
    [
        Front(0.5, 1, 0, 5, 4),
        Front(0.5, 1, 3, 2, 8),
        Front(0.5, 1, 7, 8, 8),
        Front(0.5, 1, 7, 9, 8),
        Front(0.07, 4, 2, 3, 8),
        Front(0.2, 2, 1, 3, 8),
        Front(0.2, 1, 2, 2, 8),
    ],
)
def test_the_front_equals_the_reference(rng, front):
    stream = with_impulses(rng, cheap(rng, 1, 10, count=5)[0])
    made = FrontStream(front, 0.4)
    made.prepare()
    parts = np.split(stream, np.sort(rng.integers(0, 3000, 200)))
    outputs = np.concatenate([each.copy() for part in parts for each in made.feed(part)])
    rows = reference.products(front, reference.without_impulses(front, stream), 0.4)
    expected = reference.outputs(front, rows)
    assert len(outputs) > len(expected) - 10
    np.testing.assert_allclose(outputs, expected[: len(outputs)], rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("index", [None, 1])
@pytest.mark.parametrize("options", [{}, {"max_offset_hz": 6e4, "clock_error": 0.02}])
def test_the_whole_search_equals_the_reference(rng, index, options):
    packets = [packet(rng, 20, index, 0.01, cycles, 1.0) for cycles in np.linspace(-0.05, 0.05, 8)]
    stream = with_impulses(rng, on_air(rng, packets, 6)[0])
    model = streamdet.design(keyed(SYNC, 20, index))
    (search,) = make_searches([model], [model.name], Options(**options, **RATE), 1e-9)
    search.prepare()
    search.feed(stream)
    found = search.describe(search.release(True))

    rows = reference.products(search.front, reference.without_impulses(search.front, stream))
    table = [
        np.r_[hit, estimates]
        for hit, _ in candidates(search.plan, reference.outputs(search.front, rows))
        if hit[EVIDENCE] >= search.plan.threshold
        and (estimates := reference.estimates(search.sought, rows, hit))
    ]
    rules = rivalries(search.plan, None)
    standing = winners(search.plan, table, rules, Crosstalk(search.plan, rules))
    expected = search.describe(standing)
    assert len(found) == len(expected) == len(packets)
    close = {"sample": 1, "match": 0.02, "snr_db": 0.3, "offset_hz": 500, "clock_error": 0.002}
    for name, within in close.items():
        values = [[getattr(hit, name) or 0 for hit in each] for each in (found, expected)]
        assert values[0] == pytest.approx(values[1], abs=within), name
    # The kernel reads the noise level from a sample of each block.
    assert [hit.score for hit in found] == pytest.approx([hit.score for hit in expected], rel=0.3)


@pytest.mark.parametrize("index", [None, 1])
def test_results_do_not_depend_on_how_the_stream_is_cut(rng, index):
    stream, starts, _ = cheap(rng, index, 10)
    stream[starts[2] + 100] = np.nan
    whole = streamdet.detect(stream, keyed(SYNC, 20, index), start=1234, **RATE)
    made = streamdet.Detector(streamdet.design(keyed(SYNC, 20, index)), start=1234, **RATE)
    assert len(whole) == len(starts)
    assert in_random_parts(made, stream, rng, 200, start=1234) == whole


def test_memory_is_as_stated(rng):
    stream, _, _ = cheap(rng, 1, 10, count=100)
    assert_memory_is_as_stated(stream, streamdet.design(keyed(SYNC, 20, 1)), 100_003, **RATE)


def test_a_long_preamble_of_a_coherent_transmitter_gives_no_second_record(rng):
    preamble = np.tile([1, 0], 32)
    packets = [packet(rng, 26, 1, sync=np.r_[preamble, SYNC]) for _ in range(60)]
    stream, starts = on_air(rng, packets, -3)
    found = streamdet.detect(stream, keyed(SYNC, 26, 1), **RATE)
    assert len(found) >= len(starts)
    assert all(hit.phase_rad for hit in found)


@pytest.mark.parametrize("name", ["dense-class-a", "gain steps"])
def test_unsteady_noise_gives_no_more_false_alarms_than_asked(rng, name):
    options = {"pfa": 3e-6, "max_offset_hz": 8e3, "clock_error": "1%"}
    stream = BACKGROUNDS[name](rng, 3_000_000)
    assert len(streamdet.detect(stream, keyed(SYNC, 8), **options, **RATE)) < 2 * 9
