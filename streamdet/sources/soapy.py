"""Any receiver with a SoapySDR driver, on one channel or several."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np

from streamdet.sources import radio
from streamdet.sources.radio import Lost, Radio, Readings, Samples, Tuned, Tuning
from streamdet.stream import InputError, StreamInfo

_READ_SAMPLES = 1 << 16
_READ_TIMEOUT_US = 100_000


def open_soapy(spec: str, *, channels: int | None = None, **settings: float) -> Radio:
    """The device named by ``soapy:KEY=VALUE,...``, receiving on its first ``channels`` channels."""
    try:
        import SoapySDR
    except ImportError:
        raise InputError(
            "this Python cannot import SoapySDR: install python3-soapysdr, and streamdet in a "
            "virtual environment made with --system-site-packages"
        ) from None
    tuning = Tuning(**settings)
    info = StreamInfo(
        channels=channels or 1,
        rate_hz=tuning.rate_hz,
        frequency_hz=tuning.frequency_hz,
        full_scale=1.0,
    )
    arguments = spec.removeprefix("soapy:").removeprefix("//")
    read = partial(_read, SoapySDR, arguments, info.channels)
    return Radio(spec, read, tuning, info)


@contextmanager
def _driver_errors() -> Iterator[None]:
    """The binding turns a driver's C++ exceptions into these; an unplugged device raises them."""
    try:
        yield
    except InputError:
        raise
    except (RuntimeError, ValueError, IndexError) as error:
        raise OSError(" ".join(str(error).split())) from None


def _read(soapy: Any, arguments: str, channels: int, tuning: Tuning) -> Readings:
    receive = soapy.SOAPY_SDR_RX
    with _driver_errors(), ExitStack() as cleanup:
        device = soapy.Device(arguments)
        cleanup.callback(device.close)
        if channels > (available := device.getNumChannels(receive)):
            raise InputError(f"the device receives on {available} channels: lower --channels")
        for channel in range(channels):
            _tune(device, receive, channel, tuning)
        stream = device.setupStream(receive, soapy.SOAPY_SDR_CF32, list(range(channels)))
        cleanup.callback(device.closeStream, stream)
        if code := _activate(soapy, device, stream, channels):
            raise OSError(f"the stream does not start: {soapy.errToStr(code)}")
        cleanup.callback(device.deactivateStream, stream)
        # Drivers round to what the hardware can do, and report 0 if they cannot tell.
        rate_hz = device.getSampleRate(receive, 0) or tuning.rate_hz
        yield Tuned(rate_hz, device.getFrequency(receive, 0) or tuning.frequency_hz)
        yield from _stream(soapy, partial(device.readStream, stream), channels, rate_hz)


def _tune(device: Any, receive: int, channel: int, tuning: Tuning) -> None:
    if tuning.rate_hz is not None:
        device.setSampleRate(receive, channel, tuning.rate_hz)
    if tuning.ppm is not None:
        if not device.hasFrequencyCorrection(receive, channel):
            raise InputError("this device's driver has no frequency correction: leave out --ppm")
        device.setFrequencyCorrection(receive, channel, tuning.ppm)
    if tuning.frequency_hz is not None:
        device.setFrequency(receive, channel, tuning.frequency_hz)
    if tuning.gain_db is not None:
        if device.hasGainMode(receive, channel):
            device.setGainMode(receive, channel, False)
        device.setGain(receive, channel, tuning.gain_db)


def _activate(soapy: Any, device: Any, stream: Any, channels: int) -> int:
    """Several channels start at a stated time where there is a clock, so that they line up."""
    if channels > 1 and device.hasHardwareTime():
        start_ns = device.getHardwareTime() + 100_000_000
        if device.activateStream(stream, soapy.SOAPY_SDR_HAS_TIME, start_ns) == 0:
            return 0
    return device.activateStream(stream)


def _stream(soapy: Any, read: Any, channels: int, rate_hz: float | None) -> Readings:
    """Samples and losses. An overflow gives no count, but the device's clock may."""
    buffers = np.empty((channels, _READ_SAMPLES), np.complex64)
    rows = list(buffers)
    heard_s = time.monotonic()
    last_ns: int | None = None  # the latest time stamp, and the samples read since
    since_stamp = 0
    overflowed = False
    while time.monotonic() - heard_s < radio.STALL_S:
        result = read(rows, _READ_SAMPLES, timeoutUs=_READ_TIMEOUT_US)
        count = max(result.ret, 0)
        if result.ret in (soapy.SOAPY_SDR_OVERFLOW, soapy.SOAPY_SDR_CORRUPTION):
            overflowed = True
        elif result.ret < 0 and result.ret != soapy.SOAPY_SDR_TIMEOUT:
            raise OSError(f"reading failed: {soapy.errToStr(result.ret)}")
        if count:
            skipped = 0
            if result.flags & soapy.SOAPY_SDR_HAS_TIME and rate_hz:
                if last_ns is not None:
                    skipped = round((result.timeNs - last_ns) * 1e-9 * rate_hz) - since_stamp
                last_ns, since_stamp = result.timeNs, 0
            # One sample either way is the clock's rounding.
            if overflowed or abs(skipped) > 1:
                yield Lost(skipped if skipped > 0 else None)
            if overflowed and not skipped and since_stamp:
                last_ns = None  # this loss is reported, so the next stamp must not count it again
            since_stamp += count
            heard_s = time.monotonic()
            overflowed = bool(result.flags & soapy.SOAPY_SDR_END_ABRUPT)
        yield Samples((buffers[0, :count] if channels == 1 else buffers[:, :count].T).copy())
    raise TimeoutError("timed out")
