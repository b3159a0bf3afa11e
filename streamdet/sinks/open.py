"""Choose a sink by how its destination is written."""

from pathlib import Path

from streamdet.sinks.base import Product, Sink
from streamdet.stream import InputError
from streamdet.wire.endpoint import SCHEMES


def open_sink(spec: str, product: Product, *, overwrite: bool = False) -> Sink:
    """The sink for a file, for "-" (standard output), or for a network address."""
    if spec.startswith(SCHEMES):
        from streamdet.sinks.zeromq import open_zeromq_sink

        return open_zeromq_sink(spec, product)
    if spec.startswith("udp://"):
        from streamdet.sinks.udp import open_udp_sink

        return open_udp_sink(spec, product)
    if spec.startswith(("mqtt://", "mqtts://")):
        from streamdet.sinks.mqtt import open_mqtt_sink

        return open_mqtt_sink(spec, product)
    if "://" in spec:
        raise InputError(
            f"cannot send to {spec}: give a file, -, tcp://, ipc://, udp://, mqtt:// or mqtts://"
        )
    from streamdet.sinks.files import open_file_sink

    return open_file_sink(spec, product, overwrite=overwrite)


def files_of_destination(spec: str, product: Product) -> list[Path]:
    """Every file that sending to this destination may write or remove."""
    if "://" in spec:
        return []
    from streamdet.sinks.files import files_written

    return files_written(spec, product)
