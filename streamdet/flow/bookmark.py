"""How far a block has got, so that after a restart it can report exactly what it missed."""

from collections.abc import Iterable, Iterator

import msgspec

from streamdet.flow.inputs import Input
from streamdet.flow.meter import Meter
from streamdet.flow.stages import Stage
from streamdet.stream import Chunk, Event, Gap
from streamdet.wire.notes import own_note, standing

_TOTALS = ("samples", "detections", "gaps", "uncounted_gaps", "lost")  # the Meter's


class Place(msgspec.Struct, frozen=True):
    """Every result before `index` has been delivered, and the totals are those up to there."""

    origin: int
    index: int
    totals: dict[str, int]


class Bookmark:
    """Does nothing in a block that `run` does not restart."""

    def __init__(self) -> None:
        self._note = own_note(Place)
        self._left_at = self._note.read()  # by the process before this one

    def follow(self, source: Input, stage: Stage, meter: Meter) -> Iterable[Chunk | Event]:
        """The source's items, led by a gap for those that the block missed while it was away."""
        items, origin = source.items, source.feed.origin
        place, self._left_at = self._left_at, None
        if place:
            vars(meter).update(place.totals)
            # Records have no origin. Their source finds what is missing by their sequence numbers.
            items = _resumed(iter(items), place, origin) if origin else items
        return self._marking(items, origin, stage, meter) if standing().returns else items

    def _marking(
        self, items: Iterable[Chunk | Event], origin: int, stage: Stage, meter: Meter
    ) -> Iterator[Chunk | Event]:
        for item in items:
            yield item
            # The pump has come back for more, so it has delivered all that this item completed.
            end = item.end if isinstance(item, Chunk) else _after(item)
            held_from = stage.held_from
            index = end if held_from is None else min(held_from, end)
            totals = {name: getattr(meter, name) for name in _TOTALS}
            totals["samples"] -= end - index
            self._note.write(Place(origin, index, totals))


def _after(event: Event) -> int:
    return event.end if isinstance(event, Gap) else event.sample


def _resumed(items: Iterator[Chunk | Event], place: Place, origin: int) -> Iterator[Chunk | Event]:
    first = next(items, None)
    if first is None:
        return
    start = first.start if isinstance(first, Chunk) else first.sample
    # A ZeroMQ source opens with a gap for all that came before it joined.
    joined_late = isinstance(first, Gap) and bool(first.lost)
    lost = (start if isinstance(first, Chunk) else _after(first)) - place.index
    if origin != place.origin or lost < 0:
        yield from (Gap(sample=start, lost=None), first)
    else:
        yield from [Gap(sample=place.index, lost=lost)] if lost else []
        yield from [] if joined_late else [first]
    yield from items
