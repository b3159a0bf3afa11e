"""Arithmetic that the detector and the projection share."""
