"""streamdet template"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
from cyclopts import Parameter

from streamdet.cli.options import COUNT, NUMBER, POSITIVE, ChannelFlags, FileFlags, Flags
from streamdet.kfda.model import MAX_LENGTH, MIN_LENGTH
from streamdet.output import check_destination
from streamdet.sources.waveforms.read import read_template
from streamdet.sources.waveforms.text import TEXT_SUFFIXES
from streamdet.stream import InputError
from streamdet.templates.build import Recipe, build
from streamdet.templates.modulation import Modulation, Pulse
from streamdet.templates.write import write_template
from streamdet.units import format_number

log = logging.getLogger("streamdet")


@Parameter(name="*", group="Refining a cut")
@dataclass(frozen=True, kw_only=True)
class RefineFlags(Flags):
    """How the other occurrences of a cut are found.

    Parameters
    ----------
    max_offset_hz
        Search for them up to this many Hz either side of the cut's carrier.
    envelope
        Keep only the magnitude, for `detect --envelope`.
    min_match
        Least normalised correlation of an occurrence, 0 to 1.
    """

    max_offset_hz: Annotated[float, NUMBER, Parameter(name="--max-offset")] = 0.0
    envelope: bool = False
    min_match: Annotated[float, NUMBER] = 0.0


@Parameter(name="*", group="Building")
@dataclass(frozen=True, kw_only=True)
class BuildFlags(Flags):
    """The content of a built template, and how it is sent.

    Parameters
    ----------
    bits
        Bits in the order sent, such as 10101100.
    hex
        Bits as hexadecimal digits, such as 930B51DE.
    barker
        The Barker code of this length.
    m_sequence
        The maximal-length sequence of a register with this many bits.
    zadoff_chu
        The Zadoff-Chu sequence of this length.
    chirp_hz
        A linear sweep over this many Hz (downwards if negative), lasting --duration.
    taps
        The exponents of the m-sequence's polynomial, such as 9,5.
    root
        The Zadoff-Chu root.
    lsb_first
        Send each byte of --hex from its least significant bit.
    manchester
        Send 1 as 10 and 0 as 01. The chips are then the symbols.
    modulation
        bpsk also serves for the NRZ levels in an FM receiver's audio.
    sps
        Samples per symbol, which need not be whole. The default is 1.
    baud
        Symbols per second: with --rate, in place of --sps.
    deviation_hz
        The distance in Hz from the centre to either FSK tone.
    pulse
        The default is gaussian for gfsk and gmsk, and otherwise rect.
    rolloff
        Of the rrc and rc pulses.
    bt
        The bandwidth-time product of the gaussian pulse.
    """

    bits: str | None = None
    hex: str | None = None
    barker: Annotated[int | None, COUNT] = None
    m_sequence: Annotated[int | None, COUNT] = None
    zadoff_chu: Annotated[int | None, COUNT] = None
    chirp_hz: Annotated[float | None, NUMBER, Parameter(name="--chirp")] = None
    taps: str = ""
    root: Annotated[int, COUNT] = 1
    lsb_first: bool = False
    manchester: bool = False
    modulation: Modulation = "bpsk"
    sps: Annotated[float | None, NUMBER, POSITIVE] = None
    baud: Annotated[float | None, NUMBER, POSITIVE] = None
    deviation_hz: Annotated[float | None, NUMBER, Parameter(name="--deviation")] = None
    pulse: Pulse | None = None
    rolloff: Annotated[float, NUMBER] = 0.35
    bt: Annotated[float, NUMBER] = 0.5


def template(
    capture: str | None = None,
    /,
    *,
    output: Annotated[Path, Parameter(name=["--output", "-o"])],
    overwrite: bool = False,
    refine: Annotated[bool, Parameter(group="Refining a cut", negative="--no-refine")] = True,
    conjugate: bool = False,
    reading: FileFlags = FileFlags(),
    channel: ChannelFlags = ChannelFlags(),
    search: RefineFlags = RefineFlags(),
    recipe: BuildFlags = BuildFlags(),
) -> None:
    """Cut a template from a capture, or build one.

    Parameters
    ----------
    capture
        The file to cut from, at --start or else at its strongest burst. A text file is taken
        whole, to convert or to mirror it.
    output
        The template: .csv, .sigmf and .wav keep its sample rate; .npy and .cf32 do not.
    overwrite
        Replace the output if it exists.
    refine
        Align and average the cut's occurrences in the capture.
    conjugate
        Mirror the spectrum, for a stream whose I and Q are swapped.
    """
    check_destination(output, overwrite=overwrite)
    if capture is None:
        if reading.start or channel != ChannelFlags() or search != RefineFlags():
            raise InputError(
                "--start and the flags of a channel or a search need a capture: name one"
            )
        rate_hz = reading.rate_hz
        samples = build(Recipe(**recipe.keywords()), rate_hz, reading.duration)
    elif recipe != BuildFlags():
        raise InputError("give a capture to cut from, or the flags that build a template: not both")
    elif capture.lower().endswith(TEXT_SUFFIXES) and not reading.format:
        check_destination(output, overwrite=overwrite, inputs=[capture])
        whole = reading.start in (None, "0") and reading.duration is None
        if not whole or channel != ChannelFlags() or search != RefineFlags():
            raise InputError(f"{capture} is text, which is taken whole: to cut it, save it as .npy")
        samples, rate_hz = read_template(capture, rate_hz=reading.rate_hz)
    else:
        from streamdet.templates import cut

        source = cut.Capture(capture, reading.keywords(), **channel.keywords())
        check_destination(output, overwrite=overwrite, inputs=source.paths)
        rate_hz, samples = source.info.rate_hz, source.cut()
        samples = abs(samples) if search.envelope else samples
        if refine and 2 * len(samples) <= source.length:
            from streamdet.templates.refine import refined

            with _one_warning_if_short():
                samples = refined(samples, source, **search.keywords())
    write_template(output, samples.conj() if conjugate else samples, rate_hz, overwrite=overwrite)
    kind = "complex" if np.iscomplexobj(samples) else "real"
    rate = f" at {format_number(rate_hz, 'S/s')}" if rate_hz else ""
    log.info(f"{output}: {len(samples):,} {kind} samples{rate}")
    if not MIN_LENGTH <= len(samples) <= MAX_LENGTH:
        log.warning(
            f"detect needs {MIN_LENGTH} to {MAX_LENGTH:,} samples: change --sps or --duration"
        )


@contextmanager
def _one_warning_if_short() -> Iterator[None]:
    """The detector warns of a short template in every pass, and advises a flag of `detect`."""
    from streamdet.detector.threshold import short_log

    withheld: list[logging.LogRecord] = []

    def withhold(record: logging.LogRecord) -> bool:
        withheld.append(record)
        return False

    short_log.addFilter(withhold)
    try:
        yield
    finally:
        short_log.removeFilter(withhold)
    if withheld:
        log.warning(
            "the cut is so short that only undistorted bursts in steady noise are found: "
            "give a longer --duration"
        )
