"""Runs the NumPy reference that suits a detector."""

from streamdet.detector.narrow import reference as narrow
from streamdet.detector.reference import scan


def by_reference(detector, stream):
    if detector.pipeline.decimation > 1:
        return narrow.detect(detector.pipeline, stream)
    return scan.detect(detector.plan, detector.options, stream)
