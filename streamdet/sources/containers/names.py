"""What a file's name tells, as rtl_433, gqrx, URH, SDR#, SDRangel and KiwiSDR write it."""

import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from streamdet.sources.formats import Datatype, find_datatype
from streamdet.units import Time, parse_number, parse_time

_GQRX = re.compile(r"gqrx_(\d{8})_(\d{6})_(\d+)_(\d+)_fc")
_KIWI = re.compile(r"\d{8}t\d{6}z_(\d+)_")
# URH writes an underscore for the decimal point, and may add the bandwidth as a second "Hz".
_URH = re.compile(r"-(\d+(?:_\d+)?[kmg]?)hz-(\d+(?:_\d+)?[kmg]?)sps")
_UTC = re.compile(r"(?<!\d)(\d{8})[t_](\d{6})z")
_SDRANGEL = re.compile(r"[_.](\d{4}-\d\d-\d\d)t(\d\d_\d\d_\d\d)_(\d{3})\.wav$")
_NUMBER = r"(?<![a-z\d])(\d+(?:\.\d+)?(?:e\d)?(?:{}))(?![a-z\d])"
# In rtl_433's names a bare M marks the frequency and a bare k the rate.
_FREQUENCY = re.compile(_NUMBER.format("m|[kmg]?hz"))
_RATE = re.compile(_NUMBER.format("k|[kmg]?sps"))


class NameFacts(NamedTuple):
    """None means that the name does not say."""

    datatype: Datatype | None
    rate_hz: float | None
    frequency_hz: float | None
    time: Time | None


def read_name(path: Path) -> NameFacts:
    """The datatype, rate, frequency and start time in a name, in any letter case."""
    name = path.name.lower()
    datatype = find_datatype(path.suffix[1:])
    rate_hz, frequency_hz = _only(_RATE, name), _only(_FREQUENCY, name)
    stamp = _UTC.search(name)
    if gqrx := _GQRX.search(name):
        datatype = datatype or find_datatype("cf32")
        frequency_hz, rate_hz, stamp = float(gqrx[3]), float(gqrx[4]), gqrx
    elif urh := _URH.search(name):
        frequency_hz, rate_hz = (parse_number(text.replace("_", ".")) for text in urh.groups())
    elif kiwi := _KIWI.match(name):
        frequency_hz = frequency_hz or float(kiwi[1])
    time = None
    with suppress(ValueError):  # digits that are no date
        time = parse_time(f"{stamp[1]}T{stamp[2]}") if stamp else None
        if angel := _SDRANGEL.search(name):
            time = parse_time(f"{angel[1]}T{angel[2].replace('_', ':')}.{angel[3]}")
    return NameFacts(datatype, rate_hz or None, frequency_hz, time)


def _only(pattern: re.Pattern[str], name: str) -> float | None:
    """The value that the pattern finds; two different ones say nothing."""
    values = {parse_number(text) for text in pattern.findall(name)}
    return values.pop() if len(values) == 1 else None
