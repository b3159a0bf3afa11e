"""Commands as processes, and the two ends of a ZeroMQ link, on loopback."""

import itertools
import json
import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress

import numpy as np
import psutil
import zmq

from streamdet.cli.main import execute
from streamdet.sources.open import open_source
from streamdet.sources.simulator import simulate
from streamdet.stream import Chunk
from streamdet.wire.frames import encode_header
from support.shared import CHECKOUT

TEMPLATE = CHECKOUT / "flowgraphs" / "preamble.csv"
LOOK = ("--template", TEMPLATE)
PATIENCE_S = 300  # a first run compiles, perhaps beside others that do
# Each process has its own ports, below those that the system hands out to anyone.
_FIRST_PORT = 10_000 + os.getpid() % 100 * 200
_PORTS = itertools.cycle(range(_FIRST_PORT, _FIRST_PORT + 200))


def free_port():
    """One that no other test will take in the time before it is bound."""
    for port in itertools.islice(_PORTS, 200):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise AssertionError("every port of this process is in use")


def free_endpoint():
    return f"tcp://127.0.0.1:{free_port()}"


def wait_for_socket(process, status, port):
    """Until a process has a socket in this state, with this port at either end."""
    deadline = time.monotonic() + PATIENCE_S
    while not any(
        link.status == status and port in (link.laddr.port, link.raddr and link.raddr.port)
        for link in psutil.Process(process.pid).net_connections()
    ):
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.02)


def write_capture(path, samples=200_000, **scene):
    """Simulate bursts into a cf32 file, and return the samples."""
    data, _ = simulate(samples=samples, **{"snr_db": 3, "period": 20_000} | scene)
    data.tofile(path)
    return data


def records(text):
    return [json.loads(line) for line in text.splitlines() if line.startswith("{")]


def command(*arguments):
    """Run a command in this process, and return its exit code."""
    return execute(list(map(str, arguments)))


def detections_in(path, *flags):
    """The records of a plain run on a file."""
    log = path.with_name("reference.jsonl")
    assert command("detect", path, *LOOK, *flags, "--to", log, "--overwrite") == 0
    return records(log.read_text())


@contextmanager
def started(*arguments, **popen):
    """A command as a process with text pipes, which is killed if it outlives the context."""
    line = [sys.executable, "-m", "streamdet", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(line, **pipes | popen) as process:
        try:
            yield process
        finally:
            process.kill()


def finish(process):
    """Its exit code, records and messages."""
    out, err = process.communicate(timeout=PATIENCE_S)
    assert "Traceback" not in err, err
    return process.returncode, records(out), err


def read_until(stream, words):
    """The first line that holds these words."""
    return next(line for line in stream if words in line)


@contextmanager
def in_background(function, *arguments):
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(function, *arguments)
        yield future
        future.result()


def frame(offset, samples, tags=()):
    return encode_header(offset, tags) + np.asarray(samples).tobytes()


@contextmanager
def publishing(messages):
    """An endpoint that sends these (bytes, or lists of parts) to its first subscriber."""
    with zmq.Context() as context, context.socket(zmq.XPUB) as publisher:
        publisher.linger, publisher.rcvtimeo = 0, PATIENCE_S * 1000
        port = publisher.bind_to_random_port("tcp://127.0.0.1")

        def send():
            publisher.recv()
            for message in messages:
                publisher.send_multipart(message if isinstance(message, list) else [message])

        with in_background(send):
            yield f"tcp://127.0.0.1:{port}"


def receive(spec, count=None, **settings):
    """A source's first info, and its items up to `count` samples or to its end."""
    items = []
    with closing(open_source(spec, **settings)) as source:
        info = source.info
        for item in source:
            if not isinstance(item, Chunk):
                items.append(item)
            elif len(item.samples):
                items.append(Chunk(item.start, item.samples.copy(), item.tags))
                count = count and count - len(item.samples)
                if count is not None and count <= 0:
                    break
    return info, items


def samples_of(items):
    return np.concatenate([item.samples for item in items if isinstance(item, Chunk)])


def events_of(items):
    return [item for item in items if not isinstance(item, Chunk)]


def tags_of(items):
    return [tag for item in items if isinstance(item, Chunk) for tag in item.tags]
