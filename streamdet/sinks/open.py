"""Choose a sink by how its destination is written."""

from pathlib import Path

from streamdet.sinks.base import Product, Sink
from streamdet.stream import InputError
from streamdet.wire.endpoint import SCHEMES


def open_sink(spec: str, product: Product, *, overwrite: bool = False) -> Sink:
    """The sink for a file, for "-" (standard output), or for a ZeroMQ endpoint."""
    if spec.startswith(SCHEMES):
        from streamdet.sinks.zeromq import open_zeromq_sink

        return open_zeromq_sink(spec, product)
    if "://" in spec:
        raise InputError(f"cannot send to {spec}: give a file, -, tcp://HOST:PORT or ipc://PATH")
    from streamdet.sinks.files import open_file_sink

    return open_file_sink(spec, product, overwrite=overwrite)


def files_of_destination(spec: str, product: Product) -> list[Path]:
    """Every file that sending to this destination may write or remove."""
    if "://" in spec:
        return []
    from streamdet.sinks.files import files_written

    return files_written(spec, product)
