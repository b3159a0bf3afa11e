"""The repair of impulses: what it mends, what it leaves, and its life as a streaming block."""

import numpy as np
import pytest
from scipy.signal import firwin, lfilter
from support.signals import noise

from streamdet import Cleaner, InputError
from streamdet.evaluation import packets

N = 60_000
TIME = np.arange(N)
CARRIER = np.exp(0.31j * TIME)


def clean(samples, cleaner=None):
    cleaner = cleaner or Cleaner()
    return np.concatenate([cleaner.process(samples), cleaner.flush()])


def impulses(rng, count, density=0.01, rms=30.0, is_complex=True):
    return rms * (rng.random(count) < density) * noise(rng, count, is_complex=is_complex)


def error_db(got, wanted):
    return 10 * np.log10(np.mean(np.abs(got - wanted) ** 2))


@pytest.mark.parametrize(
    ("name", "least"),
    [("gaussian", 1.0), ("mixture", 0.70), ("class-a", 0.96), ("alpha-stable", 0.85)],
)
def test_packets_survive_impulsive_noise(name, least):
    rng = np.random.default_rng(1)
    symbols, stream = packets.send(rng, 2000, gap=128)
    assert packets.survivors(clean(stream + noise(rng, len(stream), name)), symbols) >= least


@pytest.mark.parametrize("name", ["mixture", "class-a", "alpha-stable"])
def test_no_blanker_or_clipper_does_better_on_bursts_of_many_levels(name):
    rng = np.random.default_rng(2)
    symbols, stream = packets.send(rng, 200, spread_db=40)
    stream += noise(rng, len(stream), name)
    best = max(packets.best_limited(stream, symbols).values())
    assert packets.survivors(clean(stream), symbols) >= best


@pytest.mark.parametrize("response", [([1], [1, -0.7 * np.exp(0.3j)]), (2 * firwin(31, 0.5), [1])])
def test_ringing_impulses_are_subtracted(response):
    rng = np.random.default_rng(3)
    symbols, stream = packets.send(rng, 200, es_n0_db=20)
    stream += noise(rng, len(stream)) + lfilter(*response, impulses(rng, len(stream), 0.004, 50))
    assert packets.survivors(stream, symbols) < 0.3
    assert packets.survivors(clean(stream), symbols) > 0.88


@pytest.mark.parametrize("is_complex", [True, False])
def test_impulses_clipped_near_the_height_of_a_tone_are_filled_in(is_complex):
    rng = np.random.default_rng(4)
    wanted = 0.7 * (CARRIER if is_complex else CARRIER.real) + 0.01 * noise(
        rng, N, is_complex=is_complex
    )
    hit = wanted + impulses(rng, N, is_complex=is_complex)
    hit = hit.view(float).clip(-1, 1).view(hit.dtype)
    assert error_db(clean(hit), wanted) < error_db(hit, wanted) - 20


@pytest.mark.parametrize("is_complex", [True, False])
def test_impulses_clipped_just_over_the_noise_are_removed(is_complex):
    rng = np.random.default_rng(12)
    wanted = noise(rng, N, is_complex=is_complex) * (0.4 if is_complex else 0.27)
    hit = wanted + impulses(rng, N, is_complex=is_complex)
    hit = hit.view(float).clip(-1, 1).view(hit.dtype)
    assert error_db(clean(hit), wanted) < error_db(hit, wanted) - 6


@pytest.mark.parametrize("rail", [1, 1.5, 2, 2.5, 3, 3.5])
def test_noise_that_is_itself_clipped_is_left_alone(rail):
    parts = np.random.default_rng(13).normal(size=10 * N).clip(-rail, rail).astype(np.float32)
    for samples in (parts, parts.view(np.complex64)):
        assert np.mean(clean(samples) != samples) <= 1e-4


def test_crashes_are_not_spread_into_a_band_that_they_leave_free():
    rng = np.random.default_rng(14)
    decay = lfilter([1], [1, -0.96], 20 * (TIME % 900 == 450))
    crashes = decay * noise(rng, N, is_complex=False) ** 3
    stream = noise(rng, N, is_complex=False) + lfilter(firwin(9, 0.5, pass_zero=False), 1, crashes)
    assert error_db(lfilter(firwin(63, 0.1), 1, clean(stream) - stream + 1e-9), 0) < -40


def test_each_channel_of_an_array_is_repaired_as_by_itself():
    rng = np.random.default_rng(5)
    array = np.column_stack([5 * CARRIER + noise(rng, N) + impulses(rng, N) for _ in range(3)])
    assert np.array_equal(clean(array), np.column_stack([clean(column) for column in array.T]))
    assert clean(array[:, :1]).shape == (N, 1)


def keyed(rng, width):
    return np.repeat(rng.integers(0, 2, N), width)[:N]


def on(length, period):
    return TIME % period < length


