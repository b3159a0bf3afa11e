"""Records from several detectors, in the order in which they arrive."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack

from msgspec.structs import replace

from streamdet.sources.zeromq_records import RecordSource
from streamdet.stream import Chunk, Event, Gap, InputError
from streamdet.wire.endpoint import Inlet, parse_endpoint

log = logging.getLogger("streamdet")

MOST_ENDPOINTS = 64
_TURN = 256  # records that one detector may deliver while the others wait


class MergedRecords:
    """A record's ``file`` tells its endpoint. A detector that fails does not stop the others."""

    def __init__(self, specs: Sequence[str]) -> None:
        inlets = [parse_endpoint(spec, Inlet) for spec in specs]
        names = [inlet.address + (f"?key={inlet.key}" if inlet.key else "") for inlet in inlets]
        if not len(set(names)) == len(names) <= MOST_ENDPOINTS:
            raise InputError(f"give each endpoint once, and at most {MOST_ENDPOINTS} of them")
        self._open: dict[str, RecordSource] = {}
        with ExitStack() as stack:
            stack.callback(self.close)
            for name, spec in zip(names, specs, strict=True):
                self._open[name] = RecordSource(spec, among_others=name)
            stack.pop_all()

    def __iter__(self) -> Iterator[Chunk | Event]:
        readers, failed = {name: iter(source) for name, source in self._open.items()}, []
        while self._open:
            for name in list(self._open):
                try:
                    yield from self._turn(name, readers[name])
                except InputError as error:
                    log.error("%s", error)
                    failed.append(name)
                    if gap := self._open[name].unread():
                        yield replace(gap, file=name)
                    self._open.pop(name).close()
        if failed:
            raise InputError(f"the records of {', '.join(failed)} are incomplete")

    def unread(self) -> Gap | None:
        """One gap for all that is lost if reading stops here."""
        gaps = [replace(gap, file=n) for n, each in self._open.items() if (gap := each.unread())]
        if len(gaps) > 1:
            return Gap(sample=min(gap.sample for gap in gaps), lost=None)
        return gaps[0] if gaps else None

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].close()

    def _turn(self, name: str, reader: Iterator[Chunk | Event]) -> Iterator[Chunk | Event]:
        for _ in range(_TURN):
            item = next(reader, None)
            if item is None:
                self._open.pop(name).close()  # its detector waits for that
                return
            if isinstance(item, Chunk):
                yield item
                return
            yield replace(item, file=f"{name} {item.file}" if item.file else name)
