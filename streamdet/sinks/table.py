"""Detections as a NumPy structured array."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, get_args

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamdet.stream import Array, Detection, Event, Gap, InputError, Retune

_MISSING: dict[type, Any] = {float: np.nan, int: -1, str: "", bool: False}


def table(records: Iterable[Event]) -> NDArray[np.void]:
    """A row for each detection, and a column for each field. Gaps and retunes are left out.

    ``pandas.DataFrame(table(records))`` needs no more. ``utc`` is a datetime64, and an array's
    ``gains`` become the complex columns ``gain_0``, ``gain_1`` and so on. What is unknown is NaN,
    NaT, empty text, or −1 in a column of integers.
    """
    hits = []
    for record in records:
        if isinstance(record, Detection):
            hits.append(record)
        elif not isinstance(record, Gap | Retune):
            raise InputError(f"a {type(record).__name__} is no record: give what `scan` yields")
    columns = dict(_columns(hits))
    columns["file"] = columns.pop("file")  # it is the first field, and the least telling
    rows = np.empty(len(hits), [(name, values.dtype) for name, values in columns.items()])
    for name, values in columns.items():
        rows[name] = values
    return rows


def _columns(hits: Sequence[Detection]) -> Iterator[tuple[str, Array]]:
    for field in msgspec.structs.fields(Detection):
        values = [getattr(hit, field.name) for hit in hits]
        if field.name == "gains":
            for antenna in range(max((len(gains or ()) for gains in values), default=0)):
                yield f"gain_{antenna}", np.array([_gain(gains, antenna) for gains in values])
        elif field.name == "utc":
            yield "utc", np.array([text and text.removesuffix("Z") for text in values], "M8[us]")
        else:
            kind = (get_args(field.type) or [field.type])[0]  # of "float | None", float
            known = [_MISSING[kind] if value is None else value for value in values]
            yield field.name, np.array(known, np.int64 if kind is int else kind)


def _gain(gains: Sequence[tuple[float, float]] | None, antenna: int) -> complex:
    return complex(*gains[antenna]) if gains and antenna < len(gains) else complex(np.nan, np.nan)
