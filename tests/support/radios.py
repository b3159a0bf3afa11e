"""Scripted servers on loopback, and a reader that collects what a live source yields."""

import itertools
import socket
import struct
import subprocess
import threading
import time
from collections import deque
from contextlib import contextmanager, suppress

import numpy as np

from streamdet.stream import Chunk

GREETING = b"RTL0" + struct.pack(">II", 5, 29)
# Heimdall's frame types, and the mock's settings.
DATA, DUMMY, CALIBRATION = 0, 1, 3
LENGTH, RATE_HZ, FREQUENCY_HZ = 1200, 2400, 433_000_000
START_MS = 1_700_000_000_000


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


@contextmanager
def running(command, **popen):
    """A process that is killed at the end, or after five minutes, so that no read of it hangs."""
    with subprocess.Popen(command, **popen) as process:
        watchdog = threading.Timer(300, process.kill)
        watchdog.start()
        try:
            yield process
        finally:
            watchdog.cancel()
            process.kill()


def wait_for_hangup(connection):
    while connection.recv(4096):
        pass


def antennas(index, length=LENGTH, channels=5):
    noise = np.random.default_rng(index).standard_normal((channels, length, 2), np.float32)
    return noise.view(np.complex64)[..., 0]


def frame(
    index, kind=DATA, *, length=LENGTH, channels=5, late_ms=0, aligned=1, rows=None, **tuning
):
    """One of Heimdall's frames, with its header packed as the C compiler does it."""
    if rows is None:
        rows = antennas(index, 0 if kind == DUMMY else length, channels)
    channels, length = rows.shape
    rate_hz = tuning.get("rate_hz", RATE_HZ)
    header = struct.pack(
        "@II16sIIIQQQIQIIQIII32I4I192II",
        *(0x2BF7B95A, kind, b"kraken5", 0, channels, 0),
        *(tuning.get("frequency_hz", FREQUENCY_HZ), rate_hz, rate_hz, length),
        *(START_MS + 500 * (index + 1) + late_ms, 4 * index % 2**32, index, 0, 3, 32, 0),
        *[496] * 32,
        *(aligned, aligned, 6, kind == CALIBRATION),
        *[0] * 192,
        7,
    )
    return header + rows.tobytes()


class Broken(bytes):
    """What Heimdall sends before the connection breaks."""


class Heimdall:
    """A script for `serving` that behaves as iq_server.c does, and as the stage that feeds it.

    Two frames wait from before the client came, and others are dropped until those are taken. A
    send that fails kills the server. `make(number)` gives a frame, or None when there are no more.
    """

    def __init__(self, make, period_s=0.0):
        self.make, self.period_s = make, period_s
        self.killed, self.last_request = False, None
        self.waiting = threading.Event()
        self._held, self._numbers = deque(), itertools.count()
        self.let_pass(2)

    def let_pass(self, count):
        """Time goes by in which the client asks for nothing."""
        for number in itertools.islice(self._numbers, count):
            if len(self._held) < 2:
                self._held.append(self.make(number))

    def __call__(self, connection):
        expected = b"streaming"
        while (request := connection.recv(1024)) == expected:
            expected = b"IQDownload"
            if not self._held:
                self.waiting.set()
                time.sleep(self.period_s)
                self.waiting.clear()
                self.let_pass(1)
            if (data := self._held.popleft()) is None:
                return
            self._send(connection, data)
            if isinstance(data, Broken):
                return
        self.last_request = request

    def _send(self, connection, data):
        try:
            connection.sendall(data[:1024])
            time.sleep(self.period_s / 10)  # in which a client that has gone resets the connection
            connection.sendall(data[1024:])
        except OSError:
            self.killed = True
            raise


def iq_server(*frames, **tuning):
    """A Heimdall whose client's stream is these frames, after those that it spends on opening."""
    opening = frame(0, **tuning)
    script = [opening] * 6 + list(frames)
    return Heimdall(lambda number: script[number] if number < len(script) else None)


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
