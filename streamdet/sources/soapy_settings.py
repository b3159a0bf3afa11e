"""What the user asks of a SoapySDR device, and the calls that make the driver take it."""

from typing import Any, NamedTuple

from streamdet.sources.radio import Tuning
from streamdet.stream import InputError
from streamdet.units import format_number, parse_number
from streamdet.wire.options import split_options, switch_text

_RX = 1  # SOAPY_SDR_RX
_BOOL = 0  # ArgInfo.BOOL


class Request(NamedTuple):
    """``soapy:DEVICE?antenna=A&bandwidth=HZ&gain.NAME=DB&stream.KEY=VALUE&SETTING=VALUE``."""

    device: str
    antenna: str | None
    bandwidth_hz: float | None
    gains: dict[str, float]
    stream: dict[str, str]
    settings: dict[str, str]


def parse_request(spec: str) -> Request:
    device, _, query = spec.removeprefix("soapy:").removeprefix("//").partition("?")
    options = split_options(query)

    def take_all(prefix: str) -> dict[str, str]:
        keys = [key for key in options if key.startswith(prefix)]
        return {key.removeprefix(prefix): options.pop(key) for key in keys}

    antenna, bandwidth = options.pop("antenna", None), options.pop("bandwidth", None)
    gains = {name: parse_number(value) for name, value in take_all("gain.").items()}
    bandwidth_hz = None if bandwidth is None else parse_number(bandwidth)
    return Request(device, antenna, bandwidth_hz, gains, take_all("stream."), options)


def configure(
    device: Any, channels: int, request: Request, arguments: dict[str, str], tuning: Tuning
) -> None:
    """Apply everything but the stream's arguments. `arguments` is the device string, parsed."""
    if channels > (available := device.getNumChannels(_RX)):
        raise InputError(f"the device receives on {available} channels: lower --channels")
    # Settings come first, since one such as direct sampling changes what can be tuned.
    _write_settings(device, channels, request.settings, arguments)
    for channel in range(channels):
        if request.antenna is not None:
            antenna = _named("antenna", request.antenna, device.listAntennas(_RX, channel))
            device.setAntenna(_RX, channel, antenna)
        _tune(device, channel, tuning)
        # After the rate, from which many drivers choose a bandwidth of their own.
        if request.bandwidth_hz is not None:
            device.setBandwidth(_RX, channel, request.bandwidth_hz)
        _set_gains(device, channel, tuning.gain_db, request.gains)


def stream_arguments(device: Any, channels: int, request: Request) -> dict[str, str]:
    """Two Lime channels keep their relative phase only if they are asked to."""
    offered = {info.key for info in device.getStreamArgsInfo(_RX, 0)}
    aligned = {"alignPhase": "true"} if channels > 1 and "alignPhase" in offered else {}
    return aligned | request.stream


def centre_hz(device: Any, channel: int) -> float:
    """The frequency. SoapySDR sums its components, though the one named CORR is in ppm."""
    corrected = "CORR" in device.listFrequencies(_RX, channel)
    correction = device.getFrequency(_RX, channel, "CORR") if corrected else 0
    # A driver may report the frequency in its own way, with no such sum.
    total_hz = device.getFrequency(_RX, channel)
    if correction and total_hz == device.getFrequency(_RX, channel, "RF") + correction:
        return total_hz - correction
    return total_hz


def _named(kind: str, name: str, known: Any) -> str:
    """The driver's spelling of a name. Drivers ignore one that they do not know."""
    for candidate in known:
        if candidate.lower() == name.lower():
            return candidate
    raise InputError(f"the device has no {kind} {name!r}: it has {', '.join(known) or 'none'}")


def _write_settings(
    device: Any, channels: int, settings: dict[str, str], arguments: dict[str, str]
) -> None:
    """Most drivers ignore a setting in the device string, so it is written from there too."""
    # The binding's lists own their entries, so they are kept for as long as those are used.
    whole, each = device.getSettingInfo(), device.getSettingInfo(_RX, 0)
    known = {info.key: info for info in (*each, *whole)}
    for key, value in ({k: v for k, v in arguments.items() if k in known} | settings).items():
        info = known[_named("setting", key, list(known))]
        if info.type == _BOOL:
            # Drivers take anything but "true" as false.
            value = {"1": "true", "0": "false"}.get(value, switch_text(value))
            value = _named(f"value of {key}", value, ("true", "false"))
        elif info.options:
            value = _named(f"value of {key}", value, list(info.options))
        if any(other.key == info.key for other in whole):
            device.writeSetting(info.key, value)
        else:
            for channel in range(channels):
                device.writeSetting(_RX, channel, info.key, value)


def _tune(device: Any, channel: int, tuning: Tuning) -> None:
    if tuning.rate_hz is not None:
        device.setSampleRate(_RX, channel, tuning.rate_hz)
    if tuning.frequency_hz is not None:
        device.setFrequency(_RX, channel, tuning.frequency_hz)
        # A driver may keep its old frequency, or stop at the end of its range, with no error.
        reached_hz, rate_hz = centre_hz(device, channel), device.getSampleRate(_RX, channel)
        if reached_hz and rate_hz and abs(reached_hz - tuning.frequency_hz) > rate_hz / 2:
            raise InputError(
                f"the device cannot reach {format_number(tuning.frequency_hz, 'Hz')} and is at "
                f"{format_number(reached_hz, 'Hz')}: give a --frequency within its range"
            )
    # After the frequency: SoapySDR's own setFrequency resets the correction on an RTL-SDR.
    if tuning.ppm is not None:
        if not device.hasFrequencyCorrection(_RX, channel):
            raise InputError("this device's driver has no frequency correction: leave out --ppm")
        device.setFrequencyCorrection(_RX, channel, tuning.ppm)


def _set_gains(
    device: Any, channel: int, overall_db: float | None, named: dict[str, float]
) -> None:
    if overall_db is None and not named:
        return
    if device.hasGainMode(_RX, channel):
        device.setGainMode(_RX, channel, False)
    ranges = {
        name: device.getGainRange(_RX, channel, name) for name in device.listGains(_RX, channel)
    }
    if overall_db is not None and ranges and all(name.endswith("GR") for name in ranges):
        # An SDRplay's stages are gain reductions, so each is lowered from its most. The last,
        # the LNA, goes first, since gain there does most for the noise figure.
        left_db = max(overall_db, 0)
        for name, limits in reversed(ranges.items()):
            step_db = min(left_db, limits.maximum() - limits.minimum())
            device.setGain(_RX, channel, name, limits.maximum() - step_db)
            left_db -= step_db
    elif overall_db is not None:
        device.setGain(_RX, channel, overall_db)
    for name, value in named.items():
        name = _named("gain", name, list(ranges))
        low, high = ranges[name].minimum(), ranges[name].maximum()
        if not low <= value <= high:
            raise InputError(f"gain.{name} is {value:g}: give {low:g} to {high:g}")
        device.setGain(_RX, channel, name, value)
