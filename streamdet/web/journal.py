"""The latest messages, from which each browser takes what it has not seen."""

import secrets
from collections import deque
from collections.abc import Callable
from heapq import merge
from itertools import takewhile
from typing import Any

import msgspec

from streamdet.web.messages import Listed, Message, Stream

MOST_WAITING = 400  # jobs
MOST_MESSAGES = 1600  # rows and scores: 40 s of each
MOST_LISTED = 100


class Journal:
    """The detector's thread may `post`, and set `stream` and `status`. The rest is the server's.

    Every queue drops its oldest entry when full, so posting never waits and memory is bounded.
    """

    def __init__(self) -> None:
        self.stream: Stream | None = None
        self.status: dict[str, Any] = {}
        self._run = secrets.token_hex(8)  # tells a page that the detector has been restarted
        self._waiting: deque[Callable[[], Message]] = deque(maxlen=MOST_WAITING)
        self._count = 0
        # The table has its own queue, so that a rare detection outlasts the waterfall.
        self._messages: deque[tuple[int, msgspec.Raw]] = deque(maxlen=MOST_MESSAGES)
        self._listed: deque[tuple[int, msgspec.Raw]] = deque(maxlen=MOST_LISTED)

    def post(self, job: Callable[[], Message]) -> None:
        """Leave the making of a message to the server's thread."""
        self._waiting.append(job)

    def catch_up(self) -> None:
        """Make the messages that have been posted so far."""
        for _ in range(len(self._waiting)):
            message = self._waiting.popleft()()
            self._count += 1
            queue = self._listed if isinstance(message, Listed) else self._messages
            queue.append((self._count, msgspec.Raw(msgspec.json.encode(message))))

    def update(self, run: str, seen: int) -> bytes:
        """JSON for a page that has seen so many messages of that run."""
        self.catch_up()
        seen = seen if run == self._run else 0
        unseen = (
            reversed(list(takewhile(lambda entry: entry[0] > seen, reversed(queue))))
            for queue in (self._messages, self._listed)
        )
        return msgspec.json.encode(
            {
                "run": self._run,
                "seen": self._count,
                "stream": self.stream,
                "status": self.status,
                "messages": [message for _, message in merge(*unseen)],
            }
        )
