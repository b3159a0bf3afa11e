"""Build a template from what a standard or a data sheet says of the signal."""

from dataclasses import dataclass, fields

import numpy as np

from streamdet.keywords import flag
from streamdet.kfda.model import MAX_LENGTH
from streamdet.stream import Array, InputError
from streamdet.templates import lora, sequences
from streamdet.templates.modulation import (
    BITS_PER_SYMBOL,
    Modulation,
    Pulse,
    frequency_modulate,
    map_bits,
    ofdm,
    shape,
)
from streamdet.units import parse_samples

_BITS = ("bits", "hex", "barker", "m_sequence")
_SYMBOLS = (*_BITS, "symbols", "zadoff_chu")
_CONTENTS = (*_SYMBOLS, "chirp_hz", "lora")


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """One of the first eight fields is the content; the rest say how it is sent.

    The fields are the flags of ``streamdet template``. None and False mean "not given".
    """

    bits: str | None = None
    hex: str | None = None
    barker: int | None = None
    m_sequence: int | None = None
    symbols: str | None = None
    zadoff_chu: int | None = None
    chirp_hz: float | None = None
    lora: int | None = None

    taps: str | None = None
    gold_taps: str | None = None
    delay: int | None = None
    root: int | None = None
    lora_bandwidth_hz: float | None = None
    upchirps: int | None = None
    sync_word: str | None = None

    lsb_first: bool = False
    nrzi: bool = False
    differential: bool = False
    manchester: bool = False
    invert: bool = False
    repeat: int | None = None

    modulation: Modulation | None = None
    sps: float | None = None
    baud: float | None = None
    deviation_hz: float | None = None
    pulse: Pulse | None = None
    rolloff: float | None = None
    bt: float | None = None
    prefix: float | None = None
    centre: int | None = None
    null_centre: bool = False
    fm_audio: bool = False

    @property
    def given(self) -> list[str]:
        """The names of the fields that are set."""
        return [f.name for f in fields(self) if getattr(self, f.name) is not f.default]

    @property
    def is_fsk(self) -> bool:
        """Whether the symbols set the frequency."""
        return (self.modulation or "").endswith(("fsk", "msk"))

    @property
    def pulse_used(self) -> Pulse:
        """The pulse that was given, or else the modulation's own."""
        return self.pulse or ("gaussian" if self.modulation in ("gfsk", "gmsk") else "rect")


def build(recipe: Recipe, rate_hz: float | None = None, duration: str | None = None) -> Array:
    """The samples of a recipe: real for BPSK, OOK and FM audio, otherwise complex."""
    _refuse_misfits(recipe, duration)
    if recipe.chirp_hz is not None:
        if rate_hz is None or duration is None:
            raise InputError("--chirp needs --rate and --duration")
        length = _bounded(parse_samples(duration, rate_hz))
        return sequences.chirp(length, recipe.chirp_hz / rate_hz)
    if recipe.lora is not None:
        return _lora(recipe, recipe.lora, rate_hz)
    symbols, sps = _symbols(recipe), _samples_per_symbol(recipe, rate_hz)
    if recipe.repeat is not None:
        if recipe.repeat < 1:
            raise InputError(f"--repeat is {recipe.repeat}: give 1 or more")
        _bounded(recipe.repeat * len(symbols) * sps)
        symbols = np.tile(symbols, recipe.repeat)
    if recipe.modulation == "ofdm":
        prefix = recipe.prefix or 0.0
        _bounded((1 + prefix) * sps)
        centre = len(symbols) // 2 if recipe.centre is None else recipe.centre
        return ofdm(symbols, sps, prefix, centre, null_centre=recipe.null_centre)
    _bounded(len(symbols) * sps)
    rolloff = 0.35 if recipe.rolloff is None else recipe.rolloff
    bt = 0.5 if recipe.bt is None else recipe.bt
    if not 0 <= rolloff <= 1 or bt <= 0:
        raise InputError("--rolloff must be from 0 to 1, and --bt above 0")
    levels = shape(symbols, sps, recipe.pulse_used, rolloff=rolloff, bt=bt)
    if not recipe.is_fsk or recipe.fm_audio:
        return levels
    return frequency_modulate(levels, _deviation(recipe, rate_hz, sps))


