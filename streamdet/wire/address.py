"""Network addresses as users write them: ``scheme://HOST:PORT?name=value``."""

import re
import socket
from typing import Any
from urllib.parse import urlsplit

from streamdet.stream import InputError
from streamdet.wire.options import S, parse_options

# Only MQTT takes a password, which may be typed with any character; others may be slips for it.
_PASSWORD = re.compile(r"(mqtts?:/+[^:/\s]*:).*@|(://[^:/\s]*:)\S*@", re.IGNORECASE)


def parse_address(
    spec: str, kind: type[S], default_port: int | None = None
) -> tuple[tuple[str, int], S]:
    """The host and port, and the options as a `kind`. The host defaults to this machine."""
    # An underscore is not allowed in a URL's scheme, so the parser is given only the rest.
    scheme, _, rest = spec.partition(":")
    try:
        parts = urlsplit(rest)
        if parts.path.strip("/"):
            raise ValueError("it has a path")
        host = (parts.hostname or "127.0.0.1").encode("idna").decode()
        if not (port := parts.port or default_port):
            raise ValueError("it has no port")
    except ValueError as error:
        raise InputError(f"cannot read {spec} ({error}): write {scheme}://HOST:PORT") from None
    return (host, port), parse_options(spec, parts.query, kind)


def udp_socket(host: str, port: int) -> tuple[socket.socket, Any]:
    """A socket of the host's family, and the address to bind or connect it to. IPv4 comes first."""
    choices = socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM)
    family, kind, _, _, address = min(choices, key=lambda choice: choice[0] != socket.AF_INET)
    return socket.socket(family, kind), address


def without_passwords(text: str) -> str:
    """The text with stars for the password of any ``scheme://user:password@host`` in it."""
    return _PASSWORD.sub(r"\1\2***@", text)
