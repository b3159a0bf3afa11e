"""How a supervisor stops a block, on any system: it closes a socket that the block is watching.

Windows has no signal that asks a process to stop. A socket also closes when its owner is killed,
so no block outlives its supervisor. Nothing is ever sent or read.
"""

import os
import signal
import socket
import threading
from contextlib import suppress

from streamdet.flow.stopping import signal_main_thread

_VARIABLE = "STREAMDET_LIFELINE"
_HOST = "127.0.0.1"


class Lifeline:
    """The supervisor's end. It accepts no connection: closing it resets those that wait."""

    def __init__(self) -> None:
        self._listener = socket.create_server((_HOST, 0))
        self.environment = {_VARIABLE: str(self._listener.getsockname()[1])}

    def cut(self) -> None:
        """Ask the block to stop."""
        self._listener.close()


def hold_lifeline() -> None:
    """In a supervised block, act as on SIGTERM once the line is cut, or now if it has been."""
    if not (port := os.environ.pop(_VARIABLE, None)):
        return
    try:
        line = socket.create_connection((_HOST, int(port)))
    except ConnectionError:
        signal.raise_signal(signal.SIGTERM)
    else:
        threading.Thread(target=_await_cut, args=(line,), daemon=True).start()


def _await_cut(line: socket.socket) -> None:
    with line, suppress(ConnectionError):
        line.recv(1)
    signal_main_thread(signal.SIGTERM)
