"""Build a template from what a standard or a data sheet says of the signal."""

from dataclasses import dataclass

from streamdet.sources.waveforms.read import MAX_SAMPLES
from streamdet.stream import Array, InputError
from streamdet.templates import sequences
from streamdet.templates.modulation import Modulation, Pulse, frequency_modulate, map_bits, shape
from streamdet.units import parse_samples

_CONTENTS = ("bits", "hex", "barker", "m_sequence", "zadoff_chu", "chirp_hz")


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """One of the first six fields is the content; the rest say how it is sent."""

    bits: str | None = None
    hex: str | None = None
    barker: int | None = None
    m_sequence: int | None = None
    zadoff_chu: int | None = None
    chirp_hz: float | None = None
    taps: str = ""
    root: int = 1
    lsb_first: bool = False
    manchester: bool = False
    modulation: Modulation = "bpsk"
    sps: float | None = None
    baud: float | None = None
    deviation_hz: float | None = None
    pulse: Pulse | None = None
    rolloff: float = 0.35
    bt: float = 0.5


def build(recipe: Recipe, rate_hz: float | None = None, duration: str | None = None) -> Array:
    """The samples of a recipe: real for BPSK and OOK, otherwise complex. A chirp needs both."""
    if sum(getattr(recipe, name) is not None for name in _CONTENTS) != 1:
        raise InputError(
            "give a capture to cut from, or one of "
            "--bits, --hex, --barker, --m-sequence, --zadoff-chu and --chirp"
        )
    if recipe.chirp_hz is not None:
        if rate_hz is None or duration is None:
            raise InputError("--chirp needs --rate and --duration")
        length = _bounded(parse_samples(duration, rate_hz))
        return sequences.chirp(length, recipe.chirp_hz / rate_hz)
    if not 0 <= recipe.rolloff <= 1 or recipe.bt <= 0:
        raise InputError("--rolloff must be from 0 to 1, and --bt above 0")
    is_fsk = recipe.modulation.endswith(("fsk", "msk"))
    if recipe.deviation_hz is not None and not is_fsk:
        raise InputError("--deviation is for FSK: add --modulation fsk or gfsk")
    symbols, sps = _symbols(recipe), _samples_per_symbol(recipe, rate_hz)
    _bounded(len(symbols) * sps)
    pulse = recipe.pulse or ("gaussian" if recipe.modulation in ("gfsk", "gmsk") else "rect")
    levels = shape(symbols, sps, pulse, rolloff=recipe.rolloff, bt=recipe.bt)
    return frequency_modulate(levels, _deviation(recipe, rate_hz, sps)) if is_fsk else levels


def _bounded(length: float) -> int:
    if not 1 <= length <= MAX_SAMPLES:
        raise InputError(f"that makes {length:,.0f} samples: a template has 1 to {MAX_SAMPLES:,}")
    return round(length)


def _symbols(recipe: Recipe) -> Array:
    if recipe.lsb_first and recipe.hex is None:
        raise InputError("--lsb-first applies to --hex: write other bits in the order sent")
    if recipe.zadoff_chu is not None:
        if recipe.modulation != "bpsk" or recipe.manchester:
            raise InputError("--zadoff-chu is not bits: leave out --modulation and --manchester")
        return sequences.zadoff_chu(_bounded(recipe.zadoff_chu), recipe.root)
    if recipe.hex is not None:
        bits = sequences.from_hex(recipe.hex, lsb_first=recipe.lsb_first)
    elif recipe.barker is not None:
        bits = sequences.barker(recipe.barker)
    elif recipe.m_sequence is not None:
        taps = [parse_samples(tap, None) for tap in recipe.taps.replace(",", " ").split()]
        bits = sequences.m_sequence(recipe.m_sequence, taps)
    else:
        bits = sequences.from_bits(recipe.bits or "")
    return map_bits(sequences.manchester(bits) if recipe.manchester else bits, recipe.modulation)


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
    if recipe.deviation_hz is None and recipe.modulation.endswith("msk"):
        return 0.25 / sps
    if recipe.deviation_hz is None or rate_hz is None:
        raise InputError(f"{recipe.modulation} needs --deviation and --rate")
    return recipe.deviation_hz / rate_hz
