"""Takes oversampled signals down to a *working rate*, at which the rest of the detector runs.

Impulses are dealt with first, at the stream's rate. Each channel then becomes a stream of its own.
"""
