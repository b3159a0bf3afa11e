"""How a block ends early: on SIGINT or SIGTERM, or on an error."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

GRACE_S = 1.0  # work that is still stuck this long after a signal is abandoned


class Stopped(KeyboardInterrupt):
    """SIGINT or SIGTERM arrived."""


class Stop:
    """A signal raises Stopped at once, unless the work in hand is `deferred`."""

    def __init__(self) -> None:
        self.signal = 0  # the first one received
        self.deferred = False
        self._deadline = 0.0
        self._reminder = threading.Timer(GRACE_S, lambda: None)

    @contextmanager
    def on_signals(self) -> Iterator[None]:
        """Handle SIGINT and SIGTERM within this context."""
        self.signal, self.deferred = 0, False
        numbers = (signal.SIGINT, signal.SIGTERM)
        previous = [signal.signal(number, self._handle) for number in numbers]
        try:
            yield
        finally:
            self._reminder.cancel()
            for number, handler in zip(numbers, previous, strict=True):
                signal.signal(number, handler)

    def _handle(self, number: int, _frame: object) -> None:
        if not self.signal:
            self.signal, self._deadline = number, time.monotonic() + GRACE_S
            # Only another signal can break into a call that blocks.
            self._reminder = threading.Timer(GRACE_S, os.kill, (os.getpid(), number))
            self._reminder.daemon = True
            self._reminder.start()
            if not self.deferred:
                raise Stopped
        elif time.monotonic() >= self._deadline:
            # Ctrl-C reaches a supervised block twice, so an early repeat means nothing.
            raise Stopped


stop = Stop()


def explain(error: Exception) -> str:
    """One line for an error that the user can act on."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error) or type(error).__name__
