"""How a block ends early: on SIGINT or SIGTERM, or on an error."""

import logging
import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

GRACE_S = 1.0  # work that is still stuck this long after a signal is abandoned
LAST_RESORT_S = 1.6  # and if Python cannot break into it, the process ends after this long

_ABANDONED = "stopped within a long computation; the results before it are written"
# SIGBREAK is Ctrl-Break on Windows.
_SIGNALS = [getattr(signal, n) for n in ("SIGINT", "SIGTERM", "SIGBREAK") if hasattr(signal, n)]

log = logging.getLogger("streamdet")


class Stopped(KeyboardInterrupt):
    """SIGINT or SIGTERM arrived."""


class Stop:
    """A signal raises Stopped at once, unless the work in hand is `deferred`.

    Python runs a handler only between its own steps, and compiled code can take minutes over one.
    So a thread watches too. Ending the process from there is safe: every output file is valid
    after each write, or appears whole.
    """

    def __init__(self) -> None:
        self.signal = 0  # the first one received
        self.deferred = False
        self._overdue = False  # the grace has run out
        self._answered = threading.Event()  # the main thread has given up its work, or ended it

    @contextmanager
    def on_signals(self) -> Iterator[None]:
        """Handle SIGINT and SIGTERM within this context."""
        self.signal, self.deferred, self._overdue = 0, False, False
        self._answered = threading.Event()
        heard, told = socket.socketpair()
        told.setblocking(False)
        threading.Thread(target=self._watch, args=(heard, self._answered), daemon=True).start()
        previous_socket = signal.set_wakeup_fd(told.fileno(), warn_on_full_buffer=False)
        previous = [signal.signal(number, self._handle) for number in _SIGNALS]
        try:
            yield
        finally:
            self._answered.set()
            signal.set_wakeup_fd(previous_socket)
            told.close()
            for number, handler in zip(_SIGNALS, previous, strict=True):
                signal.signal(number, handler)

    def _handle(self, number: int, _frame: object) -> None:
        is_first, self.signal = not self.signal, self.signal or number
        # Ctrl-C reaches a supervised block twice, so a repeat within the grace means nothing.
        if self._overdue:
            self._answered.set()
            raise Stopped
        if is_first and not self.deferred:
            raise Stopped

    def _watch(self, heard: socket.socket, answered: threading.Event) -> None:
        with heard:
            # Each signal's number arrives here at once, whatever the main thread is doing.
            while (byte := heard.recv(1)) and byte[0] not in _SIGNALS:
                pass
            if not byte or answered.wait(GRACE_S):
                return
            number = byte[0]
            if signal.getsignal(number) != self._handle:
                return  # a supervisor has taken the signal over, to stop its blocks in order
            self._overdue = True
            signal_main_thread(number)
            if not answered.wait(LAST_RESORT_S - GRACE_S):
                # From another thread, since standard error may be a full pipe.
                farewell = threading.Thread(target=log.warning, args=(_ABANDONED,), daemon=True)
                farewell.start()
                farewell.join(0.1)
                os._exit(128 + number)


def signal_main_thread(number: int) -> None:
    """Only a signal to the main thread itself can break into a call that blocks it."""
    if sys.platform != "win32":
        signal.pthread_kill(threading.main_thread().ident or 0, number)
    else:
        signal.raise_signal(number)


stop = Stop()


def explain(error: Exception) -> str:
    """One line for an error that the user can act on."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error) or type(error).__name__
