"""Any receiver with a SoapySDR driver, on one channel or several."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np

from streamdet.sources import radio
from streamdet.sources.pace import MAX_DRIFT
from streamdet.sources.radio import Lost, Radio, Readings, Samples, Tuned, Tuning
from streamdet.sources.soapy_settings import (
    Request,
    centre_hz,
    configure,
    parse_request,
    stream_arguments,
)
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
    info = StreamInfo(channels=channels or 1, full_scale=1.0)
    read = partial(_read, SoapySDR, parse_request(spec), info.channels)
    # A driver may need a whole buffer's time to stop, and must not be cut off at exit.
    return Radio(spec, read, Tuning(**settings), info, close_wait_s=radio.STALL_S)


@contextmanager
def _driver_errors() -> Iterator[None]:
    """The binding turns a driver's C++ exceptions into these; an unplugged device raises them."""
    try:
        yield
    except InputError:
        raise
    except (RuntimeError, ValueError, IndexError) as error:
        raise OSError(" ".join(str(error).split())) from None


def _read(soapy: Any, request: Request, channels: int, tuning: Tuning) -> Readings:
    receive = soapy.SOAPY_SDR_RX
    with _driver_errors(), ExitStack() as cleanup:
        device = soapy.Device(request.device)
        cleanup.callback(device.close)
        configure(device, channels, request, dict(soapy.KwargsFromString(request.device)), tuning)
        arguments = stream_arguments(device, channels, request)
        stream = device.setupStream(receive, soapy.SOAPY_SDR_CF32, list(range(channels)), arguments)
        cleanup.callback(device.closeStream, stream)
        # Drivers round to what the hardware can do, and report 0 if they cannot tell.
        rate_hz = device.getSampleRate(receive, 0) or tuning.rate_hz
        yield Tuned(rate_hz, centre_hz(device, 0) or tuning.frequency_hz)
        stamps = _Stamps(rate_hz or 0, device.getStreamMTU(stream))
        if code := _activate(soapy, device, stream, channels):
            raise OSError(f"the stream does not start: {soapy.errToStr(code)}")
        cleanup.callback(device.deactivateStream, stream)
        yield from _stream(soapy, partial(device.readStream, stream), channels, stamps)


def _activate(soapy: Any, device: Any, stream: Any, channels: int) -> int:
    """Several channels start at a stated time where there is a clock, so that they line up."""
    if channels > 1 and device.hasHardwareTime():
        start_ns = device.getHardwareTime() + 100_000_000
        if device.activateStream(stream, soapy.SOAPY_SDR_HAS_TIME, start_ns) == 0:
            return 0
    return device.activateStream(stream)


class _Stamps:
    """Counts lost samples from a device's time stamps, as far as those can be believed.

    Some drivers make stamps up: SoapyRTLSDR 0.3.3 counts bytes, so that every buffer seems to
    follow a loss. A jump counts only if the stamps have once kept step with the samples from one
    of the driver's buffers into the next, and if enough time has passed for it to be true.
    """

    def __init__(self, rate_hz: float, buffer_samples: int) -> None:
        self._rate_hz, self._buffer_samples = rate_hz, buffer_samples
        self._began_s = time.monotonic()  # no later than the stream's first sample
        self._total = 0  # samples read or counted as lost
        self._last: tuple[int, int] | None = None  # the latest stamp in ns, and the total there
        self._in_step = 0  # samples since the stamps last jumped
        self._believed = False

    def lost_before(self, count: int, stamp_ns: int | None, overflowed: bool) -> int | None:
        """How many samples are missing before these; None if some are, but that is not known."""
        jump = 0
        if stamp_ns is not None and self._last and self._rate_hz:
            read = self._total - self._last[1]
            jump = round((stamp_ns - self._last[0]) * 1e-9 * self._rate_hz) - read
            # One sample either way is the clock's rounding.
            jump = jump if abs(jump) > 1 else 0
            self._in_step = 0 if jump else self._in_step + read
            self._believed |= self._in_step >= self._buffer_samples
        possible = (time.monotonic() - self._began_s) * self._rate_hz * (1 + MAX_DRIFT)
        lost = jump if self._believed and 0 < jump <= possible - self._total else 0
        self._total += lost
        if stamp_ns is not None:
            self._last = (stamp_ns, self._total)
        elif overflowed:
            self._last = None  # this loss is reported, so the next stamp must not count it again
        self._total += count
        return None if overflowed and not lost else lost


def _stream(soapy: Any, read: Any, channels: int, stamps: _Stamps) -> Readings:
    """Samples and losses. An overflow gives no count, but the device's clock may."""
    buffers = np.empty((channels, _READ_SAMPLES), np.complex64)
    rows = list(buffers)
    heard_s = time.monotonic()
    overflowed = False
    while time.monotonic() - heard_s < radio.STALL_S:
        result = read(rows, _READ_SAMPLES, timeoutUs=_READ_TIMEOUT_US)
        count = max(result.ret, 0)
        if result.ret in (soapy.SOAPY_SDR_OVERFLOW, soapy.SOAPY_SDR_CORRUPTION):
            overflowed = True
        elif result.ret < 0 and result.ret != soapy.SOAPY_SDR_TIMEOUT:
            raise OSError(f"reading failed: {soapy.errToStr(result.ret)}")
        if count:
            stamp_ns = result.timeNs if result.flags & soapy.SOAPY_SDR_HAS_TIME else None
            yield Lost(stamps.lost_before(count, stamp_ns, overflowed))
            heard_s = time.monotonic()
            overflowed = bool(result.flags & soapy.SOAPY_SDR_END_ABRUPT)
        yield Samples((buffers[0, :count] if channels == 1 else buffers[:, :count].T).copy())
    raise TimeoutError("the device sends no samples")
