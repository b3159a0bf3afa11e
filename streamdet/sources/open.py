"""Choose a source by how it is written."""

from importlib import import_module
from typing import Any

from streamdet.keywords import flag
from streamdet.stream import InputError, Source

_RADIO = ("rate_hz", "frequency_hz", "gain_db", "ppm", "channels")
_RAW = ("format", "rate_hz", "channels", "frequency_hz")
# By prefix: the module, its function, and the settings that the function takes.
_KINDS = {
    "tcp://": ("zeromq", "open_zeromq", _RAW),
    "ipc://": ("zeromq", "open_zeromq", _RAW),
    "udp://": ("udp", "open_udp", _RAW),
    "spyserver://": ("spyserver", "open_spyserver", _RADIO),
    "rtl_tcp://": ("rtl_tcp", "open_rtl_tcp", _RADIO),
    "kraken://": ("kraken", "open_kraken", _RADIO),
    "soapy:": ("soapy", "open_soapy", _RADIO),
    "sim:": ("simulator", "open_simulator", ("rate_hz", "channels")),
}
_FILE = (
    "files",
    "open_file",
    (*_RAW, "start", "duration", "chunk_samples", "follow", "copied", "separate"),
)


def is_file(spec: str) -> bool:
    """Whether this names a file or a pipe."""
    return not spec.startswith(tuple(_KINDS))


def open_source(spec: str, **settings: Any) -> Source:
    """Open a file, "-", a ZeroMQ or UDP endpoint, a radio or a simulation. None means not given."""
    module, function, known = next((_KINDS[p] for p in _KINDS if spec.startswith(p)), _FILE)
    if is_file(spec) and "://" in spec:
        raise InputError(f"unknown source {spec}: give a file, -, or one of {' '.join(_KINDS)}")
    given = {name: value for name, value in settings.items() if value is not None}
    if not is_file(spec):  # only a file can leave it open whether two columns are I and Q
        given.pop("separate", None)
    for name in given.keys() - known:
        raise InputError(f"{flag(name)} does not apply to {spec}: leave it out")
    return getattr(import_module(f"streamdet.sources.{module}"), function)(spec, **given)
