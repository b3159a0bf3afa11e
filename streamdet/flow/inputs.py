"""A source as a command was asked to read it: cut, repeated or paced."""

import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from streamdet.flow.stopping import explain
from streamdet.sinks.base import Feed
from streamdet.sources.formats import Datatype
from streamdet.sources.open import is_file, open_source
from streamdet.sources.reader import FileSource
from streamdet.sources.replay import Looped, Paced
from streamdet.stream import Chunk, Event, Gap, InputError, Item
from streamdet.units import parse_samples


@dataclass(frozen=True)
class Input:
    """An open source."""

    items: Iterable[Chunk | Event]
    feed: Feed
    length: int | None = None  # in samples, where the end is known
    description: str | None = None  # what was understood of it, in one line
    start: int = 0  # of a file: the first index that is read
    unread: Callable[[], Gap | None] = lambda: None  # what is lost if reading stops here
    datatype: Datatype | None = None  # in which a file or a pipe holds its samples


@contextmanager
def open_input(
    spec: str,
    *,
    loop: bool = False,
    realtime: bool = False,
    integers: bool = False,
    copied: bool = False,
    **settings: Any,
) -> Iterator[Input]:
    """Open any source. `settings` go to `open_source`.

    With `integers`, a file that is played once may give `Integers` in place of arrays.
    Give `copied` if the samples are passed on: FileSource says why.
    """
    # A file finds its own end; any other source is simply left.
    duration = None if is_file(spec) else settings.pop("duration", None)
    if is_file(spec):
        settings |= {"follow": True, "copied": copied}
    try:
        source = open_source(spec, **settings)
    except OSError as error:
        raise InputError(explain(error)) from error
    with closing(source):
        length = source.length
        if length == 0:
            raise InputError(f"there are no samples in {spec}: check the capture and --duration")
        if loop and not (is_file(spec) and length):
            raise InputError(f"--loop needs a file with samples in it, which {spec} is not")
        if integers and not loop and isinstance(source, FileSource):
            source.keep_integers()
        feed = Feed(
            info=source.info,
            name=spec,
            live=source.live or realtime,
            replay=source.replay,
            origin=source.origin or secrets.randbits(31),
            layout=None if loop else source.layout,
        )
        played = Looped(partial(open_source, spec, **settings)) if loop else source
        items: Iterable[Item] = Paced(played) if realtime and not source.live else played
        if duration is not None:
            length = parse_samples(duration, source.info.rate_hz)
            items = _first(length, items)
        yield Input(
            items,
            feed,
            length=None if loop else length,
            description=source.description,
            start=source.start,
            unread=source.unread,
            datatype=source.datatype,
        )


def _first(count: int, items: Iterable[Item]) -> Iterator[Item]:
    for item in items:
        if isinstance(item, Chunk):
            if len(item.samples) >= count:
                tags = [tag for tag in item.tags if tag.sample < item.start + count]
                yield Chunk(item.start, item.samples[:count], tags)
                return
            count -= len(item.samples)
        yield item
