"""Jobs that run other libraries on a cf32 capture."""

import ctypes
import subprocess
from pathlib import Path

import numpy as np
import zmq
from scipy.signal import oaconvolve

FRAME_SAMPLES = 32_768


def _mapped(capture, count):
    return np.asarray(np.memmap(capture.path, np.complex64, "r", shape=(count,)))


def memory_pass(capture, count):
    """Map the file and read each byte once: the limit for any detector."""
    yield
    _mapped(capture, count).view(np.uint32).max()
    yield


def scipy_correlation(capture, count):
    taps = np.load(capture.templates[0]).astype(np.complex64)[::-1].conj()
    yield
    samples = _mapped(capture, count)
    for start in range(0, count, 1 << 17):
        oaconvolve(samples[start : start + (1 << 17)], taps)
    yield


def literal_kfda(capture, count):
    """β'Kα with the whole N × N kernel matrix at every position, on the real part alone."""
    alpha = beta = centres = np.load(capture.templates[0]).real.astype(np.float32)
    samples = _mapped(capture, count + len(alpha)).real.copy()
    yield
    for start in range(count):
        beta @ np.exp(-0.1 * (centres[:, None] - samples[start : start + len(alpha)]) ** 2) @ alpha
    yield


def qdetector(capture, count, reach=0.0):
    """liquid-dsp's detector, searching ``reach`` radians per sample either way."""
    built = Path(capture.path).with_name("qdetector.so")
    if not built.exists():
        source = Path(__file__).with_name("qdetector.c")
        subprocess.run(
            ["gcc", "-O2", "-shared", "-fPIC", source, "-lliquid", "-o", built], check=True
        )
    liquid = ctypes.CDLL(str(built))
    template = np.load(capture.templates[0]).astype(np.complex64)
    liquid.create(template.ctypes, len(template), ctypes.c_float(reach))
    yield
    samples = _mapped(capture, count)
    yield liquid.count_detections(samples.ctypes, count)


def push(capture, count, samples_at, records_at):
    with zmq.Context() as context, context.socket(zmq.PUSH) as socket:
        socket.bind(samples_at)
        yield
        samples = _mapped(capture, count)
        for start in range(0, count, FRAME_SAMPLES):
            socket.send(samples[start : start + FRAME_SAMPLES], copy=False)
        yield


def pull(capture, count, samples_at, records_at):
    with zmq.Context() as context, context.socket(zmq.PULL) as socket:
        socket.connect(samples_at)
        yield
        for _ in range(0, count, FRAME_SAMPLES):
            socket.recv(copy=False)
        yield
