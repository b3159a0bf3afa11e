"""Checks of the two invariants that several of the detector's modes share."""

import numpy as np

import streamdet


def in_random_parts(made, stream, rng, cuts, start=0):
    """A detector's events for a stream that is cut at random. It must keep to its stated delay."""
    found, fed = [], start
    for part in np.split(stream, np.sort(rng.integers(0, len(stream), cuts))):
        settled, fed = made.settled, fed + len(part)
        new = made.process(part) + made.drain()
        assert all(hit.sample >= settled for hit in new)
        assert made.settled >= fed - made.delay
        found += new
    return found + made.flush()


def assert_memory_is_as_stated(stream, model, start, **options):
    """A detector that starts late gives the same events, once its memory has passed."""
    point = start + streamdet.Detector(model, **options).memory
    late = streamdet.detect(stream[start:], model, start=start, **options)
    whole = streamdet.detect(stream, model, **options)
    whole, late = ([hit for hit in each if hit.sample >= point] for each in (whole, late))
    assert len(whole) > 10
    assert late == whole
