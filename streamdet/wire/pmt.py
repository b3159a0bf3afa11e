"""GNU Radio's serialised polymorphic types (PMT), as Python values.

Null is None, a symbol str, a vector list, a uniform vector an ndarray, and a pair `Pair`; bool,
int, float, complex, tuple and dict are themselves. A dict keeps the order of the wire.
"""

import struct
from dataclasses import dataclass
from typing import Any

import numpy as np

MAX_DEPTH = 64
MAX_VALUES = 100_000  # in one message; a uniform vector counts as one
MAX_SYMBOL_BYTES = 1024  # GNU Radio rejects longer ones

TRUE, FALSE, SYMBOL, INT32, DOUBLE, COMPLEX, NULL = range(7)
PAIR, VECTOR, DICT, UNIFORM, UINT64, TUPLE, INT64 = range(7, 14)
# The element types of uniform vectors, by subtype.
_ELEMENTS = [np.dtype(name) for name in ("u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8")] + [
    np.dtype(name) for name in ("f4", "f8", "c8", "c16")
]
_CONSTANTS = {TRUE: True, FALSE: False, NULL: None}
_LINK = bytes([DICT, PAIR])  # what precedes each entry of a dict
_NUMBERS = {INT32: struct.Struct(">i"), INT64: struct.Struct(">q"), DOUBLE: struct.Struct(">d")}


class Malformed(ValueError):
    """The bytes are not what the format allows, or they exceed its limits here."""


class UInt64(int):
    """An integer that travels as uint64, which GNU Radio tells apart from the others."""


@dataclass(frozen=True)
class Pair:
    """A PDU is a pair of a dict (or None) and a uniform vector."""

    car: Any
    cdr: Any


class Reader:
    """Reads values one after another. PMTs carry no overall length, so none can be skipped."""

    def __init__(self, data: Any, *, widened: bool = False) -> None:
        self._data = memoryview(data)
        self._widened = widened
        self._values_left = MAX_VALUES
        self.position = 0

    def take(self, count: int) -> memoryview:
        if count > len(self._data) - self.position:
            raise Malformed("it is cut short")
        self.position += count
        return self._data[self.position - count : self.position]

    def unpack(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(layout, self.take(struct.calcsize(layout)))

    def value(self) -> Any:
        try:
            return self._value(0)
        except (IndexError, struct.error):
            raise Malformed("it is cut short") from None

    def _value(self, depth: int) -> Any:
        self._values_left -= 1
        if depth > MAX_DEPTH or self._values_left < 0:
            raise Malformed(f"it holds over {MAX_VALUES:,} values or {MAX_DEPTH} levels of them")
        # A record is some thirty symbols and numbers, so those are read with the fewest calls.
        data, at = self._data, self.position + 1
        kind = data[at - 1]
        if kind == SYMBOL:
            self.position = at + 2
            return str(self.take(data[at] << 8 | data[at + 1]), "utf-8", "surrogateescape")
        if number := _NUMBERS.get(kind):
            self.position = at + number.size
            return number.unpack_from(data, at)[0]
        self.position = at
        if kind in _CONSTANTS:
            return _CONSTANTS[kind]
        if kind == UINT64:
            return UInt64(*self.unpack(">Q"))
        if kind == COMPLEX:
            return complex(*self.unpack(">dd"))
        if kind in (VECTOR, TUPLE):
            items = [self._value(depth + 1) for _ in range(*self.unpack(">I"))]
            return items if kind == VECTOR else tuple(items)
        if kind == PAIR:
            return self._pair(depth + 1)
        if kind == DICT:
            return self._dict(depth + 1)
        if kind == UNIFORM:
            return self._uniform()
        raise Malformed(f"{kind:#04x} is not a PMT type")

    def _pair(self, depth: int) -> Any:
        car, cdr = self._value(depth), self._value(depth)
        # Before 3.8.3 a dict was linked by plain pairs.
        if isinstance(car, Pair) and isinstance(car.car, str) and isinstance(cdr, dict | None):
            return {car.car: car.cdr} | (cdr or {})
        return Pair(car, cdr)

    def _dict(self, depth: int) -> Any:
        entries = []
        data, link = self._data, DICT
        while link == DICT and data[self.position] == PAIR:
            self.position += 1
            entries.append((self._value(depth), self._value(depth)))
            link = data[self.position]
            self.position += 1
        if link != NULL:
            raise Malformed("a dict is damaged")
        try:
            return dict(entries)
        except TypeError:  # a key that Python cannot hash
            return [Pair(*entry) for entry in entries]

    def _uniform(self) -> Any:
        subtype, count, padding = self.unpack(">BIB")
        if subtype >= len(_ELEMENTS):
            raise Malformed(f"{subtype} is not a uniform vector type")
        self.take(padding)
        element = sent = _ELEMENTS[subtype]
        if self._widened and element.kind in "fc":
            sent = np.promote_types(element, np.float64)
        with np.errstate(all="ignore"):
            data = self.take(count * sent.itemsize)
            return np.frombuffer(data, sent.newbyteorder(">")).astype(element)


def decode(data: Any) -> Any:
    """The one value that fills `data`."""
    try:
        return _decode_whole(data, widened=False)
    except Malformed:
        # GNU Radio 3.8 sends float32 elements as float64, and only the length shows it.
        return _decode_whole(data, widened=True)


def _decode_whole(data: Any, *, widened: bool) -> Any:
    reader = Reader(data, widened=widened)
    value = reader.value()
    if reader.position != len(data):
        raise Malformed("bytes follow its PMT")
    return value


def encode(value: Any) -> bytes:
    """The bytes that GNU Radio 3.9 and later would send. An overlong symbol is cut."""
    match value:
        case str():
            text = value.encode("utf-8", "surrogateescape")[:MAX_SYMBOL_BYTES]
            return struct.pack(">BH", SYMBOL, len(text)) + text
        case float():
            return struct.pack(">Bd", DOUBLE, value)
        case None:
            return bytes([NULL])
        case bool():
            return bytes([TRUE if value else FALSE])
        case UInt64():
            return struct.pack(">BQ", UINT64, value)
        case int() if -(2**31) <= value < 2**31:
            return struct.pack(">Bi", INT32, value)
        case int():
            return struct.pack(">Bq", INT64, value)
        case complex():
            return struct.pack(">Bdd", COMPLEX, value.real, value.imag)
        case Pair():
            return bytes([PAIR]) + encode(value.car) + encode(value.cdr)
        case dict():
            links = [_LINK + encode(key) + encode(item) for key, item in value.items()]
            return b"".join(links) + bytes([NULL])
        case list() | tuple():
            kind = VECTOR if isinstance(value, list) else TUPLE
            return struct.pack(">BI", kind, len(value)) + b"".join(map(encode, value))
        case np.ndarray():
            head = struct.pack(">BBIBx", UNIFORM, _ELEMENTS.index(value.dtype), value.size, 1)
            return head + value.astype(value.dtype.newbyteorder(">")).tobytes()
        case np.generic():
            return encode(value.item())
    raise TypeError(f"no PMT holds a {type(value).__name__}")
