"""The kernel is held to the NumPy reference: stage by stage, and on whole random scenes.

The two cannot be equal. The kernel takes medians and quantiles from a sample of each block, and
has a polynomial for g, so its levels scatter around the reference's by a few percent.
"""

from collections import deque

import numpy as np
import pytest
from scipy.signal import lfilter
from support.frames import MODULATIONS, Transmitter, on_air
from support.signals import noise, tally

import streamdet
from streamdet.detector.plan.plan import HISTORY
from streamdet.detector.reference import scan as reference
from streamdet.detector.scanner import Worker
from streamdet.detector.stages.settings import make_settings
from streamdet.dsp.framing import Span

RATE_HZ = 1e6
BACKGROUNDS = ["gaussian", "class-a", "tone and DC", "ringing"]
OPTIONS = {
    "plain": {},
    "search": {"max_offset_hz": 3e3},
    "band": {"bandwidth_hz": 6e5},
    "envelope": {"envelope": True},
    "real": {},
    "array": {},
}


def scene(case, background, seed, gap, copies=1):
    """A detector, and twenty packets of a random kind from under the threshold to far over it."""
    rng = np.random.default_rng([seed, list(OPTIONS).index(case), BACKGROUNDS.index(background)])
    kinds = {"envelope": ["on-off"], "real": ["bpsk"], "band": MODULATIONS[:-1]}
    modulation = rng.choice(kinds.get(case, MODULATIONS))
    sender = Transmitter(rng, modulation, rng.integers(32, 65), rng.integers(5, 13))
    packets = [sender.packet(100) * gain for gain in sender.gain(rng.uniform(14, 50, 20))]
    rings = background == "ringing"
    stream, _ = on_air(rng, packets, gap, "gaussian" if rings else background, case != "real")
    if case == "array":
        stream = np.c_[stream, noise(rng, (len(stream), 2))] @ np.linalg.qr(noise(rng, (3, 3)))[0]
    if rings:  # noise and impulses in the upper half of the band, for the whitener and the repair
        extra = noise(rng, stream.shape, is_complex=case != "real")
        extra *= np.where(rng.random(stream.shape) < 0.002, 30, 1)
        extra *= [1, 2, 4] if case == "array" else 1  # so that one channel is clearly the quietest
        stream += lfilter([0.6], [1, 0.8], extra, axis=0)
    model = streamdet.design(sender.template.real if case == "real" else sender.template)
    detector = streamdet.Detector([model] * copies, rate_hz=RATE_HZ, **OPTIONS[case])
    detector.prepare(case != "real", 3 if case == "array" else 1)
    return detector, stream


def blocks_of_both(plan, stream):
    """For each block, the kernel's stages as they then stand, and the reference's block."""
    worker, floats = Worker(plan, make_settings(plan)), stream.view(np.float32)
    floats.flags.writeable = False
    for number, (_, _, block) in enumerate(reference.blocks(plan, stream)):
        worker.run(Span(floats, 0, len(stream), number, number + 1), 0)
        yield number, worker, block


def samples(planes, size):
    return planes[0, :size] + 1j * planes[1, :size]


def assert_near_1(ratios, bias, scatter):
    errors = np.log(ratios)
    assert abs(np.median(errors)) < bias and np.quantile(abs(errors), 0.8) < scatter, errors


@pytest.fixture(
    params=[(case, name) for case in ("plain", "real") for name in BACKGROUNDS[:3]], ids=str
)
def staged(request):
    # With a single template, later stages write over the buffers of earlier ones.
    detector, stream = scene(*request.param, seed=0, gap=5000, copies=2)
    return detector.plan, blocks_of_both(detector.plan, stream)


def test_conditioning_leaves_the_same_samples_and_noise(staged):
    plan, blocks = staged
    errors, noises = [], []
    for _, worker, block in blocks:
        error = samples(worker.block.x[0], plan.grid.size) - block.plain[0]
        assert np.ptp(error.real) < 1e-3  # they differ by the subtracted DC alone
        errors.append(abs(error[0]) ** 2 / block.plain_noise)
        # After the whitener, as a tone's own "noise" depends on which samples are looked at.
        noises.append(worker.white.noise[0] / block.noise[0])
    assert np.quantile(errors, 0.8) < 0.02
    assert_near_1(noises, 0.15, 0.3)


def test_the_whitener_acts_on_the_same_blocks_to_the_same_effect(staged):
    plan, blocks = staged
    agreements, powers = [], []
    for _, worker, block in blocks:
        agreements.append(worker.white.state["active"][0] == (len(block.whitener) > 1))
        taps = worker.white.taps if worker.white.state["active"][0] else [1]
        whitened = np.convolve(samples(worker.block.x[0], plan.grid.size), taps, "valid")
        powers.append(np.median(abs(whitened) ** 2) / np.median(abs(block.x[0]) ** 2))
    assert np.mean(agreements) > 0.95
    assert_near_1(powers, 0.1, 0.15)


def test_g_gives_the_same_power(staged):
    ratios = []
    for _, worker, block in staged[1]:
        channel = worker.shaped.channels[0]
        ratios.append(channel["power"] * channel["noise"] / (block.power[0] * block.noise[0]))
    assert_near_1(ratios, 0.05, 0.15)


def test_the_correlator_measures_the_same_colour(staged):
    plan, blocks = staged
    history, ratios = deque(maxlen=HISTORY), []
    for number, worker, block in blocks:
        reference.screen(plan, plan.searches[0], block, reference.screened(plan, block), history)
        ratios.append(worker.correlated.history[0, number % HISTORY] / history[-1])
    assert_near_1(ratios, 0.03, 0.08)


# A tone this strong leaves too few bursts in an envelope, or in the direction that it shares.
SCENES = [
    (case, background)
    for case in OPTIONS
    for background in BACKGROUNDS[: 2 if case in ("envelope", "array") else 3]
] + [(case, "ringing") for case in ("plain", "real", "array")]


@pytest.mark.parametrize(("case", "background"), SCENES)
def test_whole_scenes_give_the_same_detections(case, background):
    pairs = []
    for seed in range(2):
        detector, stream = scene(case, background, seed, gap=2000)
        fast = detector.process(stream) + detector.flush()
        slow = reference.detect(detector.plan, detector.options, stream)
        for these, those in ((fast, slow), (slow, fast)):
            clear = [event.sample for event in these if event.score > 2 * detector.threshold]
            assert tally(those, clear, 2)[0] == len(clear)
        pairs += [(a, b) for a in fast for b in slow if a.sample == b.sample]
    assert len(pairs) >= 10
    assert_near_1([a.score / b.score for a, b in pairs], 0.1, 0.25)
    assert_near_1([a.amplitude / b.amplitude for a, b in pairs], 0.01, 0.02)
    for field, most in {"match": 0.02, "snr_db": 0.5, "fraction": 0.1, "offset_hz": 50}.items():
        errors = [abs(getattr(a, field) - getattr(b, field)) for a, b in pairs]
        assert np.quantile(errors, 0.9) < most, field
