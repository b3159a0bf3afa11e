"""Datatypes by their SigMF names, and the conversion between their bytes and samples.

Integers are divided by 2^(bits−1), unsigned ones after subtracting that much.
"""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamdet.stream import Array, InputError, StreamInfo

MAX_CHANNELS = 1024

# Other programs' names, which are file extensions too. URH counts the bits of a pair.
_ALIASES = {
    alias: name
    for name, aliases in {
        "cf32": "cfile fc32 complex complex64",
        "cf64": "fc64 complex128",
        "ci32": "cs32 sc32 c32",
        "ci16": "cs16 sc16 c16 complex32s",
        "cu16": "complex32u",
        "ci8": "cs8 sc8 c8 complex16s",
        "cu8": "uc8 complex16u",
        "rf32": "f32 float32",
        "rf64": "f64 float64",
        "ri16": "s16",
        "ri8": "s8",
        "ru8": "u8",
    }.items()
    for alias in aliases.split()
}
_NAME = re.compile(r"([cr])(f32|f64|i32|i24|i16|i8|u32|u16|u8)(_le|_be)?")


@dataclass(frozen=True)
class Datatype:
    """How one sample of one channel is stored."""

    is_complex: bool
    kind: str  # "f", "i" or "u"
    bits: int  # of I or Q alone
    big_endian: bool = False
    spare_bits: int = 0  # high bits of an integer that the converter does not reach

    @property
    def name(self) -> str:
        order = "" if self.bits == 8 else "_be" if self.big_endian else "_le"
        return f"{'c' if self.is_complex else 'r'}{self.kind}{self.bits}{order}"

    @property
    def parts(self) -> int:
        """Numbers per sample."""
        return 2 if self.is_complex else 1

    @property
    def sample_bytes(self) -> int:
        return self.parts * self.bits // 8

    @property
    def dtype(self) -> np.dtype[Any]:
        """NumPy's type for one number; 24 bits are held in 32."""
        size = 4 if self.bits == 24 else self.bits // 8
        return np.dtype(f"{'>' if self.big_endian else '<'}{self.kind}{size}")

    @property
    def is_native(self) -> bool:
        """True if the bytes are samples as they stand."""
        return self.dtype == np.float32

    @property
    def is_short(self) -> bool:
        """True for integers of 8 or 16 bits in this machine's byte order."""
        return self.bits <= 16 and self.dtype.isnative

    @property
    def full_scale(self) -> float | None:
        """The largest value that an integer type holds, once scaled."""
        return None if self.kind == "f" else 1 - 2.0 ** (1 - self.bits + self.spare_bits)

    def info(
        self, channels: int = 1, rate_hz: float | None = None, frequency_hz: float | None = None
    ) -> StreamInfo:
        """The description of a stream of this type."""
        return StreamInfo(
            is_complex=self.is_complex,
            channels=channels,
            rate_hz=rate_hz,
            frequency_hz=frequency_hz,
            full_scale=self.full_scale,
        )


def find_datatype(name: str) -> Datatype | None:
    """The datatype of this name or file extension, if any. Little-endian unless it ends in _be."""
    name = name.strip().lower()
    match = _NAME.fullmatch(_ALIASES.get(name, name))
    if match is None:
        return None
    return Datatype(match[1] == "c", match[2][0], int(match[2][1:]), match[3] == "_be")


def parse_datatype(name: str) -> Datatype:
    """The datatype of this name, or an error that lists the usual ones."""
    datatype = find_datatype(name)
    if datatype is None:
        raise InputError(
            f"unknown sample format {name!r}: use a SigMF name such as "
            "cu8, ci8, ci16_le, cf32_le or rf32_le"
        )
    return datatype


def encode(samples: Array, datatype: Datatype) -> tuple[memoryview, int]:
    """The bytes of these samples, and how many numbers had to be clipped."""
    native = np.complex64 if datatype.is_complex else np.float32
    values = np.ascontiguousarray(samples, native).reshape(-1).view(np.float32)
    clipped = 0
    if datatype.kind != "f":
        half = 2.0 ** (datatype.bits - 1)
        with np.errstate(over="ignore"):
            values = np.multiply(values, half, dtype="f" if datatype.bits <= 24 else "d")
        np.rint(values, out=values)
        if len(values) and not -half <= values.min() <= values.max() < half:
            clipped = int(np.count_nonzero(abs(values) > half))
            values = np.nan_to_num(values).clip(-half, half - 1)
        values += half if datatype.kind == "u" else 0
    data = values.astype(datatype.dtype, copy=False).view(np.uint8)
    if datatype.bits == 24:
        data = data.reshape(-1, 4)[:, slice(1, 4) if datatype.big_endian else slice(0, 3)].ravel()
    return data.data, clipped


class Decoder:
    """Turns bytes into samples, which are valid until the next call or until the bytes change."""

    def __init__(self, datatype: Datatype, channels: int = 1) -> None:
        if not 1 <= channels <= MAX_CHANNELS:
            raise InputError(f"{channels} channels: give --channels from 1 to {MAX_CHANNELS}")
        self.datatype = datatype
        self.frame_bytes = datatype.sample_bytes * channels  # one sample of every channel
        self.pending = b""  # the start of a sample that ``feed`` has yet to complete
        self._dtype = datatype.dtype
        self._shape = (-1,) if channels == 1 else (-1, channels)
        self._buffer = np.empty(0, np.float32)

    def decode(self, data: Any) -> Array:
        """Convert a buffer of whole samples. Aligned float32 is not copied."""
        if self.datatype.bits == 24:
            values = self._widen(np.frombuffer(data, np.uint8))
        else:
            values = np.frombuffer(data, self._dtype)
        if not (self._dtype == np.float32 and values.flags.aligned):
            values = self._convert(values)
        return values.view(np.complex64 if self.datatype.is_complex else np.float32).reshape(
            self._shape
        )

    def as_integers(self, data: Any) -> Any:
        """Whole samples of one channel as ``Integers``, for a type that ``is_short``."""
        from streamdet.dsp.integers import Integers

        return Integers(np.frombuffer(data, self._dtype).reshape(-1, self.datatype.parts))

    def feed(self, data: Any) -> Array:
        """Convert the next piece of a byte stream that may be cut anywhere."""
        view = memoryview(bytearray(self.pending) + data if self.pending else data)
        whole = len(view) - len(view) % self.frame_bytes
        self.pending = bytes(view[whole:])
        return self.decode(view[:whole])

    def _widen(self, triples: Array) -> Array:
        padded = np.zeros((len(triples) // 3, 4), np.uint8)
        high = slice(0, 3) if self.datatype.big_endian else slice(1, 4)
        padded[:, high] = triples.reshape(-1, 3)
        return padded.reshape(-1).view(self._dtype)

    def _convert(self, values: Array) -> Array:
        if len(self._buffer) < len(values):
            self._buffer = np.empty(len(values), np.float32)
        out = self._buffer[: len(values)]
        # NumPy's default integers have 64 bits, and no converter's range is meant by them.
        if self.datatype.kind == "f" or self.datatype.bits == 64:
            with np.errstate(over="ignore", invalid="ignore"):
                out[:] = values
            return out
        # Imported late, so that reading floats needs no compiler.
        from streamdet.dsp.integers import scale_integers

        scale_integers(values, out)
        if self.datatype.spare_bits:
            out *= 1 << self.datatype.spare_bits
        return out
