"""ZeroMQ endpoints as users write them: ``tcp://HOST:PORT?pattern=push&key=iq``."""

import difflib
import re
from collections.abc import Iterable
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin
from urllib.parse import parse_qsl

import msgspec

from streamdet.stream import InputError

SCHEMES = ("tcp://", "ipc://")
_TCP = re.compile(r"tcp://(?P<host>[^/]*):(?P<port>\d{1,5})/?")
_THIS_HOST = re.compile(r"^tcp://(\*|0\.0\.0\.0|127\.0\.0\.1|localhost):")
_TRUTH = {"on": "true", "yes": "true", "": "true", "off": "false", "no": "false"}

Positive = Annotated[int, msgspec.Meta(ge=1, le=1_000_000)]


class Endpoint(msgspec.Struct, frozen=True, kw_only=True):
    """The options of either end."""

    address: str
    bind: bool
    pattern: Literal["pub", "sub", "push", "pull"] = "pub"  # either name of a pair will do
    key: str = ""
    curve: str | None = None  # the file of a shared secret key
    queue: Positive = 128  # frames

    @property
    def is_pipeline(self) -> bool:
        return self.pattern in ("push", "pull")


class Inlet(Endpoint, frozen=True, kw_only=True):
    """Where a stream comes from."""

    bind: bool = False
    timeout: Annotated[float, msgspec.Meta(ge=0)] | None = None  # seconds for a sender to return


class Outlet(Endpoint, frozen=True, kw_only=True):
    """Where a stream goes."""

    bind: bool = True
    tags: bool = True
    send: Literal["records", "samples", "bursts"] | None = None
    mark_delay: Annotated[int, msgspec.Meta(ge=0)] = 0
    subscribers: Annotated[int, msgspec.Meta(ge=0)] | None = None  # to wait for
    lossless: bool | None = None


E = TypeVar("E", bound=Endpoint)
S = TypeVar("S", bound=msgspec.Struct)


def parse_endpoint(spec: str, kind: type[E]) -> E:
    """Read an endpoint and its options."""
    address, _, query = spec.partition("?")
    endpoint = parse_options(spec, query, kind, address=_normal(address))
    if endpoint.key and endpoint.is_pipeline:
        raise InputError(f"{spec}: only PUB/SUB has a key; leave out the key or the pattern")
    return endpoint


def split_options(query: str) -> dict[str, str]:
    """The names and values in ``a=1&b=2``. A plus sign stays one."""
    return dict(parse_qsl(query.replace("+", "%2B"), keep_blank_values=True))


def switch_text(value: str) -> str:
    """Turn on, off, yes and no into "true" and "false"; other text stays."""
    return _TRUTH.get(value.lower(), value)


def parse_options(label: str, query: str, kind: type[S], **fixed: str) -> S:
    """Read ``a=1&b=2`` into the fields of `kind` that are not `fixed`. Errors name `label`."""
    options = split_options(query)
    known = {f.name: f.type for f in msgspec.structs.fields(kind) if f.name not in fixed}
    for name, value in options.items():
        if name not in known:
            raise InputError(f"{label}: unknown option {name!r}; {suggest(name, known)}")
        if known[name] in (bool, bool | None):
            options[name] = switch_text(value)
        elif (choices := _choices(known[name])) and value not in choices:
            raise InputError(f"{label}: {name} cannot be {value!r}; use {', '.join(choices)}")
    try:
        return msgspec.convert(options | fixed, kind, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{label}: {error}".replace("$.", "")) from error


def _choices(kind: Any) -> list[str]:
    """The values of a Literal, which may be optional."""
    literals = (part for part in (kind, *get_args(kind)) if get_origin(part) is Literal)
    return [choice for literal in literals for choice in get_args(literal)]


def _normal(address: str) -> str:
    if address.startswith("ipc://") and address != "ipc://":
        return address
    match = _TCP.fullmatch(address)
    if not match or not 0 < int(match["port"]) < 65536:
        raise InputError(f"{address} is not an endpoint: write tcp://127.0.0.1:5555 or ipc://PATH")
    # ZeroMQ binds to addresses and interfaces, not to host names.
    host = "127.0.0.1" if match["host"] in ("", "localhost") else match["host"]
    return f"tcp://{host}:{match['port']}"


def link_name(spec: str) -> str:
    """The same text for both ends of a link, however each of them names this machine."""
    return _THIS_HOST.sub("tcp://:", spec.partition("?")[0]).removesuffix("/")


def suggest(word: str, known: Iterable[str]) -> str:
    """The remedy for a misspelt name."""
    return f"did you mean {difflib.get_close_matches(word.lower(), known, 1, 0)[0]!r}?"
