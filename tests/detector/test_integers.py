"""Integers that the detector reads as they are give the events of their floats."""

import numpy as np
import pytest
from support.cheap import SYNC, keyed, on_air, packet
from support.signals import add, bpsk, noise

import streamdet
from streamdet.dsp.integers import Integers


@pytest.mark.parametrize("parts", [1, 2])
@pytest.mark.parametrize("kind", ["u1", "i1", "u2", "i2"])
def test_every_short_type_gives_the_events_of_its_floats(kind, parts):
    rng, limits = np.random.default_rng(0), np.iinfo(kind)
    template, stream = bpsk(rng, 100), noise(rng, 600_001, "class-a", parts == 2)
    for at in range(7, 599_000, 9001):
        add(stream, at, template, rng.uniform(3, 30))
    half = 2 ** (limits.bits - 1)
    steps = np.rint(stream.view(np.float32) * half / 20).clip(-half, half - 1)
    values = (steps + half + limits.min).astype(kind).reshape(-1, parts)
    floats = (steps / half).astype(np.float32).view(stream.dtype)
    np.testing.assert_array_equal(Integers(values), floats)

    expected = streamdet.detect(floats, template)
    assert len(expected) > 60
    detector = streamdet.Detector(streamdet.design(template), threads=2)
    pieces = np.split(values, [5, 100_002, 100_500])
    found = [event for piece in pieces for event in detector.process(Integers(piece))]
    assert found + detector.flush() == expected


@pytest.mark.parametrize("kind", ["u1", "i2"])
def test_so_does_the_search_without_phase(kind):
    rng, limits = np.random.default_rng(0), np.iinfo(kind)
    stream, starts = on_air(rng, [packet(rng, 20, 1, 0, 0.1) for _ in range(9)], 12)
    middle, steps = (limits.min + limits.max + 1) // 2, np.rint(8 * stream.view(np.float32))
    samples = Integers((steps + middle).astype(kind).reshape(-1, 2))
    model = streamdet.design(keyed(SYNC, 20, 1))
    detector = streamdet.Detector(model)
    found = detector.process(samples) + detector.flush()
    assert len(found) == len(starts)
    assert found == streamdet.detect(np.asarray(samples), model)
