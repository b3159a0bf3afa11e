"""Blocks that run inside a GNU Radio flowgraph."""