def pulse_positions(rng, slots):
    return (rng.integers(0, slots, (N // slots, 1)) == np.arange(slots)).ravel()


SIGNALS = {
    "nothing": lambda rng: np.zeros(N),
    "tone": lambda rng: np.ones(N),
    "noise-like bursts": lambda rng: noise(rng, N) * on(500, 1777),
    "chirps": lambda rng: np.exp(1j * np.pi * (TIME % 256 - 128) ** 2 / 512) * on(3000, 5000),
    "on-off, 1": lambda rng: keyed(rng, 1) * on(100, 317),
    "on-off, 4": lambda rng: keyed(rng, 4) * on(400, 1300),
    "on-off, 50": lambda rng: keyed(rng, 50),
    "BPSK, 10": lambda rng: (2 * keyed(rng, 10) - 1) * on(1000, 3170),
    "FSK, 10": lambda rng: np.exp(0.3j * np.cumsum(2 * keyed(rng, 10) - 1)) * on(1000, 3170),
    "ADS-B": lambda rng: pulse_positions(rng, 2) * on(240, 1000),
    "radar": lambda rng: on(8, 500),
}
# On a real stream, the carrier gives these pulses the random heights of impulses.
IQ_SIGNALS = {
    "pulse groups": lambda rng: on(2, 12) * on(96, 700),
    "pulse positions": lambda rng: pulse_positions(rng, 16),
}


@pytest.mark.parametrize("snr_db", [20, 40, 120])
@pytest.mark.parametrize("name", SIGNALS | IQ_SIGNALS)
def test_a_signal_without_impulses_is_left_alone(name, snr_db):
    rng = np.random.default_rng(6)
    stream = (SIGNALS | IQ_SIGNALS)[name](rng) * CARRIER + 10 ** (-snr_db / 20) * noise(rng, N)
    stream = stream.astype(np.complex64)
    for samples in (stream, stream.real)[: 1 + (name in SIGNALS)]:
        assert np.mean(clean(samples) != samples) <= 1e-4


def test_real_noise_in_an_iq_stream_is_left_alone():
    samples = noise(np.random.default_rng(7), 10 * N, is_complex=False) * np.complex64(0.6 + 0.8j)
    assert np.array_equal(clean(samples), samples)


@pytest.mark.parametrize("rms", [0, 0.2, 0.5])
def test_noise_under_a_converters_step_is_left_alone(rms):
    samples = np.round(rms * noise(np.random.default_rng(7), N))
    assert np.array_equal(clean(samples), samples)


def mixed_scene(is_complex=True):
    rng = np.random.default_rng(8)
    stream = 4 * keyed(rng, 300) * CARRIER + noise(rng, N)
    stream += impulses(rng, N) * on(9000, 20_000)
    stream += lfilter([1], [1, -0.6], impulses(rng, N, 0.004, 50)) * ~on(12_000, 20_000)
    return stream.astype(np.complex64) if is_complex else stream.real.astype(np.float32)


@pytest.mark.parametrize("is_complex", [True, False])
@pytest.mark.parametrize("longest", [7, 3000, 40_000])
def test_results_do_not_depend_on_how_the_stream_is_cut(longest, is_complex):
    stream, rng = mixed_scene(is_complex), np.random.default_rng(9)
    whole, cleaner, out, fed = Cleaner(), Cleaner(), [], 0
    while fed < N:
        piece = stream[fed : fed + rng.integers(longest)]
        fed += len(piece)
        if len(piece):
            out += [cleaner.process(piece), *([cleaner.drain()] if rng.random() < 0.1 else [])]
        assert fed - cleaner.settled <= cleaner.delay
    wanted = clean(stream, whole)
    assert np.array_equal(np.concatenate([*out, cleaner.flush()]), wanted)
    assert cleaner.repaired == whole.repaired == np.count_nonzero(wanted != stream) > 200


@pytest.mark.parametrize("start", [1, 3712, 9001, 31_000])
def test_the_past_is_forgotten_after_the_stated_memory(start):
    stream = mixed_scene()
    late = clean(stream[start:], Cleaner(start=start))
    assert np.array_equal(late[Cleaner.memory :], clean(stream)[start + Cleaner.memory :])


@pytest.mark.parametrize("scale", [2.0**-100, 2.0**-25, 2.0**25, 2.0**100])
def test_units_do_not_matter(scale):
    stream = mixed_scene()
    repaired = clean(stream * np.float32(scale)) / np.float32(scale)
    assert np.array_equal(repaired, clean(stream))


@pytest.mark.parametrize("is_complex", [True, False])
def test_what_is_not_finite_is_filled_in_and_counted(is_complex):
    wanted = (CARRIER if is_complex else CARRIER.real) + 1e-3 * noise(
        np.random.default_rng(10), N, is_complex=is_complex
    )
    stream, cleaner = wanted.copy(), Cleaner()
    stream[[0, 500, 501, 3839, 3840, N - 1]] = np.nan, np.inf, -np.inf, np.nan, np.nan, np.inf
    stream[7000], stream[20_000:30_000] = 3e38, np.nan
    repaired = clean(stream, cleaner)
    assert np.isfinite(repaired).all()
    assert cleaner.nonfinite == 10_006
    assert np.abs(repaired - wanted)[10:19_000].max() < 0.05
    assert np.abs(repaired).max() < 2


def test_random_bits_give_finite_samples():
    garbage = np.random.default_rng(11).integers(2**32, size=N, dtype=np.uint32).view(np.complex64)
    assert np.isfinite(clean(garbage)).all()


@pytest.mark.parametrize("count", [0, 1, 15, 200, 3840, 4097])
def test_short_streams_keep_their_length(count):
    assert len(clean(mixed_scene()[:count])) == count


def test_a_change_of_layout_is_refused():
    cleaner = Cleaner()
    cleaner.process(np.zeros(10))
    with pytest.raises(InputError, match="keep one layout"):
        cleaner.process(np.zeros(10, complex))


@pytest.mark.parametrize("steps", [0.4, 0.6, 1.0, 1.5])
def test_the_highest_level_of_quiet_noise_is_no_rail(steps):
    values = np.floor(steps * np.random.default_rng(30).normal(size=400_000)) + 0.5
    stream = (values / 128).astype(np.float32).view(np.complex64)
    assert np.count_nonzero(clean(stream) != stream) <= len(stream) // 10_000
