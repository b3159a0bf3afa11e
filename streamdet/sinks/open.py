"""Choose a sink by how its destination is written."""

from collections.abc import Iterable
from pathlib import Path

from streamdet.sinks.base import Product, Sink
from streamdet.stream import InputError
from streamdet.wire.endpoint import SCHEMES


def open_sink(
    spec: str, product: Product, *, overwrite: bool = False, inputs: Iterable[str | Path] = ()
) -> Sink:
    """The sink for a file, for "-" (standard output), or for a ZeroMQ endpoint."""
    if spec.startswith(SCHEMES):
        from streamdet.sinks.zeromq import open_zeromq_sink

        return open_zeromq_sink(spec, product)
    if "://" in spec:
        raise InputError(f"cannot send to {spec}: give a file, -, tcp://HOST:PORT or ipc://PATH")
    from streamdet.sinks.files import open_file_sink

    return open_file_sink(spec, product, overwrite=overwrite, inputs=inputs)
