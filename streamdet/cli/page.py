"""The ``--web`` flag of ``detect``."""

import logging
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import TypeAlias

from streamdet.cli.streaming import Session
from streamdet.flow.detecting import Detecting
from streamdet.flow.inputs import Input

Runner: TypeAlias = Callable[[Session, Input, Detecting], None]


@contextmanager
def open_page(address: str | None) -> Iterator[Runner]:
    """Serve the live page, if it has an address. Gives what runs each source in a session."""
    if address is None:
        yield Session.run
        return
    from streamdet.web.server import serve
    from streamdet.web.watching import Watched

    def run(session: Session, source: Input, stage: Detecting) -> None:
        if source.length and not source.feed.live and journal.stream is None:
            logging.getLogger("streamdet").info("add --realtime to watch this at its own pace")
        name = source.feed.name.partition("?")[0]  # options may say where a key is kept
        with closing(Watched(stage, name, journal, session.meter, session.sinks)) as watched:
            session.run(source, watched)

    with serve(address) as journal:
        yield run
