"""Jobs that run other libraries and programs."""

import ctypes
import subprocess
from pathlib import Path

import numpy as np
import zmq
from scipy.fft import fft, ifft
from scipy.signal import firwin, oaconvolve, upfirdn

from matrix.ours import read

FRAME_SAMPLES = 32_768
LORA_PREAMBLE_CHIRPS = 12.25
SYNC_BITS = 48


def _mapped(capture, count):
    return np.asarray(np.memmap(capture.path, np.complex64, "r", shape=(count,)))


def scipy_correlation(capture, count):
    taps = np.load(capture.templates[0]).astype(np.complex64)[::-1].conj()
    yield
    samples = _mapped(capture, count)
    for start in range(0, count, 1 << 17):
        oaconvolve(samples[start : start + (1 << 17)], taps)
    yield


def dechirp(capture, count):
    """LoRa's usual search: filter to the band, undo the chirp, and look for a tone that lasts."""
    template = np.load(capture.templates[0]).astype(np.complex64)
    step = round(capture.rate_hz / capture.options["bandwidth_hz"])
    symbol = round(len(template) / LORA_PREAMBLE_CHIRPS)
    taps, downchirp = firwin(8 * step, 1 / step).astype(np.float32), template[:symbol:step].conj()
    yield
    samples, tones = _mapped(capture, count - count % symbol), []
    for start in range(0, len(samples), 1 << 17):
        piece = samples[start : start + (1 << 17)]
        chips = upfirdn(taps, piece, down=step)[: len(piece) // step].reshape(-1, len(downchirp))
        tones.append(np.abs(fft(chips * downchirp)).argmax(axis=1))
    steady = np.abs(np.diff(np.concatenate(tones))) <= 1
    yield np.flatnonzero(np.convolve(steady, np.ones(4, int), "valid") == 4)


def gps_search(capture, count):
    """The usual parallel search: each millisecond, an inverse FFT for each code and 500 Hz."""
    codes = fft(np.array([np.load(path) for path in capture.templates], np.complex64)).conj()
    length, reach_hz = codes.shape[1], capture.options["max_offset_hz"]
    cycles = np.outer(np.arange(-reach_hz, reach_hz + 1, 500) / capture.rate_hz, range(length))
    carriers = np.exp(-2j * np.pi * cycles).astype(np.complex64)
    yield
    periods = _mapped(capture, count - count % length).reshape(-1, length)
    spectra = (fft(period * carriers) for period in periods)
    yield [
        [np.abs(ifft(each * code, overwrite_x=True)).max() for code in codes] for each in spectra
    ]


def rtl_433(capture, count):
    """Debian's rtl_433 on 8-bit samples, with one decoder: that for the scenes' FSK packets."""
    bit_us = len(np.load(capture.templates[0])) / SYNC_BITS / capture.rate_hz * 1e6
    decoder = f"n=sensor,m=FSK_PCM,s={bit_us:.0f},l={bit_us:.0f},r=3000,match={{24}}aa2dd4"
    source = ["-s", f"{capture.rate_hz:.0f}", "-n", str(count), "-r", f"cu8:{capture.path}"]
    yield
    yield subprocess.run(
        ["rtl_433", "-R", "0", "-X", decoder, "-F", "json", *source],
        check=True,
        capture_output=True,
    )


def qdetector(capture, count):
    """liquid-dsp's detector, over the same span of frequencies."""
    reach = 2 * np.pi * capture.options.get("max_offset_hz", 0) / capture.rate_hz
    built = Path(capture.path).with_name("qdetector.so")
    if not built.exists():
        source = Path(__file__).with_name("qdetector.c")
        subprocess.run(
            ["gcc", "-O2", "-shared", "-fPIC", source, "-lliquid", "-o", built], check=True
        )
    liquid = ctypes.CDLL(str(built))
    template = np.load(capture.templates[0]).astype(np.complex64)
    liquid.create(template.ctypes, len(template), ctypes.c_float(reach))
    samples = read(capture, count)
    yield
    yield liquid.count_detections(samples.ctypes, count)


def push(capture, count, samples_at, **_):
    with zmq.Context() as context, context.socket(zmq.PUSH) as socket:
        socket.bind(samples_at)
        yield
        samples = _mapped(capture, count)
        for start in range(0, count, FRAME_SAMPLES):
            socket.send(samples[start : start + FRAME_SAMPLES], copy=False)
        yield


def pull(capture, count, samples_at, **_):
    with zmq.Context() as context, context.socket(zmq.PULL) as socket:
        socket.connect(samples_at)
        yield
        for _ in range(0, count, FRAME_SAMPLES):
            socket.recv(copy=False)
        yield
