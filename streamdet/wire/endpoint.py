"""ZeroMQ endpoints as users write them: ``tcp://HOST:PORT?pattern=push&key=iq``."""

import re
from typing import Annotated, Literal, TypeVar

import msgspec

from streamdet.stream import InputError
from streamdet.wire.options import parse_options

SCHEMES = ("tcp://", "ipc://")
_TCP = re.compile(r"tcp://(?P<host>[^/]*):(?P<port>\d{1,5})/?")
_THIS_HOST = re.compile(r"^tcp://(\*|0\.0\.0\.0|127\.0\.0\.1|localhost):")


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


def parse_endpoint(spec: str, kind: type[E]) -> E:
    """Read an endpoint and its options."""
    address, _, query = spec.partition("?")
    endpoint = parse_options(spec, query, kind, address=_normal(address))
    if endpoint.key and endpoint.is_pipeline:
        raise InputError(f"{spec}: only PUB/SUB has a key; leave out the key or the pattern")
    return endpoint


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
