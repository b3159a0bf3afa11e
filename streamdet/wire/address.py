"""Network addresses as users write them: ``scheme://HOST:PORT?name=value``."""

from urllib.parse import urlsplit

from streamdet.stream import InputError
from streamdet.wire.endpoint import S, parse_options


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
