"""Groups of flags that several commands share. Field names are the library's keywords."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter, Token

from streamdet.stream import InputError
from streamdet.units import parse_count, parse_number


def _number(_type: Any, tokens: Sequence[Token]) -> float:
    return parse_number(tokens[0].value)


def _numbers(_type: Any, tokens: Sequence[Token]) -> tuple[float, ...]:
    return tuple(parse_number(token.value) for token in tokens)


def _count(_type: Any, tokens: Sequence[Token]) -> int:
    return parse_count(tokens[0].value)


def _positive(_type: Any, value: float | None) -> None:
    if value is not None and value <= 0:
        raise InputError("it must be above 0")


# For use in Annotated: these read 2.4M, 2.4e6, 250k and -300k.
NUMBER = Parameter(converter=_number, allow_leading_hyphen=True)
NUMBERS = Parameter(converter=_numbers, allow_leading_hyphen=True)
COUNT = Parameter(converter=_count, allow_leading_hyphen=True)
POSITIVE = Parameter(validator=_positive)
REPEATED = Parameter(show_default=False)


@dataclass(frozen=True, kw_only=True)
class Flags:
    def keywords(self) -> dict[str, Any]:
        """The flags as keyword arguments."""
        return asdict(self)


@Parameter(name="*", group="Source")
@dataclass(frozen=True, kw_only=True)
class FileFlags(Flags):
    """What a file's samples are, and which of them to read.

    Parameters
    ----------
    format
        SigMF datatype of raw samples: cu8, ci8, ci16_le, cf32_le, rf32_le and so on.
    rate_hz
        Sample rate in Hz, such as 2.4M.
    channels
        Number of interleaved channels.
    frequency_hz
        Centre frequency in Hz.
    start
        Where to start: a sample, or a time such as 1.5s.
    duration
        How much to read: samples, or a time such as 20ms.
    """

    format: str | None = None
    rate_hz: Annotated[float | None, NUMBER, POSITIVE, Parameter(name="--rate")] = None
    channels: Annotated[int | None, COUNT, POSITIVE] = None
    frequency_hz: Annotated[float | None, NUMBER, Parameter(name="--frequency")] = None
    start: str | None = None
    duration: str | None = None


@Parameter(name="*", group="Source")
@dataclass(frozen=True, kw_only=True)
class SourceFlags(FileFlags):
    """The same for any source.

    Parameters
    ----------
    gain_db
        A radio's gain in dB, or SpyServer's in steps. The default is to leave it as it is.
    ppm
        A radio's frequency correction in parts per million.
    loop
        Repeat a file until stopped.
    realtime
        Deliver a file or a simulation at its sample rate, as a radio would.
    """

    gain_db: Annotated[float | None, NUMBER, Parameter(name="--gain")] = None
    ppm: Annotated[float | None, NUMBER] = None
    loop: bool = False
    realtime: bool = False


@Parameter(name="*", group="Detector")
@dataclass(frozen=True, kw_only=True)
class ChannelFlags(Flags):
    """A narrow channel within the stream.

    Parameters
    ----------
    offset_hz
        The signal's distance from the centre frequency in Hz, such as -300k.
    bandwidth_hz
        Keep only this many Hz around the offset.
    """

    offset_hz: Annotated[float | None, NUMBER, Parameter(name="--offset")] = None
    bandwidth_hz: Annotated[float | None, NUMBER, POSITIVE, Parameter(name="--bandwidth")] = None


@Parameter(name="*", group="Detector")
@dataclass(frozen=True, kw_only=True)
class DetectorFlags(Flags):
    """Every detector option but the sample rate, which is the source's.

    Parameters
    ----------
    offset_hz
        The signal's distance from the centre frequency in Hz, such as -300k. Repeat it for several.
    raster_hz
        Search every channel at this spacing in Hz, through the offset, that fits in the stream.
    bandwidth_hz
        Keep only this many Hz around the offset.
    separate
        The source's channels are separate receivers, not an array.
    false_alarms
        False alarms to allow, such as 10/day. The default is 1/hour.
    pfa
        Chance of a false alarm per sample position. Without a sample rate the default is 1e-10.
    max_offset_hz
        Search carrier offsets up to this many Hz either side.
    clock_error
        Search symbol rates this far either side, such as 3% or 20ppm.
    coherence
        Carrier phase holds only this long, such as 1ms. A longer template is summed in pieces.
    envelope
        Ignore the carrier phase, for on-off signals.
    min_match
        Least normalised correlation to report, 0 to 1.
    holdoff
        Keep only the best peak within these samples or this time. The default is about a template.
    polarity
        Sign of the bursts to report on a real stream.
    threads
        Cores to use. The default is one, but `detect` takes all of them for files.
    """

    offset_hz: Annotated[tuple[float, ...] | None, NUMBERS, Parameter(name="--offset")] = None
    raster_hz: Annotated[float | None, NUMBER, POSITIVE, Parameter(name="--raster")] = None
    bandwidth_hz: Annotated[float | None, NUMBER, POSITIVE, Parameter(name="--bandwidth")] = None
    separate: bool = False
    false_alarms: str | None = None
    pfa: Annotated[float | None, NUMBER] = None
    max_offset_hz: Annotated[float | None, NUMBER, Parameter(name="--max-offset")] = None
    clock_error: str | None = None
    coherence: str | None = None
    envelope: bool = False
    min_match: Annotated[float | None, NUMBER] = None
    holdoff: str | None = None
    polarity: Literal["positive", "negative", "either"] = "either"
    threads: Annotated[int | None, COUNT, POSITIVE] = None

    def keywords(self, threads: int = 1) -> dict[str, Any]:
        """The flags that were given as keyword arguments, with this default for `threads`."""
        given = {name: value for name, value in asdict(self).items() if value is not None}
        return given | {"threads": self.threads or threads}


@Parameter(name="*", group="Waveform")
@dataclass(frozen=True, kw_only=True)
class ModelFlags(Flags):
    """What to look for.

    Parameters
    ----------
    model
        A model made by `streamdet design`. Repeat it for several.
    template
        A template file, from which a model is designed on the spot. Repeat it for several.
    """

    model: Annotated[tuple[Path, ...], REPEATED] = ()
    template: Annotated[tuple[Path, ...], REPEATED] = ()

    def load(self) -> list[Any]:
        """One kfda.model.Model for each file."""
        from streamdet.flow.models import load_models

        return load_models(self.model, self.template)


@Parameter(name="*", group="Output")
@dataclass(frozen=True, kw_only=True)
class OutputFlags(Flags):
    """Where results go.

    Parameters
    ----------
    to
        A file (its extension gives the kind), - for standard output, a tcp:// or ipc:// endpoint,
        udp://HOST:PORT, or mqtt://HOST/TOPIC for records. Repeat it for several.
    overwrite
        Replace files that exist.
    status
        Write the status as a line of JSON to standard error, every this many seconds.
    """

    to: Annotated[tuple[str, ...], REPEATED] = ()
    overwrite: bool = False
    status: Annotated[float | None, NUMBER, POSITIVE] = None


@Parameter(name="*", group="Output")
@dataclass(frozen=True, kw_only=True)
class SampleOutputFlags(OutputFlags):
    """The same for a command that sends samples.

    Parameters
    ----------
    to_format
        The sample format of standard output and of files, such as cu8, ci16_le or cf32_le; or
        input, for that of the file or pipe that is read.
    """

    to_format: str | None = None
