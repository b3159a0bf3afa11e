"""Bit patterns and the classic synchronisation sequences."""

import math
import re
from collections.abc import Sequence

import numpy as np

from streamdet.stream import Array, InputError

_BARKER = {2: "10", 3: "110", 4: "1101", 5: "11101", 7: "1110010", 11: "11100010010"}
_BARKER[13] = "1111100110101"
# The inner exponents of one primitive polynomial for each degree.
_TAPS = {
    2: (1,), 3: (2,), 4: (3,), 5: (3,), 6: (5,), 7: (6,), 8: (6, 5, 4), 9: (5,), 10: (7,),
    11: (9,), 12: (11, 10, 4), 13: (12, 11, 8), 14: (13, 12, 2), 15: (14,), 16: (15, 13, 4),
}  # fmt: skip


def from_bits(text: str) -> Array:
    """Bits from "1011 0010" or "0b1011_0010"."""
    digits = re.sub(r"0b|[\s_,]", "", text.lower())
    if not re.fullmatch("[01]+", digits):
        raise InputError(f"--bits {text!r}: write only 0 and 1, or use --hex")
    return np.array([int(digit) for digit in digits])


def from_hex(text: str, *, lsb_first: bool = False) -> Array:
    """Four bits a digit, from "930B51DE" or "0x93 0x0B". ``lsb_first`` reverses each byte."""
    digits = re.sub(r"0x|[\s_,:]", "", text.lower())
    if not re.fullmatch("[0-9a-f]+", digits) or (lsb_first and len(digits) % 2):
        raise InputError(f"--hex {text!r}: write digits 0 to F, in whole bytes for --lsb-first")
    bits = from_bits("".join(f"{int(digit, 16):04b}" for digit in digits))
    return bits.reshape(-1, 8)[:, ::-1].ravel() if lsb_first else bits


def from_numbers(text: str) -> Array:
    """Symbols from "1, -1, 0.5" or "1+1j -1-1j"."""
    try:
        values = np.array([complex(word) for word in text.replace(",", " ").split()])
    except ValueError:
        values = np.zeros(0)
    if not (values.any() and np.isfinite(values).all()):
        raise InputError(f"--symbols {text[:40]!r}: write numbers such as 1,-1,0.5,1+1j")
    return values if values.imag.any() else values.real


def differential(bits: Array) -> Array:
    """1 changes the level and 0 keeps it. The level before the first bit is 0."""
    return np.bitwise_xor.accumulate(bits)


def manchester(bits: Array) -> Array:
    """1 becomes 10 and 0 becomes 01."""
    return np.column_stack([bits, 1 - bits]).ravel()


def barker(length: int) -> Array:
    """The bits of a Barker code."""
    if length not in _BARKER:
        raise InputError(f"no Barker code has {length} chips: choose from {sorted(_BARKER)}")
    return from_bits(_BARKER[length])


def m_sequence(degree: int, taps: Sequence[int] = ()) -> Array:
    """2^degree − 1 bits, starting with ``degree`` ones; bit n is the XOR of bits n − tap."""
    if degree not in _TAPS:
        raise InputError(f"--m-sequence {degree}: give the register's length, from 2 to 16")
    delays = {degree, *(taps or _TAPS[degree])} - {0}
    if not all(0 < delay <= degree for delay in delays):
        raise InputError(f"--taps must be exponents from 1 to {degree}")
    length = 2**degree - 1
    bits = [1] * degree
    while len(bits) < length + degree:
        bits.append(sum(bits[-delay] for delay in delays) % 2)
    if "".join(map(str, bits)).find("1" * degree, 1) != length:
        raise InputError(f"--taps {sorted(delays)} repeat early: give a primitive polynomial")
    return np.array(bits[:length])


def zadoff_chu(length: int, root: int) -> Array:
    """``exp(−jπ·root·n·(n + length mod 2) / length)``."""
    if not 0 < root < length or math.gcd(root, length) != 1:
        raise InputError(f"--root {root} must be below {length} and share no factor with it")
    n = np.arange(length)
    return np.exp(-1j * np.pi * (root * n * (n + length % 2) % (2 * length)) / length)


def chirp(length: int, sweep: float) -> Array:
    """A linear sweep centred on 0 Hz, in cycles per sample; downwards if negative."""
    if not 0 < abs(sweep) <= 1:
        raise InputError("--chirp must sweep more than 0 Hz and no more than the sample rate")
    n = np.arange(length)
    return np.exp(1j * np.pi * sweep * (n * n / length - n))
