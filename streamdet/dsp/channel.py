"""The limits of a channel within a stream."""

from streamdet.stream import InputError

NARROWEST = 1 / 20_000  # of the sample rate


def check_bandwidth(bandwidth_hz: float, rate_hz: float) -> None:
    """Refuse a band that is wider than the stream, or too narrow to filter."""
    if not NARROWEST * rate_hz <= bandwidth_hz <= rate_hz:
        raise InputError(
            f"a bandwidth of {bandwidth_hz:g} Hz does not suit {rate_hz:g} samples a second: "
            f"give {NARROWEST * rate_hz:g} to {rate_hz:g} Hz"
        )


def check_offset(offset_hz: float, rate_hz: float) -> None:
    """Refuse a frequency that the stream cannot hold."""
    if not abs(offset_hz) <= rate_hz / 2:
        raise InputError(
            f"an offset of {offset_hz:g} Hz lies outside the stream, which spans ±{rate_hz / 2:g} "
            "Hz: give it relative to the centre frequency"
        )
