"""The flags of ``streamdet template`` that say how to build a template, or to refine a cut."""

from dataclasses import dataclass
from typing import Annotated

from cyclopts import Parameter

from streamdet.cli.options import COUNT, NUMBER, POSITIVE, Flags
from streamdet.templates.modulation import Modulation, Pulse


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

    max_offset_hz: Annotated[float | None, NUMBER, Parameter(name="--max-offset")] = None
    envelope: bool = False
    min_match: Annotated[float | None, NUMBER] = None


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
    symbols
        Symbols as numbers, such as 1,-1,0.5,1+1j. With fsk they are multiples of --deviation.
    zadoff_chu
        The Zadoff-Chu sequence of this length.
    chirp_hz
        A linear sweep over this many Hz (downwards if negative), lasting --duration.
    lora
        The LoRa preamble at this spreading factor.
    taps
        The exponents of the m-sequence's polynomial, such as 9,5.
    gold_taps
        Those of a second m-sequence, which is added to the first to make a Gold code.
    delay
        Rotate the m-sequence, or the second of a Gold code, later by this many chips.
    root
        The Zadoff-Chu root. The default is 1.
    lora_bandwidth_hz
        LoRa's bandwidth in Hz. The default is 125k.
    upchirps
        How many upchirps come before LoRa's sync word. The default is 8.
    sync_word
        LoRa's sync word in hexadecimal. The default is 12.
    lsb_first
        Send each byte of --hex from its least significant bit.
    nrzi
        Send 0 as a change of level and 1 as none, as in HDLC, AX.25 and AIS.
    differential
        Send 1 as a change of level and 0 as none.
    manchester
        Send 1 as 10 and 0 as 01. The chips are then the symbols.
    invert
        Swap 0 and 1, after any other coding.
    repeat
        Send the symbols this many times, as a spreading code is sent.
    modulation
        The default is bpsk.
    sps
        Samples per symbol, which need not be whole. The default is 1.
    baud
        Symbols per second: with --rate, in place of --sps.
    deviation_hz
        The distance in Hz from the centre to the outermost FSK tones.
    pulse
        The default is gaussian for gfsk and gmsk, and otherwise rect.
    rolloff
        Of the rrc and rc pulses. The default is 0.35.
    bt
        The bandwidth-time product of the gaussian pulse. The default is 0.5.
    prefix
        The length of OFDM's cyclic prefix, as a share of the symbol, such as 0.25.
    centre
        Which of OFDM's subcarriers is at 0 Hz, counted from 0. The default is the middle one.
    null_centre
        Leave OFDM's subcarrier at 0 Hz empty, dropping its symbol.
    fm_audio
        Build FSK or LoRa as an FM receiver's audio shows it.
    """

    bits: str | None = None
    hex: str | None = None
    barker: Annotated[int | None, COUNT] = None
    m_sequence: Annotated[int | None, COUNT] = None
    symbols: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    zadoff_chu: Annotated[int | None, COUNT] = None
    chirp_hz: Annotated[float | None, NUMBER, Parameter(name="--chirp")] = None
    lora: Annotated[int | None, COUNT] = None
    taps: str | None = None
    gold_taps: str | None = None
    delay: Annotated[int | None, COUNT] = None
    root: Annotated[int | None, COUNT] = None
    lora_bandwidth_hz: Annotated[float | None, NUMBER, Parameter(name="--lora-bandwidth")] = None
    upchirps: Annotated[int | None, COUNT] = None
    sync_word: str | None = None
    lsb_first: bool = False
    nrzi: bool = False
    differential: bool = False
    manchester: bool = False
    invert: bool = False
    repeat: Annotated[int | None, COUNT] = None
    modulation: Modulation | None = None
    sps: Annotated[float | None, NUMBER, POSITIVE] = None
    baud: Annotated[float | None, NUMBER, POSITIVE] = None
    deviation_hz: Annotated[float | None, NUMBER, Parameter(name="--deviation")] = None
    pulse: Pulse | None = None
    rolloff: Annotated[float | None, NUMBER] = None
    bt: Annotated[float | None, NUMBER] = None
    prefix: Annotated[float | None, NUMBER] = None
    centre: Annotated[int | None, COUNT] = None
    null_centre: bool = False
    fm_audio: bool = False
