"""The options that follow the question mark of an address: ``?pattern=push&key=iq``."""

from typing import Any, Literal, TypeVar, get_args, get_origin
from urllib.parse import parse_qsl

import msgspec

from streamdet.keywords import suggest
from streamdet.stream import InputError

_TRUTH = {"on": "true", "yes": "true", "": "true", "off": "false", "no": "false"}

S = TypeVar("S", bound=msgspec.Struct)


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
