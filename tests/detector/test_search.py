"""A wide search, which is screened within the template's band, finds what the reference finds."""

import numpy as np
import pytest
from scipy.signal import lfilter
from support import signals
from support.reference import by_reference
from support.signals import add, noise

import streamdet

RATE_HZ, LENGTH, SPACING, BURSTS = 1e6, 1024, 5003, 150
REACH_HZ = 8e3

TEMPLATES = {
    "full band": lambda rng: signals.qpsk(rng, LENGTH),
    "oversampled": lambda rng: signals.oversampled(rng, LENGTH, 8),
    "on-off": lambda rng: signals.manchester(rng, LENGTH, 4),
    "chirp": lambda _: np.exp(1j * 0.4 * (np.arange(LENGTH) - LENGTH / 2) ** 2 / LENGTH),
}


def background(rng, name, count):
    stream = noise(rng, count, "class-a" if name == "impulses" else "gaussian")
    if name == "tone":
        stream += 30 * np.exp(0.1j * np.arange(count))
    if name == "hump":
        stream += lfilter([0.1], [1, -0.99 * np.exp(0.05j)], noise(rng, count))
    return stream


def scene(kind, name):
    """Bursts at any frequency, most of them near the threshold, and a tenth far over it."""
    rng = np.random.default_rng(3)
    template, stream = TEMPLATES[kind](rng), background(rng, name, (BURSTS + 1) * SPACING)
    for number in range(BURSTS):
        turns = 5e4 + rng.uniform(-REACH_HZ, REACH_HZ)
        burst = template * np.exp(2j * np.pi * turns / RATE_HZ * np.arange(LENGTH))
        snr_db = rng.uniform(-17, -12) if number % 10 else rng.uniform(0, 40)
        add(stream, SPACING // 2 + number * SPACING, burst, snr_db)
    return streamdet.design(template), stream


def detector(model, **options):
    made = streamdet.Detector(
        model, rate_hz=RATE_HZ, offset_hz=5e4, max_offset_hz=REACH_HZ, **options
    )
    made.prepare()
    return made


def events(made, stream):
    return made.process(stream) + made.flush()


@pytest.mark.parametrize("name", ["gaussian", "impulses", "tone", "hump"])
@pytest.mark.parametrize("kind", TEMPLATES)
def test_the_screen_loses_no_detection(kind, name):
    """Scores differ by a few percent, as the kernel's g and level are approximations."""
    model, stream = scene(kind, name)
    made, stream = detector(model), stream[: 60 * SPACING]
    expected = by_reference(made, stream)
    clear = [event.sample for event in expected if event.score > made.threshold + 2]
    # A weak chirp may lie anywhere along its ridge.
    slack = made.plan.searches[0].slack * made.pipeline.decimation
    assert sum(event.score < made.threshold + 5 for event in expected) >= 3
    assert signals.tally(events(made, stream), clear, slack)[0] == len(clear)


def test_a_search_depends_on_neither_cuts_nor_threads():
    model, stream = scene("oversampled", "tone")
    whole, cut = events(detector(model), stream), detector(model)
    pieces = [event for piece in np.array_split(stream, 97) for event in cut.process(piece)]
    assert pieces + cut.flush() == whole
    assert events(detector(model, threads=3), stream) == whole


def test_each_template_has_a_search_of_its_own():
    (wide, first), (narrow, second) = (scene(kind, "gaussian") for kind in list(TEMPLATES)[:2])
    stream = np.concatenate([first, second])
    both = events(detector([wide, narrow], pfa=2e-10), stream)
    for model, name in ((wide, "template"), (narrow, "template-2")):
        alone = {e.sample for e in events(detector(model, pfa=1e-10), stream) if e.score > 11}
        assert len(alone) > 50
        together = [event for event in both if event.template == name]
        assert signals.tally(together, sorted(alone), 1)[0] == len(alone)


@pytest.mark.parametrize("samples_a_bit", [18, 22, 26])
def test_a_preambles_sidelobe_never_outranks_the_peak(samples_a_bit):
    """The screen's outputs lie several samples apart, and may all miss the peak's top."""
    rng, places = np.random.default_rng(5), 5000 + 15_001 * np.arange(150)
    bits = np.unpackbits(np.frombuffer(bytes.fromhex("aaaaaaaa2dd4"), np.uint8))

    def fsk(bits):
        return np.exp(
            1j * np.pi / samples_a_bit * np.cumsum(np.repeat(2.0 * bits - 1, samples_a_bit))
        )

    stream = noise(rng, 2_260_000)
    for at in places:
        add(stream, at, fsk(np.r_[bits, rng.integers(0, 2, 100)]), -6)
    found = streamdet.detect(stream, fsk(bits), rate_hz=RATE_HZ)
    assert signals.tally(found, places, 8) == (150, 0)
