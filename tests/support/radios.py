"""Scripted servers on loopback, and a reader that collects what a live source yields."""

import socket
import threading
import time
from contextlib import contextmanager, suppress

import numpy as np

from streamdet.stream import Chunk


@contextmanager
def serving(*scripts):
    """Yield a port where each script in turn is given one connection, which then closes."""

    def serve():
        with suppress(OSError):
            for script in scripts:
                with listener.accept()[0] as connection, suppress(OSError):
                    script(connection)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield listener.getsockname()[1]


def wait_for_hangup(connection):
    while connection.recv(4096):
        pass


class Heard:
    """Everything from a source until the index reaches ``end``."""

    def __init__(self, source, end, on_item=lambda item: None):
        self.chunks, self.records = [], []
        deadline = time.monotonic() + 60
        try:
            for item in source:
                assert time.monotonic() < deadline, f"stuck after {self.records}"
                on_item(item)
                if not isinstance(item, Chunk):
                    self.records.append(item)
                elif len(item.samples):
                    self.chunks.append(item)
                    if item.end >= end:
                        break
        finally:
            source.close()

    @property
    def samples(self):
        return np.concatenate([chunk.samples for chunk in self.chunks])

    @property
    def indices(self):
        return np.concatenate([np.arange(chunk.start, chunk.end) for chunk in self.chunks])
