"""ipc:// links, which Windows lacks."""

import re
import socket
import sys
from contextlib import ExitStack
from pathlib import Path

import zmq

from streamdet.stream import InputError

_ADDRESS = re.compile(r"^(--\w+=)?(ipc://[^?]*)")


def has_ipc() -> bool:
    return sys.platform != "win32" and zmq.has("ipc")


def check_ipc(address: str, bind: bool) -> None:
    """Refuse an ipc:// address that cannot be used. ZeroMQ deletes whatever is where it binds."""
    if sys.platform == "win32" or not has_ipc():
        raise InputError(f"this system has no ipc:// links: for {address} use tcp://127.0.0.1:PORT")
    path = Path(address.removeprefix("ipc://"))
    if not (bind and path.exists()):
        return
    if not path.is_socket():
        raise InputError(f"{path} exists and is not a socket: use another ipc:// path")
    with socket.socket(socket.AF_UNIX) as probe:
        if probe.connect_ex(str(path)) == 0:
            raise InputError(f"cannot listen on ipc://{path} (address already in use): use another")


def over_tcp(command_lines: list[list[str]]) -> list[list[str]]:
    """The same commands, with a free port of this machine in place of each ipc:// address."""
    ports: dict[str, int] = {}
    # Every port is held until all are chosen, so that none is chosen twice.
    with ExitStack() as held:

        def replacement(match: re.Match[str]) -> str:
            if match[2] not in ports:
                listener = held.enter_context(socket.create_server(("127.0.0.1", 0)))
                ports[match[2]] = listener.getsockname()[1]
            return f"{match[1] or ''}tcp://127.0.0.1:{ports[match[2]]}"

        return [[_ADDRESS.sub(replacement, word) for word in line] for line in command_lines]
