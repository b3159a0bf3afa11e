"""The LoRa preamble: upchirps, two shifted upchirps for the sync word, and 2¼ downchirps."""

import re

import numpy as np

from streamdet.stream import Array, InputError

SYNC_SYMBOLS = 4.25  # the sync word and the downchirps
_SHIFT_PER_DIGIT = 8  # chips


def preamble(chips: Array, spreading: int, upchirps: int, sync_word: str) -> tuple[Array, Array]:
    """The frequency, in bandwidths from the centre, and the phase in cycles.

    ``chips`` are the times wanted, in units of 1 / bandwidth. A symbol has 2^spreading of them.
    """
    digits = sync_word.strip().lower().removeprefix("0x")
    if not re.fullmatch("[0-9a-f]{2}", digits):
        raise InputError(f"--sync-word {sync_word!r}: give two hexadecimal digits, such as 34")
    size = 2**spreading
    shifts = np.array([0] * upchirps + [_SHIFT_PER_DIGIT * int(d, 16) for d in digits] + [0] * 3)
    symbol = (chips // size).astype(int)
    shift, slope = shifts[symbol] % size, np.where(symbol < upchirps + 2, 1, -1)
    position = (chips + shift) % size
    # Each symbol starts at phase 0, and the phase is continuous where the frequency wraps.
    cycles = (position * (position - size) - shift * (shift - size)) / (2 * size)
    return slope * (position / size - 0.5), slope * cycles