def _refuse_misfits(recipe: Recipe, duration: str | None) -> None:
    """A flag that would change nothing is a mistake, so it is refused and not ignored."""
    given = recipe.given + ["duration"] * (duration is not None)
    contents = [name for name in given if name in _CONTENTS]
    if len(contents) != 1:
        raise InputError(
            f"give a capture to cut from, --signal, or one of {', '.join(map(flag, _CONTENTS))}"
        )
    content, modulation = contents[0], recipe.modulation or "bpsk"
    has_bits, is_ofdm = content in _BITS, modulation == "ofdm"
    is_binary = has_bits and modulation not in BITS_PER_SYMBOL
    has_pulse = content in _SYMBOLS and not is_ofdm
    takes_modulation = (
        has_bits
        or (content in _SYMBOLS and is_ofdm)
        or (content == "symbols" and modulation in ("fsk", "gfsk"))
    )
    scopes = [
        ("duration", content == "chirp_hz", "--chirp"),
        ("taps gold_taps delay", content == "m_sequence", "--m-sequence"),
        ("root", content == "zadoff_chu", "--zadoff-chu"),
        ("lora_bandwidth_hz upchirps sync_word", content == "lora", "--lora"),
        ("lsb_first", content == "hex", "--hex"),
        ("manchester invert", has_bits, "bits"),
        ("nrzi differential", is_binary, "one bit a symbol"),
        ("modulation", takes_modulation, "bits (--symbols takes fsk or ofdm, --zadoff-chu ofdm)"),
        ("sps baud", content in _SYMBOLS, "bits or symbols"),
        ("pulse repeat", has_pulse, "bits or symbols on one carrier"),
        ("rolloff", recipe.pulse_used in ("rrc", "rc"), "--pulse rrc or rc"),
        ("bt", recipe.pulse_used == "gaussian", "gfsk, gmsk or --pulse gaussian"),
        ("deviation_hz", recipe.is_fsk, "FSK, such as --modulation fsk or gfsk"),
        ("prefix centre null_centre", is_ofdm, "--modulation ofdm"),
        ("fm_audio", recipe.is_fsk or content == "lora", "FSK or --lora"),
    ]
    for names, applies, scope in scopes:
        for name in names.split():
            if name in given and not applies:
                raise InputError(f"{flag(name)} applies only to {scope}: leave it out")
    if recipe.nrzi and recipe.differential:
        raise InputError("--nrzi changes level at a 0 and --differential at a 1: give one")


def _bounded(length: float) -> int:
    if not 1 <= length <= MAX_LENGTH:
        raise InputError(
            f"that makes {length:,.0f} samples, and a template has 1 to {MAX_LENGTH:,}: "
            f"use a {'higher' if length < 1 else 'lower'} rate"
        )
    return round(length)


def _lora(recipe: Recipe, spreading: int, rate_hz: float | None) -> Array:
    bandwidth_hz = 125e3 if recipe.lora_bandwidth_hz is None else recipe.lora_bandwidth_hz
    if not 5 <= spreading <= 12:
        raise InputError(f"--lora {spreading}: give the spreading factor, from 5 to 12")
    if rate_hz is None or bandwidth_hz <= 0 or (rate_hz < bandwidth_hz and not recipe.fm_audio):
        raise InputError("--lora needs a --rate of at least its --lora-bandwidth, which is above 0")
    upchirps = 8 if recipe.upchirps is None else recipe.upchirps
    chips_per_sample = bandwidth_hz / rate_hz
    length = _bounded((upchirps + lora.SYNC_SYMBOLS) * 2**spreading / chips_per_sample)
    chips = np.arange(length) * chips_per_sample
    frequency, cycles = lora.preamble(chips, spreading, upchirps, recipe.sync_word or "12")
    return 2 * frequency if recipe.fm_audio else np.exp(2j * np.pi * cycles)


def _symbols(recipe: Recipe) -> Array:
    if recipe.zadoff_chu is not None:
        root = 1 if recipe.root is None else recipe.root
        return sequences.zadoff_chu(_bounded(recipe.zadoff_chu), root)
    if recipe.symbols is not None:
        return sequences.from_numbers(recipe.symbols)
    bits = _bits(recipe)
    if recipe.nrzi or recipe.differential:
        bits = sequences.differential(1 - bits if recipe.nrzi else bits)
    if recipe.manchester:
        bits = sequences.manchester(bits)
    return map_bits(1 - bits if recipe.invert else bits, recipe.modulation or "bpsk")


def _bits(recipe: Recipe) -> Array:
    if recipe.hex is not None:
        return sequences.from_hex(recipe.hex, lsb_first=recipe.lsb_first)
    if recipe.barker is not None:
        return sequences.barker(recipe.barker)
    if recipe.m_sequence is None:
        return sequences.from_bits(recipe.bits or "")
    bits = sequences.m_sequence(recipe.m_sequence, _exponents(recipe.taps or ""))
    delay = (recipe.delay or 0) % len(bits)
    if recipe.gold_taps is None:
        return np.roll(bits, delay)
    second = sequences.m_sequence(recipe.m_sequence, _exponents(recipe.gold_taps))
    return bits ^ np.roll(second, delay)


def _exponents(text: str) -> list[int]:
    return [parse_samples(tap, None) for tap in text.replace(",", " ").split()]


def _samples_per_symbol(recipe: Recipe, rate_hz: float | None) -> float:
    if recipe.baud is None:
        sps = 1.0 if recipe.sps is None else recipe.sps
    elif rate_hz is None or recipe.sps is not None or recipe.baud <= 0:
        raise InputError("give a positive --baud with --rate, or --sps instead")
    else:
        sps = rate_hz / recipe.baud
    if sps < 1:
        raise InputError(f"{sps:.3g} samples per symbol is too few: raise --sps or --rate")
    return sps


def _deviation(recipe: Recipe, rate_hz: float | None, sps: float) -> float:
    """In cycles per sample."""
    if recipe.deviation_hz is None and (recipe.modulation or "").endswith("msk"):
        return 0.25 / sps
    if recipe.deviation_hz is None or rate_hz is None:
        raise InputError(f"{recipe.modulation} needs --deviation and --rate")
    return recipe.deviation_hz / rate_hz
